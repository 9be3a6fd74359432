"""Gradient steps and validation. The test images never get here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import psutil
import torch
from torch.nn import functional

from swarmfit._arrays import Ints
from swarmfit.mri.augmentation import Changes
from swarmfit.mri.budget import Budget
from swarmfit.mri.data import Data
from swarmfit.mri.devices import mixed_precision
from swarmfit.mri.folders import Part
from swarmfit.mri.network import CONVOLUTIONS, Network, logits_of
from swarmfit.mri.recipes import Recipe
from swarmfit.mri.report import Point
from swarmfit.nn.batch_norm import evaluating

_WARM_UP = 0.15


@dataclass(frozen=True, eq=False)
class Examples:
    pixels: torch.Tensor
    labels: torch.Tensor

    @classmethod
    def of(cls, data: Data, parts: Ints, part: Part, device: torch.device) -> Self:
        chosen = parts == part
        labels = torch.from_numpy(data.listing.labels[chosen]).long()
        return cls(data.pixels[chosen].to(device), labels.to(device))

    def __len__(self) -> int:
        return len(self.labels)


class Teacher(NamedTuple):
    """A network whose answers take the labels' place, and the training images at its own size."""

    network: Network
    pixels: torch.Tensor


class Trainer:
    """A network, its optimizer, and how much of the budget is spent."""

    def __init__(
        self,
        network: Network,
        train: Examples,
        validation: Examples,
        recipe: Recipe,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self.device = train.pixels.device
        self.network, self.train, self.validation = network.to(self.device), train, validation
        self.recipe, self.budget, self.rng = recipe, budget, rng
        self.batch = min(recipe.batch, len(train))
        self.teacher: Teacher | None = None
        self.after_step: Callable[[], object] = lambda: None
        self.images = self.peak_memory = 0
        self.curves: list[dict[str, float]] = []
        self._order = torch.empty(0, dtype=torch.long)
        filters = {network.weight(n) for n in range(CONVOLUTIONS)}
        groups: list[dict[str, Any]] = [
            {"params": [each for each in network.parameters() if (each in filters) == is_filter]}
            for is_filter in (True, False)
        ]
        # The gradient of l2·w² is Adam's own weight decay, doubled.
        if recipe.l2:
            groups[0] |= {"weight_decay": 2 * recipe.l2, "decoupled_weight_decay": False}
        self._adam = torch.optim.Adam(
            groups,
            betas=(0.9, 0.99 if recipe.one_cycle else 0.999),
            weight_decay=recipe.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
        )
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def epochs(self) -> float:
        return self.images / len(self.train)

    @property
    def share(self) -> float:
        """Of the budget that is spent."""
        return max(self.epochs / self.budget.epochs, self.seconds / self.budget.seconds)

    def descend(self, steps: int, until: float = 1.0) -> float:
        """Adam steps, while less than the share `until` is spent. Returns their mean loss."""
        self.network.train()
        losses: list[torch.Tensor] = []
        while len(losses) < steps and (self.share < until or not self.images):
            cycle = min(0.01 + self.share / _WARM_UP, max(0.01, 1 - self.share) / (1 - _WARM_UP), 1)
            for group in self._adam.param_groups:
                group["lr"] = self.recipe.learning_rate * (cycle if self.recipe.one_cycle else 1)
            losses.append(self._step(is_measured=not losses))
        return torch.stack(losses).mean().item() if losses else float("nan")

    def _step(self, is_measured: bool) -> torch.Tensor:
        if len(self._order) < self.batch:
            self._order = torch.from_numpy(self.rng.permutation(len(self.train)))
        chosen, self._order = self._order[: self.batch], self._order[self.batch :]
        change = Changes(self.batch, self.recipe.jitter, self.rng)
        images, wanted = change(self.train.pixels[chosen]), self.train.labels[chosen]
        if self.teacher:
            theirs = change(self.teacher.pixels[chosen])
            with torch.no_grad(), mixed_precision(self.device):
                wanted = self.teacher.network(theirs).float().softmax(dim=1)
        with torch.enable_grad():
            with mixed_precision(self.device):
                logits = self.network(images).float()
            loss = functional.cross_entropy(logits, wanted, label_smoothing=self.recipe.smoothing)
            if is_measured:
                self._measure_memory()
            loss.backward()
        self._adam.step()
        self._adam.zero_grad()
        self.after_step()
        self.images += self.batch
        return loss.detach()

    def _measure_memory(self) -> None:
        self.peak_memory = max(self.peak_memory, psutil.Process().memory_info().rss)

    def sample(self, count: int) -> torch.Tensor:
        """The pixels of some training images."""
        return self.train.pixels[torch.from_numpy(self.rng.permutation(len(self.train))[:count])]

    def logits(self, pixels: torch.Tensor) -> torch.Tensor:
        with mixed_precision(self.device):
            return logits_of(self.network, pixels)

    def validate(self) -> tuple[float, float]:
        """The loss and the accuracy."""
        with evaluating(self.network):
            logits, labels = self.logits(self.validation.pixels), self.validation.labels
        self._measure_memory()
        is_right = logits.argmax(dim=1) == labels
        return functional.cross_entropy(logits, labels).item(), is_right.float().mean().item()

    def record(self, training_loss: float, diversity: float) -> None:
        point = Point(self.epochs, self.seconds, training_loss, *self.validate(), diversity)
        self.curves.append(point._asdict())

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "adam": self._adam.state_dict(),
            "rng": self.rng.bit_generator.state,
            "order": self._order,
            "curves": self.curves,
            "counts": (self.images, self.peak_memory, self.seconds),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._adam.load_state_dict(state["adam"])
        self.rng.bit_generator.state, self._order = state["rng"], state["order"]
        self.images, self.peak_memory, seconds = state["counts"]
        self.curves, self._began = state["curves"], time.monotonic() - seconds
