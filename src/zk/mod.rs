//! ZooKeeper sessions whose calls have deadlines and tell a refusal from an unknown outcome.

mod acl;
mod address;
mod connector;
mod credentials;
mod error;
mod metrics;
mod op;
mod session;
mod settings;
mod tls;

pub use connector::Connector;
pub use credentials::Auth;
pub use error::{Error, SettingError};
pub use metrics::Metrics;
pub use op::{MAX_REQUEST_BYTES, Node, Op, Overhead};
pub use session::Session;
pub use settings::Settings;
