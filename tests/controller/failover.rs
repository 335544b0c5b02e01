//! The active replica stops, dies or freezes at the worst moment.

use futures::future::join_all;
use machineid::clock;
use machineid::controller::Paths;
use machineid::kubernetes::cluster_uid;
use machineid::lease::Instance;
use machineid::model::release::Proof;
use machineid::model::request::Request;
use machineid::store::Store;
use serde_json::json;

use crate::pool::Pool;
use crate::support::{Proxy, Signal, SingleOperations, eventually};
use crate::world::{World, activation_of};

/// The id on record for a pod, once there is one.
async fn claim_of(world: &World, pool: &Pool, pod: &str) -> u32 {
    let session = world.zookeeper.session().await;
    eventually("the claim", async || {
        pool.ledger(&session)
            .await
            .holders()
            .find(|lease| lease.record().is_some_and(|note| note.pod == pod))
            .map(|lease| lease.id)
    })
    .await
}

#[tokio::test]
async fn a_lost_reply_or_a_death_after_the_claim_gives_the_same_id_and_leaks_none() {
    let world = World::start().await;
    let proxy = Proxy::start(world.zookeeper.address()).await;
    let first = world.chart.start(&proxy.address().to_string()).await;
    let pool = world.pool("claims", json!({})).await;

    proxy.swallow_reply_to("unanswered");
    pool.add("unanswered").await;
    proxy.swallowed().await;
    let claimed = claim_of(&world, &pool, "unanswered").await;
    proxy.resume();
    assert_eq!(pool.id("unanswered").await, claimed);
    eventually("the log", async || first.log().contains("id leased")).await;

    proxy.swallow_reply_to("orphaned");
    pool.add("orphaned").await;
    proxy.swallowed().await;
    first.kill();
    let claimed = claim_of(&world, &pool, "orphaned").await;
    let second = world.operator().await;
    assert_eq!(pool.id("orphaned").await, claimed);
    pool.until_counts((2, 0, 2)).await;

    // On SIGTERM the lock, the breadcrumb and the session are gone before the process is.
    second.signal(Signal::TERM);
    assert!(second.exited().await.success());
    let paths = Paths::new(&cluster_uid(&pool.client).await.unwrap());
    let left = world.zookeeper.session().await.children(&[paths.election(), paths.replicas()]).await.unwrap();
    assert_eq!(left.concat(), [""; 0]);
}

/// How many patches of pods the API server has refused as outdated.
async fn refused_patches(pool: &Pool) -> u32 {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = pool.client.request_text(request).await.unwrap();
    let labels =
        ["apiserver_request_total{code=\"409\"", "resource=\"pods\"", "subresource=\"\"", "verb=\"PATCH\""];
    let series = metrics.lines().filter(|line| labels.iter().all(|label| line.contains(label)));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

#[tokio::test]
async fn the_late_patch_of_a_frozen_active_is_refused() {
    let world = World::start().await;
    let (api, kubeconfig) = world.api_proxy().await;
    let frozen = world.chart.operator(&world.zookeeper.connect()).kubeconfig(&kubeconfig).start().await;
    world.chart.admitting().await;
    // This leaves idle connections, so that the patch needs no handshake to be on its way.
    let warm = world.pool("warm", json!({"machineBits": 4})).await;
    join_all((0..16).map(async |number| warm.add(&format!("pod-{number}")).await)).await;
    warm.until_counts((16, 0, 0)).await;

    let pool = world.pool("frozen", json!({"machineBits": 1, "expireAfter": "1h", "reuseDelay": "0s"})).await;
    let mut clients = Store::new(world.zookeeper.session().await, "frozen").unwrap();
    let mut leases = Vec::new();
    for name in ["vm-0", "vm-1"] {
        leases.push(
            clients.claim_new(&Instance::new(name, false).unwrap(), 1, clock::now()).await.unwrap().unwrap(),
        );
    }
    pool.add("pod").await;
    pool.until_told("pod", "PoolExhausted").await;
    let standby = world.operator().await;

    api.black_hole();
    assert!(clients.give_up(&leases[0], clock::now()).await.unwrap());
    assert_eq!(claim_of(&world, &pool, "pod").await, 0);
    // The patch follows the claim at once, so it has been sent when the metrics show the claim.
    let leased = async || frozen.metric(r#"ids{pool="frozen",state="leased"}"#).await == Some(1.0);
    eventually("the claim to be counted", leased).await;
    frozen.freeze();

    // With id 0 back at its client, the late patch would make a duplicate.
    clients.refresh().await.unwrap();
    let claim = clients.ledger().holders_of(0).next().unwrap().lease();
    clients.apply(&[Request::Release(Proof::given_up_by_holder(claim, clock::now()))], 0).await.unwrap();
    clients.claim_released(&leases[0].instance, 1, clock::now()).await.unwrap().unwrap();
    assert!(clients.give_up(&leases[1], clock::now()).await.unwrap());
    activation_of(&standby).await;
    assert_eq!(pool.id("pod").await, 1);

    let refused = refused_patches(&pool).await;
    api.resume();
    eventually("the late patch to be refused", async || refused_patches(&pool).await > refused).await;
    frozen.thaw();
    eventually("the old active to follow", async || frozen.log().contains("this replica is a standby")).await;
    pool.assert_untouched(&[("pod", 1)]).await;
    assert_eq!(claim_of(&world, &pool, "pod").await, 1);
}
