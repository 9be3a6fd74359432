//! The projector against a plain ray marcher, at each SIMD level.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swarmfit_drr::{
    Distortion, Error, Metric, Motion, Part, Projector, Rays, Target, Window, linearize, reduce,
};
use swarmfit_machine::{simd_level, simd_levels};

const SHAPE: [usize; 3] = [21, 50, 43];
const STEPS: [[f64; 3]; 3] = [[2.5, 0.0, 0.0], [0.3, 1.0, 0.0], [0.0, 0.0, 1.1]];
const IMAGE: [usize; 2] = [24, 40];

/// Smooth ripples that stop short at the faces.
fn volume() -> Vec<f32> {
    let value = |n: usize| {
        let [i, j, k] =
            [n / (SHAPE[1] * SHAPE[2]), n / SHAPE[2] % SHAPE[1], n % SHAPE[2]].map(|x| x as f32);
        if j < 4.0 {
            0.0
        } else {
            1.0 + (0.5 * i).sin() * (0.3 * j).cos() + 0.5 * (0.4 * k + 0.1 * j).sin()
        }
    };
    (0..SHAPE.iter().product()).map(value).collect()
}

fn march(volume: &[f32], rays: &Rays, column: usize, row: usize) -> f64 {
    let direction = rays.direction(column as f64, row as f64);
    let size = |v: [f64; 3]| v.iter().map(|x| x * x).sum::<f64>().sqrt();
    let step = direction.map(|d| 0.2 * d / size(direction));
    let mut sum = 0.0;
    for n in 0..1500 {
        let point = [0, 1, 2].map(|a| rays.source[a] + (f64::from(n) + 0.5) * step[a]);
        if (0..3).any(|a| point[a] <= -1.0 || point[a] >= SHAPE[a] as f64) {
            continue;
        }
        for corner in 0..8 {
            let voxel = [0, 1, 2].map(|a| point[a].floor() + f64::from(corner >> a & 1));
            if (0..3).all(|a| voxel[a] >= 0.0 && voxel[a] < SHAPE[a] as f64) {
                let weight: f64 = (0..3).map(|a| 1.0 - (point[a] - voxel[a]).abs()).product();
                let [i, j, k] = voxel.map(|x| x as usize);
                sum += weight * f64::from(volume[(i * SHAPE[1] + j) * SHAPE[2] + k]);
            }
        }
    }
    sum * size(STEPS.map(|row| (0..3).map(|a| row[a] * step[a]).sum()))
}

fn camera([turn, tilt, roll]: [f64; 3], distance: f64, pixel: f64) -> Rays {
    let beam = [tilt.sin(), tilt.cos() * turn.cos(), tilt.cos() * turn.sin()];
    let level = [0.0, -turn.sin(), turn.cos()];
    let up = [tilt.cos(), -tilt.sin() * turn.cos(), -tilt.sin() * turn.sin()];
    let mix = |a: f64, b: f64| [0, 1, 2].map(|i| pixel * (a * level[i] + b * up[i]));
    let (per_column, per_row) = (mix(roll.cos(), roll.sin()), mix(-roll.sin(), roll.cos()));
    let corner = [0, 1, 2].map(|i| beam[i] - 19.5 * per_column[i] - 11.5 * per_row[i]);
    Rays {
        source: [0, 1, 2].map(|i| SHAPE[i] as f64 / 2.0 - distance * beam[i]),
        corner,
        per_column,
        per_row,
    }
}

fn render(projector: &Projector, cameras: &[Rays]) -> Vec<f32> {
    let mut images = vec![f32::NAN; cameras.len() * IMAGE[0] * IMAGE[1]];
    projector.render(cameras, IMAGE, false, &mut images).unwrap();
    images
}

fn angles() -> impl Strategy<Value = [f64; 3]> {
    prop::array::uniform3(-3.2..3.2)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_level_matches_the_ray_marcher(angles in angles(), distance in 45.0..250.0, field in 20.0..90.0) {
        let (volume, rays) = (volume(), camera(angles, distance, field / distance / 40.0));
        let wanted: Vec<_> = (0..IMAGE[0] * IMAGE[1]).map(|n| march(&volume, &rays, n % IMAGE[1], n / IMAGE[1])).collect();
        let largest = wanted.iter().copied().fold(0.0, f64::max);
        for (name, level) in simd_levels() {
            let image = render(&Projector::new(level, &volume, SHAPE, STEPS).unwrap(), &[rays]);
            let squares: f64 = image.iter().zip(&wanted).map(|(&got, wanted)| (f64::from(got) - wanted).powi(2)).sum();
            let error = (squares / image.len() as f64).sqrt() / largest;
            prop_assert!(error < 0.005, "{name}: {error}");
        }
    }

    #[test]
    fn any_camera_gives_finite_pixels(angles in angles(), distance in prop_oneof![-40.0..40.0, 1e3..1e9], pixel in -12.0..3.0) {
        let projector = Projector::new(simd_level().1, &volume(), SHAPE, STEPS).unwrap();
        let image = render(&projector, &[camera(angles, distance, 10f64.powf(pixel))]);
        prop_assert!(image.iter().all(|pixel| (-60.0..400.0).contains(pixel)));
    }

    #[test]
    fn reducing_averages_windowed_blocks(factors in prop::array::uniform3(1..6usize)) {
        let (volume, window) = (volume(), Window { low: 0.5, high: 2.0, gain: 3.0 });
        let [planes, rows, columns] = [0, 1, 2].map(|a| SHAPE[a].div_ceil(factors[a]));
        let mut wanted = vec![0.0; planes * rows * columns];
        for (n, value) in volume.iter().enumerate() {
            let [i, j, k] = [n / (SHAPE[1] * SHAPE[2]) / factors[0], n / SHAPE[2] % SHAPE[1] / factors[1], n % SHAPE[2] / factors[2]];
            wanted[(i * rows + j) * columns + k] += 3.0 * (value.clamp(0.5, 2.0) - 0.5) / factors.iter().product::<usize>() as f32;
        }
        for (_, level) in simd_levels() {
            let mut got = vec![f32::NAN; wanted.len()];
            reduce(level, &volume, SHAPE, window, factors, &mut got).unwrap();
            prop_assert!(got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 1e-4));
        }
    }
}

