"""An X-ray, cleaned once, and then handed out at any resolution."""

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import millimetres_per_pixel, project
from swarmfit.xray.registration import masks
from swarmfit.xray.registration.resampling import Resampler
from swarmfit.xray.similarity import PATCH, Fixed
from swarmfit.xray.view import View

_LEAST_SIDE = 2 * PATCH


def box_around(
    matrix: Floats, points: Floats, shape: tuple[int, ...], margin: float = 0.0
) -> Floats:
    """[[top, bottom], [left, right]] of the points' image, within an image of `shape`."""
    whole = np.c_[[0, 0], shape] - 0.5
    if (points @ matrix[2, :3] + matrix[2, 3]).min() <= 0:
        return whole
    pixels = project(matrix, points)[:, ::-1]
    return np.c_[pixels.min(axis=0) - margin, pixels.max(axis=0) + margin].clip(
        whole[:, :1], whole[:, 1:]
    )


class Exposure:
    """The part of a view that shows `reach`, on pixels no smaller than about `finest` mm at `center`.

    Instruments are removed from the gradient here, where their edges are thin. No coarser level
    then sees them, and little else is lost.
    """

    def __init__(
        self,
        view: View,
        matrix: Floats,
        center: Floats,
        reach: Floats,
        finest: float,
        find_instruments: bool,
    ) -> None:
        if min(view.image.shape) < _LEAST_SIDE:
            raise ValueError(f"an X-ray needs at least {_LEAST_SIDE} pixels a side")
        box = box_around(matrix, reach, view.image.shape)
        starts = np.minimum(box[:, 0] + 0.5, np.subtract(view.image.shape, _LEAST_SIDE)).astype(int)
        ends = np.maximum(np.ceil(box[:, 1] + 0.5), starts + _LEAST_SIDE).astype(int)
        window = np.s_[starts[0] : ends[0], starts[1] : ends[1]]
        matrix = np.array([[1, 0, -starts[1]], [0, 1, -starts[0]], [0, 0, 1]]) @ matrix
        image = view.image[window]
        kept = np.ones(image.shape, bool) if view.mask is None else view.mask[window]
        if kept.any():
            low, high = image[kept].min(), image[kept].max()
            image = np.where(kept, image - low, 0) / (high - low or np.float32(1))
            kept = kept & ~masks.saturated(image, kept)
        else:
            image = np.zeros_like(image)

        step = min(
            finest / float(millimetres_per_pixel(matrix, center)), min(image.shape) / _LEAST_SIDE
        )
        if step > 1.4:
            shrink = Resampler.covering(image.shape, np.c_[[0, 0], image.shape] - 0.5, step)
            share = shrink(kept.astype(np.float32))
            image, kept = shrink(image * kept) / (share + 1e-6), share > 0.5
            matrix = shrink.new_from_old @ matrix

        kept = ~masks.grown(~kept, 2)
        if find_instruments:
            kept &= ~masks.sharp_edges(image, kept)
            kept &= ~masks.collimator(image, kept)
        gradient = np.array(np.gradient(image)[::-1])
        # Dividing by the local size of the gradient undoes any gamma, and the want of a logarithm.
        gradient /= masks.local_median(np.sqrt((gradient**2).sum(axis=0)), kept)
        self.matrix = matrix
        self.pixel = float(millimetres_per_pixel(matrix, center))
        self.weight = kept.astype(np.float32)
        self._weighted = np.array([image, *gradient]) * self.weight

    def at(self, pixel: float, reach: Floats, margin: float) -> tuple[Fixed, Floats]:
        """What lies within `margin` mm of `reach`, on pixels of `pixel` mm; and its camera matrix."""
        box = box_around(self.matrix, reach, self.weight.shape, margin / self.pixel)
        shrink = Resampler.covering(self.weight.shape, box, max(pixel / self.pixel, 1), PATCH)
        weight = shrink(self.weight)
        planes = np.array([shrink(plane) for plane in self._weighted]) / (weight + 1e-3)
        return Fixed(planes[0], planes[1:], weight**2), shrink.new_from_old @ self.matrix
