//! The same operations through CosId's store and ours give the same answers and the same znodes.

use std::collections::{BTreeMap, BTreeSet};

use machineid::clock::Millis;
use machineid::lease::{Instance, Lease};
use machineid::store::Store;
use machineid::zk::Session;

use crate::cosid::{CosId, children, zookeeper};
use crate::support::SingleOperations;

const SEEDS: u64 = 4;
const STEPS: usize = 200;
const INSTANCES: usize = 9;
const START: Millis = 1_700_000_000_000;

#[derive(Clone, Debug)]
enum Operation {
    ClaimSelf(Instance),
    ClaimReleased(Instance, u32),
    ClaimNew(Instance, u32),
    ClaimExpired(Instance, u32, Millis),
    Renew(Lease),
    Release(Lease),
}

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    Nothing,
    Leased(Lease),
    Released,
}

impl Operation {
    fn verb(&self) -> &'static str {
        match self {
            Self::ClaimSelf(..) => "claim-self",
            Self::ClaimReleased(..) => "claim-released",
            Self::ClaimNew(..) => "claim-new",
            Self::ClaimExpired(..) => "claim-expired",
            Self::Renew(..) => "renew",
            Self::Release(..) => "release",
        }
    }

    async fn by_cosid(&self, namespace: &str, now: Millis) -> Answer {
        let (instance, arguments) = match self {
            Self::ClaimSelf(instance) => (instance, String::new()),
            Self::ClaimReleased(instance, max) | Self::ClaimNew(instance, max) => (instance, max.to_string()),
            Self::ClaimExpired(instance, max, cutoff) => (instance, format!("{max} {cutoff}")),
            Self::Renew(lease) | Self::Release(lease) => {
                (&lease.instance, format!("{} {} {}", lease.id, lease.watermark, lease.stamp))
            }
        };
        let (name, stable) = (instance.name(), instance.is_stable());
        let line = format!("{} {namespace} {name} {stable} {arguments} {now}", self.verb());
        let Some(answer) = CosId::shared().await.ask(&line).await else { return Answer::Nothing };
        match answer.split(' ').collect::<Vec<_>>()[..] {
            ["ok"] => Answer::Released,
            [id, watermark, stamp] => Answer::Leased(Lease {
                instance: instance.clone(),
                id: id.parse().unwrap(),
                watermark: watermark.parse().unwrap(),
                stamp: stamp.parse().unwrap(),
            }),
            _ => panic!("CosId answered {line:?} with {answer:?}"),
        }
    }

    async fn by_us(&self, store: &mut Store, now: Millis) -> Answer {
        let lease = match self {
            Self::ClaimSelf(instance) => store.claim_self(instance, now).await,
            Self::ClaimReleased(instance, max) => store.claim_released(instance, *max, now).await,
            Self::ClaimNew(instance, max) => store.claim_new(instance, *max, now).await,
            Self::ClaimExpired(instance, max, cutoff) => {
                store.claim_expired(instance, *max, *cutoff, now).await
            }
            Self::Renew(lease) => store.renew(lease, now).await,
            Self::Release(lease) if store.give_up(lease, now).await.unwrap() => return Answer::Released,
            Self::Release(_) => Ok(None),
        };
        lease.unwrap().map_or(Answer::Nothing, Answer::Leased)
    }
}

/// All that CosId reads of a namespace.
#[derive(Debug, Default, PartialEq)]
struct Znodes {
    counter: Option<Vec<u8>>,
    held: BTreeMap<String, String>,
    released: BTreeMap<String, String>,
    stable: BTreeMap<String, String>,
}

impl Znodes {
    async fn read(session: &Session, namespace: &str) -> Self {
        let counter = session.get(&format!("/cosid/{namespace}/__counter")).await.unwrap();
        let held = children(session, namespace, "__itc_idx").await;
        let mut stable = children(session, namespace, "__stable").await;
        // A mark without a lease means nothing, and only CosId writes one: see the tests below.
        stable.retain(|name, _| held.contains_key(name));
        let released = children(session, namespace, "__revert").await;
        Self { counter: counter.map(|node| node.data), held, released, stable }
    }
}

/// Draws operations, among them ones on stale leases, with a clock that also stalls and goes back.
struct Script {
    random: fastrand::Rng,
    now: Millis,
    leases: Vec<Lease>,
}

