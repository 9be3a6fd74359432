"""A pose for each frame of a sequence."""

import time
from collections.abc import Iterable

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, STRATEGY
from swarmfit._progress import Watcher
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.fit import as_registration, out_of_sight
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.settings import Settings, as_limits
from swarmfit.xray.registration.solve import solve_whole
from swarmfit.xray.registration.verdict import doubt_of_level
from swarmfit.xray.renderers import Device
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume


class Tracker:
    """Holds the prepared CT, and the pose of the last frame that was placed."""

    def __init__(self, moving: MovingVolume, limits: dict[str, float], settings: Settings) -> None:
        self._moving, self._limits, self._settings = moving, limits, settings
        self._pose: Floats | None = None

    def update(self, frame: View | Iterable[View]) -> Registration:
        began, views, center = time.perf_counter(), as_views(frame), self._moving.volume.center
        guess = np.eye(4) if self._pose is None else self._pose
        try:
            problem = Problem.rigid(
                self._moving, views, self._limits, guess, margin=schedule.PAST_LIMITS
            )
        except OutOfSightError as error:
            return out_of_sight(views, guess, center, f"No pose was sought, since {error}.")
        plan = schedule.WHOLE_CT if self._pose is None else schedule.NEXT_FRAME
        fit = solve_whole(problem, plan, self._settings)
        found = as_registration(fit, views, center, began)
        # The limits count from this pose, so one on a wrong vertebra could lock the truth out.
        if found.verdict != Verdict.FAILED and not doubt_of_level(fit.diagnostics):
            self._pose = found.world_from_ct
        return found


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
    settings = Settings(metric, strategy, rng, progress)
    tracker = Tracker(
        MovingVolume(volume, device), as_limits(max_rotation, max_translation), settings
    )
    return [tracker.update(frame) for frame in frames]
