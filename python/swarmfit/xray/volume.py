"""Volumes: voxels, and where they lie in the world."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swarmfit import _native
from swarmfit._arrays import Floats

MAX_SIDE = 2046
"""Voxels along an axis. With a border, this fills the largest texture that every GPU takes."""
MAX_VOXELS = 2**30

WATER_PER_MM = 0.02
AIR_HU = -1000.0


def check_volume_shape(shape: Sequence[int]) -> None:
    size = " × ".join(map(str, shape))
    if len(shape) != 3 or min(shape) < 1:
        raise ValueError(f"a volume has three axes, but this one has the shape {size}")
    if max(shape) > MAX_SIDE or np.prod(shape, dtype=float) > MAX_VOXELS:
        raise ValueError(
            f"the volume, {size}, is past the limit of {MAX_SIDE} voxels a side and"
            f" {MAX_VOXELS:,} in all: crop or resample it"
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxels. The centre of `values[i, j, k]` lies at `world_from_index @ (i, j, k, 1)`."""

    values: NDArray[Any]
    world_from_index: Floats

    @property
    def spacing(self) -> Floats:
        """Millimetres from voxel to voxel, along each axis of `values`."""
        return np.linalg.norm(self.world_from_index[:3, :3], axis=0)

    @property
    def center(self) -> Floats:
        return self.world_points((np.array(self.values.shape) - 1) / 2)

    @property
    def corners(self) -> Floats:
        """The eight corners of the outermost voxels."""
        return self.world_points(
            list(itertools.product(*((-0.5, n - 0.5) for n in self.values.shape)))
        )

    def world_points(self, indices: ArrayLike) -> Floats:
        return np.asarray(indices) @ self.world_from_index[:3, :3].T + self.world_from_index[:3, 3]

    def reduced(
        self,
        factors: Sequence[int] = (1, 1, 1),
        low: float = 0.0,
        high: float = np.inf,
        gain: float = 1.0,
    ) -> "Grid":
        """Means of gain × (clip(values, low, high) − low) over blocks of `factors` voxels."""
        shape = [
            -(-side // factor) for side, factor in zip(self.values.shape, factors, strict=True)
        ]
        values = np.empty(shape, np.float32)
        _native.reduce(np.ascontiguousarray(self.values), (low, high, gain), factors, values)
        index_from_block = np.diag([*factors, 1.0])
        index_from_block[:3, 3] = (np.array(factors) - 1) / 2
        return Grid(values, self.world_from_index @ index_from_block)

    def cropped(self, box: Sequence[slice]) -> "Grid":
        world_from_index = self.world_from_index.copy()
        world_from_index[:3, 3] = self.world_points([side.start for side in box])
        return Grid(self.values[tuple(box)], world_from_index)


def as_affine(matrix: ArrayLike) -> Floats:
    affine = np.array(matrix, dtype=float)
    if affine.shape != (4, 4) or not np.isfinite(affine).all():
        raise ValueError("world_from_index must be a finite 4×4 matrix")
    if np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise ValueError("world_from_index is singular: the voxels have no extent along some axis")
    return affine


@dataclass(frozen=True, eq=False, init=False)
class Volume(Grid):
    """A CT, in LPS millimetres. It keeps a read-only copy of the values.

    Args:
        values: A 3-D array.
        world_from_index: 4×4, from the array's indices (in the array's order) to the world.
        hounsfield: True for values in HU; False for attenuation, in any unit.
    """

    hounsfield: bool

    def __init__(
        self, values: ArrayLike, world_from_index: ArrayLike, hounsfield: bool = True
    ) -> None:
        voxels = _as_voxels(np.asarray(values), hounsfield)
        super().__init__(voxels, as_affine(world_from_index))
        object.__setattr__(self, "hounsfield", hounsfield)
        self.values.flags.writeable = self.world_from_index.flags.writeable = False

    def attenuation(self, factors: Sequence[int] = (1, 1, 1)) -> Grid:
        """μ = 0.02/mm × max(0, 1 + HU/1000), or the values themselves, less any negative ones."""
        if self.hounsfield:
            return self.reduced(factors, low=AIR_HU, gain=WATER_PER_MM / -AIR_HU)
        return self.reduced(factors)


@dataclass(frozen=True, eq=False, init=False)
class Labels(Grid):
    """A label map: a whole number for each structure, and 0 for none. Its grid need not be the CT's."""

    def __init__(self, values: ArrayLike, world_from_index: ArrayLike) -> None:
        voxels = _as_voxels(np.asarray(values), hounsfield=False)
        if voxels.min() < 0 or (voxels.dtype.kind == "f" and (voxels != voxels.round()).any()):
            raise ValueError("a label map holds whole numbers from 0 up, but this has others")
        super().__init__(
            voxels.astype(np.min_scalar_type(int(voxels.max()))), as_affine(world_from_index)
        )

    def center_of(self, label: int) -> Floats:
        return self.points(label).mean(axis=0)

    def points(self, label: int) -> Floats:
        """The centre of each voxel that has `label`."""
        found = np.flatnonzero(self.values == label)
        if not len(found):
            present = ", ".join(map(str, np.flatnonzero(np.bincount(self.values.ravel()))[1:]))
            raise ValueError(f"the label map has no label {label}, only {present or 0}")
        return self.world_points(np.transpose(np.unravel_index(found, self.values.shape)))


def _as_voxels(values: NDArray[Any], hounsfield: bool) -> NDArray[Any]:
    check_volume_shape(values.shape)
    if values.dtype.kind not in "fiub":
        raise ValueError(f"a volume holds real numbers, not {values.dtype}")
    least, most = float(values.min()), float(values.max())
    if not -1e30 < least <= most < 1e30:
        raise ValueError("the volume holds NaN or infinite values")
    # Any CT of a body has fat or air, below 0 HU, and bone, far above it.
    if hounsfield and (least >= 0 or most - least < 100):
        raise ValueError(
            f"the values, from {least:g} to {most:g}, are not Hounsfield units:"
            " pass hounsfield=False (--no-hounsfield) if they are attenuation"
        )
    fits_16_bits = values.dtype.kind != "f" and least >= -(2**15) and most < 2**15
    return np.array(values, np.int16 if fits_16_bits else np.float32, order="C")
