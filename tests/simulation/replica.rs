//! A replica of the operator: the production steward and ledger, with their I/O cut into steps.

use std::collections::BTreeSet;

use machineid::controller::decide::{Action, Change, Happening, Lane, Steward};
use machineid::controller::gather::{Census, Pod, Roster, Scope, SetReading};
use machineid::lease::{Fence, Ledger, Millis, Name, Record, Request, Transaction};
use machineid::zk::{Node, Op};

use crate::cluster::{Cluster, is_labelled};
use crate::tree;
use crate::world::Shared;

pub struct Replica {
    pub skew: Millis,
    roster: Roster,
    /// How many of the cluster's events it has seen.
    cursor: usize,
    pub term: Option<Term>,
}

pub struct Term {
    pub steward: Steward,
    pub epoch: String,
    ledger: Ledger,
    fence: Fence,
    status_version: u64,
    /// A planned transaction that has not reached ZooKeeper.
    planned: Option<(Vec<Change>, Transaction, Millis)>,
}

impl Replica {
    pub fn new(skew: Millis) -> Self {
        Self { skew, roster: Roster::default(), cursor: 0, term: None }
    }

    pub fn watch(&mut self, events: usize, cluster: &Cluster, now: Millis) {
        for (pod, left) in cluster.events[self.cursor..].iter().take(events) {
            let pod = Pod::of((**pod).clone(), now + self.skew);
            let uid = pod.uid.clone();
            self.roster.saw(pod, now + self.skew);
            if *left {
                self.roster.lost(&uid, now + self.skew);
            }
            self.cursor += 1;
        }
    }

    /// Lists anew, which loses the events that were on their way.
    pub fn relist(&mut self, cluster: &Cluster, now: Millis) {
        let mut unlisted: BTreeSet<Name> = self.roster.present().map(|entry| entry.pod.uid.clone()).collect();
        for (uid, pod) in cluster.pods.iter().filter(|(_, pod)| is_labelled(pod)) {
            unlisted.remove(uid.as_str());
            self.roster.saw(Pod::of((**pod).clone(), now + self.skew), now + self.skew);
        }
        unlisted.iter().for_each(|uid| self.roster.lost(uid, now + self.skew));
        self.cursor = cluster.events.len();
    }

    pub fn elect(&mut self, cluster: &Cluster, shared: &mut Shared) {
        let (parent, seed) = (format!("/epoch/{}/", cluster.uid), shared.random.u64(..));
        let epoch = format!("{parent}{seed}");
        shared.tree.nodes.retain(|path, _| !path.starts_with(&parent));
        shared.tree.nodes.insert(epoch.clone(), Node::default());
        shared.checker.count("failovers");
        self.watch(usize::MAX, cluster, shared.now);
        let (uid, now) = (Name::from(cluster.uid.as_str()), shared.now + self.skew);
        self.term = Some(Term {
            steward: Steward::new(uid.clone(), cluster.rules.clone(), cluster.witness.clone(), seed, now),
            fence: Fence { epoch: epoch.clone(), cluster: uid },
            epoch,
            ledger: tree::ledger(),
            status_version: cluster.status_version,
            planned: None,
        });
        self.refresh(shared);
    }

    pub fn refresh(&mut self, shared: &Shared) {
        if let Some(term) = self.term.as_mut().filter(|term| term.planned.is_none()) {
            shared.tree.refresh(&mut term.ledger);
            term.steward.ledger_was_read();
        }
    }

    /// What the worker does at a tick.
    pub fn tick(&mut self, cluster: &Cluster, now: Millis) {
        let (Some(term), clock) = (&mut self.term, now + self.skew) else { return };
        term.steward.set_rules(cluster.rules.clone(), clock);
        term.steward.tick(clock);
        let (scope, sets) = term.steward.survey();
        let mut nodes = cluster.read_nodes(now);
        nodes.retain(|name, _| {
            matches!(&scope, Scope::Named(names) if names.contains(name)) || scope == Scope::All
        });
        term.steward.saw_nodes(Census { scope, started: clock, finished: clock, nodes });
        let wants = SetReading { ordinals: 0..cluster.set_replicas, pool: Some(cluster.rules.pool.clone()) };
        term.steward.saw_sets(sets.into_iter().map(|set| (set, wants.clone())).collect());
    }

