"""The tuner's network, the swarm's step and the classifier, as anyone would write them in torch."""

import itertools

import numpy as np
import torch
from torch import nn


def tuner_network():
    layers = []
    for index, (ins, outs) in enumerate(itertools.pairwise((2, 5, 10, 10, 5, 2))):
        layers += [nn.Linear(ins, outs), nn.LeakyReLU(), *[nn.Dropout(0.2)] * (index in (1, 2))]
    return nn.Sequential(*layers[:-1])


def plain_tuner_loss(metrics, pairs, training, seed):
    """Cascade training of one model, and its validation loss in the last fold."""
    torch.manual_seed(seed)
    x = torch.tensor((metrics - metrics.mean(axis=0)) / metrics.std(axis=0)).float()
    y, model = torch.tensor(pairs).float(), tuner_network()
    adam, folds = (
        torch.optim.Adam(model.parameters(), 1e-3),
        torch.randperm(len(x)).chunk(training.folds),
    )
    for held in folds:
        others = torch.cat([fold for fold in folds if fold is not held])
        for _ in range(training.epochs):
            for batch in others[torch.randperm(len(others))].split(training.batch):
                adam.zero_grad()
                nn.functional.mse_loss(model(x[batch]), y[batch]).backward()
                adam.step()
    return nn.functional.mse_loss(model.eval()(x[held]), y[held]).item()


def swarm_step(positions, velocities, bests, best_values, values, inertia=0.5, pulls=(1, 1)):
    better = values < best_values
    bests[better], best_values[better] = positions[better], values[better]
    velocities.mul_(inertia)
    velocities.addcmul_(torch.rand_like(positions), bests - positions, value=pulls[0])
    velocities.addcmul_(
        torch.rand_like(positions), bests[best_values.argmin()] - positions, value=pulls[1]
    )
    positions.add_(velocities)


def classifier(width=32, classes=4):
    """Table 3 of Sengar et al."""
    layers = []
    for ins, outs in itertools.pairwise([3, *(width * 2 ** np.arange(5)).tolist()]):
        layers += [
            nn.Conv2d(ins, outs, 3, padding=1),
            nn.BatchNorm2d(outs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    head = [nn.Linear(outs, outs), nn.BatchNorm1d(outs), nn.ReLU(), nn.Linear(outs, classes)]
    return nn.Sequential(*layers[:-1], nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head)
