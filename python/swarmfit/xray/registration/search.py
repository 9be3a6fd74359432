"""The search: swarms on coarse images, then fewer and fewer poses on finer ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.optimize.strategy import Strategy
from swarmfit.optimize.swarm import Swarm
from swarmfit.xray.registration.refine import (
    half_pixel_moves,
    moves_to_the_foot,
    refine,
    round_moves,
)
from swarmfit.xray.registration.result import Step
from swarmfit.xray.registration.stage import Level, Problem, Stage

Progress: TypeAlias = Callable[[Step], object]

# Each finds poses that the other misses.
_CAPTURE = (
    Level(24, soft_tissue=0.7, floor=0.02, metric="gradient-orientation"),
    Level(32, soft_tissue=0.5, floor=0.02, emphasis=0.5),
)
_SMALL_BONE = Level(40, soft_tissue=0.0, floor=0.05, emphasis=0.6)
_MIDDLE = Level(64, soft_tissue=0.0, floor=0.1, emphasis=0.7)
JUDGING = Level(128, soft_tissue=0.0, floor=0.2, emphasis=0.9)
FINEST = Level(256, soft_tissue=0.0, floor=0.2, emphasis=0.9, least_pixel=0.25)

BASIN = 2.0
"""Poses whose shadows lie within this many of the judging level's pixels count as one."""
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

    def capture(self, effort: int) -> Floats:
        """Independent swarms over the whole range."""
        found = []
        for level in _CAPTURE if effort == 1 else (*_CAPTURE, _SMALL_BONE):
            stage = Stage(self.problem, level)
            count = 12 * effort
            moves = np.broadcast_to(np.diag(self.problem.space.limits), (count, 6, 6))
            poses = self.swarms(
                stage, np.zeros((count, 6)), moves, particles=80 * effort, iterations=12
            )
            found.append(
                self.distinct(self.climb(stage, poses, 4), stage.pixel / 2)[: 4 + 2 * effort]
            )
        ranks = np.concatenate([np.arange(len(poses)) for poses in found])
        by_rank = np.concatenate(found)[np.argsort(ranks, kind="stable")]
        # A faint bone can be lost on coarse images though the start is near it.
        return self.distinct(np.r_[by_rank[:3], np.zeros((1, 6)), by_rank[3:]], stage.pixel / 2)

    def settle_on_bone(self, poses: Floats, effort: int) -> Floats:
        """Climbs from each pose, and sends swarms around the first few.

        Soft tissue has moved, so bone fits some way off; and a spine fits at each vertebra.
        """
        stage = Stage(self.problem, _MIDDLE, near=poses, margin=12)
        around = self.explore(
            stage, poses[: 4 * effort], pixels=6, particles=60 * effort, iterations=8
        )
        return self.distinct(self.climb(stage, np.r_[poses, around], 5), 1.5 * stage.pixel)

    def nearby(self) -> Floats:
        """The best fit near the start."""
        start = np.zeros((1, 6))
        stage = Stage(self.problem, _MIDDLE, near=start, margin=8)
        around = self.explore(stage, start, pixels=3, particles=40, iterations=6)
        poses = self.distinct(self.climb(stage, np.r_[start, around], 5), stage.pixel)
        stage = Stage(self.problem, JUDGING, near=poses)
        return self.distinct(self.climb(stage, poses, 6), BASIN * stage.pixel)

    def contest(self, poses: Floats) -> Floats:
        """The peaks above the poses, at the level where they are judged."""
        stage = Stage(self.problem, JUDGING, near=poses, margin=8)
        poses = self.climb(stage, poses, 5)
        # The best may be a side peak, and a close second may still be on the slope of the best.
        axes = _SIDE_PEAK * moves_to_the_foot(stage, poses[0])
        limits = self.problem.space.limits
        beside = self.climb(stage, (poses[0] + np.r_[axes, -axes]).clip(-limits, limits), 2)
        poses = np.r_[poses, beside]
        scores = stage(poses)
        poses, scores = poses[np.argsort(-scores, kind="stable")], -np.sort(-scores)
        close = scores >= _CLOSE * scores[0]
        climbed = self.climb(stage, self.distinct(poses[close], stage.pixel / 2)[:5], 10)
        return self.distinct(np.r_[climbed, poses[~close]], stage.pixel / 2)[:8]

    def finish(self, poses: Floats) -> tuple[Stage, Floats, Floats]:
        """The finest level, which decides among close contenders; one pose for each basin; and
        each one's score as a share of the first's."""
        judging = Stage(self.problem, JUDGING, near=poses)
        shares = judging(poses)
        shares /= shares.max() + 1e-30
        close = shares >= min(RIVAL, shares.max())
        finest = Stage(self.problem, FINEST, near=poses[close])
        climbed, scores = self.polish(finest, poses[close])
        poses = np.r_[climbed, poses[~close]]
        shares = np.r_[scores / (scores[0] + 1e-30), shares[~close]]
        order = np.argsort(-shares, kind="stable")
        kept = order[self._apart(poses[order], BASIN * judging.pixel)]
        return finest, poses[kept], shares[kept]

    def polish(self, stage: Stage, poses: Floats) -> tuple[Floats, Floats]:
        """The very tops of the peaks, and their scores."""
        return refine(stage, self.climb(stage, poses, 4), 4, moves_at=round_moves)

    def explore(
        self, stage: Stage, poses: Floats, pixels: float, particles: int, iterations: int
    ) -> Floats:
        """A swarm around each pose, as far out as moves the bones' shadows by `pixels`."""
        moves = np.array([2 * pixels * half_pixel_moves(stage, pose) for pose in poses])
        # One view leaves some moves almost unseen. Those would go far past the range.
        limits = self.problem.space.limits
        lengths = np.linalg.norm(moves / np.maximum(limits, 1e-9), axis=2, keepdims=True)
        return self.swarms(stage, poses, moves / np.maximum(1, 2 * lengths), particles, iterations)

    def swarms(
        self, stage: Stage, centres: Floats, moves: Floats, particles: int, iterations: int
    ) -> Floats:
        """One swarm in each box `centre ± moves`. All are scored in one batch an iteration."""
        limits = self.problem.space.limits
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
            scores = stage(np.concatenate(list(asked.values())))
            ends = np.cumsum([len(poses) for poses in asked.values()])
            for index, part in zip(asked, np.split(scores, ends[:-1]), strict=True):
                swarms[index].tell(-part)
            best = max(best, scores.max())
            self._record("swarms", stage, best)
        return np.array([place(index, swarm.result().x) for index, swarm in enumerate(swarms)])

    def climb(self, stage: Stage, poses: Floats, steps: int) -> Floats:
        poses, scores = refine(stage, poses, steps)
        self._record("Newton steps", stage, scores[0])
        return poses

    def distinct(self, poses: Floats, distance: float) -> Floats:
        """Drops each pose whose shadows lie within `distance` mm of an earlier one's."""
        return poses[self._apart(poses, distance)]

    def _apart(self, poses: Floats, distance: float) -> list[int]:
        shadows = self.problem.shadows(poses, self.problem.landmarks_in_view(poses[0]))
        kept = [0]
        for index in range(1, len(poses)):
            if np.linalg.norm(shadows[kept] - shadows[index], axis=1).min() > distance:
                kept.append(index)
        return kept

    def _record(self, method: str, stage: Stage, score: float) -> None:
        step = Step(
            f"{method}, {stage.pixel:.2g} mm pixels", self.problem.evaluations, float(score)
        )
        self.history.append(step)
        if self.progress:
            self.progress(step)
