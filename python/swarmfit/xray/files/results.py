"""Results as files that other tools read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from swarmfit._formats import Format
from swarmfit._input import existing, naming, read_json
from swarmfit._output import PathLike, write_csv, write_json
from swarmfit.xray.camera import Camera, as_finite
from swarmfit.xray.distortion import Distortion
from swarmfit.xray.files.images import require_same, simple_itk, writing
from swarmfit.xray.registration.result import (
    Registration,
    RunnerUp,
    Step,
    Uncertainty,
    Verdict,
    ViewResult,
)


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It had one verdict and score for all the views, and gave shifts of the CT's origin."""
    score = fields["score"] if len(fields["polarities"]) == 1 else None
    shared = {"verdict": fields["verdict"], "reason": fields["reason"], "score": score}
    views = [shared | {"polarity": polarity} for polarity in fields["polarities"]]
    return fields | {"views": views, "center": [0.0, 0.0, 0.0]}


def _from_version_2(fields: dict[str, Any]) -> dict[str, Any]:
    """Its cameras were the given ones, moved; so those of its runners-up follow from their poses."""
    ct_from_world = np.linalg.inv(fields["world_from_ct"])

    def with_cameras(other: dict[str, Any]) -> dict[str, Any]:
        motion = ct_from_world @ other["world_from_ct"]
        return other | {
            "cameras": [each | {"matrix": each["matrix"] @ motion} for each in fields["cameras"]]
        }

    return fields | {"runners_up": list(map(with_cameras, fields["runners_up"]))}


def _for_each(change: Callable[[Any], Any], fields: dict[str, Any]) -> Any:
    """Changes a document's one result, or that of each of its bones or frames."""
    if "bones" in fields:
        return {"bones": {label: change(bone) for label, bone in fields["bones"].items()}}
    return {"frames": list(map(change, fields["frames"]))} if "frames" in fields else change(fields)


_FORMAT = Format(
    "registration",
    3,
    tuple(partial(_for_each, step) for step in (_from_version_1, _from_version_2)),
)

Results: TypeAlias = Registration | Sequence[Registration] | Mapping[int, Registration]
"""What `register`, `track` or `register_bones` returns."""


def as_document(found: Results) -> dict[str, Any]:
    document = _FORMAT.stamp
    if isinstance(found, Registration):
        return document | _to_fields(found)
    if isinstance(found, Mapping):
        return document | {"bones": {str(label): _to_fields(bone) for label, bone in found.items()}}
    return document | {"frames": [_to_fields(frame) for frame in found]}


def save_json(path: PathLike, found: Results) -> None:
    """Writes all of a result. `load_json` reads it back."""
    write_json(path, as_document(found))


def load_json(path: PathLike) -> Results:
    file = existing(path)
    with naming(file):
        document = _FORMAT.opened(read_json(file))
        if "bones" in document:
            return {int(label): _from_fields(bone) for label, bone in document["bones"].items()}
        return (
            [_from_fields(frame) for frame in document["frames"]]
            if "frames" in document
            else _from_fields(document)
        )


def save_transform(path: PathLike, found: Registration) -> None:
    """Writes an ITK transform (.tfm) that moves the CT to its place, in 3D Slicer or a resampler.

    ITK's transforms go from the fixed space to the moving one, so the file holds `ct_from_world`.
    """
    itk = simple_itk()
    ct_from_world = np.linalg.inv(found.world_from_ct)
    transform = itk.AffineTransform(
        ct_from_world[:3, :3].ravel().tolist(), ct_from_world[:3, 3].tolist()
    )
    if Path(path).suffix.lower() not in (".tfm", ".txt", ".h5", ".mat"):
        raise ValueError(f"{path}: an ITK transform's name ends in .tfm, .txt, .h5 or .mat")
    with writing(path) as draft:
        itk.WriteTransform(transform, str(draft))
        require_same(transform.GetParameters(), itk.ReadTransform(str(draft)).GetParameters())


