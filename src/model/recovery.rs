//! Noticing that ZooKeeper has lost history, and recovering from it.
//!
//! The pool's status keeps a witness of this cluster's record in ZooKeeper. If the record is
//! missing or older, then pods may run with ids that ZooKeeper believes free. Those that the API
//! server shows are recorded again during a pause. Those that it does not show, such as pods whose
//! quarantine was lost, are waited out: until every node has been healthy for a quarantine, only
//! ids that were never handed out, or were released since, are used.

use super::at_risk;
use super::observations::Observations;
use super::pod::grace_period;
use super::pool_state::PoolState;
use super::release::{GonePod, NodeWait};
use super::request::Request;
use super::write::{Event, Write};
use crate::api::{AtRisk, PreviousStore, Witness, WitnessDetails};
use crate::clock::Millis;
use crate::lease::{ClusterRecord, PublishedPool, Recovery, Stored};

/// The least time between two witnesses.
const WITNESS_INTERVAL: Millis = 400;

/// This cluster's record in a pool, the witness of it, and the recovery when the two disagree.
pub struct Registration {
    /// The ZooKeeper that this replica uses.
    address: String,
    /// The newest witness, which the status may not have yet.
    witness: Option<Witness>,
    /// The store id in the status. Nothing is handed out under another.
    stored_id: Option<String>,
    /// The store id to register with next. Finding it shows that the write was this term's.
    next_id: String,
    random: fastrand::Rng,
    holder_changes_witnessed: u64,
    written_at: Millis,
    /// When a pod last went, without proof of its end, before it could be recorded again.
    last_unrecorded_exit: Millis,
    /// The longest grace period among such pods.
    unrecorded_grace: u32,
    /// Whether the record asks the other clusters to give back their spare ids.
    pub needs_spares: bool,
}

