use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use swarmfit_drr::{Metric, Projector, Rays, Target};
use swarmfit_machine::simd_level;

const CAMERAS: usize = 64;

/// A 360 mm cube with no air to skip, and cameras on an arc that see 275 mm of it.
fn scene(shape: [usize; 3], side: usize) -> (Projector, Vec<Rays>) {
    let spacing = shape.map(|n| 360.0 / n as f64);
    let steps = [0, 1, 2].map(|i| [0, 1, 2].map(|j| if i == j { spacing[i] } else { 0.0 }));
    let voxels: Vec<f32> =
        (0..shape.iter().product()).map(|n: usize| 1.0 + (n % 97) as f32).collect();
    let in_voxels = |v: [f64; 3]| [0, 1, 2].map(|i| v[i] / spacing[i]);
    let camera = |n: usize| {
        let ((sin, cos), pixel) =
            ((0.6 * n as f64 / CAMERAS as f64).sin_cos(), 0.392 / side as f64);
        Rays {
            source: in_voxels([180.0, 180.0 - 700.0 * cos, 180.0 - 700.0 * sin]),
            corner: in_voxels([-0.196, cos + 0.196 * sin, sin - 0.196 * cos]),
            per_column: in_voxels([0.0, -pixel * sin, pixel * cos]),
            per_row: in_voxels([pixel, 0.0, 0.0]),
        }
    };
    (
        Projector::new(simd_level().1, &voxels, shape, steps).unwrap(),
        (0..CAMERAS).map(camera).collect(),
    )
}

fn kernels(c: &mut Criterion) {
    let mut group = c.benchmark_group("poses");
    group.throughput(Throughput::Elements(CAMERAS as u64));
    let (projector, cameras) = scene([133, 512, 512], 256);
    let mut images = vec![0.0; CAMERAS * 256 * 256];
    group.bench_function("render 256", |b| {
        b.iter(|| projector.render(&cameras, [256; 2], false, &mut images).unwrap())
    });
    for side in [32, 64, 128] {
        let (projector, cameras) = scene([side * 4 / 3; 3], side);
        let planes = [0; 3].map(|_| vec![1e-3; side * side]);
        let target = Target::new(Metric::GradientCorrelation, [side; 2], planes, 0.0, 0.5).unwrap();
        group.bench_function(format!("score {side}"), |b| {
            b.iter(|| projector.score(&cameras, &target).unwrap())
        });
    }
}

criterion_group! { name = benches; config = Criterion::default().sample_size(10); targets = kernels }
criterion_main!(benches);
