"""A folder of DICOM slices as one grid, placed by each slice's own position."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit._extras import needs_extra
from swarmfit.xray.files.images import open_header, reading, simple_itk
from swarmfit.xray.volume import check_volume_shape

with needs_extra("xray"):
    import pydicom

# Tags give positions to a few decimals; a slice this near its place on a grid is on it.
_SLACK_MM = 0.05


@dataclass(frozen=True, eq=False)
class _Slice:
    path: Path
    series_uid: str
    series_number: str
    shape: tuple[int, int]
    position: Floats
    steps: Floats
    """World steps from row to row, and from column to column."""
    thickness: float


def read_series(folder: Path, series: str | None) -> tuple[NDArray[Any], Floats]:
    """Voxels and `world_from_index`. A tilted gantry gives a sheared grid; uneven steps are resampled."""
    slices = _choose_series(folder, series)
    first = slices[0]
    if any(
        s.shape != first.shape or not np.allclose(s.steps, first.steps, atol=1e-3) for s in slices
    ):
        raise ValueError("the series' slices differ in size, spacing or orientation")
    check_volume_shape((len(slices), *first.shape))
    normal = np.cross(first.steps[1], first.steps[0])
    normal /= np.linalg.norm(normal)
    slices.sort(key=lambda s: s.position @ normal)
    positions = np.array([s.position for s in slices])
    heights = (positions - positions[0]) @ normal
    _check_steps(slices, np.diff(heights))
    travel = positions[-1] - positions[0]
    if np.abs(positions[0] + np.outer(heights / heights[-1], travel) - positions).max() > 0.5:
        raise ValueError("the series' slices do not lie along one line")

    even = np.linspace(0, heights[-1], len(slices))
    if np.abs(even - heights).max() > _SLACK_MM:
        even = np.linspace(
            0, heights[-1], round(heights[-1] / np.percentile(np.diff(heights), 25)) + 1
        )
        check_volume_shape((len(even), *first.shape))
        values = _resample(_read_pixels(slices), heights, even)
    else:
        values = _read_pixels(slices)
    world_from_index = np.eye(4)
    world_from_index[:3] = np.c_[travel / (len(even) - 1), first.steps.T, positions[0]]
    return values, world_from_index


def _read_header(path: Path) -> _Slice | None:
    if not path.is_file() or path.name.startswith(".") or not pydicom.misc.is_dicom(path):
        return None
    try:
        tags = pydicom.dcmread(path, stop_before_pixels=True)
        placed = all(
            tags.get(tag)
            for tag in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        )
        if not placed or "LOCALIZER" in tags.get("ImageType", ()):
            return None
        directions = np.array(tags.ImageOrientationPatient, float).reshape(2, 3)[::-1]
        return _Slice(
            path,
            str(tags.get("SeriesInstanceUID", "")),
            str(tags.get("SeriesNumber", "")),
            (tags.Rows, tags.Columns),
            np.array(tags.ImagePositionPatient, float),
            directions * np.array(tags.PixelSpacing, float)[:, None],
            float(tags.get("SliceThickness") or 0),
        )
    except Exception as error:  # pydicom raises errors of many kinds on damaged files
        raise ValueError(f"{path.name} is damaged: {error}") from error


def _choose_series(folder: Path, wanted: str | None) -> list[_Slice]:
    by_uid = defaultdict(list)
    for header in filter(None, map(_read_header, sorted(folder.rglob("*")))):
        by_uid[header.series_uid].append(header)
    stacks = [slices for slices in by_uid.values() if len(slices) > 1]
    if not stacks:
        raise ValueError("there is no DICOM series of two or more slices in this folder")
    chosen = [
        s for s in stacks if wanted is None or str(wanted) in (s[0].series_number, s[0].series_uid)
    ]
    if len(chosen) != 1:
        listed = "; ".join(
            f"{s[0].series_number} ({len(s)} slices, UID {s[0].series_uid})" for s in stacks
        )
        raise ValueError(f"choose one of its series with series= (--series): {listed}")
    return chosen[0]


def _check_steps(slices: list[_Slice], steps: Floats) -> None:
    """A step is a gap if it is far longer than the slices are thick, and than the steps near it."""
    for index, step in enumerate(steps):
        before, after = slices[index], slices[index + 1]
        names = f"{before.path.name} and {after.path.name}"
        if step < 1e-3:
            raise ValueError(
                f"{names} lie at the same place: the series has copies or several phases"
            )
        sides = [
            side
            for side in (steps[max(0, index - 3) : index], steps[index + 1 : index + 4])
            if len(side)
        ]
        usual = max((np.median(side) for side in sides), default=step)
        if step > 1.5 * usual and step > 1.1 * max(before.thickness, after.thickness):
            raise ValueError(
                f"slices are missing: {names} are {step:.1f} mm apart, others {usual:.1f} mm"
            )


def _read_pixels(slices: list[_Slice]) -> NDArray[Any]:
    planes = []
    for header in slices:
        with reading(Path(header.path.name)):
            planes.append(
                simple_itk()
                .GetArrayFromImage(open_header(header.path).Execute())
                .reshape(header.shape)
            )
    return np.stack(planes)


def _resample(values: NDArray[Any], heights: Floats, wanted: Floats) -> Floats:
    resampled = np.empty((len(wanted), *values.shape[1:]), np.float32)
    for plane, place in zip(
        resampled, np.interp(wanted, heights, np.arange(len(heights))), strict=True
    ):
        below = min(int(place), len(heights) - 2)
        plane[:] = values[below] * (below + 1 - place) + values[below + 1] * (place - below)
    return resampled
