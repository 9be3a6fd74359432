"""An assessed pose, and the result that users get of it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import transform_points
from swarmfit.xray.registration.diagnostics import WRONG_MM, FitDiagnostics, diagnose
from swarmfit.xray.registration.result import (
    Registration,
    RunnerUp,
    Step,
    Uncertainty,
    Verdict,
    ViewResult,
)
from swarmfit.xray.registration.search import Findings, Search
from swarmfit.xray.registration.verdict import judge
from swarmfit.xray.view import View

# JSON has no infinity, so an unknown place is uncertain by more than any CT is long.
_UNKNOWN_MM = 10_000.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A pose, with what was measured of it."""

    findings: Findings
    diagnostics: FitDiagnostics
    history: tuple[Step, ...]

    @classmethod
    def assessed(cls, findings: Findings, search: Search) -> "Fit":
        return cls(findings, diagnose(findings), tuple(search.history))

    @property
    def world_from_ct(self) -> Floats:
        return self.findings.problem.world_from_ct(self.findings.vector[None])[0]


def as_registration(fit: Fit, views: Iterable[View], center: Floats, began: float) -> Registration:
    problem, vector, diagnostics = fit.findings.problem, fit.findings.vector, fit.diagnostics
    peaks, world_from_ct = fit.findings.peaks, fit.world_from_ct
    is_other = problem.distances(vector, peaks.vectors) > WRONG_MM
    poses, points = problem.world_from_ct(peaks.vectors), problem.points_in_view(vector)
    distances = np.linalg.norm(transform_points(poses - world_from_ct, points), axis=2).mean(axis=1)
    scores = diagnostics.peak.score * peaks.scores / (peaks.scores[0] + 1e-30)
    overall, each = judge(diagnostics)
    return Registration(
        world_from_ct,
        tuple(view.camera.moved(world_from_ct) for view in views),
        overall.verdict,
        overall.reason,
        diagnostics.score,
        tuple(
            RunnerUp(poses[index], float(scores[index]), float(distances[index]))
            for index in np.flatnonzero(is_other)
        ),
        diagnostics.uncertainty,
        tuple(
            ViewResult(judgement.verdict, judgement.reason, view.score, view.polarity)
            for judgement, view in zip(each, diagnostics.views, strict=True)
        ),
        center,
        fit.history,
        time.perf_counter() - began,
    )


def out_of_sight(views: Sequence[View], guess: Floats, center: Floats, reason: str) -> Registration:
    """The result for something that an X-ray does not show: its guess, which nothing supports."""
    return Registration(
        guess,
        tuple(view.camera.moved(guess) for view in views),
        Verdict.FAILED,
        reason,
        0.0,
        (),
        Uncertainty(*[_UNKNOWN_MM] * 3, *[180.0] * 3),
        (ViewResult(Verdict.FAILED, reason, 0.0, "bone-bright"),) * len(views),
        center,
        (),
        0.0,
    )
