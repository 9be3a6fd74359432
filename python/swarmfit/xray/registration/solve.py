"""From a problem to a result: rounds of search, each followed by its assessment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.diagnostics import FitDiagnostics
from swarmfit.xray.registration.fit import Fit
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Verdict
from swarmfit.xray.registration.schedule import Plan
from swarmfit.xray.registration.search import Search
from swarmfit.xray.registration.settings import Flat, Settings
from swarmfit.xray.registration.starts import GlobalSwarms
from swarmfit.xray.registration.verdict import RULE, Rule, judge
from swarmfit.xray.similarity import Metric

# The peaks that one round hands to the next: the best, and the rivals that it must still beat.
_CARRIED_PEAKS = 4
# A pose with less evidence than this to spare must survive a second round. The side peaks that
# one round has been seen to leave trusted had under a third of it.
_NARROW_PASS = 1.5


def is_settled(fit: FitDiagnostics, rounds: int, plan: Plan, rule: Rule = RULE) -> bool:
    """Whether to stop after some rounds."""
    judgement = judge(fit, rule)[0]
    if judgement.verdict == Verdict.CONFIDENT:
        return rounds > 1 or rule.evidence(fit.peak) > rule.least_evidence + _NARROW_PASS
    return judgement.is_final or (rounds >= plan.patience and fit.peak.significance < rule.chance)


def assessed_rounds(problem: Problem, plan: Plan, search: Search) -> Iterator[Fit]:
    """The fit after each round, until more search would not change the verdict."""
    starts = problem.guess
    for number, stages in enumerate(plan.rounds, 1):
        findings = search.cross_check(search.find(problem, stages, starts, f"round {number}"), plan)
        yield (fit := Fit.assessed(findings, search))
        if is_settled(fit.diagnostics, number, plan):
            return
        found = (findings.peaks, *findings.view_peaks)
        starts = np.concatenate([peaks.vectors[:_CARRIED_PEAKS] for peaks in found])


def solve(problem: Problem, plan: Plan, search: Search) -> Fit:
    *_, last = assessed_rounds(problem, plan, search)
    return last


def with_metric(fit: Fit, metric: Metric, search: Search) -> Fit:
    """Another metric only moves the pose: it finds the place, and tells a wrong one, less well."""
    if metric == schedule.FINEST.metric:
        return fit
    findings = fit.findings
    vector = search.swarm(
        findings.polished_in, schedule.last_swarm(metric), findings.vector[None], metric
    )
    return Fit.assessed(replace(findings, vector=vector), search)


def solve_whole(problem: Problem, plan: Plan, settings: Settings) -> Fit:
    search = settings.new_search()
    return with_metric(solve(problem, plan, search), settings.metric, search)


def solve_flat(problem: Problem, flat: Flat, settings: Settings) -> Fit:
    """The swarm's pose is returned as it is, and judged against the peaks around it."""
    search = settings.new_search(Strategy.taiw())
    level = schedule.standalone_level(settings.metric, flat.resolution)
    swarm = GlobalSwarms(level, 1, flat.particles, flat.maxiter)
    vector = search.swarm(problem, swarm, problem.guess, "flat search")
    checks = settings.new_search()
    nearby = checks.find(problem, schedule.NEARBY, vector[None], "checks")
    findings = checks.cross_check(nearby, schedule.WHOLE_CT)
    return Fit.assessed(replace(findings, vector=vector), search)
