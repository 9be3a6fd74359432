"""An X-ray with its camera."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.camera import Camera


@dataclass(frozen=True, eq=False, init=False)
class View:
    """An X-ray, and roughly where it was taken from.

    Args:
        image: (rows, columns), in any unit, with bone bright or dark.
        camera: Its geometry. With several views, the cameras share one world.
        mask: True, or non-zero, for the pixels to use. None uses all.
    """

    image: Floats
    camera: Camera
    mask: Bools | None

    def __init__(self, image: ArrayLike, camera: Camera, mask: ArrayLike | None = None) -> None:
        pixels = np.array(image, np.float32, order="C")
        kept = None if mask is None else np.array(mask, bool)
        for name, array in (("X-ray", pixels), ("mask", kept)):
            if array is not None and array.shape != camera.shape:
                raise ValueError(
                    f"the {name} has the shape {array.shape}, but its camera has {camera.shape}"
                    " (rows, columns)"
                )
        if not np.isfinite(pixels if kept is None else pixels[kept]).all():
            raise ValueError("the X-ray holds NaN or infinite values: mask them")
        if kept is not None and not kept.any():
            raise ValueError(
                "the mask keeps no pixel: it must be true where the X-ray is to be used"
            )
        object.__setattr__(self, "image", pixels)
        object.__setattr__(self, "camera", camera)
        object.__setattr__(self, "mask", kept)


def as_views(views: View | Iterable[View]) -> list[View]:
    listed = [views] if isinstance(views, View) else list(views)
    if not listed or not all(isinstance(view, View) for view in listed):
        raise ValueError("views must be one or more of xray.View(image, camera)")
    return listed
