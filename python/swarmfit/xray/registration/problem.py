"""What is registered to what, and how far apart two poses look in the X-rays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.distortion import flow
from swarmfit.xray.geometry import (
    box_around,
    box_within,
    millimetres_per_pixel,
    project,
    transform_points,
)
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import Parameterization, Rigid
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.similarity import Target
from swarmfit.xray.view import View, cameras_of
from swarmfit.xray.volume import Grid

# Pixels across the CT's image when instruments are masked: enough that their edges are thin.
_MASKING_SIDE = 400
# A small bone with a wide range gets fewer, so that the whole crop stays quick to mask.
_LEAST_MASKING_SIDE, _MOST_CROPPED_SIDE = 200, 700
# An X-ray's pixels show nothing of a CT below this share of its voxels.
_FINEST_VOXEL_SHARE = 1 / 7
# In mm. A wider field gets more pixels, not larger ones, or coarse levels would not show vertebrae.
WIDEST_FIELD = 240.0
_LEAST_POINTS_IN_VIEW, _MOST_POINTS = 20, 64
# The step of a finite difference, as a share of a parameter's scale.
DIFFERENCE = 1e-5

P = TypeVar("P", bound=Parameterization, covariant=True)


@dataclass(frozen=True, eq=False)
class Problem(Generic[P]):
    """A moving volume, its X-rays, and the scenes that are allowed.

    Attributes:
        size: Millimetres across what the X-rays show of the volume.
        pixel_sizes: Of each X-ray's own pixels, in mm at the volume.
        parts: If the scenes have motions: the bones that they move.
        rest: The volume without those bones, if it is drawn too.
        skin_line_at: A vector. The pixels at its skin line count for little.
        targets: What `Cost` has prepared of the X-rays. Problems made from this one share it.
    """

    moving: MovingVolume
    images: tuple[FixedImage, ...]
    parameterization: P
    size: float
    pixel_sizes: Floats
    parts: Sequence[MovingVolume] = ()
    rest: MovingVolume | None = None
    skin_line_at: Floats | None = None
    targets: dict[Hashable, tuple[Target, Floats]] = field(default_factory=dict)

    @staticmethod
    def rigid(
        moving: MovingVolume,
        views: Sequence[View],
        limits: dict[str, float],
        guess: Floats | None = None,
        margin: float = 0.0,
        side: int = 0,
    ) -> "Problem[Rigid]":
        """The X-rays are cropped to what the volume can reach, and `margin` mm more.

        `limits` are those of `Rigid`.
        The X-rays keep at least `side` pixels across the volume, if they have as many.
        """
        volume = moving.volume
        guess = np.eye(4) if guess is None else guess
        center = guess[:3] @ [*volume.center, 1]
        rigid = Rigid.around(cameras_of(views), guess, volume.center, limits)
        cameras = rigid.matrices
        pixel_sizes, sides = millimetres_per_pixel(cameras, center), []
        for view, camera in zip(views, cameras @ guess, strict=True):
            require_in_sight(volume, camera[None], view.image.shape)
            # A guess that shows only a sliver of the CT must not set the scale.
            whole = np.ptp(project(camera, volume.corners), axis=0)[::-1]
            sides.append(np.sqrt(np.minimum(whole, view.image.shape).prod()))
        size = float(np.mean(sides * pixel_sizes))
        images = []
        reaches = rigid.scenes(rigid.extremes()).cameras
        for view, reach, pixel in zip(views, reaches, pixel_sizes, strict=True):
            box = box_around(reach, volume.corners, min(margin, size / 2) / pixel)
            box = box_within(box, view.image.shape)
            finest = finest_pixel(size, np.sqrt(np.ptp(box, axis=1).prod()) * pixel, volume)
            finest = min(finest, size / side) if side else finest
            images.append(FixedImage(view.image, view.mask, box, finest / pixel))
        return Problem(moving, tuple(images), rigid, size, pixel_sizes)

    def of_view(self: "Problem[Any]", view: int) -> "Problem[Any]":
        """The same vectors, fitted to one X-ray alone. For exact cameras."""
        return replace(
            self,
            images=self.images[view : view + 1],
            parameterization=self.parameterization.of_view(view),
            pixel_sizes=self.pixel_sizes[view : view + 1],
        )

    def mirrored(self: "Problem[Rigid]", vector: Floats) -> "Problem[Rigid]":
        """The patient with left and right swapped, around the pose `vector`."""
        guess = self.world_from_ct(vector[None])[0] @ self.moving.reflection
        return replace(self, parameterization=replace(self.parameterization, guess=guess))

    def held_at(
        self, vector: Floats, limits: dict[str, float], part: int | None = None
    ) -> "Problem[Rigid]":
        """The whole, or a part alone, under the cameras that `vector` gives it."""
        moving, size = self.moving, self.size
        if part is not None:
            moving = self.parts[part]
            size = min(size, float(np.median(np.ptp(moving.volume.corners, axis=0))))
        rigid = Rigid.around(
            self.found_cameras(vector, part), np.eye(4), moving.volume.center, limits
        )
        return Problem(moving, self.images, rigid, size, self.pixel_sizes)

    def without_skin_line(self, vector: Floats) -> Self:
        """The skin's edge is in no DRR of bone, so it would pull at a bone just under it."""
        return replace(self, skin_line_at=vector, targets={})

    @property
    def limits(self) -> Floats:
        return self.parameterization.limits

    @property
    def guess(self) -> Floats:
        """A batch of the zero vector alone."""
        return np.zeros((1, len(self.limits)))

    def cameras(self, vectors: Floats) -> Floats:
        return self.parameterization.scenes(vectors).cameras

    def found_cameras(self, vector: Floats, part: int | None = None) -> list[Camera]:
        cameras = self.parameterization.cameras(vector)
        motions = self.parameterization.scenes(vector[None]).motions
        if part is None or motions is None:
            return cameras
        return [camera.moved(motions[0, part]) for camera in cameras]

    def world_from_ct(self, vectors: Floats, part: int | None = None) -> Floats:
        scenes = self.parameterization.scenes(vectors)
        if part is None or scenes.motions is None:
            return scenes.world_from_ct
        return scenes.world_from_ct @ scenes.motions[:, part]

    def are_mirrored(self, vectors: Floats) -> Bools:
        """Whether each one's first camera is."""
        return np.linalg.det(self.cameras(vectors)[0, :, :, :3]) < 0

    def shows(self, vectors: Floats, points: Floats, margin: float = 0.0) -> Bools:
        """(views, vectors, points). `margin` widens each X-ray by that share of its sides."""
        sides = np.array([image.shape[::-1] for image in self.images])[:, None, None]
        return (np.abs(self.pixels(vectors, points) / sides - 0.5) < 0.5 + margin).all(axis=-1)

    def points_in_view(self, vector: Floats, part: int | None = None) -> Floats:
        """Some sample points that an X-ray shows; or any, if it shows few."""
        bones = (self.parts or [self.moving]) if part is None else [self.parts[part]]
        points = np.concatenate([bone.sample_points[:: len(bones)] for bone in bones])
        pixels = self.pixels(vector[None], points, part)[:, 0]
        ends = np.array([image.shape[::-1] for image in self.images])[:, None]
        shown = ((pixels > 0) & (pixels < ends)).all(axis=2).any(axis=0)
        points = points[shown] if shown.sum() >= _LEAST_POINTS_IN_VIEW else points
        return points[:: -(-len(points) // _MOST_POINTS)]

    def pixels(self, vectors: Floats, points: Floats, part: int | None = None) -> Floats:
        """(views, vectors, points, 2). A distortion is taken to the first order.

        Points move with the `part`, or else with their nearest bones.
        """
        scenes = self.parameterization.scenes(vectors)
        if scenes.motions is not None and part is not None:
            points = transform_points(scenes.motions[:, part], points)
        elif scenes.motions is not None and self.parts:
            centers = np.array([bone.sample_points.mean(axis=0) for bone in self.parts])
            motions = scenes.motions[
                :, np.linalg.norm(points[:, None] - centers, axis=2).argmin(axis=1)
            ]
            points = np.einsum("npij,pj->npi", motions[..., :3, :3], points) + motions[..., :3, 3]
        pixels = project(scenes.cameras, points)
        is_distorted = scenes.distortions[..., 2, :].any()
        return pixels + flow(scenes.distortions[:, :, None], pixels) if is_distorted else pixels

    def reprojections(self, vectors: Floats, points: Floats) -> Floats:
        """Where the X-rays show `points`, as one row for each vector.

        The distance between two rows is the RMS reprojection distance, in mm at the volume.
        """
        pixels = self.pixels(vectors, points) * self.pixel_sizes[:, None, None, None]
        rows = pixels.swapaxes(0, 1).reshape(len(vectors), -1)
        return rows / np.sqrt(len(self.images) * len(points))

    def distances(self, vector: Floats, others: Floats, part: int | None = None) -> Floats:
        """The median reprojection distance of each of `others` from `vector`, in the worst view.

        A mean would follow a few far points.
        """
        pixels = self.pixels(np.r_[[vector], others], self.points_in_view(vector, part), part)
        medians = np.median(np.linalg.norm(pixels[:, 1:] - pixels[:, :1], axis=3), axis=2)
        return (medians * self.pixel_sizes[:, None]).max(axis=0)

    def spread(self, vector: Floats, deviations: Floats, part: int | None = None) -> float:
        """The likely size of that distance, for rows whose outer products sum to a covariance."""
        small = 1e-3
        vectors = vector + small * np.r_[self.guess, deviations]
        pixels = self.pixels(vectors, self.points_in_view(vector, part), part)
        variances = np.median(((pixels[:, 1:] - pixels[:, :1]) ** 2).sum(axis=(1, 3)), axis=1)
        return float((np.sqrt(variances) * self.pixel_sizes).max() / small)

    def reprojection_metric(self, vector: Floats) -> Floats:
        """The matrix G for which step·G·step is the squared reprojection distance of a short step."""
        steps = DIFFERENCE * self.parameterization.scales
        rows = self.reprojections(
            vector + np.r_[self.guess, np.diag(steps)], self.points_in_view(vector)
        )
        jacobian = (rows[1:] - rows[0]) / steps[:, None]
        return jacobian @ jacobian.T


def finest_pixel(size: float, cropped_size: float, volume: Grid) -> float:
    """The pixel size, in mm, at which an X-ray is masked."""
    size = min(size, WIDEST_FIELD)
    affordable = min(cropped_size / _MOST_CROPPED_SIDE, size / _LEAST_MASKING_SIDE)
    return max(size / _MASKING_SIDE, affordable, _FINEST_VOXEL_SHARE * volume.spacing.min())
