//! A pool's figures and conditions.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::history;
use crate::api::{QuarantinedId, Witness};
use crate::controller::gather::Standpoint;
use crate::controller::words::{joined, some_of};
use crate::lease::{End, Member, Millis};

const QUARANTINES_SHOWN: usize = 20;

/// The state of a pool. The counts are those of its status.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Report {
    pub capacity: i64,
    pub leased: i64,
    pub quarantined: i64,
    pub external: i64,
    pub available: i64,
    pub waiting: i64,
    /// Each condition's type and content.
    pub conditions: Vec<(&'static str, Standpoint)>,
    pub quarantined_ids: Vec<QuarantinedId>,
    /// When the oldest quarantine began.
    pub oldest_quarantine: Option<Millis>,
    /// The oldest stamp among the leases that are renewed.
    pub oldest_renewal: Option<Millis>,
    /// Malformed nodes, ids in several nodes, and reserved ids in use.
    pub inconsistencies: i64,
    pub witness: Option<Witness>,
}

pub(super) fn report(
    facts: &Facts,
    halt: Option<&Standpoint>,
    held_up: bool,
    witness: Option<Witness>,
) -> Report {
    let (rules, ledger) = (facts.rules, facts.ledger);
    let own = facts.own_leases();
    let mut quarantines: Vec<_> = own
        .iter()
        .filter_map(|(lease, note)| match &note.end {
            Some(End::Unproven { since, waits_for }) => Some((*since, lease.id, note.pod_name(), waits_for)),
            _ => None,
        })
        .collect();
    quarantines.sort_unstable();
    let others = ledger.held().filter(|lease| lease.id <= rules.max() && facts.own_note(lease).is_none());
    let available = ledger.available(rules.max()).saturating_sub(released_ahead(facts).count() as u64) as i64;
    let (inconsistencies, consistent) = consistency(facts);

    let ready = match halt {
        Some(halt) => halt.clone(),
        None if rules.terminating => Standpoint::no(
            "Terminating",
            "The pool is being deleted. It admits no new pods, and goes when this cluster's last lease has ended.",
        ),
        None => Standpoint::yes("Ready", "Ids are handed out."),
    };
    let exhausted = if available == 0 || held_up {
        let advice =
            format!("See who holds them with `machineid leases {}`, or raise spec.machineBits.", rules.pool);
        Standpoint::yes("Exhausted", format!("Too few ids are free for the next pod. {advice}"))
    } else {
        Standpoint::no("IdsAvailable", "Ids are free.")
    };
    Report {
        capacity: i64::from(rules.max()) + 1,
        leased: (own.len() - quarantines.len()) as i64,
        quarantined: quarantines.len() as i64,
        external: others.map(|lease| lease.id).collect::<BTreeSet<_>>().len() as i64,
        available,
        waiting: facts.roster.waiting().count() as i64,
        conditions: vec![
            ("Ready", ready),
            ("Exhausted", exhausted),
            ("Consistent", consistent),
            ("Agreed", agreement(facts)),
        ],
        oldest_quarantine: quarantines.first().map(|(since, ..)| *since),
        oldest_renewal: own.iter().map(|(lease, _)| lease.stamp).min(),
        quarantined_ids: quarantines
            .into_iter()
            .take(QUARANTINES_SHOWN)
            .map(|(_, id, pod, waits_for)| QuarantinedId { id: id.into(), pod, waits_for: waits_for.clone() })
            .collect(),
        inconsistencies,
        witness,
    }
}

fn released_ahead(facts: &Facts) -> impl Iterator<Item = u32> {
    let released = facts.ledger.released().range(..=facts.rules.max());
    released.filter(|(_, node)| facts.is_far_ahead(node.value.stamp)).map(|(id, _)| *id)
}

fn consistency(facts: &Facts) -> (i64, Standpoint) {
    let (ledger, pool) = (facts.ledger, &facts.rules.pool);
    let malformed: Vec<_> =
        ledger.malformed().keys().map(|key| format!("{:?}", ledger.layout().path(key))).collect();
    // A reading taken while an id moved shows it in two places.
    let duplicates = if ledger.is_complete() { ledger.duplicates() } else { Vec::new() };
    let in_use = ledger.held().filter(|lease| !lease.is_placeholder() && ledger.is_reserved(lease.id));
    let in_use: Vec<_> = in_use.map(|lease| lease.id).collect::<BTreeSet<_>>().into_iter().collect();

    let held_ahead = ledger.held().filter(|lease| facts.is_far_ahead(lease.stamp)).map(|lease| lease.id);
    let ahead: Vec<_> = held_ahead.chain(released_ahead(facts)).collect();

    let mut findings = Vec::new();
    if !duplicates.is_empty() {
        findings.push((
            "DuplicateId",
            format!("Ids in more than one znode: {}. Run `machineid check {pool}`.", some_of(&duplicates)),
        ));
    }
    if !malformed.is_empty() {
        let advice = "The ids that they may stand for are not handed out; repair or delete them.";
        findings.push(("MalformedNode", format!("Malformed znodes: {}. {advice}", some_of(&malformed))));
    }
    if !in_use.is_empty() {
        let advice = "Each is taken when its holder ends; give it to no machine before that.";
        findings.push(("ReservedIdInUse", format!("Reserved ids in use: {}. {advice}", some_of(&in_use))));
    }
    if !ahead.is_empty() {
        let advice = "They are not reused before that time; correct the stamps in their znodes.";
        findings
            .push(("PostDated", format!("Ids stamped hours in the future: {}. {advice}", some_of(&ahead))));
    }
    findings.extend(history::caution(facts).map(|caution| ("HistoryLost", caution)));
    let standpoint = match findings.first() {
        Some((reason, _)) => Standpoint::no(reason, joined(findings.iter().map(|(_, message)| message), " ")),
        None => Standpoint::yes("Consistent", "The znodes are in order."),
    };
    ((malformed.len() + duplicates.len() + in_use.len() + ahead.len()) as i64, standpoint)
}

fn agreement(facts: &Facts) -> Standpoint {
    let rules = facts.rules;
    let differs =
        |member: &Member| member.machine_bits != rules.machine_bits || member.reserved != rules.reserved;
    let others = facts
        .ledger
        .members()
        .iter()
        .filter(|(cluster, member)| *cluster != facts.cluster && differs(&member.value));
    let dissent: Vec<_> = others
        .map(|(cluster, member)| {
            let reserved: Vec<_> =
                member.value.reserved.iter().map(|(from, to)| format!("{from}-{to}")).collect();
            format!(
                "cluster {cluster} has machineBits {} and reserved [{}]",
                member.value.machine_bits,
                some_of(&reserved)
            )
        })
        .collect();
    if dissent.is_empty() {
        return Standpoint::yes("Agreed", "No other cluster has another machineBits or reserved.");
    }
    let advice = "Ids stay unique, and what any cluster reserves is kept. Apply the same spec in each.";
    Standpoint::no("ClustersDisagree", format!("The spec differs elsewhere: {}. {advice}", some_of(&dissent)))
}
