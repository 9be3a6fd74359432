"""A camera from an X-ray's own DICOM tags."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit._extras import needs_extra
from swarmfit._input import existing
from swarmfit._output import PathLike
from swarmfit.xray.camera import Camera, as_finite
from swarmfit.xray.files.images import reading
from swarmfit.xray.files.radiographs import frame_files

# The primary angle, and the orientation in which the view is usually shown.
_VIEW_POSITIONS = {"PA": (0, "LF"), "AP": (180, "LF"), "LL": (90, None), "RL": (-90, None)}
# The patient's left, back and head, in IEC 61217's room: x to the right, y to the gantry, z up.
_PATIENT_POSITIONS = {
    "HFS": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "HFP": ((-1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "FFS": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "FFP": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "HFDL": ((0, 0, -1), (-1, 0, 0), (0, 1, 0)),
    "HFDR": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "FFDL": ((0, 0, -1), (1, 0, 0), (0, -1, 0)),
    "FFDR": ((0, 0, 1), (-1, 0, 0), (0, -1, 0)),
}
_USUAL_THICKNESS_MM = 220.0
_SPACINGS = ("ImagerPixelSpacing", "PixelSpacing")


class _MissingTagsError(ValueError):
    pass


def read_dicom_camera(
    path: PathLike, isocenter: ArrayLike | None = None, *, frame: int = 0, **tags: Any
) -> Camera:
    """The camera that an XA, RF, DX, CR or RTIMAGE file describes.

    Args:
        path: The X-ray.
        isocenter: The point of the CT on the central ray. An RTIMAGE may give its own.
        frame: Of a rotational run.
        **tags: Values for tags that are missing or wrong, by DICOM keyword, such as
            `DistanceSourceToDetector=1020`. The error for missing ones lists them all.
    """
    with reading(existing(path)):
        header = _Header(path, tags)
        if header.get("Modality") == "RTIMAGE":
            return _treatment_camera(header, isocenter)
        return _c_arm_camera(header, isocenter, frame)


def read_geometry(
    path: PathLike, isocenter: ArrayLike, frame: int, tags: dict[str, Any]
) -> tuple[Camera | None, Floats | None]:
    """A C-arm's camera if all its tags are there; or else the pixel spacing, if that is."""
    with reading(existing(path)):
        header = _Header(path, tags)
        try:
            return _c_arm_camera(header, isocenter, frame), None
        except _MissingTagsError:
            spacing = header.length(*_SPACINGS)
            return None, None if _SPACINGS[0] in header.missing else spacing


def is_dicom(path: PathLike) -> bool:
    with needs_extra("xray"):
        import pydicom
    return pydicom.misc.is_dicom(str(path))


def is_treatment_image(path: PathLike, tags: dict[str, Any]) -> bool:
    with reading(existing(path)):
        return _Header(path, tags).get("Modality") == "RTIMAGE"


def treatment_isocenter(path: PathLike, tags: dict[str, Any]) -> Floats | None:
    """That of an RTIMAGE whose camera could be read. None for another kind of image."""
    if not is_dicom(first := frame_files(path)[0]):
        return None
    with reading(first):
        header = _Header(first, tags)
        return header.numbers("IsocenterPosition") if header.get("Modality") == "RTIMAGE" else None


class _Header:
    """Tags, with the user's values on top. It notes each needed one that is missing."""

    def __init__(self, path: PathLike, given: dict[str, Any]) -> None:
        with needs_extra("xray"):
            import pydicom
        if unknown := [name for name in given if pydicom.datadict.tag_for_keyword(name) is None]:
            raise ValueError(f"{', '.join(unknown)} is no DICOM keyword")
        if not is_dicom(path):
            raise ValueError("only a DICOM file describes its own camera: give one")
        self._tags = pydicom.dcmread(path, stop_before_pixels=True)
        self._given = given
        self.missing: list[str] = []

    def get(self, name: str) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of values that break the standard
            value = self._given.get(name, self._tags.get(name))
        return None if value is None or (isinstance(value, str) and not value) else value

    def numbers(self, name: str, default: ArrayLike | None = None) -> Floats:
        value = self.get(name)
        if value is None and default is None:
            self.missing.append(name)
            return np.ones(6)
        return np.array(default if value is None else value, dtype=float, ndmin=1)

    def length(self, *names: str) -> Floats:
        """The first of `names` that is above 0. Mobile C-arms often store 0 for unknown."""
        for name in sorted(names, key=lambda name: name not in self._given):
            if (value := self.numbers(name, 0)).min() > 0:
                return value
        self.missing.append(names[0])
        return np.ones(2)

    def require_all(self) -> None:
        if self.missing:
            raise _MissingTagsError(
                f"its geometry lacks {', '.join(self.missing)}: give each by that name"
                f" (--tag {self.missing[0]}=...)"
            )

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.numbers("Rows")[0]), int(self.numbers("Columns")[0])


