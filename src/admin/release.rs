//! Frees ids whose holders only a person can know to have stopped.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Admin;
use super::election::Candidates;
use super::leases::LeaseRow;
use crate::lease::{Holder, HolderKind};
use crate::model::lease_state::LeaseState;
use crate::model::observations::Observations;
use crate::model::release::Proof;
use crate::model::request::Request;
use crate::zk::Session;

/// A renewal between the look and the write voids the write, so a few attempts may be needed.
const ATTEMPTS: usize = 5;

/// What to free.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// One id in quarantine, or of a CosId client that has stopped renewing.
    Id(u32),
    /// Every id in quarantine whose pod was on this node.
    Node(String),
    /// Every id of a retired cluster, and its place among the pool's clusters.
    Cluster(String),
}

/// What a release will do, or has done.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The pool's name.
    pub pool: String,
    /// What was asked for.
    pub target: Target,
    /// The leases that end.
    pub leases: Vec<LeaseRow>,
    /// Stands for these very leases.
    pub token: String,
    /// Whether it has been carried out.
    pub released: bool,
}

/// The leases that `target` means, unless anything speaks against freeing them.
fn choose<'a>(seen: &Observations<'a>, target: &Target) -> Result<Vec<Holder<'a>>> {
    let is_retired = |name: &str| matches!(target, Target::Cluster(cluster) if cluster == name);
    for (cluster, record) in seen.ledger.clusters().iter().filter(|(name, _)| !is_retired(name)) {
        ensure!(
            record.value.recovery.is_none(),
            "cluster {cluster} is recovering pool {0} from lost history, so the id may have a holder that nothing \
             remembers; `kubectl describe midns {0}` says what the recovery waits for",
            seen.config.name
        );
    }
    match target {
        Target::Id(id) => choose_id(seen, *id),
        Target::Node(node) => choose_node(seen, node),
        Target::Cluster(cluster) => choose_cluster(seen, cluster),
    }
}

fn choose_id<'a>(seen: &Observations<'a>, id: u32) -> Result<Vec<Holder<'a>>> {
    let pool = &seen.config.name;
    let holders: Vec<_> = seen.ledger.holders_of(id).collect();
    let holds =
        |uid: &str| holders.iter().any(|holder| holder.record().is_some_and(|record| record.uid == uid));
    if let Some(pod) = seen.live_pods().find(|pod| pod.ids.contains(&id) || holds(&pod.uid)) {
        bail!(
            "id {id} belongs to pod {}/{}, which is alive; delete the pod to free it",
            pod.namespace,
            pod.name
        );
    }
    ensure!(
        !seen.reads.spares.is_listed(id),
        "id {id} is on the spare list of pool {pool}; lower the pool's spec.spare to give it back"
    );
    ensure!(!holders.is_empty(), "nobody holds id {id} of pool {pool}; see `machineid leases {pool}`");
    for holder in &holders {
        match (holder.kind, LeaseState::of(holder, seen)) {
            (HolderKind::Pod(record), _) if *record.cluster != **seen.cluster => bail!(
                "id {id} belongs to pod {} of cluster {}; release it there, or use --cluster if that cluster is retired",
                record.pod_name(),
                record.cluster
            ),
            (HolderKind::Pod(record), LeaseState::Quarantined { .. }) if record.end.is_some() => {}
            (HolderKind::Pod(record), LeaseState::Kept { .. }) => {
                bail!("id {id} is kept for {}; scale its StatefulSet down to free it", record.pod_name())
            }
            (HolderKind::Pod(record), _) => bail!(
                "id {id} of pod {} is not in quarantine; an active replica ends its lease by itself",
                record.pod_name()
            ),
            (HolderKind::Process(..), LeaseState::Silent { .. }) => {}
            (HolderKind::Process(_, process), _) => bail!(
                "id {id} belongs to {} on {}, which renewed it within expireAfter; stop that first",
                process.name(),
                process.host.name
            ),
            (HolderKind::CosIdClient, LeaseState::Lapsed) => {}
            (HolderKind::CosIdClient, _) => bail!(
                "id {id} belongs to the CosId client {}, which renewed it within expireAfter; stop that first",
                holder.instance
            ),
            (HolderKind::Spare { cluster }, _) => {
                bail!(
                    "id {id} is a spare id of cluster {cluster}; lower the pool's spec.spare there to give it back"
                )
            }
            (HolderKind::Reservation, _) => {
                bail!("id {id} is reserved; take it out of the pool's spec.reserved")
            }
            (HolderKind::Unknown, _) => {
                bail!("the holder of id {id} is unknown; see `machineid check {pool}`")
            }
        }
    }
    Ok(holders)
}

