//! CosId's six operations one at a time, with no rule of reuse, so that a test can act as any client.

use machineid::clock::Millis;
use machineid::lease::{Instance, Lease};
use machineid::model::allocation::{Cutoff, Sources};
use machineid::model::release::Proof;
use machineid::model::request::{Claim, Request};
use machineid::store::{Error, Store};

type Claimed = Result<Option<Lease>, Error>;

#[allow(async_fn_in_trait)]
pub trait SingleOperations {
    fn store(&mut self) -> &mut Store;

    async fn claim_from(&mut self, sources: Sources, instance: &Instance, max: u32, now: Millis) -> Claimed {
        let claim = Claim { instances: vec![instance.clone()], max, sources, record: None };
        Ok(self.store().claim(claim, now).await?.and_then(|mut leases| leases.pop()))
    }

    async fn claim_self(&mut self, instance: &Instance, now: Millis) -> Claimed {
        self.claim_from(Sources { own: true, ..Sources::default() }, instance, 0, now).await
    }

    async fn claim_released(&mut self, instance: &Instance, max: u32, now: Millis) -> Claimed {
        let sources = Sources { released_before: Some(Millis::MAX), ..Sources::default() };
        self.claim_from(sources, instance, max, now).await
    }

    async fn claim_new(&mut self, instance: &Instance, max: u32, now: Millis) -> Claimed {
        self.claim_from(Sources { new: true, ..Sources::default() }, instance, max, now).await
    }

    async fn claim_expired(&mut self, instance: &Instance, max: u32, cutoff: Millis, now: Millis) -> Claimed {
        let expired = Some(Cutoff { stamped: cutoff, written: Millis::MAX });
        self.claim_from(Sources { expired, ..Sources::default() }, instance, max, now).await
    }

    async fn renew(&mut self, lease: &Lease, now: Millis) -> Claimed {
        let renewal = Request::Renew { lease: lease.clone(), record: None };
        Ok(self.store().apply(&[renewal], now).await?.pop().flatten().and_then(|mut leases| leases.pop()))
    }

    /// CosId's release, in which a stable instance keeps its id and only raises the stamp.
    async fn give_up(&mut self, lease: &Lease, last_use: Millis) -> Result<bool, Error> {
        if lease.instance.is_stable() {
            return Ok(self.renew(lease, last_use).await?.is_some());
        }
        self.store().release(vec![Proof::given_up_by_holder(lease.clone(), last_use)], last_use).await
    }
}

impl SingleOperations for Store {
    fn store(&mut self) -> &mut Store {
        self
    }
}