#[test]
fn neither_threads_nor_company_change_a_bit() {
    let projector = Projector::new(simd_level().1, &volume(), SHAPE, STEPS).unwrap();
    let cameras: Vec<_> = (0..40)
        .map(|n| camera([0.2 * f64::from(n), 0.1 * f64::from(n), 0.3], 90.0, 0.02))
        .collect();
    let planes =
        [1.0 / 960.0, 0.02, 0.01].map(|scale| (0..960).map(|n| scale * (n % 7) as f32).collect());
    let target = Target::new(Metric::GradientCorrelation, IMAGE, planes, 0.1, 0.5).unwrap();
    let images: Vec<_> = cameras.iter().flat_map(|&rays| render(&projector, &[rays])).collect();
    let scores: Vec<_> =
        cameras.iter().flat_map(|&rays| projector.score(&[rays], &target).unwrap()).collect();
    for threads in [1, 2, 8] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            assert_eq!(render(&projector, &cameras), images);
            assert_eq!(projector.score(&cameras, &target).unwrap(), scores);
        });
    }
}

/// A target whose gradient is that of `image`, normalized in each patch as Python does it.
fn target_like(image: &[f32]) -> Target {
    let [rows, columns] = IMAGE;
    let inner = |n: &usize| {
        (1..rows - 1).contains(&(n / columns)) && (1..columns - 1).contains(&(n % columns))
    };
    let weight = 1.0 / ((rows - 2) * (columns - 2)) as f32;
    let mut planes = [0; 3].map(|_| vec![0.0; rows * columns]);
    for patch in 0..rows * columns / 64 {
        let of_patch = |n: &usize| n / columns / 8 * (columns / 8) + n % columns / 8 == patch;
        let pixels: Vec<_> = (0..rows * columns).filter(inner).filter(of_patch).collect();
        let centred = [1, columns].map(|step| {
            let slopes = pixels.iter().map(|n| image[n + step] - image[n - step]);
            let mean = slopes.clone().sum::<f32>() / pixels.len() as f32;
            slopes.map(|slope| slope - mean).collect::<Vec<_>>()
        });
        let norm = (centred.concat().iter().map(|x| weight * x * x).sum::<f32>()).sqrt();
        for (index, &n) in pixels.iter().enumerate() {
            planes[0][n] = weight;
            (planes[1][n], planes[2][n]) =
                centred.each_ref().map(|c| weight * c[index] / norm).into();
        }
    }
    Target::new(Metric::GradientCorrelation, IMAGE, planes, 0.0, 0.5).unwrap()
}

#[test]
fn a_newton_step_undoes_a_shift_of_the_image_and_one_of_the_source() {
    let rays = camera([0.3, 0.2, 0.1], 90.0, 0.005);
    // Two parameters: the image moves down; the source moves along the rows, at a fixed direction.
    let motions =
        [[[0.0; 4], [0.0, 0.0, 1.0, 0.0], [0.0; 4]], [[0.0, 0.0, 0.0, -90.0], [0.0; 4], [0.0; 4]]]
            .map(|camera| Motion { camera, ..Motion::default() });
    let moved = |[down, along]: [f64; 2]| Rays {
        corner: [0, 1, 2].map(|i| rays.corner[i] - down * rays.per_row[i]),
        source: [0, 1, 2].map(|i| rays.source[i] + 90.0 * along * rays.per_column[i]),
        ..rays
    };
    for (name, level) in simd_levels() {
        let projector = Projector::new(level, &volume(), SHAPE, STEPS).unwrap();
        let wanted = [0.4, -0.3];
        let target = target_like(&render(&projector, &[moved(wanted)]));
        let part = Part { projector: &projector, cameras: &[rays], motions: &motions };
        let found = &linearize(&[part], &[Distortion::NONE], &target).unwrap()[0];
        let [score, _, a, b] =
            [0, 1, 2, 3].map(|k| found.patches.iter().skip(k).step_by(4).sum::<f32>());
        assert!((score - projector.score(&[rays], &target).unwrap()[0]).abs() < 0.02, "{name}");
        let [p, q, _, r] = found.curvature[..] else { panic!("two parameters") };
        let step = [r * a - q * b, p * b - q * a].map(|x| f64::from(x / (p * r - q * q)));
        assert!(
            step.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 0.12),
            "{name}: {step:?}"
        );
    }
}

#[test]
fn bad_input_is_an_error() {
    let level = simd_level().1;
    assert_eq!(Projector::new(level, &[1.0; 7], [2; 3], STEPS).err(), Some(Error::Shape("volume")));
    assert_eq!(
        Projector::new(level, &[f32::NAN; 8], [2; 3], STEPS).err(),
        Some(Error::NotFinite("volume"))
    );
    let projector = Projector::new(level, &[1.0; 8], [2; 3], STEPS).unwrap();
    assert_eq!(
        projector.render(&[camera([0.0; 3], f64::NAN, 1.0)], [1, 1], false, &mut [0.0]),
        Err(Error::NotFinite("camera"))
    );
}
