//! Each of the six operations. Every call uses a store of its own or an outdated one, as another
//! process would.

use machineid::clock::Millis;
use machineid::model::allocation::{Cutoff, Sources};
use machineid::store::{Store, server_time};

use crate::support::SingleOperations;
use crate::{MAX, node, session, stable, store, temporary};

#[tokio::test]
async fn claim_new_advances_the_counter_up_to_max_and_no_further() {
    let session = session().await;
    let mut store = store(&session);
    for id in 0..=1 {
        let lease = store.claim_new(&temporary(id), 1, 100).await.unwrap().unwrap();
        assert_eq!((lease.id, lease.stamp, lease.watermark), (id, 100, 100));
    }
    assert_eq!(store.claim_new(&temporary("late"), 1, 100).await.unwrap(), None);
    assert_eq!(node(&session, "__itc_idx/1").await.unwrap(), "1|100");
    assert_eq!(node(&session, "__counter").await.unwrap(), "\0\0\0\x02");
    assert_eq!(node(&session, "__itc_idx").await.unwrap(), "");
}

#[tokio::test]
async fn claim_self_takes_back_a_lease_until_it_is_released_or_taken_over() {
    let session = session().await;
    let (mut ours, mut theirs, instance) = (store(&session), store(&session), temporary("a"));
    assert_eq!(ours.claim_self(&instance, 1).await.unwrap(), None);
    theirs.claim_new(&instance, MAX, 100).await.unwrap().unwrap();
    let lease = ours.claim_self(&instance, 9000).await.unwrap().unwrap();
    assert_eq!((lease.id, lease.stamp), (0, 9000));

    assert!(theirs.give_up(&lease, 9001).await.unwrap());
    assert_eq!(ours.claim_self(&instance, 9002).await.unwrap(), None);
    ours.claim_released(&instance, MAX, 9003).await.unwrap().unwrap();
    theirs.claim_expired(&temporary("b"), MAX, 9003, 9004).await.unwrap().unwrap();
    assert_eq!(ours.claim_self(&instance, 9005).await.unwrap(), None);
}

#[tokio::test]
async fn claim_released_takes_the_id_released_longest_ago_up_to_max() {
    let session = session().await;
    let (mut ours, mut theirs) = (store(&session), store(&session));
    assert_eq!(ours.claim_released(&temporary("x"), MAX, 1).await.unwrap(), None);
    for (id, released) in [(0, 300), (1, 200), (2, 150)] {
        let lease = theirs.claim_new(&temporary(id), MAX, 100).await.unwrap().unwrap();
        assert!(theirs.give_up(&lease, released).await.unwrap());
        assert_eq!(node(&session, &format!("__revert/{id}")).await.unwrap(), format!("{id}|{released}"));
        assert_eq!(node(&session, &format!("__itc_idx/{id}")).await, None);
    }
    let mut claim = async |name| {
        ours.claim_released(&temporary(name), 1, 250).await.unwrap().map(|lease| (lease.id, lease.watermark))
    };
    assert_eq!(
        [claim("a").await, claim("b").await, claim("c").await],
        [Some((1, 250)), Some((0, 301)), None]
    );
}

#[tokio::test]
async fn claim_expired_takes_a_lease_exactly_at_the_cutoff_unless_it_is_stable_or_above_max() {
    let session = session().await;
    let (mut store, taker) = (store(&session), temporary("taker"));
    store.claim_new(&stable("stable"), MAX, 1).await.unwrap().unwrap();
    store.claim_new(&temporary("lapsed"), MAX, 100).await.unwrap().unwrap();
    assert_eq!(store.claim_expired(&taker, MAX, 99, 500).await.unwrap(), None);
    assert_eq!(store.claim_expired(&taker, 0, 100, 500).await.unwrap(), None);
    let lease = store.claim_expired(&taker, MAX, 100, 500).await.unwrap().unwrap();
    assert_eq!((lease.id, lease.stamp), (1, 500));
    assert_eq!(node(&session, "__itc_idx/lapsed").await, None);
}

