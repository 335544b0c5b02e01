//! The arguments of `who`, and its answer as text.

mod key;
mod time;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::ZonedDateTime;

use self::key::{Decoded, KeyLayout};
use super::object_name;
use super::output::{Report, table};
use crate::admin::AdminRequest;
use crate::admin::who::Holders;
use crate::clock::{self, Millis};
use crate::lease::{Tenure, User};
use crate::model::history::Doubt;

/// Without `--layout`, a key is taken to be at most this old, or this far ahead.
const YEAR: Millis = 365 * 24 * 3_600_000;
const MINUTE: Millis = 60_000;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct WhoArgs {
    /// The pool's name
    #[arg(value_parser = object_name)]
    pool: String,
    /// The machine id
    #[arg(required_unless_present = "key", value_parser = machine_id)]
    #[arg(conflicts_with_all = ["key", "layout", "epoch", "tick"])]
    id: Option<u32>,
    /// Only the holders at this time: RFC 3339, a local date and time, epoch milliseconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = moment)]
    at: Option<Millis>,
    /// A generated key, to take the id and the time from
    #[arg(long, value_parser = key::parse, allow_negative_numbers = true)]
    key: Option<u64>,
    /// The key's library, such as cosid or mybatis-plus, or its bits, such as T41,M10,S12
    #[arg(long)]
    layout: Option<KeyLayout>,
    /// The generator's epoch, if it is not the library's default
    #[arg(long, value_name = "TIME", value_parser = moment, requires = "layout")]
    epoch: Option<Millis>,
    /// The unit of the key's time, if it is not the library's default or 1ms
    #[arg(long, value_name = "DURATION", value_parser = tick, requires = "layout")]
    tick: Option<Millis>,
}

impl WhoArgs {
    /// The question to ask. How a key was read goes to standard error.
    pub fn request(self) -> Result<AdminRequest> {
        let Some(key) = self.key else {
            let id = self.id.context("give an ID or --key")?;
            return Ok(AdminRequest::Who { pool: self.pool, id, at: self.at });
        };
        let layout = match self.layout {
            Some(it) => it.with(self.epoch, self.tick),
            None => only_plausible_layout(key, clock::now())?,
        };
        let Decoded { id, at } = layout.decode(key)?;
        eprintln!("In layout {}, key {key} has id {id} and the time {}.", layout.name, time::show(at));
        if layout.counts_from_start() {
            eprintln!("Seata and CAP count on from the time of their start, so the key may be younger.");
        }
        Ok(AdminRequest::Who { pool: self.pool, id, at: self.at.or(Some(at)) })
    }
}

/// A key does not say which library made it, but most layouts give it an absurd time.
fn only_plausible_layout(key: u64, now: Millis) -> Result<KeyLayout> {
    let mut readings: BTreeMap<Decoded, KeyLayout> = BTreeMap::new();
    for layout in KeyLayout::known() {
        if let Some(decoded) =
            layout.decode(key).ok().filter(|it| (now - YEAR..now + MINUTE).contains(&it.at))
        {
            readings.entry(decoded).or_insert(layout);
        }
    }
    if readings.len() > 1 {
        let describe = |(it, layout): (&Decoded, &KeyLayout)| {
            format!("{} (id {}, {})", layout.name, it.id, time::show(it.at))
        };
        let readings: Vec<String> = readings.iter().map(describe).collect();
        bail!("key {key} fits several layouts; pass --layout with one of: {}", readings.join(", "));
    }
    let layout = readings.into_values().next().with_context(|| {
        format!(
            "no known layout dates key {key} within the last year; pass --layout, and --epoch if you set one"
        )
    })?;
    eprintln!("Only one known layout dates the key within the last year. If it is not yours, pass --layout.");
    Ok(layout)
}

fn machine_id(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().map_err(|_| "a machine id is a small whole number; for a generated key, use --key")
}

fn moment(text: &str) -> Result<Millis, String> {
    time::parse(text, &ZonedDateTime::now())
}

fn tick(text: &str) -> Result<Millis, String> {
    let tick = humantime::parse_duration(&text.trim().to_lowercase()).map_err(|error| error.to_string())?;
    let millis =
        Millis::try_from(tick.as_millis()).ok().filter(|it| *it > 0 && tick.subsec_micros() % 1000 == 0);
    millis.ok_or_else(|| "a tick is a whole number of milliseconds".into())
}

impl Report for Holders {
    fn text(&self, _wide: bool) -> String {
        let header = ["FROM", "UNTIL", "KIND", "HOLDER", "CONTAINER", "NODE", "CLUSTER"];
        let rows = (!self.holders.is_empty()).then(|| table(header, 7, self.holders.iter().map(row)));
        let parts: Vec<String> = rows.into_iter().chain(note(self).map(|note| note + "\n")).collect();
        parts.join("\n")
    }
}

fn row(tenure: &Tenure) -> [String; 7] {
    let text = |value: &Option<String>| value.clone().unwrap_or_default();
    let none = String::new;
    let [kind, holder, container, node, cluster] = match &tenure.user {
        User::Pod { cluster, namespace, pod, container, node } => {
            ["pod".into(), format!("{namespace}/{pod}"), text(container), text(node), cluster.clone()]
        }
        User::Process { host, command } => ["exec".into(), command.clone(), none(), host.clone(), none()],
        User::Instance { name } => ["lease".into(), name.clone(), none(), none(), none()],
        User::Unknown => ["unknown".into(), none(), none(), none(), none()],
    };
    let from = tenure.from.map_or("unknown".into(), time::show);
    [from, tenure.until.map_or("now".into(), time::show), kind, holder, container, node, cluster]
}

fn note(answer: &Holders) -> Option<String> {
    const UNRECORDED: &str = "CosId clients, reservations and release 0.1.0 leave no history";
    let (id, at) = (answer.id, answer.at.map(time::show).unwrap_or_default());
    Some(match (answer.doubt, answer.history_from.map(time::show)) {
        (Some(Doubt::InTheFuture), _) => {
            format!("{at} is in the future; check the zone, or a key's layout and epoch.")
        }
        (None | Some(Doubt::BeforeHistory), None) if answer.holders.is_empty() => {
            format!("No holder of id {id} is on record. {UNRECORDED}.")
        }
        (Some(Doubt::BeforeHistory), from) => {
            format!(
                "The history of id {id} does not reach back to {at}; it begins at {}.",
                from.unwrap_or_default()
            )
        }
        (Some(Doubt::Gap), _) => format!(
            "No holder of id {id} is on record for {at}. It need not have been free: {UNRECORDED}, and a restore \
             of ZooKeeper loses some."
        ),
        (Some(Doubt::NearTheEdge), _) => {
            format!("{at} is outside this holder's time, but by no more than clocks may differ (reuseDelay).")
        }
        (Some(Doubt::StartUnknown), _) => {
            format!("This holder's start is not on record, so it may be after {at}.")
        }
        (Some(Doubt::SeveralHolders), _) => {
            format!("Each of these may have had id {id} at {at}, given that clocks may differ by reuseDelay.")
        }
        (None, _) if answer.at.is_some() => return None,
        (None, _) => format!("Others may have held id {id} before or in between: {UNRECORDED}."),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_is_picked_only_if_no_other_fits() {
        let pick = |key| {
            only_plausible_layout(key, 1_798_740_000_000).map(|it| it.name).map_err(|it| it.to_string())
        };
        assert_eq!(pick(7544429424649719812).as_deref(), Ok("snowflake-id"));
        assert!(pick(926531805680291869).unwrap_err().contains("several layouts"));
        assert!(pick(5).unwrap_err().contains("no known layout"));
    }
}
