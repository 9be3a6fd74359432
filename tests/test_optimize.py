import os
import signal
import threading

import numpy as np
import pytest
import scipy.optimize
import swarmfit as sf

NAMES = ["auto", "taiw", "aiw", "ldi", "cis", "constriction"]
PARTS = [
    sf.Strategy.constriction().replace(**part)
    for part in (
        *({"topology": name} for name in ("ring", "von-neumann", "random", "centroid")),
        *({"boundary": name} for name in ("fly", "reflect", "periodic")),
        *(
            {"inertia": kind}
            for kind in (
                0.6,
                sf.Linear(0.9, 0.4),
                sf.Random(0.4, 0.8),
                sf.Chaotic(),
                sf.Adaptive(0.3, 2),
            )
        ),
        {"draws": "principal-axis"},
        {"draws": "principal-axis", "topology": "ring"},
        {"velocity_limit": 0.1},
    )
]
BOX = [(-5.0, 5.0)] * 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("strategy", NAMES)
def test_native_vectorized_and_scalar_objectives_give_the_same_bits(strategy, dtype):
    fun = sf.functions.rosenbrock
    settings = {"strategy": strategy, "maxiter": 40, "dtype": dtype, "rng": 1}
    native = sf.minimize(fun, BOX, **settings)
    for vectorized in (True, False):
        other = sf.minimize(lambda x: fun(x), BOX, vectorized=vectorized, **settings)
        assert (other.fun, other.nit, other.nfev) == (native.fun, 40, native.nfev)
        assert np.array_equal(other.x, native.x)
    assert native.x.dtype == dtype
    assert fun(native.x) == native.fun


@pytest.mark.parametrize(
    ("name", "half_width", "alpha", "beta", "least"),
    [
        ("rosenbrock", 100, 0.793, -0.793, 0.78),
        ("griewank", 600, 0.627, -0.864, 0.54),
        ("rastrigin", 5.12, 0.81, -0.975, 0.80),
    ],
)
def test_taiw_reaches_the_papers_success_ratios(name, half_width, alpha, beta, least):
    box = [(-half_width, half_width)] * 6
    study = sf.study(
        getattr(sf.functions, name), box, strategy=sf.Strategy.taiw(alpha, beta), runs=400, rng=0
    )
    assert study.success_ratio >= least


def test_a_study_of_a_python_function_equals_the_native_one():
    settings = {"runs": 4, "particles": 30, "maxiter": 20, "rng": 2}
    native = sf.study(sf.functions.sphere, BOX, **settings)
    plain = sf.study(lambda x: sf.functions.sphere(x), BOX, vectorized=True, **settings)
    assert np.array_equal(native.errors, plain.values)
    assert plain.errors.min() == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "strategy",
    [
        *NAMES,
        *PARTS,
        sf.Strategy.cis(5),
        sf.Strategy.cis(5).replace(boundary="reflect"),
        sf.Strategy.taiw(0.68, -1.05),
    ],
)
def test_the_objective_sees_only_points_in_the_box(strategy, dtype):
    box = np.array([(0.1, 0.7), (2.0, 2.0), (-1e9, 1e9)])
    swarm = sf.Swarm(box, strategy=strategy, maxiter=300, dtype=dtype, rng=0)
    while not swarm.done:
        points = swarm.ask()
        assert len(points)
        assert ((box[:, 0] <= points) & (points <= box[:, 1])).all()
        swarm.tell(points.sum(axis=1))


@pytest.mark.parametrize("strategy", PARTS)
def test_each_part_of_a_strategy_makes_its_own_working_swarm(strategy):
    result, textbook = (
        sf.minimize(sf.functions.sphere, BOX, strategy=s, maxiter=300, rng=0)
        for s in (strategy, "constriction")
    )
    assert textbook.fun != result.fun < 1e-5


@pytest.mark.parametrize("maxfev", [1, 39, 40, 41, 1e3])
def test_maxfev_is_spent_exactly(maxfev):
    calls = []
    result = sf.minimize(lambda x: calls.append(x) or x.sum(), BOX, maxfev=maxfev, rng=0)
    assert len(calls) == result.nfev == maxfev


