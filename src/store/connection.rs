//! What the store needs of ZooKeeper. The simulation puts a map in its place.

use std::time::Duration;

use crate::zk::{Error, Node, Op, Overhead, Session};

/// The calls that the store makes. [`Session`] documents them.
#[allow(async_fn_in_trait, missing_docs)]
pub trait Connection {
    fn overhead(&self) -> Overhead;
    async fn sync(&self) -> Result<(), Error>;
    /// The last transaction that added or removed a child, if the znode exists.
    async fn children_changed_at(&self, path: &str) -> Result<Option<i64>, Error>;
    async fn children(&self, paths: &[String]) -> Result<Vec<Vec<String>>, Error>;
    async fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Node>>, Error>;
    async fn ensure(&self, path: &str) -> Result<(), Error>;
    async fn commit(&self, ops: &[Op]) -> Result<Option<i64>, Error>;
    /// Waits after a lost race.
    async fn back_off(&self, pause: Duration);
}

impl Connection for Session {
    fn overhead(&self) -> Overhead {
        Session::overhead(self)
    }

    async fn sync(&self) -> Result<(), Error> {
        Session::sync(self, "/").await
    }

    async fn children_changed_at(&self, path: &str) -> Result<Option<i64>, Error> {
        Ok(self.stat(path).await?.map(|stat| stat.pzxid))
    }

    async fn children(&self, paths: &[String]) -> Result<Vec<Vec<String>>, Error> {
        Session::children(self, paths).await
    }

    async fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Node>>, Error> {
        Session::get_all(self, paths).await
    }

    async fn ensure(&self, path: &str) -> Result<(), Error> {
        Session::ensure(self, path).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Option<i64>, Error> {
        Session::commit(self, ops).await
    }

    async fn back_off(&self, pause: Duration) {
        tokio::time::sleep(pause).await;
    }
}
