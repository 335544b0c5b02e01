//! A measured figure, what it is compared with, and whether it meets its targets.

use serde::{Deserialize, Serialize};

use super::Figure;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Milliseconds,
    Mebibytes,
    Count,
}

impl Unit {
    pub fn show(self, figure: impl Into<Figure>) -> String {
        let Figure { value, spread } = figure.into();
        let (scale, symbol) = match self {
            Self::Milliseconds if value >= 1e3 => (1e3, " s"),
            Self::Milliseconds => (1.0, " ms"),
            Self::Mebibytes => (1.0, " MiB"),
            Self::Count => (1.0, ""),
        };
        let number = |value: f64| match self {
            Self::Milliseconds => three_digits(value / scale),
            Self::Mebibytes => format!("{value:.1}"),
            Self::Count => format!("{value:.0}"),
        };
        let spread = spread.map(|[low, high]| format!(" ({}–{})", number(low), number(high)));
        format!("{}{symbol}{}", number(value), spread.unwrap_or_default())
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|limit| value < **limit).count();
    format!("{value:.decimals$}")
}

/// Whose figure ours stands beside.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Rival {
    /// A published program that does the same job.
    Peer,
    /// The least that the servers allow, or our own time for less work.
    Baseline,
}

/// One comparison or limit.
#[derive(Serialize, Deserialize)]
pub struct Check {
    pub rival: Option<(Rival, String, Figure)>,
    /// The target in words, and whether it is met.
    pub target: Option<(String, bool)>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub work: String,
    pub unit: Unit,
    pub ours: Figure,
    pub checks: Vec<Check>,
}

impl Row {
    pub fn new(work: impl Into<String>, unit: Unit, ours: impl Into<Figure>) -> Self {
        Self { work: work.into(), unit, ours: ours.into(), checks: Vec::new() }
    }

    pub fn time(work: impl Into<String>, milliseconds: impl Into<Figure>) -> Self {
        Self::new(work, Unit::Milliseconds, milliseconds)
    }

    /// Must be at least `times` as fast as the peer.
    pub fn beats(self, peer: &str, figure: Figure, times: f64) -> Self {
        let words = if times > 1.0 { format!("{times}× as fast") } else { "no slower".into() };
        let target = Some((words, self.ours.value * times <= figure.value));
        self.check(Check { rival: Some((Rival::Peer, peer.into(), figure)), target })
    }

    /// Must take at most `times` as much as the baseline.
    pub fn within(self, times: f64, baseline: &str, figure: impl Into<Figure>) -> Self {
        let figure = figure.into();
        let words = if times > 1.0 { format!("within {times}×") } else { "no more".into() };
        let target = Some((words, self.ours.value <= figure.value * times));
        self.check(Check { rival: Some((Rival::Baseline, baseline.into(), figure)), target })
    }

    /// Is shown beside the peer, with no target.
    pub fn beside(self, peer: &str, figure: Figure) -> Self {
        self.check(Check { rival: Some((Rival::Peer, peer.into(), figure)), target: None })
    }

    pub fn at_most(self, limit: f64) -> Self {
        let target = Some((format!("at most {}", self.unit.show(limit)), self.ours.value <= limit));
        self.check(Check { rival: None, target })
    }

    pub fn at_least(self, limit: f64) -> Self {
        let target = Some((format!("at least {}", self.unit.show(limit)), self.ours.value >= limit));
        self.check(Check { rival: None, target })
    }

    fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }
}