fn choose_node<'a>(seen: &Observations<'a>, node: &str) -> Result<Vec<Holder<'a>>> {
    let pool = &seen.config.name;
    let mut nodes = BTreeSet::new();
    let mut chosen = Vec::new();
    for holder in seen.own_holders() {
        let Some(record) = holder.record().filter(|record| record.end.is_some()) else { continue };
        let is_quarantined = matches!(LeaseState::of(&holder, seen), LeaseState::Quarantined { .. });
        let Some(on) = record.node.as_deref().filter(|_| is_quarantined) else { continue };
        nodes.insert(on);
        // Another holder of the id is no business of this node's.
        if on == node
            && !seen.reads.spares.is_listed(holder.id)
            && seen.pods.users_of(holder.id).next().is_none()
        {
            chosen.push(holder);
        }
    }
    ensure!(
        !chosen.is_empty(),
        "no quarantined id of pool {pool} waits for node {node}, only for {nodes:?}; a pod that the API server \
         still shows keeps its id until the pod or its Node is deleted"
    );
    Ok(chosen)
}

fn choose_cluster<'a>(seen: &Observations<'a>, cluster: &str) -> Result<Vec<Holder<'a>>> {
    let pool = &seen.config.name;
    let ledger = seen.ledger;
    ensure!(cluster != &**seen.cluster, "{cluster} is this cluster; its operator releases its ids");
    let holders: Vec<_> = ledger
        .holders()
        .filter(|holder| holder.record_in(cluster).is_some() || holder.is_spare_of(cluster))
        .collect();
    let registered = ledger.clusters().get(cluster).map(|record| record.mtime);
    let Some(last_write) = holders.iter().map(Holder::renewed_at).chain(registered).max() else {
        let with_leases = ledger.holders().filter_map(|holder| Some(holder.record()?.cluster.as_str()));
        let mut others: BTreeSet<_> =
            ledger.clusters().keys().map(AsRef::as_ref).chain(with_leases).collect();
        others.remove(&**seen.cluster);
        bail!("cluster {cluster:?} does not draw from pool {pool}; the other clusters are {others:?}");
    };
    ensure!(
        last_write <= seen.now - seen.config.expire_after,
        "cluster {cluster} wrote to pool {pool} within expireAfter; shut it down, and wait that long"
    );
    Ok(holders)
}

