"""The swarm beside pygmo's: the textbook rule, in f64, objective included."""

import pytest
import swarmfit as sf

RUNS, PARTICLES, ITERATIONS = 100, 1000, 200


@pytest.mark.benchmark(group="A: Rastrigin 6-D, 1,000 particles x 200 iterations x 100 runs")
class TestWorkloadA:
    @pytest.mark.parametrize("strategy", ["constriction", "taiw"])
    def test_swarmfit(self, benchmark, strategy):
        settings = {"runs": RUNS, "particles": PARTICLES, "maxiter": ITERATIONS, "rng": 0}
        study = benchmark(
            sf.study, sf.functions.rastrigin, [(-5.12, 5.12)] * 6, strategy=strategy, **settings
        )
        assert study.errors.mean() < 2

    def test_pygmo(self, benchmark):
        pygmo = pytest.importorskip("pygmo")

        def run(seed):
            rule = pygmo.pso(
                ITERATIONS, 0.7298, 2.05, 2.05, max_vel=1, variant=5, neighb_type=1, seed=seed
            )
            population = pygmo.population(pygmo.rastrigin(6), PARTICLES, seed=seed)
            return pygmo.algorithm(rule).evolve(population).champion_f[0]

        errors = benchmark.pedantic(lambda: [run(seed) for seed in range(RUNS)], rounds=3)
        assert sum(errors) / RUNS < 2
