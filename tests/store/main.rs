//! The lease store on a real ZooKeeper.

#[path = "../support/mod.rs"]
pub mod support;

mod batches;
mod history;
mod operations;
mod races;

use machineid::lease::Instance;
use machineid::store::Store;
use machineid::zk::Session;

use support::ZooKeeper;

const MAX: u32 = 1023;

async fn session() -> Session {
    ZooKeeper::shared().await.session().await
}

fn store(session: &Session) -> Store {
    Store::new(session.clone(), "orders").unwrap()
}

fn temporary(name: impl ToString) -> Instance {
    Instance::new(&name.to_string(), false).unwrap()
}

fn stable(name: impl ToString) -> Instance {
    Instance::new(&name.to_string(), true).unwrap()
}

/// The content of a node of the namespace.
async fn node(session: &Session, name: &str) -> Option<String> {
    let node = session.get(&format!("/cosid/orders/{name}")).await.unwrap()?;
    Some(String::from_utf8_lossy(&node.data).into_owned())
}