/// Equal for the same holders of the same ids, however often they were renewed.
fn token(target: &Target, holders: &[Holder]) -> String {
    let mut hasher = DefaultHasher::new();
    target.hash(&mut hasher);
    for holder in holders {
        holder.id.hash(&mut hasher);
        holder.instance.hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

impl Admin {
    pub(super) async fn release(
        &self,
        session: &Session,
        pool: &str,
        target: &Target,
        confirmed: Option<&str>,
    ) -> Result<Plan> {
        let pool = self.pool(pool).await?;
        for _ in 0..ATTEMPTS {
            let (snapshot, mut store) = self.snapshot(session, &pool).await?;
            let seen = snapshot.observe();
            let holders = choose(&seen, target)?;
            if let Target::Cluster(cluster) = target {
                let replicas = Candidates::read(session, cluster).await?.names().join(", ");
                ensure!(
                    replicas.is_empty(),
                    "cluster {cluster} still runs the operator ({replicas}); shut it down"
                );
            }
            let plan = Plan {
                pool: seen.config.name.clone(),
                target: target.clone(),
                leases: holders.iter().map(|holder| LeaseRow::of(holder, &seen)).collect(),
                token: token(target, &holders),
                released: confirmed.is_some(),
            };
            let Some(confirmed) = confirmed else { return Ok(plan) };
            ensure!(
                confirmed == plan.token,
                "the leases have changed since they were shown; run the command again"
            );

            let proofs = holders.iter().map(|holder| Proof::confirmed_by_admin(holder, seen.now));
            let requests: Vec<_> = proofs.map(Request::Release).collect();
            if store.apply(&requests, seen.now).await?.iter().all(Option::is_some) {
                if let Target::Cluster(cluster) = target {
                    store
                        .apply(&[Request::Unregister { cluster: cluster.as_str().into() }], seen.now)
                        .await?;
                }
                return Ok(plan);
            }
        }
        bail!("the leases kept changing; run the command again")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::{ClusterRecord, Dir, HolderRecord, PodEnd};
    use crate::model::fixture::*;
    use crate::model::observations::Snapshot;
    use crate::model::pod::Liveness;

    fn held(end: Option<PodEnd>) -> Snapshot {
        pool().held(7, record("a", end))
    }

    fn there(name: &str, end: Option<PodEnd>) -> HolderRecord {
        HolderRecord { cluster: "there".into(), ..record(name, end) }
    }

    fn chosen(snapshot: &Snapshot, target: &Target) -> Vec<u32> {
        choose(&snapshot.observe(), target).unwrap().iter().map(|holder| holder.id).collect()
    }

    #[track_caller]
    fn assert_refused(snapshot: &Snapshot, target: &Target, cause: &str) {
        let error = choose(&snapshot.observe(), target).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn an_id_is_freed_only_without_a_sign_of_life() {
        let client = |stamp| pool().lease("client", 7, stamp);
        let collected = held(unproven(1)).pod(ended("a", 7, Liveness::Unproven));
        for snapshot in [held(unproven(1)), collected, client(LONG_AGO)] {
            assert_eq!(chosen(&snapshot, &Target::Id(7)), [7]);
        }
        for (snapshot, cause) in [
            (pool(), "nobody holds"),
            (held(unproven(1)).pod(running("a", &[])), "shop/a, which is alive"),
            (held(unproven(1)).pod(running("b", &[7])), "shop/b, which is alive"),
            (held(None), "not in quarantine"),
            (held(Some(PodEnd::Stopped { at: NOW })), "not in quarantine"),
            (pool().held(7, there("a", unproven(1))), "cluster there"),
            (held(unproven(1)).lease("client", 7, NOW), "CosId client"),
            (held(unproven(1)).cluster("there", recovering(), 0), "recovering"),
            (client(LONG_AGO + 1), "CosId client"),
            (pool().znode(Dir::Held.key("client"), "7|1", NOW), "CosId client"),
            (client(LONG_AGO).znode(Dir::Holders.key("client"), "{", 0), "unknown"),
            (pool().lease("machineid-reserved-7", 7, LONG_AGO), "reserved"),
        ] {
            assert_refused(&snapshot, &Target::Id(7), cause);
        }
    }

    #[test]
    fn a_cluster_is_freed_only_when_it_is_another_and_silent() {
        let retired = || held(None).held_at(8, there("b", None), LONG_AGO);
        let target = Target::Cluster("there".into());
        assert_eq!(chosen(&retired().cluster("there", recovering(), LONG_AGO), &target), [8]);
        assert_refused(&retired().held_at(8, there("b", None), NOW), &target, "within expireAfter");
        assert_refused(
            &retired().cluster("there", ClusterRecord::default(), NOW),
            &target,
            "within expireAfter",
        );
        assert_refused(&retired(), &Target::Cluster("here".into()), "is this cluster");
        assert_refused(&retired(), &Target::Cluster("../x".into()), r#"are {"there"}"#);
    }

    #[test]
    fn a_token_survives_renewal_but_not_a_new_holder() {
        let of =
            |snapshot: Snapshot| token(&Target::Id(7), &choose(&snapshot.observe(), &Target::Id(7)).unwrap());
        assert_eq!(of(held(unproven(1))), of(pool().held_at(7, record("a", unproven(1)), NOW + 1)));
        assert_ne!(of(held(unproven(1))), of(pool().held(7, record("b", unproven(1)))));
    }
}
