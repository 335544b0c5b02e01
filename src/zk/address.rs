//! Connect strings, as people paste them.

use std::fmt;
use std::net::Ipv6Addr;

use rustls::pki_types::ServerName;

const DEFAULT_PORT: u16 = 2181;
const LONGEST: usize = 8192;

/// One server of an ensemble.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Server {
    pub host: ServerName<'static>,
    pub port: u16,
}

/// A parsed connect string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub servers: Vec<Server>,
    pub chroot: Option<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        // Checked first, because the other messages quote the text.
        if text.contains('@') {
            return Err("it must not hold credentials; use --zookeeper-username-file and \
                        --zookeeper-password-file"
                .into());
        }
        if text.contains("://") {
            return Err("leave out the scheme: write host:port,host:port/chroot".into());
        }
        let text = text.trim().trim_matches(['"', '\'']);
        let (servers, chroot) = text.split_once('/').unwrap_or((text, ""));
        let servers = servers
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|server| !server.is_empty())
            .map(Server::parse)
            .collect::<Result<Vec<_>, _>>()?;
        if servers.is_empty() {
            return Err("it names no server: write host:port,host:port/chroot".into());
        }
        Ok(Self { servers, chroot: parse_chroot(chroot)? })
    }

    /// The servers in the client's syntax, without the chroot.
    pub fn hosts(&self) -> String {
        self.servers.iter().map(Server::to_string).collect::<Vec<_>>().join(",")
    }
}

/// It goes before each of the thousand paths of a read.
const LONGEST_CHROOT: usize = 255;

fn parse_chroot(text: &str) -> Result<Option<String>, String> {
    let names = text.trim_end().trim_end_matches('/');
    if names.is_empty() {
        return Ok(None);
    }
    let chroot = format!("/{names}");
    if names.contains(',') {
        return Err(format!("the chroot {chroot:?} must come once, after the last server"));
    }
    if chroot.len() > LONGEST_CHROOT {
        return Err(format!("the chroot is longer than {LONGEST_CHROOT} bytes"));
    }
    // ZooKeeper refuses private-use characters, and all that Java stores as surrogates.
    let forbidden = |c: char| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    if names.contains(forbidden) || names.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return Err(format!("the chroot {chroot:?} is not a valid znode path"));
    }
    Ok(Some(chroot))
}

impl Server {
    fn parse(text: &str) -> Result<Self, String> {
        let (host, port) = match text.rsplit_once(':') {
            Some(parts) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => {
                (parts.0, Some(parts.1))
            }
            _ => (text, None),
        };
        let port = port
            .map_or(Some(DEFAULT_PORT), |port| port.parse().ok().filter(|port| *port != 0))
            .ok_or_else(|| format!("the port of {text:?} is not a number from 1 to 65535"))?;
        let host = ServerName::try_from(host.trim_matches(['[', ']']).to_lowercase())
            .map_err(|_| format!("{text:?} is not a host name or address with an optional port"))?;
        Ok(Self { host, port })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.to_str() {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_strings_mean_what_clean_ones_do() {
        for (text, hosts, chroot) in [
            ("zk", "zk:2181", None),
            (" ZK-0:2181, zk-1 ,\r\n zk-2:2182,\n", "zk-0:2181,zk-1:2181,zk-2:2182", None),
            ("\"a:1,b:2/apps/ids/\"", "a:1,b:2", Some("/apps/ids")),
            ("a/", "a:2181", None),
            ("[::1]:2182,[::1],::1,127.0.0.1", "[::1]:2182,[::1]:2181,[::1]:2181,127.0.0.1:2181", None),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((address.hosts().as_str(), address.chroot.as_deref()), (hosts, chroot), "{text}");
        }
    }

    #[test]
    fn malformed_strings_are_refused_with_the_cause() {
        for (text, cause) in [
            (" , ", "no server"),
            ("/chroot", "no server"),
            ("zk:", "port"),
            ("zk:0", "port"),
            ("zk:70000", "port"),
            ("a:1;b:2", "host name"),
            (":2181", "host name"),
            ("zk://a", "scheme"),
            ("a/x,b/x", "once"),
            ("a/x/../y", "znode path"),
            ("a//x", "znode path"),
            (&"a,".repeat(5000), "longer"),
            (&"a/".repeat(200), "chroot is longer"),
        ] {
            let error = Address::parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_pasted_password_is_not_repeated() {
        let error = Address::parse("user:hunter2@zk:2181").unwrap_err();
        assert!(error.contains("credentials") && !error.contains("hunter2"), "{error}");
    }
}
