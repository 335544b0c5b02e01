//! The operations of a holder that looks after its own leases. The controller batches the same requests.
//!
//! CosId has six. Its four claims are one call here, so that several ids are taken all or none, and so that
//! only [`Sources::of`](crate::model::allocation::Sources::of) says where an id may come from.

use super::{Connection, Error, Store};
use crate::clock::{self, Millis};
use crate::model::release::Proof;
use crate::model::request::{Claim, Outcome, Request};

/// CosId's name for the time by which leases are stamped. ZooKeeper has no clock that a client can
/// read, so it is this host's.
pub fn server_time() -> Millis {
    clock::now()
}

impl<C: Connection> Store<C> {
    /// Gives each instance its own lease back, or else a released, a new or an expired id.
    pub async fn claim(&mut self, claim: Claim, now: Millis) -> Result<Outcome, Error> {
        Ok(self.apply(&[Request::Claim(claim)], now).await?.pop().flatten())
    }

    /// Ends leases and frees their ids. False if one of them is no longer the current version.
    pub async fn release(&mut self, proofs: Vec<Proof>, now: Millis) -> Result<bool, Error> {
        let requests: Vec<Request> = proofs.into_iter().map(Request::Release).collect();
        Ok(self.apply(&requests, now).await?.iter().all(Option::is_some))
    }
}
