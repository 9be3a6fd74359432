"""What each recipe does, up to the choice of a pair."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from swarmfit._arrays import Floats
from swarmfit.analysis.statistics import weighted_means
from swarmfit.analysis.study import Study
from swarmfit.tuning.campaign import Campaign, Candidate
from swarmfit.tuning.recipes import Paper, Race
from swarmfit.tuning.training import Fit, fit

_DENSITY_PAIR = (0.1, 1.0)
_NATIVE_BUDGET, _OTHER_BUDGET = 30_000, 3_000
# A race works in (log α, asinh((1 + β) / _NEAR_POLE)): small changes of β matter most around −1.
_NEAR_POLE = 0.02
_LOW, _HIGH = np.transpose([np.log([0.1, 20]), np.arcsinh(np.array([-4, 50]) / _NEAR_POLE)])
# The shares of a race's budget.
_SAMPLING, _HEATS, _FINAL = 0.2, 0.35, 0.45
_FINALISTS = 6


@dataclass(frozen=True, eq=False)
class Choice:
    """The pairs that were sampled, those in the last contest with the best first, and the fits."""

    sampled: list[Candidate]
    finalists: list[Candidate]
    fits: list[Fit]


def follow_paper(campaign: Campaign, recipe: Paper) -> Choice:
    reference = Candidate(*_DENSITY_PAIR, "density")
    campaign.run("runs for the density", [reference], recipe.density_runs)
    sampled, answers, fits = [], [], []
    for number, (lows, highs) in enumerate(map(np.transpose, recipe.ranges), 1):
        pairs = campaign.rng.uniform(lows, highs, (recipe.pairs, 2))
        candidates = _candidates(pairs, "sampled")
        campaign.run(f"round {number}: sampled pairs", candidates, recipe.runs)
        metrics = metrics_of(map(campaign.study, candidates), campaign.study(reference).errors)
        fits.append(fit(metrics, pairs, recipe.training, campaign.rng, campaign.progress))
        sampled += candidates
        answers += _candidates(fits[-1].answers, "network")
    campaign.run("the networks' answers", answers, recipe.runs)
    return Choice(sampled, campaign.ranked(answers), fits)


def race(campaign: Campaign, recipe: Race) -> Choice:
    budget = recipe.budget or (_NATIVE_BUDGET if campaign.problem.call.builtin else _OTHER_BUDGET)
    runs = max(2, round(math.sqrt(budget) / 14))
    count = max(recipe.training.folds, round(_SAMPLING * budget / runs / 2))
    sampled = _candidates(_pairs(_spread(count, campaign.rng)), "sampled")
    campaign.run("a wide range", sampled, runs)

    leaders = _places(campaign.ranked(sampled)[: count // 8 + 2])
    near = campaign.rng.choice(leaders, count)
    near += campaign.rng.normal(size=near.shape) * (_HIGH - _LOW) / 20
    second = _candidates(_pairs(near), "sampled")
    campaign.run("near the best pairs", second, runs)
    sampled += second

    # Good pairs may lie on both sides of β = 0, and a network would answer with the poor ones between.
    is_negative = np.median([each.beta for each in campaign.ranked(sampled)[:9]]) < 0
    taught = [each for each in sampled if (each.beta < 0) == is_negative]
    taught = taught if len(taught) >= recipe.training.folds else sampled
    reference = campaign.rng.choice(np.concatenate([each.values for each in taught]), 400)
    metrics = metrics_of(map(campaign.study, taught), reference - campaign.optimum)
    learned = fit(metrics, _places(taught), recipe.training, campaign.rng, campaign.progress)

    best = _heats(campaign, "heat", sampled, _HEATS * budget, _FINALISTS)
    # Fresh seeds, or the sampled pairs would keep the luck that brought them here.
    finalists = [each.afresh() for each in best] + _candidates(_pairs(learned.answers), "network")
    campaign.run("final", finalists, math.ceil(_FINAL * budget / 3 / len(finalists)))
    winner = _heats(campaign, "final, round", finalists, _FINAL * budget * 2 / 3, 2)[0]
    others = [each for each in campaign.ranked(finalists) if each is not winner]
    return Choice(sampled, [winner, *others], [learned])


def _heats(
    campaign: Campaign, stage: str, field: list[Candidate], budget: float, left: int
) -> list[Candidate]:
    """Successive halving, down to `left` pairs. Each heat has an equal share of the budget."""
    heats = max(1, round(math.log(len(field) / left, 2.4)))
    for heat, size in enumerate(np.geomspace(len(field), left, heats + 1)[1:], 1):
        field = campaign.ranked(field)[: round(size)]
        campaign.run(f"{stage} {heat}", field, math.ceil(budget / heats / len(field)))
    return campaign.ranked(field)


def metrics_of(studies: Iterable[Study], reference: Floats) -> Floats:
    """The network's inputs for each: the mean error, weighted by `reference`, and the success ratio."""
    errors, ratios = zip(*((study.errors, study.success_ratio) for study in studies), strict=True)
    return np.c_[weighted_means(np.array(errors), reference), ratios]


def _candidates(pairs: Floats, source: str) -> list[Candidate]:
    return [Candidate(alpha, beta, source) for alpha, beta in pairs.tolist()]


def _spread(count: int, rng: np.random.Generator) -> Floats:
    return qmc.scale(qmc.Halton(2, rng=rng).random(count), _LOW, _HIGH)


def _pairs(places: Floats) -> Floats:
    log_alpha, height = places.clip(_LOW, _HIGH).T
    return np.c_[np.exp(log_alpha), _NEAR_POLE * np.sinh(height) - 1]


def _places(candidates: Sequence[Candidate]) -> Floats:
    alpha, beta = np.transpose([(each.alpha, each.beta) for each in candidates])
    return np.c_[np.log(alpha), np.arcsinh((1 + beta) / _NEAR_POLE)]
