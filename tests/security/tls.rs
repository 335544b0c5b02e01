//! TLS and mutual TLS.

use machineid::zk::{Auth, Metrics, Settings};

use crate::secured::*;

#[tokio::test]
async fn a_trusted_server_is_used_and_takes_a_password_too() {
    let secured = Secured::lenient().await;
    let session = connect(&secured.files.login(secured.tls(), Auth::Sasl, PASSWORD)).await.unwrap();
    session.ensure("/over-tls").await.unwrap();
    assert_eq!(acl(&session, "/over-tls").await, ["sasl:ids=ALL"]);
}

#[tokio::test]
async fn a_server_of_another_authority_is_refused_until_the_file_is_mended() {
    let secured = Secured::lenient().await;
    let ca = secured.files.write(&Authority::new().pem());
    let settings = Settings { zookeeper_ca_file: Some(ca.clone()), ..secured.tls() };
    let connector = settings.connector(Metrics::default()).unwrap();
    let error = connector.connect().await.err().unwrap().to_string();
    assert!(error.contains("invalid peer certificate") && error.contains("CA file"), "{error}");

    std::fs::write(ca, secured.authority.pem()).unwrap();
    connector.connect().await.unwrap().sync("/").await.unwrap();
}

#[tokio::test]
async fn the_host_name_is_verified() {
    let secured = Secured::lenient().await;
    let settings = Settings { zookeeper: Some(format!("localhost:{}", secured.tls_port)), ..secured.tls() };
    let error = failure(&settings).await;
    assert!(error.contains("not valid for name"), "{error}");
}

#[tokio::test]
async fn tls_without_a_ca_file_does_not_trust_a_private_authority() {
    let secured = Secured::lenient().await;
    let settings = Settings { zookeeper_tls: true, zookeeper_ca_file: None, ..secured.tls() };
    let error = failure(&settings).await;
    assert!(error.contains("UnknownIssuer"), "{error}");
}

#[tokio::test]
async fn the_wrong_kind_of_port_is_named_as_a_cause() {
    let secured = Secured::lenient().await;
    let error = failure(&Settings { zookeeper_ca_file: None, ..secured.tls() }).await;
    assert!(error.contains("expects TLS"), "{error}");
    let error = failure(&Settings { zookeeper: secured.plain().zookeeper, ..secured.tls() }).await;
    assert!(error.contains("speaks TLS"), "{error}");
}

#[tokio::test]
async fn a_client_certificate_gets_in_and_owns_new_znodes() {
    let secured = Secured::mutual().await;
    let as_user = |name| secured.files.identify(secured.tls(), &secured.authority, name);
    let session = connect(&as_user("operator")).await.unwrap();
    session.ensure("/mutual").await.unwrap();
    assert_eq!(acl(&session, "/mutual").await, ["x509:CN=operator=ALL"]);
    assert_locked_out(&connect(&as_user("other")).await.unwrap(), "/mutual").await;
    // A renewed certificate has a new key and the old name.
    connect(&as_user("operator")).await.unwrap().ensure("/mutual/renewed").await.unwrap();
}

#[tokio::test]
async fn a_missing_or_foreign_client_certificate_is_named_as_a_cause() {
    let secured = Secured::mutual().await;
    for settings in [secured.tls(), secured.files.identify(secured.tls(), &Authority::new(), "stranger")] {
        let error = failure(&settings).await;
        assert!(error.contains("TLS failed") && error.contains("client certificate"), "{error}");
    }
}

#[test]
fn bad_certificate_files_are_refused_by_name() {
    let (files, authority) = (Files::new(), Authority::new());
    let base =
        Settings { zookeeper_ca_file: Some(files.write(&authority.pem())), ..Settings::new("127.0.0.1") };
    let good = files.identify(base, &authority, "operator");
    good.connector(Metrics::default()).unwrap();
    let junk = Some(files.write("junk"));
    let other_key = Some(files.write(&authority.issue("other", &[]).1));
    for (settings, flag, cause) in [
        (Settings { zookeeper_ca_file: junk.clone(), ..good.clone() }, "ca", "no certificate"),
        (Settings { zookeeper_ca_file: Some("/nonexistent".into()), ..good.clone() }, "ca", "cannot read"),
        (Settings { zookeeper_cert_file: junk.clone(), ..good.clone() }, "cert", "no certificate"),
        (Settings { zookeeper_cert_file: None, ..good.clone() }, "cert", "required"),
        (Settings { zookeeper_key_file: junk, ..good.clone() }, "key", "no unencrypted private key"),
        (Settings { zookeeper_key_file: other_key, ..good.clone() }, "key", "does not suit"),
    ] {
        let error = refusal(&settings);
        assert!(error.starts_with(&format!("--zookeeper-{flag}-file")) && error.contains(cause), "{error}");
    }
}
