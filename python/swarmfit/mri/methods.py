"""The ways to train. Each works in rounds, after which the network holds its best weights so far."""

import math
from typing import Any, NamedTuple

from swarmfit.mri.trainer import Trainer
from swarmfit.nn import WeightSwarm, recompute_statistics
from swarmfit.optimize.strategy import Linear

_FEWEST_ROUNDS, _MOST_STEPS = 10, 100
# Training images from which batch norm's statistics are recomputed: in a swarm's step, and at the end.
_FEW, _MANY = 128, 1024
_WORSE = 1.25


class Round(NamedTuple):
    """NaN where a method has no such figure."""

    training_loss: float = math.nan
    diversity: float = math.nan


class Adam:
    swarm: WeightSwarm | None = None

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self._seed = trainer, int(trainer.rng.integers(2**63))
        in_epoch = len(trainer.train) / trainer.batch
        self._steps = math.ceil(
            min(in_epoch, in_epoch * trainer.budget.epochs / _FEWEST_ROUNDS, _MOST_STEPS)
        )

    def round(self) -> Round:
        return self._descend(until=1)

    def finish(self) -> None:
        self._renew_statistics(_MANY)

    def _descend(self, until: float) -> Round:
        loss = self.trainer.descend(self._steps, until)
        self._renew_statistics(_FEW // 2)
        return Round(loss)

    def _renew_statistics(self, images: int) -> None:
        """Running statistics lag behind the weights, and are of augmented images."""
        pixels = self.trainer.sample(images)
        recompute_statistics(self.trainer.network, lambda: self.trainer.logits(pixels))

    def _new_swarm(self, spread: float) -> WeightSwarm:
        recipe = self.trainer.recipe
        return WeightSwarm(
            self.trainer.network,
            particles=recipe.particles,
            strategy=recipe.swarm,
            spread=spread,
            rng=self._seed,
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "trainer": self.trainer.state_dict(),
            "swarm": self.swarm and self.swarm.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        if state["swarm"]:
            self.swarm = self._new_swarm(0)
            self.swarm.load_state_dict(state["swarm"])


class Pso(Adam):
    """The paper's: no gradients, and the cross-entropy on the validation set as the score."""

    def round(self) -> Round:
        trainer = self.trainer
        self.swarm = self.swarm or self._new_swarm(0.1)
        pixels = trainer.sample(_FEW)
        self.swarm.step(
            lambda: trainer.validate()[0],
            statistics=lambda: trainer.logits(pixels),
            progress=trainer.share,
        )
        trainer.images += trainer.recipe.particles * (len(pixels) + len(trainer.validation))
        return Round(diversity=self.swarm.diversity)

    def finish(self) -> None:
        """The best weights keep the statistics that they were scored with."""


class Hybrid(Adam):
    """Adam, and then a swarm whose particles each take Adam steps between its moves.

    A swarm shares the steps out, so it begins only when the share `alone` of the budget is spent.
    """

    def __init__(self, trainer: Trainer, alone: float = 0.7) -> None:
        super().__init__(trainer)
        self._alone = alone

    def round(self) -> Round:
        trainer = self.trainer
        if trainer.share < self._alone or not trainer.images:
            return self._descend(until=self._alone)
        self.swarm = self.swarm or self._new_swarm(0)
        if trainer.recipe.swarm.cognitive == Linear.constant(0):
            # Else an early lucky score would go on pulling the swarm back.
            self.swarm.best_values.fill_(math.inf)
        pixels, losses = trainer.sample(_FEW // 2), []
        self.swarm.step(
            lambda: trainer.validate()[0],
            statistics=lambda: trainer.logits(pixels),
            train=lambda: losses.append(trainer.descend(math.ceil(self._steps / 4))),
            progress=(trainer.share - self._alone) / (1 - self._alone),
        )
        return Round(losses[0], self.swarm.diversity)

    def finish(self) -> None:
        """The mean of the particles' bests, unless they lie too far apart for that."""
        if not self.swarm:
            return super().finish()
        self.swarm.assign(self.swarm.bests.mean(dim=0))
        super().finish()
        if not self.trainer.validate()[0] < _WORSE * self.swarm.best_value:
            self.swarm.assign(self.swarm.bests[self.swarm.best_values.argmin()])
            super().finish()
        return None


METHODS = {"adam": Adam, "pso": Pso, "hybrid": Hybrid}
