//! Connections and requests made straight to the webhook.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Config};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::fixture::{pod, shared, with};
use crate::support::{ControlPlane, exchange};

fn review(object: Value) -> String {
    let request = json!({
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": "default",
        "operation": "CREATE",
        "userInfo": {},
        "object": object,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

pub async fn certificate() -> CertificateDer<'static> {
    let secrets = Api::<Secret>::default_namespaced(ControlPlane::shared().await.client().await);
    let data = secrets.get("machineid-webhook").await.unwrap().data.unwrap();
    CertificateDer::from_pem_slice(&data["tls.crt"].0).unwrap()
}

#[tokio::test]
async fn a_spare_connection_outlasts_the_time_limit_of_a_request() {
    let address = shared().await.0.operator.webhook_address();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate().await).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let stream = TcpStream::connect(address).await.unwrap();
    let mut spare = TlsConnector::from(Arc::new(config)).connect(address.ip().into(), stream).await.unwrap();

    let mut answer = [0; 12];
    let closed = tokio::time::timeout(Duration::from_secs(12), spare.read(&mut answer)).await;
    assert!(closed.is_err(), "the webhook hung up: {closed:?}");
    spare.write_all(b"GET / HTTP/1.1\r\nHost: webhook\r\n\r\n").await.unwrap();
    spare.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 405");
}

#[tokio::test]
async fn oversized_and_malformed_requests_are_refused_and_serving_goes_on() {
    let (shared, server) = shared().await;
    server.add_pool("direct", json!({})).await;
    let address = shared.operator.webhook_address();
    let mut config = Config::new(format!("https://{address}").parse().unwrap());
    config.root_cert = Some(vec![certificate().await.to_vec()]);
    let post = async |body: String| {
        let request = http::Request::post("/").body(body.into_bytes().into()).unwrap();
        let response = Client::try_from(config.clone()).unwrap().send(request).await.unwrap();
        let status = response.status().as_u16();
        (status, String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap())
    };

    let _silent = TcpStream::connect(address).await.unwrap();
    let plain_http = exchange(address, "POST / HTTP/1.0\r\n\r\n").await.unwrap_or_default();
    assert!(!plain_http.contains("HTTP"), "{plain_http}");
    assert_eq!(post(" ".repeat((4 << 20) + 1)).await.0, 413);
    for body in [
        String::new(),
        "[".repeat(100_000),
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}).to_string(),
        review(json!(null)),
        review(with(pod("direct"), json!({"spec": {"containers": "x".repeat(100_000)}}))),
    ] {
        let (status, message) = post(body).await;
        assert!(
            status == 400 && message.contains("AdmissionReview") && message.len() < 200,
            "{status} {message}"
        );
    }

    let large = with(pod("direct"), json!({"metadata": {"annotations": {"note": "x".repeat(3 << 20)}}}));
    let (status, answer) = post(review(large)).await;
    assert!(
        status == 200 && answer.contains(r#""allowed":true"#) && answer.len() < 10_000,
        "{status} {answer}"
    );
    let malformed =
        shared.operator.metric(r#"webhook_request_duration_seconds_count{result="malformed"}"#).await;
    assert_eq!(malformed, Some(6.0));
}
