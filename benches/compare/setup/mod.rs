//! The servers, clients and objects that the groups work with.

pub mod floor;
mod link;
mod nodes;
mod plane;
pub mod pod;
mod pod_watch;
mod stage;
pub mod usage;

pub use nodes::add_node;
pub use plane::{CLIENTS, Plane, Settings, send};
pub use pod_watch::Step;
pub use stage::Stage;
