//! What each operation does while ZooKeeper is healthy.

use std::time::Duration;

use machineid::elector::Error;
use machineid::zk::Op;
use zookeeper_client::{Acls, CreateMode};

use crate::candidate::Told::*;
use crate::candidate::{Arena, BREADCRUMB, LOCK, PARENT};
use crate::support::{eventually, throughout};

#[tokio::test]
async fn the_first_candidate_is_active_and_the_next_stands_by() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    assert_eq!((a.told(), b.told()), (vec![Active], vec![Standby]));
    assert_eq!(arena.read(LOCK).await.unwrap(), "a");
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");
    assert_eq!(b.elector.active_data().await.unwrap().unwrap(), b"a");
}

#[tokio::test]
async fn a_clean_quit_hands_over_without_fencing() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    a.elector.quit(false).await;
    assert_eq!(a.told(), [Active, Neutral]);
    b.hears(&[Standby, Active]).await;
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "b");

    b.elector.quit(false).await;
    assert_eq!((arena.read(LOCK).await, arena.read(BREADCRUMB).await), (None, None));
    assert_eq!(a.elector.active_data().await.unwrap(), None);
    arena.assert_never_two_actives();
}

#[tokio::test]
async fn a_quit_that_needs_fencing_gets_it() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    a.elector.quit(true).await;
    b.hears(&[Standby, Fence("a".into()), Active]).await;
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "b");
}

#[tokio::test]
async fn a_candidate_does_not_fence_itself() {
    let arena = Arena::new().await;
    let a = arena.joined("a", Active).await;
    a.elector.quit(true).await;
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");
    a.join().await;
    a.hears(&[Active, Neutral, Active]).await;
}

#[tokio::test]
async fn a_standby_that_quits_leaves_the_active_alone() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    b.elector.quit(false).await;
    assert_eq!(arena.read(LOCK).await.unwrap(), "a");
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");
    assert_eq!(a.told(), [Active]);
}

#[tokio::test]
async fn quitting_closes_the_session() {
    let arena = Arena::new().await;
    let a = arena.joined("a", Active).await;
    let session = a.record().session.clone().unwrap();
    a.elector.quit(false).await;
    let resumed = zookeeper_client::Client::connector().with_session(session);
    let outcome = resumed.connect(&a.proxy.address().to_string()).await;
    assert_eq!(outcome.err(), Some(zookeeper_client::Error::SessionExpired));
}

#[tokio::test]
async fn the_lock_goes_even_if_the_application_keeps_the_session() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    a.record().hoards = true;
    a.join().await;
    a.is(Active).await;
    let b = arena.joined("b", Standby).await;
    tokio::join!(a.elector.quit(false), async {
        b.is(Active).await;
        assert!(a.record().hoard.take().is_some());
    });
}

#[tokio::test]
async fn a_candidate_that_quit_does_not_come_back() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    b.disconnect().await;
    tokio::join!(b.elector.quit(false), async { b.proxy.resume() });
    a.elector.quit(false).await;
    let told = (a.told(), b.told());
    throughout(Duration::from_secs(2), "an empty election", async || arena.read(LOCK).await.is_none()).await;
    assert_eq!((a.told(), b.told()), told);
}

#[tokio::test]
async fn dropping_the_elector_quits_with_a_need_for_fencing() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    drop(a.elector);
    b.hears(&[Standby, Fence("a".into()), Active]).await;
}

#[tokio::test]
async fn joining_needs_data_and_joining_twice_changes_nothing() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    assert!(matches!(a.elector.join("").await, Err(Error::EmptyData)));
    a.join().await;
    a.is(Active).await;
    a.elector.join("other").await.unwrap();
    a.elector.quit(true).await;
    assert_eq!(a.told(), [Active, Neutral]);
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");
}

#[tokio::test]
async fn the_parent_is_ensured_and_cleared_but_not_while_in_use() {
    let arena = Arena::new().await;
    let admin = arena.candidate("admin").await;
    assert!(!admin.elector.parent_exists().await.unwrap());
    admin.elector.clear_parent().await.unwrap();
    admin.elector.ensure_parent().await.unwrap();
    admin.elector.ensure_parent().await.unwrap();
    assert!(admin.elector.parent_exists().await.unwrap());

    let (a, b) = arena.pair().await;
    for candidate in [&admin, &a, &b] {
        assert!(matches!(candidate.elector.clear_parent().await, Err(Error::InUse(_))));
    }
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");

    b.elector.quit(true).await;
    a.elector.quit(true).await;
    arena.observer.ensure(&format!("{PARENT}/stray/child")).await.unwrap();
    a.elector.clear_parent().await.unwrap();
    assert!(!admin.elector.parent_exists().await.unwrap());
    arena.joined("c", Active).await.hears(&[Active]).await;
}

#[tokio::test]
async fn an_active_whose_znodes_are_deleted_stops_and_starts_anew() {
    let arena = Arena::new().await;
    let a = arena.joined("a", Active).await;
    let ops = [LOCK, BREADCRUMB, PARENT].map(|path| Op::Delete { path: path.into(), version: None });
    arena.observer.commit(&ops).await.unwrap();
    a.hears(&[Active, Neutral, Active]).await;
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");
}

#[tokio::test]
async fn a_parent_that_forbids_the_lock_is_fatal() {
    let arena = Arena::new().await;
    arena.observer.ensure("/app").await.unwrap();
    let read_only = CreateMode::Persistent.with_acls(Acls::anyone_read());
    arena.observer.client().create(PARENT, &[], &read_only).await.unwrap();
    let a = arena.candidate("a").await;
    a.join().await;
    let told = eventually("a notification", async || a.last()).await;
    assert!(matches!(&told, Fatal(error) if error.contains("denied") && error.contains(LOCK)), "{told:?}");
}
