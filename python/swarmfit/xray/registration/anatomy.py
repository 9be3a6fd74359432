"""A CT, made into what each stage of a registration renders."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from swarmfit._arrays import Floats
from swarmfit.xray.renderers import Device, Renderer, resolve_device
from swarmfit.xray.volume import AIR_HU, Grid, Volume

_MAX_VOXELS = 20_000_000
_FADE_MM = 6.0
_LANDMARKS = 400
_POOL_VOXEL_MM = 4.7


@dataclass(frozen=True)
class Levels:
    """The values of air, and those between which a voxel counts as bone. Metal is cut off too."""

    air: float
    bone: float
    densest: float

    @property
    def gain(self) -> float:
        return 1 / (self.densest - self.air or 1.0)


_HOUNSFIELD = Levels(AIR_HU, 100.0, 1200.0)


class Anatomy:
    """Renderers of a CT's bones, or of a part of them, with the whole CT's `levels`.

    Attributes:
        landmarks: Points in the bones, by whose motion poses are compared.
    """

    def __init__(
        self, volume: Grid, device: Device, levels: Levels | None = None, single_bone: bool = False
    ) -> None:
        self.volume = volume
        self.device = resolve_device(device)
        self._renderers: dict[tuple[float, tuple[int, ...]], Renderer] = {}
        strides = [max(1, side // 64) for side in volume.values.shape]
        sample = volume.values[:: strides[0], :: strides[1], :: strides[2]].astype(np.float32)
        self.levels = levels = levels or _levels_of(
            sample, isinstance(volume, Volume) and volume.hounsfield
        )
        tissue = sample > (levels.air + levels.bone) / 2
        self._cut = np.array(
            [[tissue.take(end, axis).mean() > 0.1 for end in (0, -1)] for axis in range(3)]
        )
        # In a box cut out of the body, soft tissue would draw the box and little else.
        self._has_outline = levels.air < levels.bone and self._cut.sum() < 5 and not single_bone
        self._may_hold_agent = levels.air < levels.bone and not single_bone
        mass = np.cumsum(
            sample.clip(levels.bone, levels.densest) - levels.bone + 1e-12, dtype=float
        )
        picks = np.searchsorted(mass, (np.arange(_LANDMARKS) + 0.5) / _LANDMARKS * mass[-1])
        self.landmarks = volume.world_points(
            np.transpose(np.unravel_index(picks, sample.shape)) * strides
        )

    def renderer(self, pixel: float, soft_tissue: float) -> Renderer:
        """Bone and a share of the soft tissue, on voxels of about `pixel` mm."""
        key = (soft_tissue if self._has_outline else 0.0, self._factors(pixel))
        if key not in self._renderers:
            self._renderers[key] = Renderer(self._attenuation(*key), self.device)
        return self._renderers[key]

    def _factors(self, size: float) -> tuple[int, ...]:
        spacing, shape = self.volume.spacing, np.array(self.volume.values.shape)
        factors = np.clip(np.round(size / spacing), 1, shape).astype(int)
        while np.prod(shape / factors) > _MAX_VOXELS:
            factors[np.argmin(factors * spacing)] += 1
        return tuple(factors.tolist())

    @functools.cached_property
    def _pools(self) -> Floats:
        """How far contrast agent lifts each block above the threshold of bone.

        The X-ray has no agent. Unlike the shell of a bone, it fills spaces over 14 mm wide.
        """
        levels = self.levels
        highest = levels.bone + (levels.densest - levels.bone) / 3
        blocks = self.volume.reduced(
            self._factors(_POOL_VOXEL_MM), levels.bone, highest, 1.3 * levels.gain
        )
        return ndimage.maximum_filter(ndimage.minimum_filter(blocks.values, 3), 5)

    def _drain_pools(self, bone: Floats, factors: tuple[int, ...]) -> None:
        scales = np.divide(factors, self._factors(_POOL_VOXEL_MM))
        blocks = [
            np.minimum((np.arange(side) + 0.5) * scale, count - 1).astype(int)
            for side, scale, count in zip(bone.shape, scales, self._pools.shape, strict=True)
        ]
        for block in np.flatnonzero(self._pools.any(axis=(1, 2))):
            slab = bone[slice(*np.searchsorted(blocks[0], [block, block + 1]))]
            if len(slab):
                slab -= self._pools[block].take(blocks[2], 1).take(blocks[1], 0)
                np.maximum(slab, 0, out=slab)

    def _attenuation(self, soft_tissue: float, factors: tuple[int, ...]) -> Grid:
        levels = self.levels
        grid = self.volume.reduced(factors, levels.bone, levels.densest, levels.gain)
        values = grid.values
        if self._may_hold_agent:
            self._drain_pools(values, factors)
        if soft_tissue:
            values += self.volume.reduced(
                factors, levels.air, levels.bone, levels.gain * soft_tissue
            ).values
        # Where the scan cuts through the body, a sharp end would draw an edge that no X-ray has.
        for axis, end in np.argwhere(self._cut):
            planes = np.moveaxis(values, axis, 0)[:: -1 if end else 1]
            count = min(int(_FADE_MM / grid.spacing[axis]), len(planes) // 4)
            planes[:count] *= (np.sin(np.pi / 2 * np.arange(1, count + 1) / (count + 1)) ** 2)[
                :, None, None
            ]
        return grid


def _levels_of(sample: NDArray[np.float32], hounsfield: bool) -> Levels:
    if hounsfield and np.mean(sample > _HOUNSFIELD.bone) > 1e-3:
        return _HOUNSFIELD
    return _estimate_levels(sample.clip(AIR_HU if hounsfield else 0))


def _estimate_levels(sample: NDArray[np.float32]) -> Levels:
    """Soft tissue is the highest narrow peak of the histogram. A masked bone has only that of air."""
    air, densest = (float(value) for value in np.percentile(sample, [0, 99.9]))
    if densest == air:
        return Levels(air, air, float(sample.max()))
    counts, edges = np.histogram(sample, 40, (air, densest))
    nearby: Floats = np.convolve(counts, np.ones(3), "same") / sample.size
    padded = np.pad(counts, 1)
    peaks = np.flatnonzero((counts >= padded[:-2]) & (counts >= padded[2:]) & (nearby > 0.08))
    peaks = peaks[peaks < 32]
    if not len(peaks) or peaks[-1] == 0:
        return Levels(air, air, densest)
    soft = float(edges[peaks[-1] : peaks[-1] + 2].mean())
    return Levels(air, soft + 0.07 * (densest - soft), densest)
