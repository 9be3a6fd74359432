use std::sync::atomic::AtomicBool;

use criterion::{Criterion, criterion_group, criterion_main};
use swarmfit_swarm::{
    Function, Inertia, Optimizer, Real, Settings, StoppingRules, Strategy, study,
};

const TAIW: Strategy = Strategy::paper(Inertia::Adaptive { alpha: 0.81, beta: -0.975 });

fn time<T: Real>(c: &mut Criterion, name: &str, function: Function, settings: Settings, runs: u64) {
    let seeds: Vec<u64> = (0..runs).collect();
    c.bench_function(name, |b| {
        b.iter(|| {
            study(
                &seeds,
                |&seed| Optimizer::<T>::new(&settings, false, StoppingRules::default(), seed),
                function,
                false,
                &AtomicBool::new(false),
            )
            .unwrap()
        });
    });
}

fn workloads(c: &mut Criterion) {
    let textbook = Strategy::constriction();
    let a = |strategy| Settings::new(vec![(-5.12, 5.12); 6], strategy, 1000, 200);
    time::<f64>(c, "A constriction f64", Function::Rastrigin, a(textbook), 100);
    time::<f32>(c, "A constriction f32", Function::Rastrigin, a(textbook), 100);
    time::<f64>(c, "A taiw f64", Function::Rastrigin, a(TAIW), 100);
    let cube = |dimensions, particles, iterations| {
        Settings::new(vec![(-5.0, 5.0); dimensions], textbook, particles, iterations)
    };
    time::<f64>(c, "small: 10-D, 40 x 1000", Function::Rosenbrock, cube(10, 40, 1000), 1);
    time::<f64>(c, "C: 1000-D, 1000 x 100", Function::Sphere, cube(1000, 1000, 100), 1);
    time::<f32>(c, "wide: 2e6-D, 5 x 20", Function::Sphere, cube(2_000_000, 5, 20), 1);
}

criterion_group! { name = benches; config = Criterion::default().sample_size(10); targets = workloads }
criterion_main!(benches);
