"""`compress`: a smaller model from a trained one."""

import copy
import dataclasses
import functools
import itertools
import math
import time
from typing import Literal, TypeAlias, get_args

import numpy as np
import torch
from torch.nn import functional

from swarmfit._arrays import Seed
from swarmfit._output import PathLike
from swarmfit._progress import Tick, Watcher, unwatched
from swarmfit.mri.augmentation import Changes
from swarmfit.mri.budget import Budget
from swarmfit.mri.channels import ByMagnitude, ByRegression
from swarmfit.mri.data import Data
from swarmfit.mri.devices import choose_device
from swarmfit.mri.folders import Part
from swarmfit.mri.groups import Groups
from swarmfit.mri.methods import Hybrid
from swarmfit.mri.model import Model
from swarmfit.mri.network import Architecture, Network, logits_of
from swarmfit.mri.recipes import Recipe
from swarmfit.mri.session import Session
from swarmfit.mri.trainer import Teacher, Trainer
from swarmfit.mri.widths import Limits, search_widths
from swarmfit.nn import recompute_statistics

Pruning: TypeAlias = Literal["swarm", "uniform", "velocity", "magnitude"]
# Of the budget. The rest is for training what is left of the network.
_CHOOSING = 0.15
_IMAGES_FOR_STATISTICS, _IMAGES_FOR_LOSS = 1024, 128
# A teacher's answers are smooth already, and tell most on images that it has not memorized.
_RECIPE = Recipe(smoothing=0, jitter=1, weight_decay=0.05)


def compress(
    model: Model,
    folder: PathLike,
    *,
    method: Pruning = "swarm",
    shrink: float = 10,
    speedup: float = 3,
    seconds: float | None = None,
    epochs: float | None = None,
    groups: Groups | None = None,
    device: str = "auto",
    rng: Seed = None,
    progress: Watcher = unwatched,
) -> Model:
    """Prunes a model, and trains what is left to give its answers, on its own split of `folder`.

    The other settings are those of `train`.

    Args:
        method: "swarm" chooses each layer's width. "uniform", its control, keeps the same share of each
            layer's channels, by magnitude. "velocity", the paper's, and "magnitude" only set weights to
            zero, which makes a network neither smaller nor faster.
        shrink: How many times fewer values there are to be.
        speedup: How many times faster it is to be on a CPU. Where narrower layers do not suffice, it
            takes smaller images.
    """
    began, budget, where = time.monotonic(), Budget.of(epochs, seconds), choose_device(device)
    if method not in get_args(Pruning):
        raise ValueError(f"unknown method {method!r}: choose from {', '.join(get_args(Pruning))}")
    if not (1 <= shrink < math.inf and 1 <= speedup < math.inf):
        raise ValueError(f"shrink and speedup must be 1 or more, not {shrink} and {speedup}")
    network, size, limits = copy.deepcopy(model.network), model.preprocessing.size, None
    if method in ("swarm", "uniform"):
        limits = Limits.of(network.architecture, size, shrink, speedup)
        size = limits.size
    data = Data.read(folder, dataclasses.replace(model.preprocessing, size=size), groups)
    data.require_classes(model.classes)
    generator = np.random.default_rng(rng)
    parts = data.split("grouped", generator, model.roles)
    session = Session(data, parts, model.roles, where, generator, progress)

    choosing = session.trainer(network, _RECIPE, budget.times(_CHOOSING))
    if limits and method == "swarm":
        network = _chosen_by_swarm(choosing, limits, progress)
    elif limits:
        even = limits.widest(np.zeros(len(network.norms)))
        network = ByMagnitude(network.cpu()).narrowed(even.widths)
    masks = [] if limits else _masks(choosing, method, 1 / shrink)

    left = Budget(budget.epochs - min(choosing.epochs, budget.epochs / 2), budget.seconds)
    trainer = session.trainer(network, _RECIPE, left.after(began))
    trainer.teacher = _teacher(model, session)

    def keep_pruned() -> None:
        for layer, mask in enumerate(masks):
            network.weight(layer).data.mul_(mask)

    trainer.after_step = keep_pruned
    keep_pruned()
    session.fit(Hybrid(trainer))
    model_before = {
        "accuracy_before": model.report.accuracy,
        "values_before": model.network.architecture.values,
    }
    settings = {"compression": method, "size": size, "widths": network.architecture.widths}
    return session.conclude(trainer, began, settings | model_before)


def _teacher(model: Model, session: Session) -> Teacher:
    """With batch-norm statistics of augmented images, on which it would else often be wrong."""
    paths = itertools.compress(session.data.listing.paths, session.parts == Part.TRAIN)
    pixels, network = model.pixels(paths), copy.deepcopy(model.network)
    some = pixels[torch.from_numpy(session.rng.permutation(len(pixels))[:_IMAGES_FOR_STATISTICS])]
    batches = some.tensor_split(max(1, len(some) // _RECIPE.batch))
    recompute_statistics(
        network,
        lambda: [network(Changes(len(b), _RECIPE.jitter, session.rng)(b)) for b in batches],
    )
    return Teacher(network.fused().to(session.device), pixels.to(session.device))


def _chosen_by_swarm(trainer: Trainer, limits: Limits, progress: Watcher) -> Network:
    """A choice of widths is judged by its loss on training images, before any training."""
    network, many = trainer.network.cpu(), trainer.sample(_IMAGES_FOR_STATISTICS).cpu()
    recompute_statistics(network, lambda: logits_of(network, many))
    pruner, few = ByRegression(network, many), many[:_IMAGES_FOR_LOSS]
    with torch.no_grad():
        wanted = logits_of(network, few).softmax(dim=1)

    @functools.cache
    def loss(shape: Architecture) -> float:
        # In training mode, batch norm takes its statistics from these very images.
        with torch.no_grad():
            logits = logits_of(pruner.narrowed(shape.widths).train(), few)
        return functional.cross_entropy(logits, wanted).item()

    def goes_on() -> bool:
        trainer.images = loss.cache_info().misses * len(few) // 3  # no backward pass
        progress(Tick("choosing widths", min(1, trainer.share), 1))
        return trainer.share < 1 or not trainer.images

    return pruner.narrowed(search_widths(limits, loss, goes_on, trainer.rng).widths)


def _masks(trainer: Trainer, method: Pruning, share: float) -> list[torch.Tensor]:
    """For each layer, the weights that stay: the fastest in a swarm, or the largest."""
    weights = [trainer.network.weight(n) for n in range(len(trainer.network.layers))]
    importance = {weight: weight.detach().abs() for weight in weights}
    if method == "velocity":
        hybrid = Hybrid(trainer, alone=0)
        speeds: torch.Tensor | float = 0.0
        while not hybrid.swarm or hybrid.swarm.steps < 2 or trainer.share < 1:
            hybrid.round()
            if hybrid.swarm:
                speeds = speeds + hybrid.swarm.velocities.abs().sum(dim=0)
        importance = dict(hybrid.swarm.views(torch.as_tensor(speeds)))
    ranks = [importance[weight].flatten().argsort(descending=True).argsort() for weight in weights]
    return [
        (rank < share * len(rank)).view(weight.shape).to(weight.device)
        for rank, weight in zip(ranks, weights, strict=True)
    ]
