"""An X-ray, readied so that the kernels can score DRRs against it with sums alone."""

import functools
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats

Metric: TypeAlias = Literal[
    "gradient-correlation", "ncc", "gradient-orientation", "mutual-information"
]
PATCH = _native.PATCH
_BINS = _native.BINS
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Fixed:
    """An X-ray at one resolution. Its sides are whole patches.

    Attributes:
        image: (rows, columns).
        gradient: (2, rows, columns), along the rows and then down them.
        weight: From 0 to 1, how far each pixel is trusted.
    """

    image: Floats
    gradient: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Target:
    """The planes (weight, a, b) and settings that `score.rs` describes."""

    metric: Metric
    planes: Floats
    floor: float
    emphasis: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.planes.shape[1], self.planes.shape[2]

    @functools.cached_property
    def patches(self) -> float:
        """How many count, in all."""
        weight = self.planes[0]
        return float(weight.sum() / (weight.max() + _TINY)) / PATCH**2

    @functools.cached_property
    def native(self) -> _native.Target:
        return _native.Target(self.metric, list(self.planes), self.floor, self.emphasis)


def check_metric(metric: Metric) -> None:
    if metric not in get_args(Metric):
        raise ValueError(f"unknown metric {metric!r}: choose from {', '.join(get_args(Metric))}")


def make_target(fixed: Fixed, metric: Metric, floor: float = 0.0, emphasis: float = 0.0) -> Target:
    weight = np.pad(fixed.weight[1:-1, 1:-1].astype(float), 1)
    weight /= weight.sum() + _TINY
    planes = np.zeros((3, *weight.shape), np.float32)
    planes[0] = weight
    if metric == "gradient-correlation":
        mass = over_patches(weight) + _TINY
        centred = fixed.gradient - over_patches(weight * fixed.gradient) / mass
        variation = over_patches(weight * (centred**2).sum(axis=0))
        planes[1:] = weight * centred / np.sqrt(variation + _TINY)
    elif metric == "gradient-orientation":
        energy = (fixed.gradient**2).sum(axis=0)
        planes[1:] = fixed.gradient / np.sqrt(energy + 0.1 * np.median(energy) + _TINY)
    elif metric == "ncc":
        centred = fixed.image - (weight * fixed.image).sum()
        planes[1] = weight * centred / np.sqrt((weight * centred**2).sum() + _TINY)
    elif weight.any():
        edges = np.quantile(fixed.image[weight > 0], np.arange(1, _BINS) / _BINS)
        planes[1] = np.searchsorted(edges, fixed.image)
    return Target(metric, planes, floor, emphasis)


def block_sums(planes: Floats, side: int) -> Floats:
    """Sums over squares of `side` pixels, in the last two axes."""
    *others, rows, columns = planes.shape
    down = planes.reshape(*others, rows // side, side, columns).sum(axis=-2)
    return down.reshape(*others, rows // side, columns // side, side) @ np.ones(side, planes.dtype)


def over_patches(planes: Floats) -> Floats:
    """For each pixel, the sum over its patch."""
    return block_sums(planes, PATCH).repeat(PATCH, axis=-2).repeat(PATCH, axis=-1)
