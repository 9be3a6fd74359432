"""A swarm that is driven by ask and tell."""

import math
import zlib
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from swarmfit import _native
from swarmfit._arrays import Floats, Seed
from swarmfit._output import PathLike
from swarmfit.optimize.decoding import Decoder
from swarmfit.optimize.evaluation import Call, as_scalar, as_values
from swarmfit.optimize.plan import Bounds, Plan, draw_seeds
from swarmfit.optimize.result import MESSAGES, Result
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.optimize.workers import Pool


class Swarm:
    """A particle swarm whose loop is yours. It can be pickled or saved at any moment.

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
        strategy: StrategyLike = "auto",
        particles: int | None = None,
        maxiter: int | None = None,
        maxfev: int | None = None,
        constraints: Any = (),
        integrality: ArrayLike | None = None,
        target: float | None = None,
        patience: int | None = None,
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
            integrality=integrality,
            target=target,
            patience=patience,
            dtype=dtype,
        )
        self._start(plan, draw_seeds(rng, 1)[0], constraints)

    @classmethod
    def planned(cls, plan: Plan, seed: int, constraints: Any = ()) -> Self:
        swarm = cls.__new__(cls)
        swarm._start(plan, seed, constraints)
        return swarm

    def _start(self, plan: Plan, seed: int, constraints: Any) -> None:
        header = {
            "settings": plan.as_fields(),
            "seed": seed,
            "constrained": bool(constraints),
            "found": None,
        }
        self._open(header, _native.Swarm(_native.Settings(plan), seed), constraints)

    def _open(self, header: dict[str, Any], engine: _native.Swarm, constraints: Any) -> None:
        if header["constrained"] != bool(constraints):
            raise ValueError("a saved run must be given the same constraints again")
        self.header, self._engine, self._constraints = header, engine, constraints
        self._untold: list[float] = []
        self._decoder = None
        if constraints or any(header["settings"]["integers"]):
            self._decoder = Decoder(engine, header["settings"], constraints or (), header["found"])
            header["found"] = self._decoder.found

    @property
    def done(self) -> bool:
        return not self._engine.waiting

    def ask(self) -> Floats:
        """The points that need a value, as a new (points, dimensions) array: one at least."""
        return (
            self._decoder.points.copy() if self._decoder and not self.done else self._engine.ask()
        )

    def tell(self, values: ArrayLike) -> None:
        """Takes a value for each point last asked for, and moves the swarm. NaN ranks worst."""
        if self.done:
            raise RuntimeError("the swarm has finished")
        self._untold.clear()
        if self._decoder:
            self._decoder.tell(as_values(values, len(self._decoder.points)))
        else:
            self._engine.tell(as_values(values, self._engine.waiting))

    def advance(self, call: Call, pool: Pool, seconds: float) -> None:
        """Makes one iteration and, where the loop can stay in Rust, more for up to `seconds`."""
        self._untold.clear()
        if self._decoder or not (pool.is_serial or call.builtin or call.compiled is not None):
            self.tell(pool.evaluate(call, self.ask(), self._untold))
        elif call.builtin:
            self._engine.run_builtin(call.builtin, seconds)
        elif call.compiled is not None:
            self._engine.run_compiled(call.capsule, not pool.is_serial, seconds)
        else:
            check = as_values if call.vectorized else as_scalar
            self._engine.run_python(call.bound, call.vectorized, check, self._untold, seconds)

    def result(self, reason: str = "running") -> Result:
        """The best point so far. `reason` is why the caller has stopped a run that could go on."""
        (x, fun), (nit, nfev), maxcv = self._engine.best(), self._engine.counts, 0.0
        reason = self._engine.stop or reason
        message = MESSAGES[reason]
        if self._decoder:
            found = self._decoder.found
            x = np.array(self._decoder.points[0] if found["x"] is None else found["x"], x.dtype)
            fun, nfev, maxcv = self._decoder.fun, found["nfev"], found["maxcv"]
        for index, value in enumerate(self._untold):
            if value < fun:
                x, fun = self.ask()[index], value
        if fun == math.inf and reason != "running":
            infeasible = self._decoder and not self._decoder.is_feasible
            message = (
                f"No feasible point was found: the least violation is {maxcv:g}."
                if infeasible
                else "The objective gave no finite value."
            )
        return Result(
            x,
            fun,
            nit,
            nfev + len(self._untold),
            reason != "running" and fun < math.inf,
            message,
            reason,
            maxcv,
        )

    def save(self, path: PathLike) -> None:
        """Writes a checkpoint. An earlier one stays whole until this one is."""
        from swarmfit.optimize import checkpoint

        checkpoint.write(path, self.header, self._engine.dump())

    @classmethod
    def load(cls, path: PathLike, constraints: Any = ()) -> Self:
        """Goes on from a checkpoint, bit for bit. It holds no code, so give `constraints` again."""
        from swarmfit.optimize import checkpoint

        header, engine = checkpoint.read(path)
        swarm = cls.__new__(cls)
        swarm._open(header, _native.Swarm.load(engine), constraints)
        return swarm

    def __getstate__(self) -> dict[str, Any]:
        from swarmfit.optimize.checkpoint import FORMAT

        engine = self._engine.dump()
        return FORMAT.stamp | {
            "header": self.header,
            "engine": engine,
            "crc": zlib.crc32(engine),
            "constraints": self._constraints,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from swarmfit.optimize.checkpoint import FORMAT

        state = FORMAT.opened(state)
        if "crc" in state and state["crc"] != zlib.crc32(state["engine"]):
            raise ValueError("the pickled swarm is damaged")
        self._open(state["header"], _native.Swarm.load(state["engine"]), state["constraints"])
