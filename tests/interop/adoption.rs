//! Namespaces that CosId has used before the operator came.

use std::collections::BTreeSet;

use machineid::clock;
use serde_json::json;

use crate::cosid::{CosId, children, write, zookeeper};
use crate::site::{EXPIRE_AFTER, Site};

#[tokio::test]
async fn a_namespace_with_years_of_scars_is_adopted_as_it_is() {
    let (site, cosid) = tokio::join!(Site::home(), CosId::shared());
    let (session, name) = (zookeeper().await.session().await, "veteran");
    // As CosId 3.2 leaves it: refusals have run the counter up, 1 has two holders, and 3 is in no node.
    let counter = 48_213_u32.to_be_bytes();
    write(&session, name, "__counter", counter).await;
    write(&session, name, "__revert/2", "2|1600000000000").await;
    for (instance, id) in [("10.0.0.1:80", 0), ("10.0.0.2:80", 1), ("10.0.0.3:80", 1), ("10.0.0.4:80", 5)] {
        write(&session, name, &format!("__itc_idx/{instance}"), format!("{id}|1600000000000")).await;
        write(&session, name, &format!("__stable/{instance}"), "").await;
    }
    let found = children(&session, name, "__itc_idx").await;

    let adopted = clock::now();
    let pool = site.pool(name, json!({"machineBits": 2})).await;
    assert_eq!(pool.lease("first").await.id, 2);
    let second = pool.lease("second").await;
    assert_eq!(second.id, 3);
    assert!(second.not_before >= adopted + EXPIRE_AFTER.as_millis() as i64, "3 was recovered too soon");
    pool.overdraw("third").await;
    let message = pool.until("Consistent", "DuplicateId").await;
    assert!(message.contains('1'), "{message}");

    pool.change(json!({"machineBits": 3})).await;
    let mut grown = BTreeSet::from([pool.id("third").await, pool.lease("fourth").await.id]);
    pool.until_counts((4, 0, 1)).await;
    grown.extend(cosid.client(name, 3, "newcomer").start().await);
    assert_eq!(grown, [4, 6, 7].into());

    let now = children(&session, name, "__itc_idx").await;
    assert!(found.iter().all(|(instance, data)| now.get(instance) == Some(data)), "{now:?}");
    assert_eq!(session.get("/cosid/veteran/__counter").await.unwrap().unwrap().data, counter);
}

#[tokio::test]
async fn a_name_that_cosid_5_uses_is_not_ready() {
    let (site, session) = (Site::home().await, zookeeper().await.session().await);
    session.ensure("/cosid/slot/modern").await.unwrap();
    let pool = site.pool("modern", json!({})).await;
    let message = pool.until("Ready", "UsedByCosId5").await;
    assert!(message.contains("/cosid/slot/modern"), "{message}");
    pool.add("pod").await;
    pool.until_told("pod", "PoolNotReady").await;
    pool.keeps_waiting("pod", 0).await;

    session.client().delete("/cosid/slot/modern", None).await.unwrap();
    pool.id("pod").await;
}
