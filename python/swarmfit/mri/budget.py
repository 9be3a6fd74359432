"""How long a training lasts."""

import math
import time
from dataclasses import dataclass
from typing import Self

DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class Budget:
    """Whichever ends first. An epoch is as many images through the network as there are to train on."""

    epochs: float = math.inf
    seconds: float = math.inf

    @classmethod
    def of(cls, epochs: float | None, seconds: float | None) -> Self:
        given = {
            name: value
            for name, value in (("epochs", epochs), ("seconds", seconds))
            if value is not None
        }
        for name, value in given.items():
            if not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0 and finite, not {value}")
        return cls(**given or {"seconds": DEFAULT_SECONDS})

    def times(self, factor: float) -> Self:
        return type(self)(self.epochs * factor, self.seconds * factor)

    def after(self, began: float) -> Self:
        """What is left of it since `began`, but half at least: reading must not use it all."""
        return type(self)(
            self.epochs, max(self.seconds / 2, self.seconds + began - time.monotonic())
        )
