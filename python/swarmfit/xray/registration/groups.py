"""Views in groups that share a pose: the exact ones together, and each other one by itself."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera, as_finite
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.anywhere import rounds_anywhere
from swarmfit.xray.registration.blind import BlindSearch
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.plan import Plan
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Registration
from swarmfit.xray.registration.search import Findings, Search
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.view import View, cameras_of

Start: TypeAlias = ArrayLike | Literal["anywhere"] | Registration | None
# A pose typed with four decimals is this close to a rotation.
_ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Group:
    """Views that share a pose.

    Attributes:
        views: Their places among all the views.
        rounds: What each round of their search finds. The rounds run as they are asked for.
        patience: As a plan's.
        hinted: For a rough view: its camera, with its own intrinsics, where the hints fit best.
    """

    views: list[int]
    rounds: Iterator[Findings[Any]]
    patience: float = math.inf
    hinted: Camera | None = None


def as_groups(
    moving: MovingVolume,
    views: Sequence[View],
    start: Start,
    limits: dict[str, float],
    plan: Plan,
    search: Search,
) -> list[Group]:
    """The first group's world is the result's."""
    is_anywhere = isinstance(start, str) and start == "anywhere"
    guess = np.eye(4) if is_anywhere else as_pose(start)
    if not (
        is_anywhere or isinstance(start, Registration | None) or any(view.camera for view in views)
    ):
        raise ValueError("start is a pose in the cameras' world, but no view has a camera")
    groups = []
    if exact := [index for index, view in enumerate(views) if view.exact]:
        together = [views[index] for index in exact]
        if is_anywhere:
            groups.append(Group(exact, rounds_anywhere(moving, together, plan, search)))
        else:
            problem = Problem.rigid(moving, together, limits, guess, margin=schedule.PAST_LIMITS)
            groups.append(Group(exact, search.rounds(problem, plan), plan.patience))

    hints = {} if is_anywhere else _hints(views, start, guess)
    are_related = not isinstance(start, Registration)

    def fitted(indices: Sequence[int]) -> dict[int, list[Camera]]:
        hinted = [View(views[index].image, hints[index], views[index].mask) for index in indices]
        return dict(zip(indices, _fitted(moving, hinted, limits, search), strict=False))

    common = fitted(list(hints)) if hints and are_related else {}

    def hint_rounds(index: int) -> Iterator[list[Camera]]:
        if index in common:
            yield common[index]
        if index in hints and (len(hints) > 1 or not are_related):
            yield from fitted([index]).values()

    for index, view in enumerate(views):
        if not view.exact:
            rounds = BlindSearch(moving, view, search).rounds(plan, hint_rounds(index))
            groups.append(
                Group([index], rounds, hinted=common[index][0] if index in common else None)
            )
    return groups


def as_pose(start: Start) -> Floats:
    if start is None:
        return np.eye(4)
    if isinstance(start, str):
        raise ValueError(
            f'start must be a 4×4 pose, an earlier result or "anywhere", not {start!r}'
        )
    pose = as_finite(
        "start", start.world_from_ct if isinstance(start, Registration) else start, (4, 4)
    )
    left, sizes, right = np.linalg.svd(pose[:3, :3])
    is_rigid = np.allclose([*sizes, *pose[3]], [1, 1, 1, 0, 0, 0, 1], atol=_ROUNDING)
    if not is_rigid or np.linalg.det(pose) < 0:
        raise ValueError("start must be rigid: a rotation and a shift, above a row of 0, 0, 0, 1")
    return np.r_[np.c_[left @ right, pose[:3, 3]], [[0, 0, 0, 1]]]


def _hints(views: Sequence[View], start: Start, guess: Floats) -> dict[int, Camera]:
    """From the CT's coordinates, for each view that is not exact and has any."""
    earlier = dict(enumerate(start.cameras)) if isinstance(start, Registration) else {}
    hints = {}
    for index, view in enumerate(views):
        if view.camera and not view.exact:
            hints[index] = view.camera.moved(guess)
        elif not view.camera and index in earlier and earlier[index].shape == view.image.shape:
            hints[index] = replace(earlier[index], distortion=None)
    return hints


def _fitted(
    moving: MovingVolume, views: Sequence[View], limits: dict[str, float], search: Search
) -> list[list[Camera]]:
    """For each view, its camera at each peak of a brief search that takes the hints as exact."""
    try:
        problem = Problem.rigid(moving, views, limits, margin=schedule.PAST_LIMITS)
    except OutOfSightError:
        return []
    peaks = search.find(problem, schedule.FROM_A_HINT, problem.guess, "from the hint").peaks
    poses = problem.world_from_ct(peaks.vectors)
    return [[camera.moved(pose) for pose in poses] for camera in cameras_of(views)]
