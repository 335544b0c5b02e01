//! Two control planes, one ZooKeeper, one pool.

use std::collections::BTreeSet;

use futures::future::join_all;
use machineid::lease::HolderRecord;
use serde_json::json;

use crate::cosid::{children, zookeeper};
use crate::pool::Pool;
use crate::site::{Holder, PAST_EXPIRY, Site};
use crate::support::eventually;

/// The pods of both clusters have the same names.
async fn lease_all(pool: &Pool, pods: std::ops::Range<u32>) -> Vec<Holder> {
    join_all(pods.map(async |pod| pool.lease(&format!("pod-{pod}")).await)).await
}

fn ids<'a>(holders: impl IntoIterator<Item = &'a Holder>) -> BTreeSet<u32> {
    holders.into_iter().map(|holder| holder.id).collect()
}

#[tokio::test]
async fn two_clusters_share_a_pool_and_outlast_each_others_outage() {
    let (home, away) = tokio::join!(Site::home(), Site::away());
    let (session, spec) = (zookeeper().await.session().await, json!({"machineBits": 5}));
    let (here, there) = tokio::join!(home.pool("global", spec.clone()), away.pool("global", spec));
    let (mut ours, theirs) = tokio::join!(lease_all(&here, 0..14), lease_all(&there, 0..12));
    assert_eq!(ids(ours.iter().chain(&theirs)).len(), 26);
    here.until_shares((14, 12)).await;
    there.until_shares((12, 14)).await;
    eventually("two actives", async || home.operator.is_active().await && away.operator.is_active().await)
        .await;

    let uid = ["get", "namespace", "kube-system", "--output=jsonpath={.metadata.uid}"];
    let away_uid = away.plane.kubectl(&uid).await.ok();
    away.operator.kill();
    away.plane.api_server.freeze();
    let their_leases = async || {
        let mut notes = children(&session, "global", "__holder").await;
        notes.retain(|_, note| serde_json::from_str::<HolderRecord>(note).unwrap().cluster == away_uid);
        let mut leases = children(&session, "global", "__itc_idx").await;
        leases.retain(|instance, _| notes.contains_key(instance));
        (notes, leases)
    };

    // This cluster leases, releases and runs dry as if nothing had happened.
    ours.extend(lease_all(&here, 14..20).await);
    assert_eq!(ids(ours.iter().chain(&theirs)), (0..32).collect());
    let before = their_leases().await;
    assert_eq!(before.1.len(), 12);
    here.overdraw("waiting").await;
    here.keeps_waiting("waiting", PAST_EXPIRY.as_secs()).await;
    here.end(&ours[0], 0).await;
    assert_eq!(here.id("waiting").await, ours[0].id);
    assert_eq!(their_leases().await, before);

    // The other comes back to its own ids, and each reuses what the other releases.
    away.revive().await;
    here.end(&ours[1], 0).await;
    assert_eq!(there.lease("late").await.id, ours[1].id);
    there.end(&theirs[0], 0).await;
    assert_eq!(here.lease("late").await.id, theirs[0].id);
    there.until_counts((12, 0, 0)).await;
}

#[tokio::test]
async fn clusters_that_disagree_both_say_so() {
    let (home, away) = tokio::join!(Site::home(), Site::away());
    let (here, there) = tokio::join!(
        home.pool("disputed", json!({"machineBits": 4})),
        away.pool("disputed", json!({"machineBits": 5}))
    );
    let dispute_over = async |field: &str| {
        for pool in [&here, &there] {
            let message = pool.until("Agreed", "ClustersDisagree").await;
            assert!(message.contains(field), "{message}");
        }
    };
    dispute_over("machineBits").await;
    here.change(json!({"machineBits": 5})).await;
    tokio::join!(here.until("Agreed", "Agreed"), there.until("Agreed", "Agreed"));

    let reserved = json!({"reserved": [{"from": 0, "to": 3}]});
    there.change(reserved.clone()).await;
    dispute_over("reserved").await;
    assert!(here.lease("pod").await.id > 3, "one cluster's reservation binds all");
    here.change(reserved).await;
    tokio::join!(here.until("Agreed", "Agreed"), there.until("Agreed", "Agreed"));
}
