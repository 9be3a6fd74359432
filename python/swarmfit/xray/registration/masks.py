"""Which pixels of an X-ray show anatomy. Nothing here depends on whether bone is bright or dark."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.similarity import block_sums

SHARP = 4.0
"""An edge this many times sharper than its surroundings is metal's, or the collimator's."""
# In pixels. Edge enhancement makes bone as sharp as metal, but only in short stretches.
_SHORTEST_EDGE = 20
_SAMPLE_STEP, _WINDOW = 4, 9


def grown(mask: Bools, pixels: int = 1) -> Bools:
    """`mask`, with its neighbours. Shifts are ten times faster than SciPy's dilation."""
    for _ in range(pixels):
        wider = mask.copy()
        wider[:, 1:] |= mask[:, :-1]
        wider[:, :-1] |= mask[:, 1:]
        mask = wider.copy()
        mask[1:] |= wider[:-1]
        mask[:-1] |= wider[1:]
    return mask


def saturated(image: Floats, kept: Bools) -> Bools:
    """Areas that are clipped at the highest or lowest value."""
    values = image[kept]
    extreme = (image == values.min()) | (image == values.max())
    return grown(~grown(~extreme))


def local_median(values: Floats, kept: Bools) -> Floats:
    """The median of the kept values within about 18 pixels, above 0."""
    samples = np.where(kept, values, np.inf)[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    windows = sliding_window_view(
        np.pad(samples, _WINDOW // 2, constant_values=np.inf), (_WINDOW, _WINDOW)
    )[::2, ::2]
    ordered = np.sort(windows.reshape(*windows.shape[:2], -1))
    medians = np.take_along_axis(ordered, np.isfinite(ordered).sum(-1, keepdims=True) // 2, -1)[
        ..., 0
    ]
    known = np.isfinite(samples)
    typical = samples[known].mean() if known.any() else 1.0
    medians = np.where(np.isfinite(medians), medians, typical) + 1e-3 * typical + 1e-20
    for axis, length in enumerate(values.shape):
        place = np.minimum(np.arange(length) / (2 * _SAMPLE_STEP), medians.shape[axis] - 1)
        below, share = place.astype(int), np.expand_dims(place % 1, 1 - axis).astype(np.float32)
        medians = (
            medians.take(below, axis) * (1 - share)
            + medians.take(below + 1, axis, mode="clip") * share
        )
    return medians


def instrument_edges(image: Floats, kept: Bools) -> Bools:
    """The outlines of instruments and of the collimator. Anatomy shows through what they enclose.

    They are sought at half the resolution too, where those of a blurred image are sharp.
    """
    rows, columns = image.shape[0] // 2 * 2, image.shape[1] // 2 * 2
    halved = block_sums(image[:rows, :columns], 2), kept[:rows:2, :columns:2]
    edges = _sharp_edges(image, kept)
    edges[:rows, :columns] |= _sharp_edges(*halved).repeat(2, axis=0).repeat(2, axis=1)
    return edges


def _sharp_edges(image: Floats, kept: Bools) -> Bools:
    detail = ndimage.gaussian_filter(image, 0.7, truncate=3) - ndimage.gaussian_filter(
        image, 1.65, truncate=3
    )
    down, across = np.gradient(detail)
    sharpness = np.sqrt(down**2 + across**2)
    return _long_parts(grown(sharpness > SHARP * local_median(sharpness, kept)))


def _long_parts(mask: Bools) -> Bools:
    parts = np.empty(mask.shape, np.int32)
    ndimage.label(mask, np.ones((3, 3), bool), output=parts)
    extents = [
        math.hypot(rows.stop - rows.start, columns.stop - columns.start)
        for rows, columns in ndimage.find_objects(parts)
    ]
    return (np.array([0, *extents]) > _SHORTEST_EDGE)[parts]


def collimator(image: Floats, inside_edges: Bools) -> Bools:
    """Regions at the image's corners that are even, and darker or brighter than the rest."""
    regions = np.empty(inside_edges.shape, np.int32)
    ndimage.label(inside_edges, output=regions)
    rows, columns = image.shape
    shaded = np.zeros_like(inside_edges)
    at_corners = set(regions[:: rows - 1, :: columns - 1].flat) - {
        0,
        regions[rows // 2, columns // 2],
    }
    rest = image[::3, ::3][~np.isin(regions[::3, ::3], np.array([0, *at_corners]))]
    if not rest.size:
        return shaded
    darkest, low, high, brightest = np.percentile(rest, [1, 10, 90, 99])
    for label in at_corners:
        region = regions == label
        least, middle, most = np.percentile(image[region], [10, 50, 90])
        if most - least < 0.15 * (high - low) and not darkest < middle < brightest:
            shaded |= region
    return shaded