impl Registration {
    /// Starts from the witness in the pool's status.
    pub fn new(address: String, witness: Option<Witness>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            address,
            stored_id: witness.as_ref().map(|witness| witness.store_id.clone()),
            witness,
            next_id: new_store_id(&mut random),
            random,
            holder_changes_witnessed: 0,
            written_at: Millis::MIN,
            last_unrecorded_exit: 0,
            unrecorded_grace: 0,
            needs_spares: false,
        }
    }

    /// A seed for what else the term makes up.
    pub fn random_seed(&mut self) -> u64 {
        self.random.u64(..)
    }

    /// The witness that the pool's status should have.
    pub fn witness(&self) -> Option<&Witness> {
        self.witness.as_ref()
    }

    /// Notes that the pool's status has `witness`.
    pub fn set_stored(&mut self, witness: &Witness) {
        self.stored_id = Some(witness.store_id.clone());
    }

    /// Whether the status has a witness of the current cluster record.
    pub fn is_stored(&self) -> bool {
        self.witness.as_ref().is_some_and(|witness| self.stored_id.as_ref() == Some(&witness.store_id))
    }

    fn at_risk(&self) -> Option<&AtRisk> {
        self.witness.as_ref()?.current_details()?.at_risk.as_ref()
    }

    /// During the pause, writes back the leases that only the witness remembers.
    pub fn restore_at_risk(&self, pool: &PoolState, seen: &Observations) -> Vec<Write> {
        let at_risk = self.at_risk().filter(|_| matches!(pool, PoolState::Paused { .. }));
        at_risk.map_or_else(Vec::new, |at_risk| at_risk::restore(at_risk, seen))
    }

    /// The longest grace period of the pool's pods.
    pub fn longest_grace(&self) -> u32 {
        self.witness.as_ref().map_or(0, |witness| grace_period(witness.grace_seconds))
    }

    /// Starts the longest grace period anew, before a pass over every pod and lease.
    pub fn reset_grace(&mut self) {
        if let Some(witness) = &mut self.witness {
            witness.grace_seconds = 0;
        }
    }

    /// Takes in the grace period of a pod or a holder record.
    pub fn note_grace(&mut self, seconds: u32) {
        if let Some(witness) = &mut self.witness {
            witness.grace_seconds = witness.grace_seconds.max(seconds.into());
        }
    }

    /// Notes that a pod went without proof of its end, and without a lease to quarantine.
    pub fn note_unrecorded_exit(&mut self, grace_seconds: u32, now: Millis) {
        self.last_unrecorded_exit = now;
        self.unrecorded_grace = self.unrecorded_grace.max(grace_seconds);
    }

    /// Checks the ledger against the witness. If it cannot be believed, returns the write that must
    /// come before all else.
    pub fn check(&mut self, seen: &Observations) -> Option<Write> {
        let record = seen.ledger.clusters().get(seen.cluster);
        let returned_to = record.and_then(|record| self.returned_to(&record.value));
        let nothing_happened_elsewhere =
            returned_to.is_some_and(|store| seen.now < store.unused_elsewhere_until);
        if let Some(record) =
            record.filter(|record| nothing_happened_elsewhere || self.believes(record, seen))
        {
            self.take_witness(record, seen);
            return None;
        }
        let recovery = self.witness.as_ref().map(|witness| Recovery {
            since: seen.now,
            distrusts_until: seen.now + seen.config.reuse_delay,
            grace_seconds: grace_period(witness.grace_seconds),
            resumed: false,
            brief: returned_to.is_some() && seen.ledger.clusters().len() == 1,
        });
        let request = Request::Register {
            cluster: seen.cluster.clone(),
            record: cluster_record(&self.next_id, Some(1), recovery, seen),
            issued: self.witness.as_ref().map_or(0, |witness| witness.issued.clamp(0, 1 << 31) as u32),
        };
        Some(if recovery.is_some() {
            Write::for_pool(request, Event::HistoryLost)
        } else {
            Write::quiet(request)
        })
    }

    fn believes(&self, record: &Stored<ClusterRecord>, seen: &Observations) -> bool {
        let Some(witness) = self.witness.as_ref().filter(|_| record.value.store_id != self.next_id) else {
            return true;
        };
        let is_as_new = match witness.current_details().filter(|details| details.sequence > 0) {
            Some(details) => record.value.sequence >= Some(details.sequence),
            // Release 0.1.0 wrote the witness. On an old server it took -1 for a zxid.
            None => u64::from_str_radix(witness.zxid.trim_start_matches("0x"), 16)
                .is_ok_and(|zxid| record.mzxid >= zxid as i64),
        };
        record.value.store_id == witness.store_id
            && is_as_new
            && seen.ledger.issued().is_none_or(|issued| i64::from(issued) >= witness.issued)
    }

    /// The ZooKeeper that was used before a change of address, if this is it again and it has lost nothing.
    fn returned_to(&self, record: &ClusterRecord) -> Option<&PreviousStore> {
        let previous = self.witness.as_ref()?.current_details()?.previous.as_ref()?;
        let is_intact = record.store_id == previous.store_id && record.sequence >= Some(previous.sequence);
        (previous.address == self.address && is_intact).then_some(previous)
    }

    fn take_witness(&mut self, record: &Stored<ClusterRecord>, seen: &Observations) {
        if record.value.store_id == self.next_id {
            self.next_id = new_store_id(&mut self.random);
        }
        let zxid = format!("{:#x}", record.mzxid);
        let details = WitnessDetails {
            zxid: zxid.clone(),
            sequence: record.value.sequence.unwrap_or(0),
            address: self.address.clone(),
            previous: self.previous_store(&record.value, seen),
            at_risk: self.at_risk().cloned(),
        };
        let before = self.witness.take();
        self.witness = Some(Witness {
            store_id: record.value.store_id.clone(),
            zxid,
            issued: before.as_ref().map_or(0, |it| it.issued).max(seen.ledger.issued().unwrap_or(0).into()),
            grace_seconds: before.map_or(0, |it| it.grace_seconds),
            details: Some(details),
        });
    }

    /// What the next witness remembers of the ZooKeeper that was used before this one.
    fn previous_store(&self, record: &ClusterRecord, seen: &Observations) -> Option<PreviousStore> {
        let witness = self.witness.as_ref()?;
        let details = witness.current_details()?;
        let remembered = details.previous.clone().filter(|previous| previous.address != self.address);
        let has_moved = details.address != self.address && witness.store_id != record.store_id;
        let mut previous = match remembered {
            // One mistyped address after another must not push out the right one.
            Some(previous) if !has_moved || seen.now < previous.unused_elsewhere_until => previous,
            _ if has_moved && record.recovery.is_some() => PreviousStore {
                address: details.address.clone(),
                store_id: witness.store_id.clone(),
                sequence: details.sequence,
                unused_elsewhere_until: Millis::MAX,
            },
            _ => return None,
        };
        // The clock of the replica that returns may be behind, so this leaves out the pause's `reuseDelay`.
        let pause = record.recovery.filter(|recovery| !recovery.resumed && !recovery.brief);
        let pause_end = pause.map_or(0, |recovery| recovery.since + seen.config.expire_after);
        previous.unused_elsewhere_until = previous.unused_elsewhere_until.min(pause_end);
        Some(previous)
    }

    /// Rewrites the cluster's record when its content is outdated or a newer witness is due.
    /// `all_recorded` says that every live pod has its leases.
    pub fn update(
        &mut self,
        pool: &PoolState,
        seen: &Observations,
        all_recorded: bool,
        renewal_due: bool,
    ) -> Option<Write> {
        seen.ledger.issued()?;
        let stored = &seen.ledger.clusters().get(seen.cluster)?.value;
        let recovery = match stored.recovery {
            Some(recovery) if recovery.resumed => self.wait(recovery, seen).map(|_| recovery),
            Some(recovery) => {
                Some(Recovery { resumed: all_recorded && pause_is_over(recovery, pool, seen), ..recovery })
            }
            None => None,
        };
        let mut record = cluster_record(&stored.store_id, stored.sequence, recovery, seen);
        record.needs_spares = self.needs_spares && seen.ledger.clusters().len() > 1;
        let was_serving_at = stored.pool.as_ref().and_then(|published| published.serving_at);
        let serving_at = was_serving_at.filter(|_| !renewal_due).unwrap_or(seen.now);
        record.pool = Some(published_pool(pool.allows_grants().then_some(serving_at), seen));
        let witness_due = seen.ledger.holder_changes() != self.holder_changes_witnessed
            && seen.now >= self.written_at.saturating_add(WITNESS_INTERVAL);
        if record == *stored && !witness_due && !renewal_due {
            return None;
        }
        self.holder_changes_witnessed = seen.ledger.holder_changes();
        self.written_at = seen.now;
        if let Some(details) = self.witness.as_mut().and_then(|witness| witness.details.as_mut()) {
            details.at_risk = match (details.at_risk.take(), recovery) {
                (_, None) => all_recorded.then(|| at_risk::assess(seen)),
                (Some(before), Some(Recovery { resumed: true, .. })) => Some(at_risk::add_to(before, seen)),
                (before, Some(_)) => before,
            };
        }
        record.sequence = Some(stored.sequence.unwrap_or(0).saturating_add(1));
        let request = Request::Register { cluster: seen.cluster.clone(), record, issued: 0 };
        let has_recovered = stored.recovery.is_some() && recovery.is_none();
        Some(if has_recovered { Write::for_pool(request, Event::Recovered) } else { Write::quiet(request) })
    }

    /// What must still happen before no forgotten pod can be running.
    fn wait(&self, recovery: Recovery, seen: &Observations) -> Option<NodeWait> {
        let since = recovery.distrusts_until.max(self.last_unrecorded_exit + seen.config.reuse_delay);
        let mut forgotten = GonePod {
            gone_at: since.clamp(0, Millis::MAX / 2),
            grace_seconds: recovery.grace_seconds,
            ..GonePod::default()
        };
        if let Some(at_risk) = self.at_risk() {
            forgotten.node_alive_at = at_risk.node_alive_at;
            forgotten.grace_seconds = grace_period(at_risk.grace_seconds).max(self.unrecorded_grace);
        }
        forgotten.waits_for(seen)
    }

    /// What the ids from before a loss wait for, while any cluster recovers.
    pub fn explain_caution(&self, seen: &Observations) -> Option<String> {
        let waits_for = seen.ledger.clusters().iter().find_map(|(cluster, record)| {
            let recovery = record.value.recovery?;
            let own_wait = if cluster == seen.cluster { self.wait(recovery, seen) } else { None };
            Some(own_wait.map_or_else(|| format!("cluster {cluster} to recover"), |wait| wait.to_string()))
        })?;
        Some(format!("Ids from before ZooKeeper lost history are not reused yet; they wait for {waits_for}."))
    }
}

