"""Clouds of points as ellipsoids: (x − c)ᵀA(x − c) ≤ 1, with A from the inverse covariance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmfit._arrays import Bools, Floats

# Radii below this share of the longest are rounding errors.
_FLAT = 1e-7
_MOST_SPLITS = 3


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """`axes` has unit vectors as its columns, and `radii` the reach along each."""

    center: Floats
    axes: Floats
    radii: Floats

    @classmethod
    def fit(cls, points: Floats) -> Self:
        """The ellipsoid which, evenly filled, has the mean and covariance of the rows."""
        offsets = points - points[0]
        mean = offsets.mean(axis=0)
        offsets = offsets - mean
        variances, axes = np.linalg.eigh(offsets.T @ offsets / max(1, len(points) - 1))
        radii = np.sqrt(variances.clip(0) * (points.shape[1] + 2))
        return cls(points[0] + mean, axes, np.where(radii > _FLAT * radii.max(), radii, 0))

    @property
    def volume(self) -> float:
        return math.exp(min(self.log_volume, 700)) if self.radii.all() else 0.0

    @property
    def log_volume(self) -> float:
        """Finite even if flat, so that flat ellipsoids compare."""
        half = len(self.radii) / 2
        return half * math.log(math.pi) - math.lgamma(half + 1) + np.log(self._thick).sum()

    @property
    def _thick(self) -> Floats:
        return np.maximum(self.radii, _FLAT * self.radii.max() + 1e-100)

    def reach(self, points: Floats) -> Floats:
        """(x − c)ᵀA(x − c) for each row."""
        scaled = (points - self.center) @ (self.axes / self._thick)
        return np.einsum("ij,ij->i", scaled, scaled)

    def filled(self, ball: Floats) -> Floats:
        """Where points of the unit ball lie in this ellipsoid."""
        return self.center + ball @ (self.axes * self.radii).T

    def share_within(self, other: "Ellipsoid", ball: Floats) -> float:
        """The chance that a point of this one lies in `other`. The smaller of the two is sampled."""
        if self.log_volume <= other.log_volume:
            return float(np.mean(other.reach(self.filled(ball)) <= 1))
        overlap = float(np.mean(self.reach(other.filled(ball)) <= 1))
        return overlap * math.exp(other.log_volume - self.log_volume)


def unit_ball(count: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Points spread evenly in it."""
    sphere = rng.normal(size=(count, dimensions + 2))
    return sphere[:, :dimensions] / np.linalg.norm(sphere, axis=1, keepdims=True)


def cluster(points: Floats) -> list[tuple[Ellipsoid, int]]:
    """Up to eight clusters, each with its number of points.

    A cloud is split for as long as the parts explain it better, by the Bayesian information criterion.
    """
    return _split(points, Ellipsoid.fit(points), _MOST_SPLITS)


def _split(points: Floats, whole: Ellipsoid, splits: int) -> list[tuple[Ellipsoid, int]]:
    count, dimensions = points.shape
    least = 4 * (dimensions + 1)
    if not splits or count < 2 * least or not whole.radii.any():
        return [(whole, count)]
    penalty = (dimensions + 1) * (dimensions + 2) / 4 * math.log(count)
    lowest, best = count * whole.log_volume - penalty, None
    for side in _divisions(points, whole):
        if least <= side.sum() <= count - least:
            parts = [(part, Ellipsoid.fit(part)) for part in (points[side], points[~side])]
            cost = sum(len(p) * (fit.log_volume - math.log(len(p) / count)) for p, fit in parts)
            if cost < lowest:
                lowest, best = cost, parts
    if best is None:
        return [(whole, count)]
    return [each for part, fit in best for each in _split(part, fit, splits - 1)]


def _divisions(points: Floats, whole: Ellipsoid) -> Iterator[Bools]:
    """Two means, from the ends of the longest axis; and a dense core apart from its halo."""
    offsets = points - whole.center
    side = offsets @ whole.axes[:, -1] > 0
    for _ in range(3):
        if 0 < side.sum() < len(side):
            one, other = side @ offsets / side.sum(), ~side @ offsets / (~side).sum()
            side = offsets @ (one - other) > (one @ one - other @ other) / 2
    yield side
    distances = Ellipsoid(np.median(points, axis=0), whole.axes, whole.radii).reach(points)
    yield distances < np.median(distances)
