//! The table of results, for the terminal and for `docs/performance.md`.

use std::collections::BTreeMap;
use std::fs;

use comfy_table::{Table, presets};
use serde::{Deserialize, Serialize};

use super::chart;
use super::row::{Row, three_digits};
use crate::groups::Group;
use crate::support::{Output, repository, tool};

const BEGIN: &str = "<!-- scripts/bench --write replaces everything from here -->";
const END: &str = "<!-- to here -->";

/// A Markdown table, with a line for each comparison.
pub fn table<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Work", "machineid", "Beside", "Which takes", "Ratio", "Target", "Result"]);
    for row in rows {
        let mut lead = [row.work.clone(), row.unit.show(row.ours)];
        for check in &row.checks {
            let rival = check.rival.as_ref().map(|(_, name, figure)| {
                let ratio = match row.ours.value / figure.value {
                    ratio if ratio < 0.5 => format!("1/{}", three_digits(1.0 / ratio)),
                    ratio => three_digits(ratio),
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

pub fn tally<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    let targets: Vec<_> =
        rows.into_iter().flat_map(|row| &row.checks).flat_map(|check| &check.target).collect();
    format!("{} of {} targets are met.", targets.iter().filter(|(_, met)| *met).count(), targets.len())
}

/// What the docs show. It is kept so that one group can be measured again without the others.
#[derive(Default, Serialize, Deserialize)]
struct Results {
    machine: String,
    groups: BTreeMap<Group, Vec<Row>>,
}

/// Replaces a group's rows in the docs. Rows from another kind of machine are dropped.
pub fn write(group: Group, rows: Vec<Row>) {
    let (stored, machine) = (repository().join("benches/results.json"), machine());
    let before: Option<Results> = fs::read(&stored).ok().map(|json| serde_json::from_slice(&json).unwrap());
    let mut results = before
        .filter(|before| before.machine == machine)
        .unwrap_or(Results { machine, ..Results::default() });
    results.groups.insert(group, rows);
    fs::write(stored, serde_json::to_string(&results).unwrap() + "\n").unwrap();

    let path = repository().join("docs/performance.md");
    let page = fs::read_to_string(&path).unwrap();
    let parts = page.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = parts.unwrap_or_else(|| panic!("{path:?} lacks the markers {BEGIN} and {END}"));
    let rows: Vec<&Row> = results.groups.values().flatten().collect();
    let section = [
        format!("Measured on {}.\n{}", results.machine, tally(rows.iter().copied())),
        "![The times of the table below, on a logarithmic scale](performance.svg)".into(),
        table(rows.iter().copied()),
    ];
    fs::write(&path, format!("{before}{BEGIN}\n\n{}\n\n{END}{after}", section.join("\n\n"))).unwrap();
    fs::write(path.with_extension("svg"), chart::svg(&rows)).unwrap();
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
