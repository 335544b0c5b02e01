//! Batches, the fence, and calls whose outcome is unknown.

use std::collections::BTreeSet;
use std::time::Duration;

use machineid::lease::{ClusterRecord, HolderRecord, Instance};
use machineid::model::allocation::Sources;
use machineid::model::request::{Claim, Request};
use machineid::store::{Error, Fence, Store};
use machineid::zk::{self, Op, Session};
use zookeeper_client::{Acl, Acls, AuthId, Permission};

use crate::support::{Proxy, SingleOperations, ZooKeeper, eventually};
use crate::{node, session, stable, store, temporary};

fn claim(instances: impl IntoIterator<Item = Instance>, max: u32) -> Request {
    let note =
        Some(HolderRecord { cluster: "cluster".into(), pod: "p".repeat(200), ..HolderRecord::default() });
    let sources = Sources { own: true, new: true, ..Sources::default() };
    Request::Claim(Claim { instances: instances.into_iter().collect(), max, sources, record: note })
}

async fn fenced(session: &Session) -> Store {
    session.ensure("/epoch").await.unwrap();
    store(session).fenced(Fence { epoch: "/epoch".into(), cluster: "cluster".into() })
}

#[tokio::test]
async fn a_batch_larger_than_a_request_takes_a_few_transactions() {
    let session = session().await;
    let claims: Vec<Request> = (0..3000).map(|number| claim([stable(number)], 4095)).collect();
    let outcomes = fenced(&session).await.apply(&claims, 1).await.unwrap();
    assert!(outcomes.into_iter().flatten().flatten().map(|lease| lease.id).eq(0..3000));

    let paths: Vec<String> = (0..3000).map(|number| format!("/cosid/orders/__itc_idx/{number}")).collect();
    let written: BTreeSet<i64> =
        session.get_all(&paths).await.unwrap().into_iter().map(|node| node.unwrap().mzxid).collect();
    assert!((2..=5).contains(&written.len()), "{written:?}");
}

/// A session whose new nodes carry an ACL of about `bytes`.
async fn with_long_acl(bytes: usize) -> Session {
    let reader = Acl::new(Permission::READ, AuthId::new("digest", &format!("{}:hash", "u".repeat(bytes))));
    let acl = [Acls::anyone_all().to_vec(), vec![reader]].concat();
    Session::new(session().await.client().clone(), acl.into(), Duration::from_secs(30), Default::default())
}

#[tokio::test]
async fn a_batch_leaves_room_for_a_long_acl_and_for_a_large_claim() {
    let mut claims: Vec<Request> = (0..1000).map(|number| claim([stable(number)], 4095)).collect();
    claims.insert(300, claim((1000..1256).map(stable), 4095));
    let outcomes = fenced(&with_long_acl(600).await).await.apply(&claims, 1).await.unwrap();
    assert!(outcomes.into_iter().flatten().flatten().map(|lease| lease.id).eq(0..1256));
}

#[tokio::test]
async fn a_claim_that_no_request_can_hold_is_refused_with_the_cause() {
    let mut store = fenced(&with_long_acl(2000).await).await;
    let error = store.apply(&[claim((0..256).map(stable), 4095)], 1).await.unwrap_err();
    assert!(error.to_string().contains("shorten the ACL"), "{error}");
    assert_eq!(store.claim_new(&stable("small"), 4095, 2).await.unwrap().unwrap().id, 0);
}

#[tokio::test]
async fn a_claim_of_several_ids_is_all_or_none() {
    let session = session().await;
    let requests = [claim(["a", "b", "c"].map(stable), 1), claim(["d", "e"].map(stable), 1)];
    let outcomes = fenced(&session).await.apply(&requests, 1).await.unwrap();
    assert_eq!(
        outcomes.iter().map(|outcome| outcome.as_ref().map(Vec::len)).collect::<Vec<_>>(),
        [None, Some(2)]
    );
    assert_eq!(node(&session, "__itc_idx/a").await, None);
}

#[tokio::test]
async fn nothing_is_written_once_the_epoch_is_gone() {
    let session = session().await;
    let mut store = fenced(&session).await;
    let lease = store.claim_new(&stable("a"), 9, 1).await.unwrap().unwrap();
    session.commit(&[Op::Delete { path: "/epoch".into(), version: None }]).await.unwrap();
    assert!(matches!(store.claim_new(&stable("b"), 9, 2).await, Err(Error::Fenced { .. })));
    assert!(matches!(store.renew(&lease, 2).await, Err(Error::Fenced { .. })));
    assert!(matches!(store.give_up(&lease, 2).await, Err(Error::Fenced { .. })));
    assert_eq!(node(&session, "__itc_idx/a").await.unwrap(), "0|1");
}

#[tokio::test]
async fn nothing_is_claimed_once_the_cluster_s_node_is_gone() {
    let session = session().await;
    let mut store = fenced(&session).await;
    store
        .apply(
            &[Request::Register { cluster: "cluster".into(), record: ClusterRecord::default(), issued: 0 }],
            1,
        )
        .await
        .unwrap();
    session
        .commit(&[Op::Delete { path: "/cosid/orders/__cluster/cluster".into(), version: None }])
        .await
        .unwrap();
    assert!(matches!(store.claim_new(&stable("a"), 9, 2).await, Err(Error::HistoryLost { .. })));
}

#[tokio::test]
async fn a_call_ends_at_its_deadline_and_the_next_finds_out_what_it_did() {
    let zookeeper = ZooKeeper::start().await;
    let proxy = Proxy::start(zookeeper.address()).await;
    let patient = crate::support::session(&proxy.address().to_string()).await;
    let hasty = Session::new(
        patient.client().clone(),
        Acls::anyone_all().to_vec().into(),
        Duration::from_secs(1),
        Default::default(),
    );
    let mut store = store(&hasty);
    eventually("a first claim", async || store.apply(&[claim([temporary("first")], 9)], 1).await).await;

    proxy.black_hole();
    let unanswered = store.claim_new(&temporary("a"), 9, 1).await;
    assert!(matches!(unanswered, Err(Error::ZooKeeper(zk::Error::Unknown { .. }))), "{unanswered:?}");
    proxy.resume();
    let outcomes =
        eventually("the second try", async || store.apply(&[claim([temporary("a")], 9)], 2).await).await;
    assert_eq!(outcomes[0].as_ref().unwrap()[0].id, 1);
    assert_eq!(store.ledger().issued(), Some(2));
}
