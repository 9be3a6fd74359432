"""Whether to trust a pose, and if not, why not and what to do."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from swarmfit.xray.registration.diagnostics import (
    OTHER_LEVEL_MM,
    WRONG_MM,
    FitDiagnostics,
    Peak,
    ViewDiagnostics,
)
from swarmfit.xray.registration.result import Verdict

# A pose is trusted only if it stays right this many standard deviations away.
_DEVIATIONS = 3
# However significant a peak is, a rival within this many standard errors may be the truth.
_LEAST_LEAD = 1.0
# A peak this many mm beside the pose is the pose's own, whatever limit lies between them.
_SAME_PEAK_MM = 0.5


@dataclass(frozen=True)
class Rule:
    """The thresholds. See `Peak` for what they measure.

    Attributes:
        chance: The significance that the best of many wrong poses seldom passes.
        weight: A peak's evidence is its lead, plus this times the logarithm of its significance.
        least_evidence: Of a peak that is trusted.
        most_mirror: Of a view's score, the most that the patient's mirror image may reach.
        least_agreement: Of each view with the common pose.
        least_support: The least significance of the common pose in each view.
    """

    chance: float
    weight: float
    least_evidence: float
    most_mirror: float
    least_agreement: float
    least_support: float

    def evidence(self, peak: Peak) -> float:
        return peak.lead + self.weight * math.log(peak.significance + 1e-9)

    def is_clear(self, significance: float) -> bool:
        """Whether a fit is far enough above chance to be named as the cause of a doubt."""
        return significance > 1.5 * self.chance

    def trusts(self, peak: Peak) -> bool:
        return peak.lead >= _LEAST_LEAD and self.evidence(peak) >= self.least_evidence


RULE = Rule(
    chance=1.56,
    weight=1.5,
    least_evidence=3.0,
    most_mirror=1.1,
    least_agreement=0.84,
    least_support=0.89,
)
"""As `benches/calibration.py` prints it."""


class Judgement(NamedTuple):
    """`is_final` if more search would not change it."""

    verdict: Verdict
    reason: str
    is_final: bool = False


_CONFIDENT = Judgement(Verdict.CONFIDENT, "One pose fits clearly best.", is_final=True)


def judge(fit: FitDiagnostics, rule: Rule = RULE) -> tuple[Judgement, list[Judgement]]:
    """The pose's judgement, and each view's. A view's own fault comes before the pose's."""
    several = len(fit.views) > 1
    faults = [
        _fault_of(fit, view, f"view {number}" if several else "the X-ray", rule)
        for number, view in enumerate(fit.views, 1)
    ]
    common = _past_a_limit(fit, rule)
    # If no view fits anywhere, none of them is to blame.
    has_any_fit = rule.trusts(fit.peak) or any(v.peak.significance > rule.chance for v in fit.views)
    if several and has_any_fit and not common:
        for index, agreement in enumerate(agreements(fit)):
            conflict = _conflict_of(fit.views[index], agreement, index + 1, rule)
            faults[index] = faults[index] or conflict
    if found := [fault for fault in faults if fault]:
        is_final = any(fault.is_final for fault in found)
        overall = Judgement(Verdict.FAILED, " ".join(fault.reason for fault in found), is_final)
        return overall, [
            fault or _judge_alone(view, rule) for fault, view in zip(faults, fit.views, strict=True)
        ]
    overall = common or _doubt_of(fit.peak, rule) or _CONFIDENT
    return overall, [overall] * len(fit.views)


def agreements(fit: FitDiagnostics) -> list[float]:
    """For each of several views, from 0 to 1: how much of its own best score the common pose keeps.

    A compromise costs every view a little, so the least loss among the others counts too. A view
    may fit a distant bone a little better, as an ulna fits the radius. That counts half, as long as
    another view has its best fit at the common pose.
    """
    peaks = [view.peak for view in fit.views]
    is_anchored = any(peak.offset < WRONG_MM for peak in peaks)

    def agreement(peak: Peak) -> float:
        if peak.offset < WRONG_MM / 2:
            return 1.0
        is_distant = is_anchored and peak.offset > OTHER_LEVEL_MM
        others = max(other.retained for other in peaks if other is not peak)
        return others * (math.sqrt(peak.retained) if is_distant else peak.retained)

    return [agreement(peak) for peak in peaks]


def doubt_of_level(common: FitDiagnostics, rule: Rule = RULE) -> str | None:
    """Why a bone's label may lie on the wrong vertebra, though the bone itself fits well.

    A bent spine fits loosely as a whole, which is no cause for doubt unless it fits elsewhere too.
    """
    peak = common.peak
    faults = (_fault_of(common, view, "an X-ray", rule) for view in common.views)
    if fault := next(filter(None, faults), None) or _past_a_limit(common, rule):
        return f"The whole CT does not fit, so this may be the wrong bone. {fault.reason}"
    if not rule.trusts(replace(peak, lead=peak.distant_lead)):
        return (
            "The whole CT has no clear fit, so this may be the wrong bone: use a wider field, or"
            " one that shows an end of the spine."
        )
    return None


def _fault_of(
    fit: FitDiagnostics, view: ViewDiagnostics, name: str, rule: Rule
) -> Judgement | None:
    """What is wrong with an X-ray, whatever the other views show."""
    if view.is_blank:
        reason = (
            f"No edges are left in {name}: check that it is not blank, saturated or masked out."
        )
        return Judgement(Verdict.FAILED, reason, is_final=True)
    # If neither fits, the mirror image's better score is chance, and not the cause.
    either_fits = (
        rule.trusts(fit.peak)
        or rule.trusts(view.peak)
        or rule.is_clear(view.mirror * view.peak.significance)
    )
    if view.mirror > rule.most_mirror and either_fits:
        reason = (
            f"The patient's mirror image fits {name} {view.mirror - 1:.0%} better: flip the image,"
            " or give the camera from the other side."
        )
        return Judgement(Verdict.FAILED, reason, is_final=rule.trusts(view.peak))
    return None


def _conflict_of(
    view: ViewDiagnostics, agreement: float, number: int, rule: Rule
) -> Judgement | None:
    """Whether one of several views speaks against their common pose."""
    peak = view.peak
    is_elsewhere = agreement < rule.least_agreement
    if is_elsewhere and (rule.trusts(peak) or rule.is_clear(peak.significance)):
        reason = (
            f"The cameras disagree: view {number} alone fits {peak.offset:.1f} mm from the common"
            " pose. Check their calibration, and that nothing moved between the shots; or register"
            " each view by itself."
        )
        return Judgement(Verdict.FAILED, reason, is_final=rule.trusts(peak))
    if is_elsewhere or view.significance < rule.least_support:
        reason = (
            f"View {number} does not show the CT where the other views put it: check that it is of"
            " this patient and has its own camera, or leave it out."
        )
        return Judgement(Verdict.FAILED, reason)
    return None


def _judge_alone(view: ViewDiagnostics, rule: Rule) -> Judgement:
    """A view with no fault of its own, beside one that has one."""
    return _doubt_of(view.peak, rule, "The other views pull it away.") or _CONFIDENT


def _past_a_limit(fit: FitDiagnostics, rule: Rule) -> Judgement | None:
    if not (fit.exceeded and fit.peak.offset > _SAME_PEAK_MM and rule.trusts(fit.peak)):
        return None
    needed = " and ".join(
        f"{name} to {math.ceil(1.1 * size)}" for name, size in fit.exceeded.items()
    )
    reason = f"The best fit lies outside the range, {fit.peak.offset:.1f} mm from this pose: raise {needed}."
    return Judgement(Verdict.FAILED, reason, is_final=True)


def _doubt_of(
    peak: Peak, rule: Rule, advice: str = "Use the default metric and search."
) -> Judgement | None:
    if not rule.trusts(peak):
        if peak.significance < rule.chance:
            reason = (
                "No pose fits better than chance: check that the X-ray shows this CT and is not"
                " flipped, and that the camera is within the limits."
            )
            return Judgement(Verdict.FAILED, reason)
        reason = (
            f"Another pose, {peak.rival_distance:.1f} mm away, fits about as well: add a view from"
            " another side, or use a wider field or a higher dose."
        )
        return Judgement(Verdict.AMBIGUOUS, reason)
    if _DEVIATIONS * peak.spread > WRONG_MM:
        reason = (
            f"The X-rays fix the bones only to ±{peak.spread:.1f} mm: add a view from another"
            " side, or use a wider field or a higher dose."
        )
        return Judgement(Verdict.AMBIGUOUS, reason, is_final=True)
    if peak.offset > _SAME_PEAK_MM and peak.offset + _DEVIATIONS * peak.spread > WRONG_MM:
        reason = f"The bones' edges fit best {peak.offset:.1f} mm from this pose. {advice}"
        return Judgement(
            Verdict.FAILED if peak.offset > WRONG_MM else Verdict.AMBIGUOUS, reason, is_final=True
        )
    return None
