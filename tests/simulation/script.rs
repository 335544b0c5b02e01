//! A run as a list of steps. A step that does not apply does nothing, so any may be left out.

use fastrand::Rng;
use machineid::clock::Millis;

use crate::host::HostStep;
use crate::zookeeper::Delivery;

/// Numbers pick among what there is, modulo how many.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Cluster(usize, ClusterStep),
    Replica(usize, usize, ReplicaStep),
    Client(usize, ClientStep),
    Host(usize, HostStep),
    /// Time passes while the operators are stalled.
    Stall(Millis),
    /// Seconds pass while the active replicas do their work.
    Work(u8),
    /// Seconds pass without ZooKeeper, while the replicas hand out spare ids.
    Outage(u8),
    Backup,
    Restore,
    /// The backup comes back through a client, so that every znode is new.
    WriteBack,
    Wipe,
}

#[derive(Clone, Copy, Debug)]
pub enum ClusterStep {
    Create {
        count: u32,
        containers: u32,
        stateful: bool,
        slow_to_stop: bool,
    },
    /// Binds and starts every pod that has its ids.
    Start {
        node: usize,
    },
    Finish(usize),
    Delete(usize),
    ForceDelete(usize),
    Unlabel(usize),
    ScaleSet(i64),
    Silence(usize),
    Revive(usize),
    DeleteNode(usize),
    /// A call to the API server arrives, perhaps long after it was sent.
    Arrive {
        call: usize,
        answered: bool,
    },
    Reserve(Option<u32>),
    /// etcd is copied.
    Snapshot,
    /// The copy is put back, and the replicas survive.
    Restore,
}

#[derive(Clone, Copy, Debug)]
pub enum ReplicaStep {
    /// It becomes active. The last active does not know, and goes on.
    Elect,
    Restart,
    Watch(usize),
    Relist,
    Refresh,
    /// It decides, plans a transaction and sends its calls, none of which arrives yet.
    Decide,
    Commit(Delivery),
    /// It catches up, decides and commits once.
    Attempt(Delivery),
    /// It becomes active, and does all that there is to do while the last active's calls are on their way.
    Lead,
    /// It does all that there is to do, but its calls do not arrive yet.
    Prepare,
    Settle,
    /// It renews the spare lists' token, and sees the pool's status.
    Confirm,
    /// It takes itself to be cut off and hands out spare ids. Its calls do not arrive yet.
    ServeSpares,
}

#[derive(Clone, Copy, Debug)]
pub enum ClientStep {
    Claim,
    Renew,
    Release,
    Crash,
    /// It advances the counter and dies before it records the id, as CosId before 3.3 can.
    Leak,
}

#[derive(Clone)]
pub struct Script {
    pub seed: u64,
    pub clusters: usize,
    pub machine_bits: u8,
    pub spare: u32,
    /// Without it, the clients are of the kind that never stops by itself.
    pub reclaim_expired: bool,
    pub steps: Vec<Step>,
}

impl Script {
    pub fn of(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (clusters, machine_bits) = (1 + usize::from(random.u8(..3) == 0), random.u8(1..=3));
        // Leaving kinds of step out of a run lets the others go deeper.
        let mut kinds = vec![0, 0, 0, 1, 1, 1, 2, 2, 3, 3];
        for kind in 4..KINDS {
            kinds.extend(std::iter::repeat_n(kind, random.usize(..3)));
        }
        let mut steps: Vec<Step> = (0..random.usize(20..140))
            .map(|_| step(kinds[random.usize(..kinds.len())], &mut random))
            .collect();
        let host_steps = if random.u8(..3) == 0 { steps.len() / 4 } else { 0 };
        for _ in 0..host_steps {
            let step = Step::Host(random.usize(..2), HostStep::random(&mut random));
            steps.insert(random.usize(..steps.len()), step);
        }
        Self { seed, clusters, machine_bits, spare: random.u32(..3), reclaim_expired: random.bool(), steps }
    }
}

const KINDS: u8 = 32;

fn step(kind: u8, random: &mut Rng) -> Step {
    use ClusterStep::*;
    use ReplicaStep::*;
    let (which, who, pick, chance) =
        (random.usize(..2), random.usize(..2), random.usize(..12), random.u8(..6));
    let cluster = |step| Step::Cluster(which, step);
    let replica = |step| Step::Replica(which, who, step);
    let delivery = |answered_from| match chance {
        0 => Delivery::RequestLost,
        _ if chance < answered_from => Delivery::ReplyLost,
        _ => Delivery::Answered,
    };
    match kind {
        0 => cluster(Create {
            count: 1 + u32::from(chance == 0),
            containers: 1 + u32::from(chance == 1),
            stateful: pick < 3,
            slow_to_stop: pick == 3,
        }),
        1 => cluster(Start { node: pick }),
        2 => replica(Settle),
        3 => Step::Work(1 + chance * chance / 3),
        4 => cluster(Finish(pick)),
        5 => cluster(Delete(pick)),
        6 => cluster(ForceDelete(pick)),
        7 => cluster(
            [
                Unlabel(pick),
                ScaleSet(0),
                ScaleSet(1),
                Reserve(Some(pick as u32)),
                Reserve(None),
                DeleteNode(pick),
            ][usize::from(chance)],
        ),
        8 => cluster(Silence(pick)),
        9 => cluster(Revive(pick)),
        10 | 11 => cluster(Arrive { call: pick, answered: chance > 0 }),
        12 => replica(Elect),
        13 => replica([Restart, Relist, Refresh][pick % 3]),
        14 => replica(Watch(pick)),
        15 => replica(Decide),
        16 => replica(Commit(delivery(2))),
        23 => replica(Attempt(delivery(4))),
        24 => replica(Lead),
        17 => replica(Prepare),
        18 | 19 => {
            use ClientStep::*;
            Step::Client(
                who,
                [Claim, Claim, Renew, Release, Crash, if pick < 3 { Leak } else { Renew }]
                    [usize::from(chance)],
            )
        }
        20 => Step::Stall(random.i64(1..400) * [1, 30][who]),
        21 => Step::Backup,
        22 if chance < 4 => Step::Restore,
        22 => Step::WriteBack,
        25 => cluster(Snapshot),
        26 => cluster(Restore),
        27 => replica(Confirm),
        28 | 29 => replica(ServeSpares),
        30 => Step::Outage(1 + chance * chance / 3),
        _ if chance < 3 => Step::Wipe,
        _ => Step::Work(1),
    }
}
