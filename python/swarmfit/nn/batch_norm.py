"""Batch norm's running statistics, which go stale when weights jump."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.nn.modules.batchnorm import _BatchNorm


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """With no gradients and no dropout. Each layer then gets its own mode back."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def recompute_statistics(module: torch.nn.Module, run: Callable[[], object]) -> None:
    """Sets them to the mean over the batches that `run` puts through `module`.

    Without batch norm, `run` is not called.
    """
    layers = {
        layer: layer.momentum
        for layer in module.modules()
        if isinstance(layer, _BatchNorm) and layer.track_running_stats
    }
    if not layers:
        return
    with evaluating(module):
        try:
            for layer in layers:
                layer.reset_running_stats()
                layer.training, layer.momentum = True, None
            run()
        finally:
            for layer, momentum in layers.items():
                layer.momentum = momentum
