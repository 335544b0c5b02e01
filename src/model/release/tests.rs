//! One row for each row of "When an id comes back" in `docs/guarantees.md`, and for its edges.

use super::*;
use crate::api::IdRange;
use crate::lease::{ClusterRecord, Dir, NodeProgress, PodEnd};
use crate::model::fixture::*;
use crate::model::node::{Node, NodeScope, NodeSnapshot};
use crate::model::observations::{Snapshot, StatefulSet};
use crate::model::pod::{Liveness, NamespacedName, Pod};

const ID: u32 = 7;
const GONE_AT: Millis = NOW - 60_000;
const CLAIMED_AT: Millis = GONE_AT - 60_000;
const HEALTHY_SPAN: Millis = QUARANTINE + GRACE_SECONDS as Millis * 1000;
const FREE: Result<(), WaitingFor> = Ok(());
const QUARANTINE_OVER: Result<(), WaitingFor> = Err(WaitingFor::ReuseDelay { stopped_at: NOW });

fn decide(snapshot: &Snapshot, state: &PoolState) -> Result<(), WaitingFor> {
    let holder = snapshot.ledger.holders_of(ID).last().unwrap();
    may_release(&holder, state, &snapshot.observe()).map(drop)
}

#[track_caller]
fn check<const N: usize>(rows: [(&str, Snapshot, Result<(), WaitingFor>); N]) {
    for (row, snapshot, expected) in rows {
        assert_eq!(decide(&snapshot, &PoolState::Serving), expected, "{row}");
    }
}

fn leased() -> Snapshot {
    pool().held(ID, record("p", None))
}

fn stopped(at: Millis) -> Snapshot {
    leased().pod(ended("p", ID, Liveness::Stopped { at }))
}

fn quarantined(node: Option<&str>) -> Snapshot {
    let record = HolderRecord {
        node: node.map(str::to_owned),
        since: Some(CLAIMED_AT),
        ..record("p", unproven(GONE_AT))
    };
    pool().held(ID, record).read("p", None)
}

fn stay_healthy(node: Option<&str>) -> Result<(), WaitingFor> {
    Err(WaitingFor::Quarantine(NodeWait::StayHealthy { node: node.map(str::to_owned), span: HEALTHY_SPAN }))
}

fn silent(node: &str) -> Result<(), WaitingFor> {
    Err(WaitingFor::Quarantine(NodeWait::Silent { node: node.into() }))
}

#[test]
fn a_pod_keeps_its_id_until_its_end_is_proven() {
    let soon = NOW - REUSE_DELAY + 1;
    check([
        ("gated", leased().pod(gated("p")), Err(WaitingFor::HolderToStop)),
        ("running", leased().pod(running("p", &[ID])), Err(WaitingFor::HolderToStop)),
        ("lost its label", leased().read("p", Some(running("p", &[ID]))), Err(WaitingFor::HolderToStop)),
        ("not in the cache", leased(), Err(WaitingFor::LiveRead)),
        (
            "never had a node",
            pool()
                .held(ID, gated("p").holder_record("here", None))
                .pod(Pod { liveness: Liveness::NeverRan, ..gated("p") }),
            FREE,
        ),
        ("just stopped", stopped(soon), Err(WaitingFor::ReuseDelay { stopped_at: soon })),
        ("stopped and rested", stopped(NOW - REUSE_DELAY), FREE),
        (
            "stopped, as the last active recorded",
            pool().held(ID, record("p", Some(PodEnd::Stopped { at: 5 }))),
            FREE,
        ),
        (
            "live again in a restored etcd",
            pool().held(ID, record("p", Some(PodEnd::Stopped { at: 5 }))).pod(running("p", &[ID])),
            Err(WaitingFor::HolderToStop),
        ),
        (
            "deleted after etcd forgot its node",
            leased().pod(Pod { liveness: Liveness::NeverRan, ..gated("p") }),
            stay_healthy(Some("a")),
        ),
        (
            "gone from an unknown node, restored and deleted",
            quarantined(None).pod(Pod { liveness: Liveness::NeverRan, ..gated("p") }),
            stay_healthy(None),
        ),
        ("stamped ahead", stopped(5).held_at(ID, record("p", None), NOW), Err(WaitingFor::Clock)),
        ("force-deleted", leased().read("p", None), stay_healthy(Some("a"))),
        ("garbage-collected", leased().pod(ended("p", ID, Liveness::Unproven)), stay_healthy(Some("a"))),
        ("claimed twice", leased().pod(gated("p")).lease("a-client", ID, NOW), FREE),
    ]);
}

