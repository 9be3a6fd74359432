"""The geometry of one X-ray."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats

MAX_IMAGE_SIDE = 8192


def as_image_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"an image's shape is (rows, columns), not {tuple(shape)}")
    if max(shape) > MAX_IMAGE_SIDE:
        raise ValueError(
            f"the image, {shape[0]} × {shape[1]}, is past the limit of {MAX_IMAGE_SIDE} pixels a side"
        )
    return operator.index(shape[0]), operator.index(shape[1])


def as_finite(name: str, array: ArrayLike, shape: tuple[int, ...]) -> Floats:
    values = np.array(array, dtype=float)
    if values.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    return values


def facing(matrices: Floats, point: Floats) -> Floats:
    """Camera matrices, scaled so that their last row gives depth, which is positive at `point`.

    P and −P are one camera, so only what is imaged can tell its front from its back.
    """
    scale = np.hypot.reduce(matrices[..., 2, :3], axis=-1)
    return matrices / np.copysign(scale, matrices[..., 2, :] @ [*point, 1.0])[..., None, None]


def millimetres_per_pixel(matrices: Floats, point: Floats) -> Floats:
    """The width of a pixel's beam at `point`, for matrices from `facing`."""
    focal = np.linalg.norm(np.cross(matrices[..., :2, :3], matrices[..., 2:, :3]), axis=-1)
    return np.maximum(matrices[..., 2, :] @ [*point, 1.0], 1.0) / focal.max(axis=-1)


@dataclass(frozen=True, eq=False)
class Camera:
    """An X-ray source and its detector.

    Attributes:
        matrix: P, 3×4, of any scale or sign, mirrored or not. It takes LPS millimetres to
            (column, row), counted from 0, with pixel centres at whole numbers.
        shape: (rows, columns) of the image.
    """

    matrix: Floats
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        matrix = as_finite("the camera matrix", self.matrix, (3, 4))
        sizes = np.abs(matrix[:, :3]).max(axis=1, keepdims=True)
        if not sizes.all() or abs(np.linalg.det(matrix[:, :3] / sizes)) < 1e-10:
            raise ValueError("the camera matrix is singular: its left 3×3 block has no inverse")
        matrix.flags.writeable = False
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "shape", as_image_shape(self.shape))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, shape: tuple[int, int]) -> Self:
        return cls(np.asarray(matrix, dtype=float), shape)

    @property
    def source(self) -> Floats:
        """Where the rays start."""
        return -np.linalg.solve(self.matrix[:, :3], self.matrix[:, 3])

    def project(self, points: ArrayLike) -> Floats:
        """The (column, row) of each 3-D point."""
        projected = np.asarray(points, dtype=float) @ self.matrix[:, :3].T + self.matrix[:, 3]
        return projected[..., :2] / projected[..., 2:]

    def moved(self, world_from_ct: Floats) -> "Camera":
        """The camera in the coordinates of a CT that lies at `world_from_ct`."""
        return Camera(self.matrix @ world_from_ct, self.shape)

    def cropped(self, top: int, left: int, shape: tuple[int, int]) -> "Camera":
        """The camera of `image[top : top + rows, left : left + columns]`."""
        return Camera(np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ self.matrix, shape)

    def resized(self, shape: tuple[int, int]) -> "Camera":
        """The camera of the same detector, divided into other pixels."""
        down, right = np.divide(as_image_shape(shape), self.shape)
        new_from_old = np.array([[right, 0, (right - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return Camera(new_from_old @ self.matrix, shape)