impl Script {
    fn next(&mut self, znodes: &Znodes) -> Operation {
        let random = &mut self.random;
        self.now += random.choice([-40, 0, 0, 1, 7, 30, 60]).unwrap();
        let name = format!("10.0.0.{}:8080", random.usize(..INSTANCES));
        let instance = Instance::new(&name, random.u8(..5) == 0).unwrap();
        let max = random.choice([1, 3, 5, 5]).unwrap();
        let recent = &self.leases[self.leases.len().saturating_sub(8)..];
        match (random.u8(..10), random.choice(recent).cloned()) {
            (0 | 1, Some(lease)) => Operation::Renew(lease),
            (2..=4, Some(lease)) => Operation::Release(lease),
            // As in CosId's distributor, only an instance without a lease looks for another.
            (kind, _) if kind == 5 || znodes.held.contains_key(&name) => Operation::ClaimSelf(instance),
            (6 | 7, _) => Operation::ClaimReleased(instance, max),
            (8, Some(lease)) => Operation::ClaimExpired(instance, max, lease.stamp - random.i64(0..2)),
            _ => Operation::ClaimNew(instance, max),
        }
    }
}

/// Runs each seed through CosId alone, and in a second namespace through our store, which leaves
/// the share `cosid_turns` of the steps to CosId.
async fn compare(name: &str, cosid_turns: f32) {
    let session = zookeeper().await.session().await;
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        let (theirs, ours) = (format!("{name}-reference-{seed}"), format!("{name}-{seed}"));
        let mut store = Store::new(session.clone(), &ours).unwrap();
        let mut script = Script { random: fastrand::Rng::with_seed(seed), now: START, leases: Vec::new() };
        let mut znodes = Znodes::default();
        for step in 0..STEPS {
            let mut operation = script.next(&znodes);
            let expected = operation.by_cosid(&theirs, script.now).await;
            // CosId takes the smallest id. Where our order may differ, leave it no other.
            match (&mut operation, &expected) {
                (Operation::ClaimReleased(_, max), Answer::Leased(lease)) => *max = lease.id,
                (Operation::ClaimExpired(_, max, _), Answer::Leased(lease)) if cosid_turns > 0.0 => {
                    *max = lease.id
                }
                _ => {}
            }
            let answer = match script.random.f32() < cosid_turns {
                true => operation.by_cosid(&ours, script.now).await,
                false => operation.by_us(&mut store, script.now).await,
            };
            let context = format!("seed {seed}, step {step}: {operation:?} at {} on {znodes:?}", script.now);
            assert_eq!(answer, expected, "{context}");
            let written;
            (written, znodes) = tokio::join!(Znodes::read(&session, &ours), Znodes::read(&session, &theirs));
            assert_eq!(written, znodes, "{context}");
            seen.insert((operation.verb(), answer == Answer::Nothing));
            if let Answer::Leased(lease) = answer {
                script.leases.push(lease);
            }
        }
    }
    assert_eq!(seen.len(), 12, "each operation must both succeed and give nothing: {seen:?}");
}

#[tokio::test]
async fn our_store_answers_and_writes_as_cosids_does() {
    compare("alone", 0.0).await;
}

#[tokio::test]
async fn the_two_stores_can_take_turns_in_one_namespace() {
    compare("turns", 0.5).await;
}

/// Runs `operations` through both stores. Gives CosId's last answer and ours.
async fn last_answers(name: &str, operations: &[(Operation, Millis)]) -> [Answer; 2] {
    let mut store = Store::new(zookeeper().await.session().await, &format!("{name}-ours")).unwrap();
    let mut answers = [Answer::Nothing, Answer::Nothing];
    for (operation, now) in operations {
        let theirs = operation.by_cosid(&format!("{name}-theirs"), *now).await;
        answers = [theirs, operation.by_us(&mut store, *now).await];
    }
    answers
}

#[tokio::test]
async fn cosid_takes_the_smallest_released_id_and_we_the_one_released_longest_ago() {
    let instance = |id: u32| Instance::new(&format!("holder-{id}"), false).unwrap();
    let lease = |id, stamp| Lease { instance: instance(id), id, watermark: stamp, stamp };
    let operations = [
        (Operation::ClaimNew(instance(0), 1), START),
        (Operation::ClaimNew(instance(1), 1), START),
        (Operation::Release(lease(1, START)), START + 10),
        (Operation::Release(lease(0, START)), START + 20),
        (Operation::ClaimReleased(instance(2), 1), START + 30),
    ];
    let taken = |id| Answer::Leased(Lease { id, ..lease(2, START + 30) });
    assert_eq!(last_answers("order", &operations).await, [taken(0), taken(1)]);
}

#[tokio::test]
async fn only_cosid_leaves_a_stable_mark_after_a_claim_that_gave_nothing() {
    let claim = Operation::ClaimSelf(Instance::new("newcomer", true).unwrap());
    assert_eq!(last_answers("mark", &[(claim, START)]).await, [Answer::Nothing, Answer::Nothing]);
    let session = zookeeper().await.session().await;
    assert!(children(&session, "mark-theirs", "__stable").await.contains_key("newcomer"));
    assert!(children(&session, "mark-ours", "__stable").await.is_empty());
}
