//! Loopback ports that no other test takes, and plain conversations with them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A TCP port that stays this handle's, also while its server restarts.
///
/// It lies below the range that outgoing connections draw from, and the UDP port of the same number
/// serves as a lock between test processes.
pub struct Port(UdpSocket);

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Self {
        let reserve = |_| {
            let address = (Ipv4Addr::LOCALHOST, fastrand::u16(12_000..32_000));
            let lock = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self(lock))
        };
        (0..1000).find_map(reserve).expect("a free port on loopback")
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address().port()
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.number().fmt(formatter)
    }
}

/// Sends `request` and reads until the server hangs up.
pub async fn exchange(address: SocketAddr, request: &str) -> io::Result<String> {
    let talk = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(request.as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await?;
        Ok(reply)
    };
    tokio::time::timeout(Duration::from_secs(10), talk).await?
}

/// The status and body of a plain HTTP GET.
pub async fn http_get(address: SocketAddr, path: &str) -> io::Result<(u16, String)> {
    let reply = exchange(address, &format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n")).await?;
    let parse = || {
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    };
    parse().ok_or_else(|| io::Error::other(format!("not HTTP: {reply:?}")))
}
