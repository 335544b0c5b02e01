//! What `machineid exec` decides: when it may take ids, and whether they are still its own.
//!
//! It has no witness, so it cannot notice lost history itself. It takes ids only while an operator
//! has lately found the znodes sound.

use super::allocation::{self, Sources};
use super::config::PoolConfig;
use super::request::{Request, Restore};
use crate::api::{IdContent, names};
use crate::clock::Millis;
use crate::lease::{Holder, HolderKind, HolderRecord, Instance, Lease, Ledger, PublishedPool};
use crate::text::{duration, timestamp};

/// Why a process may not take ids now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Wait {
    #[error("no operator has published the pool")]
    Unpublished,
    #[error("ZooKeeper has lost history, and cluster {cluster} has paused the pool")]
    Paused { cluster: String },
    #[error("the pool is not Ready; see `machineid status`")]
    NotServing,
    #[error("no operator has checked the pool since {}; see `machineid status`", timestamp(*since))]
    Unattended { since: Millis },
    #[error("too few ids are free; see `machineid leases`")]
    Exhausted,
    #[error("ids from before ZooKeeper lost history are not reused yet, and too few others are free")]
    Cautious,
    #[error("it has only {ids} ids that are not reserved; lower --count")]
    TooSmall { ids: u64 },
    #[error("the ids that it took are no longer its own")]
    Overtaken,
}

/// The pool's config, if a process may take ids. Where clusters differ, the stricter value counts.
pub fn may_claim(ledger: &Ledger, now: Millis) -> Result<PoolConfig, Wait> {
    for (cluster, record) in ledger.clusters() {
        if record.value.recovery.is_some_and(|recovery| !recovery.resumed) {
            return Err(Wait::Paused { cluster: cluster.to_string() });
        }
    }
    let records = || ledger.clusters().values().map(|record| &record.value);
    let published: Vec<&PublishedPool> = records().filter_map(|record| record.pool.as_ref()).collect();
    let newest = published.iter().max_by_key(|pool| pool.serving_at).ok_or(Wait::Unpublished)?;
    let serving_at = newest.serving_at.ok_or(Wait::NotServing)?;
    // An older record may be a backup's, in which the ids of running pods are free.
    if serving_at <= now.saturating_sub(newest.expire_after) {
        return Err(Wait::Unattended { since: serving_at });
    }
    let span = |millis: Option<Millis>| millis.unwrap_or(0).clamp(0, Millis::MAX / 16);
    let expire_after = span(published.iter().map(|pool| pool.expire_after).min());
    Ok(PoolConfig {
        name: newest.name.clone(),
        machine_bits: records().map(|record| record.machine_bits).fold(31, u8::min),
        expire_after,
        reuse_delay: span(published.iter().map(|pool| pool.reuse_delay).max()),
        reclaim_expired: published
            .iter()
            .all(|pool| pool.reclaim_expired && pool.expire_after == expire_after),
        env: newest.env.clone(),
        ..PoolConfig::default()
    })
}

/// Where a process's ids may come from: as a pod's, but never from an earlier attempt.
pub fn sources(config: &PoolConfig, now: Millis) -> Sources {
    Sources { own: false, ..Sources::of(config, now) }
}

/// Why a claim that was allowed found too few ids.
pub fn shortage(ledger: &Ledger, config: &PoolConfig, count: u32) -> Wait {
    let ids = allocation::unreserved(ledger, config.max_id());
    if ids < count.into() {
        return Wait::TooSmall { ids };
    }
    if allocation::distrusted_until(ledger).is_some() { Wait::Cautious } else { Wait::Exhausted }
}

/// The ids that a process runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    leases: Vec<Lease>,
    record: HolderRecord,
    config: PoolConfig,
}

/// A process has to stop, because its id has gone to another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("id {id} now belongs to the lease {rival}")]
pub struct Lost {
    /// The id.
    pub id: u32,
    /// The other lease's name.
    pub rival: String,
}

