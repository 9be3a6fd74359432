"""The swarm's speed beside its peers': the textbook rule, in f64, objective included."""

import os
import subprocess
import sys

import numpy as np
import pytest
import swarm_peers as peers
import swarmfit as sf

AS_EVOSAX = {
    "strategy": sf.Strategy.constriction().replace(draws="particle", boundary="fly"),
    "dtype": np.float32,
}
A = {
    "fun": sf.functions.rastrigin,
    "bounds": [(-5.12, 5.12)] * 6,
    "particles": 1000,
    "maxiter": 200,
    "runs": 100,
    "rng": 0,
}
B = {
    "bounds": [(-5.0, 10.0)] * 10,
    "particles": 40,
    "maxiter": 1000,
    "strategy": "constriction",
    "rng": 0,
}
C = {
    "fun": sf.functions.sphere,
    "bounds": [(-5, 5)] * 1000,
    "particles": 1000,
    "maxiter": 100,
    "rng": 0,
}


@pytest.mark.benchmark(group="A: Rastrigin 6-D, 1,000 particles x 200 iterations x 100 runs")
@pytest.mark.peers
class TestA:
    def test_swarmfit(self, benchmark):
        assert benchmark(sf.study, strategy="constriction", **A).errors.mean() < 2

    def test_swarmfit_with_taiw(self, benchmark):
        assert benchmark(sf.study, strategy="taiw", **A).errors.mean() < 2

    def test_pygmo(self, benchmark):
        run = peers.pygmo_pso(lambda pygmo: pygmo.rastrigin(6), 1000, 200, runs=100)
        assert np.mean(benchmark.pedantic(run, rounds=3)) < 2

    def test_evosax(self, benchmark):
        assert benchmark(peers.evosax_pso("rastrigin", 5.12, 6, 1000, 200, runs=100)).mean() < 10


def rosenbrock_of_rows(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def rosenbrock_of_one(x):
    x, total = x if isinstance(x, list) else x.tolist(), 0.0
    for i in range(len(x) - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


POINTS = np.random.default_rng(0).uniform(-5, 10, (40, 10))


@pytest.mark.benchmark(group="B: Rosenbrock 10-D, 40 x 1,000, NumPy objective")
@pytest.mark.peers
class TestB:
    def test_objective_alone(self, benchmark):
        benchmark(lambda: [rosenbrock_of_rows(POINTS)[0] for _ in range(1001)])

    def test_swarmfit(self, benchmark):
        assert benchmark(sf.minimize, rosenbrock_of_rows, vectorized=True, **B).fun < 10

    def test_pygmo(self, benchmark):
        assert benchmark(peers.pygmo_batched(rosenbrock_of_rows, B["bounds"], 40, 1000)) < 100


@pytest.mark.benchmark(group="B with a scalar Python objective")
class TestScalarB:
    @pytest.mark.parametrize("given", ["arrays", "lists, as colonyx gives"])
    def test_objective_alone(self, benchmark, given):
        rows = list(POINTS) if given == "arrays" else POINTS.tolist()
        benchmark(lambda: [list(map(rosenbrock_of_one, rows)) for _ in range(1001)])

    def test_swarmfit(self, benchmark):
        assert benchmark(sf.minimize, rosenbrock_of_one, **B).fun < 10

    def test_pygmo(self, benchmark):
        benchmark(
            peers.pygmo_pso(
                lambda _: peers.python_problem(rosenbrock_of_one, B["bounds"]), 40, 1000
            )
        )

    def test_colonyx(self, benchmark):
        benchmark(peers.colonyx_pso(rosenbrock_of_one, B["bounds"], 40, 1000))


@pytest.mark.benchmark(group="B': 10-D, 40 x 1,000, scalar Python objective x[0]")
@pytest.mark.peers
class TestOwnTime:
    @staticmethod
    def first(x):
        return x[0]

    def test_swarmfit(self, benchmark):
        assert benchmark(sf.minimize, self.first, **B).nfev == 40_040

    def test_colonyx(self, benchmark):
        benchmark(peers.colonyx_pso(self.first, B["bounds"], 40, 1000))


@pytest.mark.benchmark(group="C: sphere 1,000-D, 1,000 x 100")
@pytest.mark.peers
class TestC:
    def test_swarmfit(self, benchmark):
        benchmark(sf.minimize, strategy="constriction", **C)

    def test_pygmo(self, benchmark):
        run = peers.pygmo_pso(
            lambda _: peers.python_problem(lambda x: x @ x, C["bounds"]), 1000, 100
        )
        benchmark.pedantic(run, rounds=3)


@pytest.mark.benchmark(group="C with evosax's settings")
@pytest.mark.peers
class TestLighterC:
    def test_swarmfit(self, benchmark):
        benchmark(sf.minimize, **C, **AS_EVOSAX)

    def test_evosax(self, benchmark):
        benchmark(peers.evosax_pso("sphere", 5, 1000, 1000, 100))


def seconds_printed_by(code, **variables):
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables))


def test_threads_simd_and_import():
    study = (
        "import swarmfit as sf, timeit; print(min(timeit.repeat(lambda: sf.study(sf.functions.rastrigin,"
        " [(-5.12, 5.12)] * 6, strategy='constriction'), number=1, repeat=15)))"
    )
    one, two = (seconds_printed_by(study, RAYON_NUM_THREADS=threads) for threads in "12")
    narrow = seconds_printed_by(study, RAYON_NUM_THREADS="2", SWARMFIT_SIMD="avx2")
    print(f"\nA with AVX2: {1e3 * narrow:.0f} ms, {two / narrow:.0%} of the widest level's rate")
    load = "import numpy, time; t = time.perf_counter(); import swarmfit; print(time.perf_counter() - t)"
    loading = np.median([seconds_printed_by(load) for _ in range(7)])
    print(f"\nA on two threads: {one / two:.2f}x one; import after NumPy: {1e3 * loading:.0f} ms")
