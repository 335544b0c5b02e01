//! The ways a ZooKeeper call fails.

use zookeeper_client as client;

/// A failed ZooKeeper call.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// Nothing was written, because a node was not as the step at `index` expected.
    #[error("znode {path} was changed by someone else")]
    Conflict { index: usize, path: String },
    /// Nothing was written, because of the session's credentials or a node's ACL.
    #[error("ZooKeeper denied access to {path} ({cause}); check the credentials and the znode's ACL")]
    Denied { path: String, cause: String },
    /// Nothing was written, because the request can never succeed.
    #[error("ZooKeeper refused the request for {path}: {cause}")]
    Invalid { path: String, cause: String },
    /// No answer came. A write may or may not have been applied.
    #[error("no answer from ZooKeeper about {path} ({cause}); check that it is reachable and has a quorum")]
    Unknown { path: String, cause: String },
    /// No session was opened, and a later attempt may succeed.
    #[error("cannot connect to ZooKeeper: {cause}")]
    Unreachable { cause: String },
    /// No session was opened, or it was ended, because the server did not accept who we are.
    #[error(
        "ZooKeeper rejected the credentials, or requires some; check --zookeeper-auth, \
         --zookeeper-username-file and --zookeeper-password-file"
    )]
    Unauthenticated,
}

impl Error {
    /// Classifies the client's error for a call about `path`.
    pub fn of(path: &str, error: client::Error) -> Self {
        use client::Error as E;
        let (path, cause) = (path.to_owned(), error.to_string());
        match error {
            E::NoNode | E::NodeExists | E::BadVersion | E::NotEmpty => Self::Conflict { index: 0, path },
            E::NoAuth | E::AuthFailed | E::InvalidAcl => Self::Denied { path, cause },
            E::BadArguments(_) | E::NoChildrenForEphemerals | E::QuotaExceeded => {
                Self::Invalid { path, cause }
            }
            // A reset connection comes as `Custom`, so whatever is not a known refusal is in doubt.
            _ => Self::Unknown { path, cause },
        }
    }

    /// A short, fixed word for the kind of failure.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Conflict { .. } => "conflict",
            Self::Denied { .. } | Self::Unauthenticated => "denied",
            Self::Unreachable { .. } => "unreachable",
            Self::Invalid { .. } => "invalid",
            Self::Unknown { .. } => "unknown",
        }
    }
}

/// A setting that is missing or malformed, or that names a file which is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("--{flag} (MACHINEID_{}): {problem}", flag.to_uppercase().replace('-', "_"))]
pub struct SettingError {
    flag: &'static str,
    problem: String,
}

impl SettingError {
    pub(super) fn new(flag: &'static str, problem: impl ToString) -> Self {
        Self { flag, problem: problem.to_string() }
    }
}
