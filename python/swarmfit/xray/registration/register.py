"""`register`: from a CT and X-rays to a pose and a verdict."""

import time
from collections.abc import Iterable

from swarmfit._arrays import Seed
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, STRATEGY
from swarmfit._progress import Watcher
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.fit import as_registration
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.registration.settings import Flat, Settings, as_limits
from swarmfit.xray.registration.solve import solve_flat, solve_whole
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume


def register(
    volume: Volume,
    views: View | Iterable[View],
    *,
    max_rotation: float = MAX_ROTATION,
    max_translation: float = MAX_TRANSLATION,
    metric: Metric = METRIC,
    strategy: StrategyLike = STRATEGY,
    search: Flat | None = None,
    device: Device = "auto",
    rng: Seed = None,
    progress: Watcher | None = None,
) -> Registration:
    """Finds where a CT lies in one or more X-rays.

    Args:
        volume: The CT.
        views: The X-rays, with cameras that are roughly right, and exactly right among themselves.
        max_rotation: How far the CT may turn about each axis of the first camera, in degrees.
        max_translation: How far its centre may move along each, in mm.
        metric: The score that the result maximizes: "gradient-correlation", "ncc",
            "gradient-orientation" or "mutual-information".
        strategy: How the swarms move. "auto" is the one that the search was tuned with.
        search: A `Flat` search, in place of the one from coarse to fine.
        device: Where the swarms are scored: "cpu", "gpu", or "auto", which is the CPU.
        rng: A seed or generator.
        progress: Is called with a `Tick` as the search goes on.
    """
    began, listed = time.perf_counter(), as_views(views)
    settings = Settings(metric, strategy, rng, progress)
    limits = as_limits(max_rotation, max_translation)
    problem = Problem.rigid(
        MovingVolume(volume, device),
        listed,
        limits,
        margin=schedule.PAST_LIMITS,
        side=search.resolution if search else 0,
    )
    fit = (
        solve_flat(problem, search, settings)
        if search
        else solve_whole(problem, schedule.WHOLE_CT, settings)
    )
    return as_registration(fit, listed, volume.center, began)
