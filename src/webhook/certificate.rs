//! Issuing and reading certificates, and deciding which ones the API server should trust.
//!
//! Times are epoch seconds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, ResolvesServerCertUsingSni, WantsServerCert};
use rustls::{ConfigBuilder, ServerConfig};
use time::OffsetDateTime;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const AUTHORITY: &str = "ca.crt";
/// How far the API server's clock may be behind ours.
const BACKDATE_SECONDS: i64 = 3600;
/// How many authorities stay trusted besides the needed ones, for replicas that have not switched yet.
const MAX_RETIRED: usize = 4;

/// The data of a TLS Secret.
pub type SecretData = BTreeMap<String, ByteString>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is missing or is not in PEM format")]
    Unreadable(&'static str),
    #[error("{CERTIFICATE} has expired")]
    Expired,
    #[error("{CERTIFICATE} is not for the name {0}")]
    WrongName(String),
    #[error("{KEY} does not fit {CERTIFICATE}: {0}")]
    WrongKey(#[from] rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

/// One certificate of a PEM file.
#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pem: String,
    der: CertificateDer<'static>,
    pub expires: i64,
}

impl Certificate {
    /// The readable certificates of a PEM file.
    fn all(file: &[u8]) -> Vec<Self> {
        let read = |section: &str| {
            let pem = format!("{}\n", &section[section.rfind("-----BEGIN CERTIFICATE-----")?..]);
            let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
            let expires = x509_parser::parse_x509_certificate(&der).ok()?.1.validity().not_after.timestamp();
            Some(Self { pem, der, expires })
        };
        String::from_utf8_lossy(file).split_inclusive("-----END CERTIFICATE-----").filter_map(read).collect()
    }
}

/// A certificate that can be served.
#[derive(Clone, Debug)]
pub struct Identity {
    pub leaf: Certificate,
    /// What the API server must trust to accept it.
    pub authorities: Vec<Certificate>,
    pub tls: Arc<ServerConfig>,
}

impl Identity {
    /// Reads a Secret, and checks that it is good for `host` now.
    pub fn read(data: &SecretData, host: &str, now: i64) -> Result<Self, Error> {
        let file = |name| data.get(name).map_or(&[][..], |bytes| &bytes.0);
        let chain = Certificate::all(file(CERTIFICATE));
        let leaf = chain.first().cloned().ok_or(Error::Unreadable(CERTIFICATE))?;
        let key = PrivateKeyDer::from_pem_slice(file(KEY)).map_err(|_| Error::Unreadable(KEY))?;
        if leaf.expires <= now {
            return Err(Error::Expired);
        }
        let parsed = ParsedCertificate::try_from(&leaf.der)?;
        if !ServerName::try_from(host)
            .is_ok_and(|name| rustls::client::verify_server_name(&parsed, &name).is_ok())
        {
            return Err(Error::WrongName(host.into()));
        }
        let tls = tls_builder().with_single_cert(chain.iter().map(|link| link.der.clone()).collect(), key)?;
        // The API server takes any certificate of its bundle as a root, even the one that is served.
        let authorities =
            Some(Certificate::all(file(AUTHORITY))).filter(|all| !all.is_empty()).unwrap_or(chain);
        Ok(Self { leaf, authorities, tls: Arc::new(tls) })
    }

    /// Whether half of a certificate's `lifetime` is all that is left.
    pub fn is_due(&self, lifetime: Duration, now: i64) -> bool {
        self.time_left(now) <= lifetime / 2
    }

    pub fn time_left(&self, now: i64) -> Duration {
        Duration::from_secs((self.leaf.expires - now).try_into().unwrap_or(0))
    }
}

fn tls_builder() -> ConfigBuilder<ServerConfig, WantsServerCert> {
    ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .with_no_client_auth()
}

/// Settings under which every handshake fails.
pub fn no_identity() -> Arc<ServerConfig> {
    Arc::new(tls_builder().with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new())))
}

/// A new self-signed certificate and its key. It can sign no other.
pub fn issue(host: &str, lifetime: Duration, now: i64) -> Result<SecretData, Error> {
    let now = OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(now);
    let mut params = CertificateParams::new([host.into()])?;
    params.distinguished_name.push(DnType::CommonName, "machineid webhook");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.not_before = now - time::Duration::seconds(BACKDATE_SECONDS);
    params.not_after = now + lifetime;
    let key = KeyPair::generate()?;
    let files = [(CERTIFICATE, params.self_signed(&key)?.pem()), (KEY, key.serialize_pem())];
    Ok(files.map(|(name, pem)| (name.into(), ByteString(pem.into()))).into())
}

/// The `caBundle` that should replace `bundle`, if that lacks one of `needed`.
pub fn extended_bundle(bundle: &[u8], needed: &[&Certificate], now: i64) -> Option<Vec<u8>> {
    let present = Certificate::all(bundle);
    if needed.iter().all(|needed| present.iter().any(|present| present.der == needed.der)) {
        return None;
    }
    let retired =
        present.iter().filter(|old| old.expires > now && needed.iter().all(|needed| needed.der != old.der));
    let mut trusted: Vec<&Certificate> = Vec::new();
    for certificate in needed.iter().copied().chain(retired.take(MAX_RETIRED)) {
        if !trusted.contains(&certificate) {
            trusted.push(certificate);
        }
    }
    Some(trusted.iter().flat_map(|certificate| certificate.pem.bytes()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "machineid.test.svc";
    const HOUR: Duration = Duration::from_hours(1);
    const NOW: i64 = 1_800_000_000;

    fn issued_at(now: i64) -> Identity {
        Identity::read(&issue(HOST, HOUR, now).unwrap(), HOST, now).unwrap()
    }

    #[test]
    fn a_certificate_is_due_halfway() {
        let identity = issued_at(NOW);
        assert!(!identity.is_due(HOUR, NOW + 1799));
        assert!(identity.is_due(HOUR, NOW + 1800));
    }

    #[test]
    fn says_what_is_wrong_with_a_secret() {
        let good = issue(HOST, HOUR, NOW).unwrap();
        let with = |name: &str, file: &[u8]| {
            let mut data = good.clone();
            data.insert(name.into(), ByteString(file.into()));
            Identity::read(&data, HOST, NOW)
        };
        assert!(matches!(with(CERTIFICATE, b"\xff junk"), Err(Error::Unreadable(CERTIFICATE))));
        assert!(matches!(with(KEY, b""), Err(Error::Unreadable(KEY))));
        assert!(matches!(with(KEY, &issue(HOST, HOUR, NOW).unwrap()[KEY].0), Err(Error::WrongKey(_))));
        assert!(matches!(Identity::read(&good, "other.svc", NOW), Err(Error::WrongName(_))));
        assert!(matches!(Identity::read(&good, HOST, NOW + 3600), Err(Error::Expired)));
    }

    #[test]
    fn the_bundle_keeps_what_other_replicas_may_serve_and_stays_small() {
        let leaves: Vec<_> = (0..8).map(|second| issued_at(NOW + second).leaf).collect();
        let mut bundle = b"junk".to_vec();
        for leaf in &leaves {
            bundle = extended_bundle(&bundle, &[leaf, leaf], NOW).unwrap();
            assert_eq!(extended_bundle(&bundle, &[leaf], NOW), None);
        }
        let newest: Vec<_> = leaves.into_iter().rev().take(1 + MAX_RETIRED).collect();
        assert_eq!(Certificate::all(&bundle), newest);

        let later = issued_at(NOW + 7200).leaf;
        assert_eq!(Certificate::all(&extended_bundle(&bundle, &[&later], NOW + 7200).unwrap()), [later]);
    }
}
