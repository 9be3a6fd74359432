//! The engine against a plain, scalar swarm, at each SIMD level.

use std::f64::consts::TAU;
use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swarmfit_machine::simd_levels;
use swarmfit_swarm::{
    Boundary, Draws, Error, Function, Inertia, Optimizer, Real, Schedule, Settings, Snapshot,
    StoppingRules, Strategy, Stream, Swarm, Topology, study,
};

const FUNCTIONS: [Function; 4] =
    [Function::Sphere, Function::Rastrigin, Function::Griewank, Function::Rosenbrock];
const STRATEGIES: [Strategy; 9] = [
    Strategy::constriction(),
    Strategy::paper(Inertia::Adaptive { alpha: 0.72, beta: -0.636 }),
    Strategy::paper(Inertia::Adaptive { alpha: 0.3, beta: 1.0 }),
    Strategy::paper(Inertia::Scheduled(Schedule { start: 1.0, end: 0.0 })),
    Strategy {
        draws: Draws::PerDimension,
        ..Strategy::paper(Inertia::Scheduled(Schedule::constant(1.0)))
    },
    Strategy { topology: Topology::Ring, boundary: Boundary::Reflect, ..Strategy::constriction() },
    Strategy {
        topology: Topology::VonNeumann,
        boundary: Boundary::Periodic,
        ..Strategy::constriction()
    },
    Strategy {
        topology: Topology::Centroid,
        velocity_limit: Some(0.1),
        ..Strategy::constriction()
    },
    Strategy {
        topology: Topology::Ring,
        ..Strategy::paper(Inertia::Adaptive { alpha: 1.4, beta: -0.8 })
    },
];

/// Coordinate `dimension` of the neighbourhood best of `particle`.
fn plain_neighbourhood_best(
    topology: Topology,
    values: &[f64],
    bests: &[f64],
    leader: usize,
    particle: usize,
    dimension: usize,
) -> f64 {
    let count = values.len();
    let best_of = |index: usize| bests[index * (bests.len() / count) + dimension];
    let by_value = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
    let among = |steps: &[usize]| {
        best_of(steps.iter().map(|step| (particle + step) % count).min_by(by_value).unwrap())
    };
    match topology {
        Topology::Ring => among(&[0, 1, count - 1]),
        Topology::VonNeumann => among(&[0, 1, count - 1, count.isqrt(), count - count.isqrt()]),
        Topology::Centroid => {
            let mut ranking: Vec<_> = (0..count).collect();
            ranking.sort_by(by_value);
            let half = count.div_ceil(2);
            let weights = (1..=half).map(|rank| (half as f64 + 0.5).ln() - (rank as f64).ln());
            weights.clone().zip(ranking).map(|(weight, index)| weight * best_of(index)).sum::<f64>()
                / weights.sum::<f64>()
        }
        _ => best_of(leader),
    }
}

fn plain_value(function: Function, x: &[f64]) -> f64 {
    let squares: f64 = x.iter().map(|x| x * x).sum();
    match function {
        Function::Sphere => squares,
        Function::Rastrigin => {
            squares + x.iter().map(|x| 10.0 - 10.0 * (TAU * x).cos()).sum::<f64>()
        }
        Function::Griewank => {
            let cosines = x.iter().enumerate().map(|(i, x)| (x / (i as f64 + 1.0).sqrt()).cos());
            1.0 + squares / 4000.0 - cosines.product::<f64>()
        }
        Function::Rosenbrock => {
            x.windows(2).map(|w| 100.0 * (w[1] - w[0] * w[0]).powi(2) + (1.0 - w[0]).powi(2)).sum()
        }
    }
}

fn plain_uniform(stream: Stream, counter: usize) -> f64 {
    let key = stream.key();
    let mut z = (counter as u32).wrapping_mul(0x9E37_79B9).wrapping_add(key as u32);
    z = (z ^ (z >> 16)).wrapping_mul(0x21F0_AAAD);
    z = (z ^ (z >> 15) ^ (key >> 32) as u32).wrapping_mul(0x735A_2D97);
    f64::from(z ^ (z >> 15)) / 2f64.powi(32)
}

