//! Formats, tables and standard output.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::clock::Millis;

const BAR_WIDTH: i64 = 20;

/// A command's answer.
pub(super) trait Report: Serialize {
    /// Whole lines.
    fn text(&self, wide: bool) -> String;

    /// Whether the exit code should say that something is wrong.
    fn shows_trouble(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Wide,
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, report: &impl Report) -> Result<()> {
        print(&match self {
            Self::Table => report.text(false),
            Self::Wide => report.text(true),
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
            Self::Yaml => serde_yaml::to_string(report)?,
        })
    }
}

/// Writes to standard output. A reader such as `head` may stop early.
pub(super) fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Text from ZooKeeper or a pod, in a form that can neither add a line nor steer a terminal.
pub(super) fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Columns in kubectl's style. Those past the first `shown` are left out.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    shown: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let cell = |text: &String| if text.is_empty() { "-".into() } else { printable(text) };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().take(shown));
    table.add_rows(rows.into_iter().map(|row| row.iter().take(shown).map(cell).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt() + "\n"
}

/// The time from `then` to `now`, in its two largest units.
pub(super) fn age(then: Option<Millis>, now: Millis) -> String {
    let Some(then) = then else { return String::new() };
    let seconds = (now.saturating_sub(then) / 1000).max(0).unsigned_abs();
    let text = humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string();
    text.split(' ').take(2).collect()
}

/// A bar that is empty or full only when the pool is.
pub(super) fn usage_bar(used: i64, capacity: i64) -> String {
    if capacity <= 0 {
        return String::new();
    }
    let share = |scale: i64| match used {
        ..=0 => 0,
        _ if used >= capacity => scale,
        _ => (used.saturating_mul(scale) / capacity).clamp(1, scale - 1),
    };
    let bar: String = (0..BAR_WIDTH).map(|cell| if cell < share(BAR_WIDTH) { '#' } else { '.' }).collect();
    format!("[{bar}] {:>3}%", share(100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_shows_the_first_and_the_last_id() {
        assert_eq!(usage_bar(0, 1024), "[....................]   0%");
        assert_eq!(usage_bar(1, 1024), "[#...................]   1%");
        assert_eq!(usage_bar(1023, 1024), "[###################.]  99%");
        assert_eq!(usage_bar(1 << 31, 1 << 31), "[####################] 100%");
    }

    #[test]
    fn ages_are_short_whatever_the_clock_says() {
        assert_eq!(age(Some(0), 3_725_000), "1h2m");
        assert_eq!(age(Some(i64::MAX), 0), "0s");
        assert!(age(Some(i64::MIN), 0).contains("years"));
    }

    #[test]
    fn foreign_text_stays_in_its_cell() {
        let row = ["a\n\u{1b}[2J".to_owned(), String::new(), "hidden".to_owned()];
        assert_eq!(table(["A", "B", "C"], 2, [row]), "A              B\na\\n\\u{1b}[2J   -\n");
    }
}
