"""A user's settings for a run, checked and put in the engine's terms."""

import operator
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from swarmfit import _native
from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import Strategy, as_strategy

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
    strategy: Strategy
    particles: int
    maxiter: int
    maxfev: int | None
    guesses: Floats
    single_precision: bool

    @classmethod
    def make(
        cls,
        bounds: Bounds,
        *,
        strategy: Strategy | str,
        particles: int | None,
        maxiter: int | None,
        maxfev: int | None = None,
        x0: ArrayLike | None = None,
        dtype: DTypeLike = float,
    ) -> Self:
        box = _as_box(bounds)
        guesses = _as_guesses(x0, len(box))
        if particles is None:
            particles = max(DEFAULT_PARTICLES, len(guesses))
        particles = as_count("particles", particles)
        if maxfev is not None:
            maxfev = as_count("maxfev", maxfev)
        if maxiter is None:
            maxiter = DEFAULT_ITERATIONS if maxfev is None else (maxfev - 1) // particles
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
        maxiter = as_count("maxiter", maxiter, least=0)
        single = np.dtype(dtype) == np.float32
        return cls(box, as_strategy(strategy), particles, maxiter, maxfev, guesses, single)

    def native(self) -> _native.Settings:
        return _native.Settings(
            self.bounds,
            self.strategy,
            self.particles,
            self.maxiter,
            self.maxfev,
            self.guesses,
            self.single_precision,
        )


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


def _as_box(bounds: Bounds) -> Floats:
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


def _as_guesses(x0: ArrayLike | None, dimensions: int) -> Floats:
    if x0 is None:
        return np.empty((0, dimensions))
    guesses = np.array(x0, dtype=float, order="C", ndmin=2)
    if guesses.shape[1:] != (dimensions,):
        raise ValueError(
            f"x0 must have the shape ({dimensions},) or (guesses, {dimensions}), not {np.shape(x0)}"
        )
    return guesses