fn widen<T: Real>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

/// Checks one `tell` of the sphere's values: the bests that it keeps, and the move that follows.
fn check_step<T: Real>(
    settings: &Settings,
    seed: u64,
    before: &Snapshot<T>,
    after: &Snapshot<T>,
    values: &[T],
    tolerance: f64,
) {
    let (dimensions, strategy) = (settings.bounds.len(), settings.strategy);
    let [x, v, mut p] = [0, 1, 2].map(|array| widen(&before.arrays[array]));
    let mut best_values = before.best_values.clone();
    for (&particle, &value) in before.waiting.iter().zip(values) {
        if value < best_values[particle] {
            best_values[particle] = value;
            let point = particle * dimensions..(particle + 1) * dimensions;
            p[point.clone()].copy_from_slice(&x[point]);
        }
    }
    assert_eq!((&p, &best_values), (&widen(&after.arrays[2]), &after.best_values));
    assert!(best_values.iter().all(|&value| value >= best_values[after.leader]));

    let (stream, progress) =
        (Stream::new(seed, after.iteration), after.iteration as f64 / settings.iterations as f64);
    for i in 0..x.len() {
        let (low, high) = settings.bounds[i % dimensions];
        let g = plain_neighbourhood_best(
            strategy.topology,
            &widen(&best_values),
            &p,
            after.leader,
            i / dimensions,
            i % dimensions,
        );
        let inertia = match strategy.inertia {
            Inertia::Scheduled(schedule) => schedule.at(progress),
            Inertia::Random(_) | Inertia::Chaotic(_) => unreachable!("not among STRATEGIES"),
            Inertia::Adaptive { alpha, beta } => {
                let isa = (x[i] - p[i]).abs() / ((p[i] - g).abs() + T::ISA_EPSILON * (high - low));
                1.0 - 1.0 / (1.0 + beta * (-alpha * isa).exp())
            }
        };
        let draw = if strategy.draws == Draws::PerDimension { i } else { i / dimensions };
        let velocity = inertia * v[i]
            + strategy.cognitive.at(progress) * plain_uniform(stream, 2 * draw) * (p[i] - x[i])
            + strategy.social.at(progress) * plain_uniform(stream, 2 * draw + 1) * (g - x[i]);
        let limit = strategy.velocity_limit.map_or(f64::INFINITY, |share| share * (high - low));
        let mut velocity = velocity.clamp(-limit, limit);
        let mut wanted = x[i] + velocity;
        while !(low..=high).contains(&wanted) && strategy.boundary != Boundary::Fly {
            let bound = wanted.clamp(low, high);
            (wanted, velocity) = match strategy.boundary {
                Boundary::Reflect => (2.0 * bound - wanted, -velocity),
                Boundary::Periodic => (low + (wanted - low).rem_euclid(high - low), velocity),
                _ => (bound, velocity),
            };
        }
        let got: f64 = after.arrays[0][i].into();
        assert!((got - wanted).abs() < tolerance * (1.0 + velocity.abs()), "{got} for {wanted}");
        if low < got && got < high {
            assert!(
                (after.arrays[1][i].into() - velocity).abs() < tolerance * (1.0 + velocity.abs())
            );
        }
    }
    let inside = |point: &[T]| {
        point.iter().zip(&settings.bounds).all(|(&x, b)| (b.0..=b.1).contains(&x.into()))
    };
    let points = after.arrays[0].chunks(dimensions).enumerate();
    assert_eq!(
        after.waiting,
        points.filter(|(_, point)| inside(point)).map(|(i, _)| i).collect::<Vec<_>>()
    );
}

fn ask<T: Real>(swarm: &Swarm<T>) -> Vec<T> {
    let mut points = vec![T::default(); swarm.waiting() * swarm.dimensions()];
    swarm.ask(&mut points);
    points
}

