"""An X-ray matched with a CT's templates, at every roll, zoom and shift."""

import math
from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage, spatial
from scipy.spatial.transform import Rotation

from swarmfit import _native
from swarmfit._arrays import Floats, Ints
from swarmfit.xray.geometry import turns_between
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.detector import Detector
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.free_camera import Term, beam_axes
from swarmfit.xray.registration.templates import Templates

# The numbers were chosen on cases from benches/uncalibrated.py, for the true pose's rank.

# The X-ray's detail is taken on pixels this much finer than the templates', to be turned.
_OVERSAMPLING = 1.35
# It is divided by its size in a window of this many pixels, plus this share of its usual energy.
_WINDOW, _FLOOR = 7, 0.1
# Long straight edges, of a rod or of the skin, fit at many poses. Whitening weakens them.
_SPECTRUM_BLUR, _WHITENING_FLOOR, _WHITENING = 3.0, 0.15, 0.6
# The share of the disc's radius over which it fades out, since its rim fits least between steps.
# A CT that is smaller than the disc may lie anywhere in it, so then its own radius counts.
_FADE = 0.6
# From one roll or zoom to the next, bones this far out in the disc move by so many pixels.
_TYPICAL_RADIUS, _STEP_PIXELS = 0.75, 2.3
_LONGEST_STEP = 0.2
# Matches are alike if they move bones this far from the point aimed at by less than a step or so.
_LEVERS_MM, _ALIKE_PIXELS = (35.0, 60.0), 3.0
# Of the best matches, about this share are unlike any better one.
_DISTINCT_SHARE = 0.25
# Templates in one call of the kernel. Their spectra stay in a cache, and Ctrl-C is soon heard.
_MOST_TEMPLATES = 128


def best_matches(
    templates: Templates,
    image: FixedImage,
    detector: Detector,
    zooms: tuple[float, float],
    keep: int,
    phase: float,
    report: Callable[[int, int], None],
) -> Candidates:
    """The terms of the best cameras, about the templates' centre.

    `zooms` are the least and the most. `phase`, from 0 to 1, shifts the grid of rolls and zooms.
    `report` is told how many templates are done, and of how many.
    """
    queries, grid, zoom = [], [], zooms[0]
    while zoom < zooms[1]:
        radius = min(templates.radius, max(detector.shape) / 2 / math.exp(zoom), templates.extent)
        step = min(_STEP_PIXELS * templates.pixel / (_TYPICAL_RADIUS * radius), _LONGEST_STEP)
        pixel = templates.pixel * math.exp(zoom + phase * step)
        quarter = math.ceil(math.pi / 2 / step)
        rolls = (np.arange(4 * quarter) + phase) * 90 / quarter
        discs = _discs(image, detector, pixel, templates, rolls[:quarter])
        queries += [np.rot90(discs, -turns, axes=(1, 2)) for turns in range(4)]
        grid += [(roll, pixel) for roll in rolls]
        zoom += step
    stacked = np.ascontiguousarray(np.concatenate(queries))
    parts: list[Floats] = []
    for details, weights in templates.batches(_MOST_TEMPLATES):
        report(sum(part.shape[1] for part in parts), len(templates.terms))
        parts.append(_native.best_matches(details, weights, stacked).reshape(len(stacked), -1, 3))
    matches = np.concatenate(parts, axis=1).reshape(-1, 3)
    count = min(int(keep / _DISTINCT_SHARE), len(matches))
    best = np.argpartition(-matches[:, 0], count - 1)[:count]
    query, template = np.divmod(best, len(templates.terms))
    terms = _terms_at(templates, template, matches[best, 1:], *np.array(grid)[query].T)
    return distinct_terms(
        Candidates.ranked(terms, matches[best, 0]), _ALIKE_PIXELS * templates.pixel, keep
    )


