"""Images on coarser pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from swarmfit._arrays import Floats

_LEAST_BLUR = 0.5
"""The Gaussian's σ, in new pixels, that just keeps aliasing low."""


@dataclass(frozen=True, eq=False)
class Resampler:
    """Smooths and samples a part of an image, which is taken to be 0 outside."""

    down: sparse.csr_array
    across: sparse.csr_array
    new_from_old: Floats

    @classmethod
    def covering(
        cls,
        shape: tuple[int, ...],
        box: Floats,
        step: float,
        multiple: int = 1,
        blur: float = _LEAST_BLUR,
    ) -> Self:
        """`box` is [[top, bottom], [left, right]] and `step` the new pixels' size, in old pixels."""
        counts = (
            np.maximum(1, np.ceil((box[:, 1] - box[:, 0]) / step / multiple)).astype(int) * multiple
        )
        starts = box.mean(axis=1) - step * (counts - 1) / 2
        down, across = (
            _kernel(shape[axis], starts[axis] + step * np.arange(counts[axis]), blur * step)
            for axis in (0, 1)
        )
        return cls(
            down, across, np.array([[1, 0, -starts[1]], [0, 1, -starts[0]], [0, 0, step]]) / step
        )

    def __call__(self, image: Floats) -> Floats:
        return (self.across @ (self.down @ image).T).T


def _kernel(length: int, centres: Floats, sigma: float) -> sparse.csr_array:
    reach = int(np.ceil(3 * sigma))
    taps = np.round(centres).astype(int)[:, None] + np.arange(-reach, reach + 1)
    weights = np.exp(-0.5 * ((taps - centres[:, None]) / sigma) ** 2)
    weights *= ((taps >= 0) & (taps < length)) / weights.sum(axis=1, keepdims=True)
    row_starts = np.arange(len(centres) + 1) * taps.shape[1]
    entries = (weights.astype(np.float32).ravel(), taps.clip(0, length - 1).ravel(), row_starts)
    return sparse.csr_array(entries, shape=(len(centres), length))
