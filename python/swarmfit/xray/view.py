"""An X-ray, with what is known of its geometry."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.camera import Camera, as_image_shape, as_pixel_spacing


@dataclass(frozen=True, eq=False, init=False)
class View:
    """An X-ray, with an exact camera, a rough one or none.

    Args:
        image: (rows, columns), in any unit, with bone bright or dark.
        camera: Its geometry. Exact cameras share one world. A rough one is only a hint.
        mask: True, or non-zero, for the pixels to use. None uses all.
        pixel_spacing: For a view with no camera: on the detector, in mm. One number, or (between
            rows, between columns).
        exact: Overrules `camera.exact`.
        centered: Whether the camera's origin stands for the centre of whichever CT it is used with.
    """

    image: Floats
    camera: Camera | None
    mask: Bools | None
    pixel_spacing: tuple[float, float] | None
    centered: bool

    def __init__(
        self,
        image: ArrayLike,
        camera: Camera | None = None,
        mask: ArrayLike | None = None,
        *,
        pixel_spacing: ArrayLike | None = None,
        exact: bool | None = None,
        centered: bool = False,
    ) -> None:
        pixels = np.array(image, np.float32, order="C")
        kept = None if mask is None else np.array(mask, bool)
        shape, owner = (
            (camera.shape, "camera") if camera else (as_image_shape(pixels.shape), "X-ray")
        )
        for name, array in (("X-ray", pixels), ("mask", kept)):
            if array is not None and array.shape != shape:
                raise ValueError(
                    f"the {name} has the shape {array.shape}, but its {owner} has {shape}"
                    " (rows, columns)"
                )
        if not np.isfinite(pixels if kept is None else pixels[kept]).all():
            raise ValueError("the X-ray holds NaN or infinite values: mask them")
        if kept is not None and not kept.any():
            raise ValueError(
                "the mask keeps no pixel: it must be true where the X-ray is to be used"
            )
        if camera and pixel_spacing is not None:
            raise ValueError("give a camera or pixel_spacing, not both: a camera has its own")
        if exact and not camera:
            raise ValueError("an exact view needs a camera")
        if camera and exact is not None:
            camera = replace(camera, exact=exact)
        spacing = None if pixel_spacing is None else as_pixel_spacing(pixel_spacing)
        fields = {"image": pixels, "camera": camera, "mask": kept, "pixel_spacing": spacing}
        vars(self).update(fields, centered=centered)

    @property
    def exact(self) -> bool:
        return self.camera is not None and self.camera.exact


def as_views(views: View | Iterable[View], center: Floats) -> list[View]:
    """With each camera in the coordinates of the CT that has this `center`."""
    listed = [views] if isinstance(views, View) else list(views)
    if not listed or not all(isinstance(view, View) for view in listed):
        raise ValueError("views must be one or more of xray.View(image)")
    centering = np.eye(4)
    centering[:3, 3] = -center
    return [
        View(view.image, view.camera.moved(centering), view.mask)
        if view.camera and view.centered
        else view
        for view in listed
    ]


def cameras_of(views: Iterable[View]) -> list[Camera]:
    cameras = [view.camera for view in views]
    if None in cameras:
        raise ValueError("each view needs a camera here: `register` finds one for a view with none")
    return [camera for camera in cameras if camera]
