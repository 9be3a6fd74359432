"""Runs schedules, and gathers the peaks that a pose is to be judged against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._progress import Tick, Watcher
from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.gauss_newton import gauss_newton
from swarmfit.xray.registration.parameterization import Rigid
from swarmfit.xray.registration.plan import Plan, Schedule, Stage
from swarmfit.xray.registration.problem import P, Problem
from swarmfit.xray.registration.result import Step
from swarmfit.xray.registration.starts import Starts
from swarmfit.xray.registration.swarms import SwarmOptimizer
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric

# The peaks that one round hands to the next: the best, and the rivals that it must still beat.
CARRIED_PEAKS = 4


@dataclass(frozen=True, eq=False)
class Findings(Generic[P]):
    """All that the assessment reads. Scores are those of the ranking level.

    Attributes:
        polished_in: The problem in which the best peak was placed. It has the same vectors.
        vector: The pose to return. It lies within the limits.
        peaks: The distinct peaks of the score, whatever the limits.
        view_peaks: If there are several views, the same for each alone.
        mirror_scores: For each view, the best score of the patient's mirror image. May be empty.
    """

    problem: Problem[P]
    polished_in: Problem[P]
    vector: Floats
    peaks: Candidates
    view_peaks: tuple[Candidates, ...] = ()
    mirror_scores: tuple[float, ...] = ()


class Search:
    """One registration's optimizers, and the record of their work."""

    def __init__(
        self, strategy: Strategy, device: Device, rng: np.random.Generator, progress: Watcher
    ) -> None:
        self.history: list[Step] = []
        self.rng, self._progress = rng, progress
        self._swarms = SwarmOptimizer(strategy, device, rng, self._record_swarms)
        self._evaluations = 0
        self._tick = Tick("", 0, 1)

    def rounds(self, problem: Problem[Rigid], plan: Plan) -> Iterator[Findings[Rigid]]:
        starts = problem.guess
        for number, stages in enumerate(plan.rounds, 1):
            findings = self.cross_check(self.find(problem, stages, starts, f"round {number}"), plan)
            yield findings
            found = (findings.peaks, *findings.view_peaks)
            starts = np.concatenate([peaks.vectors[:CARRIED_PEAKS] for peaks in found])

    def find(
        self, problem: Problem[P], stages: Schedule, starts: Floats, title: str
    ) -> Findings[P]:
        """The peaks that a schedule finds, and the best pose within the limits."""
        coarser = tuple(stage for stage in stages if stage.level != schedule.FINEST)
        ranked = self.run(problem, coarser, starts, title)
        polished_in = problem.without_skin_line(ranked.vectors[0])
        peaks = self._polish(polished_in, stages[len(coarser) :], ranked)
        peaks = peaks.distinct(problem, Cost(problem, schedule.RANKING).pixel, len(peaks.scores))
        return Findings(problem, polished_in, self._within_limits(polished_in, peaks), peaks)

    def cross_check(self, findings: Findings[Any], plan: Plan) -> Findings[Any]:
        """Adds what each view finds by itself, and how well a mirrored patient fits it."""
        problem, best = findings.problem, findings.peaks.vectors[:1]
        alone = (
            [problem.of_view(view) for view in range(len(problem.images))]
            if len(problem.images) > 1
            else [problem]
        )
        view_peaks = tuple(
            self.run(each, plan.single_view, best, "each view alone")
            for each in (alone if len(alone) > 1 and plan.single_view else ())
        )
        mirror_scores = tuple(
            self.run(each.mirrored(best[0]), plan.mirror, each.guess, "mirror image").scores[0]
            for each in (alone if plan.mirror else ())
        )
        return replace(findings, view_peaks=view_peaks, mirror_scores=mirror_scores)

    def tell(self, title: str, done: int, total: int) -> None:
        self._tick = Tick(title, done, total)
        self._progress(self._tick)

    def by_metric(
        self, problem: Problem[Any], vector: Floats, metric: Metric, part: int | None = None
    ) -> Floats:
        """A batch of the one motion, in the CT's coordinates, to the nearest peak of another metric."""
        held = problem.held_at(vector, schedule.METRIC_LIMITS, part)
        return held.world_from_ct(
            self.swarm(held, schedule.last_swarm(metric), held.guess, metric)[None]
        )

    def swarm(self, problem: Problem[Any], starts: Starts, best: Floats, title: str) -> Floats:
        """The best vector of some swarms, with no local finish."""
        self._tick = Tick(title, 0, 1)
        return starts(problem, best, self._swarms).vectors[0]

    def run(
        self, problem: Problem[Any], stages: Schedule, starts: Floats, title: str
    ) -> Candidates:
        """Each of `starts` also goes straight to the ranking level, and what has been ranked skips
        coarser stages: a faint bone's peak may not exist on their levels."""
        ranked = coarse = starts
        for done, stage in enumerate(stages):
            self._tick = Tick(title, done, len(stages))
            is_ranking = stage.level == schedule.RANKING
            handed = np.r_[ranked, coarse] if is_ranking else coarse
            best = coarse if len(coarse) and not is_ranking else ranked
            added = [propose(problem, best, self._swarms).vectors for propose in stage.starts]
            found = self.ascend(problem, stage, np.concatenate([handed, *added]))
            ranked, coarse = (found.vectors, starts[:0]) if is_ranking else (ranked, found.vectors)
        self._progress(self._tick._replace(done=len(stages)))
        return found

    def ascend(
        self, problem: Problem[Any], stage: Stage, vectors: Floats, limits: Floats | None = None
    ) -> Candidates:
        cost = Cost(problem, stage.level)
        if limits is None:
            limits = problem.limits + problem.parameterization.slack
        found, renderings = gauss_newton(cost, vectors, stage.iterations, stage.tolerance, limits)
        self._record("Gauss–Newton", cost, renderings, found.scores[0])
        return found.distinct(problem, cost.pixel / 2, stage.keep)

    def _polish(self, problem: Problem[Any], stages: Schedule, ranked: Candidates) -> Candidates:
        """The finest level decides among the peaks that are close to the best."""
        vectors, scores = ranked
        is_close = scores >= min(scores[0], schedule.POLISHED_SHARE * scores[0])
        polished = self.run(problem, stages, vectors[is_close], "finest level")
        behind = (polished.scores[0] - polished.scores) / (abs(polished.scores[0]) + 1e-30)
        rescaled = scores[0] - abs(scores[0]) * behind
        return Candidates.ranked(
            np.r_[polished.vectors, vectors[~is_close]], np.r_[rescaled, scores[~is_close]]
        )

    def _within_limits(self, problem: Problem[Any], peaks: Candidates) -> Floats:
        if (np.abs(peaks.vectors[0]) <= problem.limits).all():
            return peaks.vectors[0]
        vectors = peaks.vectors
        for stage in schedule.WITHIN_LIMITS:
            vectors = self.ascend(problem, stage, vectors, problem.limits).vectors
        return vectors[0]

    def _record_swarms(self, cost: Cost, evaluations: int, score: float) -> None:
        self._record("swarms", cost, evaluations, score)

    def _record(self, method: str, cost: Cost, evaluations: int, score: float) -> None:
        self._evaluations += evaluations
        stage = f"{method}, {cost.pixel:.2g} mm pixels"
        self.history.append(Step(stage, self._evaluations, float(score)))
        self._progress(self._tick._replace(note=f"{stage}: best score {score:.3f}"))
