//! ZooKeeper as a map, and what the store does between the ledger and it.

use std::collections::BTreeMap;

use machineid::lease::{Dir, Key, Layout, Ledger, Millis, Transaction};
use machineid::zk::{Node, Op};

pub fn ledger() -> Ledger {
    Ledger::new(Layout::new("pool").unwrap())
}

#[derive(Clone, Default)]
pub struct Tree {
    pub nodes: BTreeMap<String, Node>,
    zxid: i64,
}

impl Tree {
    /// Applies all steps, or returns the index of the first that fails.
    pub fn commit(&mut self, ops: &[Op], clock: Millis) -> Result<i64, usize> {
        let (mut written, zxid) = (BTreeMap::<&str, Option<Node>>::new(), self.zxid + 1);
        for (index, op) in ops.iter().enumerate() {
            let found = written
                .get(op.path())
                .map_or(self.nodes.get(op.path()), Option::as_ref)
                .map(|node| node.version);
            let matches = |version: &Option<i32>| found.is_some() && (version.is_none() || *version == found);
            let node =
                |data: &[u8], version| Some(Node { data: data.to_vec(), version, mtime: clock, mzxid: zxid });
            let result = match op {
                Op::Check { version, .. } if matches(version) => continue,
                Op::Create { data, .. } if found.is_none() => node(data, 0),
                Op::Set { data, version, .. } if matches(version) => node(data, found.unwrap() + 1),
                Op::Delete { version, .. } if matches(version) => None,
                _ => return Err(index),
            };
            written.insert(op.path(), result);
        }
        for (path, node) in written {
            match node {
                Some(node) => self.nodes.insert(path.to_owned(), node),
                None => self.nodes.remove(path),
            };
        }
        self.zxid = zxid;
        Ok(zxid)
    }

    fn read(&self, ledger: &Ledger, keys: impl IntoIterator<Item = Key>) -> Vec<(Key, Option<Node>)> {
        keys.into_iter()
            .map(|key| (key.clone(), self.nodes.get(&ledger.layout().path(&key)).cloned()))
            .collect()
    }

    /// Whether the records that a transaction assumes are still there.
    pub fn bears_out(&self, ledger: &Ledger, transaction: &Transaction) -> bool {
        let read = self.read(ledger, transaction.assumes.iter().map(|(key, _)| key.clone()));
        transaction.holds_for(&read.into_iter().map(|(_, node)| node).collect::<Vec<_>>())
    }

    pub fn reread(&self, ledger: &mut Ledger) {
        let nodes = self.read(ledger, ledger.unconfirmed().to_vec());
        ledger.absorb(nodes, false);
    }

    pub fn refresh(&self, ledger: &mut Ledger) {
        let mut keys = vec![Key::counter()];
        for dir in Dir::PARENTS {
            let parent = ledger.layout().dir(dir) + "/";
            let children =
                self.nodes.range(parent.clone()..).map_while(|(path, _)| path.strip_prefix(&parent));
            keys.extend(children.map(|name| dir.key(name)));
            keys.extend(ledger.names(dir).into_iter().map(|name| dir.key(name)));
        }
        keys.sort();
        keys.dedup();
        let nodes = self.read(ledger, keys);
        ledger.absorb(nodes, true);
    }
}
