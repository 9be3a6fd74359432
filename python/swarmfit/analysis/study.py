"""Many runs of one strategy on one problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from swarmfit._arrays import Floats, Seed
from swarmfit.analysis.problem import Problem
from swarmfit.optimize.evaluation import Objective
from swarmfit.optimize.plan import Bounds, Plan, as_count, draw_seeds
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.optimize.workers import Workers

_MOST_RUNS = 10_000_000


@dataclass(frozen=True, eq=False)
class Study:
    """The least value that each run found, and what counts as success."""

    values: Floats
    optimum: float
    tolerance: float

    @property
    def errors(self) -> Floats:
        """How far each run ended above the optimum."""
        return np.subtract(
            self.values, self.optimum, out=self.values.copy(), where=np.isfinite(self.values)
        )

    @property
    def success_ratio(self) -> float:
        """The share of runs whose error is below the tolerance."""
        return float(np.mean(self.errors < self.tolerance))

    @property
    def success_interval(self) -> tuple[float, float]:
        """The success ratio's 95% confidence interval."""
        from swarmfit.analysis.statistics import success_interval

        return success_interval(int(np.sum(self.errors < self.tolerance)), len(self.values))

    @property
    def weighted_mean(self) -> float:
        """The mean error with each run weighted by its density, so that outliers count little."""
        from swarmfit.analysis.statistics import weighted_means

        return float(weighted_means(self.errors, self.errors))

    def summary(self) -> dict[str, float]:
        """The statistics of the errors. The success ratio lies from `low` to `high`."""
        low, high = self.success_interval
        with np.errstate(all="ignore"):
            mean, variance = self.errors.mean(), self.errors.var(ddof=len(self.values) > 1)
        return {
            "runs": len(self.values),
            "mean": float(mean),
            "weighted_mean": self.weighted_mean,
            "variance": float(variance),
            "success_ratio": self.success_ratio,
            "low": low,
            "high": high,
        }


def study(
    fun: Objective,
    bounds: Bounds,
    *,
    args: tuple[Any, ...] = (),
    strategy: StrategyLike = "taiw",
    runs: int = 100,
    particles: int = 1000,
    maxiter: int = 200,
    optimum: float | None = None,
    tolerance: float = 0.05,
    vectorized: bool = False,
    workers: Workers = 1,
    dtype: DTypeLike = float,
    rng: Seed = None,
) -> Study:
    """Minimizes `fun` `runs` times over. With a built-in function, all of it stays in Rust.

    `optimum` defaults to a built-in function's own, else to the least value that any run found.
    `workers` take whole runs. The other settings are those of `minimize`.

    >>> from swarmfit.functions import sphere
    >>> study(sphere, [(-5, 5)] * 6, runs=10, rng=0).success_ratio
    1.0
    """
    plan = Plan.make(bounds, strategy=strategy, particles=particles, maxiter=maxiter, dtype=dtype)
    problem = Problem(fun, bounds, args, vectorized, optimum, tolerance)
    trials = [(plan, seed) for seed in draw_seeds(rng, as_runs(runs))]
    values = np.array([run.value for run in problem.runs(trials, workers)])
    return Study(values, problem.optimum_given(float(values.min())), tolerance)


def as_runs(runs: int, name: str = "runs", least: int = 1) -> int:
    if (count := as_count(name, runs, least)) > _MOST_RUNS:
        raise ValueError(f"{name} is past the limit of {_MOST_RUNS:,}")
    return count
