"""SciPy's constraints: how far points violate them, and moving points onto them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarmfit._arrays import Bools, Floats

_TOLERANCE = 1e-9
_NEWTON_STEPS = 30


@dataclass(frozen=True, eq=False)
class _Constraint:
    """low ≤ values(points) ≤ high. A linear one has its `matrix`."""

    values: Callable[[Floats], Floats]
    low: Floats
    high: Floats
    matrix: Floats | None = None

    def excess(self, points: Floats) -> Floats:
        values = self.values(points)
        return np.where(
            np.isfinite(values),
            np.nan_to_num(values) - np.nan_to_num(values).clip(self.low, self.high),
            1e100,
        )

    def jacobian(self, points: Floats, box: Floats) -> Floats:
        """(points, values, dimensions), by differences that stay in the box."""
        if self.matrix is not None:
            return np.broadcast_to(self.matrix, (len(points), *self.matrix.shape))
        steps = 1e-7 * np.ptp(box, axis=1) * np.where(points > box.mean(axis=1), -1, 1)
        moved = points[:, None] + steps[:, None] * np.eye(len(box))
        with np.errstate(invalid="ignore", divide="ignore"):
            rises = (
                self.values(moved.reshape(-1, len(box))).reshape(*points.shape, -1)
                - self.values(points)[:, None]
            )
            return np.nan_to_num(rises / steps[..., None], posinf=0, neginf=0).swapaxes(1, 2)


def _convert(given: Any, dimensions: int) -> _Constraint:
    def each(fun: Callable[..., Any], *args: Any) -> Callable[[Floats], Floats]:
        return lambda points: np.array(
            [np.ravel(fun(point, *args)) for point in points.copy()], dtype=float
        )

    if isinstance(given, Mapping) and given.get("type") in ("eq", "ineq"):
        high = np.array(0.0 if given["type"] == "eq" else np.inf)
        return _Constraint(each(given["fun"], *given.get("args", ())), np.array(0.0), high)
    if not hasattr(given, "lb"):
        raise ValueError(
            f"a constraint is SciPy's LinearConstraint, NonlinearConstraint, Bounds or dict, not {given!r:.60}"
        )
    low, high = np.asarray(given.lb, dtype=float), np.asarray(given.ub, dtype=float)
    if hasattr(given, "fun"):
        return _Constraint(each(given.fun), low, high)
    matrix = getattr(given, "A", np.eye(dimensions))
    matrix = np.atleast_2d(matrix.toarray() if hasattr(matrix, "toarray") else matrix).astype(float)
    if matrix.shape[1] != dimensions:
        raise ValueError(
            f"a linear constraint has {matrix.shape[1]} columns, for {dimensions} dimensions"
        )
    return _Constraint(lambda points: np.einsum("nd,md->nm", points, matrix), low, high, matrix)


def _pseudo_inverse(matrices: Floats) -> Floats:
    """A single constraint, the usual case, needs no decomposition."""
    if matrices.shape[1] > 1:
        return np.linalg.pinv(matrices, rcond=1e-12)
    largest = np.abs(matrices).max(axis=2, keepdims=True) + 1e-300
    rows = matrices / largest
    return (rows / ((rows @ rows.mT).clip(1) * largest)).mT


class Constraints:
    """`box` holds the bounds, and `movable` tells the dimensions that a repair may change."""

    def __init__(self, given: Any, box: Floats, movable: Bools) -> None:
        listed = given if isinstance(given, list | tuple) else [given]
        self._parts = [_convert(part, len(box)) for part in listed]
        self._box, self._scales = box, np.ptp(box, axis=1) * movable
        # No swarm hits an equality by chance. Else, repairs are made only where they are cheap.
        self._repairs = any(np.any(part.low == part.high) for part in self._parts) or all(
            part.matrix is not None for part in self._parts
        )

    def __bool__(self) -> bool:
        return bool(self._parts)

    def enforce(self, points: Floats) -> tuple[Floats, Floats, Bools]:
        """The points, repaired as far as may be; each one's largest violation; and which are feasible."""
        points, excess = points.copy(), self._excess(points)
        if not self._repairs:
            return points, np.abs(excess).max(axis=1), np.count_nonzero(excess, axis=1) == 0
        limits = np.concatenate([self._limits(part, points[:1]) for part in self._parts], axis=1)
        tolerance = _TOLERANCE * np.maximum(
            1, np.abs(np.where(np.isfinite(limits), limits, 0)).min(axis=0)
        )
        active = np.broadcast_to(limits[0] == limits[1], excess.shape).copy()
        scales = np.broadcast_to(self._scales, points.shape).copy()
        low, high = self._box.T
        for _ in range(_NEWTON_STEPS):
            rows = np.flatnonzero(
                (np.abs(excess) > 1e-3 * tolerance).any(axis=1)
                & (np.abs(excess).max(axis=1) < 1e100)
                & scales.any(axis=1)
            )
            if not len(rows):
                break
            active[rows] |= excess[rows] != 0
            jacobian = np.concatenate(
                [part.jacobian(points[rows], self._box) for part in self._parts], axis=1
            )
            inverse = _pseudo_inverse(jacobian * active[rows, :, None] * scales[rows, None])
            moved = points[rows] - scales[rows] * (inverse @ excess[rows, :, None])[..., 0]
            points[rows] = moved.clip(low, high)
            scales[rows] *= moved == points[rows]  # what has met a wall stays there
            excess[rows] = self._excess(points[rows])
        return (
            points,
            np.abs(excess).max(axis=1),
            np.count_nonzero(np.abs(excess) > tolerance, axis=1) == 0,
        )

    def _excess(self, points: Floats) -> Floats:
        return np.concatenate([part.excess(points) for part in self._parts], axis=1)

    @staticmethod
    def _limits(part: _Constraint, point: Floats) -> Floats:
        return np.array(np.broadcast_arrays(part.low, part.high, part.values(point)[0])[:2])
