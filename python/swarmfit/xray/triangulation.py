"""A point in space from its pixels in several views."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera

# Closer to parallel than this many degrees, a pixel's error moves the point by over 100 pixels.
_LEAST_ANGLE = 0.5


def triangulate(cameras: Sequence[Camera], pixels: ArrayLike) -> Floats:
    """The points nearest to the rays through `pixels`, by least squares.

    Args:
        cameras: Two or more. With a result's `cameras`, the points are in the CT's coordinates.
        pixels: (views, points, 2), or (views, 2) for one point, as (column, row).

    Returns:
        (points, 3), or (3,).

    >>> cameras = [Camera.aimed(view, (0, 0, 0), (256, 256), 1.0) for view in ("ap", "lateral")]
    >>> triangulate(cameras, [camera.project((10, 20, 30)) for camera in cameras]).round(6)
    array([10., 20., 30.])
    """
    places = np.array(pixels, dtype=float)
    if len(cameras) < 2:
        raise ValueError("a point is triangulated from two or more views")
    if places.ndim not in (2, 3) or places.shape[0] != len(cameras) or places.shape[-1] != 2:
        raise ValueError(
            f"pixels must have the shape ({len(cameras)}, points, 2), not {places.shape}"
        )
    if not np.isfinite(places).all():
        raise ValueError("pixels holds NaN or infinite values")
    rays = np.array([camera.rays(own) for camera, own in zip(cameras, places, strict=True)])
    across_rays = np.eye(3) - rays[..., :, None] * rays[..., None, :]
    normal = across_rays.sum(axis=0)
    sources = np.array([camera.source for camera in cameras])
    are_parallel = np.linalg.eigvalsh(normal)[..., 0] < 1 - np.cos(np.radians(_LEAST_ANGLE))
    if are_parallel.any() or np.allclose(sources, sources[0], rtol=0, atol=1e-6):
        raise ValueError("the views look the same way, so they do not fix a point's depth")
    pull = np.einsum("v...ij,vj->...i", across_rays, sources)
    return np.linalg.solve(normal, pull[..., None])[..., 0]


def miss_distance(cameras: Sequence[Camera], pixels: ArrayLike) -> Floats:
    """For each point of `triangulate`, twice its distance from its furthest ray, in mm.

    With two views that is the gap between the rays. A wide one shows a wrong pixel or camera.

    >>> cameras = [Camera.aimed(view, (0, 0, 0), (201, 201), 1.02) for view in ("ap", "lateral")]
    >>> print(miss_distance(cameras, [(100, 100), (100, 110)]).round(2))
    7.0
    """
    points, places = triangulate(cameras, pixels), np.asarray(pixels, dtype=float)
    gaps = [
        np.cross(points - camera.source, camera.rays(own))
        for camera, own in zip(cameras, places, strict=True)
    ]
    return 2 * np.linalg.norm(gaps, axis=-1).max(axis=0)
