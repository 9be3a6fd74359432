"""The network of Sengar et al.: five convolutional blocks and two dense layers."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fusion

from swarmfit.mri.augmentation import as_input
from swarmfit.optimize.plan import as_count

CONVOLUTIONS, _INPUT_CHANNELS, _WIDEST = 5, 3, 4096
_PIXELS_IN_A_PASS = 2**18


@dataclass(frozen=True)
class Architecture:
    """`widths` has the channels of the five convolutions, and of the hidden dense layer."""

    widths: tuple[int, ...]
    classes: int
    batch_norm: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(as_count("width", each) for each in self.widths))
        if len(self.widths) != CONVOLUTIONS + 1 or max(self.widths) > _WIDEST:
            raise ValueError(f"a network has six widths of at most {_WIDEST}, not {self.widths}")

    @classmethod
    def doubling(cls, width: int = 32, classes: int = 4, batch_norm: bool = True) -> Self:
        """The paper's shape. It has a first width of 32."""
        return cls(tuple(width * factor for factor in (1, 2, 4, 8, 16, 16)), classes, batch_norm)

    @property
    def sizes(self) -> tuple[int, ...]:
        return (_INPUT_CHANNELS, *self.widths, self.classes)

    def _layers(self) -> list[tuple[int, int]]:
        """For each layer, the weights of one output, and the outputs."""
        pairs = enumerate(itertools.pairwise(self.sizes))
        return [(ins * (9 if n < CONVOLUTIONS else 1), outs) for n, (ins, outs) in pairs]

    @property
    def values(self) -> int:
        """Weights, biases and running statistics.

        >>> Architecture.doubling().values
        1839300
        """
        own = sum((weights + 1) * outs for weights, outs in self._layers())
        return own + 4 * self.batch_norm * sum(self.widths)

    def work(self, size: int) -> int:
        """A model of the CPU's time for an image, in multiply-adds.

        Outputs are computed 16 at a time, and writing and pooling one costs about 200.
        """
        areas = [(size >> n) ** 2 for n in range(CONVOLUTIONS)] + [1, 1]
        layers = zip(areas, self._layers(), strict=True)
        return sum(area * (weights + 200) * (outs + -outs % 16) for area, (weights, outs) in layers)


class Network(nn.Module):
    """Takes (images, 1, size, size) from 0 to 1, and gives logits."""

    def __init__(self, architecture: Architecture, seed: int = 0) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers, self.norms = nn.ModuleList(), nn.ModuleList()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for n, (ins, outs) in enumerate(itertools.pairwise(architecture.sizes)):
                is_dense = n >= CONVOLUTIONS
                self.layers.append(
                    nn.Linear(ins, outs) if is_dense else nn.Conv2d(ins, outs, 3, padding=1)
                )
                if n < len(architecture.widths):
                    norm = nn.BatchNorm1d if is_dense else nn.BatchNorm2d
                    self.norms.append(norm(outs) if architecture.batch_norm else nn.Identity())
                if not architecture.batch_norm:  # else the signal fades from layer to layer
                    nn.init.kaiming_normal_(self.weight(n), nonlinearity="relu")
        self.to(memory_format=torch.channels_last)

    def weight(self, layer: int) -> torch.Tensor:
        return self.get_parameter(f"layers.{layer}.weight")

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers[-1](self.features(images)[-1])

    def features(self, images: torch.Tensor) -> list[torch.Tensor]:
        """What each hidden layer hands to the next."""
        x = images.expand(-1, _INPUT_CHANNELS, -1, -1).contiguous(memory_format=torch.channels_last)
        found = []
        for n, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=False)):
            x = norm(layer(x))
            # Pooling before the ReLU gives the same values, from a quarter of the work.
            x = functional.relu(_pooled(x) if n < CONVOLUTIONS - 1 else x)
            x = x.mean((2, 3)) if n == CONVOLUTIONS - 1 else x
            found.append(x)
        return found

    def fused(self) -> Self:
        """A copy for prediction, with batch norm folded into the layers."""
        fused = copy.deepcopy(self).eval()
        for n in range(len(self.norms) if self.architecture.batch_norm else 0):
            fold: Any = fusion.fuse_conv_bn_eval if n < CONVOLUTIONS else fusion.fuse_linear_bn_eval
            fused.layers[n], fused.norms[n] = fold(fused.layers[n], fused.norms[n]), nn.Identity()
        return fused.requires_grad_(False)


def _pooled(x: torch.Tensor) -> torch.Tensor:
    if torch.is_grad_enabled():
        return functional.max_pool2d(x, 2)
    # torch's own also finds where each maximum lies, which only a gradient needs.
    rows = torch.maximum(x[:, :, :-1:2], x[:, :, 1::2])
    return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


def logits_of(
    network: Callable[[torch.Tensor], torch.Tensor], pixels: torch.Tensor
) -> torch.Tensor:
    """In passes that fit a cache, and are of even size, as batch norm's statistics need."""
    passes = min(-(-pixels.numel() // _PIXELS_IN_A_PASS), len(pixels) // 8)
    return torch.cat(
        [network(as_input(part)) for part in pixels.tensor_split(max(1, passes))]
    ).float()
