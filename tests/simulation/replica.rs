//! A replica of the operator: the production pod cache, reconciler and store, driven step by step.

use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use machineid::clock::Millis;
use machineid::lease::{Name, StampedId};
use machineid::model::node::{NodeHistory, NodeSnapshot};
use machineid::model::observations::StatefulSet;
use machineid::model::operation::PodOperation;
use machineid::model::pod_cache::PodCache;
use machineid::model::reconcile::{Inputs, Reconciler};
use machineid::model::recovery::Registration;
use machineid::model::request::{Outcome, Request};
use machineid::model::write::{Event, Write};
use machineid::store::{self, Fence, Store};
use machineid::zk::{Node, Op};

use crate::cluster::{Cluster, WatchEvent, is_labelled};
use crate::spares::SpareServer;
use crate::world::{POOL, Shared};
use crate::zookeeper::{Delivery, Gate, Link, at_once};

pub struct Replica {
    pub skew: Millis,
    cache: PodCache,
    /// How many of the cluster's events it has seen.
    cursor: usize,
    nodes: NodeHistory,
    pub spares: SpareServer,
    pub term: Option<Term>,
}

pub struct Term {
    pub reconciler: Reconciler,
    pub epoch: String,
    status_version: u64,
    gate: Rc<Gate>,
    /// `None` while a call has it.
    store: Option<Store<Link>>,
    call: Option<StoreCall>,
}

/// A call to the store whose transaction has not reached ZooKeeper.
struct StoreCall {
    writes: Vec<Write>,
    clock: Millis,
    reads_before: u64,
    future: LocalBoxFuture<'static, Applied>,
}

struct Applied {
    store: Store<Link>,
    outcomes: Result<Vec<Outcome>, store::Error>,
}

impl Replica {
    pub fn new(skew: Millis) -> Self {
        Self {
            skew,
            cache: PodCache::default(),
            cursor: 0,
            nodes: NodeHistory::default(),
            spares: SpareServer::default(),
            term: None,
        }
    }

    pub fn watch(&mut self, events: usize, cluster: &Cluster, now: Millis) {
        for event in cluster.events[self.cursor..].iter().take(events) {
            match event {
                WatchEvent::Applied(pod) => _ = self.cache.apply(pod, now + self.skew),
                WatchEvent::Deleted(pod) => self.cache.delete(pod, now + self.skew),
            }
            self.cursor += 1;
        }
    }

    /// Lists anew, which loses the events that were on their way.
    pub fn relist(&mut self, cluster: &Cluster, now: Millis) {
        self.cache.start_list();
        for pod in cluster.pods.values().filter(|pod| is_labelled(pod)) {
            self.cache.apply(pod, now + self.skew);
        }
        self.cache.finish_list(now + self.skew);
        self.cursor = cluster.events.len();
    }

    pub fn elect(&mut self, cluster: &Cluster, shared: &mut Shared) {
        let parent = format!("/epoch/{}/", cluster.uid);
        let seed = shared.random.u64(..);
        let epoch = format!("{parent}{seed}");
        let mut tree = shared.zookeeper.tree.borrow_mut();
        tree.nodes.retain(|path, _| !path.starts_with(&parent));
        tree.nodes.insert(epoch.clone(), Node::default());
        drop(tree);
        shared.checker.count("failovers");
        self.watch(usize::MAX, cluster, shared.now);
        let uid = Name::from(cluster.uid.as_str());
        let gate = Rc::<Gate>::default();
        let fence = Fence { epoch: epoch.clone(), cluster: uid.clone() };
        self.term = Some(Term {
            reconciler: Reconciler::new(
                uid,
                cluster.config.clone(),
                Registration::new("zookeeper".into(), cluster.witness.clone(), seed),
                shared.now + self.skew,
            ),
            epoch,
            status_version: cluster.status_version,
            store: Some(shared.zookeeper.gated_store(gate.clone()).fenced(fence)),
            gate,
            call: None,
        });
        self.refresh();
    }

    pub fn refresh(&mut self) {
        if let Some(Term { store: Some(store), reconciler, .. }) = &mut self.term {
            at_once(store.refresh()).unwrap();
            reconciler.resync();
        }
    }

    /// What the worker does at a tick.
    pub fn tick(&mut self, cluster: &Cluster, now: Millis) {
        let Some(term) = &mut self.term else { return };
        let clock = now + self.skew;
        term.reconciler.set_config(cluster.config.clone(), clock);
        term.reconciler.tick(clock);
        let scope = term.reconciler.nodes_to_read();
        let mut nodes = cluster.read_nodes(now);
        nodes.retain(|name, _| scope.all || scope.named.contains(name));
        self.nodes.record(
            &NodeSnapshot { scope, started: clock, finished: clock, nodes },
            cluster.config.poll_interval(),
        );
        let wants = StatefulSet { ordinals: 0..cluster.set_replicas, pool: Some(POOL.into()) };
        let sets = term.reconciler.stateful_sets_to_read().into_iter().map(|set| (set, wants.clone()));
        term.reconciler.set_stateful_sets(sets.collect());
    }

