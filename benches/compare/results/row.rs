//! A measured figure, what it is compared with, and whether it meets its targets.

use std::time::{Duration, Instant};

/// Timings of one piece of work.
#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn add(&mut self, sample: Duration) {
        self.0.push(sample);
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

    /// The nearest-rank percentile, in milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    /// The median, in milliseconds.
    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Milliseconds,
    Mebibytes,
    Count,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Milliseconds if value >= 1e3 => format!("{} s", three_digits(value / 1e3)),
            Self::Milliseconds => format!("{} ms", three_digits(value)),
            Self::Mebibytes => format!("{value:.1} MiB"),
            Self::Count => format!("{value:.0}"),
        }
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|limit| value < **limit).count();
    format!("{value:.decimals$}")
}

/// Whose figure ours stands beside.
#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    /// A published program that does the same job.
    Peer,
    /// The least that the servers allow, or our own time for less work.
    Baseline,
}

/// One comparison or limit.
pub struct Check {
    pub rival: Option<(Rival, String, f64)>,
    /// The target in words, and whether it is met.
    pub target: Option<(String, bool)>,
}

pub struct Row {
    pub work: String,
    pub unit: Unit,
    pub ours: f64,
    pub checks: Vec<Check>,
}

impl Row {
    pub fn new(work: impl Into<String>, unit: Unit, ours: f64) -> Self {
        Self { work: work.into(), unit, ours, checks: Vec::new() }
    }

    pub fn time(work: impl Into<String>, milliseconds: f64) -> Self {
        Self::new(work, Unit::Milliseconds, milliseconds)
    }

    /// Must be at least `times` as fast as the peer.
    pub fn beats(self, peer: &str, figure: f64, times: f64) -> Self {
        let words = if times > 1.0 { format!("{times}× as fast") } else { "no slower".into() };
        let target = Some((words, self.ours * times <= figure));
        self.check(Check { rival: Some((Rival::Peer, peer.into(), figure)), target })
    }

    /// Must take at most `times` as long as the baseline.
    pub fn within(self, times: f64, baseline: &str, figure: f64) -> Self {
        let target = Some((format!("within {times}×"), self.ours <= figure * times));
        self.check(Check { rival: Some((Rival::Baseline, baseline.into(), figure)), target })
    }

    /// Is shown beside the baseline, with no target.
    pub fn beside(self, baseline: &str, figure: f64) -> Self {
        self.check(Check { rival: Some((Rival::Baseline, baseline.into(), figure)), target: None })
    }

    pub fn at_most(self, limit: f64) -> Self {
        let target = Some((format!("at most {}", self.unit.show(limit)), self.ours <= limit));
        self.check(Check { rival: None, target })
    }

    pub fn at_least(self, limit: f64) -> Self {
        let target = Some((format!("at least {}", self.unit.show(limit)), self.ours >= limit));
        self.check(Check { rival: None, target })
    }

    fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }
}
