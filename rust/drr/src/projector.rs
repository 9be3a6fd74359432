//! Batches of images, scores and linearizations, spread over the threads.

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::linearize::Layer;
use crate::tile::Quality;
use crate::volume::{Band, Canvas, TOGETHER, TURN, Volume};
use crate::{Distortion, Error, Linearization, Motion, Rays, Target};

// The sizes here were tuned with benches/test_drr.py, on cores with 1 MB of L2 cache.

/// Rows of an image that are one task. Even one camera then keeps two threads busy.
const BAND: usize = 128;
/// The same for a linearization, which is often of one camera alone.
const LINEARIZED_BAND: usize = 96;
/// For a score the volume is reduced to the pixels' size, so one sample a pixel is enough.
const SCORE: Quality = Quality { detail: 1.0, row_shift: 0.35 };
/// A linearization places the peak, so its slices stay closer to their places.
const LINEARIZED: Quality = Quality { detail: 1.0, row_shift: 0.2 };
/// An image of a small volume is quick anyway, so every voxel is put in its exact place.
const SMALL_IMAGE: Quality = Quality { detail: 128.0, row_shift: 0.0 };
const LARGE_IMAGE: Quality = Quality { detail: 128.0, row_shift: 0.8 };
const LARGE_VOLUME: usize = 1 << 23;

/// Line integrals through a volume that is interpolated linearly, and is zero outside.
pub struct Projector {
    simd_level: SimdLevel,
    volume: Volume,
}

impl Projector {
    /// `attenuation` is in row-major order. `world_from_index` takes a step in indices to lengths.
    pub fn new(
        simd_level: SimdLevel,
        attenuation: &[f32],
        shape: [usize; 3],
        world_from_index: [[f64; 3]; 3],
    ) -> Result<Self, Error> {
        Ok(Self {
            simd_level,
            volume: Volume::new(simd_level, attenuation, shape, world_from_index)?,
        })
    }

    /// Writes one image of `shape` (rows, columns) for each camera. A `coarse` one has the quality
    /// of those that are scored.
    pub fn render(
        &self,
        cameras: &[Rays],
        shape: [usize; 2],
        coarse: bool,
        images: &mut [f32],
    ) -> Result<(), Error> {
        let [rows, columns] = shape;
        if shape.contains(&0) || images.len() != cameras.len() * rows * columns {
            return Err(Error::Shape("image"));
        }
        with_threads(|| {
            let bands = (0..rows).step_by(BAND).map(|first| first..(first + BAND).min(rows));
            let bands = self.volume.plan(cameras, bands, [rows, columns])?;
            let outputs = images
                .chunks_mut(rows * columns)
                .flat_map(|image| image.chunks_mut(BAND * columns));
            let mut work: Vec<_> = bands.iter().zip(outputs).map(Canvas::new).collect();
            work.sort_by_cached_key(|canvas| self.volume.locality(canvas.band));
            let share = share_of(work.len());
            let quality = match self.volume.voxel_count() {
                _ if coarse => SCORE,
                ..LARGE_VOLUME => SMALL_IMAGE,
                _ => LARGE_IMAGE,
            };
            work.par_chunks_mut(share).for_each(|work| {
                work.iter_mut().for_each(|canvas| canvas.lines.fill(0.0));
                dispatch!(self.simd_level, simd => self.volume.draw(simd, work, columns, quality));
            });
            Ok(())
        })
    }

    /// How like `target` each camera's image is.
    pub fn score(&self, cameras: &[Rays], target: &Target) -> Result<Vec<f32>, Error> {
        let [rows, columns] = target.shape();
        with_threads(|| {
            let bands = self.volume.plan(cameras, std::iter::once(0..rows), [rows, columns])?;
            let mut scores = vec![0.0; cameras.len()];
            let share = share_of(cameras.len());
            bands.par_chunks(share).zip(scores.par_chunks_mut(share)).for_each(
                |(bands, scores)| {
                    dispatch!(self.simd_level, simd => self.score_images(simd, bands, target, scores));
                },
            );
            Ok(scores)
        })
    }

