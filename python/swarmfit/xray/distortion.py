"""An image intensifier's distortion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Floats

# Past this squared distance from the centre, which is a square image's corner, it grows no more.
_REACH = 2.0
MOST_PINCUSHION, MOST_S_CURVE = 0.1, 5.0
"""Three times an intensifier's. Within them, no two pixels show the same ray."""
# Each round of the inversion leaves at most 0.8 of the error, and a real distortion's under 0.3.
_MOST_ROUNDS, _EXACT_PIXELS = 100, 1e-9


@dataclass(frozen=True)
class Distortion:
    """The pixel at the offset d from `center`, as a complex number in units of `radius`, shows what
    a pinhole camera has at d·(1 − q·|d|²). Here q is `pincushion` + i·`s_curve`, in radians.

    Attributes:
        center: (column, row).
        radius: In columns, and in rows. It is half of the image's longer side.
        pincushion: The share by which the image is stretched at that radius. Below 0, a barrel.
        s_curve: The degrees by which it is turned there, clockwise.
    """

    center: tuple[float, float]
    radius: tuple[float, float]
    pincushion: float
    s_curve: float

    def __post_init__(self) -> None:
        is_placed = np.isfinite([*self.center, *self.radius]).all() and min(self.radius) > 0
        is_mild = abs(self.pincushion) <= MOST_PINCUSHION and abs(self.s_curve) <= MOST_S_CURVE
        if not (is_placed and is_mild):
            raise ValueError(
                f"a distortion needs a finite centre, a radius above 0, a pincushion within"
                f" ±{MOST_PINCUSHION} and an S-curve within ±{MOST_S_CURVE}°"
            )

    @property
    def terms(self) -> Floats:
        """Rows: the centre, the radius and q."""
        return np.array([self.center, self.radius, (self.pincushion, np.radians(self.s_curve))])

    def undistorted(self, pixels: Floats) -> Floats:
        return pixels - flow(self.terms, pixels)

    def distorted(self, pinhole: Floats) -> Floats:
        pixels = pinhole
        for _ in range(_MOST_ROUNDS):
            pixels, before = pinhole + flow(self.terms, pixels), pixels
            if not (np.abs(pixels - before) > _EXACT_PIXELS).any():
                break
        return pixels

    def applied(self, image: Floats) -> Floats:
        """To a pinhole camera's image."""
        columns, rows = self.undistorted(np.indices(image.shape[::-1], float).T).transpose(2, 0, 1)
        return ndimage.map_coordinates(image, [rows, columns], order=1, mode="nearest")

    def resampled(self, new_from_old: Floats) -> "Distortion":
        """On other pixels, for a 3×3 map that only scales and shifts."""
        center, radius, _ = resampled_terms(self.terms, new_from_old).tolist()
        return replace(self, center=tuple(center), radius=tuple(radius))


def flow(terms: Floats, pixels: Floats) -> Floats:
    """How far a distortion has moved what each pixel shows. (..., 3, 2) broadcasts over (..., 2)."""
    center, radius, strength = np.moveaxis(terms, -2, 0)
    offsets = (pixels - center) / radius @ [1, 1j]
    moves = strength @ [1, 1j] * offsets * np.minimum(np.abs(offsets) ** 2, _REACH)
    return np.stack([moves.real, moves.imag], axis=-1) * radius


def resampled_terms(terms: Floats, new_from_old: Floats) -> Floats:
    new = terms.copy()
    new[..., :2, :] *= np.diag(new_from_old)[:2]
    new[..., 0, :] += new_from_old[:2, 2]
    return new


def no_distortion(shape: tuple[int, ...]) -> Distortion:
    """About the middle of an image."""
    rows, columns = shape
    return Distortion(((columns - 1) / 2, (rows - 1) / 2), (max(shape) / 2,) * 2, 0.0, 0.0)
