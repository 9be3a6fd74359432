"""An X-ray's file as a view."""

from typing import Any

from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit._output import PathLike
from swarmfit.xray.files.dicom_camera import (
    is_dicom,
    is_treatment_image,
    read_dicom_camera,
    read_geometry,
)
from swarmfit.xray.files.radiographs import read_radiograph
from swarmfit.xray.view import View


def read_view(
    path: PathLike,
    isocenter: ArrayLike | None = None,
    *,
    frame: int = 0,
    mask: ArrayLike | None = None,
    exact: bool | None = None,
    **tags: Any,
) -> View:
    """An X-ray, with as much geometry as its DICOM tags give: a camera, a pixel spacing or none.

    Args:
        path: The X-ray.
        isocenter: The point of the CT on the central ray. By default a C-arm is aimed at the CT's
            centre, and an RTIMAGE gives its own.
        frame: Of a file that has several.
        mask: As for `View`.
        exact: As for `View`.
        **tags: As for `read_dicom_camera`.
    """
    image = read_radiograph(path, frame=frame)
    return tagged_view(image, path, isocenter, frame, mask, exact, tags)


def tagged_view(
    image: Floats,
    path: PathLike,
    isocenter: ArrayLike | None,
    frame: int,
    mask: ArrayLike | None,
    exact: bool | None,
    tags: dict[str, Any],
) -> View:
    """For a frame that has been read from `path`."""
    if not (tags or is_dicom(path)):
        return View(image, mask=mask, exact=exact)
    if is_treatment_image(path, tags):
        return View(image, read_dicom_camera(path, isocenter, **tags), mask, exact=exact)
    camera, spacing = read_geometry(
        path, (0, 0, 0) if isocenter is None else isocenter, frame, tags
    )
    return View(image, camera, mask, pixel_spacing=spacing, exact=exact, centered=isocenter is None)
