//! What the command gets, and what passes through.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::json;

use crate::program::{Program, exec, until_said};
use crate::support::{Process, Signal, binary, run};
use crate::world::World;

#[tokio::test]
async fn the_command_gets_a_pods_variables_its_streams_and_the_last_word() {
    let world = World::shared().await;
    let env = json!([{"name": "LOW", "bits": {"offset": 0, "width": 1}}, {"name": "HIGH", "bits": {"offset": 1, "width": 1}}]);
    let spec = json!({"cosidNamespace": "elsewhere", "env": env, "reserved": [{"from": 0, "to": 1}]});
    world.pool("variables", spec).await;
    let script = r#"echo "$MACHINE_ID $MACHINE_IDS $HIGH $LOW ${#MACHINE_ID_NOT_BEFORE}"; cat >&2; exit 7"#;
    let output = run(exec(&world.zookeeper.connect(), "variables --count 2", script), "input").await;
    assert_eq!((output.stdout.trim(), output.code), ("2 2,3 1 0 13", Some(7)), "{output:?}");
    assert!(output.stderr.ends_with("input"), "{output:?}");
    world.until_states("variables", &["Reserved", "Reserved"]).await;

    for (line, cause) in [("nothing", "the pools are"), ("variables --count 3", "only 2 ids")] {
        let output = world.exec(line, "echo ran").await;
        assert!(output.code == Some(125) && output.stderr.contains(cause), "{output:?}");
        assert_eq!(output.stdout, "");
    }
    for (program, code) in [("/nonexistent", 127), ("/", 126)] {
        assert_eq!(world.admin(&format!("exec variables {program} --flag")).await.code, Some(code));
    }
}

#[tokio::test]
async fn signals_pass_through_and_ignored_ones_stay_ignored() {
    let world = World::shared().await;
    world.pool("signals", json!({})).await;
    let script = "trap 'echo reloaded' USR1; echo ready; for _ in $(seq 2000); do sleep 0.1; done";
    let mut command = Command::new("nohup");
    command.arg(binary()).args([
        "exec",
        "signals",
        "--zookeeper",
        &world.zookeeper.connect(),
        "sh",
        "-c",
        script,
    ]);
    let process = Process::spawn("exec", command);
    until_said(&process, "ready").await;
    process.signal(Signal::HUP);
    process.signal(Signal::USR1);
    until_said(&process, "reloaded").await;
    process.signal(Signal::TERM);
    assert_eq!(process.exited().await.signal(), Some(Signal::TERM.as_raw()));
    world.until_states("signals", &[]).await;
}

#[tokio::test]
async fn it_can_be_a_containers_first_process() {
    let world = World::shared().await;
    world.pool("entry-point", json!({})).await;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--pid", "--fork", "--mount-proc"]).arg(binary());
    command.args(["exec", "entry-point", "--zookeeper", &world.zookeeper.connect()]);
    command.args(["sh", "-c", "kill -TERM 1; sleep 100"]);
    let output = run(command, "").await;
    assert_eq!(output.code, Some(128 + 15), "{output:?}");
    world.until_states("entry-point", &[]).await;
}

#[tokio::test]
async fn in_a_full_pool_it_waits_for_a_pod_and_says_so() {
    let world = World::shared().await;
    let pool = world.pool("full", json!({"machineBits": 1})).await;
    let (pods, first) = (pool.launch("pod", "node").await, world.program("full").await);
    assert_ne!(pods, first.id);
    let leases = world.admin("leases full").await.stdout;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    assert!(leases.contains(&format!("sh[{}]", first.exec.pid())) && leases.contains(&host), "{leases}");

    let output = world.exec("full --timeout 0.2", "echo ran").await;
    assert!(output.code == Some(124) && output.stderr.contains("too few ids are free"), "{output:?}");
    let [patient, interrupted] = [(); 2].map(|()| Program::spawn(&world.zookeeper.connect(), "full"));
    until_said(&interrupted, "waiting for pool full").await;
    interrupted.signal(Signal::TERM);
    assert_eq!(interrupted.exited().await.signal(), Some(Signal::TERM.as_raw()));
    pool.stop("pod").await;
    assert_eq!(Program::started(patient).await.id, pods);
}
