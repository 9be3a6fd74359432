import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from swarmfit._arrays import Seed
from swarmfit._output import Pacer, PathLike
from swarmfit.optimize.evaluation import Call, Objective
from swarmfit.optimize.plan import Bounds, Plan, draw_seeds
from swarmfit.optimize.result import Result
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.optimize.swarm import Swarm
from swarmfit.optimize.workers import Pool, Workers

# How long the loop may stay in Rust before Python looks for Ctrl-C.
_BLINK = 0.03


def minimize(
    fun: Objective,
    bounds: Bounds,
    *,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    strategy: StrategyLike = "auto",
    particles: int | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    vectorized: bool = False,
    constraints: Any = (),
    integrality: ArrayLike | None = None,
    workers: Workers = 1,
    callback: Callable[[Result], Any] | None = None,
    target: float | None = None,
    patience: int | None = None,
    max_time: float | None = None,
    history: bool = False,
    checkpoint: PathLike | None = None,
    dtype: DTypeLike = float,
    rng: Seed = None,
) -> Result:
    """Finds the least value of `fun` in a box.

    An error in `fun`, or Ctrl-C, surfaces as itself, with the best so far as its `swarmfit_result`.

    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 3, rng=0)
    >>> result.x.round(3)
    array([1., 1., 1.])

    Args:
        fun: `fun(x, *args)`, or a compiled `double (int, double *)`. It never sees a point that is
            outside the box, or infeasible. NaN ranks worst.
        bounds: (low, high) for each dimension, or SciPy's `Bounds`.
        x0: One starting guess, or one in each row.
        args: Further arguments of `fun`.
        strategy: A `Strategy`, its file, or "auto", "taiw", "aiw", "ldi", "cis" or "constriction".
        particles: The size of the swarm; for "auto", of its first full one.
        maxiter: Iterations after the first evaluation.
        maxfev: A hard cap on evaluations. "auto" spends it, on restarts.
        vectorized: Whether `fun` takes (points, dimensions) and returns (points,).
        constraints: One or more of SciPy's constraints.
        integrality: Which dimensions are whole numbers. Bounds of (0, 1) make one binary.
        workers: A number of processes, −1 for all cores, an `Executor`, or a Dask client.
        callback: Gets the `Result` after each iteration. True, or `StopIteration`, ends the run.
        target: Stop at this value or below.
        patience: Stop after this many iterations with no lower value.
        max_time: Stop after this many seconds. "auto" spends them.
        history: Whether to keep the best value of each iteration.
        checkpoint: A file that the run is saved to as it goes, and resumed from if it exists.
        dtype: float64 or float32.
        rng: A seed or generator. One seed gives the same bits with any threads or workers.
    """
    if max_time is not None and not 0 < max_time < math.inf:
        raise ValueError(f"max_time must be above 0 and finite, not {max_time}")
    plan = Plan.make(
        bounds,
        strategy=strategy,
        particles=particles,
        maxiter=maxiter,
        maxfev=maxfev,
        x0=x0,
        integrality=integrality,
        target=target,
        patience=patience,
        is_timed=max_time is not None,
        dtype=dtype,
    )
    seed = draw_seeds(rng, 1)[0]
    if checkpoint is not None and Path(checkpoint).exists():
        swarm = _resumed(checkpoint, plan, None if rng is None else seed, constraints)
    else:
        swarm = Swarm.planned(plan, seed, constraints)

    rows = []

    def watch() -> bool:
        now = swarm.result()
        rows.extend([(now.nit, now.nfev, now.fun)] * history)
        try:
            return callback is not None and np.array_equal(callback(now), True)
        except StopIteration:
            return True

    call = Call.of(fun, args, vectorized)
    try:
        result = drive(
            swarm, call, Pool(workers), watch if callback or history else None, max_time, checkpoint
        )
    except BaseException as error:
        error.swarmfit_result = swarm.result()  # type: ignore[attr-defined]
        raise
    return dataclasses.replace(result, history=np.array(rows).reshape(-1, 3)) if history else result


def drive(
    swarm: Swarm,
    call: Call,
    pool: Pool,
    watch: Callable[[], bool] | None = None,
    max_time: float | None = None,
    checkpoint: PathLike | None = None,
) -> Result:
    """Runs a swarm to its end. `watch` is called after each iteration, and may stop it."""
    deadline = time.monotonic() + (max_time or math.inf)
    reason = "running"

    def save() -> None:
        if checkpoint is not None:
            swarm.save(checkpoint)

    save_now_and_then = Pacer(save)
    try:
        while not swarm.done and reason == "running":
            save_now_and_then()
            swarm.advance(call, pool, 0.0 if watch else min(_BLINK, deadline - time.monotonic()))
            if watch and watch():
                reason = "callback"
            elif time.monotonic() >= deadline:
                reason = "time"
    finally:
        save()
    return swarm.result(reason)


def _resumed(path: PathLike, plan: Plan, seed: int | None, constraints: Any) -> Swarm:
    swarm = Swarm.load(path, constraints)
    saved = swarm.header["settings"]
    changed = [name for name, value in plan.as_fields().items() if saved[name] != value]
    if changed := changed + ["rng"] * (seed not in (None, swarm.header["seed"])):
        raise ValueError(
            f"{path} is of a run with other settings ({', '.join(changed)}): choose another file"
        )
    return swarm
