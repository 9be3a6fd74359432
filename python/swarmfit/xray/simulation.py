"""X-rays as an operating room gives them, from line integrals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from swarmfit._arrays import Floats, Seed
from swarmfit.xray.camera import Camera


@dataclass(frozen=True, eq=False)
class Rod:
    """A straight piece of metal, such as a screw or a wire. Lengths are in mm."""

    start: Floats
    end: Floats
    radius: float
    attenuation: float = 0.25

    def line_integrals(self, camera: Camera) -> Floats:
        """The chord of each pixel's ray, for rays that pass between the rod's ends."""
        rays = camera.rays(np.indices(camera.shape[::-1]).T)
        length = np.linalg.norm(self.end - self.start)
        axis, offset = (self.end - self.start) / length, camera.source - self.start
        cosine = rays @ axis
        sine_squared = np.maximum(1 - cosine**2, 1e-9)
        along = (offset @ axis - cosine * (rays @ offset)) / sine_squared
        miss_squared = (rays @ np.cross(axis, offset)) ** 2 / sine_squared
        chord = 2 * np.sqrt(np.maximum(self.radius**2 - miss_squared, 0) / sine_squared)
        return self.attenuation * np.minimum(chord, length) * ((along > 0) & (along < length))


def simulate_radiograph(
    line_integrals: Floats,
    camera: Camera,
    rods: Sequence[Rod] = (),
    *,
    photons: float = 4000.0,
    scatter: float = 0.3,
    gamma: float = 0.6,
    opening: float = 0.98,
    rng: Seed = None,
) -> Floats:
    """Adds metal, beam hardening, scatter, a round collimator, noise, gamma and saturation.

    Args:
        line_integrals: A DRR from `render`.
        camera: Its camera.
        rods: Metal in the beam.
        photons: Those that reach a typical pixel.
        scatter: Scattered photons for each direct one.
        gamma: The power to which the counts are raised.
        opening: The collimator's diameter, as a share of the image's longer side.
        rng: A seed or generator.

    Returns:
        Whole numbers from 0 to 1023, with bone dark.
    """
    total = line_integrals + sum(rod.line_integrals(camera) for rod in rods)
    direct = ndimage.gaussian_filter(np.exp(-total / (1 + 0.03 * total)), 0.6)
    flux = direct + scatter * ndimage.uniform_filter(direct, max(camera.shape) // 4)
    offsets = np.indices(camera.shape) - (np.array(camera.shape)[:, None, None] - 1) / 2
    is_open = np.hypot(*offsets) < opening * max(camera.shape) / 2
    typical, white = np.percentile(flux[is_open], [50, 96])
    counts = np.random.default_rng(rng).poisson(np.where(is_open, flux / typical, 0.002) * photons)
    return np.round(1023 * np.minimum(counts / (white / typical * photons), 1) ** gamma).astype(
        np.float32
    )
