//! Clusters, replicas and clients around one ZooKeeper, and the course of a run.

use fastrand::Rng;
use machineid::clock::Millis;
use machineid::model::config::PoolConfig;

use crate::checker::{Checker, Tally};
use crate::client::Client;
use crate::cluster::{self, Cluster, Node};
use crate::host::Host;
use crate::replica::Replica;
use crate::script::{ClientStep, ClusterStep, ReplicaStep, Script, Step};
use crate::site::Site;
use crate::zookeeper::{Tree, ZooKeeper};

pub const POOL: &str = "pool";
pub const EXPIRE_AFTER: Millis = 5000;
pub const QUARANTINE: Millis = 5000;
pub const GRACE: Millis = 1000;
pub const LIST_VALIDITY: Millis = 12_000;
const REUSE_DELAY: Millis = 1000;

pub struct Shared {
    pub now: Millis,
    pub zookeeper: ZooKeeper,
    pub checker: Checker,
    pub random: Rng,
    pub lost_data: bool,
}

struct World {
    shared: Shared,
    sites: Vec<Site>,
    clients: [Client; 2],
    hosts: [Host; 2],
    backup: Option<Tree>,
}

/// Plays the script, lets the faults end, and checks that every id comes back.
pub fn run(script: &Script) -> Result<Tally, String> {
    let mut world = World::new(script);
    for step in &script.steps {
        world.step(*step);
    }
    world.calm_down();
    let checker = world.shared.checker;
    checker.failure.map_or(Ok(checker.tally), Err)
}

impl World {
    fn new(script: &Script) -> Self {
        let mut random = Rng::with_seed(script.seed);
        let mut skew = || [0, REUSE_DELAY - 2, random.i64(0..REUSE_DELAY - 1)][random.usize(..3)];
        let config = PoolConfig {
            name: POOL.into(),
            env: Vec::new(),
            machine_bits: script.machine_bits,
            expire_after: EXPIRE_AFTER,
            quarantine: QUARANTINE,
            reuse_delay: REUSE_DELAY,
            reserved: Vec::new(),
            reclaim_expired: script.reclaim_expired,
            spare: script.spare,
            spare_list_validity: LIST_VALIDITY,
            namespace_limit: None,
            terminating: false,
        };
        let site = |name: &&str| Site {
            cluster: Cluster::new(
                (*name).to_owned(),
                config.clone(),
                (0..3).map(|_| Node::new(skew())).collect(),
            ),
            replicas: [Replica::new(skew()), Replica::new(skew())],
            active: 0,
            calls: Vec::new(),
        };
        let mut sites: Vec<Site> = ["a-cluster", "b-cluster"][..script.clusters].iter().map(site).collect();
        let clients = [0, 1].map(|number| Client::new(number, skew(), script.reclaim_expired));
        let hosts = [0, 1].map(|number| Host::new(number, skew()));
        let mut shared = Shared {
            now: 1_000_000,
            zookeeper: ZooKeeper::default(),
            checker: Checker::default(),
            random,
            lost_data: false,
        };
        shared.zookeeper.now.set(shared.now);
        for site in &mut sites {
            site.confirm(&mut shared);
            site.step(0, ReplicaStep::Elect, &mut shared);
            site.settle(0, true, &mut shared);
        }
        Self { shared, sites, clients, hosts, backup: None }
    }

    fn step(&mut self, step: Step) {
        let (count, max) = (self.sites.len(), self.sites[0].cluster.config.max_id());
        match step {
            Step::Cluster(site, ClusterStep::Arrive { call, answered }) => {
                self.sites[site % count].arrive(call, answered, &mut self.shared)
            }
            Step::Cluster(site, ClusterStep::Restore) => self.restore_etcd(site % count),
            Step::Cluster(site, step) => self.sites[site % count].cluster.step(step, &mut self.shared),
            Step::Replica(site, replica, step) => {
                self.sites[site % count].step(replica, step, &mut self.shared)
            }
            Step::Client(client, step) => self.clients[client].step(step, max, &mut self.shared),
            Step::Host(host, step) => self.hosts[host].step(step, &mut self.shared),
            Step::Stall(millis) => self.pass(millis),
            Step::Work(seconds) => (0..seconds).for_each(|_| self.work()),
            Step::Outage(seconds) => (0..seconds).for_each(|_| self.outage()),
            Step::Backup => self.backup = Some(self.shared.zookeeper.tree.borrow().clone()),
            Step::Restore => self.backup.clone().into_iter().for_each(|backup| self.lose(backup)),
            Step::WriteBack => {
                if let Some(backup) = self.backup.clone() {
                    self.shared.checker.count("dumps written back");
                    let rewritten =
                        backup.written_over(&self.shared.zookeeper.tree.borrow(), self.shared.now);
                    self.lose(rewritten);
                }
            }
            Step::Wipe => self.lose(Tree::default()),
        }
        self.pass(1);
    }

    fn pass(&mut self, millis: Millis) {
        self.shared.now += millis;
        self.shared.zookeeper.now.set(self.shared.now);
        self.sites.iter_mut().for_each(|site| site.cluster.pass_time(&mut self.shared));
        self.clients.iter_mut().for_each(|client| client.pass_time(&mut self.shared));
        self.hosts.iter_mut().for_each(|host| host.pass_time(&mut self.shared));
    }

    fn work(&mut self) {
        self.pass(1000);
        self.sites.iter_mut().for_each(|site| site.work(&mut self.shared));
    }

    fn outage(&mut self) {
        self.pass(1000);
        self.sites.iter_mut().for_each(|site| site.serve_spares(&mut self.shared));
    }

