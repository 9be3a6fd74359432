"""The global optimizer: independent swarms, which are scored in one batch for each iteration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.optimize.plan import Plan, draw_seeds
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.swarm import Swarm
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.renderers import Device


@dataclass(frozen=True)
class SwarmOptimizer:
    """`report` is given each iteration's cost, count of vectors, and best score so far."""

    strategy: Strategy
    device: Device
    rng: np.random.Generator
    report: Callable[[Cost, int, float], None]

    def __call__(
        self,
        cost: Cost,
        centers: Floats,
        axes: Floats,
        particles: int,
        iterations: int,
        limits: Floats | None = None,
    ) -> Candidates:
        """One swarm around each of `centers`, in the box that the rows of ±`axes` span."""
        cube = [(-1.0, 1.0)] * len(axes)
        plan = Plan.make(cube, strategy=self.strategy, particles=particles, maxiter=iterations)
        swarms = [Swarm.planned(plan, seed) for seed in draw_seeds(self.rng, len(centers))]

        def as_vectors(owners: Floats, points: Floats) -> Floats:
            vectors = owners + points @ axes
            return vectors if limits is None else vectors.clip(-limits, limits)

        best = 0.0
        while running := [index for index, swarm in enumerate(swarms) if not swarm.done]:
            asked = [swarms[index].ask() for index in running]
            counts = [len(points) for points in asked]
            scores = cost(
                as_vectors(centers[running].repeat(counts, axis=0), np.concatenate(asked))
            )
            for index, part in zip(running, np.split(-scores, np.cumsum(counts[:-1])), strict=True):
                swarms[index].tell(part)
            best = max(best, scores.max())
            self.report(cost, len(scores), best)
        results = [swarm.result() for swarm in swarms]
        vectors = as_vectors(centers, np.array([result.x for result in results]))
        return Candidates.ranked(vectors, -np.array([result.fun for result in results]))
