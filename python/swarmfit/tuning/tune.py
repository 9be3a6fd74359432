"""`tune`: from an objective to its (α, β)."""

from typing import Any

import numpy as np

from swarmfit._arrays import Seed
from swarmfit._extras import needs_extra
from swarmfit._output import PathLike
from swarmfit._progress import Watcher, unwatched
from swarmfit.analysis.problem import Problem
from swarmfit.analysis.study import Study, as_runs
from swarmfit.optimize.evaluation import Objective
from swarmfit.optimize.plan import Bounds, Plan
from swarmfit.optimize.swarm import Swarm
from swarmfit.optimize.workers import Workers
from swarmfit.tuning.campaign import Candidate, open_campaign
from swarmfit.tuning.recipes import Race, Recipe, as_recipe
from swarmfit.tuning.result import Tried, Tuned


def tune(
    fun: Objective,
    bounds: Bounds,
    *,
    args: tuple[Any, ...] = (),
    recipe: Recipe | str = "race",
    runs: int = 500,
    particles: int = 1000,
    maxiter: int = 200,
    optimum: float | None = None,
    tolerance: float = 0.05,
    vectorized: bool = False,
    workers: Workers = 1,
    checkpoint: PathLike | None = None,
    rng: Seed = None,
    progress: Watcher = unwatched,
) -> Tuned:
    """Finds the (α, β) with which TAIW succeeds most often on `fun`.

    The swarm's size and what counts as success are as in `study`.

    Args:
        recipe: "race"; "paper"; "small", the paper's for costly objectives; or a `Race` or `Paper`.
        runs: Of the chosen pair on fresh seeds, for its success ratio.
        checkpoint: A file that takes each run as it ends. If it exists, the campaign resumes.
        progress: Is called with a `Tick` after each run, and each epoch of the networks.
    """
    with needs_extra("torch"):
        from swarmfit.tuning.rounds import follow_paper, race

    recipe, runs = as_recipe(recipe), as_runs(runs)
    problem = Problem(fun, bounds, args, vectorized, optimum, tolerance)
    plan = Plan.make(bounds, strategy="taiw", particles=particles, maxiter=maxiter)
    Swarm.planned(plan, 0)  # refuses bad bounds before a file is begun
    with open_campaign(problem, plan, checkpoint, workers, rng, progress) as campaign:
        choice = (
            race(campaign, recipe) if isinstance(recipe, Race) else follow_paper(campaign, recipe)
        )
        chosen = choice.finalists[0].afresh()
        campaign.run("the chosen pair, on fresh seeds", [chosen], runs)

    def tried(candidates: list[Candidate]) -> list[Tried]:
        return [Tried(c.alpha, c.beta, c.source, campaign.study(c)) for c in candidates]

    study, finalists = campaign.study(chosen), tried(choice.finalists)
    settings = {
        "particles": plan.particles,
        "maxiter": plan.maxiter,
        "optimum": study.optimum,
        "tolerance": tolerance,
        "runs_in_all": campaign.runs,
    }
    return Tuned(
        chosen.alpha,
        chosen.beta,
        chosen.source,
        study,
        _message(study, finalists),
        settings,
        finalists,
        tried(choice.sampled),
        choice.fits,
    )


def _message(study: Study, finalists: list[Tried]) -> str:
    low, high = study.success_interval
    source = "An answer of the network" if finalists[0].source == "network" else "A sampled pair"
    found = (
        f"{source} won. It succeeded in {study.success_ratio:.1%} of {len(study.values)} fresh runs"
        f" (95% interval {low:.1%} to {high:.1%})."
    )
    values = np.concatenate([each.study.values for each in finalists])
    ratios = {each.study.success_ratio for each in finalists}
    median = f"Its median error is {np.quantile(study.errors, 0.5, method='lower'):.3g}"
    if values.min() == values.max():
        return (
            f"{found} But every finalist's runs ended at {values[0]:g}, so it is no better than they"
            " are: lower particles or maxiter to tell them apart."
        )
    if ratios == {0}:
        return (
            f"{found} No finalist succeeded, so it was chosen for its low errors. {median}: raise"
            " tolerance to about that, raise particles or maxiter, or check optimum."
        )
    if ratios == {1}:
        return (
            f"{found} Every finalist always succeeded, so it was chosen for its low errors. {median}:"
            " lower tolerance, particles or maxiter to tune for success."
        )
    return found
