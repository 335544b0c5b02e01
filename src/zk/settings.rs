//! The flags that say where ZooKeeper is and how to get in.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::BoolishValueParser;

use super::{Auth, Connector, Metrics, SettingError};

const DEFAULT_SESSION_TIMEOUT: &str = "10s";
const SHORTEST_SESSION: Duration = Duration::from_millis(100);
const LONGEST_SESSION: Duration = Duration::from_secs(600);
/// Room for a bundle of every public certificate authority, several times over.
const LARGEST_FILE: u64 = 4 << 20;

/// How to reach ZooKeeper. Secrets are named by file, so they are on no command line.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "ZooKeeper", about = None, long_about = None)]
#[group(id = "zookeeper-settings")]
pub struct Settings {
    /// Connect string: `host[:port],…[/chroot]`
    #[arg(long, env = "MACHINEID_ZOOKEEPER", value_name = "HOSTS", hide_env_values = true)]
    pub zookeeper: Option<String>,

    /// How long ZooKeeper keeps a silent session; the server may narrow it
    #[arg(long, env = "MACHINEID_SESSION_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = DEFAULT_SESSION_TIMEOUT, value_parser = session_timeout)]
    pub session_timeout: Duration,

    /// Connect with TLS; a CA file or a certificate file implies it
    #[arg(long, env = "MACHINEID_ZOOKEEPER_TLS", value_parser = BoolishValueParser::new())]
    pub zookeeper_tls: bool,

    /// PEM file of the authorities to trust, in place of the system's
    #[arg(long, env = "MACHINEID_ZOOKEEPER_CA_FILE", value_name = "FILE")]
    pub zookeeper_ca_file: Option<PathBuf>,

    /// PEM file of the client's certificate chain, for mutual TLS
    #[arg(long, env = "MACHINEID_ZOOKEEPER_CERT_FILE", value_name = "FILE")]
    pub zookeeper_cert_file: Option<PathBuf>,

    /// PEM file of the client's private key, for mutual TLS
    #[arg(long, env = "MACHINEID_ZOOKEEPER_KEY_FILE", value_name = "FILE")]
    pub zookeeper_key_file: Option<PathBuf>,

    /// How to present the user name and password: digest (the default) or sasl
    #[arg(long, env = "MACHINEID_ZOOKEEPER_AUTH", value_name = "SCHEME")]
    #[arg(ignore_case = true, hide_possible_values = true)]
    pub zookeeper_auth: Option<Auth>,

    /// File that holds the user name
    #[arg(long, env = "MACHINEID_ZOOKEEPER_USERNAME_FILE", value_name = "FILE")]
    pub zookeeper_username_file: Option<PathBuf>,

    /// File that holds the password
    #[arg(long, env = "MACHINEID_ZOOKEEPER_PASSWORD_FILE", value_name = "FILE")]
    pub zookeeper_password_file: Option<PathBuf>,

    /// ACL of new znodes: `scheme:id:perms,…`; unless given, `auth::cdrwa` with a password or a client
    /// certificate, and `world:anyone:cdrwa` without
    #[arg(long, env = "MACHINEID_ZOOKEEPER_ACL", value_name = "ACL", hide_env_values = true)]
    pub zookeeper_acl: Option<String>,
}

impl Settings {
    /// The defaults, for the servers of a connect string.
    pub fn new(connect: impl Into<String>) -> Self {
        Self {
            zookeeper: Some(connect.into()),
            session_timeout: session_timeout(DEFAULT_SESSION_TIMEOUT).expect("the default is in range"),
            zookeeper_tls: false,
            zookeeper_ca_file: None,
            zookeeper_cert_file: None,
            zookeeper_key_file: None,
            zookeeper_auth: None,
            zookeeper_username_file: None,
            zookeeper_password_file: None,
            zookeeper_acl: None,
        }
    }

    /// Checks every setting and the files that they name. It does not touch the network.
    pub fn connector(&self, metrics: Metrics) -> Result<Connector, SettingError> {
        Connector::new(self.clone(), metrics)
    }
}

fn session_timeout(text: &str) -> Result<Duration, String> {
    let timeout =
        humantime::parse_duration(&text.trim().to_lowercase()).map_err(|error| error.to_string())?;
    if !(SHORTEST_SESSION..=LONGEST_SESSION).contains(&timeout) {
        let [shortest, longest] = [SHORTEST_SESSION, LONGEST_SESSION].map(humantime::format_duration);
        return Err(format!("it must be between {shortest} and {longest}"));
    }
    Ok(timeout)
}

/// The text of the file that `flag` names, without the byte order mark and final line ends of editors.
pub(super) fn read(flag: &'static str, path: &Path) -> Result<String, SettingError> {
    let mut text = String::new();
    let size = File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
        .map_err(|error| SettingError::new(flag, format!("cannot read {path:?}: {error}")))?;
    if size as u64 > LARGEST_FILE {
        return Err(SettingError::new(flag, format!("{path:?} is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        blank if blank.trim().is_empty() => Err(SettingError::new(flag, format!("{path:?} is empty"))),
        text => Ok(text.to_owned()),
    }
}

/// The texts of two files that only make sense together, or `None` if neither is named.
pub(super) fn read_pair(
    files: [(&'static str, &Option<PathBuf>); 2],
) -> Result<Option<(String, String)>, SettingError> {
    match files {
        [(_, None), (_, None)] => Ok(None),
        [(first, Some(a)), (second, Some(b))] => Ok(Some((read(first, a)?, read(second, b)?))),
        [(missing, None), (given, Some(_))] | [(given, Some(_)), (missing, None)] => {
            Err(SettingError::new(missing, format!("it is required with --{given}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn session_timeouts_are_read_as_typed() {
        assert_eq!(session_timeout(" 90S\n"), Ok(Duration::from_secs(90)));
        assert_eq!(session_timeout("1M30s"), Ok(Duration::from_secs(90)));
        assert!(session_timeout("10").unwrap_err().contains("unit"));
        assert!(session_timeout("0s").unwrap_err().contains("between 100ms and 10m"));
        assert!(session_timeout("1h").unwrap_err().contains("between"));
    }
}
