//! Noticing that ZooKeeper has lost history, and recovering from it.
//!
//! The pool's status keeps a witness of this cluster's record in ZooKeeper. If the record is
//! missing or older, then pods may run with ids that ZooKeeper believes free. Those that the API
//! server shows are recorded again during a pause. Those that it does not show, such as pods whose
//! quarantine was lost, are waited out: until every node has been healthy for a quarantine, only
//! ids that were never handed out, or were released since, are used.

use super::observations::Observations;
use super::pool_state::PoolState;
use super::release::{NodeWait, quarantine_wait};
use super::request::Request;
use super::write::{Event, Write};
use crate::api::Witness;
use crate::clock::Millis;
use crate::lease::{ClusterRecord, Recovery, Stored};

/// The least time between two witnesses.
const WITNESS_INTERVAL: Millis = 400;

/// This cluster's record in a pool, the witness of it, and the recovery when the two disagree.
pub struct Registration {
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
}

impl Registration {
    /// Starts from the witness in the pool's status.
    pub fn new(witness: Option<Witness>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            stored_id: witness.as_ref().map(|witness| witness.store_id.clone()),
            witness,
            next_id: new_store_id(&mut random),
            random,
            holder_changes_witnessed: 0,
            written_at: Millis::MIN,
            last_unrecorded_exit: 0,
        }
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
    pub fn note_unrecorded_exit(&mut self, now: Millis) {
        self.last_unrecorded_exit = now;
    }

    /// Checks the ledger against the witness. If it cannot be believed, returns the write that must
    /// come before all else.
    pub fn check(&mut self, seen: &Observations) -> Option<Write> {
        let issued = self.witness.as_ref().map_or(0, |witness| witness.issued);
        let grace_seconds = self.witness.as_ref().map_or(0, |witness| witness.grace_seconds);
        if let Some(record) =
            seen.ledger.clusters().get(seen.cluster).filter(|record| self.believes(record, seen))
        {
            if record.value.store_id == self.next_id {
                self.next_id = new_store_id(&mut self.random);
            }
            self.witness = Some(Witness {
                store_id: record.value.store_id.clone(),
                zxid: format!("{:#x}", record.mzxid),
                issued: issued.max(seen.ledger.issued().unwrap_or(0).into()),
                grace_seconds,
            });
            return None;
        }
        let recovery = self.witness.is_some().then(|| Recovery {
            since: seen.now,
            distrusts_until: seen.now + seen.config.reuse_delay,
            grace_seconds: grace_seconds.clamp(0, u32::MAX.into()) as u32,
            resumed: false,
        });
        let request = Request::Register {
            cluster: seen.cluster.clone(),
            record: cluster_record(&self.next_id, recovery, seen),
            issued: issued.clamp(0, 1 << 31) as u32,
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
        let zxid = u64::from_str_radix(witness.zxid.trim_start_matches("0x"), 16);
        record.value.store_id == witness.store_id
            && zxid.is_ok_and(|zxid| record.mzxid as u64 >= zxid)
            && seen.ledger.issued().is_none_or(|issued| i64::from(issued) >= witness.issued)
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
        let record = cluster_record(&stored.store_id, recovery, seen);
        let witness_due = seen.ledger.holder_changes() != self.holder_changes_witnessed
            && seen.now >= self.written_at.saturating_add(WITNESS_INTERVAL);
        if record == *stored && !witness_due && !renewal_due {
            return None;
        }
        self.holder_changes_witnessed = seen.ledger.holder_changes();
        self.written_at = seen.now;
        let request = Request::Register { cluster: seen.cluster.clone(), record, issued: 0 };
        let has_recovered = stored.recovery.is_some() && recovery.is_none();
        Some(if has_recovered { Write::for_pool(request, Event::Recovered) } else { Write::quiet(request) })
    }

    /// What must still happen before no forgotten pod can be running.
    fn wait(&self, recovery: Recovery, seen: &Observations) -> Option<NodeWait> {
        let since = recovery.distrusts_until.max(self.last_unrecorded_exit + seen.config.reuse_delay);
        quarantine_wait(None, since, recovery.grace_seconds, seen)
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

fn cluster_record(store_id: &str, recovery: Option<Recovery>, seen: &Observations) -> ClusterRecord {
    ClusterRecord {
        store_id: store_id.to_owned(),
        machine_bits: seen.config.machine_bits,
        reserved: seen.config.reserved.clone(),
        recovery,
    }
}
