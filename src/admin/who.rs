//! The holders of one id, past and present.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Admin;
use crate::clock::{self, Millis};
use crate::lease::{Dir, Tenure, User};
use crate::model::config::PoolConfig;
use crate::model::history::{Doubt, holders_at};
use crate::store::Store;
use crate::zk::Session;

/// The holders of an id. Times are in epoch milliseconds.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holders {
    /// The pool's name.
    pub pool: String,
    /// The id.
    pub id: u32,
    /// The moment that was asked about, if any.
    pub at: Option<Millis>,
    /// The earliest moment on record for the id.
    pub history_from: Option<Millis>,
    /// Those that may have held the id at that moment, or else all, the oldest first.
    pub holders: Vec<Tenure>,
    /// Why they are no full answer for that moment.
    pub doubt: Option<Doubt>,
}

impl Admin {
    pub(super) async fn who(
        &self,
        session: &Session,
        pool: &str,
        id: u32,
        at: Option<Millis>,
    ) -> Result<Holders> {
        let object = self.pool(pool).await?;
        let config = PoolConfig::of(&object).with_context(|| format!("pool {pool} is invalid"))?;
        let mut store = Store::new(session.clone(), &object.cosid_namespace())?;
        // Leases first: one that ends meanwhile is then seen twice, and not missed.
        store.refresh().await?;
        let mut tenures = store.history(id).await?;
        for holder in store.ledger().holders_of(id) {
            let mut tenure = Tenure::of(&holder);
            if matches!(tenure.user, User::Instance { .. }) {
                let path = store.ledger().layout().path(&Dir::Held.key(holder.instance.clone()));
                tenure.from = session.stat(&path).await?.map(|stat| stat.ctime);
            }
            let is_same = |past: &Tenure| past.from == tenure.from && past.user == tenure.user;
            // A lease that was ended in error and recorded again still has its holder.
            tenures.retain(|past| tenure.from.is_none() || !is_same(past));
            tenures.push(tenure);
        }
        // Another cluster's pool may be wider.
        ensure!(
            id <= config.max_id() || !tenures.is_empty(),
            "pool {pool} has no id {id}; its ids go up to {}",
            config.max_id()
        );
        let history_from = tenures.iter().filter_map(|tenure| tenure.from.or(tenure.until)).min();
        let (holders, doubt) = match at {
            Some(at) => holders_at(&tenures, at, config.reuse_delay, clock::now()),
            None => (tenures, None),
        };
        Ok(Holders { pool: config.name, id, at, history_from, holders, doubt })
    }
}
