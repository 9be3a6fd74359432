"""From rounds of search to a fit: each is assessed, until more would not change the verdict."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.diagnostics import FitDiagnostics
from swarmfit.xray.registration.fit import Fit
from swarmfit.xray.registration.parameterization import Rigid
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.result import Verdict
from swarmfit.xray.registration.search import Findings, Search
from swarmfit.xray.registration.settings import Flat, Settings
from swarmfit.xray.registration.starts import GlobalSwarms
from swarmfit.xray.registration.verdict import RULE, Rule, is_at_its_level, judge
from swarmfit.xray.similarity import Metric

# A pose with less evidence than this to spare must survive a second round. The side peaks that
# one round has been seen to leave trusted had under a third of it.
_NARROW_PASS = 1.5


def is_settled(fit: FitDiagnostics, rounds: int, patience: float, rule: Rule = RULE) -> bool:
    """Whether to stop after some rounds. After `patience` of them, no fit above chance will do."""
    judgement = judge(fit, rule)[0]
    if judgement.verdict == Verdict.CONFIDENT:
        return rounds > 1 or rule.evidence(fit.peak) > rule.least_evidence + _NARROW_PASS
    # A search from all sides settles no doubt between two poses that lie side by side.
    if rounds > 1 and not fit.is_calibrated and is_at_its_level(fit.peak, rule):
        return True
    return judgement.is_final or (rounds >= patience and fit.peak.significance < rule.chance)


def assessed(rounds: Iterable[Findings[Any]], patience: float) -> Iterator[Fit]:
    for number, findings in enumerate(rounds, 1):
        yield (fit := Fit.assessed(findings))
        if is_settled(fit.diagnostics, number, patience):
            return


def solve(rounds: Iterable[Findings[Any]], patience: float) -> Fit:
    *_, last = assessed(rounds, patience)
    return last


def with_metric(fit: Fit, metric: Metric, search: Search) -> Fit:
    """Another metric only moves the pose: it finds the place, and tells a wrong one, less well."""
    if metric == schedule.FINEST.metric:
        return fit
    findings = fit.findings
    problem, vector = findings.polished_in, findings.vector
    if fit.diagnostics.is_calibrated:
        vector = search.swarm(problem, schedule.last_swarm(metric), vector[None], metric)
    else:
        pose = problem.world_from_ct(vector[None]) @ search.by_metric(problem, vector, metric)
        vector = problem.parameterization.placed(vector, pose)[0]
    return Fit.assessed(replace(findings, vector=vector))


def solve_flat(problem: Problem[Rigid], flat: Flat, settings: Settings, search: Search) -> Fit:
    """The swarm's pose is returned as it is, and judged against the peaks around it."""
    level = schedule.standalone_level(settings.metric, flat.resolution)
    swarm = GlobalSwarms(level, 1, flat.particles, flat.maxiter)
    vector = search.swarm(problem, swarm, problem.guess, "flat search")
    checks = settings.new_search()
    nearby = checks.find(problem, schedule.NEARBY, vector[None], "checks")
    findings = checks.cross_check(nearby, schedule.WHOLE_CT)
    return Fit.assessed(replace(findings, vector=vector))
