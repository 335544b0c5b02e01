//! The lease store as the operator uses it, beside CosId's and beside bare transactions.

use std::time::Duration;

use machineid::clock::Millis;
use machineid::lease::{ClusterRecord, HolderRecord, Instance, Lease, StampedId};
use machineid::model::allocation::{Cutoff, Sources};
use machineid::model::release::Proof;
use machineid::model::request::{Claim, Request};
use machineid::store::{Fence, Store, server_time};
use machineid::zk::{Op, Session};

use crate::Effort;
use crate::java::{Dialogue, java};
use crate::results::{Figure, Row, Samples};
use crate::setup::floor::{CLUSTER, EPOCH, Floor, pod};
use crate::support::ZooKeeper;

const POOL: usize = 1024;
const CONCURRENCIES: [usize; 4] = [1, 4, 16, 64];
const SAME_ZNODES: &str = "a bare multi of the same znodes";

/// A pool that is ready, as the operator has it before the first pod comes.
struct Ours {
    store: Store,
    pods: usize,
}

impl Ours {
    async fn open(session: &Session, namespace: &str) -> Self {
        let fence = Fence { epoch: EPOCH.into(), cluster: CLUSTER.into() };
        let mut ours = Self { store: Store::new(session.clone(), namespace).unwrap().fenced(fence), pods: 0 };
        ours.store.create_parents().await.unwrap();
        let member = ClusterRecord { store_id: "store".into(), machine_bits: 10, ..ClusterRecord::default() };
        ours.apply(&[Request::Register { cluster: CLUSTER.into(), record: member, issued: 0 }]).await;
        ours
    }

    /// The batch call. Every request must be met.
    async fn apply(&mut self, requests: &[Request]) -> Vec<Lease> {
        let outcomes = self.store.apply(requests, server_time()).await.unwrap();
        outcomes.into_iter().flat_map(|outcome| outcome.expect("a request was not met")).collect()
    }

    /// The claims of `count` new pods.
    fn claims(&mut self, count: usize) -> Vec<Request> {
        let now = server_time();
        let expired = Some(Cutoff { stamped: now - 3_600_000, written: now });
        let sources =
            Sources { own: true, released_before: Some(Millis::MAX), new: true, recent_after: None, expired };
        self.pods += count;
        let claim = |(name, note): (String, HolderRecord)| {
            let instances = vec![Instance::new(&name, true).unwrap()];
            Request::Claim(Claim { instances, max: POOL as u32 - 1, sources, record: Some(note) })
        };
        (self.pods - count..self.pods).map(pod).map(claim).collect()
    }

    async fn claim(&mut self, count: usize) -> Vec<Lease> {
        let claims = self.claims(count);
        self.apply(&claims).await
    }

    async fn release(&mut self, leases: Vec<Lease>) {
        let release = |lease| Request::Release(Proof::given_up_by_holder(lease, server_time()));
        self.apply(&leases.into_iter().map(release).collect::<Vec<_>>()).await;
    }
}

struct Bench {
    session: Session,
    cosid: Dialogue,
    effort: Effort,
}

/// A name that no pool has had.
fn fresh() -> String {
    format!("pool-{:08x}", fastrand::u32(..))
}

/// The first half of each row's rounds is not recorded: it has the JVMs compile their hot paths.
pub async fn measure(zookeeper: &ZooKeeper, effort: Effort) -> Vec<Row> {
    let session = zookeeper.session().await;
    session.ensure(EPOCH).await.unwrap();
    let cosid = Dialogue::start(java("benches/java", &[], "CosIdBench").arg(zookeeper.connect()));
    let mut bench = Bench { session, cosid, effort };

    let mut rows = bench.batches().await;
    for (state, held, released) in
        [("pool empty", 0, 0), ("1,023 held", 1023, 0), ("1,000 released", 0, 1000)]
    {
        rows.push(bench.cycles(state, held, released).await);
    }
    rows.push(bench.takeovers().await);
    rows
}

impl Bench {
    async fn cosid(&mut self, line: String) -> Duration {
        Duration::from_nanos(self.cosid.ask(&line).await.parse().unwrap())
    }

    /// Warms the JVM, tries rising concurrencies, and gives the best one with its median.
    async fn cosid_at_its_best(&mut self, work: impl Fn(usize) -> String) -> (Figure, usize) {
        self.cosid(work(1)).await;
        let mut best = (Duration::MAX, 0);
        for threads in CONCURRENCIES {
            let taken = self.cosid(work(threads)).await;
            // Past its best, more claimers only lose more races.
            if taken / 2 > best.0 {
                break;
            }
            best = best.min((taken, threads));
        }
        let mut samples = Samples::default();
        for _ in 0..self.effort.of(5) {
            samples.add(self.cosid(work(best.1)).await);
        }
        (samples.median(), best.1)
    }

