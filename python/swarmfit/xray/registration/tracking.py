"""A pose for each frame of a sequence."""

from collections.abc import Iterable

import numpy as np

from swarmfit._arrays import Seed
from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration.anatomy import Anatomy
from swarmfit.xray.registration.registrar import Registrar, make_problem
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import Progress
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume

# A frame that scores below this share of the last good one may have slipped by a vertebra.
_KEPT_SCORE = 0.85


def track(
    volume: Volume,
    frames: Iterable[View | Iterable[View]],
    *,
    max_rotation: float = 20,
    max_translation: float = 50,
    metric: Metric = "gradient-correlation",
    strategy: Strategy | str = "taiw",
    device: Device = "auto",
    rng: Seed = None,
    progress: Progress | None = None,
) -> list[Registration]:
    """Registers each frame, starting from the last confident one. A failed frame stops nothing.

    Each frame is a view, or several taken together. Frames are read one at a time, so they may
    come from a generator. The settings are those of `register`; the limits hold from frame to frame.
    """
    registrar, anatomy = Registrar(metric, strategy, rng, progress), Anatomy(volume, device)
    results, anchor = [], None
    for frame in frames:
        start = np.eye(4) if anchor is None else anchor.world_from_ct
        problem = make_problem(anatomy, as_views(frame), start, max_rotation, max_translation)
        found = registrar.solve(
            problem, score_nearby=None if anchor is None else _KEPT_SCORE * anchor.score
        )
        if found.verdict == Verdict.CONFIDENT:
            anchor = found
        results.append(found)
    return results
