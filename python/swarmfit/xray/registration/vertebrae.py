"""Which labels of a label map are vertebrae, whatever their numbers."""

import numpy as np

from swarmfit._arrays import Floats, Ints
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.moving import MovingVolume

# From a cervical vertebra to a lumbar one, whole or cut by the scan's end: the standard deviation
# of its voxels' places along x, y and z, in mm.
_LEAST_SPREADS, _MOST_SPREADS = (4.0, 4.0, 0.0), (26.0, 30.0, 18.0)
# At least this share of a vertebra is as dense as bone, however weak its marrow.
_LEAST_BONE = 0.25
# In mm: from the middle of the skeleton, sideways; and from one vertebra's centre to the next.
_FURTHEST_ASIDE, _PITCHES = 50.0, (6.0, 52.0)
# Shares of that step: the least that is along the body, and the most that is sideways.
_LEAST_RISE, _MOST_SIDEWAYS = 0.3, 0.7
# A vertebra is a ring with processes, so it fills at most this share of an ellipsoid of its spreads.
_MOST_SOLID = 0.8


def spine_of(whole: MovingVolume, points: Floats, labels: Ints, voxel: float) -> list[int]:
    """The longest stack of bony labels of a vertebra's size, from the feet to the head.

    `labels` are those at `points`, each of which stands for `voxel` mm³.
    """
    volume = whole.volume
    names, owners, counts = np.unique(labels, return_inverse=True, return_counts=True)
    voxels = transform_points(np.linalg.inv(volume.world_from_index), points).round().astype(int)
    values = volume.values[tuple(voxels.clip(0, np.subtract(volume.values.shape, 1)).T)]
    columns = (*points.T, *points.T**2, values > whole.window.bone)
    means = np.transpose([np.bincount(owners, each, len(names)) / counts for each in columns])
    centers, spreads = means[:, :3], np.sqrt(np.abs(means[:, 3:6] - means[:, :3] ** 2))
    is_likely = ((spreads >= _LEAST_SPREADS) & (spreads <= _MOST_SPREADS)).all(axis=1)
    is_likely &= counts * voxel < _MOST_SOLID * 4 / 3 * np.pi * (5**0.5 * spreads).prod(axis=1)
    is_likely &= means[:, 6] >= _LEAST_BONE
    is_likely &= np.abs(centers[:, 0] - whole.reflection[0, 3] / 2) < _FURTHEST_ASIDE

    def is_above(upper: int, lower: int) -> bool:
        step = centers[upper] - centers[lower]
        pitch = np.linalg.norm(step)
        is_upright = step[2] > _LEAST_RISE * pitch and abs(step[0]) < _MOST_SIDEWAYS * pitch
        return bool(_PITCHES[0] < pitch < _PITCHES[1] and is_upright)

    stacks: list[list[int]] = []
    for index in sorted(np.flatnonzero(is_likely).tolist(), key=lambda index: centers[index, 2]):
        below = [stack for stack in stacks if is_above(index, stack[-1])]
        stacks.append([*max(below, key=len, default=[]), index])
    return names[max(stacks, key=len, default=[])].tolist()
