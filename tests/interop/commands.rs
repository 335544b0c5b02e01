//! Commands under `machineid exec`, beside the published CosId and pods.

use serde_json::json;
use tokio::time::sleep;

use crate::cosid::{CosId, zookeeper};
use crate::program::Program;
use crate::site::{PAST_EXPIRY, Site};
use crate::support::Signal;

#[tokio::test]
async fn cosid_leaves_a_frozen_execs_id_alone_and_gets_it_once_it_is_given_back() {
    let (site, cosid) = tokio::join!(Site::home(), CosId::shared());
    let pool = site.pool("commands", json!({"machineBits": 2})).await;
    let client = |name| cosid.client(&pool.name, 2, name).stable();
    let connect = zookeeper().await.connect();
    assert_eq!(pool.lease("pod").await.id, 0);
    assert_eq!(client("first").start().await, Some(1));
    let lasting = Program::start(&connect, "commands").await;
    let expiring = Program::start(&connect, "commands --expire").await;
    assert_eq!([lasting.id, expiring.id], [2, 3]);

    lasting.exec.freeze();
    sleep(PAST_EXPIRY).await;
    assert_eq!(client("second").start().await, None);
    lasting.exec.thaw();
    lasting.exec.signal(Signal::TERM);
    lasting.exec.exited().await;
    assert_eq!(client("third").start().await, Some(lasting.id));
    assert!(expiring.exec.status().is_none());
}
