"""Images that show the same scan, or nearly: rescaled, mirrored, cropped, or the next slice."""

from collections.abc import Sequence

import cv2
import numpy as np

from swarmfit._arrays import Floats, Ints
from swarmfit.mri.images import Pixels

_SIDE = 32
# A thumbnail is cropped to what is brighter than each of these shares of the maximum.
_OUTLINES = (0.0, 0.1, 0.2, 0.3)
# Where images are so alike that twins chain up into a large group, the next is tried.
_CORRELATIONS = (0.92, 0.95, 0.98, 0.995, 0.9995)
_LARGEST_SHARE, _NEIGHBOURS, _BLOCK = 0.05, 32, 512


def find_twins(sketches: Sequence[Pixels]) -> tuple[Ints, float]:
    """A group for each image, and the correlation above which two were taken for twins."""
    count, nearest = len(sketches), min(_NEIGHBOURS, len(sketches))
    views = np.array([_thumbnails(sketch) for sketch in sketches]).swapaxes(0, 1)
    # A correlation with an image or its mirror image is even part + |odd part|, at half the cost.
    left, right = views[..., : _SIDE // 2], views[..., : _SIDE // 2 - 1 : -1]
    even, odd = (
        (part * 0.5**0.5).reshape(len(views), count, -1) for part in (left + right, left - right)
    )
    links = []
    for first in range(0, count, _BLOCK):
        block, so_far = slice(first, first + _BLOCK), slice(first + _BLOCK)
        alike = np.zeros((len(even[0, block]), len(even[0, so_far])), np.float32)
        for same, mirrored in zip(even, odd, strict=True):
            view = np.abs(mirrored[block] @ mirrored[so_far].T)
            view += same[block] @ same[so_far].T
            np.maximum(alike, view, out=alike)
        crowded = np.flatnonzero((alike > _CORRELATIONS[0]).sum(axis=1) > nearest)
        if len(crowded):
            floor = np.partition(alike[crowded], -nearest, axis=1)[:, -nearest, None]
            alike[crowded] *= alike[crowded] >= floor
        rows, columns = np.nonzero(alike > _CORRELATIONS[0])
        links.append(np.c_[rows + first, columns, alike[rows, columns]])
    found = np.concatenate(links)
    for least in _CORRELATIONS:
        groups = connected(count, *found[found[:, 2] > least, :2].T.astype(int))
        if np.bincount(groups).max() <= max(10, _LARGEST_SHARE * count):
            break
    return groups, least


def connected(count: int, one: Ints, other: Ints) -> Ints:
    from scipy import sparse  # slow to import, and prediction does not need it

    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _thumbnails(sketch: Pixels) -> Floats:
    """With zero mean and unit length. The median keeps thin frames and letters out of the outline."""
    smooth, thumbnails = cv2.medianBlur(sketch, 3), []
    for share in _OUTLINES:
        x, y, width, height = cv2.boundingRect((smooth >= share * smooth.max()).astype(np.uint8))
        crop = sketch[y : y + height, x : x + width].astype(np.float32)
        small = cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        small -= small.mean()
        thumbnails.append(small / (np.linalg.norm(small) + 1e-3))
    return np.array(thumbnails)
