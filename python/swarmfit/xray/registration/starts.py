"""Where a stage of the search starts from, besides the candidates that it is handed."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import camera_axes, rotations_about, transform_points
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost, PyramidLevel
from swarmfit.xray.registration.free_camera import CALIBRATION, Term
from swarmfit.xray.registration.gauss_newton import Quadratics, step_metric
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.shifts import best_shifts
from swarmfit.xray.registration.swarms import SwarmOptimizer

# Where side peaks lie: in distances from the peak to its foot, and at most in pixels.
_SIDE_PEAK, _FURTHEST_SIDE_PEAK = 1.8, 8.0
# One view hardly sees some moves. A local swarm spans at most this many scales along them.
_WIDEST_SWARM = 1.5
# Roberts' R3 sequence, which spreads any number of points evenly over a cube.
_R3_STEPS = 1.2207440846 ** -np.arange(1.0, 4.0)
# Gauss–Newton steps reach the rest of the range of rotations.
_INNER_SHARE = 0.8
# Past this many pixels a side, fewer DRRs are shifted, so that the time stays level.
_WIDE_CANVAS = 500
# Shifts within this many pixels lead to the same peak.
_SAME_SHIFT = 1.5


class Starts(Protocol):
    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        """New candidates. `best` are the vectors found so far, the best first."""


@dataclass(frozen=True)
class GlobalSwarms:
    """Independent swarms over the whole range."""

    level: PyramidLevel
    count: int
    particles: int
    iterations: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        cost = Cost(problem, self.level, swarms.device)
        centers = problem.guess.repeat(self.count, axis=0)
        return swarms(cost, centers, np.diag(problem.limits), self.particles, self.iterations)


@dataclass(frozen=True)
class LocalSwarms:
    """A swarm around each of the best `count`, out to a reprojection distance of `pixels`."""

    level: PyramidLevel
    count: int
    particles: int
    iterations: int
    pixels: float
    within_limits: bool = False

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        cost = Cost(problem, self.level, swarms.device)
        scales = problem.parameterization.scales
        sizes, directions = np.linalg.eigh(step_metric(cost, best[0]) * np.outer(scales, scales))
        axes = (directions * np.minimum(self.pixels / np.sqrt(sizes), _WIDEST_SWARM)).T * scales
        limits = problem.limits if self.within_limits else None
        return swarms(cost, best[: self.count], axes, self.particles, self.iterations, limits)


@dataclass(frozen=True)
class SidePeaks:
    """Just past the foot of the best peak, both ways along the `count` flattest of its Hessian's
    axes. The best may be a side peak of a higher one."""

    level: PyramidLevel
    count: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        cost = Cost(problem, self.level)
        scores, _, curvatures = Quadratics.at(cost, best[:1])
        sizes, axes = linalg.eigh(curvatures[0], step_metric(cost, best[0]))
        to_the_foot = np.sqrt(2 * scores[0] / (np.abs(sizes) + 1e-20))
        steps = (axes * np.minimum(_SIDE_PEAK * to_the_foot, _FURTHEST_SIDE_PEAK)).T[: self.count]
        vectors = best[0] + np.r_[steps, -steps]
        return Candidates.ranked(vectors, cost(vectors))


@dataclass(frozen=True)
class Shifts:
    """The best `keep` shifts of the images of the best `count` poses, whatever the limits.

    Attributes:
        turns: Each pose is tried with each of these rotations: degrees about right, down and beam.
        reach: The longest shift along each axis, in mm.
    """

    level: PyramidLevel
    count: int
    turns: tuple[tuple[float, float, float], ...]
    reach: float
    keep: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        turns = np.array(self.turns)
        turned = np.concatenate([_turned(problem, each, turns) for each in best[: self.count]])
        reach = min(self.reach, 2 * problem.size)  # or a tiny bone would need a huge canvas
        return _distinct_shifts(Cost(problem, self.level), turned, reach, self.keep)


@dataclass(frozen=True)
class OtherVertebrae:
    """The best `keep` shifts of the best pose along all of the CT's length, whatever the limits.

    A DRR serves for `reach` mm each way. Further off, it would show the bones too obliquely.
    """

    level: PyramidLevel
    turns: tuple[tuple[float, float, float], ...]
    reach: float
    keep: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        cost, heights = Cost(problem, self.level), problem.moving.sample_points[:, 2]
        beyond = max(max(target.shape) for target in cost.targets) * cost.pixel / 2 - self.reach
        ends = np.array([heights.min() - beyond, heights.max() + beyond])
        first, last = np.round(
            (ends - problem.points_in_view(best[0])[:, 2].mean()) / (2 * self.reach)
        )
        slides = np.tile(np.eye(4), (int(max(last, 0) - min(first, 0)) + 1, 1, 1))
        slides[:, 2, 3] = -2 * self.reach * (min(first, 0) + np.arange(len(slides)))
        slid = problem.parameterization.placed(best[0], problem.world_from_ct(best[:1]) @ slides)
        return Shifts(self.level, len(slid), self.turns, self.reach, self.keep)(
            problem, slid, swarms
        )


@dataclass(frozen=True)
class GlobalShifts:
    """The best `keep` shifts of `count` DRRs, whose rotations are spread over the whole range."""

    level: PyramidLevel
    count: int
    keep: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        cost, guess = Cost(problem, self.level), problem.guess[0]
        degrees, millimetres = problem.parameterization.extent(problem.points_in_view(guess))
        # Further than across the whole X-ray, a shift shows nothing.
        side = max(max(target.shape) for target in cost.targets) * cost.pixel
        reach = min(millimetres, side + problem.size)
        affordable = min(1, (_WIDE_CANVAS * cost.pixel / (side + 2 * reach)) ** 2)
        steps = np.arange(math.ceil(affordable * self.count))[
            :, None
        ] * _R3_STEPS + swarms.rng.random(3)
        turned = _turned(problem, guess, _INNER_SHARE * degrees * (2 * (steps % 1) - 1))
        return _distinct_shifts(cost, turned, reach, self.keep)


@dataclass(frozen=True)
class OtherSide:
    """For a free camera: the best pose's twin, which is mirrored and seen from the other side.

    Only the perspective tells the two apart.
    """

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        signs = -np.sign(best[:1, Term.PERSPECTIVE])
        return Candidates(
            problem.parameterization.with_usual_perspective(best[:1], signs), np.ones(1)
        )


@dataclass(frozen=True)
class Undistorted:
    """For a free camera: the best `count` poses, with a plain calibration."""

    count: int

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        best = best[: self.count]
        plain = problem.parameterization.with_usual_perspective(
            best, np.sign(best[:, Term.PERSPECTIVE])
        )
        plain[:, CALIBRATION] = 0
        return Candidates(plain, np.ones(len(plain)))


@dataclass(frozen=True)
class LeftForRight:
    """For a free camera: `shifts` of the two poses that take the patient's left for the right."""

    shifts: Shifts

    def __call__(self, problem: Problem[Any], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        swapped = problem.parameterization.reflected(best[0], problem.moving.reflection)
        twins = swapped, OtherSide()(problem, swapped, swarms).vectors
        found = (self.shifts(problem, twin, swarms) for twin in twins)
        return Candidates.ranked(*(np.concatenate(parts) for parts in zip(*found, strict=True)))


def _distinct_shifts(cost: Cost, vectors: Floats, reach: float, keep: int) -> Candidates:
    found = best_shifts(cost, vectors, reach)
    return found.distinct(cost.problem, _SAME_SHIFT * cost.pixel, keep)


def _turned(problem: Problem[Any], vector: Floats, turns: Floats) -> Floats:
    """`vector`, turned about the bones in view by rotation vectors along the first camera's axes."""
    scenes = problem.parameterization.scenes(vector[None])
    pose = scenes.world_from_ct[0]
    axes = camera_axes(scenes.cameras[0, 0] @ np.linalg.inv(pose))
    middle = transform_points(pose, problem.points_in_view(vector)).mean(axis=0)
    motions = rotations_about(middle, Rotation.from_rotvec(turns @ axes, degrees=True).as_matrix())
    return problem.parameterization.placed(vector, motions @ pose)
