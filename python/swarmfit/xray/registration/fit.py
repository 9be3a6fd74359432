"""An assessed pose, and the result that users get of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.description import describe, is_mirrored
from swarmfit.xray.registration.diagnostics import WRONG_MM, FitDiagnostics, diagnose
from swarmfit.xray.registration.result import (
    Registration,
    RunnerUp,
    Uncertainty,
    Verdict,
    ViewResult,
)
from swarmfit.xray.registration.search import Findings
from swarmfit.xray.registration.verdict import CLEAR_FIT, Judgement, judge
from swarmfit.xray.view import View

# JSON has no infinity, so an unknown place is uncertain by more than any CT is long.
_UNKNOWN_MM = 10_000.0
_SEVERITY = list(Verdict).index


@dataclass(frozen=True, eq=False)
class Fit:
    """A pose, with what was measured of it, and its judgement and each view's.

    Attributes:
        part: The one of the problem's parts that these are of, if not of the whole.
    """

    findings: Findings[Any]
    diagnostics: FitDiagnostics
    judgement: Judgement
    view_judgements: list[Judgement]
    part: int | None = None

    @classmethod
    def assessed(cls, findings: Findings[Any]) -> "Fit":
        diagnostics = diagnose(findings)
        return cls(findings, diagnostics, *judge(diagnostics))


def as_registration(fit: Fit, center: Floats) -> Registration:
    """For the fit's own views, in its own world."""
    problem, vector, peaks = fit.findings.problem, fit.findings.vector, fit.findings.peaks
    vectors, points = np.r_[[vector], peaks.vectors], problem.points_in_view(vector, fit.part)
    poses = problem.world_from_ct(vectors, fit.part)
    cameras = problem.found_cameras(vector, fit.part)
    distances = np.linalg.norm(transform_points(poses[1:] - poses[0], points), axis=2).mean(axis=1)
    scores = fit.diagnostics.peak.score * peaks.scores / (peaks.scores[0] + 1e-30)
    runners_up = tuple(
        RunnerUp(
            poses[1 + index],
            float(scores[index]),
            float(distances[index]),
            tuple(problem.found_cameras(peaks.vectors[index], fit.part)),
        )
        for index in np.flatnonzero(problem.distances(vector, peaks.vectors, fit.part) > WRONG_MM)
    )
    seen = points.mean(axis=0)
    views = tuple(
        ViewResult(
            *judgement[:2],
            view.score,
            view.polarity,
            is_mirrored(camera, seen),
            describe(camera, seen),
        )
        for judgement, view, camera in zip(
            fit.view_judgements, fit.diagnostics.views, cameras, strict=True
        )
    )
    return Registration(
        poses[0],
        tuple(cameras),
        *fit.judgement[:2],
        fit.diagnostics.score,
        runners_up,
        fit.diagnostics.uncertainty,
        views,
        center,
    )


def merged(parts: Sequence[Registration], groups: Sequence[Sequence[int]]) -> Registration:
    """One result from those of the groups of views, in the first one's world."""
    first, *others = parts
    if not others:
        return first
    reasons = [
        f"{_named(group)}: {part.reason}"
        for part, group in zip(parts, groups, strict=True)
        if part.reason != CLEAR_FIT
    ]
    cameras = tuple(camera for part in others for camera in part.cameras)
    return replace(
        first,
        cameras=first.cameras + cameras,
        verdict=max((part.verdict for part in parts), key=_SEVERITY),
        reason=" ".join(reasons) or CLEAR_FIT,
        score=float(np.mean([part.score for part in parts])),
        runners_up=tuple(
            replace(other, cameras=other.cameras + cameras) for other in first.runners_up
        ),
        views=tuple(view for part in parts for view in part.views),
    )


def as_given(
    found: Registration, views: Sequence[View], groups: Sequence[Sequence[int]], seen: Floats
) -> Registration:
    """With its views in the user's order; and in a rough first view's world, if none is exact.

    The point `seen` lies in front of that view's camera.
    """
    order, first = np.argsort(np.concatenate(groups)), views[groups[0][0]]
    world_from_own = np.eye(4)
    if first.camera and not first.exact:
        # The own world is the camera's.
        _, rotation, shift = first.camera.decompose(seen)
        world_from_own = np.linalg.inv(np.r_[np.c_[rotation, shift], [[0, 0, 0, 1]]])

    def changed(posed: Any) -> Any:
        cameras = tuple(posed.cameras[index] for index in order)
        return replace(posed, world_from_ct=world_from_own @ posed.world_from_ct, cameras=cameras)

    return replace(
        changed(found),
        views=tuple(found.views[index] for index in order),
        runners_up=tuple(map(changed, found.runners_up)),
    )


def out_of_sight(
    cameras: Sequence[Camera], guess: Floats, center: Floats, reason: str
) -> Registration:
    """The result for something that no X-ray shows: its guess, which nothing supports."""
    return Registration(
        guess,
        tuple(camera.moved(guess) for camera in cameras),
        Verdict.FAILED,
        reason,
        0.0,
        (),
        Uncertainty(*[_UNKNOWN_MM] * 3, *[180.0] * 3),
        (ViewResult(Verdict.FAILED, reason, 0.0, "bone-bright"),) * len(cameras),
        center,
    )


def _named(group: Sequence[int]) -> str:
    return f"View{'s' * (len(group) > 1)} {', '.join(str(index + 1) for index in group)}"