#[test]
fn a_quarantine_ends_by_the_health_of_the_node() {
    let on_a = || quarantined(Some("a"));
    let healthy = |skew: Millis| move |at| vec![("a", ready(at + skew))];
    let frozen =
        |at| vec![("a", ready(if (NOW - 40_000..NOW - 10_000).contains(&at) { NOW - 40_000 } else { at }))];
    let deleted_for =
        |span: Millis| move |at| if at < NOW - span { vec![("a", ready(0))] } else { Vec::new() };
    let tainted = |_| vec![("a", Node { out_of_service: true, ..ready(0) })];
    let stay_off = Err(WaitingFor::Quarantine(NodeWait::StayOff { node: "a".into(), span: QUARANTINE }));
    let mut unread = on_a().nodes(18, healthy(0));
    unread.reads.pods.clear();
    check([
        ("healthy, not long enough", on_a().nodes(17, healthy(0)), stay_healthy(Some("a"))),
        ("healthy long enough", on_a().nodes(18, healthy(0)), QUARANTINE_OVER),
        ("its clock is an hour ahead", on_a().nodes(18, healthy(3_600_000)), QUARANTINE_OVER),
        ("its clock is an hour behind", on_a().nodes(17, healthy(-3_600_000)), stay_healthy(Some("a"))),
        ("over, but not confirmed", unread, Err(WaitingFor::LiveRead)),
        ("Ready but silent", on_a().nodes(50, |_| vec![("a", ready(0))]), silent("a")),
        ("silent in between", on_a().nodes(50, frozen), stay_healthy(Some("a"))),
        ("deleted lately", on_a().nodes(50, deleted_for(QUARANTINE)), stay_off),
        ("deleted long enough", on_a().nodes(50, deleted_for(QUARANTINE + REUSE_DELAY)), QUARANTINE_OVER),
        ("out of service long enough", on_a().nodes(11, tainted), QUARANTINE_OVER),
    ]);
}

#[test]
fn a_node_without_a_lease_is_judged_by_its_ready_condition_a_minute_later() {
    let leaseless = |seconds| {
        let gone_long_ago = pool().held(ID, record("p", unproven(0))).read("p", None);
        gone_long_ago.nodes(seconds, |_| vec![("a", Node { renewed: None, ..ready(0) })])
    };
    check([
        ("not long enough", leaseless(76), stay_healthy(Some("a"))),
        ("long enough", leaseless(77), QUARANTINE_OVER),
    ]);
}

#[test]
fn what_the_last_active_saw_of_the_node_counts_unless_that_has_changed() {
    let after = |progress| {
        let end = PodEnd::Unproven { since: GONE_AT, waits_for: String::new(), progress: Some(progress) };
        pool().held(ID, record("p", Some(end))).read("p", None)
    };
    let healthy = || after(NodeProgress::Healthy { waited: HEALTHY_SPAN - 2000, at: NOW - 30_000 });
    let off = || after(NodeProgress::Off { since: NOW - QUARANTINE - REUSE_DELAY });
    let restarted = |at| vec![("a", Node { ready_changed: NOW - 20_000, ..ready(at) })];
    let stay_off = Err(WaitingFor::Quarantine(NodeWait::StayOff { node: "a".into(), span: QUARANTINE }));
    check([
        (
            "the time in between does not",
            healthy().nodes(4, |at| vec![("a", ready(at))]),
            stay_healthy(Some("a")),
        ),
        ("healthy for the rest", healthy().nodes(5, |at| vec![("a", ready(at))]), QUARANTINE_OVER),
        ("not Ready in between", healthy().nodes(5, restarted), stay_healthy(Some("a"))),
        (
            "still off",
            off().nodes(0, |_| vec![("a", Node { out_of_service: true, ..ready(0) })]),
            QUARANTINE_OVER,
        ),
        (
            "back in between",
            off().nodes(2, |at| Vec::from_iter((at < NOW).then(|| ("a", ready(at))))),
            stay_off,
        ),
    ]);
}

