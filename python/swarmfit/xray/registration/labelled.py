"""A CT divided into its labelled bones and the rest."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.volume import Grid, Labels

# Labels often stop short of the cortex, which draws most of a bone's edges.
_CORTEX_MM = 1.5


def split_bones(
    whole: MovingVolume, label_map: Labels, points: Mapping[int, Floats]
) -> tuple[dict[int, MovingVolume], MovingVolume]:
    """Each bone alone, and the CT without them. `points` are the centres of each label's voxels."""
    volume, device, window = whole.volume, whole.device, whole.window
    air, rest = volume.values.dtype.type(window.air), volume.values.copy()
    bones = {}
    for label in points:
        box, kept = _voxels_of(volume, label_map, label, points[label])
        rest[box][kept] = air
        part = volume.cropped(box)
        bone = Grid(np.where(kept, part.values, air), part.world_from_index)
        bones[label] = MovingVolume(bone, device, window, single_bone=True)
    return bones, MovingVolume(Grid(rest, volume.world_from_index), device, window)


def _voxels_of(
    volume: Grid, label_map: Labels, label: int, points: Floats
) -> tuple[tuple[slice, ...], Bools]:
    """A box of the CT's voxels, and which of them are the bone's. The grids are matched in the world."""
    indices = transform_points(np.linalg.inv(volume.world_from_index), points)
    margin = (label_map.spacing.max() + 2 * _CORTEX_MM) / volume.spacing + 1
    starts = np.maximum(indices.min(axis=0) - margin, 0).astype(int)
    ends = np.minimum(indices.max(axis=0) + margin + 1, volume.values.shape).astype(int)
    if (starts >= ends).any():
        raise ValueError(f"label {label} lies outside the CT: the two must share world coordinates")
    sides = tuple(slice(*side) for side in zip(starts, ends, strict=True))
    box = volume.cropped(sides)
    label_from_box = np.linalg.inv(label_map.world_from_index) @ box.world_from_index
    nearest = ndimage.affine_transform(
        label_map.values,
        label_from_box,
        output_shape=box.values.shape,
        order=0,
        mode="grid-constant",
    )
    near = ndimage.maximum_filter(
        nearest == label, 2 * np.round(_CORTEX_MM / box.spacing + 0.01).astype(int) + 1
    )
    kept = near & ((nearest == label) | (nearest == 0))
    return sides, kept
