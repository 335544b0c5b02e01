//! Checks what `generator.sh` wrote. It knows nothing of the operator, Kubernetes or ZooKeeper.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;

/// The time for which one pod used one machine id, in epoch milliseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenure {
    pub pod: String,
    pub id: u64,
    pub first: u64,
    pub last: u64,
}

#[derive(Debug, PartialEq)]
pub enum Violation {
    /// A pod began with an id before another had finished with it.
    Overlap(Tenure, Tenure),
    /// One pod used two ids.
    ChangedId { pod: String },
    /// A line that is no Snowflake id, such as the complaint of a pod that has no machine id.
    Unreadable { pod: String, line: String },
}

#[derive(Debug, Default)]
pub struct Report {
    /// In the order of their starts.
    pub tenures: Vec<Tenure>,
    pub violations: Vec<Violation>,
    pub snowflakes: usize,
    pub duplicates: usize,
    /// For each time that an id changed hands, how long it was idle.
    pub gaps: Vec<u64>,
}

impl Report {
    /// Checks a folder with one journal for each pod.
    pub fn read(folder: &Path) -> Self {
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
        };
        Self::of(std::fs::read_dir(folder).unwrap().map(read))
    }

    fn of(journals: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut report = Self::default();
        let mut seen = HashSet::new();
        for (pod, text) in journals {
            let mut tenures = BTreeMap::new();
            // A last line with no end is still being written.
            for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
                let Some((time, snowflake)) = parse(line) else {
                    report.violations.push(Violation::Unreadable { pod: pod.clone(), line: line.into() });
                    continue;
                };
                report.snowflakes += 1;
                report.duplicates += usize::from(!seen.insert(snowflake));
                let id = (snowflake >> 12) & 1023;
                let begin = || Tenure { pod: pod.clone(), id, first: time, last: time };
                tenures.entry(id).or_insert_with(begin).last = time;
            }
            if tenures.len() > 1 {
                report.violations.push(Violation::ChangedId { pod });
            }
            report.tenures.extend(tenures.into_values());
        }
        report.tenures.sort_by_key(|tenure| tenure.first);
        report.check_order();
        report
    }

    fn check_order(&mut self) {
        let mut latest: BTreeMap<u64, &Tenure> = BTreeMap::new();
        for tenure in &self.tenures {
            let Some(before) = latest.insert(tenure.id, tenure) else { continue };
            if before.last < tenure.first {
                self.gaps.push(tenure.first - before.last);
            } else {
                self.violations.push(Violation::Overlap(before.clone(), tenure.clone()));
                latest.insert(tenure.id, if before.last > tenure.last { before } else { tenure });
            }
        }
    }

    /// `scripts/mutations` looks for this message.
    #[track_caller]
    pub fn assert_clean(&self) {
        let clean = self.violations.is_empty() && self.duplicates == 0;
        assert!(clean, "promise broken: {self}\n{:#?}", self.violations);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tenures, violations, snowflakes, duplicates, gaps } = self;
        write!(formatter, "{} holders made {snowflakes} Snowflake ids; ", tenures.len())?;
        write!(
            formatter,
            "{duplicates} duplicates, {} violations; {} handovers",
            violations.len(),
            gaps.len()
        )?;
        gaps.iter().min().map_or(Ok(()), |gap| write!(formatter, ", the closest with a gap of {gap} ms"))
    }
}

fn parse(line: &str) -> Option<(u64, u64)> {
    let (time, snowflake) = line.split_once(' ')?;
    Some((time.parse().ok()?, snowflake.parse().ok()?))
}

mod tests {
    use super::*;

    fn journal(pod: &str, id: u64, times: &[u64]) -> (String, String) {
        let line = |time: &u64| format!("{time} {}\n", ((time / 100) << 22) | (id << 12));
        (pod.into(), times.iter().map(line).collect())
    }

    #[test]
    fn passes_holders_that_take_turns_or_have_different_ids() {
        let report = Report::of([
            journal("b", 1, &[900, 1000]),
            journal("a", 1, &[100, 200]),
            journal("c", 2, &[100]),
        ]);
        report.assert_clean();
        assert_eq!((report.snowflakes, report.gaps), (5, vec![700]));
    }

    #[test]
    fn finds_every_pod_that_ran_within_a_longer_tenure() {
        let report =
            Report::of([journal("a", 1, &[100, 900]), journal("b", 1, &[300]), journal("c", 1, &[500])]);
        assert_eq!((report.violations.len(), report.duplicates), (2, 0));
    }

    #[test]
    #[should_panic(expected = "promise broken")]
    fn fails_on_a_duplicate_without_an_overlap() {
        Report::of([journal("a", 1, &[110]), journal("b", 1, &[190])]).assert_clean();
    }

    #[test]
    fn finds_a_pod_whose_id_changed() {
        let report = Report::of([("a".into(), journal("a", 1, &[100]).1 + &journal("a", 2, &[200]).1)]);
        assert_eq!(report.violations, [Violation::ChangedId { pod: "a".into() }]);
    }

    #[test]
    fn finds_a_pod_without_an_id_but_ignores_an_unfinished_line() {
        let report = Report::of([("a".into(), "started without an id\n100 4".into())]);
        assert!(matches!(report.violations[..], [Violation::Unreadable { .. }]), "{report:?}");
        assert_eq!(report.snowflakes, 0);
    }
}