    /// Decides and plans, and returns the calls to send.
    pub fn decide(&mut self, shared: &Shared) -> Vec<Action> {
        let Some(term) = self.term.as_mut().filter(|term| term.planned.is_none()) else { return Vec::new() };
        let clock = shared.now + self.skew;
        let changes = term.steward.decide(&mut self.roster, &term.ledger, clock);
        let calls = [Lane::Urgent, Lane::Background]
            .map(|lane| std::iter::from_fn(|| term.steward.next_action(lane)).collect::<Vec<_>>());
        if !changes.is_empty() {
            term.plan(changes, clock, shared);
        }
        calls.concat()
    }

    /// Sends the planned transaction, and returns whether there may be more to do.
    pub fn commit(&mut self, applied: bool, answered: bool, shared: &mut Shared) -> bool {
        let Some(term) = &mut self.term else { return false };
        let Some((changes, transaction, clock)) = term.planned.take() else { return false };
        let result = match applied && shared.tree.bears_out(&term.ledger, &transaction) {
            true => shared.tree.commit(&transaction.ops, shared.now),
            false => Err(usize::MAX),
        };
        if result.is_ok() && !transaction.ops.is_empty() {
            term.audit(&changes, &transaction, clock, shared);
        }
        match result {
            _ if !answered => {
                shared.checker.count("lost replies");
                self.refresh(shared);
            }
            Ok(zxid) => term.ledger.confirm(Some(zxid)),
            Err(0) => {
                shared.checker.count("fenced writes");
                self.term = None;
            }
            Err(_) => {
                shared.checker.count("lost races");
                shared.tree.reread(&mut term.ledger);
                term.steward.ledger_was_read();
                term.plan(changes, clock, shared);
            }
        }
        transaction.outcomes.iter().any(Option::is_some)
    }

    /// Writes the witness to the status. Only the active replica keeps up with the status's version.
    pub fn publish(&mut self, cluster: &mut Cluster, shared: &Shared) {
        let Some(term) = self.term.as_mut().filter(|term| term.planned.is_none()) else { return };
        let Some(witness) = term.steward.witness().cloned() else { return };
        if term.status_version == cluster.status_version || shared.tree.nodes.contains_key(&term.epoch) {
            term.steward.witnessed(&witness);
            cluster.witness = Some(witness);
            cluster.status_version += 1;
            term.status_version = cluster.status_version;
        }
    }
}

impl Term {
    fn plan(&mut self, changes: Vec<Change>, clock: Millis, shared: &Shared) {
        let requests: Vec<Request> = changes.iter().map(|change| change.request.clone()).collect();
        let mut transaction = self.ledger.plan(&requests, Some(&self.fence), clock);
        if transaction.needs_refresh {
            shared.tree.refresh(&mut self.ledger);
            self.steward.ledger_was_read();
            transaction = self.ledger.plan(&requests, Some(&self.fence), clock);
        }
        self.planned = Some((changes, transaction, clock));
    }

    fn audit(&self, changes: &[Change], transaction: &Transaction, clock: Millis, shared: &mut Shared) {
        if !shared.tree.nodes.contains_key(&self.epoch) {
            shared.checker.fail("a deposed replica wrote to ZooKeeper".into());
        }
        for op in &transaction.ops {
            if let Op::Create { path, data } = op
                && path.contains("__revert")
                && Record::parse(data).is_none_or(|record| record.stamp > clock)
            {
                shared.checker.fail(format!("{path} is post-dated"));
            }
        }
        let made = changes.iter().zip(&transaction.outcomes).filter(|(_, outcome)| outcome.is_some());
        for news in made.filter_map(|(change, _)| change.news.as_ref()) {
            match news.happening {
                Happening::Quarantined { .. } => shared.checker.count("quarantines"),
                Happening::Restored => shared.checker.count("restored records"),
                Happening::Recovered => shared.checker.count("recoveries"),
                Happening::Found { .. } => shared.checker.count("lost ids found"),
                _ => {}
            }
        }
    }
}
