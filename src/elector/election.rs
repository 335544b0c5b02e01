//! The election's znodes, and every read and write of them.

use zookeeper_client::{self as client, CreateMode, MultiWriteError, OneshotWatcher};

use super::Error;
use super::machine::{Breadcrumb, Lock};
use crate::zk::{self, Op, Session};

/// The znodes of one election. Reading and clearing them needs no candidate.
#[derive(Clone, Debug)]
pub struct Election {
    parent: String,
    lock: String,
    breadcrumb: String,
}

impl Election {
    /// The election under the znode `parent`.
    pub fn new(parent: impl Into<String>) -> Self {
        let parent = parent.into();
        let (lock, breadcrumb) =
            (format!("{parent}/ActiveStandbyElectorLock"), format!("{parent}/ActiveBreadCrumb"));
        Self { parent, lock, breadcrumb }
    }

    /// The znode that holds the lock and the breadcrumb.
    pub fn parent(&self) -> &str {
        &self.parent
    }

    /// The data of the candidate that holds the lock, if one does.
    pub async fn active_data(&self, session: &Session) -> Result<Option<Vec<u8>>, zk::Error> {
        session.sync(&self.parent).await?;
        Ok(session.get(&self.lock).await?.map(|node| node.data))
    }

    /// Whether the parent exists.
    pub async fn parent_exists(&self, session: &Session) -> Result<bool, zk::Error> {
        session.sync(&self.parent).await?;
        Ok(session.stat(&self.parent).await?.is_some())
    }

    /// Deletes the parent and all below it, in one transaction that fails if the lock is held.
    pub async fn clear(&self, session: &Session) -> Result<(), Error> {
        if !self.parent_exists(session).await? {
            return Ok(());
        }
        let (mut paths, mut listed) = (vec![self.parent.clone()], 0);
        while listed < paths.len() {
            let level = paths[listed..].to_vec();
            listed = paths.len();
            for (parent, names) in level.iter().zip(session.children(&level).await?) {
                paths.extend(names.iter().map(|name| format!("{parent}/{name}")));
            }
        }
        // The lock is left out, so that it keeps the parent from being deleted.
        paths.retain(|path| *path != self.lock);
        let ops: Vec<_> = paths.into_iter().rev().map(|path| Op::Delete { path, version: None }).collect();
        match session.commit(&ops).await {
            Ok(_) => Ok(()),
            Err(zk::Error::Conflict { .. }) => Err(Error::InUse(self.parent.clone())),
            Err(error) => Err(error.into()),
        }
    }

    /// Tries to create the lock. Only [`Self::look`] tells who has it.
    pub(super) async fn grab(&self, session: &Session, data: &[u8]) -> Result<(), zk::Error> {
        let ephemeral = CreateMode::Ephemeral.with_acls(session.acl());
        let attempt = async {
            // After a clean quit there is nobody to fence, so one transaction can do both writes.
            let mut writer = session.client().new_multi_writer();
            writer.add_create(&self.lock, data, &ephemeral)?;
            writer.add_create(&self.breadcrumb, data, &CreateMode::Persistent.with_acls(session.acl()))?;
            match writer.commit().await {
                Ok(_) => Ok(()),
                Err(MultiWriteError::OperationFailed { index: 1, .. }) => {
                    session.client().create(&self.lock, data, &ephemeral).await.map(drop)
                }
                Err(error) => Err(error.into()),
            }
        };
        let raced = async {
            match attempt.await {
                Err(client::Error::NodeExists | client::Error::NoNode) => Ok(()),
                other => other,
            }
        };
        session.call("write", &self.lock, raced).await
    }

    /// Reads the lock, and watches it if it exists.
    pub(super) async fn look(
        &self,
        session: &Session,
        data: &[u8],
    ) -> Result<(Lock, Option<OneshotWatcher>), zk::Error> {
        let read = async {
            match session.client().get_and_watch_data(&self.lock).await {
                Err(client::Error::NoNode) => Ok(None),
                other => other.map(Some),
            }
        };
        let Some((_, stat, watcher)) = session.call("read", &self.lock, read).await? else {
            return Ok((Lock::Free, None));
        };
        if stat.ephemeral_owner != session.client().session_id().0 {
            return Ok((Lock::Theirs, Some(watcher)));
        }
        let breadcrumb = match session.get(&self.breadcrumb).await? {
            None => Breadcrumb::Absent,
            Some(node) if node.data == data => Breadcrumb::Mine,
            Some(node) => Breadcrumb::Theirs(node.data),
        };
        Ok((Lock::Mine(breadcrumb), Some(watcher)))
    }

    /// Replaces the breadcrumb with this candidate's.
    pub(super) async fn sign(&self, session: &Session, data: &[u8]) -> Result<(), zk::Error> {
        let (path, data) = (self.breadcrumb.clone(), data.to_vec());
        let write = match session.stat(&path).await? {
            Some(stat) => Op::Set { path, data, version: Some(stat.version) },
            None => Op::Create { path, data },
        };
        session.commit(&[Op::Check { path: self.lock.clone(), version: None }, write]).await.map(drop)
    }

    /// Deletes the lock if this session owns it, and with it this candidate's breadcrumb unless `need_fence`.
    pub(super) async fn resign(
        &self,
        session: &Session,
        data: &[u8],
        need_fence: bool,
    ) -> Result<(), zk::Error> {
        let owner = session.stat(&self.lock).await?.map(|stat| stat.ephemeral_owner);
        if owner != Some(session.client().session_id().0) {
            return Ok(());
        }
        let mut ops = vec![Op::Delete { path: self.lock.clone(), version: None }];
        if !need_fence
            && let Some(node) = session.get(&self.breadcrumb).await?.filter(|node| node.data == data)
        {
            ops.push(Op::Delete { path: self.breadcrumb.clone(), version: Some(node.version) });
        }
        session.commit(&ops).await.map(drop)
    }
}
