"""`register`: from a CT and X-rays to a pose and a verdict."""

from collections.abc import Iterable

import numpy as np

from swarmfit._arrays import Seed
from swarmfit.optimize.strategy import StrategyLike
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.registrar import Flat, Registrar
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.registration.search import Progress
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View, as_views
from swarmfit.xray.volume import Volume


def register(
    volume: Volume,
    views: View | Iterable[View],
    *,
    max_rotation: float = 20,
    max_translation: float = 50,
    metric: Metric = "gradient-correlation",
    strategy: StrategyLike = "auto",
    search: Flat | None = None,
    device: Device = "auto",
    rng: Seed = None,
    progress: Progress | None = None,
) -> Registration:
    """Finds where a CT lies in one or more X-rays.

    Args:
        volume: The CT.
        views: The X-rays, with cameras that are roughly right, and exactly right among themselves.
        max_rotation: How far the CT may turn about each axis of the first camera, in degrees.
        max_translation: How far its centre may move along each, in mm.
        metric: The score that the result maximizes: "gradient-correlation", "ncc",
            "gradient-orientation" or "mutual-information".
        strategy: The swarms'. "auto" has an adaptive inertia that was tuned on registration.
        search: A `Flat` search, in place of the one from coarse to fine.
        device: "cpu", "gpu", or "auto" for a hardware GPU if there is one.
        rng: A seed or generator.
        progress: Is called with each `Step` of the search.
    """
    registrar = Registrar(metric, strategy, rng, progress)
    problem = Problem.rigid(
        MovingVolume(volume, device), as_views(views), np.eye(4), max_rotation, max_translation
    )
    return registrar.flat(problem, search) if search else registrar.solve(problem)
