"""What is known of a view's intrinsics before its camera is found."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._defaults import SOURCE_TO_DETECTOR, SOURCE_TO_ISOCENTER
from swarmfit.xray.distortion import Distortion, no_distortion
from swarmfit.xray.geometry import facing, millimetres_per_pixel
from swarmfit.xray.view import View

# In mm. A pixel spacing that gives a detector of another size is in the wrong unit, or a stand-in.
_LIKELY_SIDES = (40, 1500)


@dataclass(frozen=True, eq=False)
class Detector:
    """An image's pixels, apart from any pose.

    Attributes:
        pixels_from_plane: 3×3, from square pixels around the central ray to the image's own.
        distortion: A rough camera's, or none, about the image's middle.
        focal: The likely focal length in those pixels, if anything tells it.
        spacing: Their size in mm, as a C-arm of the usual magnification would have them.
    """

    shape: tuple[int, int]
    pixels_from_plane: Floats
    distortion: Distortion
    focal: float | None = None
    spacing: float | None = None

    @classmethod
    def plain(cls, shape: tuple[int, int], stretch: float = 1.0) -> Self:
        """`stretch` is a row's height, in columns."""
        distortion = no_distortion(shape)
        return cls(shape, np.c_[np.eye(3, 2) * [stretch, 1], [*distortion.center, 1]], distortion)

    @classmethod
    def of(cls, view: View, seen: Floats) -> Self:
        """`seen` is a point in front of the view's camera."""
        rows, columns = view.image.shape
        if view.camera:
            intrinsics = view.camera.decompose(seen)[0]
            focal = float(intrinsics[1, 1])
            pixels_from_plane = intrinsics / [np.copysign(focal, intrinsics[0, 0]), focal, 1]
            distortion = view.camera.distortion or no_distortion((rows, columns))
            known = cls((rows, columns), pixels_from_plane, distortion, focal)
            at_patient = millimetres_per_pixel(facing(view.camera.matrix, seen), seen)
            spacing = float(at_patient) * SOURCE_TO_DETECTOR / SOURCE_TO_ISOCENTER
        elif view.pixel_spacing:
            spacing = view.pixel_spacing[0]
            known = cls.plain((rows, columns), spacing / view.pixel_spacing[1])
        else:
            return cls.plain((rows, columns))
        if not _LIKELY_SIDES[0] < spacing * max(rows, columns) < _LIKELY_SIDES[1]:
            return known
        return replace(known, focal=known.focal or SOURCE_TO_DETECTOR / spacing, spacing=spacing)
