//! The CPU projector. Python allocates the large outputs, so that it can raise `MemoryError`.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray3};
use pyo3::prelude::*;
use swarmfit_drr::{self as core, Distortion, Metric, Motion, Part, Rays, Window};
use swarmfit_machine::simd_level;

use crate::errors::{choose, from_drr};

fn shape_of<T: Element>(array: &PyReadonlyArray3<T>) -> [usize; 3] {
    [0, 1, 2].map(|axis| array.shape()[axis])
}

/// Each camera is four rows: the source, and the corner, column and row terms of the direction.
fn read_cameras(rays: &PyReadonlyArray3<f64>) -> PyResult<Vec<Rays>> {
    if rays.shape()[1..] != [4, 3] {
        return Err(from_drr(core::Error::Shape("camera")));
    }
    let cameras = rays.as_slice()?.as_chunks::<3>().0.as_chunks::<4>().0.iter();
    Ok(cameras
        .map(|&[source, corner, per_column, per_row]| Rays { source, corner, per_column, per_row })
        .collect())
}

/// Those rows, flat, for each three `rows` of matrices from voxel indices to pixels.
#[pyfunction]
pub fn rays<'py>(rows: PyReadonlyArray2<'py, f64>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let matrices = rows.as_slice()?.as_chunks::<4>().0.as_chunks::<3>().0.iter();
    let rays = matrices.map(|&matrix| Rays::from_matrix(matrix));
    let terms: Vec<_> = rays.map(|r| [r.source, r.corner, r.per_column, r.per_row]).collect();
    Ok(terms.into_flattened().into_flattened().into_pyarray(rows.py()))
}

#[pyclass(frozen, module = "swarmfit._native")]
pub struct Projector(core::Projector);

#[pymethods]
impl Projector {
    #[new]
    fn new(
        py: Python,
        attenuation: PyReadonlyArray3<f32>,
        world_from_index: [[f64; 3]; 3],
    ) -> PyResult<Self> {
        let (voxels, shape) = (attenuation.as_slice()?, shape_of(&attenuation));
        py.detach(|| core::Projector::new(simd_level().1, voxels, shape, world_from_index))
            .map(Self)
            .map_err(from_drr)
    }

    fn render(
        &self,
        py: Python,
        rays: PyReadonlyArray3<f64>,
        mut images: PyReadwriteArray3<f32>,
        coarse: bool,
    ) -> PyResult<()> {
        let (cameras, shape) = (read_cameras(&rays)?, [images.shape()[1], images.shape()[2]]);
        let images = images.as_slice_mut()?;
        py.detach(|| self.0.render(&cameras, shape, coarse, images)).map_err(from_drr)
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        rays: PyReadonlyArray3<f64>,
        target: &Target,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let cameras = read_cameras(&rays)?;
        Ok(py.detach(|| self.0.score(&cameras, &target.0)).map_err(from_drr)?.into_pyarray(py))
    }
}

/// `rays` and `motions` have an array for each part. A motion is 14 numbers, and a distortion 6,
/// in the order of their fields. Returns the patches and the curvatures, flat.
#[pyfunction]
pub fn linearize<'py>(
    py: Python<'py>,
    projectors: Vec<Bound<'py, Projector>>,
    rays: Vec<PyReadonlyArray3<f64>>,
    motions: Vec<PyReadonlyArray3<f32>>,
    distortions: PyReadonlyArray3<f32>,
    target: &Target,
) -> PyResult<[Bound<'py, PyArray1<f32>>; 2]> {
    let cameras: Vec<_> = rays.iter().map(read_cameras).collect::<PyResult<_>>()?;
    let motions: Vec<_> = motions.iter().map(read_motions).collect::<PyResult<_>>()?;
    let distortions: Vec<_> =
        (distortions.as_slice()?.as_chunks::<2>().0.as_chunks::<3>().0.iter())
            .map(|&[center, radius, strength]| Distortion { center, radius, strength })
            .collect();
    let parts: Vec<_> = (projectors.iter().zip(&cameras).zip(&motions))
        .map(|((projector, cameras), motions)| Part {
            projector: &projector.get().0,
            cameras,
            motions,
        })
        .collect();
    let found = py.detach(|| core::linearize(&parts, &distortions, &target.0)).map_err(from_drr)?;
    let (patches, curvatures): (Vec<_>, Vec<_>) =
        found.into_iter().map(|each| (each.patches, each.curvature)).unzip();
    Ok([patches, curvatures].map(|parts| parts.concat().into_pyarray(py)))
}

