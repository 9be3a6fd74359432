"""A split folder, on which networks are trained and then scored."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from swarmfit._arrays import Ints
from swarmfit._progress import Tick, Watcher
from swarmfit.mri.budget import Budget
from swarmfit.mri.data import Data
from swarmfit.mri.evaluation import scores_of
from swarmfit.mri.folders import Part
from swarmfit.mri.methods import Adam
from swarmfit.mri.model import Model
from swarmfit.mri.network import Network
from swarmfit.mri.recipes import Recipe
from swarmfit.mri.report import Report
from swarmfit.mri.trainer import Examples, Trainer


@dataclass(frozen=True, eq=False)
class Session:
    """`inherited` has the roles of a model that the network comes from."""

    data: Data
    parts: Ints
    inherited: dict[int, int]
    device: torch.device
    rng: np.random.Generator
    progress: Watcher

    def trainer(self, network: Network, recipe: Recipe, budget: Budget) -> Trainer:
        train, validation = (
            Examples.of(self.data, self.parts, part, self.device)
            for part in (Part.TRAIN, Part.VALIDATION)
        )
        return Trainer(network, train, validation, recipe, budget, self.rng)

    def fit(self, method: Adam, after_round: Callable[[], object] = lambda: None) -> None:
        trainer = method.trainer
        while trainer.share < 1 or not trainer.curves:
            trainer.record(**method.round()._asdict())
            after_round()
            note = f"validation accuracy {trainer.curves[-1]['validation_accuracy']:.1%}"
            self.progress(Tick("training", min(1, trainer.share), 1, note))
        method.finish()
        trainer.record(math.nan, math.nan)
        if not all(each.isfinite().all() for each in trainer.network.state_dict().values()):
            raise ValueError("the weights overflowed: lower the learning rate, or the inertia")

    def conclude(self, trainer: Trainer, began: float, settings: dict[str, Any]) -> Model:
        """The one time that the test images are looked at."""
        roles = dict(self.inherited)
        for fingerprint, part in zip(
            self.data.fingerprints.tolist(), self.parts.tolist(), strict=True
        ):
            if part != Part.UNASSIGNED:
                roles[fingerprint] = min(part, roles.get(fingerprint, part))
        network = trainer.network.cpu().eval()
        model = Model(network, self.data.listing.classes, self.data.preprocessing, roles)
        costs = {
            "seconds": time.monotonic() - began,
            "epochs": trainer.epochs,
            "memory_mb": round(trainer.peak_memory / 2**20),
        }
        model.report = Report(
            scores_of(model, self.data, self.parts == Part.TEST),
            self.data.describe(self.parts),
            costs | model.costs(),
            settings | {"device": self.device.type},
            trainer.curves,
        )
        return model
