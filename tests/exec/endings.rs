//! However `exec` ends, nothing runs with its id once that is free.

use machineid::clock;
use machineid::lease::{HolderRecord, Instance};
use machineid::model::allocation::Sources;
use machineid::model::request::{Claim, Request};
use machineid::store::Store;
use serde_json::json;

use crate::program::{is_running, signal};
use crate::support::{Signal, eventually};
use crate::world::World;

#[tokio::test]
async fn whichever_process_is_killed_the_others_end_and_the_id_comes_back() {
    let world = World::shared().await;
    world.pool("kills", json!({})).await;
    for victim in ["command", "guard"] {
        let program = world.program("kills").await;
        signal(if victim == "guard" { program.guard } else { program.command }, Signal::KILL);
        program.exec.exited().await;
        assert!(program.is_gone(), "after the {victim} was killed");
        world.until_states("kills", &[]).await;
    }

    let program = world.program("kills").await;
    program.exec.kill();
    eventually("the guard to end all", async || program.is_gone() && !is_running(program.guard)).await;
    assert_eq!(world.json("leases kills").await["items"][0]["id"], program.id);
    assert_eq!(world.exec("kills", "true").await.code, Some(0));
    world.until_states("kills", &[]).await;
}

#[tokio::test]
async fn a_daemon_that_survives_both_processes_keeps_the_id() {
    let world = World::shared().await;
    world.pool("survivor", json!({})).await;
    let program = world.program("survivor").await;
    program.exec.freeze();
    signal(program.guard, Signal::KILL);
    program.exec.kill();
    eventually("the kernel to end the command", async || !is_running(program.command)).await;

    assert_eq!(world.exec("survivor", "true").await.code, Some(0));
    assert_eq!(world.json("leases survivor").await["items"][0]["id"], program.id);
    signal(program.daemon, Signal::KILL);
    eventually("the daemon to end", async || program.is_gone()).await;
    assert_eq!(world.exec("survivor", "true").await.code, Some(0));
    world.until_states("survivor", &[]).await;
}

#[tokio::test]
async fn the_lease_of_another_host_is_silent_until_an_admin_frees_it() {
    let world = World::shared().await;
    let pool = world.pool("far-host", json!({"reclaimExpired": true})).await;
    let session = world.zookeeper.session().await;
    let program = world.program("far-host").await;
    let refusal = world.admin(&format!("release far-host {} --yes", program.id)).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("stop that first"), "{refusal:?}");

    let ledger = pool.ledger(&session).await;
    let mut process = ledger.holders().next().unwrap().process().unwrap().1.clone();
    (process.host.boot, process.host.machine) = ("other".into(), Some("other".into()));
    let record: HolderRecord = process.holder_record(clock::now());
    let instances = vec![Instance::of_process(1, 1, 0)];
    let claim = Claim {
        instances,
        max: 3,
        sources: Sources { new: true, ..Sources::default() },
        record: Some(record),
    };
    Store::new(session, "far-host").unwrap().apply(&[Request::Claim(claim)], clock::now()).await.unwrap();

    world.until_states("far-host", &["Leased", "Silent"]).await;
    assert_eq!(world.exec("far-host", "true").await.code, Some(0));
    assert_eq!(world.admin("release far-host 1 --yes").await.code, Some(0));
    world.until_states("far-host", &["Leased"]).await;
}
