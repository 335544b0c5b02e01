//! The fence: a znode that every lease transaction checks, and that each new active replaces.
//!
//! Its name is random because a version number would repeat after a wipe.

use zookeeper_client::EventType;

use crate::zk::{self, Op, Session};

/// Deletes every epoch under `parent`, and creates `successor` in the same transaction.
pub async fn replace(session: &Session, parent: &str, successor: Option<&str>) -> Result<(), zk::Error> {
    session.ensure(parent).await?;
    let (names, stat) = session.call("read", parent, session.client().get_children(parent)).await?;
    // Two replicas that both found no epoch must not both create one.
    let mut ops = vec![Op::Set { path: parent.to_owned(), data: Vec::new(), version: Some(stat.version) }];
    ops.extend(names.iter().map(|name| Op::Delete { path: format!("{parent}/{name}"), version: None }));
    ops.extend(successor.map(|path| Op::Create { path: path.to_owned(), data: Vec::new() }));
    session.commit(&ops).await.map(drop)
}

/// A new epoch's path.
pub fn new_path(parent: &str) -> String {
    format!("{parent}/{:032x}", fastrand::u128(..))
}

/// Waits until the epoch at `path` is gone.
pub async fn ended(session: &Session, path: &str) -> Result<(), zk::Error> {
    while let (Some(_), watcher) =
        session.call("read", path, session.client().check_and_watch_stat(path)).await?
    {
        if watcher.changed().await.event_type == EventType::NodeDeleted {
            break;
        }
    }
    Ok(())
}
