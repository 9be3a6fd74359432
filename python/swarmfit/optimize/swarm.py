"""A swarm that is driven by ask and tell."""

import math
from typing import Any, Self

from numpy.typing import ArrayLike, DTypeLike

from swarmfit import _native
from swarmfit._arrays import Floats, Seed
from swarmfit.functions import NativeFunction
from swarmfit.optimize.evaluation import Objective, as_values, evaluate
from swarmfit.optimize.plan import Bounds, Plan, draw_seeds
from swarmfit.optimize.result import Result
from swarmfit.optimize.strategy import Strategy

_PICKLE_FORMAT = 1


class Swarm:
    """A particle swarm whose loop is yours. It can be pickled at any moment.

    The settings are those of `minimize`.

    >>> swarm = Swarm([(-5, 5)] * 3, strategy="constriction", maxiter=200, rng=0)
    >>> while not swarm.done:
    ...     swarm.tell((swarm.ask() ** 2).sum(axis=1))
    >>> swarm.result().fun < 1e-9
    True
    """

    def __init__(
        self,
        bounds: Bounds,
        *,
        x0: ArrayLike | None = None,
        strategy: Strategy | str = "auto",
        particles: int | None = None,
        maxiter: int | None = None,
        maxfev: int | None = None,
        dtype: DTypeLike = float,
        rng: Seed = None,
    ) -> None:
        plan = Plan.make(
            bounds,
            strategy=strategy,
            particles=particles,
            maxiter=maxiter,
            maxfev=maxfev,
            x0=x0,
            dtype=dtype,
        )
        self._start(plan, *draw_seeds(rng, 1))

    @classmethod
    def _of(cls, plan: Plan, seed: int) -> Self:
        swarm = cls.__new__(cls)
        swarm._start(plan, seed)
        return swarm

    def _start(self, plan: Plan, seed: int) -> None:
        self._plan, self._seed = plan, seed
        self._engine = _native.Swarm(plan.native(), seed)

    @property
    def done(self) -> bool:
        return not self._engine.waiting

    def ask(self) -> Floats:
        """The points that need a value, as a new (points, dimensions) array: one at least."""
        return self._engine.ask()

    def tell(self, values: ArrayLike) -> None:
        """Takes a value for each point last asked for, and moves the swarm. NaN ranks worst."""
        self._engine.tell(as_values(values, self._engine.waiting))

    def run(
        self, fun: Objective, args: tuple[Any, ...] = (), *, vectorized: bool = False
    ) -> Result:
        """Asks and tells to the end. If that is interrupted, `result` has the best point so far."""
        engine = self._engine
        if isinstance(fun, NativeFunction) and not args:
            engine.run(fun.name)
        while engine.waiting:
            engine.tell(evaluate(fun, engine.ask(), args, vectorized))
        return self.result()

    def result(self) -> Result:
        """The best point so far."""
        x, fun = self._engine.best()
        nit, nfev = self._engine.iteration, self._engine.evaluations
        if not self.done:
            message = "The run has not ended."
        elif fun == math.inf:
            message = "The objective gave no finite value."
        elif nfev == self._plan.maxfev:
            message = "maxfev evaluations were made."
        else:
            message = "maxiter iterations were made."
        return Result(x, fun, nit, nfev, self.done and fun < math.inf, message)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _PICKLE_FORMAT,
            "plan": self._plan,
            "seed": self._seed,
            "engine": self._engine.snapshot(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(f"this swarm has format {state['format']}: it needs a newer swarmfit")
        self._start(state["plan"], state["seed"])
        self._engine.restore(state["engine"])
