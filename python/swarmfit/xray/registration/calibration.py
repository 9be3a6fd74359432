"""The simplest camera that fits: a term of its calibration is kept only if the image shows it."""

from dataclasses import replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.fit import Fit
from swarmfit.xray.registration.free_camera import CALIBRATION, Term
from swarmfit.xray.registration.search import Search

# A term shows if it is this many standard deviations from the plain value, and also moves the rim
# of a 20 cm field by about 0.2 mm.
_DEVIATIONS = 3
_NEGLIGIBLE = {
    Term.PERSPECTIVE: 0.03,
    Term.ASPECT: 0.003,
    Term.PINCUSHION: 0.003,
    Term.S_CURVE: 0.15,
}
# A simpler camera may move the bones' images by this many mm.
_SAME_MM = 0.3


def simplified(fit: Fit, hinted: Camera | None, search: Search) -> Fit:
    """For a free camera's fit. It becomes `hinted` if the image has nothing against that."""
    problem, vector = fit.findings.polished_in, fit.findings.vector
    free, spreads = problem.parameterization, np.linalg.norm(fit.diagnostics.deviations, axis=0)

    def shows(term: Term, plain: float = 0.0) -> bool:
        return abs(vector[term] - plain) > max(_DEVIATIONS * spreads[term], _NEGLIGIBLE[term])

    unseen = tuple(term for term in CALIBRATION if not shows(term))
    if hinted and unseen == CALIBRATION:
        as_hinted = free.vectors_like([hinted], free.center)
        is_same = problem.distances(vector, as_hinted)[0] < _SAME_MM
        if is_same and not shows(Term.PERSPECTIVE, as_hinted[0, Term.PERSPECTIVE]):
            return _at(fit, as_hinted[0])
    simpler = replace(problem, parameterization=replace(free, held=unseen))
    refitted = search.ascend(simpler, schedule.POLISH, vector[None]).vectors
    refitted[:, unseen] = 0
    return _at(fit, refitted[0]) if problem.distances(vector, refitted)[0] < _SAME_MM else fit


def _at(fit: Fit, vector: Floats) -> Fit:
    return replace(fit, findings=replace(fit.findings, vector=vector))
