//! Brings the ledger up to date with what others wrote.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::{Dir, Error, Key, Name, Store};
use crate::zk::Node;

/// For each parent, the last transaction that added or removed a child.
pub(super) type Marks = Vec<Option<i64>>;

impl Store {
    /// Reads all that others may have written, and writes nothing. Returns false if a node that
    /// was listed had gone by the time it was read, so that an id may be in sight nowhere.
    pub async fn refresh(&mut self) -> Result<bool, Error> {
        let parents = Dir::PARENTS.map(|dir| self.ledger.layout.dir(dir));
        self.session.sync("/").await?;
        let before = self.marks(&parents).await?;
        let listed: Vec<Vec<Name>> = if self.ledger.complete
            && self.ledger.unconfirmed.is_empty()
            && self.marks.as_ref() == Some(&before)
        {
            Dir::PARENTS.iter().map(|dir| self.ledger.names(*dir)).collect()
        } else {
            let children = self.session.children(&parents).await?;
            children.into_iter().map(|names| names.into_iter().map(Name::from).collect()).collect()
        };

        let mut found = Vec::new();
        let mut to_read = vec![Key::counter()];
        let unconfirmed: BTreeSet<&Key> = self.ledger.unconfirmed.iter().collect();
        for (dir, mut names) in Dir::PARENTS.into_iter().zip(listed) {
            names.sort_unstable();
            let gone = self.ledger.names(dir).into_iter().filter(|name| names.binary_search(name).is_err());
            found.extend(gone.map(|name| (dir.key(name), None)));
            for key in names.into_iter().map(|name| dir.key(name)) {
                let known = self.ledger.version(&key).is_some();
                match dir {
                    Dir::Stable if known => {}
                    Dir::Stable => found.push((key, Some(Node::default()))),
                    _ if known
                        && self.ledger.is_own(&key, self.fence.as_ref())
                        && !unconfirmed.contains(&key) => {}
                    _ => to_read.push(key),
                }
            }
        }

        let nodes = self.read(&to_read).await?;
        let none_vanished = nodes.iter().skip(1).all(Option::is_some);
        let complete = self.marks(&parents).await? == before;
        self.ledger.absorb(found.into_iter().chain(to_read.into_iter().zip(nodes)), complete);
        self.marks = Some(before);
        Ok(none_vanished)
    }

    /// Reads the nodes of a transaction that failed or may have.
    pub(super) async fn reread(&mut self) -> Result<(), Error> {
        if !self.ledger.unconfirmed.is_empty() {
            let mut keys: BTreeSet<Key> = self.ledger.unconfirmed.iter().cloned().collect();
            // Whoever changed a lease may have changed its mark and its note with it.
            for lease in self.ledger.unconfirmed.iter().filter(|key| key.dir == Dir::Held) {
                keys.extend([Dir::Stable, Dir::Notes].map(|dir| dir.key(lease.name.clone())));
            }
            self.session.sync("/").await?;
            let nodes = self.read(&keys).await?;
            self.ledger.absorb(keys.into_iter().zip(nodes), false);
        }
        Ok(())
    }

    pub(super) async fn read(
        &self,
        keys: impl IntoIterator<Item = &Key>,
    ) -> Result<Vec<Option<Node>>, Error> {
        let paths: Vec<String> = keys.into_iter().map(|key| self.ledger.layout.path(key)).collect();
        Ok(self.session.get_all(&paths).await?)
    }

    async fn marks(&self, parents: &[String]) -> Result<Marks, Error> {
        let stats = try_join_all(parents.iter().map(|path| self.session.stat(path))).await?;
        Ok(stats.into_iter().map(|stat| Some(stat?.pzxid)).collect())
    }
}