fn pause_is_over(recovery: Recovery, pool: &PoolState, seen: &Observations) -> bool {
    let PoolState::Paused { until } = pool else { return false };
    if seen.now < *until {
        return false;
    }
    // A deposed replica's patch from before the loss fails once the pod has been written to.
    let paused = pool.pod_condition(&seen.config.name);
    let mut older = seen.pods.waiting().filter(|cached| cached.pod.created <= recovery.distrusts_until);
    older.all(|cached| cached.pod.condition == paused)
}

fn new_store_id(random: &mut fastrand::Rng) -> String {
    format!("{:016x}", random.u64(..))
}

fn cluster_record(
    store_id: &str,
    sequence: Option<i64>,
    recovery: Option<Recovery>,
    seen: &Observations,
) -> ClusterRecord {
    ClusterRecord {
        store_id: store_id.to_owned(),
        sequence,
        machine_bits: seen.config.machine_bits,
        reserved: seen.config.reserved.clone(),
        needs_spares: false,
        recovery,
        pool: Some(published_pool(None, seen)),
    }
}

fn published_pool(serving_at: Option<Millis>, seen: &Observations) -> PublishedPool {
    PublishedPool {
        name: seen.config.name.clone(),
        expire_after: seen.config.expire_after,
        reuse_delay: seen.config.reuse_delay,
        reclaim_expired: seen.config.reclaim_expired,
        env: seen.config.env.clone(),
        serving_at,
    }
}