fn read_motions(motions: &PyReadonlyArray3<f32>) -> PyResult<Vec<Motion>> {
    let motion = |numbers: &[f32; 14]| Motion {
        camera: std::array::from_fn(|row| numbers.as_chunks().0[row]),
        distortion: [numbers[12], numbers[13]],
    };
    Ok(motions.as_slice()?.as_chunks().0.iter().map(motion).collect())
}

#[pyclass(frozen, module = "swarmfit._native")]
pub struct Target(core::Target);

#[pymethods]
impl Target {
    #[new]
    fn new(
        metric: &str,
        planes: [PyReadonlyArray2<f32>; 3],
        floor: f32,
        emphasis: f32,
    ) -> PyResult<Self> {
        let metrics = [
            ("gradient-correlation", Metric::GradientCorrelation),
            ("ncc", Metric::Correlation),
            ("gradient-orientation", Metric::GradientOrientation),
            ("mutual-information", Metric::MutualInformation),
        ];
        let shape = [planes[0].shape()[0], planes[0].shape()[1]];
        let pixels = |plane: PyReadonlyArray2<f32>| plane.as_array().iter().copied().collect();
        let planes = planes.map(pixels);
        core::Target::new(choose("metric", metric, &metrics)?, shape, planes, floor, emphasis)
            .map(Self)
            .map_err(from_drr)
    }

    fn score(&self, image: PyReadonlyArray2<f32>) -> PyResult<f32> {
        self.0.score(simd_level().1, image.as_slice()?).map_err(from_drr)
    }
}

#[derive(FromPyObject)]
pub enum Voxels<'py> {
    Whole(PyReadonlyArray3<'py, i16>),
    Real(PyReadonlyArray3<'py, f32>),
}

/// Maps `voxels` through `window` (low, high, gain), and averages blocks of them into `out`.
#[pyfunction]
pub fn reduce(
    py: Python,
    voxels: Voxels,
    window: (f32, f32, f32),
    factors: [usize; 3],
    mut out: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (window, level) =
        (Window { low: window.0, high: window.1, gain: window.2 }, simd_level().1);
    let out = out.as_slice_mut()?;
    macro_rules! reduce {
        ($voxels:ident) => {{
            let (voxels, shape) = ($voxels.as_slice()?, shape_of(&$voxels));
            py.detach(|| core::reduce(level, voxels, shape, window, factors, out)).map_err(from_drr)
        }};
    }
    match voxels {
        Voxels::Whole(voxels) => reduce!(voxels),
        Voxels::Real(voxels) => reduce!(voxels),
    }
}

fn images<'a>(array: &'a PyReadonlyArray3<f32>) -> PyResult<core::Images<'a>> {
    Ok(core::Images { pixels: array.as_slice()?, shape: [array.shape()[1], array.shape()[2]] })
}

/// For each query and template, flat: the best match's score, row and column.
#[pyfunction]
pub fn best_matches<'py>(
    py: Python<'py>,
    templates: PyReadonlyArray3<f32>,
    weights: PyReadonlyArray3<f32>,
    queries: PyReadonlyArray3<f32>,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let (templates, weights, queries) =
        (images(&templates)?, weights.as_slice()?, images(&queries)?);
    let found = py
        .detach(|| core::best_matches(simd_level().1, templates, weights, queries))
        .map_err(from_drr)?;
    let numbers = found.iter().flat_map(|each| [each.score, each.row as f32, each.column as f32]);
    Ok(PyArray1::from_iter(py, numbers))
}
