//! Whose lease may be taken, and whose may not.

use std::time::Duration;

use machineid::api::names;
use machineid::clock;
use machineid::lease::StampedId;
use serde_json::json;
use tokio::time::sleep;

use crate::cosid::{CosId, children, write, zookeeper};
use crate::site::{EXPIRE_AFTER, PAST_EXPIRY, Site};
use crate::support::{eventually, throughout};

#[tokio::test]
async fn a_dead_clients_id_is_taken_last_and_a_live_or_stable_ones_never() {
    let (site, cosid, doomed) = tokio::join!(Site::home(), CosId::shared(), CosId::start());
    let pool = site.pool("last-resort", json!({"machineBits": 3, "reclaimExpired": true})).await;
    let client = |name| cosid.client(&pool.name, 3, name);
    let (live, stable, departed) = (client("live"), client("stable").stable(), client("departed"));
    assert_eq!(doomed.client(&pool.name, 3, "dead").start().await, Some(0));
    drop(doomed);
    assert_eq!([live.start().await, stable.start().await, departed.start().await], [1, 2, 3].map(Some));
    departed.stop().await;

    let heartbeats = async {
        while live.heartbeat().await {
            sleep(Duration::from_millis(300)).await;
        }
    };
    let claims = async {
        sleep(PAST_EXPIRY).await;
        let mut ids = Vec::new();
        for pod in 0..6 {
            ids.push(pool.lease(&format!("pod-{pod}")).await.id);
        }
        assert_eq!(ids, [4, 5, 6, 7, 3, 0], "new, then lately released, then expired");
        pool.overdraw("extra").await;
        pool.keeps_waiting("extra", PAST_EXPIRY.as_secs()).await;
    };
    tokio::select! {
        () = heartbeats => panic!("the live client lost its lease"),
        () = claims => {}
    }
    assert!(stable.heartbeat().await, "the stable client lost its lease");
}

#[tokio::test]
async fn a_lease_expires_only_when_both_its_stamp_and_its_last_write_are_old() {
    let (site, session) = (Site::home().await, zookeeper().await.session().await);
    let name = "both-clocks";
    write(&session, name, "__counter", 2_u32.to_be_bytes()).await;
    write(&session, name, "__itc_idx/fast-clock", format!("0|{}", clock::now() + 3_600_000)).await;
    // CosId 3.2 leaves such a stamp when it claims a released id.
    let touch = async || write(&session, name, "__itc_idx/old-stamp", "1|1000").await;
    touch().await;
    let pool = site.pool(name, json!({"machineBits": 1, "reclaimExpired": true})).await;
    pool.add("first").await;

    let mut touched = 0;
    throughout(PAST_EXPIRY, "no id", async || {
        touched = clock::now();
        touch().await;
        pool.annotation("first", names::ID).await.is_none()
    })
    .await;
    let holder = pool.holder("first").await;
    assert_eq!(holder.id, 1);
    assert!(holder.not_before >= touched + EXPIRE_AFTER.as_millis() as i64);
    pool.overdraw("second").await;
}

#[tokio::test]
async fn cosid_cannot_take_a_pods_id_while_the_operator_is_down() {
    let (site, cosid) = tokio::join!(Site::away(), CosId::shared());
    let session = zookeeper().await.session().await;
    let pool = site.pool("unattended", json!({"machineBits": 1})).await;
    let holder = pool.lease("pod").await;
    let client = |name| cosid.client(&pool.name, 1, name);
    assert_eq!(client("dead").start().await, Some(1 - holder.id));
    site.operator.kill();

    eventually("both leases to look expired", async || {
        let cutoff = clock::now() - EXPIRE_AFTER.as_millis() as i64;
        let leases = children(&session, &pool.name, "__itc_idx").await;
        leases.values().filter(|data| StampedId::parse(data.as_bytes()).unwrap().stamp < cutoff).count() == 2
    })
    .await;
    assert_eq!(client("heir").start().await, Some(1 - holder.id), "CosId takes over its own kind");
    assert_ne!(client("rival").start().await, Some(holder.id));

    site.revive().await;
    pool.end(&holder, 0).await;
    eventually("the pod's id to come back", async || {
        children(&session, &pool.name, "__revert").await.contains_key(&holder.id.to_string())
    })
    .await;
    assert_eq!(client("successor").start().await, Some(holder.id));
}
