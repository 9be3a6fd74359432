"""Calling a user's objective, and checking what it returns."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from swarmfit._arrays import Floats

Objective: TypeAlias = Callable[..., Any]


def as_values(returned: object, count: int) -> Floats:
    """`count` real numbers, from what a vectorized objective or the caller of `tell` gave."""
    values = _as_reals(returned)
    if values is None or values.size != count or max(values.shape, default=1) != count:
        raise ValueError(
            f"expected real values of shape ({count},), one for each row of the (points, dimensions)"
            f" array (the transpose of SciPy's), but got {_describe(returned)}"
        )
    return values.reshape(count)


def evaluate(fun: Objective, points: Floats, args: tuple[Any, ...], vectorized: bool) -> Floats:
    if vectorized:
        return as_values(fun(points, *args), len(points))
    returned = [fun(point, *args) for point in points]
    values = _as_reals(returned)
    if values is None or values.size != len(points):
        values = np.array([_as_scalar(value) for value in returned])
    return values.reshape(len(points))


def _as_scalar(returned: object) -> float:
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
    return values.astype(float, copy=False) if values.dtype.kind in "fiub" else None


def _describe(returned: object) -> str:
    values = _as_reals(returned)
    return f"{returned!r:.60}" if values is None else f"shape {values.shape}"
