"""Fit diagnostics: what is measured of a pose, for its verdict and its uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import camera_axes, transform_points
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.gauss_newton import step_metric
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Polarity, Uncertainty
from swarmfit.xray.registration.search import Findings
from swarmfit.xray.renderers import Linearization
from swarmfit.xray.similarity import block_sums

WRONG_MM = 2.0
"""A pose that puts the bones in view further than this from their places is wrong."""
OTHER_LEVEL_MM = 15.0
"""A pose further than this from another may lie on another vertebra."""
# Neighbouring patches err together, so blocks of this many a side are taken as independent.
_BLOCK = 2
# The runners-up that a peak is compared with. Later ones score too little to matter.
_RIVALS = 3
# Sampling alone changes a score by about this share, so no smaller lead means anything.
_LEAST_ERROR = 0.02


@dataclass(frozen=True)
class Peak:
    """The best peak of the score, in all the views or in one. Distances are reprojection distances.

    Attributes:
        score: As a share of the most that its bones could score.
        significance: The score, times the root of the number of patches that show those bones.
        lead: By how many standard errors it beats its closest rival, in a paired test over blocks
            of patches: the mean for the ranking and the finest level.
        rival_distance: That rival's, in mm.
        distant_lead: Its lead over the rivals that may lie on another vertebra.
        spread: The likely error, in mm.
        offset: The distance of the pose that is returned, in mm.
        retained: That pose's score, as a share of this one's: the mean for the two levels.
    """

    score: float
    significance: float
    lead: float
    rival_distance: float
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
    """

    peak: Peak
    score: float
    uncertainty: Uncertainty
    views: tuple[ViewDiagnostics, ...]
    exceeded: dict[str, float]


# The order of the vectors that are linearized. The rivals lie between.
_TOP, _RETURNED = 0, -1


def diagnose(findings: Findings) -> FitDiagnostics:
    problem, vector, peaks = findings.problem, findings.vector, findings.peaks
    peak, ranked, deviations = _measure(problem, findings.polished_in, vector, peaks)
    views = tuple(_diagnose_view(findings, view, peak, fit) for view, fit in enumerate(ranked))
    exceeded: dict[str, float] = {}
    sizes = np.abs(peaks.vectors[0])
    for index in np.flatnonzero(sizes > problem.limits):
        name = problem.parameterization.limit_names[index]
        exceeded[name] = max(exceeded.get(name, 0), float(sizes[index]))
    # A pose that lies beside its peak is that much less sure, but for what the user holds fixed.
    offset = (peaks.vectors[0] - vector) * (problem.limits > 0)
    uncertainty = _uncertainty(problem, vector, np.r_[deviations, [offset]])
    return FitDiagnostics(peak, _score(ranked, _RETURNED)[0], uncertainty, views, exceeded)


def _diagnose_view(
    findings: Findings, view: int, common: Peak, fit: Linearization
) -> ViewDiagnostics:
    peak, best_score = common, abs(fit.totals[_TOP, 0])
    if findings.view_peaks:
        alone = findings.problem.of_view(view), findings.polished_in.of_view(view)
        peak = _measure(*alone, findings.vector, findings.view_peaks[view])[0]
        best_score = findings.view_peaks[view].scores[0]
    mirror = findings.mirror_scores[view] / (best_score + 1e-30) if findings.mirror_scores else 0
    return ViewDiagnostics(
        peak,
        *_score([fit], _RETURNED),
        "bone-dark" if fit.totals[_RETURNED, 0] < 0 else "bone-bright",
        float(mirror),
        findings.problem.images[view].is_blank,
    )


