"""The cost: scores of a batch of vectors at one level of the pyramid, and their derivatives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.distortion import resampled_terms
from swarmfit.xray.registration.problem import DIFFERENCE, WIDEST_FIELD, Problem
from swarmfit.xray.renderers import Device
from swarmfit.xray.renderers.linearization import Linearization, Varied, linearize
from swarmfit.xray.similarity import PATCH, Metric, Target, make_target

# Not 0, since all the bones of a hand lie at its skin line.
_SKIN_WEIGHT = 0.05
# The log-likelihood of one patch that fits perfectly. It weighs the priors against the score.
_LIKELIHOOD = 8.0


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

    def __init__(self, problem: Problem[Any], level: PyramidLevel, device: Device = "cpu") -> None:
        self.problem, self._level = problem, level
        least = level.least_pixel * problem.moving.volume.spacing.min()
        finest = min(problem.pixel_sizes * [image.step for image in problem.images])
        self.pixel = float(max(min(problem.size, level.widest_field) / level.side, least, finest))
        self._device = device
        for view, image in enumerate(problem.images):
            if (image, level) not in problem.targets:
                problem.targets[image, level] = self._prepare(view)
        prepared = [problem.targets[image, level] for image in problem.images]
        self.targets = [target for target, _ in prepared]
        self.level_from_own = np.array([matrix for _, matrix in prepared])[:, None]

    def __call__(self, vectors: Floats) -> Floats:
        """The mean over the views: of the whole volume, through pinholes, and with no priors."""
        renderer = self.problem.moving.renderer(self.pixel, self._level.soft_tissue, self._device)
        scores = renderer.score(self.cameras(vectors), self.targets)
        return np.abs(scores).mean(axis=0, dtype=float)

    def linearize(self, vectors: Floats) -> tuple[list[Linearization], Varied | None]:
        """For each view, and the priors' residuals, whose halved squares are in the score's unit.

        Only the gradient correlation has derivatives.
        """
        problem = self.problem
        steps = DIFFERENCE * problem.parameterization.scales
        stepped = vectors[:, None] + np.r_[problem.guess, np.diag(steps)]
        scenes = problem.parameterization.scenes(stepped.reshape(-1, len(steps)))

        def varied(arrays: Floats) -> Varied:
            rows = arrays.reshape(*stepped.shape[:2], -1)
            rates = (rows[:, 1:] - rows[:, :1]) / steps[:, None]
            shape = arrays.shape[1:]
            return Varied(rows[:, 0].reshape(-1, *shape), rates.reshape(-1, len(steps), *shape))

        views = []
        for view, target in enumerate(self.targets):
            level_from_own = self.level_from_own[view, 0]
            cameras = level_from_own @ scenes.cameras[view]
            moved = [] if scenes.motions is None else cameras @ scenes.motions.swapaxes(0, 1)
            drawn = list(zip(problem.parts, moved, strict=True))
            if still := problem.rest if drawn else problem.moving:
                drawn.append((still, cameras))
            parts = [
                (part.renderer(self.pixel, self._level.soft_tissue), varied(each))
                for part, each in drawn
            ]
            distortions = varied(resampled_terms(scenes.distortions[view], level_from_own))
            views.append(linearize(parts, distortions, target))
        if scenes.residuals is None:
            return views, None
        return views, varied(self.prior_unit * scenes.residuals)

    @property
    def prior_unit(self) -> float:
        """What one standard deviation is in the residuals of `linearize`."""
        return (_LIKELIHOOD * sum(target.patches for target in self.targets) + 1) ** -0.5

    def part_scores(self, part: int, cameras: Floats) -> Floats:
        """Of one part alone, with their signs, for (views, n, 3, 4) cameras of this level."""
        return self.problem.parts[part].renderer(self.pixel).score(cameras, self.targets)

    def footprints(self, vector: Floats, part: int) -> list[Bools]:
        """For each view, the patches that show a part."""
        pixels = self.problem.pixels(vector[None], self.problem.parts[part].sample_points, part)[
            :, 0
        ]
        masks = []
        for own, (matrix,), target in zip(pixels, self.level_from_own, self.targets, strict=True):
            patches = (own @ matrix[:2, :2].T + matrix[:2, 2] + 0.5)[:, ::-1] // PATCH
            masks.append(np.zeros(np.floor_divide(target.shape, PATCH), bool))
            is_inside = ((patches >= 0) & (patches < masks[-1].shape)).all(axis=1)
            masks[-1][tuple(patches[is_inside].astype(int).T)] = True
        return masks

    def cameras(self, vectors: Floats) -> Floats:
        """(views, vectors, 3, 4), from the CT's coordinates to the level's pixels."""
        return self.level_from_own @ self.problem.cameras(vectors)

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
        return make_target(fixed, level.metric, floor, level.emphasis), level_from_own


def _usual_energy(image: Floats) -> float:
    """The mean squared central difference where there is any, with the strongest tenth clipped."""
    energy = (image[1:-1, 2:] - image[1:-1, :-2]) ** 2 + (image[2:, 1:-1] - image[:-2, 1:-1]) ** 2
    energy = energy[energy > 1e-6 * energy.max()]
    return float(np.minimum(energy, np.percentile(energy, 90)).mean()) if energy.size else 0.0
