//! Certificates, and the settings of a ZooKeeper server that asks for credentials.

use std::net::SocketAddr;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use time::{Duration, OffsetDateTime};

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// An authority with a new key.
    #[allow(clippy::new_without_default)] // No two are alike.
    pub fn new() -> Self {
        let mut params = named("authority", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Its own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> (String, String) {
        self.issue_until(name, hosts, OffsetDateTime::now_utc() + Duration::WEEK)
    }

    /// The same, with a chosen expiry.
    pub fn issue_until(&self, name: &str, hosts: &[&str], expiry: OffsetDateTime) -> (String, String) {
        let (mut params, key) = (named(name, hosts), KeyPair::generate().unwrap());
        params.not_after = expiry;
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }
}

fn named(name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Settings for a server with a TLS port at `address` and one SASL user. Its files go in `folder`.
pub fn secure_zookeeper(
    folder: &Path,
    authority: &Authority,
    address: SocketAddr,
    (user, password): (&str, &str),
) -> Vec<String> {
    let write = |name: &str, text: String| {
        std::fs::write(folder.join(name), text).unwrap();
        folder.join(name).display().to_string()
    };
    let (certificate, key) = authority.issue("zookeeper", &[&address.ip().to_string()]);
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    let jaas = write("jaas.conf", format!("Server {{ {module} required user_{user}=\"{password}\"; }};"));
    vec![
        "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".into(),
        format!("secureClientPortAddress={}", address.ip()),
        format!("secureClientPort={}", address.port()),
        format!("ssl.keyStore.location={}", write("server.pem", key + &certificate)),
        format!("ssl.trustStore.location={}", write("authority.pem", authority.pem())),
        "ssl.hostnameVerification=false".into(),
        "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider".into(),
        // FIPS mode, the default of 3.9, has no DIGEST-MD5.
        "-Dzookeeper.fips-mode=false".into(),
        format!("-Djava.security.auth.login.config={jaas}"),
    ]
}
