"""From views to a judged pose for each bone: rounds of search, one chain, and its assessment."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarmfit.xray.accuracy import pose_error
from swarmfit.xray.registration import bone_schedule
from swarmfit.xray.registration.blas import one_blas_thread
from swarmfit.xray.registration.bone_diagnostics import bone_scores, diagnose_bones
from swarmfit.xray.registration.bone_verdict import (
    doubt_of_level,
    judge_bone,
)
from swarmfit.xray.registration.chain import Chain
from swarmfit.xray.registration.chain_search import ChainSearch
from swarmfit.xray.registration.fit import Fit, as_given, as_registration
from swarmfit.xray.registration.groups import Group, Start, as_groups
from swarmfit.xray.registration.labelled import Skeleton
from swarmfit.xray.registration.parameterization import rigid_limits
from swarmfit.xray.registration.result import Registration, Verdict
from swarmfit.xray.registration.search import Findings
from swarmfit.xray.registration.settings import Settings
from swarmfit.xray.sight import OutOfSightError
from swarmfit.xray.similarity import Metric
from swarmfit.xray.view import View

# Two fits of one bone that are both right lie about this close, in mm across the beam.
_SAME_MM = 0.5


@one_blas_thread()
def place_bones(
    skeleton: Skeleton,
    chosen: Sequence[int] | None,
    views: Sequence[View],
    start: Start,
    limits: dict[str, float],
    bone_limits: dict[str, float],
    settings: Settings,
) -> dict[int, Registration]:
    # A wrong label or limit is named before any search.
    for label in chosen or ():
        skeleton.bone(label)
    rigid_limits(bone_limits)
    search = settings.new_search()
    chains = ChainSearch(skeleton, chosen or (), bone_limits, search)

    def placed(views: Sequence[View], most_rounds: int | None = None) -> dict[int, Registration]:
        groups = as_groups(skeleton.whole, views, start, limits, bone_schedule.COMMON_FIT, search)
        each = [
            _at_its_level(itertools.islice(rounds(group, views), most_rounds), chains)
            for group in groups
        ]
        seen = skeleton.whole.volume.center
        return {
            label: as_given(bone, views, [group.views for group in groups], seen)
            for label, bone in _judged(each, chains, chosen, settings.metric).items()
        }

    def rounds(group: Group, views: Sequence[View]) -> Iterator[Findings[Any]]:
        """If the whole CT finds no clear fit at once, a few vertebrae are sought by themselves."""
        yield next(group.rounds)
        own = [views[index] for index in group.views]
        own_start = start if own[0].camera else None
        for segment in chains.segments():
            with contextlib.suppress(OutOfSightError):
                (alone,) = as_groups(segment, own, own_start, limits, bone_schedule.SEGMENT, search)
                yield from alone.rounds
        yield from group.rounds

    found = placed(views)
    if all(view.camera for view in views) and not all(view.exact for view in views):
        with contextlib.suppress(OutOfSightError):
            exact = [View(view.image, view.camera, view.mask, exact=True) for view in views]
            found = _simpler(found, placed(exact, most_rounds=1), skeleton)
    return {label: replace(bone, history=tuple(search.history)) for label, bone in found.items()}


def _judged(
    each: Sequence[Fit], chains: ChainSearch, chosen: Sequence[int] | None, metric: Metric
) -> dict[int, Registration]:
    """The bones' results, from a chain for each group of views."""
    doubt = next(filter(None, (doubt_of_level(fit.diagnostics) for fit in each)), None)
    findings = chains.joined([fit.findings for fit in each])
    problem, chain = findings.problem, findings.problem.parameterization
    is_shown = problem.shows(findings.vector[None], chain.centers)[:, 0].min(axis=0)
    if chosen is None:
        chosen = np.compress(is_shown if is_shown.any() else ~is_shown, chain.labels).tolist()
    places = [chain.labels.index(label) for label in chosen]

    def assessed(findings: Findings[Chain]) -> list[Fit]:
        findings = chains.by_metric(findings, places, metric)
        scores = bone_scores(problem, findings.vector)[0]
        usual, fits = float(np.median(scores[is_shown])) if is_shown.any() else 0.0, []
        for place, diagnostics in zip(places, diagnose_bones(findings, places), strict=True):
            judgement = judge_bone(diagnostics, bool(is_shown[place]), doubt, usual)
            fits.append(
                Fit(findings, diagnostics, judgement, [judgement] * len(problem.images), place)
            )
        return fits

    fits = assessed(findings)
    if not all(fit.judgement.is_final for fit in fits):
        fits = assessed(chains.regrown(findings))
    return {
        chain.labels[place]: as_registration(fit, chain.centers[place])
        for place, fit in zip(places, fits, strict=True)
    }


def _simpler(
    free: dict[int, Registration], hinted: dict[int, Registration], skeleton: Skeleton
) -> dict[int, Registration]:
    """The bones under the rough cameras as they were given, if the images have nothing against those."""
    sure = [label for label, bone in free.items() if bone.verdict == Verdict.CONFIDENT]
    for label in sure:
        if label not in hinted or hinted[label].verdict != Verdict.CONFIDENT:
            return free
        pairs = zip(free[label].cameras, hinted[label].cameras, strict=True)
        if any(
            pose_error(*pair, skeleton.bone(label).sample_points).across > _SAME_MM
            for pair in pairs
        ):
            return free
    if not sure or free.keys() != hinted.keys():
        return free
    # The focal lengths are no surer for that.
    return {
        label: replace(bone, uncertainty=free[label].uncertainty) for label, bone in hinted.items()
    }


def _at_its_level(rounds: Iterable[Findings[Any]], chains: ChainSearch) -> Fit:
    """The chain after the first round that leaves no doubt of its level, or else the best."""
    fits = []
    for rigid in rounds:
        fits.append(Fit.assessed(chains.bent(rigid)))
        best = max(fits, key=lambda fit: fit.diagnostics.peak.best_significance)
        is_blank = any(view.is_blank for view in best.diagnostics.views)
        if is_blank or not doubt_of_level(best.diagnostics):
            break
    return best
