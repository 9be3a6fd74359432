"""Bones that their neighbours do not place, sought one at a time."""

from collections.abc import Sequence

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.registration import bone_schedule
from swarmfit.xray.registration.bone_diagnostics import bone_scores
from swarmfit.xray.registration.chain import Chain
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import Findings, Search
from swarmfit.xray.registration.verdict import RULE

# A vertebra with less than this share of the others' score may have been displaced. One that lay
# 5 mm from its place has had 0.68.
_POOR_SHARE = 0.75


def with_lone_bones(
    findings: Findings[Chain], wanted: Sequence[int], limits: dict[str, float], search: Search
) -> Findings[Chain]:
    """Seeks each wanted bone that is no vertebra, or that fits much worse than the others."""
    problem, best, chain = findings.problem, findings.vector, findings.problem.parameterization
    is_shown = problem.shows(best[None], chain.centers)[:, 0].min(axis=0)
    scores, significance = bone_scores(problem, best)
    is_lone = np.arange(len(scores)) >= chain.links
    if is_shown.any() and significance > RULE.chance:
        is_lone |= scores < _POOR_SHARE * np.median(scores[is_shown])
    peaks, all_moved = {}, best
    for bone in np.flatnonzero(is_lone & is_shown & np.isin(chain.labels, wanted)).tolist():
        alone = problem.held_at(best, limits, bone)
        found = search.run(alone, bone_schedule.LONE_BONE, alone.guess, "lone bone")
        peaks[bone] = alone.world_from_ct(found.vectors)
        all_moved = with_motions(problem, all_moved, bone, peaks[bone][:1])[0]
    if not peaks:
        return findings
    starts = [findings.peaks.vectors]
    for bone, motions in peaks.items():
        starts.append(with_motions(problem, best, bone, motions))
        if len(peaks) > 1:
            starts.append(
                with_motions(problem, all_moved, bone, np.linalg.solve(motions[0], motions))
            )
    return search.find(problem, bone_schedule.SETTLING, np.concatenate(starts), "lone bones")


def with_motions(problem: Problem[Chain], vector: Floats, bone: int, motions: Floats) -> Floats:
    """Copies of `vector`, in which a bone has first made each of some motions."""
    chain, vectors = problem.parameterization, np.tile(vector, (len(motions), 1))
    chain.split(vectors)[1][:, bone] = chain.numbers_of(
        bone, chain.motions(vector[None])[0, bone] @ motions
    )
    return vectors
