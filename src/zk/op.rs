//! Znodes and writes as plain values, so that deciding what to write needs no connection.

/// A znode as it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// Its content.
    pub data: Vec<u8>,
    /// How often its content was set. A node that is created again starts at 0 again.
    pub version: i32,
    /// The server's clock at the last write, in epoch milliseconds.
    pub mtime: i64,
    /// The transaction of the last write.
    pub mzxid: i64,
}

/// One step of a transaction. A `version` of `None` matches any.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    /// Fails the transaction unless the node exists.
    Check { path: String, version: Option<i32> },
    /// Creates a persistent node.
    Create { path: String, data: Vec<u8> },
    /// Replaces a node's content.
    Set { path: String, data: Vec<u8>, version: Option<i32> },
    /// Deletes a node.
    Delete { path: String, version: Option<i32> },
}

impl Op {
    /// The node that the step is about.
    pub fn path(&self) -> &str {
        let (Self::Check { path, .. }
        | Self::Create { path, .. }
        | Self::Set { path, .. }
        | Self::Delete { path, .. }) = self;
        path
    }
}

/// The most that a server takes in one request, unless its `jute.maxbuffer` is changed. It answers
/// a longer one by closing the connection.
pub const MAX_REQUEST_BYTES: usize = 0xfffff;

/// The bytes that a session adds to the steps of a transaction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// Before every path.
    pub chroot: usize,
    /// With every new node.
    pub acl: usize,
}

impl Overhead {
    /// At least as many bytes as `op` adds to a request.
    pub fn size_of(self, op: &Op) -> usize {
        const FRAMING: usize = 28;
        let content = match op {
            Op::Create { data, .. } => data.len() + self.acl,
            Op::Set { data, .. } => data.len(),
            Op::Check { .. } | Op::Delete { .. } => 0,
        };
        FRAMING + self.chroot + op.path().len() + content
    }
}