    async fn batches(&mut self) -> Vec<Row> {
        let (size, rounds) = (self.effort.of(POOL), self.effort.of(21));
        let mut samples: [Samples; 4] = Default::default();
        for round in 0..2 * rounds {
            if round == rounds {
                samples = Default::default();
            }
            let [fill, renew, bare_fill, bare_renew] = &mut samples;
            let (mut ours, floor) = (Ours::open(&self.session, &fresh()).await, self.floor().await);
            let our_turn = async {
                let claims = ours.claims(size);
                let leases = fill.time(ours.apply(&claims)).await;
                let renewals: Vec<_> =
                    leases.into_iter().map(|lease| Request::Renew { lease, record: None }).collect();
                renew.time(ours.apply(&renewals)).await;
            };
            let bare_turn = async {
                for (samples, ops) in [(bare_fill, floor.fill(size)), (bare_renew, floor.renew(size))] {
                    samples.time(self.session.commit(&ops)).await.unwrap();
                }
            };
            // In a fixed order, the server's collector would pause the same side in every round.
            if round % 2 == 0 {
                our_turn.await;
                bare_turn.await;
            } else {
                bare_turn.await;
                our_turn.await;
            }
            // A growing tree would slow the server's collector and snapshots for the later rows.
            floor.clear(&self.session).await;
            Floor::of(ours.store.ledger().layout().clone()).clear(&self.session).await;
        }

        let theirs = [
            self.cosid_at_its_best(|threads| format!("fill {} {size} {threads}", fresh())).await,
            self.cosid_at_its_best(|threads| format!("renew last {threads}")).await,
        ];
        let [fill, renew, bare_fill, bare_renew] = samples;
        let [(cosid_fill, fillers), (cosid_renew, renewers)] = theirs;
        vec![
            Row::time("Fill a pool of 1,024", fill.median())
                .beats(&format!("CosId, {fillers} at a time"), cosid_fill, 30.0)
                .within(2.0, SAME_ZNODES, bare_fill.median()),
            // The renewal is one transaction, so a target beside CosId would measure ZooKeeper.
            Row::time("Renew 1,024 leases", renew.median())
                .beside(&format!("CosId, {renewers} at a time"), cosid_renew)
                .within(2.0, SAME_ZNODES, bare_renew.median()),
        ]
    }

    async fn floor(&self) -> Floor {
        Floor::create(&self.session, &fresh()).await
    }

    /// A namespace as CosId clients leave it.
    async fn cosid_pool(&self, held: usize, released: usize) -> (String, Floor) {
        let namespace = fresh();
        let floor = Floor::create(&self.session, &namespace).await;
        self.session.commit(&floor.cosid_pool(held, released)).await.unwrap();
        (namespace, floor)
    }

    async fn cycles(&mut self, state: &str, held: usize, released: usize) -> Row {
        let mut ours = Ours::open(&self.session, &fresh()).await;
        let mut leases = ours.claim(held + released).await;
        ours.release(leases.split_off(held)).await;
        let (theirs, _) = self.cosid_pool(held, released).await;
        let (_, floor) = self.cosid_pool(0, 1).await;
        self.session.ensure(&floor.history()).await.unwrap();

        let mut samples: [Samples; 3] = Default::default();
        for _warm_up_then_measurement in 0..2 {
            samples = Default::default();
            let [us, cosid, same] = &mut samples;
            // In runs of ten: taking turns each time would charge every side for the wake of another.
            for _ in 0..self.effort.of(16) {
                for _ in 0..10 {
                    let claim = ours.claims(1);
                    us.time(async {
                        let lease = ours.apply(&claim).await;
                        ours.release(lease).await;
                    })
                    .await;
                }
                let transactions = floor.cycle();
                for _ in 0..10 {
                    same.time(self.commit_each(&transactions)).await;
                }
                for _ in 0..if released > 0 { 2 } else { 10 } {
                    cosid.add(self.cosid(format!("cycle {theirs}")).await);
                }
            }
        }
        let [us, cosid, same] = samples.map(|samples| samples.median());
        Row::time(format!("Claim and release, {state}"), us).beats("CosId", cosid, 1.0).within(
            1.5,
            "two bare transactions of the same znodes",
            same,
        )
    }

    async fn commit_each(&self, transactions: &[Vec<Op>]) {
        for ops in transactions {
            self.session.commit(ops).await.unwrap();
        }
    }

    /// Pools full of CosId clients, of whom one more lapses before each claim.
    async fn takeovers(&mut self) -> Row {
        let (namespace, our_pool) = self.cosid_pool(POOL, 0).await;
        let (theirs, their_pool) = self.cosid_pool(POOL, 0).await;
        let mut ours = Ours::open(&self.session, &namespace).await;
        let mut samples: [Samples; 2] = Default::default();
        let rounds = self.effort.of(40);
        for round in 0..2 * rounds {
            if round == rounds {
                samples = Default::default();
            }
            // Spread over the pool, since both sides scan by id.
            let id = round * 397 % POOL;
            let lapse = |pool: &Floor| Op::Set {
                path: pool.client(id),
                data: StampedId { id: id as u32, stamp: 1 }.encode(),
                version: None,
            };
            let lapses = [lapse(&our_pool), lapse(&their_pool)];
            self.session.commit(&lapses).await.unwrap();
            let claim = ours.claims(1);
            assert_eq!(samples[0].time(ours.apply(&claim)).await[0].id as usize, id);
            let taken = self.cosid(format!("claim {theirs}")).await;
            samples[1].add(taken);
        }
        let [us, cosid] = samples.map(|samples| samples.median());
        Row::time("Take over 1 expired id of 1,024", us).beats("CosId", cosid, 1.0)
    }
}
