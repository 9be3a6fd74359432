//! The local polish: L-BFGS in the cube [−1, 1], with finite differences evaluated in batches.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The step lengths that a line search tries in one batch, as multiples of the expected length.
const LENGTHS: [f64; 5] = [1.0, 2.5, 0.4, 0.1, 0.01];
const MEMORY: usize = 40;
/// The most dimensions that are differenced in one batch, which bounds its memory.
const BATCH: usize = 128;

#[derive(Serialize, Deserialize)]
pub(crate) struct Polish {
    pub point: Vec<f64>,
    pub value: f64,
    /// The gradient at `point`, filled in batch by batch.
    gradient: Vec<f64>,
    /// Where the last line search began, and the gradient there.
    previous: Option<(Vec<f64>, Vec<f64>)>,
    /// Each step, with the change of the gradient over it.
    memory: VecDeque<(Vec<f64>, Vec<f64>)>,
    direction: Vec<f64>,
    /// The offset to each side in a central difference.
    delta: f64,
    /// The length of the last step.
    #[serde(rename = "stride")]
    step_length: f64,
    failures: u32,
    first_value: f64,
    /// The total decrease from `first_value` after each step.
    #[serde(rename = "falls")]
    decreases: Vec<f64>,
    /// The search ends when its last steps add less than this fraction to the total decrease.
    tolerance: f64,
}

impl Polish {
    pub fn new(point: Vec<f64>, value: f64, step_length: f64, tolerance: f64) -> Self {
        Self {
            point,
            value,
            gradient: Vec::new(),
            previous: None,
            memory: VecDeque::new(),
            direction: Vec::new(),
            delta: (step_length * 1e-3).clamp(1e-9, 1e-6),
            step_length,
            failures: 0,
            first_value: value,
            decreases: Vec::new(),
            tolerance,
        }
    }

    pub fn is_done(&self) -> bool {
        let stalled = match self.decreases[..] {
            [.., before, _, _, _, _, now] => now - before <= self.tolerance * now,
            _ => false,
        };
        stalled
            || self.failures > 4
            || !self.value.is_finite()
            || self.decreases.len() > 200 + 20 * self.point.len()
    }

    fn differenced(&self) -> std::ops::Range<usize> {
        self.gradient.len()..(self.gradient.len() + BATCH).min(self.point.len())
    }

    fn sides(&self, dimension: usize) -> [f64; 2] {
        [self.delta, -self.delta].map(|delta| (self.point[dimension] + delta).clamp(-1.0, 1.0))
    }

    fn along(&self, length: f64) -> impl Iterator<Item = f64> {
        self.point.iter().zip(&self.direction).map(move |(x, d)| (x + length * d).clamp(-1.0, 1.0))
    }

    pub fn ask(&self, points: &mut Vec<f64>) {
        if self.differenced().is_empty() {
            return LENGTHS.into_iter().for_each(|length| points.extend(self.along(length)));
        }
        for dimension in self.differenced() {
            for side in self.sides(dimension) {
                let at = points.len() + dimension;
                points.extend(&self.point);
                points[at] = side;
            }
        }
    }

    pub fn tell(&mut self, values: &[f64]) {
        if self.differenced().is_empty() {
            return self.step(values);
        }
        for (dimension, pair) in self.differenced().zip(values.chunks_exact(2)) {
            let [ahead, behind] = self.sides(dimension);
            let slope = (pair[0] - pair[1]) / (ahead - behind);
            // Hold the coordinate if a bound blocks the descent, or the slope is not finite.
            let held = !slope.is_finite() || self.point[dimension] == -slope.signum();
            self.gradient.push(if held { 0.0 } else { slope });
        }
        if self.differenced().is_empty() {
            self.update_memory();
            self.choose_direction();
        }
    }

    fn update_memory(&mut self) {
        let difference =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>();
        if let Some((point, gradient)) = self.previous.take() {
            let (step, change) =
                (difference(&self.point, &point), difference(&self.gradient, &gradient));
            if dot(&step, &change).is_normal() && dot(&step, &change) > 0.0 {
                self.memory.push_front((step, change));
                self.memory.truncate(MEMORY);
            }
        }
    }

    fn choose_direction(&mut self) {
        let mut direction: Vec<f64> = self.gradient.iter().map(|slope| -slope).collect();
        let add = |to: &mut [f64], times: f64, of: &[f64]| {
            to.iter_mut().zip(of).for_each(|(to, x)| *to += times * x)
        };
        let mut alphas = Vec::new();
        for (step, change) in &self.memory {
            let alpha = dot(step, &direction) / dot(step, change);
            add(&mut direction, -alpha, change);
            alphas.push(alpha);
        }
        let scale = match self.memory.front() {
            Some((step, change)) => dot(step, change) / dot(change, change),
            None => self.step_length / dot(&direction, &direction).sqrt(),
        };
        direction.iter_mut().for_each(|x| *x *= scale);
        for ((step, change), alpha) in self.memory.iter().zip(alphas).rev() {
            let times = alpha - dot(change, &direction) / dot(step, change);
            add(&mut direction, times, step);
        }
        direction
            .iter_mut()
            .zip(&self.gradient)
            .filter(|(_, slope)| **slope == 0.0)
            .for_each(|(x, _)| *x = 0.0);
        if !dot(&direction, &direction).is_normal() {
            self.failures = u32::MAX;
        }
        self.direction = direction;
    }

    fn step(&mut self, values: &[f64]) {
        let best = (0..LENGTHS.len())
            .fold(0, |a, b| if values[b] < values[a] || values[a].is_nan() { b } else { a });
        if values[best] < self.value {
            let point: Vec<f64> = self.along(LENGTHS[best]).collect();
            self.step_length = LENGTHS[best] * dot(&self.direction, &self.direction).sqrt();
            self.previous = Some((
                std::mem::replace(&mut self.point, point),
                std::mem::take(&mut self.gradient),
            ));
            self.value = values[best];
            self.decreases.push(self.first_value - self.value);
            self.delta = self.delta.min(self.step_length * 0.1).max(1e-9);
        } else {
            self.failures += 1;
            self.memory.clear();
            self.step_length =
                (self.step_length * 0.01).min(0.003 * dot(&self.direction, &self.direction).sqrt());
            self.choose_direction();
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
