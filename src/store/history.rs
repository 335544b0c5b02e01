//! Adds ended leases to the history, in the transaction that ends them. The ledger keeps none of it.

use std::collections::BTreeMap;

use super::plan::Transaction;
use super::{Connection, Error, Store};
use crate::lease::Tenure;
use crate::zk::{MAX_REQUEST_BYTES, Op};

impl<C: Connection> Store<C> {
    /// The past holders of `id` that are still on record, the oldest first.
    pub async fn history(&self, id: u32) -> Result<Vec<Tenure>, Error> {
        let node = self.connection.get_all(&[self.ledger.layout().history(id)]).await?.pop().flatten();
        Ok(Tenure::parse_all(&node.unwrap_or_default().data).filter(|tenure| tenure.id == id).collect())
    }

    /// Appends the steps that record the leases that `transaction` ends.
    pub(super) async fn add_history(&self, transaction: &mut Transaction) -> Result<(), Error> {
        let mut by_path: BTreeMap<String, Vec<Tenure>> = BTreeMap::new();
        for tenure in transaction.ended.drain(..) {
            by_path.entry(self.ledger.layout().history(tenure.id)).or_default().push(tenure);
        }
        if by_path.is_empty() {
            return Ok(());
        }
        let nodes = self.connection.get_all(&Vec::from_iter(by_path.keys().cloned())).await?;
        let overhead = self.connection.overhead();
        let mut bytes: usize = transaction.ops.iter().map(|op| overhead.size_of(op)).sum();
        for ((path, tenures), node) in by_path.into_iter().zip(nodes) {
            let version = node.as_ref().map(|node| node.version);
            let mut data = node.unwrap_or_default().data;
            tenures.iter().for_each(|tenure| tenure.append_to(&mut data));
            let step = match version {
                Some(_) => Op::Set { path, data, version },
                None => Op::Create { path, data },
            };
            bytes += overhead.size_of(&step);
            // The planner leaves room. Even so, a gap in the history is better than a lease that cannot end.
            if bytes <= MAX_REQUEST_BYTES {
                transaction.ops.push(step);
            }
        }
        Ok(())
    }
}