def _measure(
    problem: Problem, polished_in: Problem, vector: Floats, peaks: Candidates
) -> tuple[Peak, list[Linearization], Floats]:
    """The best of `peaks`; each view's linearization at the ranking level; and its deviations."""
    top = peaks.vectors[0]
    ranking, finest = Cost(problem, schedule.RANKING), Cost(polished_in, schedule.FINEST)
    offset, distances = (
        problem.distances(top, vector[None])[0],
        problem.distances(top, peaks.vectors),
    )
    rivals = np.union1d(
        np.flatnonzero(distances > WRONG_MM)[:_RIVALS],
        np.flatnonzero(distances > OTHER_LEVEL_MM)[:1],
    )
    # The last lead is over a score of 0, which any pose far enough away has.
    distances = np.r_[distances[rivals], problem.size]
    compared = np.r_[[top], peaks.vectors[rivals], [vector]]
    ranked, fine = ranking.linearize(compared), finest.linearize(compared)
    leads = (_leads(ranked) + _leads(fine)) / 2
    deviations = _deviations(fine, step_metric(finest, top))
    peak = Peak(
        *_score(ranked, _TOP),
        float(leads.min()),
        float(distances[leads.argmin()]),
        float(leads[distances >= min(OTHER_LEVEL_MM, problem.size)].min()),
        float(np.sqrt(((deviations @ problem.reprojection_metric(top)) * deviations).sum())),
        float(offset),
        (_retained(ranked) + _retained(fine)) / 2,
    )
    return peak, ranked, deviations


def _score(views: list[Linearization], index: int) -> tuple[float, float]:
    """As a share of what is attainable; and its significance."""
    attainable = np.concatenate([view.patches[index, ..., 1].ravel() for view in views]).astype(
        float
    )
    reached = sum(abs(view.totals[index, 0]) for view in views)
    return float(reached / (attainable.sum() + 1e-12)), float(
        reached / (np.linalg.norm(attainable) + 1e-12)
    )


def _retained(views: list[Linearization]) -> float:
    reached = np.abs([view.totals[:, 0] for view in views]).sum(axis=0)
    return min(1.0, float(reached[_RETURNED] / (reached[_TOP] + 1e-30)))


def _leads(views: list[Linearization]) -> Floats:
    """The top's lead over each rival, and then over a score of 0."""
    blocks = np.concatenate(
        [_block_sums(view.patches[..., 0]) * np.sign(view.totals[:, :1]) for view in views], axis=1
    )
    differences = blocks[_TOP] - np.r_[blocks[_TOP + 1 : _RETURNED], 0 * blocks[:1]]
    errors = np.hypot(np.linalg.norm(differences, axis=1), _LEAST_ERROR * blocks[_TOP].sum())
    return differences.sum(axis=1) / (errors + 1e-30)


def _deviations(views: list[Linearization], metric: Floats) -> Floats:
    """Rows whose outer products sum to the peak's covariance.

    Each is how far one block of patches pulls the pose: a sandwich estimate, which needs no
    model of the noise.
    """
    pulls = [_block_sums(np.moveaxis(view.patches[_TOP, ..., 2:], -1, 0)) for view in views]
    curvature = sum(view.curvatures[_TOP] for view in views)
    ridge = 1e-6 * (curvature * np.linalg.inv(metric)).sum() + 1e-20
    return np.concatenate(pulls, axis=1).T @ np.linalg.inv(curvature + ridge * metric)


def _uncertainty(problem: Problem, vector: Floats, deviations: Floats) -> Uncertainty:
    """Along the first camera's axes, at the middle of the bones in view."""
    small = 1e-3
    scenes = problem.parameterization.scenes(vector + small * np.r_[problem.guess, deviations])
    poses = scenes.world_from_ct
    axes = camera_axes(scenes.cameras[0, 0] @ np.linalg.inv(poses[0]))
    middles = transform_points(poses, problem.points_in_view(vector).mean(axis=0)[None])[:, 0]
    turns = Rotation.from_matrix(poses[1:, :3, :3] @ poses[0, :3, :3].T).as_rotvec(degrees=True)
    changes = np.c_[(middles[1:] - middles[0]) @ axes.T, turns @ axes.T]
    return Uncertainty(*(np.linalg.norm(changes, axis=0) / small).tolist())


def _block_sums(patches: Floats) -> Floats:
    """(n, patch rows, patch columns) to (n, blocks)."""
    padding = [(0, 0), *((0, -side % _BLOCK) for side in patches.shape[1:])]
    return block_sums(np.pad(patches, padding), _BLOCK).reshape(len(patches), -1)
