"""The order of a search's steps, and its result."""

import time
from dataclasses import dataclass, replace

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import Strategy, as_strategy
from swarmfit.xray.geometry import facing, transform_points
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.pose import PoseSpace
from swarmfit.xray.registration.result import Registration, RunnerUp, Verdict
from swarmfit.xray.registration.search import FINEST, Progress, Search
from swarmfit.xray.registration.stage import Problem, Stage, level_for
from swarmfit.xray.registration.verdict import Evidence
from swarmfit.xray.similarity import Metric, check_metric
from swarmfit.xray.view import View

_EFFORTS = (1, 2, 3)
_CONTENDERS = 5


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


class Registrar:
    """The settings that last from one problem to the next."""

    def __init__(
        self, metric: Metric, strategy: Strategy | str, rng: Seed, progress: Progress | None
    ) -> None:
        check_metric(metric)
        self._metric, self._strategy, self._progress = metric, as_strategy(strategy), progress
        self._rng = np.random.default_rng(rng)
        self._since = time.perf_counter()

    def solve(self, problem: Problem, score_nearby: float | None = None) -> Registration:
        """Searches the whole range, and again with more effort while in doubt.

        A confident fit near the start ends the search at once, if it reaches `score_nearby`.
        """
        search = self._search(problem)
        best = np.empty((0, 6))
        if score_nearby is not None:
            evidence = self._finish(search, search.nearby())
            if evidence.verdict()[0] == Verdict.CONFIDENT and evidence.scores[0] >= score_nearby:
                return self._conclude(search, evidence)
            best = evidence.poses[:1]
        for effort in _EFFORTS:
            settled = search.settle_on_bone(search.capture(effort), effort)
            evidence = self._finish(
                search, search.contest(np.r_[best, settled[: _CONTENDERS + effort - 1]])
            )
            best = evidence.poses[:3]
            if evidence.verdict()[0] == Verdict.CONFIDENT or not evidence.patches:
                break
        return self._conclude(search, evidence)

    def flat(self, problem: Problem, flat: Flat) -> Registration:
        search = self._search(problem)
        stage = Stage(problem, level_for(self._metric, flat.resolution))
        whole = np.diag(problem.space.limits)[None]
        pose = search.swarms(stage, np.zeros((1, 6)), whole, flat.particles, flat.maxiter)
        # The pose is judged by the peak that it lies on, or beside.
        evidence = self._finish(self._search(problem), self._search(problem).contest(pose))
        poses = np.r_[pose, evidence.poses[1:]]
        shadows = problem.shadows(
            np.r_[pose, evidence.poses[:1]], problem.landmarks_in_view(pose[0])
        )
        spread = float(np.hypot(evidence.spread, np.linalg.norm(shadows[1] - shadows[0])))
        return self._result(search, replace(evidence, poses=poses, spread=spread))

    def _search(self, problem: Problem) -> Search:
        return Search(problem, self._strategy, self._rng, self._progress)

    def _finish(self, search: Search, poses: Floats) -> Evidence:
        return Evidence.gather(*search.finish(poses))

    def _conclude(self, search: Search, evidence: Evidence) -> Registration:
        """Another metric only moves the pose: it finds the place, and tells a wrong one, less well."""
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
