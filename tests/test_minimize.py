"""The default strategy, and all that `minimize` adds to a swarm."""

import ctypes
import pickle
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy
import swarmfit as sf
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.stats import ortho_group
from swarmfit.functions import griewank, rastrigin, rosenbrock, sphere

BOX = [(-5.0, 5.0)] * 4
TURN = ortho_group.rvs(8, random_state=0)


def same(a, b):
    return np.array_equal(a.x, b.x) and (a.fun, a.nit, a.nfev, a.reason) == (
        b.fun,
        b.nit,
        b.nfev,
        b.reason,
    )


@pytest.mark.parametrize(
    ("fun", "dimensions"),
    [
        (rastrigin, 12),
        (rosenbrock, 12),
        (sphere, 1),
        (sphere, 300),
        (lambda x: (((x - 1) @ TURN) ** 2) @ np.logspace(0, 6, 8), 8),
        (lambda x: np.abs((x - 1) @ TURN).sum(axis=1), 8),
    ],
)
def test_the_default_solves_and_stops_by_itself(fun, dimensions):
    result = sf.minimize(fun, [(-4, 6)] * dimensions, vectorized=True, rng=0)
    assert result.fun < 1e-8
    assert (result.reason, result.success) == ("converged", True)


@pytest.mark.parametrize("strategy", ["auto", "constriction"])
def test_the_corner_is_reached_and_fixed_dimensions_stay(strategy):
    assert sf.minimize(np.sum, [(0, 1)] * 10, strategy=strategy, rng=0).fun == 0
    assert sf.minimize(np.sum, [(0.3, 0.3), (0.1, 0.7)], strategy=strategy, rng=0).x.tolist() == [
        0.3,
        0.1,
    ]
    assert sf.minimize(np.sum, [(0.3, 0.3)], strategy=strategy, rng=0).fun == 0.3


def test_scales_and_an_offset_change_neither_quality_nor_stopping():
    scales = np.array([1e-9, 1, 1e9, 1e3])
    plain = sf.minimize(lambda x: rosenbrock(x), BOX, vectorized=True, rng=0)
    odd = sf.minimize(
        lambda x: rosenbrock(x / scales) + 1e4, np.outer(scales, [-5, 5]), vectorized=True, rng=0
    )
    assert odd.x / scales == pytest.approx(np.ones(4), abs=1e-4)
    assert 0.4 < odd.nfev / plain.nfev < 2.5


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("integrality", [None, [1, 0, 0, 0]])
def test_the_objective_may_keep_or_overwrite_its_argument(vectorized, integrality):
    kept = []

    def vandal(x):
        value = sphere(x - 1)
        x[...] = len(kept)
        kept.append(x)
        return value

    result = sf.minimize(
        vandal, BOX, maxfev=500, vectorized=vectorized, integrality=integrality, rng=0
    )
    assert sphere(result.x - 1) == result.fun
    assert all((x == number).all() for number, x in enumerate(kept))


@pytest.mark.parametrize(
    "alter",
    [
        lambda x: x.resize(2, 2, refcheck=False),
        lambda x: x.resize(3, refcheck=False),
        lambda x: x.setflags(write=False),
    ],
)
def test_the_objective_may_alter_its_arguments_form(alter):
    def fun(x):
        value = sphere(x)
        x += 0
        alter(x)
        return value

    assert same(*(sf.minimize(each, BOX, maxfev=300, rng=0) for each in (fun, sphere)))


@pytest.mark.parametrize("strategy", ["auto", "taiw"])
@pytest.mark.parametrize("integrality", [None, True])
def test_an_error_surfaces_as_itself_with_the_best_so_far(strategy, integrality):
    seen = []

    def fragile(x):
        if len(seen) == 4999:
            raise ZeroDivisionError("mine")
        seen.append(rastrigin(x) - len(seen) * 1e3)
        return seen[-1]

    with pytest.raises(ZeroDivisionError, match="mine") as error:
        sf.minimize(fragile, BOX, strategy=strategy, maxfev=10**5, integrality=integrality, rng=0)
    assert (error.value.swarmfit_result.fun, error.value.swarmfit_result.nfev) == (min(seen), 4999)


@pytest.mark.parametrize("strategy", ["auto", "taiw"])
@pytest.mark.parametrize("others", [0, 70])
def test_the_result_is_never_worse_than_a_guess(strategy, others):
    needle = np.array([0.1, -0.7, 1 / 3, 4.9])
    x0 = np.r_[np.zeros((others, 4)), [needle]].squeeze()
    assert (
        sf.minimize(
            lambda x: float((x != needle).any()), BOX, x0=x0, strategy=strategy, maxiter=3
        ).fun
        == 0
    )


