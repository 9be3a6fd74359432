"""Calling a user's objective, and checking what it returns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.functions import NativeFunction

Objective: TypeAlias = Any
"""A callable, a numba `cfunc`, or a `scipy.LowLevelCallable`."""

_SIGNATURES = ("double (int, double *)", "double (int, double *, void *)")


@dataclass(frozen=True)
class Call:
    """An objective with its arguments. Calling it gives the values of (points, dimensions)."""

    fun: Objective
    args: tuple[Any, ...]
    vectorized: bool

    @classmethod
    def of(cls, fun: Objective, args: Any, vectorized: bool) -> Self:
        """An objective may say for itself that it is `vectorized`."""
        says_so = getattr(fun, "vectorized", None) is True
        return cls(fun, args if isinstance(args, tuple) else (args,), vectorized or says_so)

    @property
    def builtin(self) -> str | None:
        return self.fun.name if isinstance(self.fun, NativeFunction) and not self.args else None

    @functools.cached_property
    def compiled(self) -> Any:
        """The objective as a `scipy.LowLevelCallable`, if it is compiled."""
        kind = type(self.fun).__name__
        if kind not in ("LowLevelCallable", "CFunc"):
            return None
        from scipy import LowLevelCallable

        compiled = LowLevelCallable(self.fun.ctypes) if kind == "CFunc" else self.fun
        if compiled.signature not in _SIGNATURES or self.args:
            raise ValueError(
                f"a compiled objective takes no args and is {' or '.join(_SIGNATURES)}, not {compiled.signature}"
            )
        return compiled

    @property
    def capsule(self) -> object:
        return tuple.__getitem__(self.compiled, 0)

    @property
    def bound(self) -> Callable[[Floats], object]:
        fun, args = self.fun, self.args
        return (lambda x: fun(x, *args)) if args else fun

    def __call__(self, points: Floats, so_far: list[float] | None = None) -> Floats:
        """`so_far` gets each value as it comes, in case the next call raises."""
        if self.compiled is not None:
            return _native.evaluate_compiled(self.capsule, np.ascontiguousarray(points, float))
        if self.vectorized or self.builtin:
            return as_values(self.bound(points), len(points))
        values = [] if so_far is None else so_far
        values.extend(map(as_scalar, map(self.bound, points)))
        return np.array(values)


def as_values(returned: object, count: int) -> Floats:
    """`count` real numbers, from what a vectorized objective or the caller of `tell` gave."""
    values = _as_reals(returned)
    if values is None or values.size != count or max(values.shape, default=1) != count:
        raise ValueError(
            f"expected real values of shape ({count},), one for each row of the (points, dimensions)"
            f" array (the transpose of SciPy's), but got {_describe(returned)}"
        )
    return values.reshape(count)


def as_scalar(returned: object) -> float:
    value = _as_reals(returned)
    if value is None or value.size != 1:
        raise ValueError(
            f"the objective must return one real number, of shape (), but gave {_describe(returned)}"
        )
    return value.item()


def _as_reals(returned: object) -> Floats | None:
    try:
        values = np.asarray(returned)
    except ValueError:
        return None
    return np.require(values, float, "A") if values.dtype.kind in "fiub" else None


def _describe(returned: object) -> str:
    values = _as_reals(returned)
    return f"{returned!r:.60}" if values is None else f"shape {values.shape}"