fn check_steps<T: Real>(settings: &Settings, seed: u64, tolerance: f64) {
    let mut swarm = Swarm::<T>::new(settings, seed).unwrap();
    for _ in 0..6 {
        let before = swarm.snapshot();
        let values = Function::Sphere
            .evaluate(settings.simd_level, &ask(&swarm), swarm.dimensions())
            .unwrap();
        swarm.tell(&values).unwrap();
        if swarm.iteration() != before.iteration + 1 {
            return; // every particle was outside, so there were several moves
        }
        check_step(settings, seed, &before, &swarm.snapshot(), &values, tolerance);
    }
}

fn settings(dimensions: usize, strategy: Strategy, particles: usize, iterations: u64) -> Settings {
    let bounds = (0..dimensions).map(|d| (-3.0 - (d % 3) as f64, 4.0)).collect();
    Settings::new(bounds, strategy, particles, iterations)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_simd_level_follows_the_plain_rule(dimensions in 1..100usize, particles in 1..40usize, kind in 0..STRATEGIES.len(), seed: u64) {
        for (_, simd_level) in simd_levels() {
            let settings = Settings { simd_level, ..settings(dimensions, STRATEGIES[kind], particles, 9) };
            check_steps::<f64>(&settings, seed, 1e-11);
            check_steps::<f32>(&settings, seed, 1e-4);
        }
    }

    #[test]
    fn each_simd_level_evaluates_the_plain_functions(dimensions in 1..100usize, pool in prop::collection::vec(-30.0..30.0f32, 100..900)) {
        let points = &pool[..pool.len() / dimensions * dimensions];
        for (function, (_, simd_level)) in FUNCTIONS.into_iter().flat_map(|f| simd_levels().into_iter().map(move |l| (f, l))) {
            let double = function.evaluate(simd_level, &widen(points), dimensions).unwrap();
            let single = function.evaluate(simd_level, points, dimensions).unwrap();
            for (index, point) in points.chunks(dimensions).enumerate() {
                let wanted = plain_value(function, &widen(point));
                prop_assert!((double[index] - wanted).abs() < 1e-13 * (1.0 + wanted));
                prop_assert!((f64::from(single[index]) - wanted).abs() < 1e-5 * (1.0 + wanted));
            }
        }
    }

    #[test]
    fn a_native_run_equals_ask_and_tell(dimensions in 1..70usize, particles in 1..40usize, kind in 0..STRATEGIES.len(), budget in 1..900u64, pause in 1..9u64) {
        let settings = Settings { max_evaluations: budget, ..settings(dimensions, STRATEGIES[kind], particles, 20) };
        let [mut native, mut asked] = [0, 1].map(|_| Swarm::<f64>::new(&settings, 3).unwrap());
        while !native.is_done() {
            native.run(Function::Rastrigin, pause);
        }
        while !asked.is_done() {
            asked.tell(&Function::Rastrigin.evaluate(settings.simd_level, &ask(&asked), dimensions).unwrap()).unwrap();
        }
        prop_assert!(native.evaluations() <= budget);
        prop_assert_eq!(native.snapshot(), asked.snapshot());
    }
}

#[test]
fn rows_that_threads_share_follow_the_plain_rule() {
    for strategy in [STRATEGIES[0], STRATEGIES[1]] {
        check_steps::<f64>(&settings(70_001, strategy, 3, 9), 5, 1e-11);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let outcome = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let swarms = [(6, 30_000), (300, 700), (100_000, 3)].map(|(dimensions, particles)| {
                let mut swarm =
                    Swarm::<f32>::new(&settings(dimensions, STRATEGIES[0], particles, 5), 1)
                        .unwrap();
                swarm.run(Function::Griewank, u64::MAX);
                swarm.snapshot()
            });
            let small = settings(6, STRATEGIES[1], 50, 30);
            (
                swarms,
                study(
                    &[1, 2, 3, 4, 5],
                    |&seed| Optimizer::<f64>::new(&small, false, StoppingRules::default(), seed),
                    Function::Rosenbrock,
                    true,
                    &AtomicBool::new(false),
                ),
            )
        })
    };
    let serial = outcome(1);
    assert!(serial == outcome(2) && serial == outcome(8));
}

