//! Tracing an id or a key to its holder.

use machineid::clock;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::world::World;

#[tokio::test]
async fn a_key_is_traced_to_the_container_or_the_command_that_made_it() {
    let world = World::shared().await;
    let pool = world.pool("traced", json!({"machineBits": 1, "reuseDelay": "0s"})).await;
    let before = clock::now() - 1;
    let containers = ["app", "worker"].map(|name| json!({"name": name, "image": "app"}));
    pool.add_with("web", json!({"spec": {"containers": containers}})).await;
    pool.start("web", "node-7").await;
    let in_pod = clock::now();
    eventually("the live holder to be named", async || {
        world.json("who traced 1").await["holders"][0]["container"] == "worker"
    })
    .await;
    pool.stop("web").await;
    // Snowflake with Twitter's epoch, as MyBatis-Plus makes it.
    let script = "echo $(( ($(date +%s%3N) - 1288834974657) << 22 | ${MACHINE_IDS#*,} << 12 ))";
    let key = world.exec("traced --count 2", script).await.stdout;

    let summary = |answer: &Value| -> Vec<String> {
        let fields = |holder: &Value| {
            let known = ["kind", "pod", "container", "node"].map(|field| holder[field].as_str());
            known.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        answer["holders"].as_array().unwrap().iter().map(fields).collect()
    };
    assert_eq!(summary(&world.json("who traced 0").await), ["pod web app node-7", "process"]);
    assert_eq!(summary(&world.json(&format!("who traced 1 --at {in_pod}")).await), ["pod web worker node-7"]);
    let maker = world.json(&format!("who traced --key {key} --layout mybatis-plus")).await;
    assert_eq!(
        (summary(&maker), &maker["id"], &maker["doubt"]),
        (vec!["process".into()], &json!(1), &Value::Null)
    );
    let table = world.admin(&format!("who traced --key {key} --layout twitter")).await;
    assert!(table.stdout.contains("sh[") && table.stderr.contains("has id 1"), "{table:?}");

    for (line, words) in [
        (format!("1 --at {before}"), "does not reach back"),
        ("1 --at now".into(), "CosId clients"),
        (format!("--key {key} --layout cosid"), "in the future"),
        ("2".into(), "has no id 2"),
        (key.clone(), "use --key"),
    ] {
        let output = world.admin(&format!("who traced {line}")).await;
        assert!(output.stdout.contains(words) || output.stderr.contains(words), "{line}: {output:?}");
    }
}
