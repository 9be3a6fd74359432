"""The settings that all registrations share."""

from dataclasses import dataclass

import numpy as np

from swarmfit._arrays import Seed
from swarmfit._defaults import RESOLUTION
from swarmfit._progress import Watcher, unwatched
from swarmfit.optimize.strategy import Strategy, StrategyLike, as_strategy
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.search import Search
from swarmfit.xray.renderers import Device, resolve_device
from swarmfit.xray.similarity import Metric, check_metric


@dataclass(frozen=True)
class Flat:
    """The TAIW paper's search, for comparisons: one swarm on one level, with no local finish.

    Attributes:
        resolution: Pixels across what the X-rays show of the CT.
    """

    particles: int = 1000
    maxiter: int = 100
    resolution: int = RESOLUTION


class Settings:
    """What lasts from one search to the next. The arguments are those of `register`."""

    def __init__(
        self,
        metric: Metric,
        strategy: StrategyLike,
        device: Device,
        rng: Seed,
        progress: Watcher | None,
    ) -> None:
        check_metric(metric)
        self.metric, self._strategy = metric, as_strategy(strategy)
        self._device = resolve_device(device)
        self._rng, self._progress = np.random.default_rng(rng), progress or unwatched

    def new_search(self, own_strategy: Strategy = schedule.STRATEGY) -> Search:
        """`own_strategy` is the one that the search was tuned with, which "auto" stands for."""
        return Search(self._strategy or own_strategy, self._device, self._rng, self._progress)


def as_limits(max_rotation: float, max_translation: float) -> dict[str, float]:
    return {"max_rotation": max_rotation, "max_translation": max_translation}
