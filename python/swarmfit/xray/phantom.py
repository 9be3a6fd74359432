"""A made-up lumbar spine in a torso, for trying things out without data."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats, Seed
from swarmfit.xray.volume import Labels, Volume

_SPACING = 1.5
_SHAPE = (176, 136, 200)
_VERTEBRAE = 7
_FAT, _MUSCLE, _MARROW, _CORTEX = -90.0, 45.0, 230.0, 950.0


def spine_phantom(rng: Seed = 0) -> tuple[Volume, Labels]:
    """A CT in HU, centred on the origin, and its vertebrae's labels: 1 (the lowest) to 7."""
    generator = np.random.default_rng(rng)
    world_from_index = np.eye(4)
    world_from_index[:3] = np.c_[
        _SPACING * np.eye(3)[::-1], -_SPACING * (np.array(_SHAPE[::-1]) - 1) / 2
    ]
    z, y, x = np.meshgrid(
        *(_SPACING * (np.arange(n, dtype=np.float32) - (n - 1) / 2) for n in _SHAPE),
        indexing="ij",
        sparse=True,
    )

    radius = np.sqrt((x / (135 + z**2 / 1500)) ** 2 + (y / 95) ** 2)
    values = (
        -1000
        + (1000 + _FAT) * _inside((radius - 1) * 100)
        + (_MUSCLE - _FAT) * _inside((radius - 0.86) * 100)
    )
    labels = np.zeros(_SHAPE, np.uint8)

    def near(centre: Floats, reach: Floats) -> tuple[tuple[slice, ...], Floats]:
        first = np.maximum(0, (centre - reach - world_from_index[:3, 3]) / _SPACING).astype(int)[
            ::-1
        ]
        box = tuple(
            slice(a, a + n)
            for a, n in zip(first, (2 * reach[::-1] / _SPACING).astype(int), strict=True)
        )
        offsets = np.broadcast_arrays(x[..., box[2]], y[:, box[1]], z[box[0]])
        return box, np.stack(offsets, axis=-1) - centre.astype(np.float32)

    for _ in range(9):  # gas in the bowel
        box, points = near(generator.uniform([-75, -55, -110], [75, -25, 110]), np.full(3, 24.0))
        start, end = generator.uniform(-12, 12, (2, 3))
        values[box] += (-800 - values[box]) * _inside(_capsule(points, start, end, 8) / 2)

    for level in range(_VERTEBRAE):
        height = -106 + 37 * level - 0.45 * level**2
        centre = np.array([5 * np.sin(height / 70), 18 + (height / 38) ** 2, height])
        box, points = near(centre + np.array([0, 20, 0]), np.array([56.0, 48, 32]))
        turn = Rotation.from_rotvec(
            generator.normal([-height / 12, 0, 0], 3), degrees=True
        ).as_matrix()
        points = np.einsum(
            "...i,ij->...j",
            points + np.array([0, 20, 0], np.float32),
            (turn / (1.1 - 0.035 * level)).astype(np.float32),
        )
        depth = _vertebra(points, generator.normal)
        texture = ndimage.gaussian_filter(generator.normal(0, 450, depth.shape), 1)
        bone = _CORTEX + (_MARROW + texture - _CORTEX) * _inside(depth + 1.8)
        values[box] += (bone - values[box]) * _inside(depth)
        labels[box][depth < 0] = level + 1
    return Volume(values.astype(np.int16), world_from_index), Labels(labels, world_from_index)


def _vertebra(points: Floats, jitter: Callable[[float, float, int], Floats]) -> Floats:
    """The distance from a vertebra's surface, negative inside. No two are quite alike."""
    x, y, z = np.moveaxis(points, -1, 0)
    waist = 1 - 0.12 * np.cos(z / 13 * np.pi / 2) ** 2
    depth = np.maximum((np.sqrt((x / 23) ** 2 + (y / 17) ** 2) - waist) * 19, np.abs(z) - 13)
    spine = np.array([0, 35, -3])
    parts = [(spine, np.array([0, 58, -10]) + jitter(0, 2.5, 3), 4.2)]
    for side in (-1, 1):
        joint = np.array([14 * side, 26, 3])
        parts += [
            (np.array([12 * side, 12, 4]), joint, 4.8),  # pedicle
            (joint, spine, 4.2),  # lamina
            (joint, np.array([40 * side, 27, 4]) + jitter(0, 2.5, 3), 3.4),  # transverse process
            (
                joint + np.array([2 * side, 3, 11]),
                joint + np.array([-3 * side, 8, -17]) + jitter(0, 1, 3),
                3.6,
            ),  # facets
        ]
    for start, end, radius in parts:
        depth = np.minimum(depth, _capsule(points, start, end, radius))
    return depth


def _capsule(points: Floats, start: Floats, end: Floats, radius: float) -> Floats:
    offsets, axis = points - start.astype(np.float32), (end - start).astype(np.float32)
    offsets -= np.clip(np.einsum("...i,i", offsets, axis) / (axis @ axis), 0, 1)[..., None] * axis
    return np.sqrt(np.einsum("...i,...i", offsets, offsets)) - radius


def _inside(distance: Floats) -> Floats:
    """The share of a voxel that lies inside a surface."""
    return np.clip(0.5 - distance / _SPACING, 0, 1)
