//! The built-in test functions. Each has a minimum of 0.

use std::f64::consts::TAU;

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};

use crate::layout::Layout;
use crate::real::{Vector, haversine, splat};
use crate::{Error, Real};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Sphere,
    Rastrigin,
    Griewank,
    Rosenbrock,
}

impl Function {
    /// The values at `points`, which are concatenated. They match a swarm's own bit for bit.
    pub fn evaluate<T: Real>(
        self,
        simd_level: SimdLevel,
        points: &[T],
        dimensions: usize,
    ) -> Result<Vec<T>, Error> {
        if dimensions == 0 {
            return Err(Error::Zero("the number of dimensions"));
        }
        let layout = Layout::new::<T>(points.len() / dimensions, dimensions);
        let objective = Objective::new(self, layout);
        let mut group = vec![T::default(); layout.stride];
        let mut values = Vec::with_capacity(layout.particles + layout.width);
        for batch in points.chunks(dimensions * layout.width) {
            for (lane, point) in batch.chunks(dimensions).enumerate() {
                layout.write(&mut group, lane, point.iter().copied());
            }
            dispatch!(simd_level, simd => {
                values.extend(&objective.values(simd, &group).as_slice()[..layout.width])
            });
        }
        values.truncate(layout.particles);
        Ok(values)
    }
}

/// A function of the C type `double (int, double *)`, or `double (int, double *, void *)`.
#[derive(Clone, Copy)]
pub struct Compiled {
    address: usize,
    context: Option<usize>,
}

impl Compiled {
    /// # Safety
    ///
    /// `address` must be that of such a function, with the third argument if there is a `context`,
    /// and both must stay valid while the result is used.
    pub unsafe fn new(address: usize, context: Option<usize>) -> Self {
        Self { address, context }
    }

    /// The function may overwrite `point`.
    pub fn call(self, point: &mut [f64]) -> f64 {
        use std::ffi::{c_int, c_void};
        type Plain = unsafe extern "C" fn(c_int, *mut f64) -> f64;
        type WithContext = unsafe extern "C" fn(c_int, *mut f64, *mut c_void) -> f64;
        let (address, count) = (self.address as *const (), point.len() as c_int);
        // SAFETY: the caller of `new` vouches for the function's type; `point` has `count` numbers.
        unsafe {
            match self.context {
                None => std::mem::transmute::<*const (), Plain>(address)(count, point.as_mut_ptr()),
                Some(context) => std::mem::transmute::<*const (), WithContext>(address)(
                    count,
                    point.as_mut_ptr(),
                    context as *mut c_void,
                ),
            }
        }
    }
}

/// A built-in function, prepared for one layout.
pub(crate) struct Objective<T> {
    function: Function,
    rows: bool,
    /// For each dimension, Griewank's frequency, or else 1 if it has a Rosenbrock term and 0 if
    /// not, as for padding.
    factors: Vec<T>,
}

impl<T: Real> Objective<T> {
    pub fn new(function: Function, layout: Layout) -> Self {
        let factor = |dimension: usize| match function {
            Function::Griewank => 1.0 / (TAU * ((dimension + 1) as f64).sqrt()),
            _ => f64::from(dimension + 1 < layout.dimensions),
        };
        let factors = (0..layout.padded_dimensions()).map(|d| T::of(factor(d))).collect();
        Self { function, rows: layout.is_rows(), factors }
    }

    /// The values of a group: one in each lane for a tile, the same in all lanes for a row.
    #[inline(always)]
    pub fn values<S: Simd>(&self, simd: S, group: &[T]) -> Vector<T, S> {
        let lanes = Vector::<T, S>::LEN;
        let (zero, one) = (splat::<T, S>(simd, 0.0), splat::<T, S>(simd, 1.0));
        let (mut sum, mut product) = (zero, one);
        let vectors = group.chunks_exact(lanes);
        match self.function {
            Function::Sphere => {
                for x in vectors {
                    let x = Vector::<T, S>::from_slice(simd, x);
                    sum = x.mul_add(x, sum);
                }
            }
            Function::Rastrigin => {
                for x in vectors {
                    let x = Vector::<T, S>::from_slice(simd, x);
                    sum += haversine::<T, S>(simd, x).mul_add(T::of(20.0), x * x);
                }
            }
            Function::Griewank => {
                for (index, x) in vectors.enumerate() {
                    let x = Vector::<T, S>::from_slice(simd, x);
                    sum = x.mul_add(x, sum);
                    let turns = x * self.factor(simd, index);
                    product *= haversine::<T, S>(simd, turns).mul_add(T::of(-2.0), one);
                }
            }
            Function::Rosenbrock => {
                for (index, x) in vectors.enumerate() {
                    let x = Vector::<T, S>::from_slice(simd, x);
                    let following = match group.get((index + 1) * lanes..(index + 2) * lanes) {
                        Some(following) => Vector::<T, S>::from_slice(simd, following),
                        None => zero,
                    };
                    let next = if self.rows { x.slide::<1>(following) } else { following };
                    let (valley, slope) = (next - x * x, one - x);
                    let term = (valley * valley).mul_add(T::of(100.0), slope * slope);
                    sum += self.factor(simd, index).simd_gt(zero).select(term, zero);
                }
            }
        }
        if self.rows {
            sum = Vector::<T, S>::splat(simd, sum.reduce_sum());
            product = Vector::<T, S>::splat(simd, product.reduce_product());
        }
        match self.function {
            Function::Griewank => sum.mul_add(T::of(1.0 / 4000.0), one - product),
            _ => sum,
        }
    }

    #[inline(always)]
    fn factor<S: Simd>(&self, simd: S, vector: usize) -> Vector<T, S> {
        crate::velocity_update::along_dimensions(simd, self.rows, &self.factors, vector)
    }
}
