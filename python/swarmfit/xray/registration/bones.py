"""A pose for each bone."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit._defaults import (
    MAX_BONE_ROTATION,
    MAX_BONE_TRANSLATION,
    MAX_ROTATION,
    MAX_TRANSLATION,
    METRIC,
    STRATEGY,
)
from swarmfit._progress import Watcher
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.fit import Fit, as_registration, out_of_sight
from swarmfit.xray.registration.labelled import split_bones
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import Search
from swarmfit.xray.registration.settings import Settings, as_limits
from swarmfit.xray.registration.solve import solve, with_metric
from swarmfit.xray.registration.verdict import doubt_of_level, judge
from swarmfit.xray.renderers import Device
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Labels, Volume


def register_bones(
    volume: Volume,
    label_map: Labels,
    views: View | Iterable[View],
    *,
    labels: Iterable[int],
    max_rotation: float = MAX_ROTATION,
    max_translation: float = MAX_TRANSLATION,
    max_bone_rotation: float = MAX_BONE_ROTATION,
    max_bone_translation: float = MAX_BONE_TRANSLATION,
    metric: Metric = METRIC,
    strategy: StrategyLike = STRATEGY,
    device: Device = "auto",
    rng: Seed = None,
    progress: Watcher | None = None,
) -> dict[int, Registration]:
    """Registers the whole CT, then each of `labels` by itself, from that common fit.

    A bone turns about its own centre, within `max_bone_rotation` and `max_bone_translation` of
    the common fit, or else of the nearest bone that was placed with confidence. The other
    settings are those of `register`.
    """
    began, listed = time.perf_counter(), as_views(views)
    settings = Settings(metric, strategy, rng, progress)
    points = {label: label_map.points(label) for label in labels}
    if not points:
        raise ValueError("labels is empty: name the bones to register")
    whole, centers = (
        MovingVolume(volume, device),
        {label: points[label].mean(axis=0) for label in points},
    )
    bones, rest = split_bones(whole, label_map, points)
    limits = as_limits(max_rotation, max_translation)
    problem = Problem.rigid(whole, listed, limits, margin=schedule.PAST_LIMITS)
    common = solve(problem, schedule.COMMON_FIT, settings.new_search())

    bone_limits = {
        "max_bone_rotation": max_bone_rotation,
        "max_bone_translation": max_bone_translation,
    }
    search = _BoneSearch(
        bones, centers, (rest, common.world_from_ct), listed, bone_limits, settings
    )
    fits, doubt = search.run(common.world_from_ct), doubt_of_level(common.diagnostics)
    found = {}
    for label, center in centers.items():
        if label not in fits:
            found[label] = out_of_sight(
                listed, common.world_from_ct, center, "This bone lies outside an X-ray."
            )
            continue
        found[label] = as_registration(fits[label], listed, center, began)
        if doubt and found[label].verdict == Verdict.CONFIDENT:
            found[label] = found[label].doubted(Verdict.AMBIGUOUS, doubt)
    seconds = time.perf_counter() - began
    return {label: replace(bone, seconds=seconds) for label, bone in found.items()}


@dataclass
class _BoneSearch:
    """Places bones one at a time. `rest` is the CT without them, with its pose."""

    bones: dict[int, MovingVolume]
    centers: dict[int, Floats]
    rest: tuple[MovingVolume, Floats]
    views: Sequence[View]
    limits: dict[str, float]
    settings: Settings
    fits: dict[int, Fit] = field(default_factory=dict)

    def run(self, common_pose: Floats) -> dict[int, Fit]:
        """A fit for each bone that the X-rays show."""
        searches = {label: self.settings.new_search() for label in self.bones}
        for label, search in searches.items():
            with contextlib.suppress(OutOfSightError):
                self.fits[label] = solve(self._problem(label, common_pose), schedule.BONE, search)
        for label, fit in self.fits.items():
            self.fits[label] = self._among_the_others(label, fit, searches[label])

        doubted = set(self.fits) - set(self._confident())
        while doubted:
            label, guess = self._next_to_retry(doubted, common_pose)
            doubted.remove(label)
            with contextlib.suppress(OutOfSightError):
                again = solve(self._problem(label, guess), schedule.DOUBTED_BONE, searches[label])
                again = self._among_the_others(label, again, searches[label])
                self.fits[label] = max(
                    self.fits[label], again, key=lambda fit: fit.diagnostics.score
                )

        for label, fit in self.fits.items():
            placed = self._among_the_others(label, fit, searches[label])
            self.fits[label] = with_metric(placed, self.settings.metric, searches[label])
        return self.fits

    def _problem(self, label: int, guess: Floats) -> Problem:
        return Problem.rigid(self.bones[label], self.views, self.limits, guess, self.centers[label])

    def _among_the_others(self, label: int, fit: Fit, search: Search) -> Fit:
        """Polishes the pose with the other bones in the DRR, so that their edges do not pull at it."""
        others = [
            (self.bones[other], self.fits[other].world_from_ct)
            for other in self.fits
            if other != label
        ]
        problem = fit.findings.problem.among([self.rest, *others])
        return Fit.assessed(search.repolish(fit.findings, problem), search)

    def _confident(self) -> list[int]:
        return [
            label
            for label, fit in self.fits.items()
            if judge(fit.diagnostics)[0].verdict == Verdict.CONFIDENT
        ]

    def _next_to_retry(self, doubted: set[int], common_pose: Floats) -> tuple[int, Floats]:
        """The doubted bone that is nearest to a confident one, and the pose to start it from."""
        if not (confident := self._confident()):
            return min(doubted), common_pose
        _, label, neighbour = min(
            (np.linalg.norm(self.centers[a] - self.centers[b]), a, b)
            for a in doubted
            for b in confident
        )
        return label, self.fits[neighbour].world_from_ct
