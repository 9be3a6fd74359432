from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from swarmfit._arrays import Seed
from swarmfit.optimize.evaluation import Objective
from swarmfit.optimize.plan import Bounds
from swarmfit.optimize.result import Result
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.swarm import Swarm


def minimize(
    fun: Objective,
    bounds: Bounds,
    *,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    strategy: Strategy | str = "auto",
    particles: int | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    vectorized: bool = False,
    dtype: DTypeLike = float,
    rng: Seed = None,
) -> Result:
    """Finds the least value of `fun` in a box.

    >>> result = minimize(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 3, rng=0)
    >>> result.x.round(3)
    array([1., 1., 1.])

    Args:
        fun: `fun(x, *args)`. It never sees a point outside the box. NaN ranks worst.
        bounds: (low, high) for each dimension, or SciPy's `Bounds`.
        x0: One starting guess, or one in each row.
        args: Further arguments of `fun`.
        strategy: A `Strategy`, or "auto", "taiw", "aiw", "ldi", "cis" or "constriction".
        particles: The size of the swarm.
        maxiter: Moves of the swarm after its first evaluation.
        maxfev: A hard cap on evaluations.
        vectorized: Whether `fun` takes (points, dimensions) and returns (points,).
        dtype: float64 or float32.
        rng: A seed or generator. One seed gives the same bits with any number of threads.
    """
    swarm = Swarm(
        bounds,
        x0=x0,
        strategy=strategy,
        particles=particles,
        maxiter=maxiter,
        maxfev=maxfev,
        dtype=dtype,
        rng=rng,
    )
    return swarm.run(fun, args, vectorized=vectorized)