#[test]
fn a_diverging_swarm_stays_finite() {
    let poles = [-1.0, -1.05, -3.0].map(|beta| Inertia::Adaptive { alpha: 0.68, beta });
    for inertia in poles.into_iter().chain([Inertia::Scheduled(Schedule::constant(5.0))]) {
        for boundary in [Boundary::Fly, Boundary::Clip] {
            let strategy = Strategy { boundary, ..Strategy::paper(inertia) };
            let mut swarm = Swarm::<f32>::new(&settings(6, strategy, 50, 600), 0).unwrap();
            swarm.run(Function::Rastrigin, u64::MAX);
            assert!(swarm.snapshot().arrays.iter().flatten().all(|x| x.is_finite()));
        }
    }
}

#[test]
fn a_nan_position_is_clipped_to_the_lower_bound_at_each_simd_level() {
    // In f32 this c1 is infinite, and each particle starts at its personal best: ∞ · 0 is NaN.
    let strategy = Strategy { cognitive: Schedule::constant(1e39), ..Strategy::constriction() };
    for (_, simd_level) in simd_levels() {
        let settings = Settings { simd_level, ..settings(1, strategy, 20, 9) };
        let mut swarm = Swarm::<f32>::new(&settings, 0).unwrap();
        swarm.tell(&[1.0; 20]).unwrap();
        assert_eq!(ask(&swarm), [-3.0; 20]);
    }
}

#[test]
fn a_snapshot_fits_any_simd_level_and_a_damaged_one_is_refused() {
    let settings = settings(5, STRATEGIES[1], 21, 30);
    let mut swarm = Swarm::<f64>::new(&settings, 0).unwrap();
    swarm.run(Function::Sphere, 7);
    for (_, simd_level) in simd_levels() {
        let mut other = Swarm::<f64>::new(&Settings { simd_level, ..settings.clone() }, 0).unwrap();
        other.restore(&swarm.snapshot()).unwrap();
        assert_eq!((ask(&other), other.snapshot()), (ask(&swarm), swarm.snapshot()));
        assert_eq!(
            other.restore(&Snapshot { leader: 21, ..swarm.snapshot() }),
            Err(Error::DamagedSnapshot)
        );
    }
}

#[test]
fn draws_are_uniform_and_unrelated() {
    let draws = |iteration, offset: usize| {
        (0..100_000).map(move |n| plain_uniform(Stream::new(7, iteration), 2 * n + offset) - 0.5)
    };
    let mean = |values: &mut dyn Iterator<Item = f64>| values.sum::<f64>() / 100_000.0;
    assert!(mean(&mut draws(1, 0)).abs() < 0.003);
    assert!((mean(&mut draws(1, 0).map(|r| r * r)) - 1.0 / 12.0).abs() < 0.001);
    for (iteration, offset) in [(1, 1), (1, 2), (2, 0)] {
        assert!(
            mean(&mut draws(1, 0).zip(draws(iteration, offset)).map(|(a, b)| a * b)).abs() < 0.001
        );
    }
}

#[test]
fn principal_axes_solve_a_rotated_valley_at_each_simd_level() {
    let valley = |x: &[f64]| {
        1e6 * x.iter().sum::<f64>().powi(2)
            + x.windows(2).map(|w| (w[0] - w[1]).powi(2)).sum::<f64>()
    };
    for (_, simd_level) in simd_levels() {
        let [along_axes, along_dimensions] =
            [Draws::PerPrincipalAxis, Draws::PerDimension].map(|draws| {
                let strategy = Strategy { draws, ..Strategy::constriction() };
                let mut swarm = Swarm::<f64>::new(
                    &Settings { simd_level, ..settings(6, strategy, 40, 400) },
                    0,
                )
                .unwrap();
                while !swarm.is_done() {
                    swarm.tell(&ask(&swarm).chunks(6).map(valley).collect::<Vec<_>>()).unwrap();
                }
                swarm.best_value()
            });
        assert!(along_axes < 1e-12 && along_dimensions > 1e-3, "{along_axes} {along_dimensions}");
    }
}
