"""Fit diagnostics: what is measured of a pose, for its verdict and its uncertainty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.geometry import camera_axes, transform_points
from swarmfit.xray.registration import evidence, schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.fixed import FixedImage
from swarmfit.xray.registration.gauss_newton import step_metric
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Polarity, Uncertainty
from swarmfit.xray.registration.search import Findings
from swarmfit.xray.renderers.linearization import Linearization

WRONG_MM = 2.0
"""A pose that puts the bones in view further than this from their places is wrong."""
OTHER_LEVEL_MM = 15.0
"""A pose further than this from another may lie on another vertebra."""
OTHER_CHAIN_MM = 3.5
"""A chain that moves most bones further than this is judged as a whole, not bone by bone."""
# The runners-up that a peak is compared with. Later ones score too little to matter.
_RIVALS = 3
# Twins that lie closer than a wrong pose are sampled almost alike, so a smaller lead counts.
_LEAST_TWIN_ERROR = 0.005
# A wrong fit's significance is usually up to this many times higher at the finest level.
_FINE_GAIN = 1.45


@dataclass(frozen=True)
class Peak:
    """The best peak of the score, in all the views or in one. Distances are reprojection distances.

    Attributes:
        score: As a share of the most that its bones could score.
        significance: The score, times the root of the number of patches that show those bones.
        best_significance: The higher of that and the finest level's, in the same scale. Thoracic
            bones show best at the finest level, and those of a coarse CT at the other.
        lead: By how many standard errors it beats its closest rival, in a paired test over blocks
            of patches: the mean for the ranking and the finest level.
        rival_distance: That rival's, in mm.
        rival_is_twin: Whether that rival is mirrored, or seen from the other side.
        twin_lead: Its lead over a mirror twin that is too close to be wrong, if there is one.
        twin_distance: That twin's, in mm.
        distant_lead: Its lead over the rivals that may lie on another vertebra.
        spread: The likely error, in mm.
        offset: The distance of the pose that is returned, in mm.
        retained: That pose's score, as a share of this one's: the mean for the two levels.
    """

    score: float
    significance: float
    best_significance: float
    lead: float
    rival_distance: float
    rival_is_twin: bool
    twin_lead: float
    twin_distance: float
    distant_lead: float
    spread: float
    offset: float
    retained: float


@dataclass(frozen=True)
class ViewDiagnostics:
    """One view's own best peak, and its fit at the pose that is returned.

    Attributes:
        mirror: The best score of the patient's mirror image, as a share of the peak's.
    """

    peak: Peak
    score: float
    significance: float
    polarity: Polarity
    mirror: float
    is_blank: bool


@dataclass(frozen=True)
class FitDiagnostics:
    """The best peak, and the score and uncertainty of the pose that is returned.

    Attributes:
        exceeded: The settings whose limits the peak lies past, with the values that would hold it.
        is_calibrated: Whether the cameras were given, and not found.
        deviations: Of the peak's vector, as rows whose outer products sum to its covariance.
    """

    peak: Peak
    score: float
    uncertainty: Uncertainty
    views: tuple[ViewDiagnostics, ...]
    exceeded: dict[str, float]
    is_calibrated: bool
    deviations: Floats


# The order of the vectors that are linearized. The rivals lie between.
_TOP, _RETURNED = 0, -1


def diagnose(findings: Findings[Any]) -> FitDiagnostics:
    problem, vector, peaks = findings.problem, findings.vector, findings.peaks
    peak, ranked, deviations = _measure(problem, findings.polished_in, vector, peaks)
    views = tuple(_diagnose_view(findings, view, peak, fit) for view, fit in enumerate(ranked))
    exceeded = problem.parameterization.exceeded(peaks.vectors[0])
    # A pose that lies beside its peak is that much less sure, but for what the user holds fixed.
    offset = (peaks.vectors[0] - vector) * (problem.limits > 0)
    uncertainty = uncertainty_of(problem, vector, np.r_[deviations, [offset]])
    score = float(evidence.shares(ranked)[_RETURNED])
    return FitDiagnostics(
        peak,
        score,
        uncertainty,
        views,
        exceeded,
        problem.parameterization.is_calibrated,
        deviations,
    )


def _diagnose_view(
    findings: Findings[Any], view: int, common: Peak, fit: Linearization
) -> ViewDiagnostics:
    peak, best_score = common, abs(fit.totals[_TOP, 0])
    if findings.view_peaks:
        alone = findings.problem.of_view(view), findings.polished_in.of_view(view)
        peak = _measure(*alone, findings.vector, findings.view_peaks[view])[0]
        best_score = findings.view_peaks[view].scores[0]
    mirror = findings.mirror_scores[view] / (best_score + 1e-30) if findings.mirror_scores else 0
    return view_diagnostics(peak, fit, float(mirror), findings.problem.images[view])


def view_diagnostics(
    peak: Peak, fit: Linearization, mirror: float, image: FixedImage
) -> ViewDiagnostics:
    return ViewDiagnostics(
        peak,
        float(evidence.shares([fit])[_RETURNED]),
        float(evidence.significances([fit])[_RETURNED]),
        "bone-dark" if fit.totals[_RETURNED, 0] < 0 else "bone-bright",
        mirror,
        image.is_blank,
    )


def _measure(
    problem: Problem[Any], polished_in: Problem[Any], vector: Floats, peaks: Candidates
) -> tuple[Peak, list[Linearization], Floats]:
    """The best of `peaks`; each view's linearization at the ranking level; and its deviations."""
    top = peaks.vectors[0]
    ranking, finest = Cost(problem, schedule.RANKING), Cost(polished_in, schedule.FINEST)
    offset, distances = (
        problem.distances(top, vector[None])[0],
        problem.distances(top, peaks.vectors),
    )
    is_mirrored = problem.are_mirrored(peaks.vectors)
    is_twin = is_mirrored != is_mirrored[_TOP]
    rivals = np.union1d(
        np.flatnonzero(distances > WRONG_MM)[:_RIVALS],
        np.r_[
            np.flatnonzero(distances > OTHER_LEVEL_MM)[:1],
            np.flatnonzero(is_twin & (distances <= WRONG_MM))[:1],
        ],
    )
    compared = np.r_[[top], peaks.vectors[rivals], [vector]]
    ranked, (fine, priors) = ranking.linearize(compared)[0], finest.linearize(compared)
    deviations = evidence.deviations(fine, priors, finest.prior_unit, step_metric(finest, top))
    spread = problem.spread(top, deviations)
    beams = problem.cameras(compared)[0, :-1, 2, :3]
    are_twins = np.r_[False, is_twin[rivals]] | (beams @ beams[_TOP] < 0)
    # The first lead is over a score of 0, which any pose far enough away has.
    distances = np.r_[max(problem.size, 2 * WRONG_MM), distances[rivals]]
    return peak_of((ranked, fine), distances, are_twins, spread, offset), ranked, deviations


