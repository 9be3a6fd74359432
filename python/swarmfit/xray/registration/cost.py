"""The cost: scores of a batch of vectors, at one level of the pyramid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import box_around
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.similarity import Metric, make_target


@dataclass(frozen=True)
class PyramidLevel:
    """A resolution, and how images are compared at it.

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


def level_for(metric: Metric, side: int) -> PyramidLevel:
    """A level that stands alone. Intensities, and coarse gradients, need the soft tissue."""
    if not 16 <= side <= 1024:
        raise ValueError(f"resolution must be from 16 to 1024 pixels, not {side}")
    if metric in ("ncc", "mutual-information"):
        return PyramidLevel(side, soft_tissue=1.0, floor=0.0, least_pixel=0.0, metric=metric)
    return PyramidLevel(
        side,
        soft_tissue=0.5 if side <= 64 else 0.0,
        floor=0.05,
        emphasis=0.6,
        least_pixel=0.0,
        metric=metric,
    )


class Cost:
    """Scores any vectors, or only those within `margin` pixels of the vectors `near`.

    `surroundings` are other bones, each with its `world_from_ct`, which stand still in each DRR.
    """

    def __init__(
        self,
        problem: Problem,
        level: PyramidLevel,
        near: Floats | None = None,
        margin: int = 4,
        surroundings: Sequence[tuple[MovingVolume, Floats]] = (),
    ) -> None:
        self.problem, self.level = problem, level
        volume = problem.moving.volume
        finest = min(problem.pixel_sizes * [image.step for image in problem.images])
        least = level.least_pixel * volume.spacing.min()
        self.pixel = float(max(problem.size / level.side, least, finest))
        self._renderer = problem.moving.renderer(self.pixel, level.soft_tissue)
        reach = problem.cameras(problem.parameterization.extremes() if near is None else near)
        example = np.zeros((1, len(problem.limits))) if near is None else near[:1]
        ct_from_world = np.linalg.inv(problem.world_from_ct(example))
        self._level_from_own, self._targets = [], []
        for view, (image, cameras) in enumerate(zip(problem.images, reach, strict=True)):
            step = self.pixel / problem.pixel_sizes[view]
            box = box_around(cameras, volume.corners, 0 if near is None else margin * step)
            fixed, level_from_own = image.level(step, box)
            rows, columns = fixed.weight.shape
            camera = level_from_own @ problem.cameras(example)[view]
            floor = level.floor * _usual_energy(self._renderer.render(camera, (rows, columns))[0])
            behind = [
                other.renderer(self.pixel, 0.0).render(
                    camera @ ct_from_world @ place, (rows, columns)
                )[0]
                for other, place in surroundings
            ]
            target = make_target(fixed, level.metric, floor, level.emphasis)
            self._level_from_own.append(level_from_own)
            self._targets.append(
                replace(target, backdrop=np.sum(behind, axis=0)) if behind else target
            )

    def __call__(self, vectors: Floats) -> Floats:
        """Higher is better. The sign of each view's score is its polarity, so it is dropped."""
        scores = [
            np.abs(self._renderer.score(cameras, target))
            for cameras, target in zip(self._cameras(vectors), self._targets, strict=True)
        ]
        return np.sum(scores, axis=0, dtype=float) / len(scores)

    def patch_scores(self, vectors: Floats) -> list[Floats]:
        """For each view, `Target.patch_scores` at each vector."""
        return [
            np.array(
                [target.patch_scores(drr) for drr in self._renderer.render(cameras, target.shape)]
            )
            for cameras, target in zip(self._cameras(vectors), self._targets, strict=True)
        ]

    def _cameras(self, vectors: Floats) -> Floats:
        return np.array(self._level_from_own)[:, None] @ self.problem.cameras(vectors)


def _usual_energy(image: Floats) -> float:
    """The mean squared central difference where there is any, with the strongest tenth cut off."""
    energy = (image[1:-1, 2:] - image[1:-1, :-2]) ** 2 + (image[2:, 1:-1] - image[:-2, 1:-1]) ** 2
    energy = energy[energy > 1e-6 * energy.max()]
    return float(np.minimum(energy, np.percentile(energy, 90)).mean()) if energy.size else 0.0
