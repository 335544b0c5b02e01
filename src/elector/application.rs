//! What an elector tells the program that it elects.

use super::Error;
use crate::zk::{self, Session};

/// The program behind a candidate. Its methods are called one at a time.
///
/// The futures of `become_active`, `become_standby` and `fence` are dropped if the connection is lost or
/// the candidate quits before they finish, and `enter_neutral` follows. No method may wait for
/// [`Elector::quit`](super::Elector::quit).
pub trait Application: Send + 'static {
    /// This candidate holds the lock and has left its breadcrumb. An error gives the lock up.
    fn become_active(&mut self, session: &Session) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Another candidate holds the lock.
    fn become_standby(&mut self, session: &Session) -> impl Future<Output = ()> + Send;

    /// Stop acting now, and drop every clone of the session, for a clone keeps it open.
    ///
    /// It ends each role: when the connection or the lock is lost, when fencing or activation fails, and
    /// on quitting. The lock is not given up before this returns.
    fn enter_neutral(&mut self) -> impl Future<Output = ()> + Send;

    /// Make sure that the candidate with the data `old_active` can do no more harm. An error gives the
    /// lock up.
    fn fence(
        &mut self,
        session: &Session,
        old_active: &[u8],
    ) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// An attempt to reach ZooKeeper failed, and another follows.
    fn unavailable(&mut self, _error: &zk::Error) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// The candidate has left the election, because trying again would not help.
    fn fatal(&mut self, error: Error) -> impl Future<Output = ()> + Send;
}
