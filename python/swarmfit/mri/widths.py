"""Choosing each layer's width under a budget."""

import bisect
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.mri.network import Architecture
from swarmfit.optimize.swarm import Swarm

_LEAST_SIZE, _SIZE_STEP, _SCALES = 32, 8, 4096
_PARTICLES, _MOST_ITERATIONS = 8, 40


@dataclass(frozen=True)
class Limits:
    """At most `values`, and at most `work` on images of `size`."""

    original: Architecture
    values: float
    work: float
    size: int

    @classmethod
    def of(cls, original: Architecture, size: int, shrink: float, speedup: float) -> Self:
        """The images get smaller if evenly narrowed layers would not be fast enough."""
        limits = cls(original, original.values / shrink, np.inf, size)
        even, work = limits.widest(np.zeros(len(original.widths))), original.work(size) / speedup
        if even.values > limits.values:
            raise ValueError(f"no network is {shrink:g} times smaller: lower shrink")
        for smaller in range(size, min(size, _LEAST_SIZE) - 1, -_SIZE_STEP):
            if even.work(smaller) <= work:
                return cls(original, limits.values, work, smaller)
        raise ValueError(
            f"no network of this size is {speedup:g} times faster: lower speedup, or raise shrink"
        )

    def widest(self, logs: Floats) -> Architecture:
        """The widest within the limits whose layers keep shares in the proportions exp(`logs`)."""
        full = np.array(self.original.widths)

        def scaled(step: int) -> Architecture:
            widths = np.rint(full * np.exp(logs - logs.min()) * step / _SCALES).clip(1, full)
            return dataclasses.replace(self.original, widths=tuple(widths.astype(int).tolist()))

        def is_over(step: int) -> bool:
            return (shape := scaled(step)).values > self.values or shape.work(self.size) > self.work

        return scaled(max(0, bisect.bisect(range(_SCALES + 1), False, key=is_over) - 1))


def search_widths(
    limits: Limits,
    loss: Callable[[Architecture], float],
    goes_on: Callable[[], bool],
    rng: np.random.Generator,
) -> Architecture:
    """A swarm over the layers' proportions, from even ones. Every point of it is within the limits."""
    layers = len(limits.original.widths)
    swarm = Swarm(
        [(-0.7, 0.7)] * layers,
        x0=np.zeros(layers),
        strategy="constriction",
        particles=_PARTICLES,
        maxiter=_MOST_ITERATIONS,
        rng=rng,
    )
    while not swarm.done and goes_on():
        swarm.tell([loss(limits.widest(logs)) for logs in swarm.ask()])
    return limits.widest(swarm.result().x)
