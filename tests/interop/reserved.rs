//! CosId knows nothing of `reserved`, and honours it all the same.

use std::collections::BTreeSet;

use serde_json::json;
use tokio::time::sleep;

use crate::cosid::{CosId, children, zookeeper};
use crate::pool::Pool;
use crate::site::{PAST_EXPIRY, Site};
use crate::support::eventually;

/// Starts as many clients as the pool has ids, and gives the ids that they got.
async fn drain(pool: &Pool, bits: u8, generation: &str) -> BTreeSet<u32> {
    let mut ids = BTreeSet::new();
    for number in 0..1 << bits {
        ids.extend(
            CosId::shared().await.client(&pool.name, bits, &format!("{generation}-{number}")).start().await,
        );
    }
    ids
}

#[tokio::test]
async fn clients_get_every_id_but_the_reserved_ones() {
    let reserved = json!([{"from": 0, "to": 1}, {"from": 5, "to": 5}]);
    let pool = Site::home().await.pool("set-aside", json!({"machineBits": 3, "reserved": reserved})).await;
    pool.until_shares((0, 3)).await;
    assert_eq!(drain(&pool, 3, "first").await, [2, 3, 4, 6, 7].into());
    sleep(PAST_EXPIRY).await;
    assert_eq!(drain(&pool, 3, "heir").await, [2, 3, 4, 6, 7].into(), "placeholders never expire");
}

#[tokio::test]
async fn a_reserved_id_that_a_client_holds_is_reported_and_taken_when_it_stops() {
    let (site, cosid) = tokio::join!(Site::home(), CosId::shared());
    let (session, name) = (zookeeper().await.session().await, "squatted");
    // A long expiry, so that only its own shutdown frees the id.
    let spec = json!({"machineBits": 2, "expireAfter": "30s", "reserved": [{"from": 0, "to": 0}]});
    let squatter = cosid.client(name, 2, "squatter");
    assert_eq!(squatter.start().await, Some(0));
    let pool = site.pool(name, spec).await;
    pool.until("Consistent", "ReservedIdInUse").await;
    assert!(squatter.heartbeat().await);

    squatter.stop().await;
    eventually("a placeholder", async || !children(&session, name, "__stable").await.is_empty()).await;
    pool.until("Consistent", "Consistent").await;
    assert_eq!(drain(&pool, 2, "client").await, [1, 2, 3].into());
}
