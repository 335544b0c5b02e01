//! Frees ids whose holders only a person can know to have stopped.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Admin;
use super::election::Candidates;
use super::facts::{Facts, renewed};
use super::leases::{Entry, Kind, State};
use crate::lease::{Holding, Request};
use crate::zk::Session;

/// A renewal between the look and the write voids the write, so a few attempts may be needed.
const ATTEMPTS: usize = 5;

/// What to free.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// One id in quarantine, or of a CosId client that has stopped renewing.
    Id(u32),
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
    pub leases: Vec<Entry>,
    /// Stands for these very leases.
    pub token: String,
    /// Whether it has been carried out.
    pub released: bool,
}

/// The leases that `target` means, unless anything speaks against freeing them.
fn choose<'a>(facts: &'a Facts, target: &Target) -> Result<Vec<Holding<'a>>> {
    let retired = |name: &str| matches!(target, Target::Cluster(cluster) if cluster == name);
    for (cluster, member) in facts.ledger.members().iter().filter(|(name, _)| !retired(name)) {
        ensure!(
            member.value.recovery.is_none(),
            "cluster {cluster} is recovering pool {0} from lost history, so the id may have a holder that nothing \
             remembers; `kubectl describe midns {0}` says what the recovery waits for",
            facts.pool
        );
    }
    match target {
        Target::Id(id) => choose_id(facts, *id),
        Target::Cluster(cluster) => choose_cluster(facts, cluster),
    }
}

fn choose_id(facts: &Facts, id: u32) -> Result<Vec<Holding<'_>>> {
    let pool = &facts.pool;
    let holders: Vec<_> = facts.ledger.holders(id).collect();
    let holds = |uid: &str| holders.iter().any(|holding| holding.note.is_some_and(|note| note.uid == uid));
    if let Some(pod) = facts.live_pods().find(|pod| pod.ids.contains(&id) || holds(&pod.uid)) {
        bail!(
            "id {id} belongs to pod {}/{}, which is alive; delete the pod to free it",
            pod.namespace,
            pod.name
        );
    }
    ensure!(!holders.is_empty(), "nobody holds id {id} of pool {pool}; see `machineid leases {pool}`");
    for holding in &holders {
        let Entry { kind, state, holder, cluster, .. } = Entry::of(holding, facts);
        let (holder, cluster) = (holder.unwrap_or_default(), cluster.unwrap_or_default());
        match (kind, state) {
            (Some(Kind::Pod), State::Quarantined) | (_, State::Lapsed) => {}
            (Some(Kind::OtherCluster), _) => bail!(
                "id {id} belongs to pod {holder} of cluster {cluster}; release it there, \
                 or use --cluster if that cluster is retired"
            ),
            (Some(Kind::CosId), _) => bail!(
                "id {id} belongs to the CosId client {holder}, which renewed it within expireAfter; stop that first"
            ),
            (_, State::Reserved) => bail!("id {id} is reserved; take it out of the pool's spec.reserved"),
            (_, State::Malformed) => bail!("the holder of id {id} is unknown; see `machineid check {pool}`"),
            (_, State::Kept) => bail!("id {id} is kept for {holder}; scale its StatefulSet down to free it"),
            _ => bail!(
                "id {id} of pod {holder} is not in quarantine; an active replica ends its lease by itself"
            ),
        }
    }
    Ok(holders)
}

fn choose_cluster<'a>(facts: &'a Facts, cluster: &str) -> Result<Vec<Holding<'a>>> {
    let (pool, ledger) = (&facts.pool, &facts.ledger);
    ensure!(cluster != facts.cluster, "{cluster} is this cluster; its operator releases its ids");
    let leases: Vec<_> =
        ledger.held().filter(|holding| holding.note.is_some_and(|note| note.cluster == cluster)).collect();
    let enrolled = ledger.members().get(cluster).map(|member| member.mtime);
    let Some(last_sign) = leases.iter().map(renewed).chain(enrolled).max() else {
        let noted = ledger.held().filter_map(|holding| Some(holding.note?.cluster.as_str()));
        let mut others: BTreeSet<_> = ledger.members().keys().map(AsRef::as_ref).chain(noted).collect();
        others.remove(facts.cluster.as_str());
        bail!("cluster {cluster:?} does not draw from pool {pool}; the other clusters are {others:?}");
    };
    ensure!(
        !facts.is_recent(last_sign),
        "cluster {cluster} wrote to pool {pool} within expireAfter; shut it down, and wait that long"
    );
    Ok(leases)
}