    /// The DRR of one camera's `bands`, which have `height` rows each, and its moment.
    fn layer<'a>(
        &self,
        bands: &[Band],
        height: usize,
        [rows, columns]: [usize; 2],
        distortion: &Distortion,
        motions: &'a [Motion],
    ) -> Layer<'a> {
        let mut planes = vec![0.0; 2 * rows * columns];
        let (image, moment) = planes.split_at_mut(rows * columns);
        let lines = image.par_chunks_mut(height * columns);
        (bands, lines, moment.par_chunks_mut(height * columns)).into_par_iter().for_each(
            |(band, lines, moments)| {
                let work = &mut [Canvas { band, lines, moments }];
                dispatch!(self.simd_level, simd => self.volume.draw(simd, work, columns, LINEARIZED));
            },
        );
        let mut shown = bands[0].shown.clone();
        dispatch!(self.simd_level, _ => distortion.apply(&mut planes, [rows, columns], &mut shown));
        Layer { planes, shown, motions }
    }

    #[inline(always)]
    fn score_images<S: Simd>(&self, simd: S, bands: &[Band], target: &Target, scores: &mut [f32]) {
        let [rows, columns] = target.shape();
        let together = if self.volume.voxel_count() > TURN { TOGETHER.min(bands.len()) } else { 1 };
        let mut images = vec![0.0; together * rows * columns];
        for (bands, scores) in bands.chunks(together).zip(scores.chunks_mut(together)) {
            images.fill(0.0);
            let mut work: Vec<_> =
                bands.iter().zip(images.chunks_mut(rows * columns)).map(Canvas::new).collect();
            self.volume.draw(simd, &mut work, columns, SCORE);
            for (canvas, score) in work.iter_mut().zip(scores) {
                *score =
                    target.score_with(simd, canvas.lines, &target.patches_near(&canvas.band.shown));
            }
        }
    }
}

/// One rigid part of some scenes. Each scene has a camera, and a motion for each parameter.
pub struct Part<'a> {
    pub projector: &'a Projector,
    pub cameras: &'a [Rays],
    pub motions: &'a [Motion],
}

/// For each scene, which has one of `distortions`: the gradient correlation of the sum of its
/// parts' DRRs, and its derivatives.
pub fn linearize(
    parts: &[Part],
    distortions: &[Distortion],
    target: &Target,
) -> Result<Vec<Linearization>, Error> {
    let scenes = distortions.len();
    let count = parts.first().and_then(|part| part.motions.len().checked_div(scenes)).unwrap_or(0);
    let is_whole =
        |part: &Part| (part.cameras.len(), part.motions.len()) == (scenes, scenes * count);
    if count == 0 || !parts.iter().all(is_whole) {
        return Err(Error::Shape("motion"));
    }
    let shape @ [rows, _] = target.shape();
    let height = rows.div_ceil(rows.div_ceil(LINEARIZED_BAND).next_power_of_two());
    let bands = (0..rows).step_by(height).map(|first| first..(first + height).min(rows));
    let each = bands.len();
    with_threads(|| {
        let plans =
            parts.iter().map(|part| part.projector.volume.plan(part.cameras, bands.clone(), shape));
        let plans: Vec<_> = plans.collect::<Result<_, _>>()?;
        let linearize = |(scene, distortion)| {
            let layer = |index: usize| {
                let (part, plan) = (&parts[index], &plans[index]);
                let (bands, motions) =
                    (&plan[scene * each..][..each], &part.motions[scene * count..][..count]);
                part.projector.layer(bands, height, shape, distortion, motions)
            };
            let layers: Vec<_> = (0..parts.len()).into_par_iter().map(layer).collect();
            Linearization::new(parts[0].projector.simd_level, target, &layers, distortion)
        };
        Ok(distortions.par_iter().enumerate().map(linearize).collect())
    })
}

/// Items in one task: enough to be summed together, and as many tasks for each thread.
fn share_of(items: usize) -> usize {
    let threads = rayon::current_num_threads();
    let rounds = items.div_ceil(threads * TOGETHER).clamp(1, 8);
    items.div_ceil(rounds * threads).max(1)
}
