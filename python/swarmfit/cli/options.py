"""The CT, and where each camera starts. `swarmfit.xray` is loaded only once they are used."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import swarmfit as sf
from swarmfit._arrays import Floats
from swarmfit._defaults import SOURCE_TO_DETECTOR, SOURCE_TO_ISOCENTER

if TYPE_CHECKING:
    from swarmfit import xray

DEFAULT_SHAPE = (512, 512)


@Parameter(name="*", group="CT")
@dataclass(frozen=True)
class ScanOptions:
    """The CT.

    Args:
        hounsfield: Whether its values are HU, not attenuation.
        series: The number or UID of the series to read, where a DICOM folder holds several.
        label_map: Its label map. With no --bone, --aim-at or --region, each vertebra in view gets a pose.
    """

    hounsfield: bool = True
    series: str | None = None
    label_map: Path | None = None

    def read(self, path: Path) -> "xray.Volume":
        return sf.xray.read_volume(path, self.hounsfield, series=self.series)

    @functools.cached_property
    def labels(self) -> "xray.Labels":
        if self.label_map is None:
            raise ValueError("a label needs --label-map")
        return sf.xray.read_labels(self.label_map)


@Parameter(name="*", group="Cameras")
@dataclass(frozen=True)
class CameraOptions:
    """The cameras.

    Args:
        camera: One for each X-ray: a camera file; ap, pa, lateral or right-lateral;
            c-arm:PRIMARY,SECONDARY; emitter:THETA,PHI,RADIUS,SHIFTX,SHIFTY,GAMMA; dicom, for the
            X-ray's own tags; or none. By default, the tags give as much as they can. A file is
            exact, and a name, angles or a C-arm's tags are a hint: exact: or rough: in front says otherwise.
        pixel_spacing: On the detector, in mm: one number, or ROWS,COLUMNS.
        source_to_detector: In mm.
        source_to_isocenter: In mm.
        aim_at: The label on the central ray. By default that is the CT's centre.
        tag: KEYWORD=VALUE, for a DICOM tag that is missing or wrong.
    """

    camera: Annotated[list[str] | None, Parameter(name=("--camera", "-c"))] = None
    pixel_spacing: str | None = None
    source_to_detector: float = SOURCE_TO_DETECTOR
    source_to_isocenter: float = SOURCE_TO_ISOCENTER
    aim_at: int | None = None
    tag: list[str] | None = None

    def for_each(self, xrays: Sequence[Path]) -> list[str]:
        texts = self.camera or ["auto"] * len(xrays)
        if not xrays or len(texts) != len(xrays):
            raise ValueError("give one or more X-rays, with one --camera for each")
        return texts

    def target(self, volume: "xray.Volume", scan: ScanOptions) -> Floats:
        return volume.center if self.aim_at is None else scan.labels.center_of(self.aim_at)

    def isocenter(self, text: str, target: Floats, image: Path) -> Floats | None:
        """The point of the CT that the user or a treatment image has put on the central ray."""
        from swarmfit.xray.files.dicom_camera import treatment_isocenter

        if self.aim_at is not None:
            return target
        return (
            treatment_isocenter(image, self._tags)
            if _without_prefix(text)[0].lower() in ("dicom", "auto")
            else None
        )

    @property
    def _tags(self) -> dict[str, Any]:
        return dict(map(_as_tag, self.tag or ()))

    def view(
        self, text: str, target: Floats, image: Floats, mask: Floats | None, file: Path, frame: int
    ) -> "xray.View":
        from swarmfit.xray.files.views import tagged_view

        text, exact = _without_prefix(text)
        if text.lower() not in ("auto", "none"):
            camera = self.make(text, target, (image.shape[0], image.shape[1]), file, frame)
            return sf.xray.View(image, camera, mask, exact=exact)
        if text.lower() == "auto":
            isocenter = None if self.aim_at is None else target
            view = tagged_view(image, file, isocenter, frame, mask, exact, self._tags)
            if view.camera or self.pixel_spacing is None:
                return view
        spacing = self.pixel_spacing and parse_numbers(
            "--pixel-spacing", self.pixel_spacing, (1, 2)
        )
        return sf.xray.View(image, mask=mask, pixel_spacing=spacing or None, exact=exact)

    def make(
        self,
        text: str,
        target: Floats,
        shape: tuple[int, int] | None,
        image: Path | None = None,
        frame: int = 0,
    ) -> "xray.Camera":
        from swarmfit.xray.camera import STANDARD_VIEWS
        from swarmfit.xray.files.dicom_camera import is_treatment_image

        kind, _, numbers = text.lower().partition(":")
        if kind == "dicom" and image is not None:
            # A treatment is set up at its isocentre, so the CT's centre must not stand in for it.
            is_placed = self.aim_at is None and is_treatment_image(image, self._tags)
            return sf.xray.read_dicom_camera(
                image, None if is_placed else target, frame=frame, **self._tags
            )
        if kind not in (*STANDARD_VIEWS, "c-arm", "emitter"):
            return sf.xray.read_camera(text, shape)
        if self.pixel_spacing is None:
            raise ValueError(f"--camera {text} needs --pixel-spacing")
        detector = (
            target,
            shape or DEFAULT_SHAPE,
            parse_numbers("--pixel-spacing", self.pixel_spacing, (1, 2)),
        )
        far, near = self.source_to_detector, self.source_to_isocenter
        if kind == "emitter":
            names = ("theta", "phi", "radius", "shift_x", "shift_y", "gamma")
            values: dict[str, Any] = dict(
                zip(names, parse_numbers("emitter:", numbers, (6,)), strict=True)
            )
            return sf.xray.Camera.from_emitter(*detector, source_to_detector=far, **values)
        if kind == "c-arm":
            primary, secondary = parse_numbers("c-arm:", numbers, (2,))
            return sf.xray.Camera.from_c_arm(
                *detector,
                primary=primary,
                secondary=secondary,
                source_to_detector=far,
                source_to_isocenter=near,
            )
        return sf.xray.Camera.aimed(
            kind, *detector, source_to_detector=far, source_to_isocenter=near
        )


def parse_numbers(name: str, text: str, counts: tuple[int, ...]) -> list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in counts:
        raise ValueError(
            f"{name} takes {' or '.join(map(str, counts))} numbers with commas between, not {text!r}"
        )
    return numbers


def _without_prefix(text: str) -> tuple[str, bool | None]:
    """A camera's text, and whether it is said to be exact."""
    prefix, _, rest = text.partition(":")
    return (
        (rest, prefix.lower() == "exact") if prefix.lower() in ("exact", "rough") else (text, None)
    )


def _as_tag(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--tag takes KEYWORD=VALUE, not {text!r}")
    parts = value.replace("\\", ",").split(",")
    return name, parts if len(parts) > 1 else value
