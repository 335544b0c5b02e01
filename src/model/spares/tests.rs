use super::stock::{Demand, SparePlan};
use super::take::{self, Need};
use super::validity::{Confirmation, RollbackCheck, VALID_FOR};
use super::*;
use crate::lease::Key;
use crate::model::counts::Counts;
use crate::model::fixture::*;
use crate::model::grant::{Denial, may_grant_spare};
use crate::model::observations::Snapshot;
use crate::model::pod::Pod;
use crate::model::pool_state::PoolState;
use crate::model::release::{WaitingFor, may_reassign, may_release};

/// A pool in which this cluster has leased the ids 0 and 1 as spares.
fn stocked() -> Snapshot {
    let mut snapshot = pool().znode(Key::counter(), 2u32.to_be_bytes(), 1);
    snapshot.config.spare = 2;
    (0..2).fold(snapshot, |snapshot, id| snapshot.lease(Instance::spare("here", id.into()).name(), id, 1))
}

/// Stores a list of this replica's.
fn store(snapshot: &mut Snapshot, revision: i64, free: &[i64]) -> SpareList {
    let spares = &mut snapshot.reads.spares;
    let list =
        SpareList { keeper: spares.keeper_name(), revision, free: free.to_vec(), ..SpareList::default() };
    spares.set_stored(StoredSpares {
        list: Some(list.clone()),
        issued_for: Some(String::new()),
        store_id: String::new(),
    });
    spares.update_states("here", &snapshot.ledger, snapshot.now);
    list
}

fn release(snapshot: &Snapshot, id: u32) -> Result<(), WaitingFor> {
    may_release(&snapshot.ledger.holders_of(id).next().unwrap(), &PoolState::Serving, &snapshot.observe())
        .map(drop)
}

fn can_reassign(snapshot: &Snapshot, id: u32) -> bool {
    may_reassign(&snapshot.ledger.holders_of(id).next().unwrap(), &snapshot.observe()).is_some()
}

#[test]
fn an_id_leaves_the_list_first_and_zookeeper_when_no_copy_of_the_list_counts() {
    let mut snapshot = stocked();
    store(&mut snapshot, 1, &[0, 1]);
    assert!(!can_reassign(&snapshot, 1));
    store(&mut snapshot, 2, &[0]);
    assert!(can_reassign(&snapshot, 1));
    snapshot.now += LIST_VALIDITY + REUSE_DELAY - 1;
    assert_eq!(release(&snapshot, 1), Err(WaitingFor::SpareList));
    snapshot.now += 1;
    assert_eq!([release(&snapshot, 0), release(&snapshot, 1)], [Err(WaitingFor::SpareList), Ok(())]);
}

#[test]
fn an_id_that_is_missing_from_the_list_for_no_known_reason_is_quarantined() {
    let mut snapshot = stocked();
    store(&mut snapshot, 1, &[0]);
    snapshot.now += LIST_VALIDITY + REUSE_DELAY;
    assert!(!can_reassign(&snapshot, 1));
    assert!(matches!(release(&snapshot, 1), Err(WaitingFor::Quarantine(_))));
    let counts = Counts::of(&snapshot.observe());
    assert_eq!((counts.available, counts.spare, counts.quarantined), (15, 1, 1));
}

#[test]
fn a_list_that_has_gone_back_is_replaced_by_an_empty_one() {
    let mut snapshot = stocked();
    store(&mut snapshot, 5, &[0]);
    store(&mut snapshot, 4, &[0, 1]);
    let list = SparePlan::new("", Demand::None, &PoolState::Serving, &snapshot.observe()).list.unwrap();
    assert_eq!((list.revision, list.free), (6, vec![]));

    let mut check = RollbackCheck::default();
    let outdated =
        [5, 5, 4].map(|revision| check.is_outdated(&SpareList { revision, ..SpareList::default() }));
    assert_eq!(outdated, [false, false, true]);
}

#[test]
fn a_token_lasts_only_while_it_is_renewed() {
    let confirmation = Confirmation { token: "old".into(), renewed: NOW };
    let token_at = |now| confirmation.next(false, 1, VALID_FOR, now).map(|next| next.token == "old");
    assert_eq!(
        [NOW, NOW + VALID_FOR - 1, NOW + VALID_FOR, NOW - VALID_FOR].map(token_at),
        [None, Some(true), Some(false), Some(false)]
    );
}

#[test]
fn pods_take_ids_in_the_queues_order_and_none_that_another_shows() {
    let queued = Pod { other_gates: vec!["queue".into()], ..gated("queued") };
    let pods = [
        queued,
        Pod { count: 3, ..gated("greedy") },
        gated("plain"),
        gated("late"),
        Pod { priority: 1, ..gated("urgent") },
    ];
    let snapshot = pods.into_iter().fold(pool().pod(running("restored", &[0])), Snapshot::pod);
    let list = SpareList { free: vec![0, 1, 2], ..SpareList::default() };
    assert_eq!(take::mark(&list, Need::UnansweredPods, &snapshot.config, &snapshot.pods, NOW), None);

    let marked = take::mark(&list, Need::AllPods, &snapshot.config, &snapshot.pods, NOW).unwrap();
    let taken: Vec<_> = marked.taken.iter().map(|taken| (taken.id, taken.pod.as_str())).collect();
    assert_eq!(taken, [(1, "urgent"), (2, "plain")]);
    assert_eq!(may_grant_spare(1, "urgent", &marked, &snapshot.pods), Ok(()));
    assert_eq!(may_grant_spare(1, "plain", &marked, &snapshot.pods), Err(Denial::NotOnRecord));
    assert_eq!(may_grant_spare(0, "late", &marked, &snapshot.pods), Err(Denial::NotOnRecord));
}
