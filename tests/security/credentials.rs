//! Digest and SASL credentials, and the ACLs that go with them.

use machineid::zk::{self, Auth, Metrics, Settings};

use crate::secured::*;

#[tokio::test]
async fn with_credentials_new_znodes_are_the_creators_alone() {
    let secured = Secured::lenient().await;
    for (auth, scheme) in [(Auth::Digest, "digest"), (Auth::Sasl, "sasl")] {
        let session = connect(&secured.files.login(secured.plain(), auth, PASSWORD)).await.unwrap();
        session.ensure(&format!("/{scheme}/leaf")).await.unwrap();
        for path in [format!("/{scheme}"), format!("/{scheme}/leaf")] {
            let acl = acl(&session, &path).await;
            assert!(acl.len() == 1 && acl[0].starts_with(&format!("{scheme}:{USER}")), "{acl:?}");
            assert_locked_out(&secured.server.session().await, &path).await;
        }
    }
}

#[tokio::test]
async fn without_credentials_new_znodes_are_open() {
    let session = connect(&Secured::lenient().await.plain()).await.unwrap();
    session.ensure("/open").await.unwrap();
    assert_eq!(acl(&session, "/open").await, ["world:anyone=ALL"]);
}

#[tokio::test]
async fn a_configured_acl_lets_others_in_as_far_as_it_says() {
    let secured = Secured::lenient().await;
    let zookeeper_acl = Some("auth::cdrwa, world:anyone:r".into());
    let settings = Settings { zookeeper_acl, ..secured.files.login(secured.plain(), Auth::Sasl, PASSWORD) };
    connect(&settings).await.unwrap().ensure("/readable").await.unwrap();
    let stranger = secured.server.session().await;
    assert!(stranger.get("/readable").await.unwrap().is_some());
    assert_locked_out(&stranger, "/readable").await;
}

#[tokio::test]
async fn a_wrong_digest_password_is_denied_the_znodes() {
    let secured = Secured::lenient().await;
    let login = |password| secured.files.login(secured.plain(), Auth::Digest, password);
    connect(&login(PASSWORD)).await.unwrap().ensure("/guarded").await.unwrap();
    assert_locked_out(&connect(&login("wrong")).await.unwrap(), "/guarded").await;
}

#[tokio::test]
async fn a_wrong_sasl_password_is_rejected_until_the_file_is_mended() {
    let secured = Secured::lenient().await;
    let settings = secured.files.login(secured.plain(), Auth::Sasl, "wrong");
    let connector = settings.connector(Metrics::default()).unwrap();
    let error = connector.connect().await.err().unwrap();
    assert!(error.to_string().contains("rejected the credentials"), "{error}");

    std::fs::write(settings.zookeeper_password_file.unwrap(), PASSWORD).unwrap();
    connector.connect().await.unwrap().ensure("/rotated").await.unwrap();
}

#[tokio::test]
async fn a_server_that_requires_sasl_rejects_a_client_without_it() {
    let secured = Secured::start(&["sessionRequireClientSASLAuth=true"]).await;
    let error = connect(&secured.plain()).await.err().unwrap();
    assert!(matches!(error, zk::Error::Unauthenticated), "{error}");
    let session = connect(&secured.files.login(secured.plain(), Auth::Sasl, PASSWORD)).await.unwrap();
    session.ensure("/required").await.unwrap();
}

#[test]
fn incomplete_credentials_are_refused_by_name() {
    let (files, none) = (Files::new(), Settings::new("127.0.0.1"));
    let good = files.login(none.clone(), Auth::Digest, PASSWORD);
    let file = |text: &str| Some(files.write(text));
    for (settings, flag, cause) in [
        (Settings { zookeeper_auth: Some(Auth::Sasl), ..none.clone() }, "auth", "needs"),
        (Settings { zookeeper_acl: Some("auth::cdrwa".into()), ..none }, "acl", "needs a password"),
        (Settings { zookeeper_acl: Some("everyone".into()), ..good.clone() }, "acl", "scheme:id:perms"),
        (Settings { zookeeper_password_file: None, ..good.clone() }, "password-file", "required"),
        (Settings { zookeeper_password_file: file("\n"), ..good.clone() }, "password-file", "empty"),
        (
            Settings { zookeeper_password_file: file(&"x".repeat(5 << 20)), ..good.clone() },
            "password-file",
            "larger",
        ),
        (
            Settings { zookeeper_username_file: file("ids:hunter2"), ..good.clone() },
            "username-file",
            "name alone",
        ),
    ] {
        let error = refusal(&settings);
        assert!(error.starts_with(&format!("--zookeeper-{flag} ")) && error.contains(cause), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

/// A busy Netty server puts its replies to some of these handshakes in the wrong order.
#[tokio::test]
async fn every_login_gets_a_session() {
    let secured = Secured::lenient().await;
    for auth in [Auth::Digest, Auth::Sasl] {
        let settings = secured.files.login(secured.plain(), auth, PASSWORD);
        for _ in 0..500 {
            connect(&settings).await.unwrap();
        }
    }
}
