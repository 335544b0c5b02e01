//! ZooKeeper as a map, behind the production store's `Connection`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use machineid::clock::Millis;
use machineid::lease::Ledger;
use machineid::store::{Connection, Store};
use machineid::zk::{Error, Node, Op, Overhead};

#[derive(Clone, Default)]
pub struct Tree {
    pub nodes: BTreeMap<String, Node>,
    /// By parent, the last transaction that added or removed a child.
    children_changed: BTreeMap<String, i64>,
    zxid: i64,
}

impl Tree {
    /// Applies all steps, or returns the index of the first that fails.
    pub fn commit(&mut self, ops: &[Op], clock: Millis) -> Result<i64, usize> {
        let zxid = self.zxid + 1;
        let mut written = BTreeMap::<&str, Option<Node>>::new();
        for (index, op) in ops.iter().enumerate() {
            let found = written.get(op.path()).map_or(self.nodes.get(op.path()), Option::as_ref);
            let found = found.map(|node| node.version);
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
            if node.as_ref().is_none_or(|node| node.version == 0) {
                self.children_changed.insert(path.rsplit_once('/').unwrap().0.to_owned(), zxid);
            }
            match node {
                Some(node) => self.nodes.insert(path.to_owned(), node),
                None => self.nodes.remove(path),
            };
        }
        self.zxid = zxid;
        Ok(zxid)
    }

    /// The same content, as if a client had created it all in the ensemble `newer`.
    pub fn written_over(mut self, newer: &Self, clock: Millis) -> Self {
        self.zxid = newer.zxid + 1;
        for node in self.nodes.values_mut() {
            *node = Node { data: std::mem::take(&mut node.data), version: 0, mtime: clock, mzxid: self.zxid };
        }
        self.children_changed.values_mut().for_each(|zxid| *zxid = self.zxid);
        self
    }
}

/// The one ensemble. Clones share it.
#[derive(Clone, Default)]
pub struct ZooKeeper {
    pub tree: Rc<RefCell<Tree>>,
    pub now: Rc<Cell<Millis>>,
}

impl ZooKeeper {
    pub fn has(&self, path: &str) -> bool {
        self.tree.borrow().nodes.contains_key(path)
    }

    /// A store whose calls all return at once.
    pub fn store(&self) -> Store<Link> {
        Store::new(Link { zookeeper: self.clone(), gate: None }, "pool").unwrap()
    }

    /// A store each of whose transactions waits at `gate`.
    pub fn gated_store(&self, gate: Rc<Gate>) -> Store<Link> {
        Store::new(Link { zookeeper: self.clone(), gate: Some(gate) }, "pool").unwrap()
    }

    pub fn ledger(&self) -> Ledger {
        let mut store = self.store();
        at_once(store.refresh()).unwrap();
        store.ledger().clone()
    }
}

pub fn at_once<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().expect("only a transaction at a gate waits")
}

/// What happens to a transaction on the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Answered,
    ReplyLost,
    RequestLost,
}

/// Holds a transaction back until the script delivers it.
#[derive(Default)]
pub struct Gate {
    pub delivery: Cell<Option<Delivery>>,
    /// The steps that went through and were applied.
    pub applied: RefCell<Vec<Op>>,
    pub lost_races: Cell<u64>,
}

pub struct Link {
    zookeeper: ZooKeeper,
    gate: Option<Rc<Gate>>,
}

impl Connection for Link {
    fn overhead(&self) -> Overhead {
        Overhead::default()
    }

    async fn sync(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn children_changed_at(&self, path: &str) -> Result<Option<i64>, Error> {
        Ok(self.zookeeper.tree.borrow().children_changed.get(path).copied())
    }

    async fn children(&self, paths: &[String]) -> Result<Vec<Vec<String>>, Error> {
        let tree = self.zookeeper.tree.borrow();
        let children = |parent: &String| {
            let prefix = format!("{parent}/");
            let below = tree.nodes.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
            below.map(str::to_owned).collect()
        };
        Ok(paths.iter().map(children).collect())
    }

    async fn get_all(&self, paths: &[String]) -> Result<Vec<Option<Node>>, Error> {
        let tree = self.zookeeper.tree.borrow();
        Ok(paths.iter().map(|path| tree.nodes.get(path).cloned()).collect())
    }

    async fn ensure(&self, _path: &str) -> Result<(), Error> {
        Ok(())
    }

    async fn commit(&self, ops: &[Op]) -> Result<Option<i64>, Error> {
        if ops.is_empty() {
            return Ok(None);
        }
        let delivery = match &self.gate {
            Some(gate) => {
                std::future::poll_fn(|_| gate.delivery.take().map_or(Poll::Pending, Poll::Ready)).await
            }
            None => Delivery::Answered,
        };
        let unknown = Err(Error::Unknown { path: String::new(), cause: String::new() });
        if delivery == Delivery::RequestLost {
            return unknown;
        }
        let result = self.zookeeper.tree.borrow_mut().commit(ops, self.zookeeper.now.get());
        if let Some(gate) = self.gate.as_ref().filter(|_| result.is_ok()) {
            gate.applied.borrow_mut().extend_from_slice(ops);
        }
        match result {
            _ if delivery == Delivery::ReplyLost => unknown,
            Ok(zxid) => Ok(Some(zxid)),
            Err(index) => Err(Error::Conflict { index, path: ops[index].path().to_owned() }),
        }
    }

    async fn back_off(&self, _pause: Duration) {
        if let Some(gate) = &self.gate {
            gate.lost_races.update(|count| count + 1);
        }
    }
}
