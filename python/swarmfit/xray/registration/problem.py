"""What is registered to what, and how far apart two poses look in the X-rays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import box_around, box_within, facing, millimetres_per_pixel, project
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import Parameterization, Rigid
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.similarity import Target
from swarmfit.xray.view import View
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
_DIFFERENCE = 1e-5


@dataclass(frozen=True, eq=False)
class Problem:
    """A moving volume, its X-rays, and the scenes that are allowed.

    Attributes:
        size: Millimetres across what the X-rays show of the volume.
        pixel_sizes: Of each X-ray's own pixels, in mm at the volume.
        backdrop: Other volumes that stand still in each DRR, each with its `world_from_ct`.
        skin_line_at: A vector. The pixels at its skin line count for little.
        targets: What `Cost` has prepared of the X-rays. Problems made from this one share it.
    """

    moving: MovingVolume
    images: tuple[FixedImage, ...]
    parameterization: Parameterization
    size: float
    pixel_sizes: Floats
    backdrop: Sequence[tuple[MovingVolume, Floats]] = ()
    skin_line_at: Floats | None = None
    targets: dict[Hashable, tuple[Target, Floats]] = field(default_factory=dict)

    @classmethod
    def rigid(
        cls,
        moving: MovingVolume,
        views: Sequence[View],
        limits: dict[str, float],
        guess: Floats | None = None,
        pivot: Floats | None = None,
        margin: float = 0.0,
        side: int = 0,
    ) -> Self:
        """The X-rays are cropped to what the volume can reach, and `margin` mm more.

        `limits` are those of `Rigid`. The pivot is the volume's centre, unless it is given.
        The X-rays keep at least `side` pixels across the volume, if they have as many.
        """
        volume = moving.volume
        guess = np.eye(4) if guess is None else guess
        center = guess[:3] @ [*volume.center, 1]
        cameras = facing(np.array([view.camera.matrix for view in views]), center)
        rigid = Rigid.around(cameras, guess, volume.center if pivot is None else pivot, limits)
        pixel_sizes, sides = millimetres_per_pixel(cameras, center), []
        for view, camera in zip(views, cameras @ guess, strict=True):
            require_in_sight(volume, camera[None], view.camera.shape)
            # A guess that shows only a sliver of the CT must not set the scale.
            whole = np.ptp(project(camera, volume.corners), axis=0)[::-1]
            sides.append(np.sqrt(np.minimum(whole, view.camera.shape).prod()))
        size = float(np.mean(sides * pixel_sizes))
        images = []
        reaches = rigid.scenes(rigid.extremes()).cameras
        for view, reach, pixel in zip(views, reaches, pixel_sizes, strict=True):
            box = box_around(reach, volume.corners, min(margin, size / 2) / pixel)
            box = box_within(box, view.image.shape)
            finest = _finest_pixel(size, np.sqrt(np.ptp(box, axis=1).prod()) * pixel, volume)
            finest = min(finest, size / side) if side else finest
            images.append(FixedImage(view.image, view.mask, box, finest / pixel))
        return cls(moving, tuple(images), rigid, size, pixel_sizes)

    def of_view(self, view: int) -> Self:
        """The same vectors, fitted to one X-ray alone."""
        return replace(
            self,
            images=self.images[view : view + 1],
            parameterization=self.parameterization.of_view(view),
            pixel_sizes=self.pixel_sizes[view : view + 1],
        )

    def mirrored(self, vector: Floats) -> Self:
        """The patient with left and right swapped, around the pose `vector`."""
        reflection = np.diag([-1.0, 1, 1, 1])
        reflection[0, 3] = 2 * np.median(self.moving.sample_points[:, 0])
        guess = self.world_from_ct(vector[None])[0] @ reflection
        return replace(self, parameterization=self.parameterization.recentered(guess))

    def without_skin_line(self, vector: Floats) -> Self:
        """The skin's edge is in no DRR of bone, so it would pull at a bone just under it."""
        return replace(self, skin_line_at=vector, targets={})

    def among(self, backdrop: Sequence[tuple[MovingVolume, Floats]]) -> Self:
        return replace(self, backdrop=backdrop, targets={})

    @property
    def limits(self) -> Floats:
        return self.parameterization.limits

    @property
    def guess(self) -> Floats:
        """A batch of the zero vector alone."""
        return np.zeros((1, len(self.limits)))

    def cameras(self, vectors: Floats) -> Floats:
        return self.parameterization.scenes(vectors).cameras

    def world_from_ct(self, vectors: Floats) -> Floats:
        return self.parameterization.scenes(vectors).world_from_ct

    def camera_derivatives(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The cameras, and their derivatives as (views, vectors, parameters, 3, 4)."""
        steps = _DIFFERENCE * self.parameterization.scales
        stepped = vectors[:, None] + np.r_[self.guess, np.diag(steps)]
        cameras = self.cameras(stepped.reshape(-1, len(steps))).reshape(
            -1, *stepped.shape[:2], 3, 4
        )
        return cameras[:, :, 0], (cameras[:, :, 1:] - cameras[:, :, :1]) / steps[:, None, None]

    def points_in_view(self, vector: Floats) -> Floats:
        """Some sample points that an X-ray shows; or any, if it shows few."""
        points = self.moving.sample_points
        pixels = project(self.cameras(vector[None])[:, 0], points)
        ends = np.array([image.shape[::-1] for image in self.images])[:, None]
        shown = ((pixels > 0) & (pixels < ends)).all(axis=2).any(axis=0)
        points = points[shown] if shown.sum() >= _LEAST_POINTS_IN_VIEW else points
        return points[:: -(-len(points) // _MOST_POINTS)]

    def reprojections(self, vectors: Floats, points: Floats) -> Floats:
        """Where the X-rays show `points`, as one row for each vector.

        The distance between two rows is the RMS reprojection distance, in mm at the volume.
        """
        pixels = project(self.cameras(vectors), points) * self.pixel_sizes[:, None, None, None]
        rows = pixels.swapaxes(0, 1).reshape(len(vectors), -1)
        return rows / np.sqrt(len(self.images) * len(points))

    def distances(self, vector: Floats, others: Floats) -> Floats:
        """The median reprojection distance of each of `others` from `vector`, in the worst view.

        A mean would follow a few far points, such as those of the couch.
        """
        pixels = project(self.cameras(np.r_[[vector], others]), self.points_in_view(vector))
        medians = np.median(np.linalg.norm(pixels[:, 1:] - pixels[:, :1], axis=3), axis=2)
        return (medians * self.pixel_sizes[:, None]).max(axis=0)

    def reprojection_metric(self, vector: Floats) -> Floats:
        """The matrix G for which step·G·step is the squared reprojection distance of a short step."""
        steps = _DIFFERENCE * self.parameterization.scales
        rows = self.reprojections(
            vector + np.r_[self.guess, np.diag(steps)], self.points_in_view(vector)
        )
        jacobian = (rows[1:] - rows[0]) / steps[:, None]
        return jacobian @ jacobian.T


def _finest_pixel(size: float, cropped_size: float, volume: Grid) -> float:
    """The pixel size, in mm, at which an X-ray is masked."""
    size = min(size, WIDEST_FIELD)
    affordable = min(cropped_size / _MOST_CROPPED_SIDE, size / _LEAST_MASKING_SIDE)
    return max(size / _MASKING_SIDE, affordable, _FINEST_VOXEL_SHARE * volume.spacing.min())
