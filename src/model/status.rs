//! A pool's counts and conditions.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Time};

use super::allocation;
use super::condition::Condition;
use super::counts::{Counts, released_ahead};
use super::observations::Observations;
use super::pool_state::{Blocker, PoolState};
use crate::api::{
    ConditionType, MachineIdNamespace, MachineIdNamespaceStatus, QuarantinedId, Reason, SpareList, Witness,
};
use crate::clock::Millis;
use crate::lease::{ClusterRecord, Holder, HolderKind, PodEnd};
use crate::text::{joined, some_of, timestamp};

const QUARANTINES_SHOWN: usize = 20;

/// What the reconciler knows of a pool, besides the observations.
pub struct Progress<'a> {
    /// The state to report.
    pub state: &'a PoolState,
    /// Whether the first pod in the queue could not be served.
    pub queue_is_blocked: bool,
    /// What the last audit found and could not mend.
    pub audit_findings: &'a [String],
    /// What a recovery waits for.
    pub caution: Option<String>,
    /// The newest witness.
    pub witness: Option<Witness>,
}

/// A pool's status and metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolReport {
    /// The status, without conditions and generation.
    counts: MachineIdNamespaceStatus,
    conditions: Vec<(ConditionType, Condition)>,
    /// When the oldest quarantine began.
    pub oldest_quarantine: Option<Millis>,
    /// The oldest stamp among the leases that are renewed.
    pub oldest_renewal: Option<Millis>,
    /// How many of the waiting pods wait for somebody else too.
    pub behind_other_gates: i64,
    /// How many znodes and ids make the Consistent condition false.
    pub inconsistencies: i64,
}

struct Quarantine {
    since: Millis,
    shown: QuarantinedId,
}

impl PoolReport {
    /// Counts the pool's ids and works out its conditions.
    pub fn new(seen: &Observations, progress: Progress) -> Self {
        let own: Vec<Holder> = seen.own_holders().collect();
        let mut quarantines: Vec<Quarantine> = own.iter().filter_map(quarantine).collect();
        quarantines.sort_unstable_by_key(|quarantine| (quarantine.since, quarantine.shown.id));
        let counts = Counts::of(seen);
        let problems = problems(seen, progress.audit_findings, progress.caution);

        Self {
            conditions: vec![
                (
                    ConditionType::Ready,
                    progress.state.ready_condition(&seen.config.name, seen.config.terminating),
                ),
                (ConditionType::Exhausted, exhausted(&counts, progress.queue_is_blocked, seen)),
                (ConditionType::Consistent, consistent(&problems)),
                (ConditionType::Agreed, agreed(seen)),
            ],
            oldest_quarantine: quarantines.first().map(|quarantine| quarantine.since),
            oldest_renewal: own.iter().map(|holder| holder.stamp).min(),
            behind_other_gates: seen
                .pods
                .waiting()
                .filter(|cached| !cached.pod.other_gates.is_empty())
                .count() as i64,
            inconsistencies: problems.iter().map(|problem| problem.count as i64).sum(),
            counts: MachineIdNamespaceStatus {
                capacity: counts.capacity,
                leased: counts.leased,
                quarantined: counts.quarantined,
                external: counts.external,
                available: counts.available,
                spare: counts.spare,
                waiting: seen.pods.waiting().count() as i64,
                quarantined_ids: quarantines
                    .into_iter()
                    .take(QUARANTINES_SHOWN)
                    .map(|each| each.shown)
                    .collect(),
                witness: progress.witness,
                ..MachineIdNamespaceStatus::default()
            },
        }
    }

    /// Replaces the witness, which must not lag as the counts may.
    pub fn set_witness(&mut self, witness: Option<Witness>) {
        self.counts.witness = witness;
    }

    /// The status that `pool` should have. Without a `spare_list`, it keeps the one that it has.
    pub fn status(
        &self,
        pool: &MachineIdNamespace,
        spare_list: Option<&SpareList>,
        now: Millis,
    ) -> MachineIdNamespaceStatus {
        let conditions =
            self.conditions.iter().map(|(type_, condition)| stored(pool, *type_, condition, now));
        MachineIdNamespaceStatus {
            observed_generation: pool.metadata.generation,
            conditions: conditions.collect(),
            spares: spare_list.or(pool.status.as_ref().and_then(|status| status.spares.as_ref())).cloned(),
            ..self.counts.clone()
        }
    }
}

/// The status of a pool whose znodes are not read. It keeps the last counts, and above all the witness.
pub fn blocked_status(
    pool: &MachineIdNamespace,
    blocker: &Blocker,
    waiting: usize,
    now: Millis,
) -> MachineIdNamespaceStatus {
    let mut status = pool.status.clone().unwrap_or_default();
    status.conditions.retain(|condition| condition.type_.parse() != Ok(ConditionType::Ready));
    status.conditions.insert(0, stored(pool, ConditionType::Ready, &blocker.condition(), now));
    let capacity = i64::from(pool.spec.max_id()) + 1;
    MachineIdNamespaceStatus {
        capacity,
        available: capacity
            .saturating_sub(status.leased)
            .saturating_sub(status.quarantined)
            .saturating_sub(status.external),
        waiting: waiting as i64,
        observed_generation: pool.metadata.generation,
        ..status
    }
}

/// `status` after a replica has marked more ids as taken in its spare list.
pub fn with_taken_spares(status: &MachineIdNamespaceStatus, list: SpareList) -> MachineIdNamespaceStatus {
    let taken_before = status.spares.as_ref().map_or(0, |before| before.taken.len());
    let newly_taken = (list.taken.len().saturating_sub(taken_before) as i64).min(status.available);
    MachineIdNamespaceStatus {
        leased: status.leased.saturating_add(newly_taken),
        available: status.available - newly_taken,
        spare: list.free.len() as i64,
        spares: Some(list),
        ..status.clone()
    }
}

