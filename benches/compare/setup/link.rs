//! A TCP relay that delays and counts what passes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// Dropping it closes its connections.
pub struct Link {
    pub address: SocketAddr,
    bytes: Arc<AtomicU64>,
    _listener: JoinSet<()>,
}

impl Link {
    /// A way to `target` that adds `round_trip` to each exchange, and does not limit the bandwidth.
    pub async fn to(target: SocketAddr, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, bytes) = (listener.local_addr().unwrap(), Arc::<AtomicU64>::default());
        let counter = bytes.clone();
        let accept = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, target, round_trip / 2, counter.clone()));
            }
        };
        Self { address, bytes, _listener: JoinSet::from_iter([accept]) }
    }

    /// The bytes that have passed, in both directions.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

async fn relay(
    client: TcpStream,
    target: SocketAddr,
    delay: Duration,
    bytes: Arc<AtomicU64>,
) -> io::Result<()> {
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::try_join!(
        pass(from_client, to_server, delay, &bytes),
        pass(from_server, to_client, delay, &bytes)
    )?;
    Ok(())
}

async fn pass(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    delay: Duration,
    bytes: &AtomicU64,
) -> io::Result<()> {
    let (sender, mut under_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from.read(&mut buffer).await? {
            bytes.fetch_add(length as u64, Ordering::Relaxed);
            sender.send((Instant::now() + delay, buffer[..length].to_vec())).ok();
        }
        io::Result::Ok(())
    };
    let write = async move {
        while let Some((arrival, data)) = under_way.recv().await {
            if arrival > Instant::now() {
                sleep_until(arrival).await;
            }
            to.write_all(&data).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
