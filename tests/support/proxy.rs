//! A TCP proxy that fails on request.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::eventually;

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    Cut,
    Stalled,
}

#[derive(Default)]
struct State {
    flow: Flow,
    /// Raised to end the connections that exist.
    generation: u64,
    trap: Option<Vec<u8>>,
    swallowed: usize,
}

/// Forwards a loopback port to a server. It runs on the test's runtime, so the test must not block that.
pub struct Proxy {
    address: SocketAddr,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Starts forwarding to `target`.
    pub async fn start(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = watch::Sender::new(State::default());
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(serve(client, target, shared.clone()));
            }
        });
        Self { address, state, task }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes all connections, and new ones too until [`Self::resume`].
    pub fn cut(&self) {
        self.state.send_modify(cut);
    }

    /// Keeps connections open but passes nothing on, not even a hang-up, until [`Self::resume`].
    pub fn black_hole(&self) {
        self.state.send_modify(|state| state.flow = Flow::Stalled);
    }

    /// Forwards again. What a black hole held back arrives late.
    pub fn resume(&self) {
        self.state.send_modify(|state| state.flow = Flow::Open);
    }

    /// Lets the next request that contains `bytes` through, swallows ZooKeeper's reply, and cuts.
    pub fn swallow_reply_to(&self, bytes: impl AsRef<[u8]>) {
        self.state.send_modify(|state| {
            state.trap = Some(bytes.as_ref().to_vec());
            state.swallowed = 0;
        });
    }

    /// Waits until that reply has been swallowed. The proxy stays cut until [`Self::resume`].
    pub async fn swallowed(&self) {
        eventually("a reply to swallow", async || self.state.borrow().swallowed > 0).await;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn cut(state: &mut State) {
    state.flow = Flow::Cut;
    state.generation += 1;
}

async fn serve(client: TcpStream, target: SocketAddr, state: watch::Sender<State>) {
    let mut changes = state.subscribe();
    let generation = changes.borrow().generation;
    tokio::select! {
        biased;
        _ = changes.wait_for(|state| state.flow == Flow::Cut || state.generation != generation) => {}
        _ = forward(client, target, &state) => {}
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr, state: &watch::Sender<State>) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut changes = state.subscribe();
    loop {
        let (read, from_client) = tokio::select! {
            read = client.read(&mut request) => (read, true),
            read = server.read(&mut reply) => (read, false),
        };
        let _ = changes.wait_for(|state| state.flow == Flow::Open).await;
        match read? {
            0 => return Ok(()),
            length if from_client => {
                server.write_all(&request[..length]).await?;
                if spring_trap(state, &request[..length]) {
                    drain(&mut server).await;
                    state.send_modify(|state| {
                        state.swallowed += 1;
                        cut(state);
                    });
                    return Ok(());
                }
            }
            length => client.write_all(&reply[..length]).await?,
        }
    }
}

fn spring_trap(state: &watch::Sender<State>, request: &[u8]) -> bool {
    let matches = |trap: &mut Vec<u8>| request.windows(trap.len()).any(|window| window == trap);
    state.send_if_modified(|state| state.trap.take_if(matches).is_some())
}

/// Discards replies until the server falls quiet. The first may answer an earlier request or a ping.
async fn drain(server: &mut TcpStream) {
    let mut buffer = [0; 4096];
    let mut read = server.read(&mut buffer).await;
    while matches!(read, Ok(1..)) {
        let quiet = std::time::Duration::from_millis(100);
        read = tokio::time::timeout(quiet, server.read(&mut buffer)).await.unwrap_or(Ok(0));
    }
}
