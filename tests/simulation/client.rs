//! A CosId client on a VM.

use machineid::clock::Millis;
use machineid::lease::{Instance, Lease};
use machineid::model::allocation::{Cutoff, Sources};
use machineid::model::request::{Claim, Request};

use crate::script::ClientStep;
use crate::world::{EXPIRE_AFTER, Shared};
use crate::zookeeper::at_once;
use machineid::lease::{Key, encode_counter};
use machineid::model::release::Proof;
use machineid::zk::Op;

pub struct Client {
    name: String,
    starts: u32,
    skew: Millis,
    /// Whether it stops when its lease lapses, as CosId does with its guarder on.
    guarded: bool,
    lease: Option<Lease>,
    /// When it last wrote its lease, by its own clock.
    renewed: Millis,
}

impl Client {
    pub fn new(number: usize, skew: Millis, guarded: bool) -> Self {
        Self { name: format!("client-{number}"), starts: 0, skew, guarded, lease: None, renewed: 0 }
    }

    pub fn step(&mut self, step: ClientStep, max: u32, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        match (step, self.lease.clone()) {
            // No promise is made against clients that start after a loss.
            (ClientStep::Claim, None) if !shared.lost_data => {
                self.starts += 1;
                let instances =
                    vec![Instance::new(&format!("{}-{}", self.name, self.starts), false).unwrap()];
                // It takes over only what other clients have surely given up.
                let expired = Some(Cutoff { stamped: clock - 2 * EXPIRE_AFTER, written: Millis::MAX })
                    .filter(|_| self.guarded);
                let sources = Sources {
                    own: true,
                    released_before: Some(Millis::MAX),
                    new: true,
                    recent_after: None,
                    expired,
                };
                self.write(Request::Claim(Claim { instances, max, sources, record: None }), shared);
                if let Some(lease) = &self.lease {
                    shared.checker.count("client claims");
                    // CosId waits for its clock to pass the watermark.
                    shared.checker.start(&self.name, lease.id, clock.max(lease.watermark));
                }
            }
            (ClientStep::Leak, None) if !shared.lost_data => {
                let ledger = shared.zookeeper.ledger();
                let path = ledger.layout().path(&Key::counter());
                let data = encode_counter(ledger.issued().unwrap() + 1);
                let step = match ledger.version(&Key::counter()) {
                    Some(_) => Op::Set { path, data, version: None },
                    None => Op::Create { path, data },
                };
                shared.zookeeper.tree.borrow_mut().commit(&[step], shared.now).unwrap();
            }
            (ClientStep::Renew, Some(lease)) => self.write(Request::Renew { lease, record: None }, shared),
            (ClientStep::Release, Some(lease)) => {
                let last_moment = clock.max(lease.watermark);
                self.write(Request::Release(Proof::given_up_by_holder(lease, last_moment)), shared);
                self.stop(last_moment, shared);
            }
            // Only an admin frees the id of an unguarded client that has crashed.
            (ClientStep::Crash, Some(_)) if self.guarded => self.stop(clock, shared),
            _ => {}
        }
    }

    /// It goes on generating until its lease lapses, even if a renewal has failed.
    pub fn pass_time(&mut self, shared: &mut Shared) {
        if self.guarded && shared.now + self.skew >= self.renewed + EXPIRE_AFTER {
            self.stop(self.renewed + EXPIRE_AFTER, shared);
        }
    }

    /// Whether it would go on with an id that ZooKeeper has forgotten. No operator can know of that.
    pub fn outlives_its_lease(&self) -> bool {
        !self.guarded && self.lease.is_some()
    }

    pub fn id(&self) -> Option<u32> {
        self.lease.as_ref().map(|lease| lease.id)
    }

    fn stop(&mut self, clock: Millis, shared: &mut Shared) {
        if let Some(lease) = self.lease.take() {
            shared.checker.stop(lease.id, clock);
        }
    }

    fn write(&mut self, request: Request, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        let mut outcomes = at_once(shared.zookeeper.store().apply(&[request], clock)).unwrap();
        if let Some(lease) = outcomes.pop().flatten().and_then(|mut leases| leases.pop()) {
            self.lease = Some(lease);
            self.renewed = clock;
        }
    }
}
