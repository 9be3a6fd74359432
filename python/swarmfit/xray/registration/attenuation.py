"""From a CT's values to the attenuation that a registration renders."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.volume import AIR_HU, Grid

# Contrast agent fills spaces of three such blocks across. A bone's shell does not.
AGENT_BLOCK_MM = 4.7
# A longer fade makes the bones in a small box look shorter, which biases the depth.
_FADE_MM = 3.0
# Shares of soft tissue's density: fat is above the first, and a couch's shell above the second.
_SOLID, _NOT_AIR = 0.72, 0.15
# In blocks. The body is thicker than a couch's shell throughout, and somewhere than its board.
_THICKER_THAN_SHELL, _THICKER_THAN_BOARD = 5, 9
# A part of the body holds at least this share of the largest part.
_LEAST_LIMB = 0.01
# A couch lies at one place in this share of the slices, though the body hides it in others.
_COUCH_SLICES = 0.5
# Over so many mm, no thin part of a body stays at one place in this share of the slices.
_LONGER_THAN_LIMB_MM, _BOARD_SLICES = 300.0, 0.7


@dataclass(frozen=True)
class IntensityWindow:
    """The value of air, and the values between which a voxel counts as bone. Metal is clipped."""

    air: float
    bone: float
    densest: float

    @property
    def gain(self) -> float:
        return 1 / (self.densest - self.air or 1.0)

    @property
    def has_soft_tissue(self) -> bool:
        return self.air < self.bone


_HOUNSFIELD = IntensityWindow(AIR_HU, 100.0, 1200.0)


def intensity_window(sample: NDArray[np.float32], hounsfield: bool) -> IntensityWindow:
    if hounsfield and np.mean(sample > _HOUNSFIELD.bone) > 1e-3:
        return _HOUNSFIELD
    return _window_from_histogram(sample.clip(AIR_HU if hounsfield else 0))


def _window_from_histogram(sample: NDArray[np.float32]) -> IntensityWindow:
    """Soft tissue is the highest narrow peak. A masked bone has only the peak of air."""
    air, densest = (float(value) for value in np.percentile(sample, [0, 99.9]))
    if densest == air:
        return IntensityWindow(air, air, float(sample.max()))
    counts, edges = np.histogram(sample, 40, (air, densest))
    nearby: Floats = np.convolve(counts, np.ones(3), "same") / sample.size
    padded = np.pad(counts, 1)
    peaks = np.flatnonzero((counts >= padded[:-2]) & (counts >= padded[2:]) & (nearby > 0.08))
    peaks = peaks[peaks < 32]
    if not len(peaks) or peaks[-1] == 0:
        return IntensityWindow(air, air, densest)
    soft = float(edges[peaks[-1] : peaks[-1] + 2].mean())
    return IntensityWindow(air, soft + 0.07 * (densest - soft), densest)


def cut_faces(sample: NDArray[np.float32], window: IntensityWindow) -> Bools:
    """(axis, end): whether that face of the volume cuts through the body."""
    tissue = sample > (window.air + window.bone) / 2
    return np.array([[tissue.take(end, axis).mean() > 0.1 for end in (0, -1)] for axis in range(3)])


def fade_faces(grid: Grid, faces: Bools) -> None:
    """Fades `grid` out at `faces`, in place. A sharp end would draw an edge that no X-ray has."""
    for axis, end in np.argwhere(faces):
        planes = np.moveaxis(grid.values, axis, 0)[:: -1 if end else 1]
        count = min(round(_FADE_MM / grid.spacing[axis]), len(planes) // 4)
        ramp = np.sin(np.pi / 2 * np.arange(1, count + 1) / (count + 1)) ** 2
        planes[:count] *= ramp[:, None, None]


def contrast_agent(volume: Grid, window: IntensityWindow, factors: tuple[int, ...]) -> Floats:
    """The attenuation that contrast agent adds above the bone threshold, in blocks of `factors`."""
    highest = window.bone + (window.densest - window.bone) / 3
    blocks = volume.reduced(factors, window.bone, highest, 1.3 * window.gain)
    return ndimage.maximum_filter(ndimage.minimum_filter(blocks.values, 3), 5)


def subtract_blocks(values: Floats, blocks: Floats, blocks_per_voxel: Floats) -> None:
    """Subtracts a coarser grid from `values`, in place, down to 0."""
    planes, rows, columns = (
        np.minimum((np.arange(side) + 0.5) * scale, count - 1).astype(int)
        for side, scale, count in zip(values.shape, blocks_per_voxel, blocks.shape, strict=True)
    )
    for plane in np.flatnonzero(blocks.any(axis=(1, 2))):
        slab = values[slice(*np.searchsorted(planes, [plane, plane + 1]))]
        if len(slab):
            slab -= blocks[plane].take(columns, 1).take(rows, 0)
            np.maximum(slab, 0, out=slab)


def couch(volume: Grid, window: IntensityWindow, factors: tuple[int, ...]) -> Bools:
    """Blocks of `factors` that lie outside the body, and hold something in most axial slices."""
    blocks = volume.reduced(factors, window.air, window.bone, 1 / (window.bone - window.air))
    axis = int(np.abs(blocks.world_from_index[2, :3] / blocks.spacing).argmax())
    density = np.moveaxis(blocks.values, axis, 0)
    in_plane = (1, 2)
    cores, thick = (
        ndimage.minimum_filter(density > _SOLID, size, axes=in_plane)
        for size in (_THICKER_THAN_SHELL, _THICKER_THAN_BOARD)
    )
    if len(density) * blocks.spacing[axis] > _LONGER_THAN_LIMB_MM:
        # A board that touches the body would count as a part of it.
        near_thick = ndimage.maximum_filter(thick, _THICKER_THAN_BOARD, axes=in_plane)
        cores &= near_thick | (cores.mean(axis=0) < _BOARD_SLICES)
    parts = np.empty(cores.shape, np.int32)
    ndimage.label(cores, output=parts)
    sizes = np.bincount(parts[thick], minlength=parts.max() + 1)
    if not sizes.any():
        return np.zeros(blocks.values.shape, bool)
    is_body = (sizes > _LEAST_LIMB * sizes.max())[parts]
    body = ndimage.maximum_filter(is_body, _THICKER_THAN_SHELL + 2, axes=in_plane)
    # Lungs, and the ribs on a thin chest, lie between other parts of the body.
    enclosed = np.logical_and.reduce(
        [
            np.flip(np.logical_or.accumulate(np.flip(body, flipped), side), flipped)
            for side in in_plane
            for flipped in ((), side)
        ]
    )
    is_extruded = ((density > _NOT_AIR) & ~enclosed).mean(axis=0) > _COUCH_SLICES
    return np.moveaxis(ndimage.maximum_filter(is_extruded, 5) & ~enclosed, 0, axis)
