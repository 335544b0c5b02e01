//! CosId's six operations. Each is a batch of one.

use super::{Connection, Error, Store};
use crate::clock::{self, Millis};
use crate::lease::{Instance, Lease};
use crate::model::allocation::{Cutoff, Sources};
use crate::model::release::Proof;
use crate::model::request::{Claim, Request};

type Claimed = Result<Option<Lease>, Error>;

/// CosId's name for the time by which leases are stamped. ZooKeeper has no clock that a client can
/// read, so it is this host's.
pub fn server_time() -> Millis {
    clock::now()
}

impl<C: Connection> Store<C> {
    /// Takes back the instance's own lease, expired or not.
    pub async fn claim_self(&mut self, instance: &Instance, now: Millis) -> Claimed {
        self.claim_from(Sources { own: true, ..Sources::default() }, instance, u32::MAX, now).await
    }

    /// Moves the id up to `max` that was released longest ago to the instance.
    pub async fn claim_released(&mut self, instance: &Instance, max: u32, now: Millis) -> Claimed {
        let sources = Sources { released_before: Some(Millis::MAX), ..Sources::default() };
        self.claim_from(sources, instance, max, now).await
    }

    /// Advances the counter and records the lease, unless the counter is past `max`.
    pub async fn claim_new(&mut self, instance: &Instance, max: u32, now: Millis) -> Claimed {
        self.claim_from(Sources { new: true, ..Sources::default() }, instance, max, now).await
    }

    /// Takes over a lease up to `max` that is not stable and was stamped at or before the cutoff.
    pub async fn claim_expired(
        &mut self,
        instance: &Instance,
        max: u32,
        expired_before: Millis,
        now: Millis,
    ) -> Claimed {
        let expired = Some(Cutoff { stamped: expired_before, written: Millis::MAX });
        self.claim_from(Sources { expired, ..Sources::default() }, instance, max, now).await
    }

    /// Takes an id from the first of `sources` that has one.
    pub async fn claim_from(
        &mut self,
        sources: Sources,
        instance: &Instance,
        max: u32,
        now: Millis,
    ) -> Claimed {
        let max = max.min(i32::MAX as u32);
        self.one(Request::Claim(Claim { instances: vec![instance.clone()], max, sources, record: None }), now)
            .await
    }

    /// Raises the stamp, unless the lease is no longer the current version.
    pub async fn renew(&mut self, lease: &Lease, now: Millis) -> Claimed {
        self.one(Request::Renew { lease: lease.clone(), record: None }, now).await
    }

    /// Keeps a stable instance's id and releases any other's. False if the lease is no longer the
    /// current version.
    pub async fn release(&mut self, lease: &Lease, watermark: Millis) -> Result<bool, Error> {
        let proof = Proof::given_up_by_holder(lease.clone(), watermark);
        let request = if lease.instance.is_stable() { Request::Keep(proof) } else { Request::Release(proof) };
        Ok(self.one(request, watermark).await?.is_some())
    }

    async fn one(&mut self, request: Request, now: Millis) -> Claimed {
        Ok(self.apply(&[request], now).await?.pop().flatten().and_then(|mut leases| leases.pop()))
    }
}
