"""The paper's network, from (weighted mean error, success ratio) back to (α, β).

A step of so small a network is all overhead. So the models are one batched network, and its
gradient is written out: autograd would take three times as long.
"""

import functools
import itertools

import numpy as np
import torch
from torch.optim.adam import adam

WIDTHS = (2, 5, 10, 10, 5, 2)
DROPPED_LAYERS, DROPOUT = (1, 2), 0.2
LEAK, LEARNING_RATE = 0.01, 1e-3


class Networks:
    """Independent models. Each layer is (models, outputs, inputs + 1), with the bias last."""

    def __init__(self, models: int, rng: np.random.Generator) -> None:
        shapes = [(models, outs, ins + 1) for ins, outs in itertools.pairwise(WIDTHS)]
        # The range of torch's own `Linear`.
        drawn = [rng.uniform(-1, 1, shape).ravel() / np.sqrt(shape[2] - 1) for shape in shapes]
        weights = torch.tensor(np.concatenate(drawn), dtype=torch.float32)
        weights.grad = torch.zeros_like(weights)
        self.layers, self._gradients = (
            list(map(torch.Tensor.view, flat.split([len(part) for part in drawn]), shapes))
            for flat in (weights, weights.grad)
        )
        moments = [torch.zeros_like(weights)], [torch.zeros_like(weights)]
        # The class `Adam` would load torch's compiler, which takes longer than a race's training.
        self._adam = functools.partial(
            adam,
            *([weights], [weights.grad], *moments, [], [torch.zeros(())]),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=LEARNING_RATE,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """(models, 2, samples) in and out, without dropout."""
        for layer in self.layers:
            outputs = torch.baddbmm(layer[..., -1:], layer[..., :-1], inputs)
            inputs = torch.nn.functional.leaky_relu(outputs, LEAK)
        return outputs

    def train(self, inputs: torch.Tensor, targets: torch.Tensor, kept: torch.Tensor) -> None:
        """Adam steps on the mean squared error of (steps, models, 2, batch).

        `kept` has the dropout's factors, as `draw_dropout` gives them.
        """
        _, models, _, batch = inputs.shape
        # What goes into each layer, above a row of ones for the bias.
        entering = [inputs.new_ones(models, width + 1, batch) for width in WIDTHS[:-1]]
        values, transposed = [each[:, :-1] for each in entering], [each.mT for each in entering]
        backwards = [layer[..., :-1].mT for layer in self.layers]
        hidden = range(len(self.layers) - 1)
        for given, target, factors in zip(inputs, targets, kept, strict=True):
            values[0].copy_(given)
            slopes = []
            for index in hidden:
                sums = torch.bmm(self.layers[index], entering[index])
                slopes.append(sums.sign().clamp_min_(LEAK))
                if index in DROPPED_LAYERS:
                    slopes[index].mul_(factors[DROPPED_LAYERS.index(index)])
                torch.mul(sums, slopes[index], out=values[index + 1])
            error = torch.baddbmm(
                target, self.layers[-1], entering[-1], beta=-1 / batch, alpha=1 / batch
            )
            for index in reversed(hidden):
                torch.bmm(error, transposed[index + 1], out=self._gradients[index + 1])
                error = torch.bmm(backwards[index + 1], error).mul_(slopes[index])
            torch.bmm(error, transposed[0], out=self._gradients[0])
            self._adam()


def draw_dropout(batches: tuple[int, ...], rng: np.random.Generator) -> torch.Tensor:
    steps, models, batch = batches
    shape = (steps, len(DROPPED_LAYERS), models, WIDTHS[2], batch)
    kept = rng.random(shape, np.float32) >= DROPOUT
    return torch.from_numpy(kept * np.float32(1 / (1 - DROPOUT)))
