"""The order of a search's steps, and its result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import Strategy, StrategyLike, as_strategy
from swarmfit.xray.geometry import facing, transform_points
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.pose import PoseSpace
from swarmfit.xray.registration.result import Registration, RunnerUp, Verdict
from swarmfit.xray.registration.search import FINEST, Progress, Search
from swarmfit.xray.registration.stage import Problem, Stage, level_for
from swarmfit.xray.registration.verdict import Evidence
from swarmfit.xray.similarity import Metric, check_metric
from swarmfit.xray.view import View

_CONTENDERS = 5
# From benches/test_tuning.py. Brief swarms need a positive β, unlike the paper's long ones.
_TUNED = Strategy.taiw(1.77, 16.5)


@dataclass(frozen=True)
class Flat:
    """The TAIW paper's search, for comparisons: one swarm on one level, with no local finish.

    Attributes:
        resolution: Pixels across what the X-rays show of the CT.
    """

    particles: int = 1000
    maxiter: int = 100
    resolution: int = 64


def make_problem(
    anatomy: Anatomy,
    views: list[View],
    start: Floats,
    max_rotation: float,
    max_translation: float,
    pivot: Floats | None = None,
) -> Problem:
    center = anatomy.volume.center
    first = facing(views[0].camera.matrix, start[:3] @ [*center, 1])
    return Problem(
        anatomy,
        views,
        PoseSpace.around(
            start, center if pivot is None else pivot, first, max_rotation, max_translation
        ),
    )


@dataclass(frozen=True)
class Attempt:
    """A search, and what it has found."""

    search: Search
    evidence: Evidence

    @property
    def world_from_ct(self) -> Floats:
        return self.search.problem.space.world_from_ct(self.evidence.poses[:1])[0]

    def among(self, surroundings: Sequence[tuple[Anatomy, Floats]]) -> "Attempt":
        """Moves the pose with other bones in the DRR, whose edges would else pull at it."""
        poses, scores = self.evidence.poses, self.evidence.scores
        stage = Stage(
            self.search.problem, FINEST, near=poses[:1], margin=8, surroundings=surroundings
        )
        poses = np.r_[self.search.polish(stage, poses[:1])[0], poses[1:]]
        return Attempt(self.search, Evidence.gather(stage, poses, scores / (scores[0] + 1e-30)))


class Registrar:
    """The settings that last from one problem to the next."""

    def __init__(
        self, metric: Metric, strategy: StrategyLike, rng: Seed, progress: Progress | None
    ) -> None:
        check_metric(metric)
        self._metric, self._strategy, self._progress = metric, as_strategy(strategy), progress
        self._rng = np.random.default_rng(rng)
        self._since = time.perf_counter()

    def solve(self, problem: Problem) -> Registration:
        return self.conclude(self.attempt(problem))

    def attempt(
        self,
        problem: Problem,
        efforts: Sequence[int] = (1, 2, 3),
        score_nearby: float | None = None,
    ) -> Attempt:
        """Searches the whole range, and again with more effort while in doubt.

        A fit near the start ends the search at once, if it reaches `score_nearby`.
        """
        search = self._search(problem)
        best: Floats = np.empty((0, 6))
        if score_nearby is not None:
            evidence = self._finish(search, search.nearby())
            if evidence.verdict()[0] != Verdict.FAILED and evidence.scores[0] >= score_nearby:
                return Attempt(search, evidence)
            best = evidence.poses[:1]
        for effort in efforts:
            settled = search.settle_on_bone(search.capture(effort), effort)
            contenders = np.r_[best, settled[: _CONTENDERS + effort - 1]]
            evidence = self._finish(search, search.contest(contenders))
            best = evidence.poses[:3]
            if evidence.is_confident or not evidence.patches:
                break
        return Attempt(search, evidence)

    def flat(self, problem: Problem, flat: Flat) -> Registration:
        search = self._search(problem, auto=Strategy.taiw())
        stage = Stage(problem, level_for(self._metric, flat.resolution))
        whole = np.diag(problem.space.limits)[None]
        pose = search.swarms(stage, np.zeros((1, 6)), whole, flat.particles, flat.maxiter)
        # The pose is judged by the peak that it lies on, or beside.
        unrecorded = self._search(problem)
        evidence = self._finish(unrecorded, unrecorded.contest(pose))
        poses = np.r_[pose, evidence.poses[1:]]
        shadows = problem.shadows(
            np.r_[pose, evidence.poses[:1]], problem.landmarks_in_view(pose[0])
        )
        spread = float(np.hypot(evidence.spread, np.linalg.norm(shadows[1] - shadows[0])))
        return self._result(search, replace(evidence, poses=poses, spread=spread))

    def _search(self, problem: Problem, auto: Strategy = _TUNED) -> Search:
        return Search(problem, self._strategy or auto, self._rng, self._progress)

    def _finish(self, search: Search, poses: Floats) -> Evidence:
        return Evidence.gather(*search.finish(poses))

    def conclude(self, attempt: Attempt) -> Registration:
        """Another metric only moves the pose: it finds the place, and tells a wrong one, less well."""
        search, evidence = attempt.search, attempt.evidence
        if self._metric != FINEST.metric and evidence.patches:
            stage = Stage(search.problem, level_for(self._metric, 128), near=evidence.poses[:1])
            moved = search.climb(stage, evidence.poses[:1], 12)
            evidence = replace(evidence, poses=np.r_[moved, evidence.poses[1:]])
        return self._result(search, evidence)

    def _result(self, search: Search, evidence: Evidence) -> Registration:
        problem = search.problem
        world_from_ct = problem.space.world_from_ct(evidence.poses)
        bones = transform_points(world_from_ct, problem.landmarks_in_view(evidence.poses[0]))
        distances = np.linalg.norm(bones - bones[0], axis=2).mean(axis=1)
        poses = [
            RunnerUp(*each)
            for each in zip(
                world_from_ct, evidence.scores.tolist(), distances.tolist(), strict=True
            )
        ]
        since, self._since = self._since, time.perf_counter()
        return Registration(
            world_from_ct[0],
            tuple(view.camera.moved(world_from_ct[0]) for view in problem.views),
            *evidence.verdict(),
            poses[0].score,
            tuple(poses[1:]),
            evidence.uncertainty,
            evidence.polarities,
            tuple(search.history),
            self._since - since,
        )
