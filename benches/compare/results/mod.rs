//! From samples to the table and the chart in the docs.

mod chart;
pub mod report;
mod row;
mod samples;

pub use row::{Row, Unit};
pub use samples::{Figure, Samples};