@pytest.mark.parametrize("strategy", ["auto", "constriction"])
@pytest.mark.parametrize(
    ("constraints", "wanted"),
    [
        (LinearConstraint([1, 1], 1, 1), [0.5, 0.5]),
        (LinearConstraint([[1, 1], [1, 0]], [1, 0.8], np.inf), [0.8, 0.2]),
        ({"type": "eq", "fun": lambda x, at: x[0] + x[1] - at, "args": (2,)}, [1, 1]),
        (NonlinearConstraint(lambda x: (x[0] - 3) ** 2 + x[1] ** 2, 0, 1), [2, 0]),
        ([NonlinearConstraint(lambda x: x[0] * x[1], 4, 4), scipy.optimize.Bounds(0, 9)], [2, 2]),
    ],
)
def test_constraints_are_enforced(constraints, wanted, strategy):
    seen = []
    result = sf.minimize(
        lambda x: seen.append(x @ x) or x @ x,
        BOX[:2],
        constraints=constraints,
        strategy=strategy,
        maxfev=5000,
        rng=0,
    )
    assert result.x == pytest.approx(wanted, abs=2e-3)
    assert (result.success, result.nfev) == (True, len(seen))
    assert result.maxcv < 1e-8
    assert min(seen) > np.dot(wanted, wanted) - 1e-7


def test_a_constraint_that_cannot_be_met_is_reported():
    result = sf.minimize(sphere, BOX[:2], constraints=LinearConstraint([1, 1], 12, 12), maxfev=500)
    assert (result.success, result.maxcv) == (False, pytest.approx(2))
    assert "No feasible point" in result.message


def test_integers_go_in_and_come_out_exactly():
    def fun(x):
        assert x[0] in range(-3, 8)
        assert x[2] in (0, 1)
        return (x[0] - 6.8) ** 2 + (x[1] - 0.25) ** 2 - x[2]

    result = sf.minimize(fun, [(-3.5, 7.2), (0, 1), (0, 1)], integrality=[True, False, True], rng=0)
    assert result.x.tolist() == [7, pytest.approx(0.25), 1]


def test_a_knapsack_is_packed():
    worth, weight = np.random.default_rng(0).integers(1, 30, (2, 12))
    every = np.indices([2] * 12).reshape(12, -1).T
    fits = LinearConstraint(weight, ub=70)
    result = sf.minimize(
        lambda x: -x @ worth,
        [(0, 1)] * 12,
        integrality=True,
        constraints=fits,
        vectorized=True,
        rng=0,
    )
    assert -result.fun == (every @ worth)[every @ weight <= 70].max()


@pytest.mark.parametrize("strategy", ["auto", "constriction"])
@pytest.mark.parametrize("fun", [sphere, lambda x: x @ x])
@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"target": 1e-3}, "target"),
        ({"patience": 5}, "stagnation"),
        ({"max_time": 0.05}, "time"),
        ({"maxfev": 99}, "maxfev"),
        ({"maxiter": 7}, "maxiter"),
        ({"callback": lambda now: now.nit >= 3}, "callback"),
        ({"callback": lambda _: next(iter(()))}, "callback"),
    ],
)
def test_each_stopping_rule_gives_its_reason(rule, reason, fun, strategy):
    result = sf.minimize(fun, BOX, strategy=strategy, rng=0, **({"maxiter": 10**9} | rule))
    assert (result.reason, result.success) == (reason, True)
    assert result.fun <= rule.get("target", np.inf)


def test_history_is_opt_in_and_changes_nothing():
    plain, kept = (
        sf.minimize(rastrigin, BOX, maxiter=60, history=keep, rng=0) for keep in (False, True)
    )
    assert plain.history is None
    assert same(plain, kept)
    assert kept.history[-1].tolist() == [60, kept.nfev, kept.fun]
    assert (np.diff(kept.history[:, 2]) <= 0).all()


RESUMED = [
    {"strategy": "taiw", "maxiter": 20, "dtype": np.float32},
    {
        "strategy": sf.Strategy(sf.Chaotic(), 1.5, 1.5, "reflect", "principal-axis", "random"),
        "maxiter": 20,
    },
    {"maxiter": 900},
    {
        "maxiter": 40,
        "integrality": [1, 0, 0, 1],
        "constraints": LinearConstraint([1, 1, 1, 1], 2, 2),
    },
]


@pytest.mark.parametrize("settings", RESUMED)
def test_a_swarm_that_is_pickled_or_saved_goes_on_with_the_same_bits(settings, tmp_path):
    swarm = sf.Swarm(BOX, rng=3, **settings)
    while not swarm.done:
        points, swarm = swarm.ask(), pickle.loads(pickle.dumps(swarm))
        if swarm.result().nit % 10 == 0:
            swarm.save(tmp_path / "run")
            swarm = sf.Swarm.load(tmp_path / "run", settings.get("constraints", ()))
        swarm.tell(griewank(points))
    assert same(swarm.result(), sf.minimize(griewank, BOX, rng=3, **settings))


