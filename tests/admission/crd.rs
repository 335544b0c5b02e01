//! What the API server accepts as a pool.

use machineid::api::{MachineIdNamespace, MachineIdNamespaceSpec, crd_yaml, names};
use serde_json::{Value, json};

use crate::fixture::{PODS, POOLS, Server, assert_refused, pod, pool, shared, slice, with};
use crate::support::{ControlPlane, Installation, ZooKeeper, eventually, repository};

fn slices(slices: &[(u8, u8)]) -> Value {
    slices.iter().map(|&(offset, width)| slice(&format!("AT_{offset}"), offset, width)).collect()
}

#[test]
fn the_committed_crd_is_what_the_types_generate() {
    for path in ["crds/machineidnamespaces.yaml", "charts/machineid/files/crd.yaml"] {
        let committed = std::fs::read_to_string(repository().join(path)).unwrap();
        assert!(committed == crd_yaml(), "{path} is out of date; run: cargo run -- crd > {path}");
    }
}

#[tokio::test]
async fn a_pool_without_a_spec_gets_the_defaults_and_has_columns() {
    let (_, server) = shared().await;
    let stored = server.create(POOLS, &with(pool("bare", json!({})), json!({"spec": null}))).await.unwrap();
    let stored: MachineIdNamespace = serde_json::from_value(stored).unwrap();
    assert_eq!(stored.spec, MachineIdNamespaceSpec::default());

    // The operator writes the other two columns, and may overwrite these.
    let status = json!({"status": {"capacity": 1024, "leased": 3, "available": 1021}});
    let expected = "NAME CAPACITY LEASED AVAILABLE WAITING READY AGE bare 1024 3 1021 0 False";
    eventually("the columns", async || {
        server.patch(&format!("{POOLS}/bare/status"), &status).await.unwrap();
        let table = ControlPlane::shared().await.kubectl(&["get", "midns", "bare"]).await.ok();
        let cells = table.split_whitespace().collect::<Vec<_>>().join(" ");
        if cells.starts_with(expected) { Ok(()) } else { Err(table) }
    })
    .await;
    ControlPlane::shared().await.kubectl(&["get", "idpool", "bare"]).await.ok();
}

