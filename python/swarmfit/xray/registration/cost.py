"""The cost: scores of a batch of vectors at one level of the pyramid, and their derivatives."""

from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.registration.problem import WIDEST_FIELD, Problem
from swarmfit.xray.renderers import Device, Linearization
from swarmfit.xray.similarity import Metric, Target, make_target

# Not 0, since all the bones of a hand lie at its skin line.
_SKIN_WEIGHT = 0.05


@dataclass(frozen=True)
class PyramidLevel:
    """A resolution, and how images are compared at it.

    Attributes:
        side: Pixels across what the X-rays show of the CT, or across `widest_field` mm of it.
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
    widest_field: float = WIDEST_FIELD


class Cost:
    """Higher is better. A view's score has the sign of its polarity, so its magnitude counts.

    Attributes:
        pixel: The level's pixel size, in mm at the volume.
    """

    def __init__(self, problem: Problem, level: PyramidLevel, device: Device = "cpu") -> None:
        self.problem, self._level = problem, level
        least = level.least_pixel * problem.moving.volume.spacing.min()
        finest = min(problem.pixel_sizes * [image.step for image in problem.images])
        self.pixel = float(max(min(problem.size, level.widest_field) / level.side, least, finest))
        self._renderer = problem.moving.renderer(self.pixel, level.soft_tissue, device)
        for view, image in enumerate(problem.images):
            if (image, level) not in problem.targets:
                problem.targets[image, level] = self._prepare(view)
        prepared = [problem.targets[image, level] for image in problem.images]
        self.targets = [target for target, _ in prepared]
        self._level_from_own = np.array([matrix for _, matrix in prepared])[:, None]

    def __call__(self, vectors: Floats) -> Floats:
        """The mean over the views."""
        scores = self._renderer.score(self.cameras(vectors), self.targets)
        return np.abs(scores).mean(axis=0, dtype=float)

    def linearize(self, vectors: Floats) -> list[Linearization]:
        """For each view. Only the gradient correlation has derivatives."""
        cameras, derivatives = self.problem.camera_derivatives(vectors)
        return [
            self._renderer.linearize(matrix @ cameras[view], matrix @ derivatives[view], target)
            for view, (matrix, target) in enumerate(
                zip(self._level_from_own, self.targets, strict=True)
            )
        ]

    def cameras(self, vectors: Floats) -> Floats:
        """(views, vectors, 3, 4), from the CT's coordinates to the level's pixels."""
        return self._level_from_own @ self.problem.cameras(vectors)

    def render(self, cameras: Floats, shape: tuple[int, int]) -> Floats:
        """On the CPU: a few DRRs are not worth a wait for the GPU."""
        return self.problem.moving.renderer(self.pixel, self._level.soft_tissue).render(
            cameras, shape, coarse=True
        )

    def _prepare(self, view: int) -> tuple[Target, Floats]:
        problem, level = self.problem, self._level
        fixed, level_from_own = problem.images[view].level(self.pixel / problem.pixel_sizes[view])
        rows, columns = fixed.weight.shape
        camera = level_from_own @ problem.cameras(problem.guess)[view]
        floor = level.floor * _usual_energy(self.render(camera, (rows, columns))[0])
        if problem.skin_line_at is not None:
            placed = level_from_own @ problem.cameras(problem.skin_line_at[None])[view]
            is_skin = problem.moving.skin_line(placed, (rows, columns), self.pixel)
            fixed = replace(fixed, weight=np.where(is_skin, _SKIN_WEIGHT, 1) * fixed.weight)
        target = make_target(fixed, level.metric, floor, level.emphasis)
        if problem.backdrop:
            in_world = camera @ np.linalg.inv(problem.world_from_ct(problem.guess))
            drrs = [
                other.renderer(self.pixel).render(in_world @ pose, target.shape, coarse=True)[0]
                for other, pose in problem.backdrop
            ]
            target = replace(target, backdrop=np.sum(drrs, axis=0))
        return target, level_from_own


def _usual_energy(image: Floats) -> float:
    """The mean squared central difference where there is any, with the strongest tenth clipped."""
    energy = (image[1:-1, 2:] - image[1:-1, :-2]) ** 2 + (image[2:, 1:-1] - image[:-2, 1:-1]) ** 2
    energy = energy[energy > 1e-6 * energy.max()]
    return float(np.minimum(energy, np.percentile(energy, 90)).mean()) if energy.size else 0.0