    /// Puts `older` in ZooKeeper's place, if the promises cover that: the loss reaches back past
    /// every cluster's witness, and the witnesses know of every id that has been handed out.
    fn lose(&mut self, older: Tree) {
        let before = self.shared.zookeeper.ledger();
        let after = ZooKeeper::default();
        after.tree.replace(older.clone());
        let after = after.ledger();
        let in_use =
            before.holders().map(|lease| lease.id).chain(self.clients.iter().filter_map(Client::id)).max();
        let in_use = self.hosts.iter().flat_map(Host::ids).chain(in_use).max();
        let covered = |site: &Site| {
            let Some(witness) = &site.cluster.witness else { return false };
            let sequence = witness.details.as_ref().unwrap().sequence;
            let record = after.clusters().get(site.cluster.uid.as_str()).map(|record| &record.value);
            let unnoticed = record.is_some_and(|record| {
                record.store_id == witness.store_id && record.sequence >= Some(sequence)
            });
            let issued = before.issued().map(i64::from).max(in_use.map(|id| i64::from(id) + 1));
            !unnoticed
                && issued <= Some(witness.issued)
                && site.cluster.witness_knows_every_grace()
                && site.cluster.pods.values().all(|pod| cluster::is_labelled(pod))
        };
        if !self.sites.iter().all(covered) || self.clients.iter().any(Client::outlives_its_lease) {
            return;
        }
        self.shared.checker.count("data losses");
        self.shared.zookeeper.tree.replace(older);
        self.shared.lost_data = true;
        self.hosts.iter_mut().for_each(|host| host.after_loss(&mut self.shared));
        self.sites.iter_mut().flat_map(|site| &mut site.replicas).for_each(|replica| replica.term = None);
        // Clusters that share a pool must each be back within `expireAfter`.
        if self.sites.len() > 1 {
            self.sites.iter_mut().for_each(|site| site.work(&mut self.shared));
        }
    }

    /// Restores a cluster's etcd. Its replicas survive with all they remember, and list the pods anew.
    fn restore_etcd(&mut self, site: usize) {
        let given_out_elsewhere = self.ids_of_other_clusters_pods(site);
        let site = &mut self.sites[site];
        let shared = &mut self.shared;
        // The promises do not cover losing both records of a pod: ZooKeeper's and etcd's.
        if shared.lost_data || !site.cluster.pods.values().all(|pod| cluster::is_labelled(pod)) {
            return;
        }
        // A pod that is scheduled a second time is noticed by the node in its holder record.
        if site.cluster.snapshot_lacks_a_binding() {
            site.work(shared);
        }
        // Nor do they cover a pod that ran unwatched, which the policies prevent.
        if site.cluster.has_lost_a_pod_unseen(&shared.zookeeper.ledger()) {
            return;
        }
        if !site.would_void_an_outdated_spare_list(shared.now) || !site.cluster.restore(shared.now) {
            return;
        }
        shared.checker.count("etcd restores");
        shared.now += 1;
        site.drop_calls(shared.now);
        for replica in &mut site.replicas {
            replica.relist(&site.cluster, shared.now);
        }
        site.replicas[1 - site.active].term = None;
        site.cluster.restart_restored_pods(&given_out_elsewhere, shared);
        site.serve_spares(shared);
        site.work(shared);
        for uid in site.cluster.unscheduled() {
            site.cluster.delete(&uid, shared);
        }
    }

    /// The ids that pods of the other clusters show or have leased, whether or not they have started.
    fn ids_of_other_clusters_pods(&self, site: usize) -> Vec<u32> {
        let ledger = self.shared.zookeeper.ledger();
        let mut ids = Vec::new();
        for (_, Site { cluster, .. }) in self.sites.iter().enumerate().filter(|(other, _)| *other != site) {
            let leases = ledger.holders().filter(|holder| holder.record_in(&cluster.uid).is_some());
            ids.extend(leases.map(|lease| lease.id));
            ids.extend(cluster.pods.values().flat_map(|pod| cluster::ids(pod)));
        }
        ids
    }

    fn calm_down(&mut self) {
        (0..2).for_each(|client| self.step(Step::Client(client, ClientStep::Release)));
        for site in &mut self.sites {
            let steps =
                (0..3).map(ClusterStep::Revive).chain([ClusterStep::ScaleSet(0), ClusterStep::Reserve(None)]);
            steps.for_each(|step| site.cluster.step(step, &mut self.shared));
            (0..site.calls.len()).for_each(|_| site.arrive(0, true, &mut self.shared));
            site.cluster.step(ClusterStep::Start { node: 0 }, &mut self.shared);
            for uid in site.cluster.pods.keys().cloned().collect::<Vec<_>>() {
                site.cluster.delete(&uid, &mut self.shared);
                site.cluster.remove(&uid, self.shared.now);
            }
            site.replicas[1 - site.active].term = None;
            // Every client has stopped, but a restore may have brought back its lease.
            site.cluster.config.reclaim_expired = true;
        }
        let count = self.sites[0].cluster.config.max_id() + 1;
        self.step(Step::Cluster(
            0,
            ClusterStep::Create { count, containers: 1, stateful: false, slow_to_stop: false },
        ));
        for _ in 0..120 {
            self.hosts.iter_mut().for_each(|host| host.calm_down(&mut self.shared));
            self.work();
            if self.sites[0].cluster.pods.values().any(|pod| !cluster::ids(pod).is_empty()) {
                return self.step(Step::Cluster(0, ClusterStep::Start { node: 0 }));
            }
        }
        let tree = self.shared.zookeeper.tree.borrow();
        let nodes =
            tree.nodes.iter().map(|(path, node)| format!("\n{path} {}", String::from_utf8_lossy(&node.data)));
        self.shared.checker.fail(format!("not all ids came back:{}", nodes.collect::<String>()));
    }
}