impl Holding {
    /// Whether a process may start with `leases`. They and the clusters' records must just have been read.
    pub fn of_leases(
        mut leases: Vec<Lease>,
        record: HolderRecord,
        ledger: &Ledger,
        now: Millis,
    ) -> Result<Self, Wait> {
        let config = may_claim(ledger, now)?;
        let is_own = |lease: &Lease| {
            ledger.holder(lease.instance.name()).is_some_and(|holder| holder.id == lease.id)
                && !ledger.is_contested(lease.id)
        };
        if !leases.iter().all(is_own) {
            return Err(Wait::Overtaken);
        }
        leases.sort_unstable_by_key(|lease| lease.id);
        Ok(Self { leases, record, config })
    }

    /// The ids, in order.
    pub fn ids(&self) -> Vec<u32> {
        self.leases.iter().map(|lease| lease.id).collect()
    }

    /// From when the ids are the process's.
    pub fn not_before(&self) -> Millis {
        self.leases.iter().map(|lease| lease.watermark).max().unwrap_or(0)
    }

    /// The span after a renewal within which the process must have stopped, if it promised that.
    pub fn expire_after(&self) -> Option<Millis> {
        self.record.process.as_ref()?.expire_after
    }

    /// The time between renewals.
    pub fn renew_interval(&self) -> Millis {
        self.config.renew_interval()
    }

    /// The variables that a pod's container would get.
    pub fn variables(&self) -> Vec<(String, String)> {
        let ids = self.ids();
        let built_in = [(names::ID_VARIABLE, IdContent::First), (names::IDS_VARIABLE, IdContent::All)];
        let of_pool = self.config.env.iter().map(|variable| (variable.name.as_str(), variable.content()));
        let values = built_in.into_iter().chain(of_pool);
        values
            .filter_map(|(name, content)| Some((name.to_owned(), content.of(&ids)?)))
            .chain([(names::NOT_BEFORE_VARIABLE.to_owned(), self.not_before().to_string())])
            .collect()
    }

    /// For each id, the request that renews its lease or records it again.
    ///
    /// As among pods, the holder that has the lease keeps the id, and the one that has none gives way.
    pub fn renewals(&self, ledger: &Ledger) -> Result<Vec<Request>, Lost> {
        self.leases.iter().map(|lease| self.renewal(&lease.instance, lease.id, ledger)).collect()
    }

    fn renewal(&self, instance: &Instance, id: u32, ledger: &Ledger) -> Result<Request, Lost> {
        let (own, rivals): (Vec<Holder>, Vec<Holder>) =
            ledger.holders_of(id).partition(|holder| holder.instance == instance.name());
        if let Some(own) = own.first().filter(|_| !ledger.released().contains_key(&id)) {
            let record = own.process().is_none().then(|| self.record.clone());
            let lease = Lease { instance: instance.clone(), ..own.lease() };
            return Ok(Request::Renew { lease, record });
        }
        let (earlier, later): (Vec<Holder>, Vec<Holder>) =
            rivals.into_iter().partition(|rival| self.displaces(rival));
        if let Some(rival) = later.first().filter(|_| own.is_empty()) {
            return Err(Lost { id, rival: rival.instance.to_string() });
        }
        Ok(Request::Restore(Restore {
            instance: instance.clone(),
            id,
            record: Some(self.record.clone()),
            displace: earlier.iter().map(Holder::lease).collect(),
            beside: later.iter().map(|rival| rival.instance.clone()).collect(),
        }))
    }

    /// Whether a lease only stands in for a holder, or ended before this one and came back with a backup.
    fn displaces(&self, rival: &Holder) -> bool {
        let record = rival.record().or(rival.process().map(|(record, _)| record));
        let since = record.and_then(|record| record.since).unwrap_or(rival.stamp);
        rival.kind == HolderKind::Reservation || since < self.not_before()
    }

    /// The leases on these ids that the ledger shows as this process's.
    pub fn on_record(&self, ledger: &Ledger) -> Vec<Lease> {
        let holders = self.leases.iter().filter_map(|lease| ledger.holder(lease.instance.name()));
        holders.map(|holder| holder.lease()).collect()
    }
}

