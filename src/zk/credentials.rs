//! A user name and password, and the two ways to present them.

use secrecy::{ExposeSecret, SecretString};
use zookeeper_client::{self as client, SaslOptions};

use super::settings::read_pair;
use super::{SettingError, Settings};

const USERNAME: &str = "zookeeper-username-file";
const PASSWORD: &str = "zookeeper-password-file";

/// How a user name and password are presented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Auth {
    /// ZooKeeper's digest scheme, which sends the password as it is
    Digest,
    /// SASL with DIGEST-MD5
    Sasl,
}

pub(super) struct Credentials {
    auth: Auth,
    username: String,
    password: SecretString,
}

impl Credentials {
    /// Reads the files that `settings` name, if any.
    pub fn read(settings: &Settings) -> Result<Option<Self>, SettingError> {
        let files =
            [(USERNAME, &settings.zookeeper_username_file), (PASSWORD, &settings.zookeeper_password_file)];
        let Some((username, password)) = read_pair(files)? else {
            return match settings.zookeeper_auth {
                Some(_) => Err(SettingError::new(
                    "zookeeper-auth",
                    format!("it needs --{USERNAME} and --{PASSWORD}"),
                )),
                None => Ok(None),
            };
        };
        let auth = settings.zookeeper_auth.unwrap_or(Auth::Digest);
        let username = username.trim().to_owned();
        if username.contains(|c: char| c.is_control() || (c == ':' && auth == Auth::Digest)) {
            return Err(SettingError::new(USERNAME, "the file must hold the name alone, on one line"));
        }
        Ok(Some(Self { auth, username, password: password.into() }))
    }

    pub fn apply(&self, connector: client::Connector) -> client::Connector {
        let (username, password) = (&self.username, self.password.expose_secret());
        match self.auth {
            Auth::Digest => connector.with_auth("digest", format!("{username}:{password}").as_bytes()),
            Auth::Sasl => connector.with_sasl(SaslOptions::digest_md5(username.clone(), password.to_owned())),
        }
    }
}
