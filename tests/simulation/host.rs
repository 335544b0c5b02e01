//! A machine outside Kubernetes that runs commands under `machineid exec`, with the production store.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use machineid::clock::Millis;
use machineid::lease::{self, ClusterRecord, ProcessRecord};
use machineid::model::process::Holding;
use machineid::model::release::{HostView, abandoned};
use machineid::model::request::Request;
use machineid::store::{Applicant, Renewal, Store};

use crate::world::{EXPIRE_AFTER, Shared};
use crate::zookeeper::{Delivery, Gate, Link, at_once};

/// Numbers pick among the running commands.
#[derive(Clone, Copy, Debug)]
pub enum HostStep {
    Start { count: u32, expires: bool, delivery: Delivery },
    Renew(usize, Delivery),
    Exit(usize, Delivery),
    Kill(usize),
    Reboot,
}

impl HostStep {
    pub fn random(random: &mut Rng) -> Self {
        let pick = random.usize(..4);
        let delivery = match random.u8(..8) {
            0 => Delivery::RequestLost,
            1 => Delivery::ReplyLost,
            _ => Delivery::Answered,
        };
        match random.u8(..12) {
            0..5 => Self::Start { count: 1 + u32::from(pick == 0), expires: random.bool(), delivery },
            5..8 => Self::Renew(pick, delivery),
            8..10 => Self::Exit(pick, delivery),
            10 => Self::Kill(pick),
            _ => Self::Reboot,
        }
    }
}

struct Command {
    holding: Holding,
    /// When its last successful renewal began, by the host's clock.
    renewed: Millis,
}

pub struct Host {
    identity: lease::Host,
    skew: Millis,
    booted_at: Millis,
    /// By mark.
    running: BTreeMap<u64, Command>,
    /// The clusters' records that the last loss brought back.
    restored: Vec<ClusterRecord>,
}

impl HostView for Host {
    fn host(&self) -> &lease::Host {
        &self.identity
    }

    fn booted_at(&self) -> Millis {
        self.booted_at
    }

    fn has_ended(&self, process: &ProcessRecord) -> bool {
        !self.running.contains_key(&process.mark)
    }
}

impl Host {
    pub fn new(number: usize, skew: Millis) -> Self {
        let name = format!("host-{number}");
        let identity =
            lease::Host { machine: Some(name.clone()), boot: name.clone(), name, pid_namespace: 1 };
        Self { identity, skew, booted_at: 0, running: BTreeMap::new(), restored: Vec::new() }
    }

    pub fn step(&mut self, step: HostStep, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        let pick = |number: usize| self.running.keys().nth(number % self.running.len().max(1)).copied();
        match step {
            HostStep::Start { count, expires, delivery } => self.start(count, expires, delivery, shared),
            HostStep::Renew(number, delivery) => {
                pick(number).into_iter().for_each(|mark| self.renew(mark, delivery, shared))
            }
            HostStep::Exit(number, delivery) => {
                let Some(mark) = pick(number) else { return };
                let holding = self.stop(mark, clock, shared);
                let _ = at_once(store(delivery, shared).give_back(mark, Some(&holding), clock));
            }
            HostStep::Kill(number) => {
                pick(number).into_iter().for_each(|mark| _ = self.stop(mark, clock, shared))
            }
            HostStep::Reboot => {
                self.marks(|_| true).into_iter().for_each(|mark| _ = self.stop(mark, clock, shared));
                self.identity.boot.push('+');
                self.booted_at = clock + 10;
            }
        }
    }

    fn start(&mut self, count: u32, expires: bool, delivery: Delivery, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        // No promise is made between the restore of a fresh backup and the moment that an operator notices.
        let misleads = |record: &ClusterRecord| {
            let serving_at = record.pool.as_ref().and_then(|pool| pool.serving_at);
            self.restored.contains(record) && serving_at > Some(clock - EXPIRE_AFTER)
        };
        if shared.zookeeper.ledger().clusters().values().any(|record| misleads(&record.value)) {
            return;
        }
        let mark = shared.random.u64(..);
        let process = ProcessRecord { host: self.identity.clone(), mark, ..ProcessRecord::default() };
        for (attempt, delivery) in (0..).zip([delivery, Delivery::Answered]) {
            let applicant = Applicant { process: process.clone(), count, expires, attempt };
            if let Ok(Ok(holding)) = at_once(store(delivery, shared).acquire(&applicant, self, clock)) {
                shared.checker.count("commands");
                let name = format!("command {mark:x}");
                holding.ids().into_iter().for_each(|id| shared.checker.start(&name, id, clock));
                self.running.insert(mark, Command { holding, renewed: clock });
                return;
            }
        }
        at_once(store(Delivery::Answered, shared).give_back(mark, None, clock)).unwrap();
    }

    fn renew(&mut self, mark: u64, delivery: Delivery, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        match at_once(store(delivery, shared).maintain(&self.running[&mark].holding, self, clock)) {
            Ok(Renewal::Lost(lost)) => shared.checker.fail(format!("command {mark:x} has to stop: {lost}")),
            Ok(Renewal::Postponed) | Err(_) => {}
            Ok(renewal) => {
                if renewal == Renewal::Restored {
                    shared.checker.count("restored commands");
                }
                self.running.get_mut(&mark).unwrap().renewed = clock;
            }
        }
    }

    /// A command under `--expire` runs until the last moment that it may.
    pub fn pass_time(&mut self, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        let end = |command: &Command| Some(command.renewed + command.holding.expire_after()?);
        for mark in self.marks(|command| end(command).is_some_and(|end| end <= clock)) {
            shared.checker.count("expired commands");
            self.stop(mark, end(&self.running[&mark]).unwrap() - 1, shared);
        }
    }

    /// A command that never stops by itself must reach ZooKeeper before the pause is over.
    pub fn after_loss(&mut self, shared: &mut Shared) {
        self.restored = shared.zookeeper.ledger().clusters().values().map(|it| it.value.clone()).collect();
        for mark in self.marks(|command| command.holding.expire_after().is_none()) {
            self.renew(mark, Delivery::Answered, shared);
        }
    }

    /// Kills all commands, and frees what the next `exec` would.
    pub fn calm_down(&mut self, shared: &mut Shared) {
        let clock = shared.now + self.skew;
        self.marks(|_| true).into_iter().for_each(|mark| _ = self.stop(mark, clock, shared));
        let ledger = shared.zookeeper.ledger();
        let requests: Vec<Request> =
            abandoned(&ledger, self, clock).into_iter().map(Request::Release).collect();
        at_once(shared.zookeeper.store().apply(&requests, clock)).unwrap();
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.running.values().flat_map(|command| command.holding.ids())
    }

    fn marks(&self, is_wanted: impl Fn(&Command) -> bool) -> Vec<u64> {
        self.running.iter().filter(|(_, command)| is_wanted(command)).map(|(mark, _)| *mark).collect()
    }

    fn stop(&mut self, mark: u64, clock: Millis, shared: &mut Shared) -> Holding {
        let holding = self.running.remove(&mark).unwrap().holding;
        holding.ids().into_iter().for_each(|id| shared.checker.stop(id, clock));
        holding
    }
}

fn store(delivery: Delivery, shared: &Shared) -> Store<Link> {
    if delivery == Delivery::Answered {
        return shared.zookeeper.store();
    }
    let gate = Rc::<Gate>::default();
    gate.delivery.set(Some(delivery));
    shared.zookeeper.gated_store(gate)
}
