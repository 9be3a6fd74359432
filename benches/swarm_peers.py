"""Other swarms on the same workloads. Each function here returns one that makes the runs."""

import pytest

INERTIA, PULL = 0.7298, 1.49618


def pygmo_pso(problem, particles, iterations, runs=1):
    """`problem` takes the module pygmo, and gives one of its problems."""
    pygmo = pytest.importorskip("pygmo")

    def run(seed):
        rule = pygmo.pso(
            iterations, INERTIA, 2.05, 2.05, max_vel=1, variant=5, neighb_type=1, seed=seed
        )
        population = pygmo.population(problem(pygmo), particles, seed=seed)
        return pygmo.algorithm(rule).evolve(population).champion_f[0]

    return lambda: [run(seed) for seed in range(runs)]


def python_problem(fun, bounds):
    class Problem:
        def fitness(self, x):
            return [fun(x)]

        def batch_fitness(self, flat):
            return fun(flat.reshape(-1, len(bounds)))

        def get_bounds(self):
            return tuple(zip(*bounds, strict=True))

    return Problem()


def pygmo_batched(fun, bounds, particles, iterations):
    pygmo = pytest.importorskip("pygmo")

    def run():
        batch = pygmo.bfe(pygmo.member_bfe())
        rule = pygmo.pso_gen(
            iterations, INERTIA, 2.05, 2.05, max_vel=1, variant=5, neighb_type=1, seed=0
        )
        rule.set_bfe(batch)
        population = pygmo.population(python_problem(fun, bounds), particles, b=batch, seed=0)
        return pygmo.algorithm(rule).evolve(population).champion_f[0]

    return run


def colonyx_pso(fun, bounds, particles, iterations):
    colonyx = pytest.importorskip("colonyx")
    settings = {
        "n_particles": particles,
        "n_iterations": iterations,
        "w": INERTIA,
        "c1": PULL,
        "c2": PULL,
    }
    return lambda: (
        colonyx.AutoColony(mode="pso", random_state=0, **settings).fit(fun, bounds=bounds).score()
    )


def evosax_pso(name, half_width, dimensions, particles, iterations, runs=1):
    """In f32, with random numbers for each particle and no bounds. It is compiled beforehand."""
    pytest.importorskip("evosax")
    import jax
    import jax.numpy as jnp
    from evosax.algorithms import PSO

    swarm = PSO(particles, jnp.zeros(dimensions))
    settings = swarm.default_params.replace(
        inertia_coeff=INERTIA, cognitive_coeff=PULL, social_coeff=PULL
    )

    def fun(x):
        return (x**2 + (10 - 10 * jnp.cos(2 * jnp.pi * x) if name == "rastrigin" else 0)).sum(
            axis=1
        )

    def step(state, key):
        points, state = swarm.ask(key, state, settings)
        return swarm.tell(key, points, fun(points), state, settings)[0], None

    def run(key):
        points = jax.random.uniform(
            key, (particles, dimensions), minval=-half_width, maxval=half_width
        )
        state = swarm.init(key, points, fun(points), settings)
        return jax.lax.scan(step, state, jax.random.split(key, iterations))[0].best_fitness

    keys = jax.random.split(jax.random.key(0), runs)
    compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
    return lambda: compiled(keys).block_until_ready()
