"""Arithmetic on camera matrices and directions in the patient."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats

_DIRECTIONS = dict(zip("LPHRAF", np.r_[np.eye(3), -np.eye(3)], strict=True))


def facing(matrices: Floats, point: Floats) -> Floats:
    """Camera matrices, scaled so that their last row gives depth, which is positive at `point`.

    P and −P are one camera, so only what is imaged can tell its front from its back.
    """
    scale = np.hypot.reduce(matrices[..., 2, :3], axis=-1)
    return matrices / np.copysign(scale, matrices[..., 2, :] @ [*point, 1.0])[..., None, None]


def millimetres_per_pixel(matrices: Floats, point: Floats) -> Floats:
    """The width of a pixel's beam at `point`, for matrices from `facing`."""
    rows, beam = matrices[..., :2, :3], matrices[..., 2:, :3]
    focal = np.linalg.norm(rows - (rows * beam).sum(axis=-1, keepdims=True) * beam, axis=-1)
    return np.maximum(matrices[..., 2, :] @ [*point, 1.0], 1.0) / focal.max(axis=-1)


def camera_axes(matrix: Floats) -> Floats:
    """Rows: along the image's rows, down them, and along the beam, for a camera that faces the CT."""
    beam = matrix[2, :3] / np.linalg.norm(matrix[2, :3])
    down = matrix[1, :3] - (matrix[1, :3] @ beam) * beam
    down /= np.linalg.norm(down)
    right = np.cross(down, beam)
    return np.array([np.copysign(1, right @ matrix[0, :3]) * right, down, beam])


def transform_points(a_from_b: Floats, points: Floats) -> Floats:
    """Broadcasts (..., 3 or 4, 4) matrices over (points, 3)."""
    return points @ a_from_b[..., :3, :3].swapaxes(-1, -2) + a_from_b[..., None, :3, 3]


def rotations_about(pivot: Floats, rotations: Floats) -> Floats:
    """(n, 4, 4) rigid motions that leave `pivot` in place, from (n, 3, 3) rotations."""
    motions = np.zeros((len(rotations), 4, 4))
    motions[:, :3, :3], motions[:, :3, 3], motions[:, 3, 3] = (
        rotations,
        pivot - rotations @ pivot,
        1,
    )
    return motions


def turns_between(starts: Floats, ends: Floats) -> Floats:
    """(n, 3, 3): the least rotations that take some directions to others, which they broadcast with."""
    starts, ends = (each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (starts, ends))
    quaternions = np.c_[np.cross(starts, ends), 1 + (starts * ends).sum(axis=-1)]
    return Rotation.from_quat(quaternions).as_matrix()


def project(matrices: Floats, points: Floats) -> Floats:
    """(column, row) of each point, for matrices that face the CT. What lies behind goes far out."""
    projected = transform_points(matrices, points)
    return projected[..., :2] / np.maximum(projected[..., 2:], 1e-3)


def c_arm_axes(primary: float, secondary: float) -> Floats:
    """Rows: the image's right and down as seen from the detector, and the beam."""
    turn, tilt = np.radians([primary, secondary])
    right = np.array([np.cos(turn), np.sin(turn), 0])
    beam = np.array([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)])
    return np.array([right, np.cross(right, beam), beam])


def oriented(axes: Floats, orientation: Sequence[str]) -> Floats:
    """The image's two axes, flipped or swapped to match DICOM's letters, such as ("L", "F")."""
    words = [word.upper() for word in orientation]
    if len(words) != 2 or not all(word and set(word) <= set(_DIRECTIONS) for word in words):
        raise ValueError(f"an orientation is two of L, R, A, P, H and F, not {orientation!r}")
    wanted = np.array(
        [sum(_DIRECTIONS[letter] / 2**rank for rank, letter in enumerate(word)) for word in words]
    )
    axes = max(axes, axes[::-1], key=lambda pair: np.abs((pair * wanted).sum(axis=1)).sum())
    agreement = (axes * wanted).sum(axis=1, keepdims=True)
    if np.abs(agreement).min() < 0.1:
        raise ValueError(f"the orientation {', '.join(words)} does not fit the beam's direction")
    return axes * np.sign(agreement)


def box_around(matrices: Floats, points: Floats, margin: float = 0.0) -> Floats:
    """[[top, bottom], [left, right]] of the points' images. It has no end if one lies behind."""
    if transform_points(matrices, points)[..., 2].min() <= 0:
        return np.array([[-1e9, 1e9]] * 2)
    pixels = project(matrices, points).reshape(-1, 2)[:, ::-1]
    return np.c_[pixels.min(axis=0) - margin, pixels.max(axis=0) + margin]


def box_within(box: Floats, shape: Sequence[int]) -> Floats:
    return box.clip(-0.5, np.array(shape)[:, None] - 0.5)
