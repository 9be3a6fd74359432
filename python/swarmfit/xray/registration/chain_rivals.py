"""The fits that a chain must beat: at the other levels, and of the mirrored patient."""

from dataclasses import replace
from typing import Any

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import rotations_about, turns_between
from swarmfit.xray.registration import bone_schedule, evidence, schedule
from swarmfit.xray.registration.chain import Chain
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.free_camera import FreeCamera, Term
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import Findings, Search

_OTHER_LEVELS = (-2, -1, 1, 2)
_LEFT_FOR_RIGHT = np.diag([-1.0, 1, 1])[None]


def other_places(problem: Problem[Chain], vector: Floats) -> Floats:
    """Straight spines that put other vertebrae, or the mirror image, where the middle one lies."""
    chain = problem.parameterization
    if not chain.links:
        return problem.guess[:0]
    (base,), ((own,), _) = chain.bases, chain.split(vector[None])
    centers = chain.centers[: chain.links]
    middle = np.linalg.norm(centers - problem.points_in_view(vector).mean(axis=0), axis=1).argmin()
    pose = problem.world_from_ct(vector[None], middle)[0]
    others = np.array(
        [middle, *(middle + step for step in _OTHER_LEVELS if 0 <= middle + step < chain.links)]
    )
    tangents = np.gradient(centers, axis=0)[others] if chain.links > 1 else np.eye(3)[2:]
    moves = np.tile(np.eye(4), (len(others), 1, 1))
    moves[:, :3, :3] = turns_between(tangents, tangents[0])
    moves[:, :3, 3] = centers[middle] - np.einsum("nij,nj->ni", moves[:, :3, :3], centers[others])
    poses = pose @ moves
    straight, *levels = base.placed(own[0], poses)
    if not isinstance(base, FreeCamera):
        return chain.straight(np.array([straight, *levels]))
    swapped = base.reflected(straight, rotations_about(centers[middle], _LEFT_FOR_RIGHT)[0])
    rivals = chain.straight(np.r_[[straight, *levels], swapped, swapped])
    rivals = np.r_[rivals, [vector]]
    # The last two are seen from the other side.
    rivals[-2:, Term.PERSPECTIVE] *= -1
    return rivals


def mirror_score(bent: Findings[Chain], rigid: Findings[Any], view: int, search: Search) -> float:
    """In one exact view. The mirrored patient is bent from a rigid fit, and from the `bent` shape."""
    straight = rigid.problem.of_view(view).mirrored(rigid.peaks.vectors[0])
    peaks = search.run(straight, schedule.WHOLE_CT.mirror, straight.guess, "mirror image")
    problem, guess = bent.problem.of_view(view), straight.world_from_ct(peaks.vectors)[0]
    chain, starts = problem.parameterization, problem.guess.repeat(2, axis=0)
    for bone, center in enumerate(chain.centers):
        pose = problem.world_from_ct(bent.vector[None], bone)
        motion = np.linalg.solve(guess, pose @ rotations_about(center, _LEFT_FOR_RIGHT))
        chain.split(starts)[1][1, bone] = chain.numbers_of(bone, motion)
    chain = replace(chain, bases=(replace(chain.bases[0], guess=guess),))
    mirrored = replace(problem, parameterization=chain)
    best = search.run(mirrored, bone_schedule.BENT_MIRROR, starts, "mirror image").vectors
    return float(evidence.totals(Cost(mirrored, schedule.RANKING).linearize(best)[0])[0])
