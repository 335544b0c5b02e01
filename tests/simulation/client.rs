//! A CosId client on a VM.

use machineid::lease::{Claim, Cutoff, Instance, Lease, Millis, Request, Sources};

use crate::script::ClientStep;
use crate::tree;
use crate::world::{EXPIRE_AFTER, Shared};

pub struct Client {
    name: String,
    starts: u32,
    skew: Millis,
    lease: Option<Lease>,
    /// When it last wrote its lease, by its own clock.
    renewed: Millis,
}

impl Client {
    pub fn new(number: usize, skew: Millis) -> Self {
        Self { name: format!("client-{number}"), starts: 0, skew, lease: None, renewed: 0 }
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
                let expired = Some(Cutoff { stamped: clock - 2 * EXPIRE_AFTER, written: Millis::MAX });
                let sources = Sources { own: true, released_before: Some(Millis::MAX), new: true, expired };
                self.write(Request::Claim(Claim { instances, max, sources, note: None }), shared);
                if let Some(lease) = &self.lease {
                    shared.checker.count("client claims");
                    // CosId waits for its clock to pass the watermark.
                    shared.checker.start(&self.name, lease.id, clock.max(lease.watermark));
                }
            }
            (ClientStep::Leak, None) if !shared.lost_data => {
                let mut ledger = tree::ledger();
                shared.tree.refresh(&mut ledger);
                let skip = Request::Skip { id: ledger.issued().unwrap() };
                shared.tree.commit(&ledger.plan(&[skip], None, clock).ops[..1], shared.now).unwrap();
            }
            (ClientStep::Renew, Some(lease)) => self.write(Request::Renew { lease, note: None }, shared),
            (ClientStep::Release, Some(lease)) => {
                let last_moment = clock.max(lease.watermark);
                self.write(Request::Release { lease, watermark: last_moment, keep: false }, shared);
                self.stop(last_moment, shared);
            }
            (ClientStep::Crash, Some(_)) => self.stop(clock, shared),
            _ => {}
        }
    }

    /// It goes on generating until its lease lapses, even if a renewal has failed.
    pub fn pass_time(&mut self, shared: &mut Shared) {
        if shared.now + self.skew >= self.renewed + EXPIRE_AFTER {
            self.stop(self.renewed + EXPIRE_AFTER, shared);
        }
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
        let (mut ledger, clock) = (tree::ledger(), shared.now + self.skew);
        shared.tree.refresh(&mut ledger);
        let mut transaction = ledger.plan(&[request], None, clock);
        shared.tree.commit(&transaction.ops, shared.now).unwrap();
        if let Some(lease) = transaction.outcomes.pop().flatten().and_then(|mut leases| leases.pop()) {
            (self.lease, self.renewed) = (Some(lease), clock);
        }
    }
}
