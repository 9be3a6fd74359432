"""Runs schedules, and gathers the peaks that a pose is to be judged against."""

from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._progress import Tick, Watcher
from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.gauss_newton import gauss_newton
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Step
from swarmfit.xray.registration.schedule import Plan, Schedule, Stage
from swarmfit.xray.registration.starts import Starts
from swarmfit.xray.registration.swarms import SwarmOptimizer


@dataclass(frozen=True, eq=False)
class Findings:
    """All that the assessment reads. Scores are those of the ranking level.

    Attributes:
        polished_in: The problem in which the best peak was placed. It has the same vectors.
        vector: The pose to return. It lies within the limits.
        peaks: The distinct peaks of the score, whatever the limits.
        view_peaks: If there are several views, the same for each alone.
        mirror_scores: For each view, the best score of the patient's mirror image. May be empty.
    """

    problem: Problem
    polished_in: Problem
    vector: Floats
    peaks: Candidates
    view_peaks: tuple[Candidates, ...] = ()
    mirror_scores: tuple[float, ...] = ()


class Search:
    """One registration's optimizers, and the record of their work."""

    def __init__(self, strategy: Strategy, rng: np.random.Generator, progress: Watcher) -> None:
        self.history: list[Step] = []
        self._progress = progress
        self._swarms = SwarmOptimizer(strategy, rng, self._record_swarms)
        self._evaluations = 0
        self._tick = Tick("", 0, 1)

    def find(self, problem: Problem, stages: Schedule, starts: Floats, title: str) -> Findings:
        """The peaks that a schedule finds, and the best pose within the limits."""
        coarser = tuple(stage for stage in stages if stage.level != schedule.FINEST)
        ranked = self._run(problem, coarser, starts, title)
        polished_in = problem.without_skin_line(ranked.vectors[0])
        peaks = self._polish(polished_in, stages[len(coarser) :], ranked)
        peaks = peaks.distinct(problem, Cost(problem, schedule.RANKING).pixel, len(peaks.scores))
        return Findings(problem, polished_in, self._within_limits(polished_in, peaks), peaks)

    def cross_check(self, findings: Findings, plan: Plan) -> Findings:
        """Adds what each view finds by itself, and how well a mirrored patient fits it."""
        problem, best = findings.problem, findings.peaks.vectors[:1]
        alone = [problem.of_view(view) for view in range(len(problem.images))]
        view_peaks = tuple(
            self._run(each, plan.single_view, best, "each view alone")
            for each in (alone if len(alone) > 1 and plan.single_view else ())
        )
        mirror_scores = tuple(
            self._run(each.mirrored(best[0]), plan.mirror, each.guess, "mirror image").scores[0]
            for each in (alone if plan.mirror else ())
        )
        return replace(findings, view_peaks=view_peaks, mirror_scores=mirror_scores)

    def repolish(self, findings: Findings, problem: Problem) -> Findings:
        """Moves the best peak to its top in a `problem` that has the same vectors."""
        vectors, scores = findings.peaks
        top = self._ascend(problem, schedule.POLISH, vectors[:1]).vectors
        peaks = Candidates(np.r_[top, vectors[1:]], scores)
        return replace(
            findings, polished_in=problem, vector=self._within_limits(problem, peaks), peaks=peaks
        )

    def swarm(self, problem: Problem, starts: Starts, best: Floats, title: str) -> Floats:
        """The best vector of some swarms, with no local finish."""
        self._tick = Tick(title, 0, 1)
        return starts(problem, best, self._swarms).vectors[0]

    def _run(self, problem: Problem, stages: Schedule, starts: Floats, title: str) -> Candidates:
        """Each of `starts` also goes straight to the ranking level, and what has been ranked skips
        coarser stages: a faint bone's peak may not exist on their levels."""
        ranked = coarse = starts
        for done, stage in enumerate(stages):
            self._tick = Tick(title, done, len(stages))
            is_ranking = stage.level == schedule.RANKING
            handed = np.r_[ranked, coarse] if is_ranking else coarse
            best = coarse if len(coarse) and not is_ranking else ranked
            added = [propose(problem, best, self._swarms).vectors for propose in stage.starts]
            found = self._ascend(problem, stage, np.concatenate([handed, *added]))
            ranked, coarse = (found.vectors, starts[:0]) if is_ranking else (ranked, found.vectors)
        self._progress(self._tick._replace(done=len(stages)))
        return found

    def _ascend(
        self, problem: Problem, stage: Stage, vectors: Floats, limits: Floats | None = None
    ) -> Candidates:
        cost = Cost(problem, stage.level)
        if limits is None:
            limits = problem.limits + problem.parameterization.slack
        found, renderings = gauss_newton(cost, vectors, stage.iterations, stage.tolerance, limits)
        self._record("Gauss–Newton", cost, renderings, found.scores[0])
        return found.distinct(problem, cost.pixel / 2, stage.keep)

    def _polish(self, problem: Problem, stages: Schedule, ranked: Candidates) -> Candidates:
        """The finest level decides among the peaks that are close to the best."""
        vectors, scores = ranked
        is_close = scores >= schedule.POLISHED_SHARE * scores[0]
        polished = self._run(problem, stages, vectors[is_close], "finest level")
        rescaled = scores[0] * (polished.scores / (polished.scores[0] + 1e-30))
        return Candidates.ranked(
            np.r_[polished.vectors, vectors[~is_close]], np.r_[rescaled, scores[~is_close]]
        )

    def _within_limits(self, problem: Problem, peaks: Candidates) -> Floats:
        if (np.abs(peaks.vectors[0]) <= problem.limits).all():
            return peaks.vectors[0]
        vectors = peaks.vectors
        for stage in schedule.WITHIN_LIMITS:
            vectors = self._ascend(problem, stage, vectors, problem.limits).vectors
        return vectors[0]

    def _record_swarms(self, cost: Cost, evaluations: int, score: float) -> None:
        self._record("swarms", cost, evaluations, score)

    def _record(self, method: str, cost: Cost, evaluations: int, score: float) -> None:
        self._evaluations += evaluations
        stage = f"{method}, {cost.pixel:.2g} mm pixels"
        self.history.append(Step(stage, self._evaluations, float(score)))
        self._progress(self._tick._replace(note=f"{stage}: best score {score:.3f}"))
