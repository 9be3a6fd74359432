"""The choices that make one swarm differ from another."""

import dataclasses
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, SupportsFloat, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit._formats import Format
from swarmfit._input import existing, naming, read_json
from swarmfit._output import PathLike, write_json

FORMAT = Format("strategy", 1)


def _require_finite(**numbers: float) -> None:
    for name, number in numbers.items():
        if not isinstance(number, SupportsFloat):
            raise TypeError(f"{name} must be a number, not {number!r}")
        if not math.isfinite(number):
            raise ValueError(f"{name} must be finite, not {number}")


@dataclass(frozen=True)
class Linear:
    """A value that goes linearly from `start` to `end` over a run."""

    start: float
    end: float
    kind: ClassVar = "linear"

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
    kind: ClassVar = "adaptive"

    def __post_init__(self) -> None:
        _require_finite(alpha=self.alpha, beta=self.beta)

    def at(self, isa: ArrayLike) -> Floats:
        """ω, for drawing it."""
        with np.errstate(all="ignore"):
            return 1 - 1 / (1 + self.beta * np.exp(-self.alpha * np.asarray(isa)))


@dataclass(frozen=True)
class Random:
    """Inertia that is drawn for each move, uniformly from `low` to `high`."""

    low: float = 0.5
    high: float = 1.0
    kind: ClassVar = "random"

    def __post_init__(self) -> None:
        _require_finite(low=self.low, high=self.high)


@dataclass(frozen=True)
class Chaotic:
    """The inertia (start − end)·(share of the run that is left) + end·z, with z ← 4z(1 − z)."""

    start: float = 0.9
    end: float = 0.4
    kind: ClassVar = "chaotic"

    def __post_init__(self) -> None:
        _require_finite(start=self.start, end=self.end)


Inertia: TypeAlias = Linear | Adaptive | Random | Chaotic
Boundary: TypeAlias = Literal["fly", "clip", "reflect", "periodic"]
Draws: TypeAlias = Literal["particle", "dimension", "principal-axis"]
Topology: TypeAlias = Literal["global", "ring", "von-neumann", "random", "centroid"]

_FADING, _GROWING = Linear(1.5, 0.0), Linear(0.0, 1.5)


@dataclass(frozen=True)
class Strategy:
    """The terms of v ← ω·v + c1·r1·(p − x) + c2·r2·(g − x). The defaults are the TAIW paper's.

    A number in place of a `Linear` is a constant.

    Attributes:
        inertia: ω.
        cognitive: c1, the pull of a particle's own best.
        social: c2, the pull of g.
        boundary: Outside the box a particle flies on unevaluated ("fly"), stops ("clip"), bounces
            ("reflect"), or comes in at the other side ("periodic").
        draws: Whether r1 and r2 are drawn for each "particle", each "dimension", or each
            "principal-axis" of the better half's bests, which suits rotated problems.
        topology: g is the best of all ("global"); of a particle's neighbours in a "ring", on a
            "von-neumann" torus, or at "random"; or the better half's weighted "centroid".
        velocity_limit: The largest step along a dimension, as a share of the box's width.
    """

    inertia: Inertia | float
    cognitive: Linear | float = _FADING
    social: Linear | float = _GROWING
    boundary: Boundary = "fly"
    draws: Draws = "particle"
    topology: Topology = "global"
    velocity_limit: float | None = None

    def __post_init__(self) -> None:
        for name, kinds in (("inertia", Inertia), ("cognitive", Linear), ("social", Linear)):
            if not isinstance(term := getattr(self, name), kinds):
                object.__setattr__(self, name, Linear.constant(term))
        for name, choices in (("boundary", Boundary), ("draws", Draws), ("topology", Topology)):
            if (choice := getattr(self, name)) not in get_args(choices):
                raise ValueError(
                    f"unknown {name} {choice!r}: choose from {', '.join(get_args(choices))}"
                )
        if self.velocity_limit is not None and not 0 < self.velocity_limit < math.inf:
            raise ValueError(
                f"velocity_limit must be above 0 and finite, not {self.velocity_limit}"
            )

    def replace(self, **parts: Any) -> Self:
        """A copy with other parts, such as `Strategy.constriction().replace(topology="ring")`."""
        return dataclasses.replace(self, **parts)

    def as_fields(self) -> dict[str, Any]:
        """In JSON's types."""
        fields = dataclasses.asdict(self)
        fields["inertia"]["kind"] = self.inertia.kind  # type: ignore[union-attr]
        return fields

    def save(self, path: PathLike) -> None:
        write_json(path, FORMAT.stamp | self.as_fields())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads the JSON that a strategy, or the result of `tune`, was saved as."""
        file = existing(path)
        with naming(file):
            parts = FORMAT.opened(read_json(file))
            parts.pop("tuning", None)
            kinds = {kind.kind: kind for kind in get_args(Inertia)}
            for name, term in parts.items():
                if isinstance(term, dict):
                    usual = "adaptive" if "alpha" in term else "linear"
                    if (kind := str(term.pop("kind", usual)).strip().lower()) not in kinds:
                        raise ValueError(f"unknown kind {kind!r}: choose from {', '.join(kinds)}")
                    parts[name] = _from_fields(kinds[kind], term)
            return _from_fields(cls, parts)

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


def _from_fields(kind: Any, given: dict[str, Any]) -> Any:
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"unknown field {unknown[0]!r}: choose from {', '.join(known)}")
    return kind(**given)


_NAMED: dict[str, Callable[..., Strategy]] = {
    "taiw": Strategy.taiw,
    "aiw": Strategy.aiw,
    "ldi": Strategy.ldi,
    "cis": Strategy.cis,
    "constriction": Strategy.constriction,
}

StrategyLike: TypeAlias = Strategy | PathLike
"""A strategy, its name, its name with numbers as in "taiw:0.8,-0.9", or its JSON file."""


def as_strategy(strategy: StrategyLike) -> Strategy | None:
    """None stands for "auto", which is no single swarm."""
    if isinstance(strategy, Strategy):
        return strategy
    if isinstance(strategy, os.PathLike) or str(strategy).lower().endswith(".json"):
        return Strategy.load(strategy)
    if strategy == "auto":
        return None
    name, _, numbers = str(strategy).partition(":")
    try:
        return _NAMED[name](*map(float, numbers.split(",") if numbers else ()))
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"unknown strategy {strategy!r:.80}: choose from auto, {', '.join(_NAMED)},"
            " taiw:ALPHA,BETA, or a .json file"
        ) from None