/// A condition as Kubernetes stores it.
fn stored(
    pool: &MachineIdNamespace,
    type_: ConditionType,
    condition: &Condition,
    now: Millis,
) -> meta::Condition {
    let before = pool.status.as_ref().and_then(|status| status.condition(type_));
    let unchanged = before.filter(|before| before.status == condition.status_text());
    meta::Condition {
        type_: type_.to_string(),
        status: condition.status_text().into(),
        reason: condition.reason.to_string(),
        message: condition.message.clone(),
        observed_generation: pool.metadata.generation,
        last_transition_time: unchanged
            .map_or(Time(timestamp(now)), |before| before.last_transition_time.clone()),
    }
}

fn quarantine(holder: &Holder) -> Option<Quarantine> {
    let record = holder.record()?;
    let PodEnd::Unproven { since, waits_for, .. } = record.end.as_ref()? else { return None };
    let shown = QuarantinedId { id: holder.id.into(), pod: record.pod_name(), waits_for: waits_for.clone() };
    Some(Quarantine { since: *since, shown })
}

fn exhausted(counts: &Counts, queue_is_blocked: bool, seen: &Observations) -> Condition {
    if counts.available > 0 && !queue_is_blocked {
        return Condition::new_false(Reason::IdsAvailable, "Ids are free.");
    }
    if allocation::distrusted_until(seen.ledger).is_some() && counts.quarantined > 0 {
        return Condition::new_false(Reason::Recovering, "Ids are held back until the pool has recovered.");
    }
    let message = format!(
        "Too few ids are free for the next pod. See who holds them with `machineid leases {}`.",
        seen.config.name
    );
    Condition::new_true(Reason::Exhausted, message)
}

/// One reason for which the Consistent condition is false.
struct Problem {
    reason: Reason,
    message: String,
    /// How many znodes or ids have it.
    count: usize,
}

fn problems(seen: &Observations, audit_findings: &[String], caution: Option<String>) -> Vec<Problem> {
    let ledger = seen.ledger;
    let mut problems = Vec::new();
    let mut report = |reason, what: &str, items: Vec<String>, advice: &str| {
        if !items.is_empty() {
            problems.push(Problem {
                reason,
                message: format!("{what}: {}. {advice}", some_of(&items)),
                count: items.len(),
            });
        }
    };
    let ids = |ids: BTreeSet<u32>| ids.iter().map(u32::to_string).collect();

    // A read that was made while an id moved shows it in two places.
    let contested = ledger.held_ids().filter(|id| ledger.is_complete() && ledger.is_contested(*id));
    let advice = format!("Run `machineid check {}`.", seen.config.name);
    report(Reason::DuplicateId, "Ids in more than one znode", ids(contested.collect()), &advice);
    report(Reason::AuditFailed, "The pods and ZooKeeper disagree", audit_findings.to_vec(), &advice);

    let malformed = ledger.malformed().keys().map(|key| format!("{:?}", ledger.layout().path(key)));
    let advice = "The ids that they may stand for are not handed out; repair or delete them.";
    report(Reason::MalformedNode, "Malformed znodes", malformed.collect(), advice);

    let in_use = ledger
        .holders()
        .filter(|holder| holder.kind != HolderKind::Reservation && ledger.is_reserved(holder.id));
    let advice =
        "Do not configure a machine with such an id yet. The reservation takes effect when the holder ends.";
    report(
        Reason::ReservedIdInUse,
        "Reserved ids that still have a holder",
        ids(in_use.map(|it| it.id).collect()),
        advice,
    );

    let held_ahead =
        ledger.holders().filter(|holder| seen.is_far_ahead(holder.stamp)).map(|holder| holder.id);
    let advice = "They are not reused before that time; correct the stamps in their znodes.";
    report(
        Reason::PostDated,
        "Ids stamped hours in the future",
        ids(held_ahead.chain(released_ahead(seen)).collect()),
        advice,
    );

    problems.extend(caution.map(|message| Problem { reason: Reason::HistoryLost, message, count: 0 }));
    problems
}

fn consistent(problems: &[Problem]) -> Condition {
    match problems.first() {
        Some(first) => {
            Condition::new_false(first.reason, joined(problems.iter().map(|each| &each.message), " "))
        }
        None => Condition::new_true(Reason::Consistent, "The znodes are in order."),
    }
}

fn agreed(seen: &Observations) -> Condition {
    let differs = |record: &ClusterRecord| {
        record.machine_bits != seen.config.machine_bits || record.reserved != seen.config.reserved
    };
    let mut differences = Vec::new();
    for (cluster, record) in seen.ledger.clusters() {
        if cluster != seen.cluster && differs(&record.value) {
            let ranges = record.value.reserved.iter().map(|range| format!("{}-{}", range.from, range.to));
            let reserved = some_of(&ranges.collect::<Vec<_>>());
            let bits = record.value.machine_bits;
            differences.push(format!("cluster {cluster} has machineBits {bits} and reserved [{reserved}]"));
        }
    }
    if differences.is_empty() {
        return Condition::new_true(Reason::Agreed, "No other cluster has another machineBits or reserved.");
    }
    let advice = "Ids stay unique, and what any cluster reserves is kept. Apply the same spec in each.";
    let message = format!("The spec differs elsewhere: {}. {advice}", some_of(&differences));
    Condition::new_false(Reason::ClustersDisagree, message)
}