#[test]
fn a_slow_read_is_no_silence_and_a_time_without_reads_is_no_health() {
    let read = |reads: &[(Millis, Millis)]| {
        let mut snapshot = quarantined(Some("a"));
        for &(started, finished) in reads {
            let (started, finished) = (GONE_AT + started * 1000, GONE_AT + finished * 1000);
            let scope = NodeScope { all: true, ..NodeScope::default() };
            let nodes = [("a".to_owned(), ready(started))].into();
            snapshot.nodes.record(&NodeSnapshot { scope, started, finished, nodes }, 1000);
        }
        snapshot
    };
    check([
        ("slow", read(&[(0, 9), (10, 19), (20, 29), (30, 39), (40, 49), (50, 59)]), QUARANTINE_OVER),
        ("unread", read(&[(0, 0), (1, 1), (2, 2), (50, 50), (51, 51), (52, 52)]), stay_healthy(Some("a"))),
    ]);
}

#[test]
fn a_pod_whose_node_is_not_known_waits_for_every_node_that_could_have_had_it() {
    let beside =
        |other: Node| quarantined(None).nodes(18, move |at| vec![("a", ready(at)), ("b", other.clone())]);
    let dead_since = |at| Node { is_ready: false, ready_changed: at, ..ready(at) };
    check([
        ("one is silent", beside(ready(0)), silent("b")),
        (
            "the silent one joined later",
            beside(Node { created: GONE_AT + 5000, ..ready(0) }),
            QUARANTINE_OVER,
        ),
        (
            "the dead one was alive when the pod got its id",
            beside(dead_since(CLAIMED_AT - 2000)),
            silent("b"),
        ),
        ("the dead one had died before", beside(dead_since(CLAIMED_AT - 2001)), QUARANTINE_OVER),
        ("none is left, since lately", quarantined(None).nodes(10, |_| Vec::new()), stay_healthy(None)),
        ("none is left, since long", quarantined(None).nodes(11, |_| Vec::new()), QUARANTINE_OVER),
    ]);
}

#[test]
fn a_stateful_sets_id_is_kept_for_its_name() {
    let of_set = |replicas| {
        let record = HolderRecord {
            stateful_set: Some("db".into()),
            ..record("db-1", Some(PodEnd::Stopped { at: 5 }))
        };
        let mut snapshot = pool().held(ID, record);
        let set = StatefulSet { ordinals: 0..replicas, pool: Some("orders".into()) };
        snapshot.reads.stateful_sets.insert(NamespacedName::new("shop", "db"), set);
        snapshot
    };
    let successor = Pod { uid: "next".into(), stateful_set: Some("db".into()), ..gated("db-1") };
    check([
        ("wanted", of_set(2), Err(WaitingFor::Successor)),
        ("the successor is there", of_set(2).pod(successor), FREE),
        ("scaled down", of_set(1), FREE),
    ]);
}

#[test]
fn holders_outside_the_cluster_are_left_alone() {
    let client = |stamp| {
        let mut snapshot = pool().lease("client", ID, stamp);
        snapshot.config.reclaim_expired = true;
        snapshot
    };
    let reservation = || pool().lease("machineid-reserved-7", ID, 1);
    let reserves = ClusterRecord { reserved: vec![IdRange { from: ID, to: ID }], ..ClusterRecord::default() };
    let elsewhere = HolderRecord { cluster: "there".into(), ..record("p", Some(PodEnd::Stopped { at: 5 })) };
    check([
        ("another cluster's", pool().held(ID, elsewhere), Err(WaitingFor::OtherCluster)),
        ("a live client's", client(LONG_AGO + 1), Err(WaitingFor::HolderToStop)),
        ("a lapsed client's", pool().lease("client", ID, 1), Err(WaitingFor::HolderToStop)),
        ("a lapsed client's, with reclaimExpired", client(LONG_AGO), FREE),
        (
            "a stable client's",
            client(1).znode(Dir::Stable.key("client"), "", 1),
            Err(WaitingFor::HolderToStop),
        ),
        ("an unknown holder's", client(1).znode(Dir::Holders.key("client"), "{", 1), Err(WaitingFor::Repair)),
        ("reserved", reservation().cluster("there", reserves, 1), Err(WaitingFor::Unreserved)),
        ("no longer reserved", reservation(), FREE),
    ]);
}

#[test]
fn after_lost_history_only_pods_that_were_seen_live_give_their_ids_back() {
    let cautious = |seen_live: bool| {
        let mut snapshot = stopped(5).cluster("there", recovering(), 1);
        snapshot.reads.seen_live.extend(seen_live.then(|| "p".into()));
        snapshot
    };
    assert_eq!(decide(&cautious(true), &PoolState::Paused { until: NOW }), Err(WaitingFor::Recovery));
    assert_eq!(decide(&cautious(false), &PoolState::Cautious), Err(WaitingFor::Recovery));
    assert_eq!(decide(&cautious(true), &PoolState::Cautious), FREE);
}