#[tokio::test]
async fn good_specs_are_accepted_and_can_be_read() {
    let (_, server) = shared().await;
    for spec in [
        json!({"machineBits": 1}),
        json!({"machineBits": 31, "reserved": [{"from": i32::MAX - 65_535, "to": i32::MAX}]}),
        json!({"reserved": [{"from": 16, "to": 1023}, {"from": 0, "to": 15}]}),
        json!({"cosidNamespace": "{cosid}"}),
        json!({"cosidNamespace": "Order_Service.v2"}),
        json!({"env": [{"name": "CAP_WORKERID"}]}),
        json!({"env": slices(&[(5, 5), (0, 5)])}),
        json!({"env": slices(&[(0, 10), (2, 3)])}),
        json!({"namespaceSelector": {}, "env": null, "quarantine": null}),
        json!({"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}}),
    ] {
        let stored = server.try_create(POOLS, &pool("good", spec)).await.unwrap();
        serde_json::from_value::<MachineIdNamespace>(stored).unwrap().spec.timings().unwrap();
    }
}

#[tokio::test]
async fn bad_specs_are_refused_with_the_field() {
    let (_, server) = shared().await;
    let range = |from: i64, to: i64| json!({"from": from, "to": to});
    let expression = |operator| json!({"matchExpressions": [{"key": "team", "operator": operator}]});
    let mut cases = vec![
        ("machineBits", json!(0), "greater than or equal to 1"),
        ("machineBits", json!(32), "less than or equal to 31"),
        ("expireAfter", json!("4s"), "from 5s"),
        ("quarantine", json!(300), "of type string"),
        ("reuseDelay", json!("2h"), "to 1h"),
        ("reserved", json!([range(5, 4)]), "from must not be above to"),
        ("reserved", json!([range(-1, 4)]), "greater than or equal to 0"),
        ("reserved", json!([range(0, 1024)]), "inside the pool"),
        ("reserved", json!([range(0, 5), range(5, 9)]), "must not overlap"),
        ("reserved", json!([range(0, 65_536)]), "at most 65536 ids"),
        ("reserved", json!([range(0, 1 << 32)]), "less than or equal to"),
        ("env", slices(&[(0, 5), (5, 6)]), "leaves the id's bits"),
        ("env", slices(&[(0, 5)]), "must cover all"),
        ("env", slices(&[(1, 9)]), "must cover all"),
        ("env", slices(&[(0, 4), (5, 5)]), "must cover all"),
        ("env", slices(&[(0, 10), (3, 0)]), "greater than or equal to 1"),
        ("env", json!([{"name": "A"}, {"name": "A"}]), "Duplicate value"),
        ("env", json!([{"name": "MACHINE_IDS"}]), "every pod gets those"),
        ("env", json!([{"name": "A=B"}]), "must be letters"),
        ("namespaceSelector", expression("Is"), "Unsupported value"),
        ("namespaceSelector", expression("In"), "need values"),
    ];
    for name in ["", ".", "..", "a/b", "../zookeeper", "a b", "a\n", "a\0", "é"] {
        cases.push(("cosidNamespace", json!(name), "one znode's name"));
    }
    for (field, value, reason) in cases {
        let answer = server.try_create(POOLS, &pool("bad", json!({field: value}))).await;
        assert_refused(answer.clone(), &format!("spec.{field}"));
        assert_refused(answer, reason);
    }
    assert_refused(server.try_create(POOLS, &pool("slot", json!({}))).await, "CosId 5");
    assert_refused(
        server.try_create(POOLS, &pool(&"a".repeat(64), json!({}))).await,
        "at most 63 characters",
    );
}

#[tokio::test]
async fn the_api_server_and_the_operator_agree_on_durations() {
    let (_, server) = shared().await;
    let edges = ["5s", "4999ms", "4.99s", "168h", "168h1ms", "0.01h", "1h 30m", "5", "", "5M", "1d", "5s\n"];
    let mut texts = edges.map(String::from).to_vec();
    let numbers = ["0", "1", "5", "90", "007", "1.5", "0.25", "0.125", "1.", "-1", "5000", "99999999"];
    let units = ["ms", "s", "m", "h", " s", "m ", "s", "m", "", "us", "H", "min"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..120 {
        let terms = 0..random.u8(1..=2);
        texts.push(
            terms.flat_map(|_| [random.choice(numbers).unwrap(), random.choice(units).unwrap()]).collect(),
        );
    }
    for quarantine in texts {
        let answer = server.try_create(POOLS, &pool("timed", json!({"quarantine": quarantine}))).await;
        let parsed = MachineIdNamespaceSpec { quarantine, ..Default::default() }.timings();
        assert_eq!(answer.is_ok(), parsed.is_ok(), "{answer:?} but {parsed:?}");
    }
}

#[tokio::test]
async fn a_pool_grows_but_neither_shrinks_nor_moves() {
    let (_, server) = shared().await;
    server.add_pool("defaulted", json!({"machineBits": 12})).await;
    server.add_pool("named", json!({"cosidNamespace": "old", "env": slices(&[(0, 5), (5, 5)])})).await;
    let change =
        async |name, spec| server.try_patch(&format!("{POOLS}/{name}"), &json!({"spec": spec})).await;

    change("defaulted", json!({"machineBits": 13, "cosidNamespace": "defaulted"})).await.unwrap();
    change("named", json!({"machineBits": 11, "env": slices(&[(0, 5), (5, 6)])})).await.unwrap();
    assert_refused(change("named", json!({"machineBits": 11})).await, "must cover all");
    for spec in [json!({"machineBits": 11}), json!({"machineBits": null}), json!(null)] {
        assert_refused(change("defaulted", spec).await, "never shrink");
    }
    for (name, namespace) in [("defaulted", json!("new")), ("named", json!("new")), ("named", json!(null))] {
        assert_refused(change(name, json!({"cosidNamespace": namespace})).await, "is immutable");
    }
}

#[tokio::test]
async fn a_pool_that_a_laxer_crd_let_in_does_not_stop_the_others() {
    let (plane, zookeeper) = tokio::join!(ControlPlane::start(), ZooKeeper::shared());
    let server = Server::of(&plane).await;
    let installation = Installation::without_policies(&plane).await;
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/machineidnamespaces.machineid.dev";
    let mut versions = server.get(path).await.unwrap()["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["machineBits"]["maximum"]
        .take();
    server.patch(path, &json!({"spec": {"versions": versions}})).await.unwrap();
    let odd = pool("odd", json!({"machineBits": 300}));
    eventually("the laxer CRD", async || server.create(POOLS, &odd).await).await;
    server.add_pool("plain", json!({})).await;

    let _operator = installation.start(&zookeeper.connect()).await;
    assert_refused(server.try_create(PODS, &pod("odd")).await, r#"cannot read the pool "odd""#);
    server.create(PODS, &pod("plain")).await.unwrap();
    let id =
        async || server.get(&format!("{PODS}/plain")).await.unwrap()["metadata"]["labels"][names::ID].take();
    eventually("an id", async || id().await.is_string()).await;
}