def peak_of(
    levels: tuple[list[Linearization], list[Linearization]],
    distances: Floats,
    are_twins: Bools,
    spread: float,
    offset: float,
) -> Peak:
    """From the ranking and the finest level's scenes: the top, its rivals, and the returned pose.

    `distances` and `are_twins` are the rivals', after an entry for a pose that scores 0.
    """
    leads, twin_leads = (
        np.mean([evidence.leads(level, least)[:_RETURNED] for level in levels], axis=0)
        for least in (evidence.LEAST_ERROR, _LEAST_TWIN_ERROR)
    )
    ranked, fine = (float(evidence.significances(level)[_TOP]) for level in levels)
    is_wrong = distances > WRONG_MM
    closest = np.where(is_wrong, leads, np.inf).argmin()
    totals = np.array([evidence.totals(level) for level in levels])
    return Peak(
        float(evidence.shares(levels[0])[_TOP]),
        ranked,
        max(ranked, fine / _FINE_GAIN),
        float(leads[closest]),
        float(distances[closest]),
        bool(are_twins[closest]),
        float(twin_leads[are_twins & ~is_wrong].min(initial=np.inf)),
        float(distances[are_twins & ~is_wrong].max(initial=0)),
        float(leads[distances >= min(OTHER_LEVEL_MM, distances[0])].min()),
        float(spread),
        float(offset),
        float(np.minimum(1, totals[:, _RETURNED] / (totals[:, _TOP] + 1e-30)).mean()),
    )


def uncertainty_of(
    problem: Problem[Any], vector: Floats, deviations: Floats, part: int | None = None
) -> Uncertainty:
    """Along the first camera's axes, at the middle of the bones in view."""
    small = 1e-3
    poses = problem.world_from_ct(vector + small * np.r_[problem.guess, deviations], part)
    scene = problem.parameterization.scenes(vector[None])
    axes = camera_axes(scene.cameras[0, 0] @ np.linalg.inv(scene.world_from_ct[0]))
    middles = transform_points(poses, problem.points_in_view(vector, part).mean(axis=0)[None])[:, 0]
    turns = Rotation.from_matrix(poses[1:, :3, :3] @ poses[0, :3, :3].T).as_rotvec(degrees=True)
    changes = np.c_[(middles[1:] - middles[0]) @ axes.T, turns @ axes.T]
    return Uncertainty(*(np.linalg.norm(changes, axis=0) / small).tolist())
