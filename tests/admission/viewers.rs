//! What the operator's port gives to a caller who reaches it directly, as any pod can.

use futures::future::join_all;
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::fixture::{Answer, Server, assert_denied, shared};
use crate::requests::certificate;
use crate::support::eventually;

const VIEWER: &str = "machineid-viewer-token";
const AUDIENCE: &str = "machineid.dev/viewer";

async fn issue(server: &Server, account: &str, spec: Value) -> Answer {
    let path = format!("/api/v1/namespaces/default/serviceaccounts/{account}/token");
    Ok(server.create(&path, &json!({"spec": spec})).await?["status"]["token"].take())
}

#[tokio::test]
async fn only_a_viewers_token_is_answered_only_to_read_and_only_so_often() {
    let (shared, server) = shared().await;
    let mut config = Config::new(format!("https://{}", shared.operator.webhook_address()).parse().unwrap());
    config.root_cert = Some(vec![certificate().await.to_vec()]);
    config.default_retry = false;
    let client = Client::try_from(config).unwrap();
    let ask = async |token: &Value, request: &str| {
        let get = http::Request::get(format!("/view?request=%22{request}%22"));
        let get = get.header(VIEWER, token.as_str().unwrap()).body(Vec::new().into()).unwrap();
        client.send(get).await.unwrap().status().as_u16()
    };
    let spec = json!({"audiences": [AUDIENCE], "expirationSeconds": 600});
    let viewer = issue(&server, VIEWER, spec.clone()).await.unwrap();

    assert_eq!(ask(&viewer, "status").await, 200);
    assert_eq!(ask(&viewer, "failover").await, 403);
    assert_eq!(ask(&viewer, "resetElection").await, 403);
    assert_eq!(ask(&viewer, "unheardOf").await, 422);
    let other_account = issue(&server, "machineid", spec).await.unwrap();
    let for_the_api_server = issue(&server, "machineid", json!({})).await.unwrap();
    for token in [json!(""), json!("junk"), other_account, for_the_api_server] {
        assert_eq!(ask(&token, "status").await, 401);
    }

    let junk = json!("junk");
    eventually("the rate limit", async || {
        let statuses = join_all((0..40).map(|_| ask(&junk, "status"))).await;
        assert!(statuses.iter().all(|status| [401, 429].contains(status)), "{statuses:?}");
        statuses.contains(&429)
    })
    .await;
    eventually("an answer again", async || ask(&viewer, "status").await == 200).await;
}

#[tokio::test]
async fn a_viewers_token_is_short_lived_and_good_for_nothing_else() {
    let (_, server) = shared().await;
    for spec in [
        json!({"expirationSeconds": 600}),
        json!({"audiences": [AUDIENCE, "https://kubernetes.default.svc"], "expirationSeconds": 600}),
        json!({"audiences": [AUDIENCE]}),
    ] {
        assert_denied("has only the audience", async || issue(&server, VIEWER, spec.clone()).await).await;
    }
}
