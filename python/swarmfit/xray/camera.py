"""The geometry of one X-ray."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit._defaults import SOURCE_TO_DETECTOR, SOURCE_TO_ISOCENTER
from swarmfit.xray.distortion import Distortion
from swarmfit.xray.geometry import c_arm_axes, camera_axes, facing, oriented

MAX_IMAGE_SIDE = 8192
STANDARD_VIEWS = {
    "ap": (180, "LF"),
    "pa": (0, "LF"),
    "lateral": (90, "PF"),
    "right-lateral": (-90, "AF"),
}


def as_image_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"an image's shape is (rows, columns), not {tuple(shape)}")
    if max(shape) > MAX_IMAGE_SIDE:
        raise ValueError(
            f"the image, {shape[0]} × {shape[1]}, is past the limit of {MAX_IMAGE_SIDE} pixels a side"
        )
    return operator.index(shape[0]), operator.index(shape[1])


def as_pixel_spacing(pixel_spacing: ArrayLike) -> tuple[float, float]:
    """Between rows, and between columns."""
    spacing = np.ravel(pixel_spacing).astype(float)
    if len(spacing) not in (1, 2) or not ((spacing > 0) & (spacing < np.inf)).all():
        raise ValueError(f"pixel_spacing must be one or two lengths above 0, not {spacing}")
    return float(spacing[0]), float(spacing[-1])


def as_finite(name: str, array: ArrayLike, shape: tuple[int, ...]) -> Floats:
    values = np.array(array, dtype=float)
    if values.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    return values


@dataclass(frozen=True, eq=False)
class Camera:
    """An X-ray source and its detector.

    Attributes:
        matrix: P, 3×4, of any scale or sign, mirrored or not. It takes LPS millimetres to
            (column, row), counted from 0, with pixel centres at whole numbers.
        shape: (rows, columns) of the image.
        distortion: What moves those pixels to the image's own, if anything does.
        exact: False for a rough camera, from a view's name or a C-arm's angles: a registration
            takes that as a hint, which the image overrules.
    """

    matrix: Floats
    shape: tuple[int, int]
    distortion: Distortion | None = None
    exact: bool = True

    def __post_init__(self) -> None:
        matrix = as_finite("the camera matrix", self.matrix, (3, 4))
        sizes = np.abs(matrix[:, :3]).max(axis=1, keepdims=True)
        if sizes.min() <= 1e-12 * sizes.max() or abs(np.linalg.det(matrix[:, :3] / sizes)) < 1e-10:
            raise ValueError("the camera matrix is singular: its left 3×3 block has no inverse")
        matrix.flags.writeable = False
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "shape", as_image_shape(self.shape))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, shape: tuple[int, int]) -> Self:
        return cls(np.asarray(matrix, dtype=float), shape)

    @classmethod
    def from_intrinsics(
        cls,
        intrinsics: ArrayLike,
        rotation: ArrayLike,
        translation: ArrayLike,
        shape: tuple[int, int],
    ) -> Self:
        """The camera P = K·[R | t]."""
        pose = np.c_[as_finite("R", rotation, (3, 3)), as_finite("t", np.ravel(translation), (3,))]
        return cls(as_finite("K", intrinsics, (3, 3)) @ pose, shape)

    @classmethod
    def from_detector(
        cls,
        source: ArrayLike,
        first_pixel: ArrayLike,
        per_column: ArrayLike,
        per_row: ArrayLike,
        shape: tuple[int, int],
    ) -> Self:
        """From the places of the source and of pixel (0, 0), and the steps to that pixel's neighbours."""
        start = as_finite("source", source, (3,))
        rays = np.column_stack(
            [per_column, per_row, as_finite("first_pixel", first_pixel, (3,)) - start]
        )
        if not np.isfinite(rays).all() or np.linalg.matrix_rank(rays) < 3:
            raise ValueError(
                "the detector is singular: its pixels have no size, or its plane holds the source"
            )
        return cls(np.linalg.solve(rays, np.c_[np.eye(3), -start]), shape)

    @classmethod
    def from_c_arm(
        cls,
        isocenter: ArrayLike,
        shape: tuple[int, int],
        pixel_spacing: ArrayLike,
        *,
        primary: float = 0.0,
        secondary: float = 0.0,
        source_to_detector: float = SOURCE_TO_DETECTOR,
        source_to_isocenter: float = SOURCE_TO_ISOCENTER,
        orientation: Sequence[str] | None = None,
    ) -> Self:
        """A rough C-arm, in DICOM's terms. At (0, 0) the detector is in front of the patient.

        Args:
            isocenter: The point of the CT on the central ray, about which the arm turns.
            shape: (rows, columns).
            pixel_spacing: On the detector, in mm: one number, or (between rows, between columns).
            primary: Degrees that the detector has turned to the patient's left (LAO).
            secondary: Degrees that it has then tilted to the head (cranial).
            source_to_detector: In mm.
            source_to_isocenter: In mm.
            orientation: Where the image's right and bottom lie in the patient, such as "LF". By
                default the image is seen from the detector, with the head up.
        """
        axes = c_arm_axes(*as_finite("the angles", [primary, secondary], (2,)))
        if orientation is not None:
            axes[:2] = oriented(axes[:2], orientation)
        distances = source_to_detector, source_to_isocenter
        return replace(cls._on_axes(axes, isocenter, shape, pixel_spacing, *distances), exact=False)

    @classmethod
    def aimed(
        cls,
        view: str,
        target: ArrayLike,
        shape: tuple[int, int],
        pixel_spacing: ArrayLike,
        *,
        source_to_detector: float = SOURCE_TO_DETECTOR,
        source_to_isocenter: float = SOURCE_TO_ISOCENTER,
    ) -> Self:
        """A rough, standard view of `target`, such as `ct.center` or `labels.center_of(28)`.

        "ap" has the source in front of the patient and "pa" behind, and both show the patient's
        left on the right. "lateral" has the source on the patient's right and the detector on the
        left, and shows the back on the right; "right-lateral" is its opposite. So "ap" is seen
        from the source, and the other three from the detector.
        """
        if view.lower() not in STANDARD_VIEWS:
            raise ValueError(f"unknown view {view!r}: choose from {', '.join(STANDARD_VIEWS)}")
        primary, orientation = STANDARD_VIEWS[view.lower()]
        return cls.from_c_arm(
            target,
            shape,
            pixel_spacing,
            primary=primary,
            source_to_detector=source_to_detector,
            source_to_isocenter=source_to_isocenter,
            orientation=orientation,
        )

    @classmethod
    def from_emitter(
        cls,
        center: ArrayLike,
        shape: tuple[int, int],
        pixel_spacing: ArrayLike,
        *,
        theta: float,
        phi: float,
        radius: float,
        shift_x: float = 0.0,
        shift_y: float = 0.0,
        gamma: float = 0.0,
        source_to_detector: float = SOURCE_TO_DETECTOR,
    ) -> Self:
        """The TAIW paper's emitter on a sphere, in degrees and mm. The paper names only its parts.

        Here `theta` runs from +x to +y, and `phi` from +z. The emitter looks at `center`, turns by
        `gamma` about its beam, and then moves by the shifts along the image's right and down.
        """
        theta, phi, gamma = as_finite("the angles", [theta, phi, gamma], (3,))
        _, down, beam = c_arm_axes(theta - 90, phi - 90)
        cos, sin = np.cos(np.radians(gamma)), np.sin(np.radians(gamma))
        right, down = np.array([[cos, sin], [-sin, cos]]) @ [np.cross(down, beam), down]
        aim = as_finite("center", center, (3,)) + shift_x * right + shift_y * down
        return cls._on_axes(
            np.array([right, down, beam]), aim, shape, pixel_spacing, source_to_detector, radius
        )

    @classmethod
    def _on_axes(
        cls,
        axes: Floats,
        aim: ArrayLike,
        shape: tuple[int, int],
        pixel_spacing: ArrayLike,
        to_detector: float,
        to_aim: float,
    ) -> Self:
        spacing = as_pixel_spacing(pixel_spacing)
        if not 0 < to_aim <= to_detector:
            raise ValueError(
                f"the distance from the source to the patient, {to_aim}, must be above 0 and at most"
                f" that to the detector, {to_detector}"
            )
        rows, columns = as_image_shape(shape)
        per_column, per_row = axes[0] * spacing[-1], axes[1] * spacing[0]
        source = as_finite("the point aimed at", aim, (3,)) - to_aim * axes[2]
        first = (
            source
            + to_detector * axes[2]
            - per_column * (columns - 1) / 2
            - per_row * (rows - 1) / 2
        )
        return cls.from_detector(source, first, per_column, per_row, shape)

    def decompose(self, seen: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """K, R and t, with R a rotation, and the point `seen` in front.

        A mirrored image has a negative focal length, K[0, 0].
        """
        matrix = facing(self.matrix, as_finite("seen", seen, (3,)))
        rotation = camera_axes(matrix)
        rotation[0] *= np.sign(np.linalg.det(rotation))
        return np.triu(matrix[:, :3] @ rotation.T), rotation, -rotation @ self.source

    @property
    def source(self) -> Floats:
        """Where the rays start."""
        return -np.linalg.solve(self.matrix[:, :3], self.matrix[:, 3])

    def project(self, points: ArrayLike) -> Floats:
        """The (column, row) of each 3-D point."""
        projected = np.asarray(points, dtype=float) @ self.matrix[:, :3].T + self.matrix[:, 3]
        pinhole = projected[..., :2] / projected[..., 2:]
        return self.distortion.distorted(pinhole) if self.distortion else pinhole

    def rays(self, pixels: ArrayLike) -> Floats:
        """A unit vector along the ray of each (column, row), from the source or towards it."""
        places = np.asarray(pixels, dtype=float)
        pinhole = self.distortion.undistorted(places) if self.distortion else places
        rays = np.insert(pinhole, 2, 1, axis=-1) @ np.linalg.inv(self.matrix[:, :3]).T
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    def moved(self, world_from_ct: Floats) -> "Camera":
        """The camera in the coordinates of a CT that lies at `world_from_ct`."""
        return replace(self, matrix=self.matrix @ world_from_ct)

    def cropped(self, top: int, left: int, shape: tuple[int, int]) -> "Camera":
        """The camera of `image[top : top + rows, left : left + columns]`."""
        return self.resampled(np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]), shape)

    def resized(self, shape: tuple[int, int]) -> "Camera":
        """The camera of the same detector, divided into other pixels."""
        down, right = np.divide(as_image_shape(shape), self.shape)
        new_from_old = np.array([[right, 0, (right - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return self.resampled(new_from_old, shape)

    def resampled(self, new_from_old: Floats, shape: tuple[int, int]) -> "Camera":
        """The camera of other pixels, for a 3×3 map that only scales and shifts."""
        distortion = self.distortion and self.distortion.resampled(new_from_old)
        return Camera(new_from_old @ self.matrix, shape, distortion, self.exact)
