"""Whether to trust a chain's level, and each of its bones."""

import itertools
from dataclasses import replace

from swarmfit.xray.registration.diagnostics import OTHER_CHAIN_MM, FitDiagnostics
from swarmfit.xray.registration.result import Verdict
from swarmfit.xray.registration.verdict import (
    CONFIDENT,
    LEAST_LEAD,
    RULE,
    Judgement,
    Rule,
    agreements,
    beside_its_peak,
    conflict_of,
    fault_of,
    past_a_limit,
    rival_fits,
    too_wide,
    twin_fits,
)

# The significance that no chain at a wrong level has reached on cases from benches/uncalibrated.py.
_CHAIN_CHANCE = 2.8
# Of the usual score of a chain's bones, the least that one may have.
_LEAST_OF_USUAL = 0.4
# One more than for a whole CT, since a bone's few patches understate its spread.
_DEVIATIONS = 4
# Of a bone on its own patches. A wrong one has had 1.1, and 2% of the right ones have less than this.
_LEAST_EVIDENCE = 2.0


def doubt_of_level(chain: FitDiagnostics, rule: Rule = RULE) -> str | None:
    """Why a chain's labels may lie on the wrong bones, however well each of those fits.

    A chain bends to fit something anywhere, so more is asked of it than of a rigid pose.
    """
    peak, views = chain.peak, chain.views
    # The mirrored patient is bent too, so it needs no margin to be taken seriously.
    faults = [fault_of(chain, view, "an X-ray", replace(rule, most_mirror=1.0)) for view in views]
    is_above_chance = peak.best_significance >= _CHAIN_CHANCE
    if is_above_chance and len(views) > 1:
        faults += map(
            conflict_of, views, agreements(chain), itertools.count(1), itertools.repeat(rule)
        )
    if fault := next(filter(None, faults), None) or past_a_limit(chain, rule):
        return f"The bones do not fit together, so this may be the wrong one. {fault.reason}"
    lead = peak.lead if peak.rival_distance > OTHER_CHAIN_MM else peak.distant_lead
    if is_above_chance and rule.trusts(replace(peak, lead=lead)):
        return None
    if is_above_chance and peak.rival_is_twin and not chain.is_calibrated:
        return twin_fits(peak.rival_distance).reason
    return (
        "The bones have no clear fit together, so this may be the wrong one: use a wider field, or"
        " one that shows an end of the spine."
    )


def judge_bone(
    fit: FitDiagnostics, is_in_view: bool, level_doubt: str | None, usual_score: float
) -> Judgement:
    """For a bone of a chain. Its neighbours vouch for its place, so less is asked of its own fit.

    `usual_score` is that of the chain's bones.
    """
    peak = fit.peak
    if not is_in_view:
        return Judgement(Verdict.FAILED, "This bone lies outside an X-ray.", is_final=True)
    if fit.exceeded:
        return Judgement(
            Verdict.FAILED,
            f"The bone fits best past its limit: raise {' and '.join(fit.exceeded)}.",
        )
    if level_doubt:
        return Judgement(Verdict.AMBIGUOUS, level_doubt, is_final=True)
    if peak.lead < LEAST_LEAD:
        return rival_fits(peak.rival_distance)
    if RULE.evidence(peak) < _LEAST_EVIDENCE:
        reason = "This bone shows too faintly to be sure of, and its neighbours have placed it."
        return Judgement(Verdict.AMBIGUOUS, reason)
    if peak.score < _LEAST_OF_USUAL * usual_score:
        reason = (
            "This bone fits much worse than the others: it may be hidden, changed or displaced."
        )
        return Judgement(Verdict.AMBIGUOUS, reason)
    return too_wide(peak, _DEVIATIONS) or beside_its_peak(peak) or CONFIDENT
