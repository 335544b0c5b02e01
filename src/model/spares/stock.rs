//! Keeps as many spare ids on the list as the pool asks for and can afford.

use super::{SpareState, Spares, ids, leases, settle};
use crate::api::SpareList;
use crate::lease::{Holder, Instance, Name};
use crate::model::allocation::{self, Sources};
use crate::model::lease_state::is_reusable;
use crate::model::observations::Observations;
use crate::model::pool_state::{Blocker, PoolState};
use crate::model::release::may_release;
use crate::model::request::{Claim, Request, Restore};
use crate::model::write::Write;

/// What the active replica does about its spare ids in one pass.
#[derive(Debug, Default)]
pub struct SparePlan {
    /// The list that the pool's status should have, in place of the one that the plan was made from.
    pub list: Option<SpareList>,
    /// Leases for listed ids that ZooKeeper does not have on record as it should.
    pub repairs: Vec<Write>,
    /// New spare leases, and the end of old ones.
    pub writes: Vec<Write>,
    /// The leases that are on their way onto the list from now on.
    listing: Vec<Name>,
    leases_made: u64,
}

/// How the pods' queue is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// No pod lacks an id that it could get.
    None,
    /// Ids are being claimed for pods, which come first.
    Claiming,
    /// A pod waits for more ids than are free and spare together.
    Unmet,
    /// A pod waits, and the spare ids of all clusters would be enough for it.
    NeedsSpares,
}

impl SparePlan {
    /// The plan for a pool whose witness has `store_id`.
    pub fn new(store_id: &str, demand: Demand, pool: &PoolState, seen: &Observations) -> Self {
        let spares = &seen.reads.spares;
        let mut plan = Self::default();
        let Some(issued_for) = &spares.stored.issued_for else { return plan };
        let is_unused = seen.config.spare == 0 && leases(seen.cluster, seen.ledger).next().is_none();
        if is_unused && spares.stored.list.is_none() {
            return plan;
        }
        let mut list = SpareList {
            issued_for: issued_for.clone(),
            store_id: store_id.to_owned(),
            keeper: spares.keeper_name(),
            ..spares.list().cloned().unwrap_or_default()
        };
        plan.repairs = settle::settle(&mut list, pool, seen);
        plan.check_free(&mut list, pool, seen);
        if spares.is_keeper() {
            plan.resize(&mut list, demand, pool, seen);
            plan.give_back(pool, seen);
        }
        if Some(&list) != spares.stored.list.as_ref() {
            list.revision = spares.newest_revision.saturating_add(1);
            plan.list = Some(list);
        }
        plan
    }

    /// Takes off the list what is not this cluster's alone. After lost history, it is recorded again.
    fn check_free(&mut self, list: &mut SpareList, pool: &PoolState, seen: &Observations) {
        for id in ids(std::mem::take(&mut list.free)) {
            let is_wanted_elsewhere = seen.ledger.is_reserved(id) || seen.pods.users_of(id).next().is_some();
            let holders: Vec<Holder> = seen.ledger.holders_of(id).collect();
            match holders.as_slice() {
                _ if is_wanted_elsewhere => continue,
                [holder] if holder.is_spare_of(seen.cluster) && !seen.ledger.is_contested(id) => {
                    // CosId before 3.3 ignores the stable mark when the pool is full.
                    if holder.stamp < seen.now - seen.config.renew_interval() {
                        self.writes
                            .push(Write::quiet(Request::Renew { lease: holder.lease(), record: None }));
                    }
                }
                [] if matches!(pool, PoolState::Paused { .. }) => {
                    let instance = self.new_instance(seen);
                    let restore =
                        Restore { instance, id, record: None, displace: Vec::new(), beside: Vec::new() };
                    self.repairs.push(Write::quiet(Request::Restore(restore)));
                }
                _ => continue,
            }
            list.free.push(id.into());
        }
    }

    fn resize(&mut self, list: &mut SpareList, demand: Demand, pool: &PoolState, seen: &Observations) {
        let spares = &seen.reads.spares;
        let mut unlisted = Vec::new();
        for holder in leases(seen.cluster, seen.ledger) {
            match spares.state(&holder) {
                // It stays out of every other use until it has been on the list, in case a write is under way.
                Some(SpareState::Listing) => list.free.push(holder.id.into()),
                Some(SpareState::Unlisted { .. }) if is_reusable(holder.id, seen) => unlisted.push(holder),
                _ => {}
            }
        }
        let is_unwanted = seen.config.terminating
            || demand == Demand::NeedsSpares
            || is_needed_elsewhere(seen)
            || matches!(pool, PoolState::Blocked(Blocker::UsedByCosId5 { .. }));
        let wanted = if is_unwanted { 0 } else { seen.config.spare as usize };
        if !pool.allows_grants() && !is_unwanted {
            return;
        }
        let available = allocation::available(seen.ledger, seen.config.max_id()) as usize;
        let affordable = wanted.min(available);
        let is_listed = |id: &i64| u32::try_from(*id).is_ok_and(|id| spares.is_listed(id));
        while list.free.len() > affordable
            && let Some(last) = list.free.iter().rposition(is_listed)
        {
            list.free.remove(last);
        }
        let owned = list.free.len() + unlisted.len();
        if demand != Demand::None {
            return;
        }
        for holder in unlisted.iter().take(affordable.saturating_sub(list.free.len())) {
            list.free.push(holder.id.into());
            self.listing.push(holder.instance.clone());
        }
        self.stock(wanted.saturating_sub(owned).min(available.saturating_sub(owned) / 2), seen);
    }

    fn stock(&mut self, count: usize, seen: &Observations) {
        let max = seen.config.max_id();
        let sources = Sources { own: false, expired: None, ..Sources::of(seen.config, seen.now) };
        for _ in allocation::candidates(seen.ledger, sources, max).take(count) {
            let instance = self.new_instance(seen);
            self.listing.push(instance.name().clone());
            self.writes.push(Write::quiet(Request::Claim(Claim {
                instances: vec![instance],
                max,
                sources,
                record: None,
            })));
        }
    }

    fn give_back(&mut self, pool: &PoolState, seen: &Observations) {
        for holder in
            leases(seen.cluster, seen.ledger).filter(|holder| !self.listing.contains(holder.instance))
        {
            if let Ok(proof) = may_release(&holder, pool, seen) {
                self.writes.push(Write::quiet(Request::Release(proof)));
            }
        }
    }

    fn new_instance(&mut self, seen: &Observations) -> Instance {
        let spares = &seen.reads.spares;
        self.leases_made += 1;
        Instance::spare(seen.cluster, spares.keeper.wrapping_add(spares.leases_made + self.leases_made))
    }
}

impl Spares {
    /// Notes that `plan` is being carried out.
    pub fn follow(&mut self, plan: &SparePlan) {
        self.states.extend(plan.listing.iter().map(|instance| (instance.clone(), SpareState::Listing)));
        self.leases_made += plan.leases_made;
    }
}

/// Whether another cluster's pod waits for spare ids. A cluster that is at work keeps rewriting its record.
fn is_needed_elsewhere(seen: &Observations) -> bool {
    let mut others = seen.ledger.clusters().iter().filter(|(cluster, _)| *cluster != seen.cluster);
    others.any(|(_, record)| record.value.needs_spares && record.mtime > seen.now - seen.config.expire_after)
}
