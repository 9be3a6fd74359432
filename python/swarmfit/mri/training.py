"""`train`: from a folder to a model."""

import copy
import dataclasses
import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np

from swarmfit._arrays import Seed
from swarmfit._output import Pacer, PathLike
from swarmfit._progress import Watcher, unwatched
from swarmfit.mri import checkpoint as checkpoints
from swarmfit.mri.budget import Budget
from swarmfit.mri.data import Data, Split
from swarmfit.mri.devices import choose_device
from swarmfit.mri.groups import Groups
from swarmfit.mri.images import Preprocessing
from swarmfit.mri.methods import METHODS
from swarmfit.mri.model import Model
from swarmfit.mri.network import Architecture, Network
from swarmfit.mri.recipes import Method, Recipe, as_recipe
from swarmfit.mri.session import Session
from swarmfit.optimize.plan import draw_seeds
from swarmfit.optimize.strategy import StrategyLike, as_strategy


def train(
    folder: PathLike,
    *,
    method: Method | None = None,
    seconds: float | None = None,
    epochs: float | None = None,
    recipe: Recipe | str = "tuned",
    size: int | None = None,
    width: int | None = None,
    batch_norm: bool | None = None,
    learning_rate: float | None = None,
    particles: int | None = None,
    strategy: StrategyLike | None = None,
    split: Split = "grouped",
    groups: Groups | None = None,
    start: Model | None = None,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    rng: Seed = None,
    progress: Watcher = unwatched,
) -> Model:
    """Trains a classifier on a folder of class folders, or of train and test folders that hold them.

    Args:
        method: "hybrid", "adam" or "pso".
        seconds: The budget, reading included. It is 60 unless this or `epochs` is given.
        epochs: A budget with which one seed gives the same model each time.
        recipe: "tuned", "paper" or a `Recipe`. It gives `method`, and each setting from `size` to
            `strategy`, that is None.
        split: "grouped" keeps twins and siblings on one side. "paper" does not, and so leaks.
        groups: Each file's patient or other group, as a table or a mapping, in place of its name.
        start: A model to go on from, with its size and widths. Its images keep their sides.
        checkpoint: A file that the training is saved to as it goes, and resumed from if it exists.
        device: "auto" takes CUDA or MPS where present, else "cpu".
        rng: The seed of the split, the weights and the batches.
        progress: Is called with a `Tick` after each round.
    """
    began, budget, where = time.monotonic(), Budget.of(epochs, seconds), choose_device(device)
    if start and not (size is width is batch_norm is None):
        raise ValueError("size, width and batch_norm are those of start: leave them out")
    recipe = as_recipe(
        recipe,
        method=method,
        size=start.preprocessing.size if start else size,
        width=start.network.architecture.widths[0] if start else width,
        batch_norm=start.network.architecture.batch_norm if start else batch_norm,
        learning_rate=learning_rate,
        particles=particles,
        strategy=strategy and as_strategy(strategy),
    )
    saved = checkpoints.read(checkpoint) if checkpoint and Path(checkpoint).exists() else None
    seed = saved["header"]["rng"] if saved and rng is None else draw_seeds(rng, 1)[0]
    generator, roles = np.random.default_rng(seed), start.roles if start else {}

    data = Data.read(folder, Preprocessing(recipe.size), groups)
    if start:
        data.require_classes(start.classes)
    session = Session(data, data.split(split, generator, roles), roles, where, generator, progress)
    shape = Architecture.doubling(recipe.width, len(data.listing.classes), recipe.batch_norm)
    network = copy.deepcopy(start.network) if start else Network(shape, seed)
    settings = dataclasses.asdict(recipe) | {"split": split, "rng": seed}
    header = settings | {"budget": tuple(dataclasses.astuple(budget))} | _digests(session, network)

    learner = METHODS[recipe.method](session.trainer(network, recipe, budget.after(began)))
    if saved:
        if changed := [
            name for name, value in header.items() if saved["header"].get(name) != value
        ]:
            raise ValueError(
                f"{checkpoint} is of a training with other settings ({', '.join(changed)}):"
                " choose another file, or delete it"
            )
        learner.load_state_dict(saved)
        began -= learner.trainer.seconds

    def save() -> None:
        if checkpoint:
            checkpoints.write(checkpoint, learner.state_dict() | {"header": header})

    session.fit(learner, Pacer(save))
    return session.conclude(learner.trainer, began, settings)


def _digests(session: Session, network: Network) -> dict[str, Any]:
    """What tells one training's images and first weights from another's."""
    data = session.data
    arrays = {
        "images": np.c_[data.fingerprints, data.listing.labels, session.parts],
        "start": network.weight(0).detach().numpy(),
    }
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}
