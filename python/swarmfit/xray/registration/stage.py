"""The score of poses at one resolution."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import facing, millimetres_per_pixel, project, transform_points
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.exposure import Exposure
from swarmfit.xray.registration.pose import PoseSpace
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.similarity import Metric, make_target
from swarmfit.xray.view import View

_EXTREMES = np.array(
    [
        (*turn, *shift)
        for turn in np.r_[np.eye(3), -np.eye(3), [[0, 0, 0]]]
        for shift in itertools.product((-1, 1), repeat=3)
    ]
)
_WORKING_SIDE = 400


@dataclass(frozen=True)
class Level:
    """How a stage looks at the problem.

    Attributes:
        side: Pixels across what the X-rays show of the CT.
        soft_tissue: Its share in the DRR. It helps to find the place, but it moves.
        floor: DRR gradients below this share of their usual energy count for little.
        emphasis: From 0 to 1, how far patches that fit well outweigh the others.
        least_pixel: In voxels. Finer pixels would show noise and nothing else.
    """

    side: int
    soft_tissue: float
    floor: float
    emphasis: float = 0.0
    least_pixel: float = 0.5
    metric: Metric = "gradient-correlation"


def level_for(metric: Metric, side: int) -> Level:
    """A level that stands alone. Intensities, and coarse gradients, need the soft tissue."""
    if not 16 <= side <= 1024:
        raise ValueError(f"resolution must be from 16 to 1024 pixels, not {side}")
    if metric in ("ncc", "mutual-information"):
        return Level(side, soft_tissue=1.0, floor=0.0, least_pixel=0.0, metric=metric)
    return Level(
        side,
        soft_tissue=0.5 if side <= 64 else 0.0,
        floor=0.05,
        emphasis=0.6,
        least_pixel=0.0,
        metric=metric,
    )


class Problem:
    """A CT, its X-rays, and the poses that are allowed."""

    def __init__(
        self,
        anatomy: Anatomy,
        views: Sequence[View],
        space: PoseSpace,
        find_instruments: bool = True,
    ) -> None:
        self.anatomy, self.views, self.space = anatomy, views, space
        corners = transform_points(space.start, anatomy.volume.corners)
        center = corners.mean(axis=0)
        self.matrices = [facing(view.camera.matrix, center) for view in views]
        sizes = []
        for view, matrix in zip(views, self.matrices, strict=True):
            require_in_sight(anatomy.volume, (matrix @ space.start)[None], view.camera.shape)
            # A start that shows only a sliver of the CT must not set the scale.
            whole = np.ptp(project(matrix, corners), axis=0)[::-1]
            shown = np.minimum(whole, view.camera.shape)
            sizes.append(np.sqrt(shown.prod()) * millimetres_per_pixel(matrix, center))
        self.size = float(np.mean(sizes))
        self.reach = self.corners_at(_EXTREMES * space.limits)
        finest = max(self.size / _WORKING_SIDE, anatomy.volume.spacing.min() / 7)
        self.exposures = [
            Exposure(view, matrix, center, self.reach, finest, find_instruments)
            for view, matrix in zip(views, self.matrices, strict=True)
        ]
        self.evaluations = 0

    def corners_at(self, poses: Floats) -> Floats:
        return transform_points(
            self.space.world_from_ct(poses), self.anatomy.volume.corners
        ).reshape(-1, 3)

    def landmarks_in_view(self, pose: Floats) -> Floats:
        """Those that some X-ray shows at `pose`; or all, if they are few."""
        landmarks = self.anatomy.landmarks
        placed = transform_points(self.space.world_from_ct(pose[None])[0], landmarks)
        shown = np.zeros(len(landmarks), bool)
        for view, matrix in zip(self.views, self.matrices, strict=True):
            pixels = project(matrix, placed)
            shown |= ((pixels > 0) & (pixels < view.camera.shape[::-1])).all(axis=1)
        return landmarks[shown] if shown.sum() >= 20 else landmarks

    def shadows(self, poses: Floats, points: Floats) -> Floats:
        """Where the X-rays show `points` at each pose, in mm at the CT, as one row for each pose.

        The distance between two rows is the RMS motion across the beams.
        """
        world_from_ct = self.space.world_from_ct(poses)
        seen = [
            project(exposure.matrix @ world_from_ct, points) * exposure.pixel
            for exposure in self.exposures
        ]
        return np.concatenate(seen, axis=1).reshape(len(poses), -1) / np.sqrt(
            len(seen) * len(points)
        )


class Stage:
    """Scores poses at one level: any poses, or only those within `margin` pixels of some.

    `surroundings` are other bones, each with its `world_from_ct`, which stand still in each DRR.
    """

    def __init__(
        self,
        problem: Problem,
        level: Level,
        near: Floats | None = None,
        margin: int = 4,
        surroundings: Sequence[tuple[Anatomy, Floats]] = (),
    ) -> None:
        self.problem, self.level = problem, level
        voxel = problem.anatomy.volume.spacing.min()
        finest = min(exposure.pixel for exposure in problem.exposures)
        self.pixel = float(max(problem.size / level.side, level.least_pixel * voxel, finest))
        self._renderer = problem.anatomy.renderer(self.pixel, level.soft_tissue)
        reach = problem.reach if near is None else problem.corners_at(near)
        example = problem.space.world_from_ct(np.zeros((1, 6)) if near is None else near[:1])
        self.matrices, self.targets = [], []
        for exposure in problem.exposures:
            fixed, matrix = exposure.at(
                self.pixel, reach, 0 if near is None else margin * self.pixel
            )
            rows, columns = fixed.weight.shape
            floor = level.floor * _usual_energy(
                self._renderer.render(matrix @ example, (rows, columns))[0]
            )
            self.matrices.append(matrix)
            behind = [
                other.renderer(self.pixel, 0.0).render((matrix @ place)[None], (rows, columns))[0]
                for other, place in surroundings
            ]
            target = make_target(fixed, level.metric, floor, level.emphasis)
            self.targets.append(
                replace(target, backdrop=np.sum(behind, axis=0)) if behind else target
            )

    def __call__(self, poses: Floats) -> Floats:
        """Higher is better. The sign of each view's score is its polarity, so it is dropped."""
        self.problem.evaluations += len(poses)
        world_from_ct = self.problem.space.world_from_ct(poses)
        scores = [
            np.abs(self._renderer.score(matrix @ world_from_ct, target))
            for matrix, target in zip(self.matrices, self.targets, strict=True)
        ]
        return np.sum(scores, axis=0, dtype=float) / len(scores)

    def patch_scores(self, poses: Floats) -> list[Floats]:
        """For each view, `Target.patch_scores` at each pose."""
        world_from_ct = self.problem.space.world_from_ct(poses)
        return [
            np.array(
                [
                    target.patch_scores(image)
                    for image in self._renderer.render(matrix @ world_from_ct, target.shape)
                ]
            )
            for matrix, target in zip(self.matrices, self.targets, strict=True)
        ]


def _usual_energy(image: Floats) -> float:
    """The mean squared central difference where there is any, with the strongest tenth cut off."""
    energy = (image[1:-1, 2:] - image[1:-1, :-2]) ** 2 + (image[2:, 1:-1] - image[:-2, 1:-1]) ** 2
    energy = energy[energy > 1e-6 * energy.max()]
    return float(np.minimum(energy, np.percentile(energy, 90)).mean()) if energy.size else 0.0