@pytest.mark.parametrize("name", ["auto", "taiw"])
def test_a_stored_checkpoint_of_version_1_opens(name):
    swarm = sf.Swarm.load(Path(__file__).parent / f"stored/checkpoint-1-{name}.zip")
    before = swarm.result()
    assert (before.nit, before.fun) == (10, pytest.approx(rosenbrock(before.x)))
    while not swarm.done:
        swarm.tell(rosenbrock(swarm.ask()))
    assert swarm.result().fun < before.fun


KILLED = """
import os, sys, zipfile, swarmfit as sf
write, calls = zipfile.ZipFile.writestr, []
def dying(archive, name, data):
    write(archive, name, data)
    calls.append(name)
    if len(calls) == 3: archive.fp.flush(), os._exit(9)
zipfile.ZipFile.writestr = dying
sf.minimize(sf.functions.griewank, [(-5, 5)] * 4, maxfev=9000, rng=1, checkpoint=sys.argv[1])
"""


def test_a_run_resumes_bit_for_bit_after_a_kill_during_a_write(tmp_path):
    settings = {"maxfev": 9000, "rng": 1, "checkpoint": tmp_path / "run.zip"}
    sf.minimize(griewank, BOX, callback=lambda now: now.nit > 30, **settings)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "run.zip"]).returncode == 9
    assert sf.Swarm.load(tmp_path / "run.zip").result().nit == 31
    assert same(
        sf.minimize(griewank, BOX, **settings), sf.minimize(griewank, BOX, maxfev=9000, rng=1)
    )
    with pytest.raises(ValueError, match=r"other settings \(maxfev, rng\)"):
        sf.minimize(griewank, BOX, **(settings | {"maxfev": 5, "rng": 2}))


def test_a_foreign_file_is_neither_resumed_nor_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="notes: it is not a swarmfit checkpoint"):
        sf.minimize(sphere, BOX, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_scipy_takes_it_as_a_method():
    seen = []
    result = scipy.optimize.minimize(
        lambda x, at: ((x - at) ** 2).sum(),
        [0, 0],
        args=(3,),
        method=sf.scipy_method,
        bounds=scipy.optimize.Bounds(-5, 5),
        constraints={"type": "ineq", "fun": lambda x: 2 - x[0]},
        options={"maxfev": 6000, "rng": 0},
        callback=lambda intermediate_result: seen.append(intermediate_result.fun),
    )
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert result.x == pytest.approx([2, 3], abs=1e-3)
    assert seen[-1] == result.fun


@pytest.mark.parametrize(
    "settings", [{}, {"workers": 2}, {"integrality": [1, 0, 0, 0]}, {"strategy": "taiw"}]
)
def test_compiled_objectives_give_the_bits_of_their_python_twin(settings):
    def valley(x):
        return abs(x[0] - 1) + abs(x[1] - x[2]) + abs(x[3])

    jitted = numba.njit(valley)
    compiled = numba.cfunc("float64(intc, CPointer(float64))")(
        lambda n, x: jitted(numba.carray(x, n))
    )
    double = ctypes.c_double
    kind = ctypes.CFUNCTYPE(double, ctypes.c_int, ctypes.POINTER(double), ctypes.c_void_p)
    one = double(1.0)
    with_data = kind(lambda _, x, data: valley(x) * double.from_address(data).value)
    callables = [
        compiled,
        scipy.LowLevelCallable(with_data, ctypes.cast(ctypes.pointer(one), ctypes.c_void_p)),
    ]
    wanted = sf.minimize(valley, BOX, maxfev=2000, rng=0, **(settings | {"workers": 1}))
    assert all(
        same(sf.minimize(fun, BOX, maxfev=2000, rng=0, **settings), wanted) for fun in callables
    )


def test_a_compiled_objective_of_another_type_is_refused():
    with pytest.raises(ValueError, match=r"double \(int, double \*\)"):
        sf.minimize(numba.cfunc("float64(float64)")(lambda x: x), BOX)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
def test_memory_is_the_three_arrays_however_long_the_run(python):
    code = """
import swarmfit as sf
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
for moves in (2, 300):
    sf.minimize(sf.functions.sphere, [(-5, 5)] * 1000, strategy="constriction", particles=4000, maxiter=moves)
    print((peak() - before) / (3 * 8 * 4e6))
"""
    assert all(0.9 < float(share) < 1.15 for share in python(code).split())
