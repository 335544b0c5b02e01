//! The operator with credentials: what it shows of them, and what it does with wrong ones.

use machineid::zk::Auth;

use crate::secured::*;
use crate::support::{ControlPlane, Installation, OperatorBuilder};

#[tokio::test]
async fn no_log_level_shows_a_secret_and_wrong_credentials_stop_the_operator() {
    let (secured, plane) = tokio::join!(Secured::mutual(), ControlPlane::start());
    let chart = Installation::without_policies(&plane).await;
    let (cert, key) = secured.authority.issue("operator", &[]);
    let operator = |auth: Auth, password: &str| -> OperatorBuilder {
        let settings = secured.files.login(secured.plain(), auth, password);
        chart
            .operator(&format!("{}/{auth:?}", settings.zookeeper.unwrap()))
            .set("log-level", "trace")
            .set("session-timeout", "60s")
            .set("zookeeper-auth", format!("{auth:?}"))
            .set("zookeeper-username-file", settings.zookeeper_username_file.unwrap().display())
            .set("zookeeper-password-file", settings.zookeeper_password_file.unwrap().display())
    };
    let assert_discreet = |log: String, password: &str| {
        let as_bytes = format!("{:?}", password.as_bytes());
        for secret in [password, as_bytes.trim_matches(['[', ']']), key.lines().nth(2).unwrap()] {
            assert!(!log.contains(secret), "the log shows {secret}");
        }
        assert!(log.contains("DEBUG") && log.contains("establish session"), "the log is not verbose");
    };

    let with_certificate = operator(Auth::Sasl, PASSWORD)
        .set("zookeeper", format!("{}/certified", secured.tls_port.address()))
        .set("zookeeper-ca-file", secured.tls().zookeeper_ca_file.unwrap().display())
        .set("zookeeper-cert-file", secured.files.write(&cert).display())
        .set("zookeeper-key-file", secured.files.write(&key).display());
    for right in [operator(Auth::Digest, PASSWORD), with_certificate].map(OperatorBuilder::spawn) {
        right.until("active", async || right.is_active().await).await;
        assert_discreet(right.log(), PASSWORD);
    }
    for auth in [Auth::Digest, Auth::Sasl] {
        let wrong = operator(auth, "a wrong guess").spawn();
        assert_eq!(wrong.exited().await.code(), Some(1));
        let log = wrong.log();
        assert!(
            log.lines().any(|line| line.starts_with("error:") && line.contains("credentials")),
            "{auth:?}"
        );
        assert_discreet(log, "a wrong guess");
    }
}