    /// Reconciles, starts the store's call, and returns the pod operations to send.
    pub fn decide(&mut self, shared: &mut Shared) -> Vec<PodOperation> {
        let Some(term) = &mut self.term else { return Vec::new() };
        let Some(mut store) = term.store.take() else { return Vec::new() };
        let clock = shared.now + self.skew;
        let pods = self.cache.pool(POOL);
        let changed = pods.lock().take_changed();
        let inputs = Inputs { ledger: store.ledger(), pods: &pods.lock(), nodes: &self.nodes, now: clock };
        let writes = term.reconciler.reconcile(changed, inputs);
        let operations = term.reconciler.start_operations();
        if writes.is_empty() {
            term.store = Some(store);
            return operations;
        }
        let requests: Vec<Request> = writes.iter().map(|write| write.request.clone()).collect();
        let reads_before = store.reads();
        let future = async move {
            let outcomes = store.apply(&requests, clock).await;
            Applied { store, outcomes }
        };
        term.call = Some(StoreCall { writes, clock, reads_before, future: future.boxed_local() });
        self.resume(shared);
        operations
    }

    /// Lets the waiting transaction through, and returns whether there was one.
    pub fn commit(&mut self, delivery: Delivery, shared: &mut Shared) -> bool {
        let Some(term) = self.term.as_ref().filter(|term| term.call.is_some()) else { return false };
        term.gate.delivery.set(Some(delivery));
        self.resume(shared);
        true
    }

    /// Runs the store's call until it ends, or its next transaction waits.
    fn resume(&mut self, shared: &mut Shared) {
        let Some(term) = &mut self.term else { return };
        let Some(mut call) = term.call.take() else { return };
        let polled = call.future.poll_unpin(&mut Context::from_waker(Waker::noop()));
        term.check_applied(call.clock, shared);
        let Poll::Ready(Applied { store, outcomes }) = polled else {
            term.call = Some(call);
            return;
        };
        if store.reads() != call.reads_before {
            term.reconciler.resync();
        }
        term.store = Some(store);
        match outcomes {
            Ok(outcomes) => count_events(&call.writes, &outcomes, shared),
            Err(store::Error::Fenced { .. }) => {
                shared.checker.count("fenced writes");
                self.term = None;
            }
            Err(_) => {
                shared.checker.count("lost replies");
                self.refresh();
            }
        }
    }

    pub fn serve_spares(&mut self, cluster: &mut Cluster, shared: &mut Shared) -> Vec<PodOperation> {
        self.spares.serve(cluster, &self.cache.pool(POOL).lock(), shared.now + self.skew, shared)
    }

    /// Takes in the pool's status. Only the active replica keeps up with it.
    pub fn follow_status(&mut self, cluster: &Cluster, shared: &Shared) {
        if let Some(term) =
            self.term.as_mut().filter(|term| term.call.is_none() && shared.zookeeper.has(&term.epoch))
        {
            term.status_version = cluster.status_version;
            term.reconciler.set_stored_spares(self.spares.stored(cluster, shared.now + self.skew));
        }
    }

    /// Writes the witness and the spare list to the status, and returns whether they had changed.
    pub fn publish(&mut self, cluster: &mut Cluster) -> bool {
        let Some(term) = self.term.as_mut().filter(|term| term.call.is_none()) else { return false };
        let Some(witness) = term.reconciler.witness().cloned() else { return false };
        if term.status_version != cluster.status_version {
            return false;
        }
        term.reconciler.set_stored_witness(&witness);
        let spare_list = term.reconciler.next_spare_list().cloned();
        if spare_list.is_none() && cluster.witness.as_ref() == Some(&witness) {
            return false;
        }
        cluster.witness = Some(witness);
        cluster.spare_list = spare_list.or(cluster.spare_list.take());
        cluster.status_version += 1;
        true
    }
}

impl Term {
    fn check_applied(&self, clock: Millis, shared: &mut Shared) {
        (0..self.gate.lost_races.take()).for_each(|_| shared.checker.count("lost races"));
        let applied = self.gate.applied.take();
        if !applied.is_empty() && !shared.zookeeper.has(&self.epoch) {
            shared.checker.fail("a deposed replica wrote to ZooKeeper".into());
        }
        for op in applied {
            if let Op::Create { path, data } = op
                && path.contains("__revert")
                && StampedId::parse(&data).is_none_or(|released| released.stamp > clock)
            {
                shared.checker.fail(format!("{path} is post-dated"));
            }
        }
    }
}

fn count_events(writes: &[Write], outcomes: &[Outcome], shared: &mut Shared) {
    let made = writes.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_some());
    let is_remembered = |request: &Request| matches!(request, Request::Restore(restore) if restore.record.as_ref().is_some_and(|it| it.end.is_some()));
    for (event, request) in made.filter_map(|(write, _)| Some((write.event.as_ref()?, &write.request))) {
        match event {
            Event::Quarantined { .. } => shared.checker.count("quarantines"),
            Event::Restored if is_remembered(request) => shared.checker.count("remembered leases"),
            Event::Restored => shared.checker.count("restored records"),
            Event::Recovered => shared.checker.count("recoveries"),
            Event::Found { .. } => shared.checker.count("lost ids found"),
            _ => {}
        }
    }
}
