"""From rigid fits of the whole CT to the fit of a bent spine, at the right level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swarmfit.xray.registration import bone_schedule, schedule
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.chain import Chain
from swarmfit.xray.registration.chain_rivals import mirror_score, other_places
from swarmfit.xray.registration.labelled import Skeleton
from swarmfit.xray.registration.lone_bones import with_lone_bones, with_motions
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import rigid_limits
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.search import Findings, Search
from swarmfit.xray.similarity import Metric

# A rigid fit may suit a wrong level best, so all within this share of the best are bent to fit.
_LIKELY_SHARE, _MOST_STARTS = 0.5, 5
# Vertebrae this far outside an X-ray, as a share of its side, join the chain for the other levels.
_BEYOND_THE_EDGE = 0.15
# In mm. A wider field gets more pixels, since a thoracic vertebra shows only in its fine edges.
_WIDEST_FIELD = 170.0
# So many vertebrae have a shape of their own, and yet hardly bend.
_SEGMENT = 4


class ChainSearch:
    """`chosen` are fitted whether or not they are in view. `limits` are each bone's."""

    def __init__(
        self, skeleton: Skeleton, chosen: Sequence[int], limits: dict[str, float], search: Search
    ) -> None:
        self._skeleton, self._chosen, self._limits, self._search = skeleton, chosen, limits, search

    def bent(self, rigid: Findings[Any]) -> Findings[Chain]:
        """Bends the spine from each likely pose, and then from the best one's other levels."""
        vectors, scores = rigid.peaks
        likely = vectors[scores >= min(scores[0], _LIKELY_SHARE * scores[0])][:_MOST_STARTS]
        spine = self._skeleton.vertebrae
        centers = np.array([self._skeleton.center(label) for label in spine]).reshape(-1, 3)
        is_near = rigid.problem.shows(likely, centers, _BEYOND_THE_EDGE).any(axis=(0, 1))
        near = np.compress(is_near, spine).tolist() or ([] if self._chosen else spine)
        problem = self._problem([rigid.problem], near)
        chain, search = problem.parameterization, self._search
        found = search.run(problem, bone_schedule.BENDING, chain.straight(likely), "bending")
        if len(others := other_places(problem, found.vectors[0])):
            rivals = search.run(problem, bone_schedule.OTHER_LEVELS, others, "other levels")
            found = Candidates.ranked(*map(np.concatenate, zip(found, rivals, strict=True)))
        findings = search.find(problem, bone_schedule.BENT, found.vectors, "bent spine")
        findings = with_lone_bones(findings, self._chosen or chain.labels, self._limits, search)
        findings = search.cross_check(findings, bone_schedule.BENT_VIEWS)
        if not chain.is_calibrated:  # a free camera's twins are among the peaks
            return findings
        views = range(len(problem.images))
        return replace(
            findings,
            mirror_scores=tuple(mirror_score(findings, rigid, view, search) for view in views),
        )

    def regrown(self, findings: Findings[Chain]) -> Findings[Chain]:
        """With more effort, for a bone in doubt."""
        return self._search.find(
            findings.problem, bone_schedule.REGROWN, findings.peaks.vectors, "bones in doubt"
        )

    def by_metric(
        self, findings: Findings[Chain], bones: Sequence[int], metric: Metric
    ) -> Findings[Chain]:
        """Moves each of some bones to the peak of another metric."""
        if metric == schedule.FINEST.metric:
            return findings
        problem, vector = findings.problem, findings.vector
        for bone in bones:
            vector = with_motions(
                problem, vector, bone, self._search.by_metric(problem, vector, metric, bone)
            )[0]
        return replace(findings, vector=vector)

    def segments(self) -> Iterator[MovingVolume]:
        """The chosen vertebrae, or else all, a few at a time and from the middle outwards."""
        spine = self._skeleton.vertebrae
        places = [
            place for place, label in enumerate(spine) if label in self._chosen or not self._chosen
        ]
        if not places:
            return
        first, length = places[0], places[-1] + 1 - places[0]
        count = math.ceil(length / _SEGMENT)
        middles = first + (np.arange(count) + 0.5) * length / count
        for middle in middles[np.argsort(np.abs(middles - middles.mean()))]:
            start = max(0, min(round(middle - _SEGMENT / 2), len(spine) - _SEGMENT))
            yield self._skeleton.segment(spine[start : start + _SEGMENT])

    def joined(self, each: Sequence[Findings[Chain]]) -> Findings[Chain]:
        """One shape of the spine for several groups of views, which have each placed their own."""
        if len(each) == 1:
            return each[0]
        chains = [found.problem.parameterization for found in each]
        problem = self._problem(
            [found.problem for found in each], [label for chain in chains for label in chain.labels]
        )
        joint = problem.parameterization
        starts = problem.guess.repeat(len(each), axis=0)
        bases, shapes = joint.split(starts)
        for index, (found, chain) in enumerate(zip(each, chains, strict=True)):
            (base,), bones = chain.split(found.vector[None])
            bases[index][:] = base
            shapes[index, [joint.labels.index(label) for label in chain.labels]] = bones[0]
        starts = np.r_[starts, starts.mean(axis=0, keepdims=True)]
        bent = self._search.run(problem, bone_schedule.BENDING, starts, "all views")
        return self._search.find(problem, bone_schedule.BENT, bent.vectors, "all views")

    def _problem(self, groups: Sequence[Problem[Any]], near: Sequence[int]) -> Problem[Chain]:
        skeleton, spine = self._skeleton, self._skeleton.vertebrae
        places = [spine.index(label) for label in {*near, *self._chosen} if label in spine]
        links = spine[min(places, default=0) : max(places, default=-1) + 1]
        labels = (*links, *(label for label in self._chosen if label not in spine))
        given = [problem.parameterization for problem in groups]
        chain = Chain(
            tuple(each.bases[0] if isinstance(each, Chain) else each for each in given),
            labels,
            np.array([skeleton.center(label) for label in labels]).reshape(-1, 3),
            len(links),
            rigid_limits(self._limits),
        )
        images = tuple(image for problem in groups for image in problem.images)
        pixel_sizes = np.concatenate([problem.pixel_sizes for problem in groups])
        size = min(_WIDEST_FIELD, np.median(np.ptp(skeleton.whole.volume.corners, axis=0)))
        # The ribs and the rest do not bend with a spine, so they would only blur a long one's fit.
        rest = None if len(labels) == len(links) >= _SEGMENT else skeleton.rest(labels)
        return Problem(
            skeleton.whole, images, chain, size, pixel_sizes, list(map(skeleton.bone, labels)), rest
        )
