"""The search with exact cameras, for a CT that may lie anywhere in their beams."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import facing, millimetres_per_pixel
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.blind import BlindSearch
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import Rigid
from swarmfit.xray.registration.plan import BlindRound, Plan
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import CARRIED_PEAKS, Findings, Search
from swarmfit.xray.registration.templates import Templates
from swarmfit.xray.triangulation import triangulate
from swarmfit.xray.view import View, cameras_of

# Further than any CT is long.
_NO_LIMITS = {"max_rotation": 180.0, "max_translation": 3000.0}
# In mm: how far the size of a match in one view may misplace it along the beam.
_DEPTH_ERROR = 90.0
# Of the matches, the share that goes on once all the views have scored them.
_KEPT_SHARE = 0.25


def rounds_anywhere(
    moving: MovingVolume, views: Sequence[View], plan: Plan, search: Search
) -> Iterator[Findings[Rigid]]:
    """Each view is searched by itself, and what it finds is then slid along its beam to fit all."""
    cameras = cameras_of(views)
    crossing = _crossing(cameras)
    searches = [BlindSearch(moving, view, search) for view in views]
    carried: Floats = np.empty((0, 4, 4))
    for each in schedule.ANYWHERE_ROUNDS:
        templates = Templates.of(moving, each.sampling)
        found = [
            _poses(*pair, templates, each, crossing) for pair in zip(searches, cameras, strict=True)
        ]
        guess = (carried if len(carried) else found[0])[0]
        problem = _problem(searches, cameras, guess, crossing)
        if len(views) > 1:
            found = [_at_best_depths(problem, *pair) for pair in zip(found, cameras, strict=True)]
        starts = problem.parameterization.placed(
            problem.guess[0], np.concatenate([carried, *found])
        )
        best = search.run(problem, schedule.ANYWHERE, starts, "anywhere").vectors
        # Rotation vectors are even only near 0.
        poses = problem.world_from_ct(best)
        problem = _problem(searches, cameras, poses[0], crossing)
        starts = problem.parameterization.placed(problem.guess[0], poses)
        yield (
            findings := search.cross_check(
                search.find(problem, schedule.CHALLENGED, starts, "anywhere"), plan
            )
        )
        carried = problem.world_from_ct(findings.peaks.vectors[:CARRIED_PEAKS])


def _crossing(cameras: Sequence[Camera]) -> Floats | None:
    """Where the rays through the images' middles meet, if they do."""
    with contextlib.suppress(ValueError):
        return triangulate(cameras, [(np.array(camera.shape[::-1]) - 1) / 2 for camera in cameras])
    return None


def _poses(
    search: BlindSearch,
    camera: Camera,
    templates: Templates,
    each: BlindRound,
    crossing: Floats | None,
) -> Floats:
    """One view's guesses at `world_from_ct`, the best first."""
    zooms = search.zooms(replace(each, magnifications=None))
    seen = search.camera.center if crossing is None else crossing
    if crossing is not None:
        # Another view sees about as far along this one's beam as this one sees across it.
        matrix = facing(camera.matrix, crossing)
        pixel = float(millimetres_per_pixel(matrix, crossing))
        depth = min(max(camera.shape) / 2 * pixel / (matrix[2] @ [*crossing, 1]), 0.5)
        zooms = -math.log(pixel * (1 + depth)), -math.log(pixel * (1 - depth))
    intrinsics, rotation, shift = camera.decompose(seen)
    terms = search.matches(templates.handed(bool(intrinsics[0, 0] < 0)), zooms, each.matches)
    terms = np.r_[search.screened(terms, each, terms[:0]), terms]
    terms = search.camera.with_usual_perspective(terms, np.sign(intrinsics[0, 0]))
    camera_from_world = np.r_[np.c_[rotation, shift], [[0, 0, 0, 1]]]
    return np.linalg.solve(camera_from_world, search.camera.scenes(terms).world_from_ct)


def _problem(
    searches: Sequence[BlindSearch],
    cameras: Sequence[Camera],
    guess: Floats,
    crossing: Floats | None,
) -> Problem[Rigid]:
    rigid = Rigid.around(cameras, guess, searches[0].camera.center, _NO_LIMITS)
    seen = guess[:3] @ [*rigid.pivot, 1] if crossing is None else crossing
    pixel_sizes = millimetres_per_pixel(rigid.matrices, seen)
    first = searches[0].problem(searches[0].camera, -math.log(pixel_sizes[0]))
    return Problem(
        first.moving, tuple(search.image for search in searches), rigid, first.size, pixel_sizes
    )


def _at_best_depths(problem: Problem[Rigid], poses: Floats, camera: Camera) -> Floats:
    """The best of one view's poses, each slid along its beam to where it fits all the views best."""
    cost, rigid = Cost(problem, schedule.DEPTH_SCAN), problem.parameterization
    depths = np.arange(-_DEPTH_ERROR, _DEPTH_ERROR, cost.pixel)
    rays = poses[:, :3] @ [*rigid.pivot, 1] - camera.source
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    slid = rigid.placed(problem.guess[0], poses)[:, None].repeat(len(depths), axis=1)
    slid[..., 3:] += depths[:, None] * (rays @ rigid.axes.T)[:, None]
    scores = cost(slid.reshape(-1, 6)).reshape(len(poses), -1)
    best = np.argsort(-scores.max(axis=1))[: math.ceil(_KEPT_SHARE * len(poses))]
    return problem.world_from_ct(slid[best, scores[best].argmax(axis=1)])
