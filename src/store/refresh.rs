//! Brings the ledger up to date with what others wrote.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::{Connection, Error, Store};
use crate::lease::{Dir, Key, Name};
use crate::zk::Node;

impl<C: Connection> Store<C> {
    /// Reads all that others may have written, and writes nothing. Returns false if a znode that
    /// was listed had gone by the time it was read, so that an id may be in sight nowhere.
    pub async fn refresh(&mut self) -> Result<bool, Error> {
        let parents = Dir::PARENTS.map(|dir| self.ledger.layout().dir(dir));
        self.connection.sync().await?;
        let before = self.children_changed_at(&parents).await?;
        let names_are_current = self.ledger.is_complete()
            && self.unconfirmed.is_empty()
            && self.listed_at.as_ref() == Some(&before);
        let listed: Vec<Vec<Name>> = if names_are_current {
            Dir::PARENTS.iter().map(|dir| self.ledger.names(*dir)).collect()
        } else {
            let children = self.connection.children(&parents).await?;
            children.into_iter().map(|names| names.into_iter().map(Name::from).collect()).collect()
        };

        let mut found = Vec::new();
        let mut to_read = vec![Key::counter()];
        let unconfirmed: BTreeSet<&Key> = self.unconfirmed.iter().collect();
        for (dir, mut names) in Dir::PARENTS.into_iter().zip(listed) {
            names.sort_unstable();
            let gone = self.ledger.names(dir).into_iter().filter(|name| names.binary_search(name).is_err());
            found.extend(gone.map(|name| (dir.key(name), None)));
            for key in names.into_iter().map(|name| dir.key(name)) {
                let is_known = self.ledger.version(&key).is_some();
                let is_own = || self.fence.as_ref().is_some_and(|fence| fence.covers(&key, &self.ledger));
                if dir == Dir::Stable {
                    // A mark has no content to read.
                    found.extend((!is_known).then(|| (key, Some(Node::default()))));
                } else if !is_known || !is_own() || unconfirmed.contains(&key) {
                    to_read.push(key);
                }
            }
        }

        let nodes = self.read(&to_read).await?;
        let none_vanished = nodes.iter().skip(1).all(Option::is_some);
        let complete = self.children_changed_at(&parents).await? == before;
        self.take_in(found.into_iter().chain(to_read.into_iter().zip(nodes)), complete);
        self.listed_at = Some(before);
        Ok(none_vanished)
    }

    /// Reads the znodes of a transaction that failed or may have.
    pub(super) async fn read_unconfirmed(&mut self) -> Result<(), Error> {
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        let mut keys: BTreeSet<Key> = self.unconfirmed.iter().cloned().collect();
        // Whoever changed a lease may have changed its mark and its holder record with it.
        for lease in self.unconfirmed.iter().filter(|key| key.dir == Dir::Held) {
            keys.extend([Dir::Stable, Dir::Holders].map(|dir| dir.key(lease.name.clone())));
        }
        self.connection.sync().await?;
        let nodes = self.read(&keys).await?;
        self.take_in(keys.into_iter().zip(nodes), false);
        Ok(())
    }

    pub(super) async fn read(
        &self,
        keys: impl IntoIterator<Item = &Key>,
    ) -> Result<Vec<Option<Node>>, Error> {
        let paths: Vec<String> = keys.into_iter().map(|key| self.ledger.layout().path(key)).collect();
        Ok(self.connection.get_all(&paths).await?)
    }

    /// `nodes` must include every unconfirmed one.
    fn take_in(&mut self, nodes: impl Iterator<Item = (Key, Option<Node>)>, complete: bool) {
        for (key, node) in nodes {
            self.ledger.put(&key, node.as_ref());
        }
        self.ledger.set_complete(complete);
        self.unconfirmed.clear();
        self.reads += 1;
    }

    async fn children_changed_at(&self, parents: &[String]) -> Result<Vec<Option<i64>>, Error> {
        Ok(try_join_all(parents.iter().map(|path| self.connection.children_changed_at(path))).await?)
    }
}
