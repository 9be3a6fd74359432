"""The local optimizer. A step takes one rendering, however many parameters there are."""

from typing import NamedTuple

import numpy as np

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost

# In the level's pixels. A patch's correlation is about this far from its peak to its foot.
_LONGEST_STEP = 1.5
# Levenberg's, as a share of the mean curvature.
_DAMPING = 0.01
# The curvature is too high away from a peak, and wherever the DRR has detail that the X-ray
# lacks. So steps are lengthened by a gain, which then follows the slope along the last step.
_FIRST_GAIN, _GAIN_CHANGE, _MOST_GAIN = 1.5, (0.3, 2.5), 8.0
# The share by which a score wavers as the samples pass over the voxels.
_RIPPLE = 0.01


class Quadratics(NamedTuple):
    """The cost near each of some vectors."""

    scores: Floats
    gradients: Floats
    curvatures: Floats

    @classmethod
    def at(cls, cost: Cost, vectors: Floats) -> "Quadratics":
        views, priors = cost.linearize(vectors)
        totals = np.array([view.totals for view in views])
        totals *= np.sign(totals[..., :1])
        mean = totals.mean(axis=0)
        scores, gradients = mean[:, 0], mean[:, 2:]
        curvatures = np.mean([view.curvatures for view in views], axis=0)
        if priors:
            residuals, rates = priors
            scores = scores - (residuals**2).sum(axis=1) / 2
            gradients = gradients - (rates @ residuals[..., None])[..., 0]
            curvatures += rates @ rates.swapaxes(1, 2)
        return cls(scores, gradients, curvatures)


def step_metric(cost: Cost, vector: Floats) -> Floats:
    """The matrix M for which step·M·step is a step's squared length, in the level's pixels.

    One view hardly sees some moves, such as that in depth, so the parameters' scales count too.
    """
    problem = cost.problem
    scales = problem.parameterization.scales
    return problem.reprojection_metric(vector) / cost.pixel**2 + np.diag(scales**-2.0)


def gauss_newton(
    cost: Cost, vectors: Floats, iterations: int, tolerance: float, bounds: Floats
) -> tuple[Candidates, int]:
    """Ascends from each vector until its step is under `tolerance` pixels, within ±`bounds`.

    Returns the count of renderings too.
    """
    vectors = vectors.clip(-bounds, bounds)
    here = Quadratics.at(cost, vectors)
    metric = step_metric(cost, vectors[here.scores.argmax()])
    gains, active = np.full(len(vectors), _FIRST_GAIN), np.arange(len(vectors))
    renderings = len(vectors)
    for _ in range(iterations):
        starts, gradients = vectors[active], here.gradients[active]
        is_free = (np.abs(starts) < bounds) | (starts * gradients < 0)
        steps = gains[active, None] * _solve(gradients, here.curvatures[active], metric, is_free)
        lengths = np.sqrt(((steps @ metric) * steps).sum(axis=1))
        shortening = np.maximum(1, lengths / _LONGEST_STEP)
        gains[active] /= shortening
        ends = (starts + steps / shortening[:, None]).clip(-bounds, bounds)
        goes_on = lengths > tolerance
        if not goes_on.any():
            break
        active, ends, steps = active[goes_on], ends[goes_on], (ends - starts)[goes_on]
        there = Quadratics.at(cost, ends)
        renderings += len(ends)

        before, after = (
            (each * steps).sum(axis=1) for each in (gradients[goes_on], there.gradients)
        )
        # Close to the top, the sampling's ripple outweighs a step's rise, but not its slope.
        is_better = (there.scores > here.scores[active]) | (
            (after > -before / 2) & (there.scores > (1 - _RIPPLE) * here.scores[active])
        )
        secant = (before / np.maximum(before - after, 1e-30)).clip(*_GAIN_CHANGE)
        gains[active] = np.minimum(
            gains[active] * np.where(is_better, secant, _GAIN_CHANGE[0]), _MOST_GAIN
        )
        vectors[active[is_better]] = ends[is_better]
        for old, new in zip(here, there, strict=True):
            old[active[is_better]] = new[is_better]
    return Candidates.ranked(vectors, here.scores), renderings


def _solve(gradients: Floats, curvatures: Floats, metric: Floats, is_free: Bools) -> Floats:
    """The damped Newton step of each quadratic, along its free parameters."""
    mean = (curvatures * np.linalg.inv(metric)).sum(axis=(1, 2)) / len(metric)
    damped = curvatures + (_DAMPING * mean + 1e-12)[:, None, None] * metric
    coupled = (is_free[:, :, None] & is_free[:, None]) | np.eye(len(metric), dtype=bool)
    return np.linalg.solve(damped * coupled, (gradients * is_free)[..., None])[..., 0]