/// Equal for the same holders of the same ids, however often they were renewed.
fn token(target: &Target, leases: &[Holding]) -> String {
    let mut hasher = DefaultHasher::new();
    target.hash(&mut hasher);
    for holding in leases {
        (holding.id, holding.instance, holding.note.map(|note| &note.uid)).hash(&mut hasher);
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
            let (facts, mut store) = self.gather(session, &pool).await?;
            let leases = choose(&facts, target)?;
            if let Target::Cluster(cluster) = target {
                let replicas = Candidates::read(session, cluster).await?.names().join(", ");
                ensure!(
                    replicas.is_empty(),
                    "cluster {cluster} still runs the operator ({replicas}); shut it down"
                );
            }
            let plan = Plan {
                pool: facts.pool.clone(),
                target: target.clone(),
                leases: leases.iter().map(|holding| Entry::of(holding, &facts)).collect(),
                token: token(target, &leases),
                released: confirmed.is_some(),
            };
            let Some(confirmed) = confirmed else { return Ok(plan) };
            ensure!(
                confirmed == plan.token,
                "the leases have changed since they were shown; run the command again"
            );

            // The holder may have run until now, so the next one waits out the reuse delay from here.
            let release = |holding: &Holding| Request::Release {
                lease: holding.lease(),
                watermark: facts.now,
                keep: false,
            };
            let requests: Vec<_> = leases.iter().map(release).collect();
            if store.apply(&requests, facts.now).await?.iter().all(Option::is_some) {
                if let Target::Cluster(cluster) = target {
                    store.apply(&[Request::Dismiss { cluster: cluster.as_str().into() }], facts.now).await?;
                }
                return Ok(plan);
            }
        }
        bail!("the leases kept changing; run the command again")
    }
}

#[cfg(test)]
mod tests {
    use super::super::facts::example::*;
    use super::*;
    use crate::lease::{Dir, End, Member, Recovery};

    fn held(end: Option<End>) -> Facts {
        Facts::example().lease("a", 7, NOW).note("a", "here", end)
    }

    fn recovering() -> Member {
        let recovery = Recovery { since: 0, distrusts_until: 0, grace_seconds: 0, resumed: false };
        Member { recovery: Some(recovery), ..Member::default() }
    }

    #[track_caller]
    fn assert_refused(facts: &Facts, target: &Target, cause: &str) {
        let error = choose(facts, target).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn an_id_is_freed_only_without_a_sign_of_life() {
        let client = |stamp| Facts::example().lease("client", 7, stamp);
        for facts in [held(unproven()), held(unproven()).pod("a", &[7], false), client(LONG_AGO)] {
            assert_eq!(choose(&facts, &Target::Id(7)).unwrap().len(), 1);
        }
        for (facts, cause) in [
            (Facts::example(), "nobody holds"),
            (held(unproven()).pod("a", &[], true), "shop/a, which is alive"),
            (held(unproven()).pod("b", &[7], true), "shop/b, which is alive"),
            (held(None), "not in quarantine"),
            (held(Some(End::Stopped { at: NOW })), "not in quarantine"),
            (held(None).note("a", "there", unproven()), "cluster there"),
            (held(unproven()).lease("client", 7, NOW), "CosId client"),
            (held(unproven()).member("there", recovering(), 0), "recovering"),
            (client(LONG_AGO + 1), "CosId client"),
            (Facts::example().node(Dir::Held.key("client"), "7|1", NOW), "CosId client"),
            (client(LONG_AGO).node(Dir::Notes.key("client"), "{", 0), "unknown"),
            (Facts::example().lease("machineid-reserved-7", 7, LONG_AGO), "reserved"),
        ] {
            assert_refused(&facts, &Target::Id(7), cause);
        }
    }

    #[test]
    fn a_cluster_is_freed_only_when_it_is_another_and_silent() {
        let retired = || held(None).lease("b", 8, LONG_AGO).note("b", "there", None);
        let there = Target::Cluster("there".into());
        let facts = retired().member("there", recovering(), LONG_AGO);
        assert_eq!(choose(&facts, &there).unwrap().iter().map(|lease| lease.id).collect::<Vec<_>>(), [8]);
        assert_refused(&retired().lease("b", 8, NOW), &there, "within expireAfter");
        assert_refused(&retired().member("there", Member::default(), NOW), &there, "within expireAfter");
        assert_refused(&retired(), &Target::Cluster("here".into()), "is this cluster");
        assert_refused(&retired(), &Target::Cluster("../x".into()), r#"are {"there"}"#);
    }

    #[test]
    fn a_token_survives_renewal_but_not_a_new_holder() {
        let of = |facts: Facts| token(&Target::Id(7), &choose(&facts, &Target::Id(7)).unwrap());
        assert_eq!(of(held(unproven())), of(held(unproven()).lease("a", 7, NOW + 1)));
        assert_ne!(
            of(held(unproven())),
            of(Facts::example().lease("b", 7, NOW).note("b", "here", unproven()))
        );
    }
}
