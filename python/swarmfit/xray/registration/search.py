"""The search: swarms on coarse images, then fewer and fewer poses on finer ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.swarm import Swarm
from swarmfit.xray.registration.cost import Cost, PyramidLevel
from swarmfit.xray.registration.newton import (
    half_pixel_moves,
    hessian_axes,
    refine,
    whitened_basis,
)
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Step

Progress: TypeAlias = Callable[[Step], object]

# Each finds poses that the other misses.
_CAPTURE = (
    PyramidLevel(24, soft_tissue=0.7, floor=0.02, metric="gradient-orientation"),
    PyramidLevel(32, soft_tissue=0.5, floor=0.02, emphasis=0.5),
)
_SMALL_BONE = PyramidLevel(40, soft_tissue=0.0, floor=0.05, emphasis=0.6)
_MIDDLE = PyramidLevel(64, soft_tissue=0.0, floor=0.1, emphasis=0.7)
JUDGING = PyramidLevel(128, soft_tissue=0.0, floor=0.2, emphasis=0.9)
FINEST = PyramidLevel(256, soft_tissue=0.0, floor=0.2, emphasis=0.9, least_pixel=0.25)

BASIN = 2.0
"""Poses whose reprojections lie within this many of the judging level's pixels count as one."""
RIVAL = 0.85
"""A pose with this share of the best score fits about as well."""
_CLOSE = 0.7
_SIDE_PEAK = 1.3
"""Where side peaks lie, in lengths from the peak to its foot."""


