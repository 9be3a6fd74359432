"""The fixed image: an X-ray, masked once, and then handed out at any resolution."""

import numpy as np

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.registration import masks
from swarmfit.xray.registration.resampling import Resampler
from swarmfit.xray.similarity import PATCH, Fixed

_LEAST_SIDE = 2 * PATCH
# A milder reduction would blur the image and save little.
_LEAST_REDUCTION = 1.4
# In a level's pixels. With less, the noise of real, edge-enhanced X-rays drowns their bones.
_LEVEL_BLUR = 0.8


class FixedImage:
    """The part `box` of an X-ray, on pixels about `finest` times as large as its own, or as its own.

    A box is [[top, bottom], [left, right]], in the X-ray's own pixels. Instruments are masked
    here, where their edges are thin: no coarser level then sees them, and little else is lost.

    Attributes:
        shape: The whole X-ray's.
        step: The size of the finest pixels, in the X-ray's own.
        is_blank: Whether no edge is left in it.
    """

    def __init__(self, image: Floats, mask: Bools | None, box: Floats, finest: float) -> None:
        if min(image.shape) < _LEAST_SIDE:
            raise ValueError(f"an X-ray needs at least {_LEAST_SIDE} pixels a side")
        self.shape = image.shape
        starts = np.minimum(box[:, 0] + 0.5, np.subtract(image.shape, _LEAST_SIDE)).astype(int)
        ends = np.maximum(np.ceil(box[:, 1] + 0.5), starts + _LEAST_SIDE).astype(int)
        window = np.s_[starts[0] : ends[0], starts[1] : ends[1]]
        self._finest_from_own = np.array([[1, 0, -starts[1]], [0, 1, -starts[0]], [0, 0, 1.0]])
        image, kept = _normalized(image[window], None if mask is None else mask[window])

        self.step = min(finest, min(image.shape) / _LEAST_SIDE)
        if self.step > _LEAST_REDUCTION:
            shrink = Resampler.covering(image.shape, np.c_[[0, 0], image.shape] - 0.5, self.step)
            share = shrink(kept.astype(np.float32))
            image, kept = shrink(image * kept) / (share + 1e-6), share > 0.5
            self._finest_from_own = shrink.new_from_old @ self._finest_from_own
        else:
            self.step = 1.0

        kept = ~masks.grown(~kept, 2)
        kept &= ~masks.instrument_edges(image, kept)
        kept &= ~masks.collimator(image, kept)
        gradient = np.array(np.gradient(image)[::-1])
        # Dividing by its local size makes the gradient independent of the image's grey scale.
        gradient /= masks.local_median(np.sqrt((gradient**2).sum(axis=0)), kept)
        self.is_blank = not gradient[:, kept].any()
        self._weight = kept.astype(np.float32)
        self._weighted = np.array([image, *gradient]) * self._weight

    def level(self, step: float) -> tuple[Fixed, Floats]:
        """On pixels of `step` of the X-ray's own; and the 3×3 map from those to the new ones."""
        shape = self._weight.shape
        shrink = Resampler.covering(
            shape, np.c_[[0, 0], shape] - 0.5, max(step / self.step, 1), PATCH, _LEVEL_BLUR
        )
        weight = shrink(self._weight)
        planes = np.array([shrink(plane) for plane in self._weighted]) / (weight + 1e-3)
        return Fixed(planes[0], planes[1:], weight**2), shrink.new_from_old @ self._finest_from_own


def _normalized(image: Floats, mask: Bools | None) -> tuple[Floats, Bools]:
    """The image from 0 to 1, and its pixels that are neither masked nor saturated."""
    kept = np.ones(image.shape, bool) if mask is None else mask
    if not kept.any():
        return np.zeros_like(image), kept
    low, high = image[kept].min(), image[kept].max()
    image = np.where(kept, image - low, 0) / (high - low or np.float32(1))
    return image, kept & ~masks.saturated(image, kept)
