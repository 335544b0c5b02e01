//! Three ZooKeeper servers that replicate.

use machineid::zk::Session;

use super::{Port, ZooKeeper, eventually, scratch, session};

/// An ensemble on loopback.
pub struct Ensemble {
    /// The servers. Bring killed ones back with `respawn`: `restart` waits for a quorum.
    pub servers: [ZooKeeper; 3],
    _peer_ports: [[Port; 2]; 3],
}

impl Ensemble {
    /// Starts the servers and waits until all of them serve.
    pub async fn start() -> Self {
        let peer_ports = [(); 3].map(|()| [Port::reserve(), Port::reserve()]);
        let peer =
            |(id, [quorum, election]): (u8, &[Port; 2])| format!("server.{id}=127.0.0.1:{quorum}:{election}");
        let peers: Vec<_> = (1..).zip(&peer_ports).map(peer).collect();
        let servers = [1, 2, 3].map(|id: u8| {
            let folder = scratch();
            std::fs::create_dir(folder.path().join("data")).unwrap();
            std::fs::write(folder.path().join("data/myid"), id.to_string()).unwrap();
            ZooKeeper::spawn(folder, &peers)
        });
        for server in &servers {
            server.ready().await;
        }
        Self { servers, _peer_ports: peer_ports }
    }

    /// The connect string with all servers.
    pub fn connect(&self) -> String {
        self.servers.each_ref().map(ZooKeeper::connect).join(",")
    }

    /// A new session.
    pub async fn session(&self) -> Session {
        session(&self.connect()).await
    }

    /// Waits for a leader, and returns its index in [`Self::servers`].
    pub async fn leader(&self) -> usize {
        eventually("a ZooKeeper leader", async || {
            let modes = futures::future::join_all(self.servers.iter().map(ZooKeeper::mode)).await;
            modes.iter().position(|mode| mode.as_deref() == Some("leader"))
        })
        .await
    }
}
