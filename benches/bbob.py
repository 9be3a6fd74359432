"""BBOB's 24 functions: the share of the 51 targets, 1e2 to 1e-8, that a solver reaches."""

import numpy as np
import swarmfit as sf

TARGETS = np.logspace(2, -8, 51)


def swarmfit(problem, dimensions, budget, seed):
    box, target = [(-5, 5)] * dimensions, problem.best_value() + TARGETS[-1]
    return sf.minimize(problem, box, maxfev=budget, target=target, vectorized=True, rng=seed).fun


def pygmo(problem, dimensions, budget, seed):
    import pygmo

    class Problem:
        def fitness(self, x):
            return [problem(x)]

        def get_bounds(self):
            return [-5] * dimensions, [5] * dimensions

    population = pygmo.population(Problem(), 40, seed=seed)
    return pygmo.algorithm(pygmo.pso(budget // 40 - 1, seed=seed)).evolve(population).champion_f[0]


def cma_with_restarts(problem, dimensions, budget, seed):
    import cma

    rng, best, size = np.random.default_rng(seed), np.inf, 4 + int(3 * np.log(dimensions))
    while budget >= size and best > problem.best_value() + TARGETS[-1]:
        options = {"popsize": size, "seed": int(rng.integers(1, 2**31)), "verbose": -9}
        search = cma.CMAEvolutionStrategy(rng.uniform(-4, 4, dimensions), 2, options)
        while budget >= size and not search.stop():
            points = search.ask()
            values = problem(np.array(points))
            search.tell(points, values.tolist())
            best, budget = min(best, values.min()), budget - size
        size *= 2
    return best


def shares(solver, dimensions, budget_per_dimension, instances, functions=range(1, 25)):
    """The mean share for each function."""
    import cocoex

    def share(function, instance):
        problem = cocoex.BareProblem("bbob", function, dimensions, instance)
        best = solver(
            problem, dimensions, budget_per_dimension * dimensions, 100 * instance + function
        )
        return np.mean(best - problem.best_value() <= TARGETS * (1 + 1e-4))

    return np.array([np.mean([share(f, i) for i in instances]) for f in functions])