def save_csv(path: PathLike, found: Results) -> None:
    """Writes a row for each frame or bone: a rotation vector about its centre, and that one's shift."""
    key, results = keyed(found)
    header = [
        key,
        "verdict",
        "score",
        "rx",
        "ry",
        "rz",
        *(f"center_shift_{axis}" for axis in "xyz"),
        *(f"sd_{axis}" for axis in Uncertainty._fields),
        "seconds",
        *(f"center_{axis}" for axis in "xyz"),
        "reason",
    ]
    rows = [
        [
            index,
            result.verdict,
            result.score,
            *Rotation.from_matrix(result.world_from_ct[:3, :3]).as_rotvec(degrees=True),
            *result.center_shift,
            *result.uncertainty,
            result.seconds,
            *result.center,
            result.reason,
        ]
        for index, result in results.items()
    ]
    write_csv(path, header, rows)


def save_projected_points(
    path: PathLike, found: Results, points: ArrayLike, names: Sequence[str] | None = None
) -> None:
    """Writes, as CSV, the pixel of each of the CT's (points, 3) in each view."""
    places = np.array(points, dtype=float, ndmin=2)
    names = [str(number + 1) for number in range(len(places))] if names is None else names
    key, results = keyed(found)
    rows = [
        [index, result.verdict, view, name, *pixel]
        for index, result in results.items()
        for view, camera in enumerate(result.cameras)
        for name, pixel in zip(names, camera.project(places), strict=True)
    ]
    write_csv(path, [key, "verdict", "view", "name", "column", "row"], rows)


def keyed(found: Results) -> tuple[str, Mapping[int, Registration]]:
    """The results by "label" or by "frame"."""
    if isinstance(found, Mapping):
        return "label", found
    return "frame", dict(enumerate([found] if isinstance(found, Registration) else found))


def _to_fields(found: Registration) -> dict[str, Any]:
    return {
        "verdict": str(found.verdict),
        "reason": found.reason,
        "score": found.score,
        "world_from_ct": found.world_from_ct.tolist(),
        "cameras": list(map(_camera_fields, found.cameras)),
        "uncertainty": found.uncertainty._asdict(),
        "polarities": found.polarities,
        "views": [asdict(view) for view in found.views],
        "center": found.center.tolist(),
        "center_shift": found.center_shift.tolist(),
        "runners_up": [
            {
                "world_from_ct": other.world_from_ct.tolist(),
                "score": other.score,
                "distance": other.distance,
                "cameras": list(map(_camera_fields, other.cameras)),
            }
            for other in found.runners_up
        ],
        "history": found.history,
        "seconds": found.seconds,
    }


def _from_fields(fields: Mapping[str, Any]) -> Registration:
    return Registration(
        as_finite("world_from_ct", fields["world_from_ct"], (4, 4)),
        tuple(map(_camera, fields["cameras"])),
        Verdict(fields["verdict"]),
        fields["reason"],
        fields["score"],
        tuple(
            RunnerUp(
                np.array(other["world_from_ct"]),
                other["score"],
                other["distance"],
                tuple(map(_camera, other["cameras"])),
            )
            for other in fields["runners_up"]
        ),
        Uncertainty(**fields["uncertainty"]),
        tuple(
            ViewResult(**view | {"verdict": Verdict(view["verdict"])}) for view in fields["views"]
        ),
        as_finite("center", fields["center"], (3,)),
        tuple(Step(*step) for step in fields["history"]),
        fields["seconds"],
    )


def _camera_fields(camera: Camera) -> dict[str, Any]:
    return asdict(camera) | {"matrix": camera.matrix.tolist()}


def _camera(fields: Mapping[str, Any]) -> Camera:
    stored = fields.get("distortion")
    distortion = stored and Distortion(
        tuple(stored["center"]), tuple(stored["radius"]), stored["pincushion"], stored["s_curve"]
    )
    return Camera(fields["matrix"], fields["shape"], distortion, fields.get("exact", True))
