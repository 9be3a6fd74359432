"""The TAIW paper's search volume (its section 7), and the chance of hitting the solution."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats, Seed
from swarmfit._figures import save_figure
from swarmfit._output import PathLike
from swarmfit._progress import Tick, Watcher, unwatched
from swarmfit.analysis.compare import ProblemLike, as_problem
from swarmfit.analysis.ellipsoids import Ellipsoid, cluster, unit_ball
from swarmfit.analysis.problem import Problem
from swarmfit.analysis.study import as_runs
from swarmfit.optimize.minimize import minimize
from swarmfit.optimize.plan import Plan, as_box, draw_seeds
from swarmfit.optimize.strategy import StrategyLike

_SAMPLES = 256
_MOST_DIMENSIONS = 100


@dataclass(frozen=True, eq=False)
class SearchVolume:
    """Each array is (runs, iterations). Volumes are shares of the box.

    Attributes:
        volumes: The sum of the clusters' ellipsoids.
        clusters: Their number.
        hitting: The chance that one or more of the iteration's particles lie in the solution region.
        solution_volume: That of the region where a run succeeds, around the optimum.
    """

    volumes: Floats
    clusters: Floats
    hitting: Floats
    solution_volume: float

    @property
    def predicted_success(self) -> float:
        """The chance of a hit in any iteration, averaged over the runs."""
        return float(np.mean(1 - np.prod(1 - self.hitting, axis=1)))


def search_volume(
    problem: ProblemLike,
    strategy: StrategyLike = "taiw",
    *,
    solution: ArrayLike | None = None,
    runs: int = 10,
    particles: int = 1000,
    maxiter: int = 200,
    rng: Seed = None,
    progress: Watcher = unwatched,
) -> SearchVolume:
    """Clusters the particles in the box at each iteration, and fits each cluster an ellipsoid.

    `solution` is the optimum's place. By default `minimize` looks for it.
    """
    problem, generator, runs = as_problem(problem), np.random.default_rng(rng), as_runs(runs)
    plan = Plan.make(problem.bounds, strategy=strategy, particles=particles, maxiter=maxiter)
    cube, iterations = _Cube(problem), (plan.maxiter or 0) + 1
    if solution is None:
        solution = minimize(
            problem.call,
            problem.bounds,
            vectorized=True,
            maxfev=plan.particles * iterations,
            rng=generator,
        ).x
    region = _solution_region(problem, cube, np.asarray(solution, float), generator)
    ball = unit_ball(_SAMPLES, cube.dimensions, generator)
    volumes, clusters, hitting = np.zeros((3, runs, iterations))
    for run, seed in enumerate(draw_seeds(generator, runs)):
        for iteration, points in problem.replay((plan, seed)):
            found = cluster(cube.scaled(points))
            volumes[run, iteration] = sum(ellipsoid.volume for ellipsoid, _ in found)
            clusters[run, iteration] = len(found)
            hitting[run, iteration] = hitting_probability(found, region, ball)
        progress(Tick("search volume", run + 1, runs))
    return SearchVolume(volumes, clusters, hitting, region.volume)


def hitting_probability(
    found: list[tuple[Ellipsoid, int]], region: Ellipsoid, ball: Floats
) -> float:
    """The chance that some particle is in `region`, if each cluster fills its ellipsoid evenly."""
    shares = [(ellipsoid.share_within(region, ball), count) for ellipsoid, count in found]
    if any(share >= 1 for share, _ in shares):
        return 1.0
    return -math.expm1(sum(count * math.log1p(-share) for share, count in shares))


def save_volume_plot(path: PathLike, measured: Mapping[str, SearchVolume]) -> None:
    """Draws the volume and the hitting probability of each named result, by iteration."""
    from swarmfit.analysis.plots import volumes

    save_figure(path, volumes(measured))


class _Cube:
    """The box's free dimensions, each from 0 to 1."""

    def __init__(self, problem: Problem) -> None:
        self._low, high = as_box(problem.bounds).T
        self._free = self._low < high
        self._width = (high - self._low)[self._free]
        self.dimensions = len(self._width)
        if not 1 <= self.dimensions <= _MOST_DIMENSIONS:
            raise ValueError(f"a search volume takes 1 to {_MOST_DIMENSIONS} free dimensions")

    def scaled(self, points: Floats) -> Floats:
        return (points - self._low)[..., self._free] / self._width

    def unscaled(self, scaled: Floats) -> Floats:
        points = np.tile(self._low, (len(scaled), 1))
        points[:, self._free] += scaled * self._width
        return points


def _solution_region(
    problem: Problem, cube: _Cube, solution: Floats, rng: np.random.Generator
) -> Ellipsoid:
    """Grows an ellipsoid from the solution, refitting it to the points that count as a success."""
    if solution.shape != (len(as_box(problem.bounds)),):
        raise ValueError(f"solution must be one point, not of shape {solution.shape}")
    level = problem.optimum_given(problem.call(solution[None].copy())[0]) + problem.tolerance
    count, growth = 50 * (cube.dimensions + 4), 1 + 2 / cube.dimensions
    region = Ellipsoid(
        cube.scaled(solution), np.eye(cube.dimensions), np.full(cube.dimensions, 1e-6)
    )
    fitted = None
    for _ in range(12 * cube.dimensions + 10):
        points = region.filled(growth * unit_ball(count, cube.dimensions, rng))
        points = points[((points >= 0) & (points < 1)).all(axis=1)]
        if len(points):
            points = points[problem.call(cube.unscaled(points)) < level]
        if len(points) > 2 * cube.dimensions:
            region = fitted = Ellipsoid.fit(points)
        else:
            region = Ellipsoid(region.center, region.axes, region.radii / growth)
    if fitted is None:
        raise ValueError("no points around the solution succeed: give solution, or raise tolerance")
    return fitted