/// Whether a process has not renewed its lease for so long that it is cut off or gone.
pub fn is_silent(holder: &Holder, config: &PoolConfig, now: Millis) -> bool {
    let promised = holder.process().and_then(|(_, process)| process.expire_after);
    let span = promised.unwrap_or(config.expire_after).saturating_add(config.reuse_delay);
    holder.renewed_at() <= now.saturating_sub(span)
}

/// What a silent process's id waits for. It completes the sentence "The id waits for …".
pub fn waits_for(holder: &Holder) -> Option<String> {
    let (_, process) = holder.process()?;
    Some(match process.expire_after {
        Some(span) => format!("an active replica to free it; it expired after {}", duration(span)),
        None => format!("the next exec on {}, or `machineid release`", process.host.name),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{ClusterRecord, Dir, Key, ProcessRecord, Recovery};
    use crate::model::fixture::*;
    use crate::model::observations::Snapshot;

    fn cluster(serving_at: Option<Millis>) -> ClusterRecord {
        let pool = PublishedPool { expire_after: EXPIRE_AFTER, serving_at, ..PublishedPool::default() };
        ClusterRecord { machine_bits: 4, pool: Some(pool), ..ClusterRecord::default() }
    }

    #[test]
    fn ids_are_taken_only_while_an_operator_vouches_for_the_znodes() {
        let verdict = |snapshot: Snapshot| may_claim(&snapshot.ledger, NOW).map(|config| config.machine_bits);
        let with = |serving_at| pool().cluster("here", cluster(serving_at), NOW);
        let old = NOW - EXPIRE_AFTER;
        let paused = ClusterRecord { recovery: Some(Recovery::default()), ..cluster(None) };
        let narrower = ClusterRecord { machine_bits: 3, ..ClusterRecord::default() };
        assert_eq!(verdict(with(Some(old + 1))), Ok(4));
        assert_eq!(verdict(with(Some(NOW)).cluster("there", narrower, 0)), Ok(3));
        assert_eq!(verdict(pool()), Err(Wait::Unpublished));
        assert_eq!(verdict(with(None)), Err(Wait::NotServing));
        assert_eq!(verdict(with(Some(old))), Err(Wait::Unattended { since: old }));
        assert_eq!(
            verdict(with(Some(NOW)).cluster("there", paused, 0)),
            Err(Wait::Paused { cluster: "there".into() })
        );
    }

    #[test]
    fn a_lost_lease_is_recorded_again_unless_the_id_has_a_later_holder() {
        const START: Millis = NOW - 100;
        let instance = Instance::new("own", true).unwrap();
        let holding = Holding {
            leases: vec![Lease { instance, id: 7, watermark: START, stamp: START }],
            record: ProcessRecord::default().holder_record(START),
            config: pool().config,
        };
        let verdict = |snapshot: Snapshot| match holding.renewals(&snapshot.ledger).as_deref() {
            Ok([Request::Renew { .. }]) => "renew".into(),
            Ok([Request::Restore(restore)]) => format!("displace {}", restore.displace.len()),
            other => format!("stop: {}", other.unwrap_err().id),
        };
        let pod_since = |since| pool().held(7, HolderRecord { since: Some(since), ..record("a", None) });
        for (snapshot, expected) in [
            (pool().lease("own", 7, START), "renew"),
            (pod_since(NOW).lease("own", 7, START), "renew"),
            (pool(), "displace 0"),
            (pool().znode(Key::released(7), "7|1", 1), "displace 0"),
            (pod_since(START - 1), "displace 1"),
            (pool().lease("client", 7, START - 1), "displace 1"),
            (pod_since(START + 1), "stop: 7"),
            (pool().lease("client", 7, NOW), "stop: 7"),
            (pool().lease("x", 7, NOW).znode(Dir::Holders.key("x"), "{", 0), "stop: 7"),
        ] {
            assert_eq!(verdict(snapshot), expected);
        }
    }
}
