"""Many runs of one strategy on one problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from swarmfit import _native
from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.evaluation import Call, Objective
from swarmfit.optimize.minimize import drive
from swarmfit.optimize.plan import Bounds, Plan, as_count, draw_seeds
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.swarm import Swarm
from swarmfit.optimize.workers import Pool, Workers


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


def study(
    fun: Objective,
    bounds: Bounds,
    *,
    args: tuple[Any, ...] = (),
    strategy: Strategy | str = "taiw",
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
    seeds = draw_seeds(rng, as_count("runs", runs))
    call, pool = Call(fun, args, vectorized), Pool(workers)
    if call.builtin and isinstance(workers, int):
        values = _native.study(_native.Settings(plan), call.builtin, seeds)
    else:
        values = pool.map(lambda seed: drive(Swarm.planned(plan, seed), call, Pool(1)).fun, seeds)
    known = fun.optimum if call.builtin else min(values)
    return Study(np.array(values), known if optimum is None else optimum, tolerance)
