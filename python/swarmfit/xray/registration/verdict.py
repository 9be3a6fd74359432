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
LEAST_LEAD = 1.0
# A peak this many mm beside the pose is the pose's own, whatever limit lies between them.
_SAME_PEAK_MM = 0.5
_USE_DEFAULTS = "Use the default metric and search."
_SHOW_MORE = "add a view from another side, or use a wider field or a higher dose"


@dataclass(frozen=True)
class Rule:
    """The thresholds. See `Peak` for what they measure.

    Attributes:
        chance: The significance that the best of many wrong poses seldom passes.
        weight: A peak's evidence is its lead, plus this times the logarithm of its best significance.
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
        return peak.lead + self.weight * math.log(peak.best_significance + 1e-9)

    def is_clear(self, significance: float) -> bool:
        """Whether a fit is far enough above chance to be named as the cause of a doubt."""
        return significance > 1.5 * self.chance

    def trusts(self, peak: Peak) -> bool:
        return peak.lead >= LEAST_LEAD and self.evidence(peak) >= self.least_evidence


RULE = Rule(
    chance=1.56,
    weight=1.5,
    least_evidence=3.0,
    most_mirror=1.1,
    least_agreement=0.84,
    least_support=0.89,
)
"""From `benches/calibration.py` with the seeds 1100 to 1130."""


class Judgement(NamedTuple):
    """`is_final` if more search would not change it."""

    verdict: Verdict
    reason: str
    is_final: bool = False


CLEAR_FIT = "One pose fits clearly best."
CONFIDENT = Judgement(Verdict.CONFIDENT, CLEAR_FIT, is_final=True)


def judge(fit: FitDiagnostics, rule: Rule = RULE) -> tuple[Judgement, list[Judgement]]:
    """The pose's judgement, and each view's. A view's own fault comes before the pose's."""
    several = len(fit.views) > 1
    faults = [
        fault_of(fit, view, f"view {number}" if several else "the X-ray", rule)
        for number, view in enumerate(fit.views, 1)
    ]
    common = past_a_limit(fit, rule)
    # If no view fits anywhere, none of them is to blame.
    has_any_fit = rule.trusts(fit.peak) or any(v.peak.significance > rule.chance for v in fit.views)
    if several and has_any_fit and not common:
        for index, agreement in enumerate(agreements(fit)):
            conflict = conflict_of(fit.views[index], agreement, index + 1, rule)
            faults[index] = faults[index] or conflict
    if found := [fault for fault in faults if fault]:
        is_final = any(fault.is_final for fault in found)
        overall = Judgement(Verdict.FAILED, " ".join(fault.reason for fault in found), is_final)
        return overall, [
            fault or _judge_alone(view, rule) for fault, view in zip(faults, fit.views, strict=True)
        ]
    overall = common or _doubt_of(fit.peak, rule, fit.is_calibrated) or CONFIDENT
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


def is_at_its_level(peak: Peak, rule: Rule = RULE) -> bool:
    """Whether a rigid fit is clear of all that lie on other vertebrae."""
    return rule.trusts(replace(peak, lead=peak.distant_lead))


def fault_of(fit: FitDiagnostics, view: ViewDiagnostics, name: str, rule: Rule) -> Judgement | None:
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


def conflict_of(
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
    return _doubt_of(view.peak, rule, True, "The other views pull it away.") or CONFIDENT


def past_a_limit(fit: FitDiagnostics, rule: Rule) -> Judgement | None:
    if not (fit.exceeded and fit.peak.offset > _SAME_PEAK_MM and rule.trusts(fit.peak)):
        return None
    needed = " and ".join(
        f"{name} to {math.ceil(1.1 * size)}" for name, size in fit.exceeded.items()
    )
    reason = f"The best fit lies outside the range, {fit.peak.offset:.1f} mm from this pose: raise {needed}."
    return Judgement(Verdict.FAILED, reason, is_final=True)


def _doubt_of(
    peak: Peak, rule: Rule, is_calibrated: bool, advice: str = _USE_DEFAULTS
) -> Judgement | None:
    if not rule.trusts(peak):
        if peak.significance < rule.chance:
            check = (
                " and is not flipped, and that the camera is within the limits"
                if is_calibrated
                else ", or give its pixel spacing or a rough camera"
            )
            reason = f"No pose fits better than chance: check that the X-ray shows this CT{check}."
            return Judgement(Verdict.FAILED, reason)
        if peak.rival_is_twin and not is_calibrated:
            return twin_fits(peak.rival_distance)
        return rival_fits(peak.rival_distance)
    if doubt := too_wide(peak) or beside_its_peak(peak, advice):
        return doubt
    if peak.twin_lead < LEAST_LEAD and peak.twin_distance > WRONG_MM / 2:
        return twin_fits(peak.twin_distance)._replace(is_final=True)
    if peak.twin_lead < LEAST_LEAD:
        reason = (
            f"{CLEAR_FIT} Its mirror twin from the other side fits about as well, so the source's"
            f" side is unsure; but both put the bones within {WRONG_MM / 2:g} mm of one place."
        )
        return Judgement(Verdict.CONFIDENT, reason, is_final=True)
    return None


def too_wide(peak: Peak, deviations: float = _DEVIATIONS) -> Judgement | None:
    if deviations * peak.spread <= WRONG_MM:
        return None
    reason = f"The X-rays fix the bones only to ±{peak.spread:.1f} mm: {_SHOW_MORE}."
    return Judgement(Verdict.AMBIGUOUS, reason, is_final=True)


def beside_its_peak(peak: Peak, advice: str = _USE_DEFAULTS) -> Judgement | None:
    if peak.offset <= _SAME_PEAK_MM or peak.offset + _DEVIATIONS * peak.spread <= WRONG_MM:
        return None
    reason = f"The bones' edges fit best {peak.offset:.1f} mm from this pose. {advice}"
    return Judgement(
        Verdict.FAILED if peak.offset > WRONG_MM else Verdict.AMBIGUOUS, reason, is_final=True
    )


def rival_fits(distance: float) -> Judgement:
    reason = f"Another pose, {distance:.1f} mm away, fits about as well: {_SHOW_MORE}."
    return Judgement(Verdict.AMBIGUOUS, reason)


def twin_fits(distance: float) -> Judgement:
    reason = (
        f"The mirror twin, {distance:.1f} mm away, fits about as well, so left and right may be"
        " swapped: give an exact camera, or use a wider field or a higher dose."
    )
    return Judgement(Verdict.AMBIGUOUS, reason)
