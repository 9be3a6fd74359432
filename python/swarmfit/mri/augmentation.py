"""Random changes that leave a scan's class as it is."""

import numpy as np
import torch
from torch.nn import functional

_TURN = np.radians(15)
_SHIFT, _ZOOM, _GAMMA = 0.12, 0.15, 0.3


def as_input(pixels: torch.Tensor) -> torch.Tensor:
    return pixels[:, None] / 255


def augmented(pixels: torch.Tensor, jitter: float, rng: np.random.Generator) -> torch.Tensor:
    turn, flip, right, down, zoom, gamma = rng.uniform(-1, 1, (6, len(pixels)))
    scale, mirror = np.exp(jitter * _ZOOM * zoom), np.sign(flip)
    cos, sin = scale * np.cos(_TURN * turn), scale * np.sin(_TURN * turn)
    rows = [cos * mirror, -sin, jitter * _SHIFT * right, sin * mirror, cos, jitter * _SHIFT * down]
    images = as_input(pixels)
    moves = images.new_tensor(np.transpose(rows)).view(-1, 2, 3)
    grid = functional.affine_grid(moves, list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, align_corners=False)
    if not jitter:
        return images
    return images.pow_(images.new_tensor(np.exp(jitter * _GAMMA * gamma)).view(-1, 1, 1, 1))
