//! Lost connections, lost sessions, lost data, and applications that fail.

use std::time::Duration;

use futures::future::join_all;

use crate::candidate::Told::*;
use crate::candidate::{Arena, BREADCRUMB, Candidate, LOCK};
use crate::support::{Chroot, ZooKeeper, eventually};

#[tokio::test]
async fn an_active_that_reconnects_in_time_is_active_again() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    a.disconnect().await;
    a.proxy.resume();
    a.hears(&[Active, Neutral, Active]).await;
    assert_eq!(b.told(), [Standby]);
}

#[tokio::test]
async fn an_expired_active_is_fenced_and_rejoins_as_a_standby() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    a.expire().await;
    b.hears(&[Standby, Fence("a".into()), Active]).await;
    a.proxy.resume();
    a.hears(&[Active, Neutral, Standby]).await;
}

#[tokio::test]
async fn an_active_that_hears_nothing_stops_before_its_session_expires() {
    let arena = Arena::new().await;
    let a = arena.candidate_with("a", Duration::from_secs(5)).await;
    a.join().await;
    a.is(Active).await;
    let b = arena.joined("b", Standby).await;
    a.proxy.black_hole();
    b.hears(&[Standby, Fence("a".into()), Active]).await;
    arena.assert_never_two_actives();
    a.proxy.resume();
    a.is(Standby).await;
}

#[tokio::test]
async fn an_expired_standby_rejoins_and_can_win() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    b.expire().await;
    b.proxy.resume();
    b.hears(&[Standby, Neutral, Standby]).await;
    assert_eq!(a.told(), [Active]);
    a.elector.quit(false).await;
    b.is(Active).await;
}

#[tokio::test]
async fn a_standby_wins_a_lock_that_went_while_it_was_away() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    b.disconnect().await;
    a.elector.quit(false).await;
    b.proxy.resume();
    b.hears(&[Standby, Neutral, Active]).await;
}

#[tokio::test]
async fn a_create_whose_reply_was_lost_still_wins() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    // The first request that names the breadcrumb is the one that creates the lock.
    a.proxy.swallow_reply_to(BREADCRUMB);
    a.join().await;
    a.proxy.swallowed().await;
    let created = eventually("the lock", async || arena.observer.stat(LOCK).await.unwrap()).await;
    let b = arena.joined("b", Standby).await;
    assert_eq!(a.told(), []);

    a.proxy.resume();
    a.hears(&[Active]).await;
    assert_eq!(arena.observer.stat(LOCK).await.unwrap(), Some(created));
    assert_eq!(b.told(), [Standby]);
}

#[tokio::test]
async fn failed_fencing_gives_up_the_lock_and_keeps_the_old_breadcrumb() {
    let arena = Arena::new().await;
    let (a, b) = arena.pair().await;
    b.record().fencing_fails = true;
    a.elector.quit(true).await;
    let fence = Fence("a".into());
    b.hears(&[Standby, fence.clone(), Neutral, fence.clone(), Neutral]).await;
    assert_eq!(arena.read(BREADCRUMB).await.unwrap(), "a");

    let c = arena.joined("c", Active).await;
    assert!(c.told().ends_with(&[fence, Active]));
    b.is(Standby).await;
    assert!(!b.told().contains(&Active));
}

#[tokio::test]
async fn a_failed_activation_gives_up_the_lock_and_is_fenced() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    a.record().activation_fails = true;
    a.join().await;
    a.hears(&[Active, Neutral]).await;
    let b = arena.joined("b", Active).await;
    assert!(b.told().ends_with(&[Fence("a".into()), Active]));
    a.is(Standby).await;
    arena.assert_never_two_actives();
}

#[tokio::test]
async fn a_slow_activation_delays_neither_neutral_nor_quit() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    a.record().activation_hangs = true;
    a.join().await;
    a.is(Active).await;
    a.disconnect().await;
    a.proxy.resume();
    a.is(Active).await;
    a.elector.quit(false).await;
    assert_eq!(arena.read(LOCK).await, None);
}

#[tokio::test]
async fn joining_outlasts_an_outage_and_reports_it() {
    let arena = Arena::new().await;
    let a = arena.candidate("a").await;
    a.proxy.cut();
    a.join().await;
    eventually("three attempts", async || a.record().unavailable.len() >= 3).await;
    let report = a.record().unavailable[0].clone();
    assert!(report.contains(&a.proxy.address().to_string()), "{report}");
    a.proxy.resume();
    a.hears(&[Active]).await;
}

#[tokio::test]
async fn a_wiped_server_gets_a_new_election() {
    let server = ZooKeeper::start().await;
    let arena = Arena::at(Chroot { address: server.address(), path: "/ids".into() }).await;
    let a = arena.candidate_with("a", Duration::from_secs(4)).await;
    a.join().await;
    a.is(Active).await;
    server.kill();
    a.is(Neutral).await;
    server.wipe().await;
    a.is(Active).await;
    let lock = server.session().await.get(&format!("/ids{LOCK}")).await.unwrap();
    assert_eq!(lock.unwrap().data, b"a");
}

#[tokio::test]
async fn ten_candidates_never_have_two_actives() {
    let arena = Arena::new().await;
    let names: Vec<_> = (0..10).map(|index| format!("candidate-{index}")).collect();
    let candidates = join_all(names.iter().map(|name| arena.candidate(name))).await;
    join_all(candidates.iter().map(Candidate::join)).await;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..40 {
        let active = settled(&candidates).await;
        let victim = if random.u8(..4) == 0 { random.choice(&candidates).unwrap() } else { active };
        match random.u8(..4) {
            0 => victim.disconnect().await,
            1 => victim.expire().await,
            choice => victim.elector.quit(choice == 2).await,
        }
        victim.proxy.resume();
        victim.join().await;
    }
    settled(&candidates).await;
    arena.assert_never_two_actives();
    let winners = candidates.iter().filter(|candidate| candidate.told().contains(&Active)).count();
    assert!(winners > 1, "the lock never moved");
}

/// Waits for one active and standbys all round, and returns the active.
async fn settled(candidates: &[Candidate]) -> &Candidate {
    eventually("one active and nine standbys", async || {
        let others: Vec<_> =
            candidates.iter().filter(|candidate| candidate.last() != Some(Standby)).collect();
        match others[..] {
            [active] if active.last() == Some(Active) => Ok(active),
            _ => Err(candidates.iter().map(Candidate::last).collect::<Vec<_>>()),
        }
    })
    .await
}
