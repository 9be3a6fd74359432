"""An objective in its box, and many runs on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.optimize.evaluation import Call, Objective
from swarmfit.optimize.minimize import drive
from swarmfit.optimize.plan import Bounds, Plan
from swarmfit.optimize.swarm import Swarm
from swarmfit.optimize.workers import Pool, Workers

Trial: TypeAlias = tuple[Plan, int]
"""A run's settings and seed."""

# Coordinates that each thread moves in one call of the engine: some tenths of a second.
_NATIVE_WORK = 2e8
_MOST_TASKS = 256


class Run(NamedTuple):
    """Where a run ended and, if traced, its best value after each iteration."""

    value: float
    x: Floats
    curve: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """What `compare` and `search_volume` take. `fun`, `args` and `vectorized` are as in `minimize`.

    Attributes:
        optimum: By default a built-in function's own, else the least value that any run finds.
        tolerance: A run succeeds if it ends less than this above the optimum.
        axes: Names for the dimensions, in plots.
    """

    fun: Objective
    bounds: Bounds
    args: tuple[Any, ...] = ()
    vectorized: bool = False
    optimum: float | None = None
    tolerance: float = 0.05
    axes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.tolerance >= 0:
            raise ValueError(f"tolerance must be 0 or more, not {self.tolerance}")
        if self.optimum is not None and not math.isfinite(self.optimum):
            raise ValueError(f"optimum must be finite, not {self.optimum}")

    @property
    def call(self) -> Call:
        return Call.of(self.fun, self.args, self.vectorized)

    @property
    def name(self) -> str:
        return self.call.builtin or getattr(self.fun, "__name__", type(self.fun).__name__)

    def optimum_given(self, least_found: float) -> float:
        if self.optimum is not None:
            return self.optimum
        return self.fun.optimum if self.call.builtin else least_found

    def runs(
        self, trials: Sequence[Trial], workers: Workers = 1, traced: bool = False
    ) -> Iterator[Run]:
        """Each trial's run, in order, soon after it has ended."""
        call, pool = self.call, Pool(workers)
        if call.builtin and isinstance(workers, int):
            return _native_runs(call.builtin, trials, traced)
        size = 1 if pool.is_serial else len(trials) // _MOST_TASKS + 1
        tasks = pool.map(
            lambda some: [_run(call, trial, traced) for trial in some], _batches(trials, size)
        )
        return (run for task in tasks for run in task)

    def replay(self, trial: Trial) -> Iterator[tuple[int, Floats]]:
        """Each iteration of one run, and the points that it evaluates."""
        swarm, call = Swarm.planned(*trial), self.call
        while not swarm.done:
            yield swarm.result().nit, swarm.ask()
            swarm.tell(call(swarm.ask()))


def _batches(trials: Sequence[Trial], size: int) -> Iterator[Sequence[Trial]]:
    return (trials[first : first + size] for first in range(0, len(trials), size))


def _native_runs(function: str, trials: Sequence[Trial], traced: bool) -> Iterator[Run]:
    settings = {plan: _native.Settings(plan) for plan in {plan for plan, _ in trials}}
    work = max(
        (plan.particles * (1 + (plan.maxiter or 0)) * len(plan.bounds) for plan in settings),
        default=1,
    )
    size = _native.thread_count() * math.ceil(_NATIVE_WORK / (work + 1e4))
    for batch in _batches(trials, size):
        native = [(settings[plan], seed) for plan, seed in batch]
        yield from map(Run._make, _native.study(native, function, traced))


def _run(call: Call, trial: Trial, traced: bool) -> Run:
    swarm = Swarm.planned(*trial)
    curve: list[float] = []

    def trace() -> bool:
        now = swarm.result()
        # Iterations with every particle outside the box pass unseen.
        curve.extend([now.fun] * (now.nit + swarm.done - len(curve)))
        return False

    result = drive(swarm, call, Pool(1), trace if traced else None)
    return Run(result.fun, result.x, np.array(curve))
