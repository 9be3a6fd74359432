"""Calibrates the verdict's rule on fresh cases, and judges it on patients that took no part.

    SWARMFIT_DATA=/path/to/data python benches/calibration.py [--seeds 1000:1030] [--keep rows.pickle]

Each patient is judged by the rule that the other patients give. Then all are judged by the rule in
use, and last the rule that all of them give is printed, for `RULE` in verdict.py.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import pickle
import sys
from dataclasses import astuple, replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from cases import KINDS, is_cropped, make_case
from patients import FILES, PATIENT_OF
from swarmfit._defaults import METRIC, STRATEGY
from swarmfit._tables import as_table
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.diagnostics import WRONG_MM, FitDiagnostics
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.settings import Settings
from swarmfit.xray.registration.solve import assessed, is_settled
from swarmfit.xray.registration.verdict import RULE, Rule, agreements, judge

RIGHT_MM = 1.0
TAIL = 10
# Wrong fits that reach this share of another threshold count too, or the tails would be too thin.
NEAR_AGREEMENT, NEAR_LEAD = 0.9, 0.75
WEIGHTS = (0.5, 1, 1.5, 2, 2.5, 3)
LEAST_MIRROR = 1.1


class Round(NamedTuple):
    error: float
    fit: FitDiagnostics


class Row(NamedTuple):
    ct: str
    kind: str
    seed: int
    rounds: list[Round]


def register(data, key):
    """As `xray.register` does, but with each round's diagnostics."""
    case = make_case(data, *key)
    problem = Problem.rigid(
        MovingVolume.of(case.ct), case.views, case.limits, margin=schedule.PAST_LIMITS
    )
    search, rounds = Settings(METRIC, STRATEGY, "cpu", key[2], None).new_search(), []
    for fit in assessed(search.rounds(problem, schedule.WHOLE_CT), schedule.WHOLE_CT.patience):
        cameras = problem.found_cameras(fit.findings.vector)
        rounds.append(Round(case.error(SimpleNamespace(cameras=cameras)), fit.diagnostics))
    return Row(*key, rounds)


def collect(data, seeds):
    os.environ |= {"RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    keys = [(ct, kind, seed) for ct, seed, kind in itertools.product(FILES, seeds, KINDS)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.map(functools.partial(register, data), keys, len(KINDS))


def above(values):
    """A threshold above all `values`: past the highest by the scale of their exponential tail."""
    highest = np.sort(values)[::-1][: TAIL + 1]
    return highest[0] + np.mean(highest[:-1] - highest[-1])


def worst_of_each(rows, measure, counts):
    """For each case, the highest `measure` of its wrong rounds that `counts` takes."""
    measured = (
        [measure(fit) for error, fit in row.rounds if error > WRONG_MM and counts(row.kind, fit)]
        for row in rows
    )
    return [max(values) for values in measured if values]


def support(fit):
    return min(view.significance for view in fit.views)


def agreement(fit):
    return min(agreements(fit))


def fit_rule(rows):
    """Most thresholds lie just clear of the wrong fits that they have to stop."""
    right = [row.rounds[-1].fit for row in rows if row.rounds[-1].error < RIGHT_MM]
    strangers = worst_of_each(
        rows, lambda fit: fit.peak.significance, lambda kind, _: kind == "other-patient"
    )
    chance = np.percentile(strangers, 90)
    mirrors = [view.mirror for fit in right for view in fit.views]
    most_mirror = max(LEAST_MIRROR, np.percentile(mirrors, 99))
    # Few wrong poses come close, so this one is as strict as the right ones allow.
    pairs = [row.rounds[-1] for row in rows if row.kind == "biplane"]
    least_agreement = np.percentile(
        [agreement(fit) for error, fit in pairs if error < RIGHT_MM], 1.5
    )
    least_support = above(
        worst_of_each(
            rows,
            support,
            lambda kind, fit: (
                kind == "second-foreign" and agreement(fit) > NEAR_AGREEMENT * least_agreement
            ),
        )
    )

    def passes_the_others(kind, fit):
        # Where no pose is right, a peak past a limit could as well have lain within it.
        is_returned = fit.peak.offset < RIGHT_MM or kind in ("flipped", "other-patient")
        views_agree = len(fit.views) == 1 or (
            support(fit) >= least_support and agreement(fit) >= least_agreement
        )
        return is_returned and views_agree and all(v.mirror <= most_mirror for v in fit.views)

    def with_weight(weight):
        rule = Rule(chance, weight, -np.inf, most_mirror, least_agreement, least_support)
        evidence = worst_of_each(
            rows,
            lambda fit: rule.evidence(fit.peak),
            lambda kind, fit: passes_the_others(kind, fit) and fit.peak.lead > NEAR_LEAD,
        )
        return replace(rule, least_evidence=above(evidence))

    best = max(
        map(with_weight, WEIGHTS), key=lambda rule: sum(rule.trusts(fit.peak) for fit in right)
    )
    return Rule(*(round(float(value), 2) for value in astuple(best)))


def outcome(row, rule):
    """The error at which `rule` would have stopped the search, and whether it was confident."""
    stops = (
        each
        for number, each in enumerate(row.rounds, 1)
        if is_settled(each.fit, number, schedule.WHOLE_CT.patience, rule)
    )
    error, fit = next(stops, row.rounds[-1])
    return error, judge(fit, rule)[0].verdict == "confident"


def tally(name, outcomes):
    errors, confident = np.transpose(outcomes)
    right, confident = errors < RIGHT_MM, confident > 0
    return {
        "cases": name,
        "count": len(errors),
        "right": right.sum(),
        "right but doubted": (right & ~confident).sum(),
        "1 to 2 mm, confident": (confident & ~right & (errors <= WRONG_MM)).sum(),
        "wrong but confident": (confident & (errors > WRONG_MM)).sum(),
    }


def report(rows, rules):
    """`rules` has one for each CT."""
    judged = [(row, outcome(row, rules[row.ct])) for row in rows]
    for field, names in (("ct", FILES), ("kind", KINDS)):
        groups = {
            name: [each for row, each in judged if getattr(row, field) == name] for name in names
        }
        groups["whole CTs"] = [each for row, each in judged if not is_cropped(row.kind, row.seed)]
        groups["all"] = [each for _, each in judged]
        print(as_table([tally(*group) for group in groups.items()]), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="1200:1222", help="each gives 80 cases")
    parser.add_argument("--keep", type=Path, help="a file for the diagnostics; read if it exists")
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        rows = pickle.loads(arguments.keep.read_bytes())
    else:
        seeds = range(*map(int, arguments.seeds.split(":")))
        rows = collect(Path(os.environ["SWARMFIT_DATA"]), seeds)
        if arguments.keep:
            arguments.keep.write_bytes(pickle.dumps(rows))
    others = {ct: [row for row in rows if PATIENT_OF[row.ct] != PATIENT_OF[ct]] for ct in FILES}
    report(rows, {ct: fit_rule(others[ct]) for ct in FILES})
    print("With the rule in use:")
    report(rows, dict.fromkeys(FILES, RULE))
    print(fit_rule(rows))


if __name__ == "__main__":
    main()
