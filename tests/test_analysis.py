import csv
import json
import math

import numpy as np
import pytest
import swarmfit as sf
from PIL import Image
from scipy import stats
from swarmfit.analysis.ellipsoids import Ellipsoid, cluster, unit_ball
from swarmfit.analysis.search_volume import hitting_probability
from swarmfit.analysis.statistics import weighted_means

SMALL = {"runs": 12, "particles": 30, "maxiter": 20, "rng": 0}


def ball_volume(dimensions, radius=1.0):
    return math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1) * radius**dimensions


def ball(count, dimensions, seed=0):
    return unit_ball(count, dimensions, np.random.default_rng(seed))


def volume(points):
    return sum(ellipsoid.volume for ellipsoid, _ in cluster(points))


def test_the_weighted_mean_is_equation_8():
    errors, reference = np.split(np.random.default_rng(0).lognormal(size=500), [100])
    density = stats.gaussian_kde(reference)(errors)
    expected = (errors * density).sum() / density.sum()
    for scale in (1, 1e-200, 1e200):
        assert weighted_means(scale * errors, scale * reference) == pytest.approx(
            scale * expected, rel=1e-9, abs=0
        )


@pytest.mark.parametrize(
    ("errors", "reference", "expected"),
    [
        ([2, 2], [2, 2], 2),
        ([1e9, 2e9], [0, 1], 1e9),
        ([1, math.inf], [0, 1], 1),
        ([math.inf], [math.inf], math.inf),
    ],
)
def test_the_weighted_mean_is_never_nan(errors, reference, expected):
    assert weighted_means(np.array(errors, float), np.array(reference, float)) == expected


def test_compare_gives_scipys_statistics_and_its_files(tmp_path):
    found = sf.compare(
        {"=bowl $x": sf.functions.sphere}, ["taiw", "cis", sf.Strategy.aiw(0.4, 10)], **SMALL
    )
    errors = [study.errors for study in found.studies["=bowl $x"].values()]
    assert found.anova("=bowl $x") == pytest.approx(stats.f_oneway(*errors))
    first = found.tukey("=bowl $x")[0]
    assert first == (
        "taiw",
        "cis",
        pytest.approx(errors[0].mean() - errors[1].mean()),
        stats.tukey_hsd(*errors).pvalue[0, 1],
    )
    assert found.rows()[2]["variance"] == pytest.approx(errors[2].var(ddof=1))
    assert "aiw:0.4,10" in str(found)
    found.save_csv(tmp_path / "table.csv")
    found.save_json(tmp_path / "table.json")
    assert (
        next(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))["problem"]
        == "'=bowl $x"
    )
    assert json.loads((tmp_path / "table.json").read_text())["studies"] == found.rows()
    pictures = found.save_plots(tmp_path)
    assert len(pictures) == 4
    assert all(np.asarray(Image.open(path)).std() > 10 for path in pictures)


@pytest.mark.parametrize("strategy", ["taiw", "cis:3", "constriction"])
def test_rust_and_python_trace_the_same_curves(strategy):
    box = [(-600, 600)] * 6
    problems = (
        sf.functions.griewank,
        sf.Problem(lambda x: sf.functions.griewank(x), box, vectorized=True),
    )
    native, python = (
        sf.compare({"g": problem}, strategy, **SMALL | {"particles": 4}).studies["g"][strategy]
        for problem in problems
    )
    assert np.shape(native.curves) == (12, 21)
    np.testing.assert_array_equal(native.curves, python.curves)
    np.testing.assert_array_equal(
        np.array(native.curves)[:, -1], sf.functions.griewank(native.points)
    )


@pytest.mark.parametrize("value", [1.0, math.nan])
def test_runs_that_all_end_alike_have_no_test_but_a_table_and_pictures(value, tmp_path):
    found = sf.compare({"flat": (lambda x: value, [(0, 1)])}, ["ldi", "ldi"], **SMALL | {"runs": 2})
    assert found.anova("flat") is None
    assert "ldi (2)" in str(found)
    found.save_json(tmp_path / "table.json")
    assert "NaN" not in (tmp_path / "table.json").read_text()
    assert len(found.save_plots(tmp_path)) == 3


@pytest.mark.parametrize("dimensions", [1, 2, 6])
def test_an_even_ellipsoid_has_its_known_volume(dimensions):
    stretch = np.random.default_rng(1).normal(size=(dimensions, dimensions))
    points = ball(5000, dimensions) @ stretch + 100
    assert len(cluster(points)) == 1 or dimensions == 1  # two halves of a line fit as well
    assert volume(points) == pytest.approx(
        ball_volume(dimensions) * abs(np.linalg.det(stretch)), rel=0.05
    )


def test_clouds_apart_or_within_each_other_are_told_apart():
    apart = np.r_[ball(1000, 3), 0.5 * ball(500, 3, 1) + 10, ball(700, 3, 2) - [0, 30, 0]]
    assert sorted(count for _, count in cluster(apart)) == [500, 700, 1000]
    assert volume(apart) == pytest.approx(ball_volume(3) * 2.125, rel=0.1)
    core = min(
        cluster(np.r_[ball(500, 3), 1e-3 * ball(500, 3, 1)]), key=lambda each: each[0].volume
    )
    assert core[0].volume == pytest.approx(ball_volume(3, 1e-3), rel=0.5)


@pytest.mark.parametrize(
    "points",
    [
        np.ones((1, 3)),
        np.full((200, 3), 0.1),
        ball(3, 6),
        ball(200, 2) @ [[1, 2, 3], [0.3, 1, 7]],
        np.eye(3)[:2].repeat(90, 0),
    ],
    ids=["one", "all the same", "too few", "a plane", "two places"],
)
def test_a_degenerate_cloud_has_no_volume_but_can_hit(points):
    dimensions = points.shape[1]
    around, far = (
        Ellipsoid(points[0] + shift, np.eye(dimensions), np.full(dimensions, 50.0))
        for shift in (0, 1000)
    )
    assert volume(points) == 0
    assert hitting_probability(cluster(points), around, ball(99, dimensions)) == 1
    assert hitting_probability(cluster(points), far, ball(99, dimensions)) == 0


def test_the_hitting_probability_of_an_even_cloud_is_known():
    region = Ellipsoid(np.array([0.3, 0, 0]), np.eye(3), np.full(3, 0.05))
    found = hitting_probability(cluster(ball(4000, 3)), region, ball(256, 3))
    assert found == pytest.approx(1 - (1 - 0.05**3) ** 4000, rel=0.05)


def test_the_search_volume_shrinks_and_predicts_a_bowl(tmp_path):
    problem = sf.Problem(sf.functions.sphere, [(-5, 5)] * 3 + [(0, 0)])
    long, short = (
        sf.search_volume(problem, "constriction", runs=3, particles=100, maxiter=n, rng=0)
        for n in (60, 1)
    )
    assert long.solution_volume == pytest.approx(ball_volume(3, 0.05**0.5) / 1000, rel=0.2)
    assert long.volumes[:, 0].mean() > 0.9 > 100 * long.volumes[:, -1].mean()
    assert short.predicted_success < 0.05 < 0.99 < long.predicted_success
    sf.save_volume_plot(tmp_path / "volume.png", {"long": long})
    assert np.asarray(Image.open(tmp_path / "volume.png")).std() > 10
