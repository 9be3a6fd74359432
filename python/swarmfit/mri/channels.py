"""Narrower copies of a network."""

import dataclasses
from collections.abc import Sequence

import torch

from swarmfit.mri.augmentation import as_input
from swarmfit.mri.network import Network
from swarmfit.nn.batch_norm import evaluating

_RIDGE = 1e-4


class ByMagnitude:
    """Keeps the channels with the largest weights, and drops the others."""

    def __init__(self, network: Network) -> None:
        self._network, self._hidden = network, range(len(network.norms))
        self._orders = [
            network.weight(n).detach().flatten(1).abs().sum(dim=1).argsort(descending=True)
            for n in self._hidden
        ]

    def narrowed(self, widths: Sequence[int]) -> Network:
        """Its batch-norm statistics are yet to be recomputed."""
        state = dict(self._network.state_dict())
        for n, width in enumerate(widths):
            kept, after = self._orders[n][:width], f"layers.{n + 1}."
            for name, tensor in state.items():
                if name.startswith((f"layers.{n}.", f"norms.{n}.")) and tensor.ndim:
                    state[name] = tensor[kept]
            state[f"{after}weight"], shift = self._following(n, kept, state[f"{after}weight"])
            state[f"{after}bias"] = state[f"{after}bias"] + shift
        network = Network(dataclasses.replace(self._network.architecture, widths=tuple(widths)))
        network.load_state_dict(state)
        return network

    def _following(
        self, layer: int, kept: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The next layer's weights, and what is added to its biases."""
        return weight[:, kept], 0.0


class ByRegression(ByMagnitude):
    """Keeps the channels that best predict the others, which are folded into the next layer."""

    def __init__(self, network: Network, pixels: torch.Tensor) -> None:
        super().__init__(network)
        sums = [torch.zeros(width + 1, width + 1).double() for width in network.architecture.widths]
        with evaluating(network):
            for part in pixels.split(16):
                for total, features in zip(sums, network.features(as_input(part)), strict=True):
                    rows = torch.nn.functional.pad(
                        features.movedim(1, -1).flatten(0, -2), (0, 1), value=1
                    )
                    total += rows.T @ rows
        self._means = [total[-1, :-1] / total[-1, -1] for total in sums]
        self._covariances = []
        for n, (total, mean) in enumerate(zip(sums, self._means, strict=True)):
            covariance = total[:-1, :-1] / total[-1, -1] - torch.outer(mean, mean)
            covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean() + 1e-12)
            self._covariances.append(covariance)
            readers = network.weight(n + 1).detach().movedim(1, -1).flatten(0, -2).double()
            self._orders[n] = _most_telling(covariance, readers.T @ readers)

    def _following(
        self, layer: int, kept: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | float]:
        covariance, mean = self._covariances[layer], self._means[layer]
        all_from_kept = torch.linalg.solve(covariance[kept][:, kept], covariance[kept]).T
        by_tap = weight.movedim(1, -1)
        shift = by_tap @ (mean - all_from_kept @ mean[kept]).float()
        return (by_tap @ all_from_kept.float()).movedim(-1, 1), shift.reshape(len(weight), -1).sum(
            dim=1
        )


def _most_telling(covariance: torch.Tensor, sensitivity: torch.Tensor) -> torch.Tensor:
    """The channels, each next one being that which explains most of what the next layer still lacks."""
    residual, felt = covariance.clone(), sensitivity @ covariance
    order: list[int] = []
    for _ in range(len(covariance)):
        gains = (residual * felt).sum(dim=0) / residual.diagonal().clamp_min(1e-300)
        gains[order] = -torch.inf
        order.append(best := int(gains.argmax()))
        share = residual[best] / residual[best, best]
        felt.addr_(felt[:, best].clone(), share, alpha=-1)
        residual.addr_(residual[:, best].clone(), share, alpha=-1)
    return torch.tensor(order)