def _terms_at(
    templates: Templates, template: Ints, places: Floats, rolls: Floats, pixels: Floats
) -> Floats:
    """For matches at (row, column), of discs whose pixels are `pixels` of the X-ray's own."""
    down, right = (places - (np.array(templates.details.shape[1:]) - 1) / 2).T
    terms = templates.terms[template]
    # Turned about its source, a template's camera has the match on its central ray.
    focals = templates.camera.focals(terms)
    rays = np.c_[right / focals, down / np.abs(focals), np.ones(len(down))]
    turns = Rotation.from_rotvec(np.outer(-np.sign(focals) * rolls, [0, 0, 1]), degrees=True)
    poses = templates.camera.scenes(terms).world_from_ct
    poses[:, :3] = turns.as_matrix() @ turns_between(rays, np.eye(3)[2]) @ poses[:, :3]
    return templates.camera.vectors_of(poses, focals * pixels)


def _discs(
    image: FixedImage, detector: Detector, pixel: float, templates: Templates, rolls: Floats
) -> Floats:
    """The detail around the central ray, with each roll undone, on pixels of `pixel` of its own."""
    detail, level_from_own = _detail(image, pixel / _OVERSAMPLING)
    radius = templates.radius / templates.pixel
    fade = _FADE * min(templates.radius, templates.extent) / templates.pixel
    reach = np.arange(-int(radius), int(radius) + 1)
    offsets = reach + 1j * reach[:, None]
    turned = pixel * offsets * np.exp(-1j * np.radians(rolls))[:, None, None]
    (a, b, c), (d, e, f), _ = level_from_own @ detector.pixels_from_plane
    places = [d * turned.real + e * turned.imag + f, a * turned.real + b * turned.imag + c]
    discs = ndimage.map_coordinates(detail, places, np.float32, order=1)
    discs *= ((radius - np.abs(offsets)) / fade).clip(0, 1)
    return discs / (np.linalg.norm(discs, axis=(1, 2), keepdims=True) + np.float32(1e-20))


def _detail(image: FixedImage, step: float) -> tuple[Floats, Floats]:
    """The negated divergence of the gradient, at an even contrast; and the map to its pixels."""
    fixed, level_from_own = image.level(step)
    weight = np.sqrt(fixed.weight)
    across, down = fixed.gradient
    detail = -(np.gradient(across, axis=1) + np.gradient(down, axis=0)) * weight
    energy, share = (np.abs(ndimage.uniform_filter(each, _WINDOW)) for each in (detail**2, weight))
    energy /= share + 0.02
    # The median, since a dark area with few grey levels has huge gradients.
    usual = np.median(energy[share >= share.max() / 2])
    spectrum = fft.fft2(detail / np.sqrt(energy + _FLOOR * usual + 1e-20))
    power = ndimage.gaussian_filter(np.abs(spectrum) ** 2, _SPECTRUM_BLUR, mode="wrap", truncate=2)
    usual = (power.astype(float) ** 2).sum() / (power.sum() + 1e-20) + 1e-20
    whitened = spectrum / (power / usual + _WHITENING_FLOOR) ** _WHITENING
    return fft.ifft2(whitened).real, level_from_own


def distinct_terms(ranked: Candidates, distance: float, keep: int) -> Candidates:
    """Drops each camera that shows the bones within about `distance` mm of where a better one does."""
    terms, scores = ranked
    along, around = _LEVERS_MM
    rolls = np.radians(terms[:, Term.ROLL])
    places = np.c_[
        along * beam_axes(terms[:, Term.AZIMUTH], terms[:, Term.TILT])[:, 2],
        around * np.c_[np.cos(rolls), np.sin(rolls), terms[:, Term.ZOOM]],
        terms[:, [Term.ACROSS, Term.HEIGHT]],
    ]
    repeats = spatial.KDTree(places).query_pairs(distance, output_type="ndarray")[:, 1]
    kept = np.setdiff1d(np.arange(len(terms)), repeats)[:keep]
    return Candidates(terms[kept], scores[kept])
