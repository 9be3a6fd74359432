"""Whether to trust a pose."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.newton import refine
from swarmfit.xray.registration.result import Polarity, Uncertainty, Verdict
from swarmfit.xray.registration.search import JUDGING, RIVAL
from swarmfit.xray.registration.uncertainty import uncertainty_of

_AXIS_NAMES = ("rotation",) * 3 + ("translation",) * 3


@dataclass(frozen=True, eq=False)
class FitDiagnostics:
    """What the verdict rests on.

    Attributes:
        poses: The result, then the runners-up.
        scores: Theirs, as shares of the most that the result's bones could score.
        patches: How many patches, in effect, show those bones.
        spread: The likely error of their reprojections, in mm.
        pixel: The size of the pixels that gave the scores, in mm.
        at_limit: "rotation" or "translation", if that limit holds the result back.
    """

    poses: Floats
    scores: Floats
    patches: float
    spread: float
    pixel: float
    at_limit: str | None
    uncertainty: Uncertainty
    polarities: tuple[Polarity, ...]

    @classmethod
    def gather(cls, finest: Cost, poses: Floats, shares: Floats) -> Self:
        problem = finest.problem
        cost = Cost(problem, JUDGING, near=poses[:1])
        views = [patches[0].astype(float) for patches in cost.patch_scores(poses[:1])]
        attainable = np.concatenate([most.ravel() for _, most in views])
        score = sum(abs(reached.sum()) for reached, _ in views) / (attainable.sum() + 1e-12)
        patches = attainable.sum() ** 2 / ((attainable**2).sum() + 1e-24)
        uncertainty, spread = uncertainty_of(finest, poses[0])
        polarities = tuple[Polarity, ...](
            "bone-dark" if reached.sum() < 0 else "bone-bright" for reached, _ in views
        )
        return cls(
            poses,
            score * shares,
            patches,
            spread,
            cost.pixel,
            _limit_in_the_way(finest, poses[0]),
            uncertainty,
            polarities,
        )

    def verdict(self) -> tuple[Verdict, str]:
        # The best of many wrong poses scores up to about this.
        chance = 0.06 + 0.9 / math.sqrt(max(self.patches, 1))
        # Right fits spread less than this, and wrong ones mostly over twice as much.
        firm = min(max(0.28 * self.pixel, 0.4), 0.55 * self.pixel, 0.6)
        if self.scores[0] < chance or self.spread > 2 * firm:
            if self._has_rival() and self.scores[0] > 2 * chance:
                return Verdict.AMBIGUOUS, "Other poses fit about as well."
            return Verdict.FAILED, (
                "No pose in the range fits. Check that the X-ray is not blank or flipped, that it"
                " shows this CT, and that the start is within the limits."
            )
        if self.at_limit:
            return (
                Verdict.FAILED,
                f"The best fit lies outside the range: raise max_{self.at_limit}.",
            )
        if self._has_rival():
            return Verdict.AMBIGUOUS, "Other poses fit about as well."
        if self.spread > firm:
            return Verdict.AMBIGUOUS, "Poses nearby fit about as well."
        return Verdict.CONFIDENT, "One pose fits clearly best."

    @property
    def is_confident(self) -> bool:
        return self.verdict()[0] == Verdict.CONFIDENT

    def _has_rival(self) -> bool:
        return len(self.scores) > 1 and bool(self.scores[1] > RIVAL * self.scores[0])


def _limit_in_the_way(cost: Cost, pose: Floats) -> str | None:
    """Whether the score climbs on, well past a limit that the pose touches."""
    problem = cost.problem
    limits = problem.limits
    touching = (np.abs(pose) > 0.97 * limits) & (limits > 0)
    if not touching.any():
        return None
    freed = refine(cost, pose[None], 6, limits=2 * limits)[0][0]
    reprojections = problem.reprojections(np.array([pose, freed]), problem.points_in_view(pose))
    if np.linalg.norm(reprojections[1] - reprojections[0]) < 0.5 * cost.pixel:
        return None
    return _AXIS_NAMES[int(np.argmax(np.abs(freed) / np.where(touching, limits, np.inf)))]
