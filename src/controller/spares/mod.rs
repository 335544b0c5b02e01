//! Hands out spare ids while ZooKeeper cannot serve. Every replica runs this, active or not.
//! [`spares`](crate::model::spares) has the rules.

mod reach;
mod server;
mod token;

pub use reach::ZooKeeperReach;
pub use server::serve_all_pools;
pub use token::SpareToken;
