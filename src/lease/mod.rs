//! Machine id leases in CosId's ZooKeeper format.
//!
//! A [`Ledger`] is a copy of one namespace's znodes. It turns [`Request`]s into a transaction
//! without any I/O, and the [`Store`] commits that and reads again whatever turns out stale.

mod error;
mod format;
mod layout;
mod ledger;
mod note;
mod operations;
mod plan;
mod refresh;
mod request;
mod store;
mod supply;

pub use error::Error;
pub use format::Record;
pub use layout::{Dir, Key, Layout, Name};
pub use ledger::{Holding, Ledger, Malformed, Stored};
pub use note::{End, Member, Note, Recovery};
pub use plan::{Fence, Transaction};
pub use request::{Claim, Cutoff, Instance, Lease, Outcome, Request, Sources};
pub use store::Store;
pub use supply::{FAR_AHEAD, Source};

/// A moment, in milliseconds since the Unix epoch.
pub type Millis = i64;

/// This host's clock. ZooKeeper has none that a client can read.
pub fn server_time() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}
