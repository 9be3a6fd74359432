"""A pose for each frame of a sequence."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, STRATEGY
from swarmfit._progress import Watcher
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.camera import Camera
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.fit import as_registration, out_of_sight
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.register import place
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.settings import Settings, as_limits
from swarmfit.xray.registration.solve import solve, with_metric
from swarmfit.xray.registration.verdict import is_at_its_level
from swarmfit.xray.renderers import Device
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views, cameras_of
from swarmfit.xray.volume import Volume


class Tracker:
    """Holds the prepared CT, and the pose of the last frame that was placed."""

    def __init__(self, moving: MovingVolume, limits: dict[str, float], settings: Settings) -> None:
        self._moving, self._limits, self._settings = moving, limits, settings
        self._pose: Floats | None = None
        # For each view that is not exact: the camera that it was given, and the one that was found.
        self._calibrations: dict[int, tuple[Camera | None, Camera]] = {}

    def update(self, frame: View | Iterable[View]) -> Registration:
        began, given = time.perf_counter(), as_views(frame, self._moving.volume.center)
        views = [self._calibrated(*each) for each in enumerate(given)]
        found = self._follow(views) if all(view.exact for view in views) else self._calibrate(given)
        return replace(found, seconds=time.perf_counter() - began)

    def _calibrate(self, views: Sequence[View]) -> Registration:
        """A camera that is found is taken to stand still, until another one is given."""
        start = self._pose if any(view.camera for view in views) else None
        found = place(self._moving, views, start, self._limits, self._settings)
        if found.verdict == Verdict.CONFIDENT:
            self._pose, ct_from_world = found.world_from_ct, np.linalg.inv(found.world_from_ct)
            self._calibrations = {
                index: (view.camera, camera.moved(ct_from_world))
                for index, (view, camera) in enumerate(zip(views, found.cameras, strict=True))
                if not view.exact
            }
        return found

    def _calibrated(self, index: int, view: View) -> View:
        if index not in self._calibrations:
            return view
        given, found = self._calibrations[index]
        has_moved = view.camera and not (given and np.array_equal(given.matrix, view.camera.matrix))
        return (
            view
            if has_moved or found.shape != view.image.shape
            else View(view.image, found, view.mask)
        )

    def _follow(self, views: Sequence[View]) -> Registration:
        guess, center = np.eye(4) if self._pose is None else self._pose, self._moving.volume.center
        try:
            problem = Problem.rigid(self._moving, views, self._limits, guess, schedule.PAST_LIMITS)
        except OutOfSightError as error:
            return out_of_sight(
                cameras_of(views), guess, center, f"No pose was sought, since {error}."
            )
        plan = schedule.WHOLE_CT if self._pose is None else schedule.NEXT_FRAME
        search = self._settings.new_search()
        fit = with_metric(
            solve(search.rounds(problem, plan), plan.patience), self._settings.metric, search
        )
        found = as_registration(fit, center)
        # The limits count from this pose, so one on a wrong vertebra could lock the truth out.
        if found.verdict != Verdict.FAILED and is_at_its_level(fit.diagnostics.peak):
            self._pose = found.world_from_ct
        return replace(found, history=tuple(search.history))


def track(
    volume: Volume,
    frames: Iterable[View | Iterable[View]],
    *,
    max_rotation: float = MAX_ROTATION,
    max_translation: float = MAX_TRANSLATION,
    metric: Metric = METRIC,
    strategy: StrategyLike = STRATEGY,
    device: Device = "auto",
    rng: Seed = None,
    progress: Watcher | None = None,
) -> list[Registration]:
    """Registers each frame, starting from the last that was placed. A failed frame stops nothing.

    Each frame is a view, or several taken together. Frames are read one at a time, so they may
    come from a generator. The settings are those of `register`; the limits hold from frame to frame.
    """
    settings = Settings(metric, strategy, device, rng, progress)
    tracker = Tracker(MovingVolume.of(volume), as_limits(max_rotation, max_translation), settings)
    return [tracker.update(frame) for frame in frames]
