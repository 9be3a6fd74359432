"""The settings of a training."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from swarmfit.optimize.plan import as_count
from swarmfit.optimize.strategy import Strategy

Method: TypeAlias = Literal["hybrid", "adam", "pso"]
PAPER_SWARM = Strategy(0.5, cognitive=1.0, social=1.0, draws="dimension")
HYBRID_SWARM = Strategy(0.0, cognitive=0.0, social=2.0, draws="dimension", topology="centroid")


@dataclass(frozen=True)
class Recipe:
    """The defaults are tuned for the best result in a few minutes on a CPU.

    Attributes:
        size: The side of the network's input, in pixels.
        width: The channels of the first convolution. Each later one has twice as many.
        one_cycle: Whether the learning rate rises and then falls to 0, or is constant.
        weight_decay: AdamW's, on all weights.
        l2: The factor of the convolutions' squared weights in the loss.
        smoothing: Of the labels.
        jitter: Shifts, zooms and gammas, besides the paper's turns of ±15° and flips; 0 for none.
        strategy: The swarm's. By default the paper's for "pso", and a pull to the centroid for "hybrid".
    """

    method: Method = "hybrid"
    size: int = 64
    width: int = 16
    batch_norm: bool = True
    learning_rate: float = 8e-3
    one_cycle: bool = True
    batch: int = 32
    weight_decay: float = 0.2
    l2: float = 0.0
    smoothing: float = 0.1
    jitter: float = 0.5
    particles: int = 3
    strategy: Strategy | None = None

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise ValueError(
                f"unknown method {self.method!r}: choose from {', '.join(get_args(Method))}"
            )
        for name, least in (("batch", 2), ("particles", 1), ("width", 1)):
            object.__setattr__(self, name, as_count(name, getattr(self, name), least))
        for name in ("learning_rate", "weight_decay", "l2", "smoothing", "jitter"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be 0 or more, and finite, not {value}")

    @property
    def swarm(self) -> Strategy:
        return self.strategy or (PAPER_SWARM if self.method == "pso" else HYBRID_SWARM)


_NAMED = {
    "tuned": Recipe(),
    "paper": Recipe("pso", 224, 32, True, 1e-4, False, 32, 0.0, 1e-3, 0.0, 0.0, 5),
}


def as_recipe(recipe: Recipe | str, **changes: Any) -> Recipe:
    """With each change that is not None."""
    if not isinstance(recipe, Recipe):
        if recipe not in _NAMED:
            raise ValueError(f"unknown recipe {recipe!r}: choose from {', '.join(_NAMED)}")
        recipe = _NAMED[recipe]
    return dataclasses.replace(recipe, **{k: v for k, v in changes.items() if v is not None})
