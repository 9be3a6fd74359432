"""The tuner: its quality and time, the paper's training set, and the batched networks."""

import time

import numpy as np
import pytest
import swarm_peers as peers
import swarmfit as sf
from cases import make_case
from swarmfit import xray
from swarmfit._tables import as_table
from swarmfit.analysis.compare import as_problem
from swarmfit.optimize.plan import Plan
from swarmfit.tuning import Race, Training
from swarmfit.tuning.recipes import REFINED_RANGE
from swarmfit.xray.registration import schedule

GLOBAL_SWARM = {"particles": 60, "maxiter": 10}


@pytest.mark.parametrize("name", ["rosenbrock", "griewank", "rastrigin"])
def test_the_default_recipe(name):
    problem, began = as_problem(getattr(sf.functions, name)), time.perf_counter()
    tuned = sf.tune(problem.fun, problem.bounds, rng=0)
    print(f"\n{name}, {time.perf_counter() - began:.0f} s: ({tuned.alpha:.3f}, {tuned.beta:.4f})")
    print(tuned.message)
    answer = next(each for each in tuned.finalists if each.source == "network")
    alone = sf.study(
        problem.fun, problem.bounds, strategy=sf.Strategy.taiw(*answer[:2]), runs=500, rng=1
    )
    print(f"The network's best, ({answer.alpha:.3f}, {answer.beta:.4f}): {alone.success_ratio}")
    assert tuned.success_ratio > 0.7


def training_set(pairs):
    problem = as_problem(sf.functions.rastrigin)
    plans = [
        Plan.make(problem.bounds, strategy=sf.Strategy.taiw(*pair), particles=1000, maxiter=200)
        for pair in pairs
    ]
    trials = [(plan, 100 * n + run) for n, plan in enumerate(plans) for run in range(100)]
    return np.array([run.value for run in problem.runs(trials)]).reshape(-1, 100)


def test_the_papers_training_set_beside_pygmo():
    """pygmo makes 300 of the runs, and its time is scaled."""
    theirs = peers.pygmo_pso(lambda pygmo: pygmo.rastrigin(6), 1000, 200, runs=300)
    pairs = np.random.default_rng(0).uniform(*np.transpose(REFINED_RANGE), (900, 2))
    began = time.perf_counter()
    values = training_set(pairs)
    between = time.perf_counter()
    theirs()
    ours, scaled = between - began, (time.perf_counter() - between) * values.size / 300
    print(f"\n90,000 runs: {ours:.0f} s; pygmo {scaled:.0f} s ({scaled / ours:.1f}x)")


def test_five_networks_beside_plain_loops():
    torch = pytest.importorskip("torch")
    from plain_torch import plain_tuner_loss
    from swarmfit.tuning.training import fit

    rng, training = np.random.default_rng(0), Training(epochs=20)
    pairs = rng.uniform(*np.transpose(REFINED_RANGE), (900, 2))
    metrics = np.c_[np.exp(3 * pairs[:, 1] - pairs[:, 0]), pairs[:, 0] * -pairs[:, 1]]
    torch.optim.Adam([torch.zeros(1)])  # its first use loads more of torch
    began = time.perf_counter()
    batched = fit(metrics, pairs, training, rng).validation_losses[:, -1]
    between = time.perf_counter()
    plain = [plain_tuner_loss(metrics, pairs, training, seed) for seed in range(5)]
    ours, theirs = between - began, time.perf_counter() - between
    print(f"\n{ours:.2f} s against {theirs:.1f} s ({theirs / ours:.0f}x)")
    print(f"validation losses {batched.round(4)} against {np.round(plain, 4)}")


def test_tuning_on_registration(data):
    """How `register`'s strategy is chosen: tuned on four cases, and compared on eight others."""

    def problem(seed):
        case = make_case(
            data, "chest" if seed % 2 else "lumbar", "near" if seed // 2 % 2 else "far", seed
        )
        objective = xray.PoseObjective(
            case.ct, case.views, resolution=32, device="cpu", **case.limits
        )
        return sf.Problem(objective, objective.bounds)

    strategies = [sf.Strategy.taiw(), schedule.STRATEGY]
    for each in map(problem, range(200, 204)):
        tuned = sf.tune(each.fun, each.bounds, recipe=Race(2000), runs=100, rng=0, **GLOBAL_SWARM)
        print(f"\n({tuned.alpha:.3f}, {tuned.beta:.4f}): {tuned.message}")
        strategies.append(tuned.strategy)
    found = sf.compare(map(problem, range(204, 212)), strategies, runs=100, rng=0, **GLOBAL_SWARM)
    rows = [
        {
            "strategy": name,
            "success": np.mean([s[name].success_ratio for s in found.studies.values()]),
            "error": np.mean([s[name].errors.mean() for s in found.studies.values()]),
        }
        for name in next(iter(found.studies.values()))
    ]
    print(as_table(rows))
