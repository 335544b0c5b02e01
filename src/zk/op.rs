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

    /// About how many bytes the step adds to a request, without a new node's ACL.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 24;
        match self {
            Self::Create { path, data } | Self::Set { path, data, .. } => FRAMING + path.len() + data.len(),
            Self::Check { path, .. } | Self::Delete { path, .. } => FRAMING + path.len(),
        }
    }
}
