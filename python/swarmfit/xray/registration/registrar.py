"""The order of a search's steps, and its result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import Strategy, StrategyLike, as_strategy
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.cost import Cost, level_for
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Registration, RunnerUp, Verdict
from swarmfit.xray.registration.search import FINEST, Progress, Search
from swarmfit.xray.registration.verdict import FitDiagnostics
from swarmfit.xray.similarity import Metric, check_metric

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


@dataclass(frozen=True)
class Attempt:
    """A search, and what it has found."""

    search: Search
    diagnostics: FitDiagnostics

    @property
    def world_from_ct(self) -> Floats:
        return self.search.problem.world_from_ct(self.diagnostics.poses[:1])[0]

    def among(self, surroundings: Sequence[tuple[MovingVolume, Floats]]) -> "Attempt":
        """Moves the pose with other bones in the DRR, whose edges would else pull at it."""
        poses, scores = self.diagnostics.poses, self.diagnostics.scores
        cost = Cost(
            self.search.problem, FINEST, near=poses[:1], margin=8, surroundings=surroundings
        )
        poses = np.r_[self.search.polish(cost, poses[:1])[0], poses[1:]]
        return Attempt(
            self.search, FitDiagnostics.gather(cost, poses, scores / (scores[0] + 1e-30))
        )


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
            diagnostics = self._finish(search, search.nearby())
            if diagnostics.verdict()[0] != Verdict.FAILED and diagnostics.scores[0] >= score_nearby:
                return Attempt(search, diagnostics)
            best = diagnostics.poses[:1]
        for effort in efforts:
            settled = search.bone_search(search.global_search(effort), effort)
            contenders = np.r_[best, settled[: _CONTENDERS + effort - 1]]
            diagnostics = self._finish(search, search.rank(contenders))
            best = diagnostics.poses[:3]
            if diagnostics.is_confident or not diagnostics.patches:
                break
        return Attempt(search, diagnostics)

    def flat(self, problem: Problem, flat: Flat) -> Registration:
        search = self._search(problem, auto=Strategy.taiw())
        cost = Cost(problem, level_for(self._metric, flat.resolution))
        whole = np.diag(problem.limits)[None]
        pose = search.swarms(cost, np.zeros((1, 6)), whole, flat.particles, flat.maxiter)
        # The pose is judged by the peak that it lies on, or beside.
        unrecorded = self._search(problem)
        diagnostics = self._finish(unrecorded, unrecorded.rank(pose))
        poses = np.r_[pose, diagnostics.poses[1:]]
        reprojections = problem.reprojections(
            np.r_[pose, diagnostics.poses[:1]], problem.points_in_view(pose[0])
        )
        spread = float(
            np.hypot(diagnostics.spread, np.linalg.norm(reprojections[1] - reprojections[0]))
        )
        return self._result(search, replace(diagnostics, poses=poses, spread=spread))

    def _search(self, problem: Problem, auto: Strategy = _TUNED) -> Search:
        return Search(problem, self._strategy or auto, self._rng, self._progress)

    def _finish(self, search: Search, poses: Floats) -> FitDiagnostics:
        return FitDiagnostics.gather(*search.finish(poses))

    def conclude(self, attempt: Attempt) -> Registration:
        """Another metric only moves the pose: it finds the place, and tells a wrong one, less well."""
        search, diagnostics = attempt.search, attempt.diagnostics
        if self._metric != FINEST.metric and diagnostics.patches:
            cost = Cost(search.problem, level_for(self._metric, 128), near=diagnostics.poses[:1])
            moved = search.refine(cost, diagnostics.poses[:1], 12)
            diagnostics = replace(diagnostics, poses=np.r_[moved, diagnostics.poses[1:]])
        return self._result(search, diagnostics)

    def _result(self, search: Search, diagnostics: FitDiagnostics) -> Registration:
        problem = search.problem
        world_from_ct = problem.world_from_ct(diagnostics.poses)
        bones = transform_points(world_from_ct, problem.points_in_view(diagnostics.poses[0]))
        distances = np.linalg.norm(bones - bones[0], axis=2).mean(axis=1)
        poses = [
            RunnerUp(*each)
            for each in zip(
                world_from_ct, diagnostics.scores.tolist(), distances.tolist(), strict=True
            )
        ]
        since, self._since = self._since, time.perf_counter()
        return Registration(
            world_from_ct[0],
            tuple(view.camera.moved(world_from_ct[0]) for view in problem.views),
            *diagnostics.verdict(),
            poses[0].score,
            tuple(poses[1:]),
            diagnostics.uncertainty,
            diagnostics.polarities,
            tuple(search.history),
            self._since - since,
        )
