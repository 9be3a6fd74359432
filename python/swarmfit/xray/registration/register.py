"""`register`: from a CT and X-rays to a pose and a verdict."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from swarmfit._arrays import Floats, Seed
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, STRATEGY
from swarmfit._progress import Watcher
from swarmfit.optimize.strategy import Strategy, StrategyLike
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.blas import one_blas_thread
from swarmfit.xray.registration.bone_placement import place_bones
from swarmfit.xray.registration.calibration import simplified
from swarmfit.xray.registration.fit import as_given, as_registration, merged
from swarmfit.xray.registration.groups import Start, as_groups, as_pose
from swarmfit.xray.registration.labelled import Skeleton
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.region import LABEL, Region
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.registration.settings import Flat, Settings, as_limits
from swarmfit.xray.registration.solve import solve, solve_flat, with_metric
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume


def register(
    volume: Volume,
    views: View | Iterable[View],
    *,
    start: Start = None,
    region: Region | None = None,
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
        volume: The CT. What is prepared of it serves later calls, for as long as it lives.
        views: The X-rays. Those with exact cameras share one pose, and each other one gets its own.
        start: Where the CT roughly lies in the world of the cameras: a 4×4 `world_from_ct`, an
            earlier result, or "anywhere". By default it lies at its own coordinates.
        region: The part of the CT to register, which may have moved against the rest.
        max_rotation: How far the CT may turn from its start about each axis of the first camera,
            in degrees. For a rough camera, the limits only bound the first search.
        max_translation: How far its centre may move along each, in mm.
        metric: The score that the result maximizes: "gradient-correlation", "ncc",
            "gradient-orientation" or "mutual-information".
        strategy: How the swarms move. "auto" is the one that the search was tuned with.
        search: A `Flat` search, in place of the one from coarse to fine.
        device: Where the swarms are scored: "cpu", "gpu", or "auto", which is the CPU.
        rng: A seed or generator.
        progress: Is called with a `Tick` as the search goes on.
    """
    began, listed = time.perf_counter(), as_views(views, volume.center)
    moving = MovingVolume.of(volume)
    settings = Settings(metric, strategy, device, rng, progress)
    limits = as_limits(max_rotation, max_translation)
    if search:
        if region:
            raise ValueError("a flat search takes no region")
        found = _flat(moving, listed, as_pose(start), limits, search, settings)
    elif region:
        skeleton = Skeleton(moving, region.label_map(volume), are_bones=False)
        found = place_bones(skeleton, [LABEL], listed, start, limits, limits, settings)[LABEL]
    else:
        found = place(moving, listed, start, limits, settings)
    return replace(found, seconds=time.perf_counter() - began)


@one_blas_thread()
def place(
    moving: MovingVolume,
    views: Sequence[View],
    start: Start,
    limits: dict[str, float],
    settings: Settings,
) -> Registration:
    """The whole CT, in each group of views."""
    search, center, parts = settings.new_search(), moving.volume.center, []
    groups = as_groups(moving, views, start, limits, schedule.WHOLE_CT, search)
    for group in groups:
        fit = solve(group.rounds, group.patience)
        if not fit.diagnostics.is_calibrated:
            fit = simplified(fit, group.hinted, search)
        parts.append(as_registration(with_metric(fit, settings.metric, search), center))
    order = [group.views for group in groups]
    return replace(
        as_given(merged(parts, order), views, order, center), history=tuple(search.history)
    )


def _flat(
    moving: MovingVolume,
    views: Sequence[View],
    guess: Floats,
    limits: dict[str, float],
    flat: Flat,
    settings: Settings,
) -> Registration:
    problem = Problem.rigid(moving, views, limits, guess, schedule.PAST_LIMITS, flat.resolution)
    search = settings.new_search(Strategy.taiw())
    found = as_registration(solve_flat(problem, flat, settings, search), moving.volume.center)
    return replace(found, history=tuple(search.history))
