"""Training the networks through folds, and asking them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit._progress import Tick, Watcher, unwatched
from swarmfit.tuning.network import Networks, draw_dropout
from swarmfit.tuning.recipes import Training

_NO_ERROR_AND_CERTAIN_SUCCESS = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Fit:
    """Each model's answer to the query (0, 1), and its losses as (models, folds)."""

    answers: Floats
    training_losses: Floats
    validation_losses: Floats


def fit(
    metrics: Floats,
    targets: Floats,
    training: Training,
    rng: np.random.Generator,
    progress: Watcher = unwatched,
) -> Fit:
    """Learns `targets` from `metrics`, both (samples, 2).

    Without the cascade each fold has models of its own, and the best on its validation answers.
    """
    models, folds = training.models, training.folds
    inputs, query = _normalized(metrics)
    wanted = torch.tensor(targets, dtype=torch.float32)
    held = len(inputs) // folds
    orders = rng.permuted(np.tile(np.arange(len(inputs)), (models, 1)), axis=1)
    # (folds, models, samples), with each fold's validation samples first.
    rolled = np.stack([np.roll(orders, -fold * held, axis=1) for fold in range(folds)])
    turns = rolled if training.cascade else rolled.reshape(1, folds * models, -1)
    networks, losses = Networks(turns.shape[1], rng), []

    def loss(samples: NDArray[np.intp]) -> Floats:
        return (networks(inputs[samples].mT) - wanted[samples].mT).square().mean((1, 2)).numpy()

    with _one_thread(), torch.no_grad():
        for turn, samples in enumerate(turns):
            for epoch in range(training.epochs):
                order = _batches(samples[:, held:], training.batch, rng)
                networks.train(inputs[order].mT, wanted[order].mT, draw_dropout(order.shape, rng))
                done = turn * training.epochs + epoch + 1
                progress(Tick("training the networks", done, len(turns) * training.epochs))
            losses.append([loss(samples[:, held:]), loss(samples[:, :held])])
        answers = networks(query.expand(turns.shape[1], 1, 2).mT)[..., 0].numpy()
    trained, validated = np.swapaxes(losses, 0, 1).reshape(2, folds, models)
    if not training.cascade:
        answers = answers.reshape(folds, models, 2)[validated.argmin(axis=0), np.arange(models)]
    return Fit(answers.astype(float), trained.T, validated.T)


def _normalized(metrics: Floats) -> tuple[torch.Tensor, torch.Tensor]:
    """The inputs and the query, in standard deviations. Infinite errors count as the largest."""
    finite = np.isfinite(metrics)
    largest = np.abs(metrics).max(axis=0, where=finite, initial=1e-300)
    scaled = np.where(finite, metrics, largest) / largest
    mean, deviation = scaled.mean(axis=0), scaled.std(axis=0)
    # An input that never varies has taught nothing, so the query leaves it as it was.
    factor = np.divide(1, deviation, out=np.zeros(2), where=deviation > 1e-12)
    query = (np.divide(_NO_ERROR_AND_CERTAIN_SUCCESS, largest) - mean) * factor
    return torch.tensor((scaled - mean) * factor).float(), torch.tensor(query).float()


def _batches(samples: NDArray[np.intp], batch: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Each model's samples in a new order, as (steps, models, batch)."""
    models, count = samples.shape
    batch = min(batch, count)
    order = rng.permuted(samples, axis=1)[:, : count // batch * batch]
    return order.reshape(models, -1, batch).swapaxes(0, 1)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Waking a second thread takes longer than any of these products."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
