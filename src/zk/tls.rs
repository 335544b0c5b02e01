//! Whom to trust and which certificate to show.

use std::io;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use zookeeper_client::TlsOptions;

use super::settings::{read, read_pair};
use super::{SettingError, Settings};

const CA: &str = "zookeeper-ca-file";
const CERT: &str = "zookeeper-cert-file";
const KEY: &str = "zookeeper-key-file";

pub(super) struct Tls {
    pub options: TlsOptions,
    /// The same settings for a handshake of our own, since the client does not say why its own failed.
    config: Arc<ClientConfig>,
}

impl Tls {
    /// Reads the files that `settings` name, if they ask for TLS.
    pub fn read(settings: &Settings) -> Result<Option<Self>, SettingError> {
        let identity =
            read_pair([(CERT, &settings.zookeeper_cert_file), (KEY, &settings.zookeeper_key_file)])?;
        let ca = match &settings.zookeeper_ca_file {
            Some(path) => read(CA, path)?,
            None if settings.zookeeper_tls || identity.is_some() => system_roots()?,
            None => return Ok(None),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(CA, &ca)?);
        let options = TlsOptions::new().with_pem_ca(&ca).map_err(|error| SettingError::new(CA, error))?;
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_root_certificates(roots);
        let Some((cert, key)) = identity else {
            return Ok(Some(Self { options, config: builder.with_no_client_auth().into() }));
        };
        // The parser's own error may quote a line of the key.
        let der = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| SettingError::new(KEY, "the file holds no unencrypted private key in PEM form"))?;
        let config = builder
            .with_client_auth_cert(certificates(CERT, &cert)?, der)
            .map_err(|error| SettingError::new(KEY, format!("the key does not suit --{CERT}: {error}")))?;
        let options =
            options.with_pem_identity(&cert, &key).map_err(|error| SettingError::new(CERT, error))?;
        Ok(Some(Self { options, config: config.into() }))
    }

    /// Shakes hands, then waits for the server to object: TLS 1.3 refuses a client only afterwards.
    pub async fn objection(&self, host: ServerName<'static>, stream: TcpStream) -> io::Result<u8> {
        TlsConnector::from(self.config.clone()).connect(host, stream).await?.read_u8().await
    }
}

fn certificates(flag: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, SettingError> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| SettingError::new(flag, "the file holds no certificate in PEM form"))
}

fn system_roots() -> Result<String, SettingError> {
    let roots = rustls_native_certs::load_native_certs().certs;
    if roots.is_empty() {
        return Err(SettingError::new(CA, "it is required for TLS, as this system trusts no authority"));
    }
    Ok(roots.iter().map(|root| pem::encode(&pem::Pem::new("CERTIFICATE", root.to_vec()))).collect())
}
