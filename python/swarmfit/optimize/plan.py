"""A user's settings for a run, checked and put in the engine's terms."""

import dataclasses
import operator
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from swarmfit._arrays import Bools, Floats, Seed
from swarmfit.optimize.strategy import Strategy, StrategyLike, as_strategy

DEFAULT_PARTICLES = 40
DEFAULT_ITERATIONS = 1000
_LARGEST_COUNT = 2**63 - 1


class ScipyBounds(Protocol):
    @property
    def lb(self) -> ArrayLike: ...
    @property
    def ub(self) -> ArrayLike: ...


Bounds: TypeAlias = ArrayLike | ScipyBounds


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a run, but for its seed and objective."""

    bounds: Floats
    """Those of the engine: half a unit wider for integers."""
    strategy: Strategy | None
    particles: int
    maxiter: int | None
    maxfev: int | None
    guesses: Floats
    integers: Bools
    target: float | None
    patience: int | None
    endless: bool
    single_precision: bool

    @classmethod
    def make(
        cls,
        bounds: Bounds,
        *,
        strategy: StrategyLike,
        particles: int | None,
        maxiter: int | None,
        maxfev: int | None = None,
        x0: ArrayLike | None = None,
        integrality: ArrayLike | None = None,
        target: float | None = None,
        patience: int | None = None,
        is_timed: bool = False,
        dtype: DTypeLike = float,
    ) -> Self:
        box, named = as_box(bounds), as_strategy(strategy)
        guesses, integers = _as_guesses(x0, len(box)), _widen_integers(box, integrality)
        if particles is None:
            usual = DEFAULT_PARTICLES if named else min(DEFAULT_PARTICLES, 10 + 6 * len(box))
            particles = max(usual, len(guesses))
        particles = as_count("particles", particles)
        maxfev = None if maxfev is None else as_count("maxfev", maxfev)
        maxiter = None if maxiter is None else as_count("maxiter", maxiter, least=0)
        patience = None if patience is None else as_count("patience", patience)
        endless = is_timed or maxfev is not None or maxiter is not None
        if maxiter is None and named:
            maxiter = DEFAULT_ITERATIONS if maxfev is None else (maxfev - 1) // particles
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        single = np.dtype(dtype) == np.float32
        target = None if target is None else float(target)
        return cls(
            box,
            named,
            particles,
            maxiter,
            maxfev,
            guesses,
            integers,
            target,
            patience,
            endless,
            single,
        )

    def as_fields(self) -> dict[str, Any]:
        """In JSON's types."""
        fields = {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in dataclasses.asdict(self).items()
        }
        if self.strategy:
            fields["strategy"] = self.strategy.as_fields()
        return fields


def draw_seeds(rng: Seed, count: int) -> list[int]:
    """Seeds for the engine. A longer list starts with the shorter one."""
    return np.random.default_rng(rng).integers(2**64, size=count, dtype=np.uint64).tolist()


def as_count(name: str, value: Any, least: int = 1) -> int:
    """Takes 1e4 too, as budgets are often written."""
    try:
        count = (
            int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
        )
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return min(count, _LARGEST_COUNT)


def as_box(bounds: Bounds) -> Floats:
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
    wanted = "bounds must be a sequence of (low, high), one for each dimension"
    try:
        box = np.array(bounds, dtype=float, order="C")
    except (TypeError, ValueError):
        raise ValueError(wanted) from None
    if box.ndim != 2 or box.shape[1] != 2:
        raise ValueError(f"{wanted}, not of shape {box.shape}")
    return box


def _widen_integers(box: Floats, integrality: ArrayLike | None) -> Bools:
    """Gives each whole number in the box an equal share of it, and returns which are whole."""
    wanted = np.asarray(False if integrality is None else integrality, dtype=bool)
    if wanted.shape not in ((), (1,), (len(box),)):
        raise ValueError(f"integrality must be one flag, or one for each of {len(box)} dimensions")
    integers = np.broadcast_to(wanted, len(box)).copy()
    for dimension in np.flatnonzero(integers & (box[:, 0] <= box[:, 1])):
        low, high = np.ceil(box[dimension, 0]), np.floor(box[dimension, 1])
        if low > high:
            raise ValueError(f"bounds[{dimension}] holds no whole number")
        box[dimension] = (low, high) if low == high else (low - 0.499, high + 0.499)
    return integers


def _as_guesses(x0: ArrayLike | None, dimensions: int) -> Floats:
    if x0 is None:
        return np.empty((0, dimensions))
    guesses = np.array(x0, dtype=float, order="C", ndmin=2)
    if guesses.shape[1:] != (dimensions,):
        raise ValueError(
            f"x0 must have the shape ({dimensions},) or (guesses, {dimensions}), not {np.shape(x0)}"
        )
    return guesses
