//! A pool's znodes as values: CosId's format, the operator's records beside it, and the [`Ledger`],
//! which is a parsed copy of them all. No I/O and no decisions.

mod format;
mod history;
mod holder;
mod instance;
mod layout;
mod ledger;
mod process;
mod records;

pub use format::{StampedId, encode_counter};
pub use history::{HISTORY_NODE_BYTES, Tenure, User};
pub use holder::{Holder, HolderKind};
pub use instance::{Instance, Lease};
pub use layout::{BadName, Dir, Key, Layout, Name};
pub use ledger::{Ledger, Malformed, Stored};
pub use process::{Host, ProcessRecord, PublishedPool};
pub use records::{ClusterRecord, HolderRecord, NodeProgress, PodEnd, Recovery};
