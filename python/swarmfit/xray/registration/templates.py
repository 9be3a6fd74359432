"""DRRs of a CT from all sides. They are made once, and serve every X-ray."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.camera import MAX_IMAGE_SIDE
from swarmfit.xray.registration.detector import Detector
from swarmfit.xray.registration.free_camera import FreeCamera, Term, beam_axes
from swarmfit.xray.registration.moving import MovingVolume

# The numbers were chosen on cases from benches/uncalibrated.py, for the true pose's rank.

_VOXEL_SHARE = 0.6
# Detail is divided by its size in a window of this many pixels, plus this share of its usual energy.
_WINDOW, _FLOOR = 5, 0.7
# A match is divided by the root of the energy under the disc, plus this share of the most there is.
_OVERLAP_FLOOR = 0.6
# The side of a square that covers about as much as the faded disc, in its diameters.
_DISC_AS_SQUARE = 0.7
# A CT that is small beside the pixels gets finer ones, at least this many across its bones.
_LEAST_ACROSS = 56
# The share of the sample points that a template's ends may cut off.
_OUTLIERS = 0.01
# In pixels: the room around the bones, the tallest whole template, and a taller one's tiles.
_MARGIN, _TALLEST, _TILE, _TILE_OVERLAP = 4, 192, 144, 40
# In mm: more than any patient, across the long axis and along it.
_WIDEST, _LONGEST = 1000, 2500
_SIDES = sorted(
    side
    for twos in range(9)
    for threes in range(3)
    if (side := _native.SIDE_MULTIPLE * 2**twos * 3**threes) <= MAX_IMAGE_SIDE
)


@dataclass(frozen=True)
class Sampling:
    """Which DRRs are made.

    Attributes:
        pixel: In mm.
        step: Degrees between neighbouring directions.
        tilt: The most, in degrees each way.
        soft_tissue: Its share in the DRRs.
        radius: In mm, of the disc of the X-ray that is matched.
        phase: The share of a step by which the directions are turned.
    """

    pixel: float
    step: float
    tilt: float
    soft_tissue: float
    radius: float
    phase: float = 0.0


@dataclass(frozen=True, eq=False)
class Templates:
    """The DRRs, and then their flipped copies, which are the mirrored views from the other side.

    Attributes:
        unflipped: Each DRR's vector in `camera`.
        details: (DRRs, rows, columns): the fine detail of each, at an even contrast.
        weights: Of a match at each place.
        extent: The radius of the bones, in mm.
        flips: Which of the two halves are in use.
    """

    camera: FreeCamera
    unflipped: Floats
    details: Floats
    weights: Floats
    pixel: float
    radius: float
    extent: float
    flips: tuple[bool, ...] = (False, True)

    @classmethod
    def of(cls, moving: MovingVolume, sampling: Sampling) -> Self:
        if sampling not in moving.prepared:
            moving.prepared[sampling] = cls._rendered(moving, sampling)
        return moving.prepared[sampling]

    def handed(self, is_mirrored: bool) -> Self:
        """The half that an X-ray of known handedness can match."""
        return replace(self, flips=(is_mirrored,))

    @property
    def terms(self) -> Floats:
        flipped = self.unflipped.copy()
        flipped[:, Term.AZIMUTH] += 180
        flipped[:, [Term.TILT, Term.PERSPECTIVE]] *= -1
        return np.concatenate([flipped if flip else self.unflipped for flip in self.flips])

    def batches(self, size: int) -> Iterator[tuple[Floats, Floats]]:
        """Details and weights, in the order of `terms`. Only a batch at a time is held flipped."""
        for flip, first in itertools.product(self.flips, range(0, len(self.details), size)):
            part = np.s_[first : first + size, :, :: -1 if flip else 1]
            yield np.ascontiguousarray(self.details[part]), np.ascontiguousarray(self.weights[part])

    @classmethod
    def _rendered(cls, moving: MovingVolume, sampling: Sampling) -> Self:
        points, directions = moving.sample_points, _directions(sampling)
        center, extent = long_axis(moving)
        if (np.ptp(points, axis=0) > (_WIDEST, _WIDEST, _LONGEST)).any():
            raise ValueError(
                f"the CT is past the limit for a search with no start, {_WIDEST} mm across and"
                f" {_LONGEST} mm along z: check that its voxels' sizes are in mm"
            )
        pixel = min(sampling.pixel, max(2 * extent / _LEAST_ACROSS, sampling.pixel / 3))
        seen = np.abs((points - center) @ beam_axes(*directions.T)[:, 1::-1].swapaxes(1, 2))
        sides = 2 * (np.quantile(seen, 1 - _OUTLIERS, axis=1).max(axis=0) / pixel + _MARGIN)
        disc = 2 * int(sampling.radius / pixel) + 1
        rows, columns = (_SIDES[np.searchsorted(_SIDES, max(side, disc))] for side in sides)
        tile = _SIDES[np.searchsorted(_SIDES, max(_TILE, disc))]
        count = (
            math.ceil((sides[0] - _TILE_OVERLAP) / (tile - _TILE_OVERLAP))
            if rows > max(tile, _TALLEST)
            else 1
        )
        rows = tile if count > 1 else rows
        heights = (np.arange(count) - (count - 1) / 2) * (sides[0] - rows) / max(count - 1, 1)

        terms = np.zeros((count, len(directions), len(Term)))
        terms[..., [Term.AZIMUTH, Term.TILT]] = directions
        terms[..., Term.HEIGHT], terms[..., Term.ZOOM] = pixel * heights[:, None], -np.log(pixel)
        terms[..., Term.PERSPECTIVE] = 1
        terms = terms.reshape(-1, len(Term))
        free = FreeCamera(Detector.plain((rows, columns)), center, 0 * terms[0])
        cameras = free.scenes(terms).cameras[0]
        renderer = moving.renderer(_VOXEL_SHARE * pixel, sampling.soft_tissue)
        details = _details(renderer.render(cameras, (rows, columns), coarse=True))
        return cls(free, terms, details, _weights(details, disc), pixel, sampling.radius, extent)


def long_axis(moving: MovingVolume) -> tuple[Floats, float]:
    """The middle of the bones, through which it runs; and their radius, in mm."""
    low, high = np.quantile(moving.sample_points, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    return (low + high) / 2, max(float(np.linalg.norm(high - low)) / 2, 1.0)


def _directions(sampling: Sampling) -> Floats:
    """(azimuth, tilt) on a hexagonal grid."""
    rise, most = sampling.step * math.sqrt(3) / 2, sampling.tilt
    directions = []
    for ring in range(-int(most / rise), int(most / rise) + 1):
        count = max(1, round(360 * math.cos(math.radians(ring * rise)) / sampling.step))
        turns = (np.arange(count) + ring % 2 / 2 + sampling.phase) * 360 / count
        directions += [(turn, ring * rise) for turn in turns]
    return np.array(directions)


def _details(drrs: Floats) -> Floats:
    """The negated Laplacian, divided by its local size. `drrs` is overwritten."""
    details = np.zeros_like(drrs)
    inner = details[:, 1:-1, 1:-1]
    inner += 4 * drrs[:, 1:-1, 1:-1]
    for neighbours in (
        drrs[:, 2:, 1:-1],
        drrs[:, :-2, 1:-1],
        drrs[:, 1:-1, 2:],
        drrs[:, 1:-1, :-2],
    ):
        inner -= neighbours
    energy = np.square(details, out=drrs)
    np.abs(ndimage.uniform_filter(energy, _WINDOW, energy, axes=(1, 2)), out=energy)
    sample = energy[:, ::7, ::7]
    sample = sample[sample >= 1e-4 * sample.max()]
    usual = np.minimum(sample, np.percentile(sample, 90)).mean()
    energy += _FLOOR * usual + 1e-20
    details /= np.sqrt(energy, out=energy)
    return details


def _weights(details: Floats, disc: int) -> Floats:
    """One row for each band of rows, as the kernel takes them."""
    count, rows, columns = details.shape
    band, side = _native.SIDE_MULTIPLE, _DISC_AS_SQUARE * disc
    bands = np.einsum("nbrc,nbrc->nbc", *[details.reshape(count, -1, band, columns)] * 2)
    gaps = np.abs(np.arange(0, rows, band)[:, None] - np.arange(0, rows, band))
    covered = ((side / 2 - gaps) / band + 0.5).clip(0, 1).astype(np.float32)
    energy = ndimage.uniform_filter1d(covered @ bands, int(side), mode="constant")
    return 1 / np.sqrt(np.abs(energy) + np.float32(_OVERLAP_FLOOR * energy.max() + 1e-20))