def test_nan_ranks_worst_and_no_finite_value_is_no_success():
    half = sf.minimize(lambda x: np.nan if x[0] < 1 else x @ x, BOX, maxiter=200, rng=0)
    assert half.fun == pytest.approx(1, abs=1e-3)
    assert not sf.minimize(lambda x: np.inf, BOX, maxiter=3).success


def test_a_guess_args_and_scipy_bounds_are_taken():
    bounds = scipy.optimize.Bounds([-5] * 4, 5)
    result = sf.minimize(
        lambda x, at: [((x - at) ** 2).sum()], bounds, x0=[2] * 4, args=(2,), maxiter=2
    )
    assert result.fun == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": [(0, 1), (3, 2)]}, r"bounds\[1\] is reversed: low 3 is above high 2"),
        ({"bounds": [(0, np.inf)]}, "must be finite"),
        ({"bounds": [(None, 1)]}, "must be finite"),
        ({"bounds": (0, 1)}, r"sequence of \(low, high\)"),
        ({"strategy": "best"}, "unknown strategy 'best'"),
        ({"particles": 0}, "particles must be at least 1"),
        ({"x0": [9] * 4}, "outside the bounds"),
        ({"x0": [0] * 3}, r"shape \(4,\)"),
        ({"fun": lambda x: None}, "one real number.*None"),
        ({"fun": lambda x: "1.5"}, "one real number"),
        ({"fun": lambda x: x}, r"but gave shape \(4,\)"),
        (
            {"fun": lambda x: x.sum(axis=0), "vectorized": True},
            r"shape \(20,\).*transpose of SciPy's",
        ),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(settings, message):
    with pytest.raises(ValueError, match=message) as error:
        sf.minimize(**({"fun": sf.functions.sphere, "bounds": BOX} | settings))
    assert "\n" not in str(error.value)


def test_a_swarm_too_large_is_a_memory_error():
    with pytest.raises(MemoryError):
        sf.Swarm(BOX, strategy="taiw", particles=10**12)


@pytest.mark.parametrize("run", [sf.minimize, sf.study])
def test_ctrl_c_stops_a_native_loop(run):
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as error:
        run(sf.functions.rastrigin, BOX, maxiter=10**12)
    assert run is sf.study or error.value.swarmfit_result.fun < 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_threads_work_after_fork(python):
    code = """
import multiprocessing, swarmfit as sf
def errors(_): return sf.study(sf.functions.sphere, [(-1, 1)] * 3, runs=4, maxiter=5, rng=0).errors.tolist()
before = errors(0)
with multiprocessing.get_context("fork").Pool(1) as pool: print(pool.apply_async(errors, [0]).get(60) == before)
"""
    assert python(code) == "True"


def test_importing_loads_nothing_heavy(python):
    heavy = "{'scipy', 'torch', 'matplotlib', 'SimpleITK', 'wgpu', 'pydicom', 'rich'}"
    assert python(f"import sys, swarmfit; print({heavy} & set(sys.modules))") == "set()"
    assert python(f"import sys, swarmfit.xray; print({heavy} & set(sys.modules))") == "{'scipy'}"


def test_one_seed_gives_the_same_bits_with_1_2_and_8_threads(python):
    code = """
import scenes, swarmfit as sf
from swarmfit import _native, xray
print(_native.thread_count())
print(sf.minimize(sf.functions.rastrigin, [(-5, 5)] * 200, strategy="taiw", particles=900, maxiter=20, rng=0).fun.hex())
print(sf.study(sf.functions.griewank, [(-600, 600)] * 6, runs=9, rng=0).errors.tobytes())
print(xray.register(scenes.phantom()[0], scenes.shoot().view, device="cpu", rng=0).world_from_ct.tobytes())
"""
    outputs = [python(code, RAYON_NUM_THREADS=threads).split("\n", 1) for threads in "128"]
    assert [threads for threads, _ in outputs] == list("128")
    assert len({bits for _, bits in outputs}) == 1