@dataclass
class Search:
    """The steps of which every kind of registration is made. Each returns poses, the best first."""

    problem: Problem
    strategy: Strategy
    rng: np.random.Generator
    progress: Progress | None
    history: list[Step] = field(default_factory=list)
    evaluations: int = 0

    def global_search(self, effort: int) -> Floats:
        """Independent swarms over the whole range."""
        found = []
        for level in _CAPTURE if effort == 1 else (*_CAPTURE, _SMALL_BONE):
            cost = Cost(self.problem, level)
            count = 12 * effort
            moves = np.broadcast_to(np.diag(self.problem.limits), (count, 6, 6))
            poses = self.swarms(
                cost, np.zeros((count, 6)), moves, particles=80 * effort, iterations=12
            )
            found.append(
                self.distinct(self.refine(cost, poses, 4), cost.pixel / 2)[: 4 + 2 * effort]
            )
        ranks = np.concatenate([np.arange(len(poses)) for poses in found])
        by_rank = np.concatenate(found)[np.argsort(ranks, kind="stable")]
        # A faint bone can be lost on coarse images though the start is near it.
        return self.distinct(np.r_[by_rank[:3], np.zeros((1, 6)), by_rank[3:]], cost.pixel / 2)

    def bone_search(self, poses: Floats, effort: int) -> Floats:
        """Climbs from each pose, and sends swarms around the first few.

        Soft tissue has moved, so bone fits some way off; and a spine fits at each vertebra.
        """
        cost = Cost(self.problem, _MIDDLE, near=poses, margin=12)
        around = self.explore(
            cost, poses[: 4 * effort], pixels=6, particles=60 * effort, iterations=8
        )
        return self.distinct(self.refine(cost, np.r_[poses, around], 5), 1.5 * cost.pixel)

    def nearby(self) -> Floats:
        """The best fit near the start."""
        start = np.zeros((1, 6))
        cost = Cost(self.problem, _MIDDLE, near=start, margin=8)
        around = self.explore(cost, start, pixels=3, particles=40, iterations=6)
        poses = self.distinct(self.refine(cost, np.r_[start, around], 5), cost.pixel)
        cost = Cost(self.problem, JUDGING, near=poses)
        return self.distinct(self.refine(cost, poses, 6), BASIN * cost.pixel)

    def rank(self, poses: Floats) -> Floats:
        """The peaks above the poses, at the level where they are judged."""
        cost = Cost(self.problem, JUDGING, near=poses, margin=8)
        poses = self.refine(cost, poses, 5)
        # The best may be a side peak, and a close second may still be on the slope of the best.
        axes = _SIDE_PEAK * hessian_axes(cost, poses[0])
        limits = self.problem.limits
        beside = self.refine(cost, (poses[0] + np.r_[axes, -axes]).clip(-limits, limits), 2)
        poses = np.r_[poses, beside]
        scores = cost(poses)
        poses, scores = poses[np.argsort(-scores, kind="stable")], -np.sort(-scores)
        close = scores >= _CLOSE * scores[0]
        climbed = self.refine(cost, self.distinct(poses[close], cost.pixel / 2)[:5], 10)
        return self.distinct(np.r_[climbed, poses[~close]], cost.pixel / 2)[:8]

    def finish(self, poses: Floats) -> tuple[Cost, Floats, Floats]:
        """The finest level, which decides among close contenders; one pose for each basin; and
        each one's score as a share of the first's."""
        judging = Cost(self.problem, JUDGING, near=poses)
        shares = judging(poses)
        shares /= shares.max() + 1e-30
        close = shares >= min(RIVAL, shares.max())
        finest = Cost(self.problem, FINEST, near=poses[close])
        climbed, scores = self.polish(finest, poses[close])
        poses = np.r_[climbed, poses[~close]]
        shares = np.r_[scores / (scores[0] + 1e-30), shares[~close]]
        order = np.argsort(-shares, kind="stable")
        kept = order[self._apart(poses[order], BASIN * judging.pixel)]
        return finest, poses[kept], shares[kept]

    def polish(self, cost: Cost, poses: Floats) -> tuple[Floats, Floats]:
        """The very tops of the peaks, and their scores."""
        return refine(cost, self.refine(cost, poses, 4), 4, moves_at=whitened_basis)

    def explore(
        self, cost: Cost, poses: Floats, pixels: float, particles: int, iterations: int
    ) -> Floats:
        """A swarm around each pose, as far out as moves the bones' reprojections by `pixels`."""
        moves = np.array([2 * pixels * half_pixel_moves(cost, pose) for pose in poses])
        # One view leaves some moves almost unseen. Those would go far past the range.
        limits = self.problem.limits
        lengths = np.linalg.norm(moves / np.maximum(limits, 1e-9), axis=2, keepdims=True)
        return self.swarms(cost, poses, moves / np.maximum(1, 2 * lengths), particles, iterations)

    def swarms(
        self, cost: Cost, centres: Floats, moves: Floats, particles: int, iterations: int
    ) -> Floats:
        """One swarm in each box `centre ± moves`. All are scored in one batch an iteration."""
        limits = self.problem.limits
        cube = [(-1.0, 1.0)] * 6
        swarms = [
            Swarm(
                cube, strategy=self.strategy, particles=particles, maxiter=iterations, rng=self.rng
            )
            for _ in centres
        ]

        def place(index: int, points: Floats) -> Floats:
            return (centres[index] + points @ moves[index]).clip(-limits, limits)

        best = 0.0
        while asked := {
            i: place(i, swarm.ask()) for i, swarm in enumerate(swarms) if not swarm.done
        }:
            scores = cost(np.concatenate(list(asked.values())))
            self.evaluations += len(scores)
            ends = np.cumsum([len(poses) for poses in asked.values()])
            for index, part in zip(asked, np.split(scores, ends[:-1]), strict=True):
                swarms[index].tell(-part)
            best = max(best, scores.max())
            self._record("swarms", cost, best)
        return np.array([place(index, swarm.result().x) for index, swarm in enumerate(swarms)])

    def refine(self, cost: Cost, poses: Floats, steps: int) -> Floats:
        poses, scores = refine(cost, poses, steps)
        self.evaluations += 31 * steps * len(poses)
        self._record("Newton steps", cost, scores[0])
        return poses

    def distinct(self, poses: Floats, distance: float) -> Floats:
        """Drops each pose whose reprojections lie within `distance` mm of an earlier one's."""
        return poses[self._apart(poses, distance)]

    def _apart(self, poses: Floats, distance: float) -> list[int]:
        reprojections = self.problem.reprojections(poses, self.problem.points_in_view(poses[0]))
        kept = [0]
        for index in range(1, len(poses)):
            if np.linalg.norm(reprojections[kept] - reprojections[index], axis=1).min() > distance:
                kept.append(index)
        return kept

    def _record(self, method: str, cost: Cost, score: float) -> None:
        step = Step(f"{method}, {cost.pixel:.2g} mm pixels", self.evaluations, float(score))
        self.history.append(step)
        if self.progress:
            self.progress(step)
