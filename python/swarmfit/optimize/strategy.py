"""The choices that make one swarm differ from another."""

import math
from dataclasses import dataclass
from typing import Literal, Self


def _require_finite(**numbers: float) -> None:
    for name, number in numbers.items():
        if not math.isfinite(number):
            raise ValueError(f"{name} must be finite, not {number}")


@dataclass(frozen=True)
class Linear:
    """A value that goes linearly from `start` to `end` over a run."""

    start: float
    end: float

    def __post_init__(self) -> None:
        _require_finite(start=self.start, end=self.end)

    @classmethod
    def constant(cls, value: float) -> Self:
        return cls(value, value)


@dataclass(frozen=True)
class Adaptive:
    """The inertia ω = 1 − 1 / (1 + β·exp(−α·ISA)), with ISA = |x − p| / (|p − g| + ε)."""

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        _require_finite(alpha=self.alpha, beta=self.beta)


_FADING, _GROWING = Linear(1.5, 0.0), Linear(0.0, 1.5)


@dataclass(frozen=True)
class Strategy:
    """The terms of v ← ω·v + c1·r1·(p − x) + c2·r2·(g − x). The defaults are the TAIW paper's.

    Attributes:
        inertia: ω.
        cognitive: c1, the pull of a particle's own best.
        social: c2, the pull of the swarm's best.
        boundary: Outside the box a particle flies on unevaluated ("fly"), or stops ("clip").
        draws: Whether r1 and r2 are drawn for each "particle" or each "dimension".
    """

    inertia: Linear | Adaptive
    cognitive: Linear = _FADING
    social: Linear = _GROWING
    boundary: Literal["fly", "clip"] = "fly"
    draws: Literal["particle", "dimension"] = "particle"

    @classmethod
    def taiw(cls, alpha: float = 0.72, beta: float = -0.636) -> Self:
        """Tuned adaptive inertia: with β < 0, particles turn back."""
        return cls(Adaptive(alpha, beta))

    @classmethod
    def aiw(cls, alpha: float = 0.3, beta: float = 1.0) -> Self:
        """Adaptive inertia, as Qin et al. set it."""
        return cls(Adaptive(alpha, beta))

    @classmethod
    def ldi(cls) -> Self:
        """Inertia that falls linearly from 1 to 0."""
        return cls(Linear(1.0, 0.0))

    @classmethod
    def cis(cls, inertia: float = 1.0) -> Self:
        """Constant inertia."""
        return cls(Linear.constant(inertia))

    @classmethod
    def constriction(cls) -> Self:
        """The textbook swarm."""
        pull = Linear.constant(1.49618)
        return cls(Linear.constant(0.7298), pull, pull, "clip", "dimension")


_NAMED = {
    "auto": Strategy.constriction,
    "taiw": Strategy.taiw,
    "aiw": Strategy.aiw,
    "ldi": Strategy.ldi,
    "cis": Strategy.cis,
    "constriction": Strategy.constriction,
}


def as_strategy(strategy: Strategy | str) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    if strategy not in _NAMED:
        raise ValueError(f"unknown strategy {strategy!r}: choose from {', '.join(_NAMED)}")
    return _NAMED[strategy]()
