"""A pose for each frame of a sequence."""

from collections.abc import Iterable

import numpy as np

from swarmfit._arrays import Floats, Seed
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.registrar import Registrar
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import Progress
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume

# A frame that scores below this share of the last confident one may have slipped by a vertebra.
_KEPT_SCORE = 0.85


def track(
    volume: Volume,
    frames: Iterable[View | Iterable[View]],
    *,
    max_rotation: float = 20,
    max_translation: float = 50,
    metric: Metric = "gradient-correlation",
    strategy: StrategyLike = "auto",
    device: Device = "auto",
    rng: Seed = None,
    progress: Progress | None = None,
) -> list[Registration]:
    """Registers each frame, starting from the last that fitted well. A failed frame stops nothing.

    Each frame is a view, or several taken together. Frames are read one at a time, so they may
    come from a generator. The settings are those of `register`; the limits hold from frame to frame.
    """
    registrar, moving = Registrar(metric, strategy, rng, progress), MovingVolume(volume, device)
    results: list[Registration] = []
    start: Floats = np.eye(4)
    sure_score = None
    for frame in frames:
        problem = Problem.rigid(moving, as_views(frame), start, max_rotation, max_translation)
        if sure_score is None:
            found = registrar.solve(problem)
        else:
            found = registrar.conclude(registrar.attempt(problem, [1], _KEPT_SCORE * sure_score))
        if found.verdict == Verdict.CONFIDENT:
            sure_score = found.score
        if (
            sure_score
            and found.verdict != Verdict.FAILED
            and found.score >= _KEPT_SCORE * sure_score
        ):
            start = found.world_from_ct
        results.append(found)
    return results
