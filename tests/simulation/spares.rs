//! The part of a replica that hands out spare ids, and the objects in etcd that it writes.

use machineid::api::SpareList;
use machineid::clock::Millis;
use machineid::model::operation::PodOperation;
use machineid::model::pool_pods::PoolPods;
use machineid::model::spares::StoredSpares;
use machineid::model::spares::take::{self, Need};
use machineid::model::spares::validity::{self, Confirmation, RollbackCheck};

use crate::cluster::Cluster;
use crate::world::{LIST_VALIDITY, POOL, Shared};

#[derive(Default)]
pub struct SpareServer {
    confirmation: Confirmation,
    rollback: RollbackCheck,
    /// The list as it last saw it, and the status's version then.
    seen: Option<(SpareList, u64)>,
}

impl SpareServer {
    pub fn stored(&self, cluster: &Cluster, clock: Millis) -> StoredSpares {
        let issued_for = validity::issued_for(&cluster.uid, POOL, &self.confirmation.token);
        StoredSpares {
            list: cluster.spare_list.clone(),
            issued_for: self.confirmation.is_current(LIST_VALIDITY, clock).then_some(issued_for),
            store_id: cluster.witness.as_ref().map(|witness| witness.store_id.clone()).unwrap_or_default(),
        }
    }

    /// Renews the token, and catches up with the pool's status.
    pub fn confirm(&mut self, cluster: &mut Cluster, clock: Millis, shared: &mut Shared) {
        let mut renew = |cluster: &mut Cluster, must_void| {
            if let Some(next) =
                cluster.confirmation.next(must_void, shared.random.u64(..), LIST_VALIDITY, clock)
            {
                if next.token != cluster.confirmation.token && cluster.spare_list.is_some() {
                    shared.checker.count("voided spare lists");
                }
                cluster.confirmation = next;
            }
            cluster.confirmation.clone()
        };
        self.confirmation = renew(cluster, false);
        if self.stored(cluster, clock).valid().is_some_and(|list| self.rollback.is_outdated(list)) {
            self.confirmation = renew(cluster, true);
        }
        self.seen = self.stored(cluster, clock).valid().map(|list| (list.clone(), cluster.status_version));
    }

    /// Whether it would notice if `list` came back.
    pub fn has_seen_newer_than(&self, list: &SpareList) -> bool {
        self.seen
            .as_ref()
            .is_some_and(|(seen, _)| seen.issued_for == list.issued_for && seen.revision > list.revision)
    }

    /// Marks ids for the waiting pods, whatever the active replica does, and returns the calls to send.
    pub fn serve(
        &mut self,
        cluster: &mut Cluster,
        pods: &PoolPods,
        clock: Millis,
        shared: &mut Shared,
    ) -> Vec<PodOperation> {
        let is_confirmed = self.confirmation.is_current(LIST_VALIDITY, clock);
        let Some((list, version)) = self.seen.as_mut().filter(|_| is_confirmed) else { return Vec::new() };
        if let Some(marked) = take::mark(list, Need::AllPods, &cluster.config, pods, clock) {
            if *version != cluster.status_version {
                return Vec::new();
            }
            shared.checker.count("spare ids taken");
            self.rollback.is_outdated(&marked);
            cluster.spare_list = Some(marked.clone());
            cluster.status_version += 1;
            (*list, *version) = (marked, cluster.status_version);
        }
        list.taken.iter().filter_map(|taken| take::operation(&taken.uid, list, POOL, pods)).collect()
    }
}
