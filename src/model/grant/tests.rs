//! One row for each row of "When a pod gets an id" in `docs/guarantees.md`.

use super::*;
use crate::lease::{HolderRecord, Key};
use crate::model::fixture::*;
use crate::model::pod::Liveness;
use crate::model::pool_state::Blocker;

const ID: u32 = 7;

#[test]
fn an_id_is_granted_only_while_it_is_the_pods_alone() {
    let claimed = || pool().pod(gated("p")).held(ID, record("p", None));
    let elsewhere = HolderRecord { cluster: "there".into(), ..record("p", None) };
    for (row, snapshot, expected) in [
        ("on record", claimed(), Ok(())),
        ("not on record", pool(), Err(Denial::NotOnRecord)),
        ("another pod's", pool().held(ID, record("q", None)), Err(Denial::NotOnRecord)),
        ("another cluster's", pool().held(ID, elsewhere), Err(Denial::NotOnRecord)),
        ("a client has it too", claimed().lease("client", ID, NOW), Err(Denial::Contested)),
        ("a live pod shows it", claimed().pod(running("q", &[ID])), Err(Denial::ShownByAnotherPod)),
        ("an ended pod shows it", claimed().pod(ended("q", ID, Liveness::Stopped { at: 1 })), Ok(())),
        ("it is released too", claimed().znode(Key::released(ID), "7|1", 1), Err(Denial::Contested)),
    ] {
        assert_eq!(may_grant(ID, "p", &PoolState::Serving, &snapshot.observe()), expected, "{row}");
    }
}

#[test]
fn only_a_pool_that_serves_grants() {
    let snapshot = pool().pod(gated("p")).held(ID, record("p", None));
    for (state, expected) in [
        (PoolState::Cautious, Ok(())),
        (PoolState::Paused { until: 0 }, Err(Denial::PoolNotServing)),
        (PoolState::Blocked(Blocker::RestoringRecords), Err(Denial::PoolNotServing)),
        (PoolState::Blocked(Blocker::WitnessNotStored), Err(Denial::PoolNotServing)),
    ] {
        assert_eq!(may_grant(ID, "p", &state, &snapshot.observe()), expected, "{state:?}");
    }
}
