//! Reads and transactions on one session, each under a deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use zookeeper_client::{
    self as client, Acl, Acls, Client, CreateMode, MultiReadResult, MultiWriteError, MultiWriteResult, Stat,
};

use super::{Error, MAX_REQUEST_BYTES, Metrics, Node, Op, Overhead};

/// Nodes asked for in one request. A request over 1 MB costs the connection.
const READS_PER_REQUEST: usize = 1024;

/// A connected session. Clones share it, and it closes with the last of them.
#[derive(Clone)]
pub struct Session {
    client: Client,
    acl: Arc<[Acl]>,
    deadline: Duration,
    metrics: Metrics,
}

impl Session {
    /// Wraps `client`. New nodes get `acl`, and no call takes longer than `deadline`.
    pub fn new(client: Client, acl: Arc<[Acl]>, deadline: Duration, metrics: Metrics) -> Self {
        Self { client, acl, deadline, metrics }
    }

    /// The client underneath, for watches and ephemeral nodes. Await its calls through [`Self::call`].
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The ACL for new nodes.
    pub fn acl(&self) -> Acls<'_> {
        Acls::new(&self.acl)
    }

    /// What the chroot and the ACL add to each step.
    pub fn overhead(&self) -> Overhead {
        const FRAMING: usize = 12;
        let acl = self.acl.iter().map(|entry| FRAMING + entry.scheme().len() + entry.id().len()).sum();
        Overhead { chroot: self.client.path().len(), acl }
    }

    /// Drops this handle and waits until the session has ended, and its ephemeral nodes with it.
    ///
    /// Returns false if it still stands after the deadline: a clone is alive, or no server answers.
    pub async fn close(self) -> bool {
        let (mut watcher, deadline) = (self.client.state_watcher(), self.deadline);
        drop(self);
        let ended = async {
            while !watcher.state().is_terminated() {
                watcher.changed().await;
            }
        };
        tokio::time::timeout(deadline, ended).await.is_ok()
    }

    /// Awaits a call of the client about `path` under the deadline.
    pub async fn call<T>(
        &self,
        operation: &'static str,
        path: &str,
        call: impl Future<Output = Result<T, client::Error>>,
    ) -> Result<T, Error> {
        self.timed(operation, path, async { call.await.map_err(|error| Error::of(path, error)) }).await
    }

    async fn timed<T>(
        &self,
        operation: &'static str,
        path: &str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let result = tokio::time::timeout(self.deadline, call).await.unwrap_or_else(|_| {
            let cause = format!("waited {}", humantime::format_duration(self.deadline));
            Err(Error::Unknown { path: path.to_owned(), cause })
        });
        self.metrics.observe(operation, start.elapsed(), result.as_ref().err());
        result
    }

    /// Waits until the connected server knows all that its leader has committed.
    pub async fn sync(&self, path: &str) -> Result<(), Error> {
        self.call("sync", path, self.client.sync(path)).await
    }

    /// A node's metadata, if it exists.
    pub async fn stat(&self, path: &str) -> Result<Option<Stat>, Error> {
        self.call("read", path, self.client.check_stat(path)).await
    }

    /// A node, if it exists.
    pub async fn get(&self, path: &str) -> Result<Option<Node>, Error> {
        Ok(self.get_all(&[path]).await?.pop().flatten())
    }

    /// The nodes at `paths`, in their order, with `None` where there is none.
    pub async fn get_all(&self, paths: &[impl AsRef<str>]) -> Result<Vec<Option<Node>>, Error> {
        let mut nodes = Vec::with_capacity(paths.len());
        for chunk in paths.chunks(READS_PER_REQUEST) {
            let mut reader = self.client.new_multi_reader();
            for path in chunk.iter().map(AsRef::as_ref) {
                reader.add_get_data(path).map_err(|error| Error::of(path, error))?;
            }
            let results = self.call("read", chunk[0].as_ref(), reader.commit()).await?;
            for (path, result) in chunk.iter().zip(results) {
                nodes.push(match result {
                    MultiReadResult::Data { data, stat } => Some(node(data, &stat)),
                    MultiReadResult::Error { err } if err != client::Error::NoNode => {
                        return Err(Error::of(path.as_ref(), err));
                    }
                    _ => None,
                });
            }
        }
        Ok(nodes)
    }

    /// The names of the children of each of `paths`, from one request. A missing node has none.
    pub async fn children(&self, paths: &[impl AsRef<str>]) -> Result<Vec<Vec<String>>, Error> {
        let Some(first) = paths.first() else { return Ok(Vec::new()) };
        let mut reader = self.client.new_multi_reader();
        for path in paths.iter().map(AsRef::as_ref) {
            reader.add_get_children(path).map_err(|error| Error::of(path, error))?;
        }
        let results = self.call("read", first.as_ref(), reader.commit()).await?;
        let names = |(path, result): (&str, MultiReadResult)| match result {
            MultiReadResult::Children { children } => Ok(children),
            MultiReadResult::Error { err } if err != client::Error::NoNode => Err(Error::of(path, err)),
            _ => Ok(Vec::new()),
        };
        paths.iter().map(AsRef::as_ref).zip(results).map(names).collect()
    }

    /// Creates `path` and its parents, without data, where they are missing.
    pub async fn ensure(&self, path: &str) -> Result<(), Error> {
        if self.stat(path).await?.is_some() {
            return Ok(());
        }
        let options = CreateMode::Persistent.with_acls(self.acl());
        self.call("write", path, self.client.mkdir(path, &options)).await
    }

    /// Applies all of `ops` or none. Returns the transaction's zxid if the server tells it.
    pub async fn commit(&self, ops: &[Op]) -> Result<Option<i64>, Error> {
        let Some(last) = ops.last() else { return Ok(None) };
        let overhead = self.overhead();
        if ops.iter().map(|op| overhead.size_of(op)).sum::<usize>() > MAX_REQUEST_BYTES {
            let cause = "it is over 1 MB; ask for fewer ids in one pod, or shorten the ACL or the chroot";
            return Err(Error::Invalid { path: last.path().to_owned(), cause: cause.into() });
        }
        let options = CreateMode::Persistent.with_acls(self.acl());
        let mut writer = self.client.new_multi_writer();
        for op in ops {
            match op {
                Op::Check { path, version } => writer.add_check_version(path, version.unwrap_or(-1)),
                Op::Create { path, data } => writer.add_create(path, data, &options),
                Op::Set { path, data, version } => writer.add_set_data(path, data, *version),
                Op::Delete { path, version } => writer.add_delete(path, *version),
            }
            .map_err(|error| Error::of(op.path(), error))?;
        }
        let explain = |error: MultiWriteError| match error {
            MultiWriteError::RequestFailed { source } => Error::of(last.path(), source),
            MultiWriteError::OperationFailed { index, source } => {
                match Error::of(ops.get(index).unwrap_or(last).path(), source) {
                    Error::Conflict { path, .. } => Error::Conflict { index, path },
                    other => other,
                }
            }
        };
        let results =
            self.timed("write", last.path(), async { writer.commit().await.map_err(explain) }).await?;
        Ok(results.iter().find_map(|result| match result {
            // Servers before 3.7.2 and 3.8.2 give no stat for a create, and the client then says -1.
            MultiWriteResult::Create { stat, .. } | MultiWriteResult::SetData { stat } if stat.mzxid > 0 => {
                Some(stat.mzxid)
            }
            _ => None,
        }))
    }
}

fn node(data: Vec<u8>, stat: &Stat) -> Node {
    Node { data, version: stat.version, mtime: stat.mtime, mzxid: stat.mzxid }
}
