"""Random changes that leave a scan's class as it is."""

import numpy as np
import torch
from torch.nn import functional

_TURN = np.radians(15)
_SHIFT, _ZOOM, _GAMMA = 0.12, 0.15, 0.3


def as_input(pixels: torch.Tensor) -> torch.Tensor:
    return pixels[:, None] / 255


class Changes:
    """One for each image of a batch. They can be made to the same images at several sizes."""

    def __init__(self, count: int, jitter: float, rng: np.random.Generator) -> None:
        turn, flip, right, down, zoom, gamma = rng.uniform(-1, 1, (6, count))
        scale, mirror, shift = np.exp(jitter * _ZOOM * zoom), np.sign(flip), jitter * _SHIFT
        cos, sin = scale * np.cos(_TURN * turn), scale * np.sin(_TURN * turn)
        self._moves = np.transpose(
            [cos * mirror, -sin, shift * right, sin * mirror, cos, shift * down]
        )
        self._gammas = np.exp(jitter * _GAMMA * gamma) if jitter else None

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        images = as_input(pixels)
        moves = images.new_tensor(self._moves).view(-1, 2, 3)
        grid = functional.affine_grid(moves, list(images.shape), align_corners=False)
        images = functional.grid_sample(images, grid, align_corners=False)
        if self._gammas is None:
            return images
        return images.pow_(images.new_tensor(self._gammas).view(-1, 1, 1, 1))
