//! A pool's spec, in the units that decisions use.

use std::time::Duration;

use kube::ResourceExt;

use crate::api::MachineIdNamespace;
use crate::lease::{Cutoff, Millis, Sources};

/// What a pool asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The pool's name.
    pub pool: String,
    /// The width of an id.
    pub machine_bits: u8,
    /// How long an unrenewed CosId lease is left alone.
    pub expire_after: Millis,
    /// How long an id rests when its holder's end is unproven.
    pub quarantine: Millis,
    /// The pause between two holders, and the most by which clocks differ.
    pub reuse_delay: Millis,
    /// The first and last id of each reserved range, in order.
    pub reserved: Vec<(u32, u32)>,
    /// Whether the pool is being deleted.
    pub terminating: bool,
}

impl Rules {
    /// The rules of `pool`, or what is wrong with its spec.
    pub fn of(pool: &MachineIdNamespace) -> Result<Self, String> {
        let timings = pool.spec.timings().map_err(|error| error.to_string())?;
        let millis = |duration: Duration| duration.as_millis().min(1 << 48) as Millis;
        let mut reserved: Vec<_> = pool.spec.reserved.iter().map(|range| (range.from, range.to)).collect();
        reserved.sort_unstable();
        reserved.dedup_by(|next, last| {
            let joins = next.0 <= last.1.saturating_add(1);
            last.1 = if joins { last.1.max(next.1) } else { last.1 };
            joins
        });
        Ok(Self {
            pool: pool.name_any(),
            machine_bits: pool.spec.machine_bits.min(31),
            expire_after: millis(timings.expire_after),
            quarantine: millis(timings.quarantine),
            reuse_delay: millis(timings.reuse_delay),
            reserved,
            terminating: pool.metadata.deletion_timestamp.is_some(),
        })
    }

    /// The highest id.
    pub fn max(&self) -> u32 {
        (1 << self.machine_bits) - 1
    }

    /// When a CosId client's lease has lapsed. The client may have used its id until
    /// `expire_after` past its last write, so the pause between holders comes on top.
    pub fn cutoff(&self, now: Millis) -> Cutoff {
        let moment = now - self.expire_after - self.reuse_delay;
        Cutoff { stamped: moment, written: moment }
    }

    /// Where a pod's id may come from.
    pub fn sources(&self, now: Millis) -> Sources {
        Sources {
            own: true,
            released_before: Some(now - self.reuse_delay),
            new: true,
            expired: Some(self.cutoff(now)),
        }
    }

    /// The time between renewals.
    pub fn renew_every(&self) -> Millis {
        self.expire_after / 3
    }

    /// The time between readings of what others wrote to ZooKeeper.
    pub fn refresh_every(&self) -> Millis {
        (self.expire_after / 5).clamp(1000, 10_000)
    }

    /// The time between readings of the nodes and StatefulSets that ids wait for.
    pub fn survey_every(&self) -> Millis {
        (self.quarantine / 10).clamp(500, 10_000)
    }
}