#[tokio::test]
async fn a_claim_tries_own_released_new_and_expired_in_that_order() {
    let session = session().await;
    let mut store = store(&session);
    let expired = Some(Cutoff { stamped: 1, written: Millis::MAX });
    let sources =
        Sources { own: true, released_before: Some(Millis::MAX), new: true, recent_after: None, expired };
    store.claim_new(&temporary("lapsed"), MAX, 1).await.unwrap();
    let released = store.claim_new(&temporary("released"), MAX, 1).await.unwrap().unwrap();
    store.claim_new(&temporary("own"), MAX, 1).await.unwrap();
    store.give_up(&released, 2).await.unwrap();
    for (name, id) in [("own", Some(2)), ("a", Some(1)), ("b", Some(3)), ("c", Some(0)), ("d", None)] {
        let lease = store.claim_from(sources, &temporary(name), 3, 100).await.unwrap();
        assert_eq!(lease.map(|lease| lease.id), id, "{name}");
    }
}

#[tokio::test]
async fn stamps_rise_while_the_clock_stalls_or_goes_back() {
    let session = session().await;
    let mut store = store(&session);
    let mut lease = store.claim_new(&temporary("a"), MAX, 1000).await.unwrap().unwrap();
    for (now, stamp) in [(1000, 1001), (1000, 1002), (5, 1003), (2000, 2000)] {
        lease = store.renew(&lease, now).await.unwrap().unwrap();
        assert_eq!((lease.stamp, lease.watermark), (stamp, 1000));
    }
    assert!(store.give_up(&lease, 5).await.unwrap());
    assert_eq!(store.claim_released(&temporary("b"), MAX, 5).await.unwrap().unwrap().watermark, 2002);
}

#[tokio::test]
async fn a_claim_switches_an_instance_between_stable_and_temporary() {
    let session = session().await;
    let (mut ours, mut theirs) = (store(&session), store(&session));
    ours.refresh().await.unwrap();
    let lease = theirs.claim_new(&stable("a"), MAX, 100).await.unwrap().unwrap();
    assert!(theirs.give_up(&lease, 200).await.unwrap());
    assert_eq!(node(&session, "__itc_idx/a").await.unwrap(), "0|200");
    assert_eq!(node(&session, "__stable/a").await.unwrap(), "");

    ours.claim_self(&temporary("a"), 300).await.unwrap().unwrap();
    assert_eq!(node(&session, "__stable/a").await, None);
    theirs.claim_self(&stable("a"), 400).await.unwrap().unwrap();
    assert_eq!(ours.claim_expired(&temporary("b"), MAX, 9000, 9000).await.unwrap(), None);
    assert_eq!(node(&session, "__stable/a").await.unwrap(), "");
}

#[tokio::test]
async fn a_replaced_lease_cannot_be_renewed_or_released() {
    let session = session().await;
    let (mut ours, mut theirs, instance) = (store(&session), store(&session), temporary("a"));
    let old = ours.claim_new(&instance, MAX, 100).await.unwrap().unwrap();
    // The node is deleted and created again, so its znode version is the same as before.
    assert!(theirs.give_up(&old, 101).await.unwrap());
    theirs.claim_new(&instance, MAX, 102).await.unwrap().unwrap();
    assert_eq!(ours.renew(&old, 200).await.unwrap(), None);
    assert!(!ours.give_up(&old, 200).await.unwrap());
    assert_eq!(node(&session, "__itc_idx/a").await.unwrap(), "1|102");
}

#[tokio::test]
async fn namespaces_are_isolated() {
    let session = session().await;
    let (mut orders, mut users) = (store(&session), Store::new(session.clone(), "users").unwrap());
    let lease = orders.claim_new(&temporary("a"), MAX, 1).await.unwrap().unwrap();
    assert_eq!(users.renew(&lease, 2).await.unwrap(), None);
    assert_eq!(users.claim_new(&temporary("b"), MAX, 1).await.unwrap().unwrap().id, 0);
}

#[tokio::test]
async fn server_time_is_this_host_s_clock() {
    let since_epoch = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as Millis;
    let (before, time, after) = (since_epoch(), server_time(), since_epoch());
    assert!((before..=after).contains(&time));
}
