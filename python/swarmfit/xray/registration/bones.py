"""`register_bones`: a pose for each bone."""

import time
from collections.abc import Iterable
from dataclasses import replace

from swarmfit._arrays import Seed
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
from swarmfit.xray.registration.bone_placement import place_bones
from swarmfit.xray.registration.groups import Start
from swarmfit.xray.registration.labelled import Skeleton
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.registration.settings import Settings, as_limits
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Labels, Volume


def register_bones(
    volume: Volume,
    label_map: Labels,
    views: View | Iterable[View],
    *,
    labels: Iterable[int] | None = None,
    start: Start = None,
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
    """A result for each of `labels`; by default, for each vertebra that all the views show.

    The vertebrae are fitted together, each tied to its neighbours. A bone turns about its own
    centre, within `max_bone_rotation` and `max_bone_translation` of the rest of the CT, or else of
    a neighbour. The other settings are those of `register`.
    """
    began, listed = time.perf_counter(), as_views(views, volume.center)
    settings = Settings(metric, strategy, device, rng, progress)
    bone_limits = {
        "max_bone_rotation": max_bone_rotation,
        "max_bone_translation": max_bone_translation,
    }
    chosen = None if labels is None else list(dict.fromkeys(labels))
    if chosen == []:
        raise ValueError("labels is empty: name the bones to register")
    skeleton = Skeleton.of(MovingVolume.of(volume), label_map)
    if chosen is None and not skeleton.vertebrae:
        raise ValueError("no label looks like a vertebra of this CT: name the bones to register")
    limits = as_limits(max_rotation, max_translation)
    found = place_bones(skeleton, chosen, listed, start, limits, bone_limits, settings)
    seconds = time.perf_counter() - began
    return {label: replace(bone, seconds=seconds) for label, bone in found.items()}
