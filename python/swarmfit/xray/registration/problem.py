"""What is registered to what, and how far apart two poses look in the X-rays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import box_around, facing, millimetres_per_pixel, project
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import Parameterization, Rigid
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.view import View

_WORKING_SIDE = 400
_LEAST_POINTS_IN_VIEW = 20


@dataclass(frozen=True, eq=False)
class Problem:
    """A moving volume, its X-rays, and the scenes that are allowed.

    Attributes:
        size: Millimetres across what the X-rays show of the volume.
        pixel_sizes: Of each X-ray's own pixels, in mm at the volume.
    """

    moving: MovingVolume
    views: Sequence[View]
    images: tuple[FixedImage, ...]
    parameterization: Parameterization
    size: float
    pixel_sizes: Floats

    @classmethod
    def rigid(
        cls,
        moving: MovingVolume,
        views: Sequence[View],
        guess: Floats,
        max_rotation: float,
        max_translation: float,
        pivot: Floats | None = None,
    ) -> Self:
        volume = moving.volume
        center = guess[:3] @ [*volume.center, 1]
        cameras = facing(np.array([view.camera.matrix for view in views]), center)
        pivot = volume.center if pivot is None else pivot
        rigid = Rigid.around(cameras, guess, pivot, max_rotation, max_translation)
        pixel_sizes, sizes = millimetres_per_pixel(cameras, center), []
        for view, camera in zip(views, cameras @ guess, strict=True):
            require_in_sight(volume, camera[None], view.camera.shape)
            # A guess that shows only a sliver of the CT must not set the scale.
            whole = np.ptp(project(camera, volume.corners), axis=0)[::-1]
            sizes.append(np.sqrt(np.minimum(whole, view.camera.shape).prod()))
        size = float(np.mean(sizes * pixel_sizes))
        finest = max(size / _WORKING_SIDE, volume.spacing.min() / 7)
        extremes = rigid.scenes(rigid.extremes()).cameras.swapaxes(0, 1)
        images = tuple(
            FixedImage(view.image, view.mask, box_around(reach, volume.corners), finest / pixel)
            for view, reach, pixel in zip(views, extremes, pixel_sizes, strict=True)
        )
        return cls(moving, views, images, rigid, size, pixel_sizes)

    @property
    def limits(self) -> Floats:
        return self.parameterization.limits

    def cameras(self, vectors: Floats) -> Floats:
        """(views, vectors, 3, 4), from the CT's coordinates to each X-ray's own pixels."""
        return self.parameterization.scenes(vectors).cameras.swapaxes(0, 1)

    def world_from_ct(self, vectors: Floats) -> Floats:
        return self.parameterization.scenes(vectors).world_from_ct

    def points_in_view(self, vector: Floats) -> Floats:
        """The sample points that some X-ray shows; or all, if those are few."""
        points = self.moving.sample_points
        pixels = project(self.cameras(vector[None])[:, 0], points)
        ends = np.array([image.shape[::-1] for image in self.images])[:, None]
        shown = ((pixels > 0) & (pixels < ends)).all(axis=2).any(axis=0)
        return points[shown] if shown.sum() >= _LEAST_POINTS_IN_VIEW else points

    def reprojections(self, vectors: Floats, points: Floats) -> Floats:
        """Where the X-rays show `points`, as one row for each vector.

        The distance between two rows is the RMS reprojection distance, in mm at the volume.
        """
        pixels = project(self.cameras(vectors), points) * self.pixel_sizes[:, None, None, None]
        rows = pixels.swapaxes(0, 1).reshape(len(vectors), -1)
        return rows / np.sqrt(len(self.images) * len(points))
