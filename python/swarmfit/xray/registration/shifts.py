"""Every shift of a DRR across an X-ray, scored at once by a Fourier transform."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from swarmfit import _native
from swarmfit._arrays import Floats, Ints
from swarmfit.xray.geometry import project, rotations_about, transform_points, turns_between
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.similarity import PATCH, Target

# All three were chosen on cases from benches/cases.py.
_PEAKS_FOR_EACH_DRR = 4
_SPECTRUM_WINDOW, _WHITENING_FLOOR = 9, 0.3
# DRRs are transformed in batches that stay in a cache.
_MOST_PIXELS = 2**19


class _Peaks(NamedTuple):
    """For each peak: which DRR it is of, its shift as (right, down), and its score."""

    drrs: Ints
    shifts: Floats
    scores: Floats


def best_shifts(cost: Cost, vectors: Floats, reach: float) -> Candidates:
    """The best poses that lie within a shift of `reach` mm of `vectors`, along each axis."""
    problem, margin = cost.problem, int(reach / cost.pixel)
    cameras, poses = cost.cameras(vectors), problem.world_from_ct(vectors)
    world_cameras = cameras[:, 0] @ np.linalg.inv(poses[0])
    middle = transform_points(poses[0], problem.points_in_view(vectors[0])).mean(axis=0)
    # With one view, nothing tells the depth.
    depths = cost.pixel * np.arange(-margin, margin + 1) if len(cameras) > 1 else np.zeros(1)
    at_once = max(1, _MOST_PIXELS // math.prod(_canvas_shape(cost.targets[0], margin)))
    shifted, scores = [], []
    for first in range(0, len(vectors), at_once):
        batch = cameras[:, first : first + at_once]
        maps = [
            _shift_scores(cost, *view, margin) for view in zip(batch, cost.targets, strict=True)
        ]
        widened = [ndimage.maximum_filter(each, 3, axes=(1, 2)) for each in maps]
        for view, camera in enumerate(world_cameras):
            peaks = _highest(np.where(maps[view] == widened[view], maps[view], 0))
            others = [
                pair for n, pair in enumerate(zip(world_cameras, widened, strict=True)) if n != view
            ]
            motions, totals = _motions_to(peaks, camera, others, middle, depths)
            shifted.append(motions @ poses[first + peaks.drrs])
            scores.append(totals)
    found = problem.parameterization.placed(vectors[0], np.concatenate(shifted))
    return Candidates.ranked(found, np.concatenate(scores))


def _motions_to(
    peaks: _Peaks,
    camera: Floats,
    others: list[tuple[Floats, Floats]],
    middle: Floats,
    depths: Floats,
) -> tuple[Floats, Floats]:
    """The rigid motions that take the point `middle` to one view's peaks, and their total scores.

    Each ends at the depth that scores best in the `others`, which are cameras with their maps.
    """
    source = -np.linalg.solve(camera[:, :3], camera[:, 3])
    motions = rotations_about(source, _turns_that_shift(camera, middle, peaks.shifts))
    places = motions[:, :3] @ [*middle, 1]
    slides = depths[:, None] * (places - source)[:, None] / np.linalg.norm(middle - source)
    totals = np.repeat(peaks.scores[:, None].astype(float), len(depths), axis=1)
    for other, maps in others:
        shifts = project(other, places[:, None] + slides) - project(other, middle[None])
        totals += _at_shifts(maps, peaks.drrs, shifts)
    motions[:, :3, 3] += slides[np.arange(len(slides)), totals.argmax(axis=1)]
    return motions, totals.max(axis=1)


def _canvas_shape(target: Target, margin: int) -> tuple[int, int]:
    rows, columns = (fft.next_fast_len(side + 2 * margin) for side in target.shape)
    return rows, columns


def _shift_scores(cost: Cost, cameras: Floats, target: Target, margin: int) -> Floats:
    """(cameras, down, right): a map of each DRR's shifts, from −`margin` to `margin` pixels."""
    canvas_from_level = np.array([[1, 0, margin], [0, 1, margin], [0, 0, 1]])
    drrs = cost.render(canvas_from_level @ cameras, _canvas_shape(target, margin))
    return np.abs(_correlations(drrs, target)[:, 2 * margin :: -1, 2 * margin :: -1])


def _highest(maps: Floats) -> _Peaks:
    flat, side = maps.reshape(len(maps), -1), maps.shape[-1]
    count = min(_PEAKS_FOR_EACH_DRR, flat.shape[1])
    places = np.argpartition(-flat, count - 1, axis=1)[:, :count].ravel()
    drrs = np.arange(len(flat)).repeat(count)
    return _Peaks(drrs, np.c_[places % side, places // side] - side // 2, flat[drrs, places])


def _at_shifts(maps: Floats, drrs: Ints, shifts: Floats) -> Floats:
    """Looks up (peaks, depths, 2) shifts, each row in its DRR's map. Outside that, the score is 0."""
    side = maps.shape[-1]
    places = np.round(shifts.clip(-side, side)).astype(int) + side // 2
    right, down = np.moveaxis(places.clip(0, side - 1), -1, 0)
    return maps[drrs[:, None], down, right] * ((places >= 0) & (places < side)).all(axis=-1)


def _correlations(drrs: Floats, target: Target) -> Floats:
    """Close to the score of each DRR's window at each offset. Gradients are complex numbers."""
    gradients = np.zeros(drrs.shape, np.complex64)
    gradients.real[:, :, 1:-1] = drrs[:, :, 2:] - drrs[:, :, :-2]
    gradients.imag[:, 1:-1] = drrs[:, 2:] - drrs[:, :-2]
    energy = ndimage.uniform_filter(gradients.real**2 + gradients.imag**2, PATCH - 1, axes=(1, 2))
    gradients *= 1 / np.sqrt(np.abs(energy) + np.float32(target.floor + 1e-20))
    weight, a, b = target.planes
    # Each patch of the target is normalized to 1, so it has yet to be weighted.
    mass = ndimage.uniform_filter(weight, PATCH)
    fixed = fft.fft2((a + 1j * b) * np.sqrt(np.abs(mass)) * PATCH, drrs.shape[1:])
    # Long straight edges, of a rod or of the skin, fit at many shifts. Whitening weakens them.
    power = ndimage.uniform_filter(fixed.real**2 + fixed.imag**2, _SPECTRUM_WINDOW, mode="wrap")
    fixed /= np.sqrt(power / (power.mean() + 1e-30) + _WHITENING_FLOOR)
    spectra = fft.fft2(gradients, overwrite_x=True, workers=_native.thread_count())
    spectra *= fixed.conj()
    return fft.ifft2(spectra, overwrite_x=True, workers=_native.thread_count()).real


def _turns_that_shift(camera: Floats, point: Floats, shifts: Floats) -> Floats:
    """Rotations about the source that shift a point's image. They shift all depths alike."""
    pixels = project(camera, point[None]) + np.r_[[[0, 0]], shifts]
    rays = np.insert(pixels, 2, 1, axis=1) @ np.linalg.inv(camera[:, :3]).T
    return turns_between(rays[0], rays[1:])