def _c_arm_camera(header: _Header, isocenter: ArrayLike | None, frame: int) -> Camera:
    named, usual_orientation = _VIEW_POSITIONS.get(header.get("ViewPosition"), (None, None))
    is_c_arm = header.get("Modality") not in ("DX", "CR") or header.get("PositionerType") == "CARM"
    if named is not None and (not is_c_arm or header.get("PositionerPrimaryAngle") is None):
        primary, secondary = float(named), 0.0
    else:
        primary, secondary = (
            _angle(header, f"Positioner{which}Angle", frame) for which in ("Primary", "Secondary")
        )
        usual_orientation = None
    spacing = header.length(*_SPACINGS)
    to_detector = header.length("DistanceSourceToDetector")[0]
    magnification = header.numbers("EstimatedRadiographicMagnificationFactor", 0)[0]
    if magnification > 0 and not header.numbers("DistanceSourceToPatient", 0)[0]:
        to_isocenter = to_detector / magnification
    else:
        to_isocenter = header.length("DistanceSourceToPatient")[0]
        if header.get("Modality") in ("DX", "CR"):  # there, the distance is to the support
            to_isocenter -= header.numbers("BodyPartThickness", _USUAL_THICKNESS_MM)[0] / 2
    shape = header.shape
    header.require_all()
    if isocenter is None:
        raise ValueError("it does not tell where the patient is: give isocenter, such as ct.center")
    return Camera.from_c_arm(
        isocenter,
        shape,
        spacing,
        primary=primary,
        secondary=secondary,
        source_to_detector=to_detector,
        source_to_isocenter=to_isocenter,
        orientation=header.get("PatientOrientation") or usual_orientation,
    )


def _angle(header: _Header, name: str, frame: int) -> float:
    """A run gives each frame's offset from the first angle, or one change for every frame."""
    changes = header.numbers(f"{name}Increment", 0)
    if len(changes) > 1 and not 0 <= frame < len(changes):
        raise ValueError(f"{name}Increment has no value for frame {frame}")
    return float(
        header.numbers(name)[0] + (changes[frame] if len(changes) > 1 else frame * changes[0])
    )


def _treatment_camera(header: _Header, isocenter: ArrayLike | None) -> Camera:
    from scipy.spatial.transform import Rotation

    def about(axis: str, name: str, default: float | None = None) -> Floats:
        return Rotation.from_euler(
            axis, float(header.numbers(name, default)[0]), degrees=True
        ).as_matrix()

    if header.get("PatientPosition") not in _PATIENT_POSITIONS:
        header.missing.append("PatientPosition")
    room_from_gantry, room_from_couch = (
        about("y", "GantryAngle"),
        about("z", "PatientSupportAngle", 0),
    )
    to_axis, to_image = header.length("RadiationMachineSAD")[0], header.length("RTImageSID")[0]
    spacing, shape = header.length("ImagePlanePixelSpacing"), header.shape
    center = header.numbers("IsocenterPosition") if isocenter is None else isocenter
    header.require_all()
    ct_from_gantry = (
        np.array(_PATIENT_POSITIONS[header.get("PatientPosition")])
        @ room_from_couch.T
        @ room_from_gantry
    )
    ct_from_receptor = ct_from_gantry @ about("z", "XRayImageReceptorAngle", 0)
    right, down = header.numbers("RTImageOrientation", (1, 0, 0, 0, -1, 0)).reshape(2, 3)
    per_column, per_row = right * spacing[-1], down * spacing[0]
    centred = -(per_column * (shape[1] - 1) + per_row * (shape[0] - 1)) / 2
    first = [*header.numbers("RTImagePosition", centred[:2]), centred[2]]
    receptor = [*header.numbers("XRayImageReceptorTranslation", (0, 0))[:2], to_axis - to_image]
    origin = as_finite("isocenter", center, (3,))
    return Camera.from_detector(
        origin + ct_from_gantry @ [0, 0, to_axis],
        origin + ct_from_gantry @ receptor + ct_from_receptor @ first,
        ct_from_receptor @ per_column,
        ct_from_receptor @ per_row,
        shape,
    )
