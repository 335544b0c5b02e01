//! The table of results, for the terminal and for `docs/performance.md`.

use std::fs;

use comfy_table::{Table, presets};

use crate::chart;
use crate::row::{Row, three_digits};
use crate::support::{Output, repository, tool};

const BEGIN: &str = "<!-- scripts/bench --write replaces everything from here -->";
const END: &str = "<!-- to here -->";

/// A Markdown table, with a line for each comparison.
pub fn table(rows: &[Row]) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Work", "machineid", "Beside", "Which takes", "machineid is", "Target", "Result"]);
    for row in rows {
        let mut lead = [row.work.clone(), row.unit.show(row.ours)];
        for check in &row.checks {
            let rival = check.rival.as_ref().map(|(_, name, figure)| {
                let ratio = match row.ours <= *figure {
                    true => format!("{}× as fast", three_digits(figure / row.ours)),
                    false => format!("{}× as slow", three_digits(row.ours / figure)),
                };
                [name.clone(), row.unit.show(*figure), ratio]
            });
            let verdict = |met| if met { "met".to_owned() } else { "**missed**".to_owned() };
            let target = check.target.clone().map(|(words, met)| [words, verdict(met)]);
            let cells = std::mem::take(&mut lead).into_iter().chain(rival.unwrap_or_default());
            table.add_row(cells.chain(target.unwrap_or_default()).collect::<Vec<_>>());
        }
    }
    table.to_string()
}

pub fn tally(rows: &[Row]) -> String {
    let targets: Vec<_> = rows.iter().flat_map(|row| &row.checks).flat_map(|check| &check.target).collect();
    format!("{} of {} targets are met.", targets.iter().filter(|(_, met)| *met).count(), targets.len())
}

/// Replaces the results in the docs by `rows`, which came from the command line's `groups`.
pub fn write(rows: &[Row], groups: &[String]) {
    let path = repository().join("docs/performance.md");
    let page = fs::read_to_string(&path).unwrap();
    let parts = page.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = parts.unwrap_or_else(|| panic!("{path:?} lacks the markers {BEGIN} and {END}"));
    let command = [&["scripts/bench --write".to_owned()], groups].concat().join(" ");
    let chart = "![The times of the table below, on a logarithmic scale](performance.svg)";
    let results = format!("`{command}` on {}.\n{}\n\n{chart}\n\n{}", machine(), tally(rows), table(rows));
    fs::write(&path, format!("{before}{BEGIN}\n\n{results}\n\n{END}{after}")).unwrap();
    fs::write(path.with_extension("svg"), chart::svg(rows)).unwrap();
}

fn machine() -> String {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).unwrap();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kibibytes: u64 = field("/proc/meminfo", "MemTotal").unwrap().trim_end_matches(" kB").parse().unwrap();
    let version = |program| {
        let output = Output::of(tool(&["java", "control-plane"], program).arg("--version"), "").ok();
        output
            .lines()
            .next()
            .unwrap()
            .replace(" Version:", "")
            .split(' ')
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    format!(
        "{} cores ({processor}) and {} GiB of memory, with {}",
        std::thread::available_parallelism().unwrap(),
        kibibytes.div_ceil(1 << 20),
        ["kube-apiserver", "etcd", "java"].map(version).join(", ")
    )
}
