//! What every run must keep to. It sees only what the holders do, never the operator's records.

use std::collections::BTreeMap;
use std::fmt;

use machineid::clock::Millis;

/// What the runs must have gone through for their silence to mean anything.
const SITUATIONS: [&str; 22] = [
    "starts",
    "commands",
    "expired commands",
    "restored commands",
    "reuses",
    "quarantines",
    "restored records",
    "data losses",
    "recoveries",
    "failovers",
    "fenced writes",
    "refused patches",
    "lost replies",
    "lost races",
    "lost ids found",
    "client claims",
    "dumps written back",
    "etcd restores",
    "pods brought back",
    "spare ids taken",
    "voided spare lists",
    "remembered leases",
];

#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    pub fn assert_all_occurred(&self) {
        for what in SITUATIONS {
            assert!(self.0.contains_key(what), "no run had any {what}");
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<String> = self.0.iter().map(|(what, count)| format!("{count} {what}")).collect();
        formatter.write_str(&counts.join(", "))
    }
}

#[derive(Default)]
pub struct Checker {
    holders: BTreeMap<u32, String>,
    /// Each id's last holder, and the last time that its clock showed.
    used_until: BTreeMap<u32, (String, Millis)>,
    pub failure: Option<String>,
    pub tally: Tally,
}

impl Checker {
    pub fn count(&mut self, what: &'static str) {
        *self.tally.0.entry(what).or_default() += 1;
    }

    pub fn fail(&mut self, failure: String) {
        self.failure.get_or_insert(failure);
    }

    /// `holder` begins to generate with `id` when its own clock shows `clock`.
    pub fn start(&mut self, holder: &str, id: u32, clock: Millis) {
        self.count("starts");
        if let Some(other) = self.holders.insert(id, holder.to_owned()) {
            self.fail(format!("{holder} and {other} both run with id {id}"));
        }
        if let Some((previous, until)) = self.used_until.get(&id).cloned() {
            self.count("reuses");
            if clock <= until && previous != holder {
                self.fail(format!(
                    "{holder} starts with id {id} at {clock}, but {previous} used it until {until}"
                ));
            }
        }
    }

    /// Who used `id` last, if nobody does now.
    pub fn last_holder(&self, id: u32) -> Option<&String> {
        self.used_until.get(&id).filter(|_| !self.holders.contains_key(&id)).map(|(holder, _)| holder)
    }

    pub fn stop(&mut self, id: u32, clock: Millis) {
        if let Some(holder) = self.holders.remove(&id) {
            self.used_until.insert(id, (holder, clock));
        }
    }
}
