//! Repeated readings, and the figure that stands for them.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// A value and its spread. A single reading has none.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    pub spread: Option<[f64; 2]>,
}

impl From<f64> for Figure {
    fn from(value: f64) -> Self {
        Self { value, spread: None }
    }
}

/// Readings of one thing. Times are in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, reading: f64) {
        self.0.push(reading);
    }

    pub fn add(&mut self, time: Duration) {
        self.push(time.as_secs_f64() * 1e3);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds the time that `work` takes.
    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = work.await;
        self.add(start.elapsed());
        result
    }

    /// The nearest-rank percentile.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }

    /// The median. Its spread runs from the 10th to the 90th percentile, which is all of up to nine readings.
    pub fn median(&self) -> Figure {
        let spread = (self.len() > 1).then(|| [self.percentile(10), self.percentile(90)]);
        Figure { value: self.percentile(50), spread }
    }

    /// The mean, with the same spread.
    pub fn mean(&self) -> Figure {
        Figure { value: self.0.iter().sum::<f64>() / self.len() as f64, ..self.median() }
    }
}
