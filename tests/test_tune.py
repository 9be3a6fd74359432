import json
import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import plain_torch
import pytest
import swarmfit as sf
import torch
from PIL import Image
from swarmfit.tuning import Paper, Race, Range, Training
from swarmfit.tuning.network import Networks, draw_dropout
from swarmfit.tuning.training import fit

BRIEF = Training(models=2, epochs=2)
SMALL = {"recipe": Race(200, BRIEF), "runs": 20, "particles": 10, "maxiter": 8, "rng": 0}
BOX = [(-5, 5)] * 2


def bowl(x):
    return (x**2).sum(axis=1)


def test_batched_networks_take_the_steps_of_plain_ones():
    rng = np.random.default_rng(0)
    networks = Networks(3, rng)
    inputs, targets = torch.tensor(rng.normal(size=(2, 40, 3, 2, 8))).float()
    kept, first = draw_dropout((40, 3, 8), rng), [layer.clone() for layer in networks.layers]
    networks.train(inputs, targets, kept)
    assert kept.mean() == pytest.approx(1, abs=0.02)
    for model in range(3):
        plain = plain_torch.tuner_network()
        linear = [layer for layer in plain if isinstance(layer, torch.nn.Linear)]
        for layer, weights in zip(linear, first, strict=True):
            layer.weight.data, layer.bias.data = (
                weights[model, :, :-1].clone(),
                weights[model, :, -1].clone(),
            )
        adam = torch.optim.Adam(plain.parameters(), 1e-3)
        for x, target, factors in zip(
            inputs[:, model].mT, targets[:, model].mT, kept[:, :, model].mT, strict=True
        ):
            masks = iter(factors)
            for layer in plain:
                x = x * next(masks) if isinstance(layer, torch.nn.Dropout) else layer(x)
            adam.zero_grad()
            torch.nn.functional.mse_loss(x, target).backward()
            adam.step()
        expected = plain.eval()(inputs[0, model].T).T
        torch.testing.assert_close(networks(inputs[0])[model], expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("cascade", [True, False])
def test_the_networks_invert_a_known_map(cascade):
    rng = np.random.default_rng(0)
    pairs = rng.uniform([0.4, -1], [1, 0], (200, 2))
    metrics = np.c_[50 * (1 - pairs[:, 0]), -pairs[:, 1]]
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    learned = fit(metrics, pairs, Training(3, 40 if cascade else 200, cascade=cascade), rng)
    assert np.median(learned.answers, axis=0) == pytest.approx([1, -1], abs=0.2)
    assert learned.validation_losses.shape == learned.training_losses.shape == (3, 5)
    assert (
        learned.training_losses[:, 0].mean() > 2 * learned.training_losses[:, -1].mean()
    ) == cascade
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_a_race_beats_the_default_on_seeds_of_its_own(tmp_path):
    problem = {
        "fun": sf.functions.rastrigin,
        "bounds": [(-5.12, 5.12)] * 4,
        "particles": 100,
        "maxiter": 100,
    }
    tuned = sf.tune(**problem, recipe=Race(4000, BRIEF), rng=0, checkpoint=tmp_path / "runs")
    low, high = tuned.success_interval
    assert (
        sf.study(**problem, runs=500, rng=1).success_ratio + 0.1 < low < tuned.success_ratio < high
    )
    assert {each.source for each in tuned.finalists} == {"sampled", "network"}
    assert tuned.winner == tuned.finalists[0].source
    runs = [len(each.study.values) for each in tuned.sampled]
    assert max(runs) > 10 * np.median(runs)
    assert max(each.alpha for each in tuned.sampled) > 5
    seeds = sqlite3.connect(tmp_path / "runs").execute("SELECT seed FROM runs").fetchall()
    assert (
        len(set(seeds))
        == len(seeds)
        == tuned.settings["runs_in_all"]
        == pytest.approx(4500, rel=0.05)
    )
    tuned.save_map(tmp_path / "map.png")
    assert np.asarray(Image.open(tmp_path / "map.png")).std() > 20


def test_the_papers_recipe_samples_both_ranges_and_takes_a_networks_answer():
    recipe = Paper(30, 5, density_runs=20, training=BRIEF)
    tuned = sf.tune(sf.functions.griewank, BOX, **SMALL | {"recipe": recipe})
    first, second = np.reshape([each[:2] for each in tuned.sampled], (2, 30, 2))
    assert (
        (first >= [0.1, 1]) & (first <= [0.4, 20]) & (second >= [0.4, -1]) & (second <= [1, 0])
    ).all()
    assert tuned.winner == "network"
    assert [tuned.alpha, tuned.beta] in np.concatenate(
        [each.answers for each in tuned.fits]
    ).tolist()
    assert tuned.settings["runs_in_all"] == 20 + 2 * 30 * 5 + 4 * 5 + 20


@pytest.mark.parametrize(
    "recipe", [SMALL["recipe"], Paper(10, 3, (Range((0.4, 1), (-1, 0)),), 5, BRIEF)]
)
@pytest.mark.parametrize(
    ("fun", "settings", "advice"),
    [
        (bowl, {"optimum": -10}, "raise tolerance"),
        (bowl, {"tolerance": 1e9}, "lower tolerance"),
        (lambda x: np.zeros(len(x)), {}, "tell them apart"),
        (lambda x: 1e300 * (1 + bowl(x) / 100), {"optimum": 0}, "raise tolerance"),
        (lambda x: np.where(x[:, 0] > 4.5, bowl(x), np.nan), {}, "fresh runs"),
    ],
)
def test_an_objective_that_never_or_always_succeeds_gets_a_pair_and_advice(
    recipe, fun, settings, advice
):
    tuned = sf.tune(fun, BOX, vectorized=True, **SMALL | settings | {"recipe": recipe})
    assert all(math.isfinite(each.alpha + each.beta) for each in tuned.finalists)
    assert advice in tuned.message


def test_an_objective_with_no_finite_value_is_named():
    with pytest.raises(ValueError, match="check that it is finite"):
        sf.tune(lambda x: math.nan, BOX, **SMALL)


def test_an_unknown_optimum_is_the_least_value_found():
    tuned = sf.tune(lambda x: bowl(x) + 7, BOX, vectorized=True, **SMALL)
    assert tuned.study.optimum == pytest.approx(7, abs=0.01)
    assert tuned.study.errors.min() >= 0


def test_an_interrupted_campaign_redoes_no_run_and_ends_the_same(tmp_path):
    calls = []

    def counted(x):
        calls.append(len(x))
        return bowl(x)

    def interrupt(tick):
        if tick.stage == "heat 1" and tick.done == 7:
            raise KeyboardInterrupt

    settings = SMALL | {"vectorized": True}
    whole, needed = sf.tune(counted, BOX, **settings), len(calls)
    with pytest.raises(KeyboardInterrupt):
        sf.tune(counted, BOX, **settings, checkpoint=tmp_path / "runs", progress=interrupt)
    resumed = sf.tune(counted, BOX, **settings | {"rng": None}, checkpoint=tmp_path / "runs")
    assert resumed.as_document() == whole.as_document()
    probes = 4
    assert len(calls) == 2 * needed + probes


def test_a_checkpoint_of_something_else_is_refused(tmp_path):
    settings = SMALL | {"vectorized": True, "checkpoint": tmp_path / "runs"}
    sf.tune(lambda x: bowl(x), BOX, **settings)
    with pytest.raises(ValueError, match=r"other settings \(objective\)"):
        sf.tune(lambda x: 2 * bowl(x), BOX, **settings)
    with pytest.raises(ValueError, match=r"other settings \(particles\)"):
        sf.tune(lambda x: bowl(x), BOX, **settings | {"particles": 11})
    (tmp_path / "runs").write_text("notes " * 100)
    with pytest.raises(ValueError, match="runs: it cannot be used"):
        sf.tune(bowl, BOX, **settings)
    assert (tmp_path / "runs").read_text() == "notes " * 100


def test_workers_change_no_bit():
    serial = sf.tune(bowl, BOX, vectorized=True, **SMALL).as_document()
    assert (
        sf.tune(bowl, BOX, vectorized=True, workers=ThreadPoolExecutor(3), **SMALL).as_document()
        == serial
    )


def test_a_tuned_strategy_goes_from_its_file_into_minimize(tmp_path):
    tuned, path = sf.tune(sf.functions.sphere, BOX, **SMALL), tmp_path / "tuned.JSON"
    tuned.save(path)
    assert json.loads(path.read_text())["tuning"]["success_ratio"] == tuned.success_ratio
    found = [
        sf.minimize(sf.functions.sphere, BOX, strategy=s, maxiter=5, rng=0).fun
        for s in (tuned.strategy, path, str(path))
    ]
    assert len(set(found)) == 1
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert sf.Strategy.load(path) == tuned.strategy


@pytest.mark.parametrize(
    "inertia", [0.5, sf.Linear(1, 0), sf.Random(), sf.Chaotic(), sf.Adaptive(1, -0.9)]
)
def test_any_strategy_comes_back_from_its_file(inertia, tmp_path):
    strategy = sf.Strategy(inertia, 1.2, topology="ring", velocity_limit=0.3)
    strategy.save(tmp_path / "s.json")
    assert sf.Strategy.load(tmp_path / "s.json") == strategy


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer swarmfit"),
        ("swarmfit-strategy", "other", "not a swarmfit strategy"),
        ('"alpha"', '"alfa"', "alfa"),
        ("0.72", "NaN", "alpha must be finite"),
        ("0.72", '"0.72"', "alpha must be a number"),
        ("0.72", "0,72", "not JSON"),
        ("adaptive", "magic", "unknown kind"),
    ],
)
def test_a_wrong_strategy_file_is_refused_by_name(old, new, message, tmp_path):
    sf.Strategy.taiw().save(path := tmp_path / "s.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"s.json: .*{message}"):
        sf.Strategy.load(path)


def test_stored_files_of_version_1_open(tmp_path):
    stored = Path(__file__).parent / "stored"
    assert sf.Strategy.load(stored / "strategy-1.json") == sf.Strategy.taiw(1.4, -0.975)
    (tmp_path / "runs").write_bytes((stored / "campaign-1.sqlite").read_bytes())
    ticks = []
    sf.tune(
        bowl, BOX, vectorized=True, **SMALL, checkpoint=tmp_path / "runs", progress=ticks.append
    )
    assert "a wide range" not in {tick.stage for tick in ticks}
