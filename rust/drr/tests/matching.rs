//! Template matching against plain sums, at each SIMD level.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use swarmfit_drr::{Error, Images, SIDE_MULTIPLE, best_matches};
use swarmfit_machine::{simd_level, simd_levels};

fn noise(count: usize, seed: u32) -> Vec<f32> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let states = std::iter::successors(Some(seed), next).skip(2).take(count);
    states.map(|state| (state >> 8) as f32 / (1 << 23) as f32 - 1.0).collect()
}

fn plain(template: Images, weights: &[f32], query: Images, [row, column]: [usize; 2]) -> f32 {
    let ([rows, columns], [height, width]) = (template.shape, query.shape);
    let product = |(n, pixel): (usize, &f32)| {
        let down = (row + rows + n / width - height / 2) % rows;
        let right = (column + columns + n % width - width / 2) % columns;
        pixel * template.pixels[down * columns + right]
    };
    let sum: f32 = query.pixels.iter().enumerate().map(product).sum();
    (sum * weights[row / SIDE_MULTIPLE * columns + column]).abs()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_best_match_is_that_of_plain_sums(
        shape in prop::array::uniform2(prop::sample::select(&[16usize, 32, 48, 64, 128, 144])),
        small in prop::array::uniform2(1..6usize),
        count in 1..8usize,
        seed: u32,
    ) {
        let (size, small_size) = (shape[0] * shape[1], small[0] * small[1]);
        let (templates, queries) = (noise(2 * size, seed), noise(count * small_size, !seed));
        let weights = noise(2 * size / SIDE_MULTIPLE, seed / 2);
        let each_level = simd_levels().into_iter().map(|(_, level)| {
            let queries = Images { pixels: &queries, shape: small };
            best_matches(level, Images { pixels: &templates, shape }, &weights, queries).unwrap()
        });
        let found: Vec<_> = each_level.collect();
        for index in 0..2 * count {
            let template = Images { pixels: &templates[index % 2 * size..][..size], shape };
            let query = Images { pixels: &queries[index / 2 * small_size..][..small_size], shape: small };
            let score = |place| plain(template, &weights[index % 2 * size / SIDE_MULTIPLE..], query, place);
            let best = (0..size).map(|n| score([n / shape[1], n % shape[1]])).fold(0.0, f32::max);
            for found in found.iter().map(|matches| matches[index]) {
                prop_assert!((found.score - best).abs() < 1e-3);
                prop_assert!((score([found.row, found.column]) - best).abs() < 1e-3);
            }
        }
    }
}

#[test]
fn a_shape_that_cannot_be_transformed_is_an_error() {
    let ones = [1.0; 80 * 16];
    let image = |shape: [usize; 2]| Images { pixels: &ones[..shape[0] * shape[1]], shape };
    let found = |template: [usize; 2], query| {
        let weights = &ones[..template[0] * template[1] / SIDE_MULTIPLE];
        best_matches(simd_level().1, image(template), weights, image(query)).err()
    };
    for template in [[80, 16], [8, 16], [0, 16]] {
        assert_eq!(found(template, [1, 1]), Some(Error::Shape("template")));
    }
    assert_eq!(found([16, 16], [17, 1]), Some(Error::Shape("query")));
    assert_eq!(found([16, 16], [0, 1]), Some(Error::Shape("query")));
}
