"""The search for one view's camera, with no start or from a hint."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.detector import Detector
from swarmfit.xray.registration.evidence import significances
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.free_camera import CALIBRATION, FreeCamera, Term
from swarmfit.xray.registration.matching import best_matches, distinct_terms
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.plan import BlindRound, Plan, Screening, Stage
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import CARRIED_PEAKS, Findings, Search
from swarmfit.xray.registration.templates import Templates, long_axis
from swarmfit.xray.view import View

# Pixels across the X-ray when instruments are masked: enough that their edges are thin.
# The cortex of a small bone, such as a wrist's, looks like metal on any but fine pixels.
_MASKING_SIDES, _SMALL_MM = (400, 1000), 45.0
# Cameras whose zooms differ by less share one pyramid level.
_ZOOM_BAND = 0.25
# A raw score grows with the area that the CT covers, so only zooms this close are ranked by it.
_COMPARABLE_ZOOM = 0.3


class BlindSearch:
    """Holds one view's masked X-ray. Cameras are handed on as terms about the CT's long axis."""

    def __init__(self, moving: MovingVolume, view: View, search: Search) -> None:
        self._moving, self._search = moving, search
        shape = view.image.shape
        center, radius = long_axis(moving)
        is_small = not moving.window.has_soft_tissue or radius < _SMALL_MM
        finest = math.sqrt(math.prod(shape)) / _MASKING_SIDES[is_small]
        self.image = FixedImage(view.image, view.mask, np.c_[[0, 0], shape] - 0.5, finest)
        self._detector = Detector.of(view, moving.volume.center)
        self.camera = FreeCamera(self._detector, center, np.zeros(len(Term)))

    def rounds(
        self, plan: Plan, hints: Iterable[Sequence[Camera]] = ()
    ) -> Iterator[Findings[FreeCamera]]:
        """What is found from each list of hints, and then by each of the plan's rounds."""
        carried: Floats = np.empty((0, len(Term)))
        for cameras in hints:
            starts = np.r_[self.camera.vectors_like(cameras, self._moving.volume.center), carried]
            terms = self._screened(starts, schedule.LAST_SCREENING).vectors
            yield (findings := self._refined(plan, terms, bool(len(carried))))
            carried = self._carried(findings)
        for each in plan.blind:
            terms = self.matches(
                Templates.of(self._moving, each.sampling), self.zooms(each), each.matches
            )
            terms = self.screened(terms, each, carried)
            yield (findings := self._refined(plan, terms, bool(len(carried))))
            carried = self._carried(findings)

    def matches(self, templates: Templates, zooms: tuple[float, float], count: int) -> Floats:
        phase, report = self._search.rng.random(), functools.partial(self._search.tell, "all sides")
        return best_matches(
            templates, self.image, self._detector, zooms, count, phase, report
        ).vectors

    def screened(self, terms: Floats, each: BlindRound, carried: Floats) -> Floats:
        first, second = each.screenings
        return self._screened(np.r_[self._screened(terms, first).vectors, carried], second).vectors

    def zooms(self, each: BlindRound) -> tuple[float, float]:
        """The least and the most, as `Term.ZOOM`."""
        widest, narrowest = max(self._detector.shape) / np.array(each.fields[::-1])
        if self._detector.spacing and each.magnifications:
            widest, narrowest = np.array(each.magnifications) / self._detector.spacing
        return math.log(widest), math.log(narrowest)

    def problem(self, camera: FreeCamera, zoom: float) -> Problem[FreeCamera]:
        pixel = math.exp(-zoom)
        whole = np.sort(np.ptp(self._moving.volume.corners, axis=0))[1:]
        shown = np.minimum(whole, pixel * np.sort(self._detector.shape))
        return Problem(
            self._moving, (self.image,), camera, math.sqrt(shown.prod()), np.array([pixel])
        )

    def _screened(self, terms: Floats, screening: Screening) -> Candidates:
        """Ascends from each, and ranks them by significance, which is fair to every zoom."""
        plain = replace(self.camera, held=CALIBRATION, has_priors=False)
        bands, found = np.round(terms[:, Term.ZOOM] / _ZOOM_BAND), []
        for band in np.unique(bands):
            members = terms[bands == band]
            camera = plain.around(members[0])
            problem = self.problem(camera, band * _ZOOM_BAND)
            side = min(problem.size, screening.level.widest_field) / screening.pixel
            level = replace(screening.level, side=max(screening.level.side, round(side)))
            stage = Stage(level, screening.iterations, len(members))
            vectors = self._search.ascend(problem, stage, members - camera.origin).vectors
            scores = significances(Cost(problem, level).linearize(vectors)[0])
            found.append((vectors + camera.origin, scores))
        ranked = Candidates.ranked(*(np.concatenate(parts) for parts in zip(*found, strict=True)))
        return distinct_terms(ranked, screening.pixel, screening.keep)

    def _refined(self, plan: Plan, terms: Floats, is_doubted: bool) -> Findings[FreeCamera]:
        """Calibrates the best, and challenges it with its twins, other vertebrae and the others."""
        zoom = terms[0, Term.ZOOM]
        terms = terms[np.abs(terms[:, Term.ZOOM] - zoom) < _COMPARABLE_ZOOM]
        seen = self.problem(self.camera, zoom).points_in_view(terms[0])
        camera = replace(self.camera, center=seen.mean(axis=0))
        terms = camera.vectors_from(self.camera, terms)
        camera = camera.around(terms[0])
        starts = camera.with_usual_perspective(
            terms - camera.origin, np.sign(terms[:, Term.PERSPECTIVE])
        )
        problem = self.problem(camera, terms[0, Term.ZOOM])
        stages = (is_doubted and plan.doubted_calibration) or plan.calibration
        return self._search.find(problem, stages, starts, "calibration")

    def _carried(self, findings: Findings[FreeCamera]) -> Floats:
        found = findings.problem.parameterization
        return self.camera.vectors_from(found, findings.peaks.vectors[:CARRIED_PEAKS])
