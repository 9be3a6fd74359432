"""What is measured of each bone of a chain, on the patches that show it."""

from collections.abc import Sequence

import numpy as np

from swarmfit._arrays import Bools, Floats
from swarmfit.xray.registration import evidence, schedule
from swarmfit.xray.registration.chain import Chain
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.diagnostics import (
    OTHER_CHAIN_MM,
    WRONG_MM,
    FitDiagnostics,
    peak_of,
    uncertainty_of,
    view_diagnostics,
)
from swarmfit.xray.registration.gauss_newton import step_metric
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import Findings
from swarmfit.xray.renderers.linearization import Linearization


def diagnose_bones(findings: Findings[Chain], bones: Sequence[int]) -> list[FitDiagnostics]:
    """For some of the chain's bones, by their places in it."""
    problem, top = findings.problem, findings.peaks.vectors[0]
    others = findings.peaks.vectors[1:]
    compared = np.r_[
        [top], others[problem.distances(top, others) < OTHER_CHAIN_MM], [findings.vector]
    ]
    costs = Cost(problem, schedule.RANKING), Cost(findings.polished_in, schedule.FINEST)
    (ranked, _), (fine, priors) = (cost.linearize(compared) for cost in costs)
    deviations = evidence.deviations(fine, priors, costs[1].prior_unit, step_metric(costs[1], top))

    def diagnose(bone: int) -> FitDiagnostics:
        distances = problem.distances(top, compared, bone)
        kept = np.r_[True, distances[1:-1] > WRONG_MM, True]
        distances[0] = max(problem.size, 2 * WRONG_MM)
        at_ranking, at_finest = (
            [
                _within(view, kept, mask)
                for view, mask in zip(views, cost.footprints(top, bone), strict=True)
            ]
            for cost, views in zip(costs, (ranked, fine), strict=True)
        )
        distances, offset = distances[kept][:-1], distances[-1]
        spread = problem.spread(top, deviations, bone)
        peak = peak_of((at_ranking, at_finest), distances, distances < 0, spread, offset)
        return FitDiagnostics(
            peak,
            peak.score,
            uncertainty_of(problem, top, deviations, bone),
            tuple(
                view_diagnostics(peak, view, 0.0, image)
                for view, image in zip(at_ranking, problem.images, strict=True)
            ),
            _exceeded(problem.parameterization, top, bone),
            problem.parameterization.is_calibrated,
            deviations,
        )

    return list(map(diagnose, bones))


def bone_scores(problem: Problem[Chain], vector: Floats) -> tuple[Floats, float]:
    """Each bone's share of what it could score, and the whole chain's significance."""
    cost, kept = Cost(problem, schedule.RANKING), np.array([True])
    views = cost.linearize(vector[None])[0]
    each = (
        [
            _within(view, kept, mask)
            for view, mask in zip(views, cost.footprints(vector, bone), strict=True)
        ]
        for bone in range(len(problem.parts))
    )
    return np.array([evidence.shares(own)[0] for own in each]), float(
        evidence.significances(views)[0]
    )


def _within(view: Linearization, scenes: Bools, mask: Bools) -> Linearization:
    """The scores alone, of some scenes and patches."""
    patches = view.patches[..., :2][scenes] * mask[..., None]
    return Linearization(patches, patches.sum(axis=(1, 2), dtype=float), view.curvatures[scenes])


def _exceeded(chain: Chain, vector: Floats, bone: int) -> dict[str, float]:
    """A limit holds against the rest of the CT, or else against a neighbour."""
    bones = chain.split(vector[None])[1][0]
    neighbours = [
        other for other in (bone - 1, bone + 1) if 0 <= other < chain.links and bone < chain.links
    ]
    sizes = np.abs(bones[bone] - np.r_[np.zeros((1, 6)), bones[neighbours]])
    needed, limits = sizes.reshape(-1, 2, 3).max(axis=2).min(axis=0), chain.bone_limits[::3]
    names = ("max_bone_rotation", "max_bone_translation")
    return {
        name: float(size)
        for name, size, limit in zip(names, needed, limits, strict=True)
        if size >= limit > 0
    }
