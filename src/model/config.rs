//! A pool's spec, in the units that decisions use.

use std::time::Duration;

use kube::ResourceExt;

use super::spares::validity;
use crate::api::{IdRange, InvalidDuration, MachineIdNamespace, Variable};
use crate::clock::Millis;

/// What a pool asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolConfig {
    /// The pool's name.
    pub name: String,
    /// The variables besides the built-in ones.
    pub env: Vec<Variable>,
    /// The width of an id.
    pub machine_bits: u8,
    /// How long an unrenewed CosId lease is left alone.
    pub expire_after: Millis,
    /// How long an id is held back when its holder's end is unproven.
    pub quarantine: Millis,
    /// The pause between two holders, and the most by which clocks differ.
    pub reuse_delay: Millis,
    /// The reserved ranges, in order, with neighbours joined.
    pub reserved: Vec<IdRange>,
    /// Whether a CosId client's lapsed lease may be taken.
    pub reclaim_expired: bool,
    /// How many spare ids to keep.
    pub spare: u32,
    /// For how long a spare list counts without being confirmed.
    pub spare_list_validity: Millis,
    /// The most ids that one Kubernetes namespace may hold.
    pub namespace_limit: Option<u32>,
    /// Whether the pool is being deleted.
    pub terminating: bool,
}

impl PoolConfig {
    /// The config of `pool`, or what is wrong with its spec.
    pub fn of(pool: &MachineIdNamespace) -> Result<Self, InvalidDuration> {
        let timings = pool.spec.timings()?;
        let millis = |duration: Duration| duration.as_millis() as Millis;
        Ok(Self {
            name: pool.name_any(),
            env: pool.spec.env.clone(),
            machine_bits: pool.spec.machine_bits.min(31),
            expire_after: millis(timings.expire_after),
            quarantine: millis(timings.quarantine),
            reuse_delay: millis(timings.reuse_delay),
            reserved: join_ranges(pool.spec.reserved.clone()),
            reclaim_expired: pool.spec.reclaim_expired,
            spare: pool.spec.spare(),
            spare_list_validity: validity::VALID_FOR,
            namespace_limit: pool.spec.namespace_limit,
            terminating: pool.is_terminating(),
        })
    }

    /// The highest id.
    pub fn max_id(&self) -> u32 {
        (1 << self.machine_bits) - 1
    }

    /// The time between renewals.
    pub fn renew_interval(&self) -> Millis {
        self.expire_after / 3
    }

    /// The time between reads of what others wrote to ZooKeeper.
    pub fn refresh_interval(&self) -> Millis {
        (self.expire_after / 5).clamp(1000, 10_000)
    }

    /// The time between reads of the nodes and StatefulSets that ids wait for.
    pub fn poll_interval(&self) -> Millis {
        (self.quarantine / 10).clamp(500, 10_000)
    }
}

/// The same ids as sorted ranges that neither overlap nor touch.
pub fn join_ranges(mut ranges: Vec<IdRange>) -> Vec<IdRange> {
    ranges.sort_unstable();
    let mut joined: Vec<IdRange> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.from <= last.to.saturating_add(1) => last.to = last.to.max(range.to),
            _ => joined.push(range),
        }
    }
    joined
}
