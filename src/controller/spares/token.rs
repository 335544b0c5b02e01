//! The Kubernetes Lease by which the replicas confirm the spare lists.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::api::MachineIdNamespace;
use crate::clock;
use crate::kubernetes::{KubeError, NamedLease};
use crate::lease::Name;
use crate::model::spares::StoredSpares;
use crate::model::spares::validity::{self, Confirmation, VALID_FOR};

const NAME: &str = "machineid-spares";
const TOKEN: &str = "machineid.dev/token";
const POLL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);

pub struct SpareToken {
    lease: NamedLease,
    cluster: Name,
    last_seen: Mutex<Confirmation>,
}

impl SpareToken {
    pub fn new(client: Client, namespace: &str, cluster: Name) -> Self {
        Self { lease: NamedLease::new(client, namespace, NAME), cluster, last_seen: Mutex::default() }
    }

    /// A pool's spare list, and what it must say to count.
    pub fn stored_spares(&self, pool: &MachineIdNamespace) -> StoredSpares {
        let confirmation = self.last_seen.lock();
        let issued_for =
            || validity::issued_for(&self.cluster, &pool.uid().unwrap_or_default(), &confirmation.token);
        let status = pool.status.as_ref();
        StoredSpares {
            list: status.and_then(|status| status.spares.clone()),
            issued_for: confirmation.is_current(VALID_FOR, clock::now()).then(issued_for),
            store_id: status.and_then(|it| Some(it.witness.as_ref()?.store_id.clone())).unwrap_or_default(),
        }
    }

    /// Keeps the token renewed, for ever.
    pub async fn run(&self) -> Infallible {
        loop {
            let result = self.confirm(false).await.inspect_err(KubeError::log);
            sleep(if result.is_ok() { POLL } else { RETRY }).await;
        }
    }

    /// Replaces the token, which voids every spare list of the cluster.
    pub async fn void(&self) -> Result<(), KubeError> {
        self.confirm(true).await
    }

    async fn confirm(&self, must_void: bool) -> Result<(), KubeError> {
        let mut lease = self.lease.read().await?;
        let mut confirmation = parse(&lease);
        if let Some(next) = confirmation.next(must_void, fastrand::u64(..), VALID_FOR, clock::now()) {
            lease.annotations_mut().insert(TOKEN.into(), next.token.clone());
            lease.spec.get_or_insert_default().renew_time =
                Timestamp::from_millisecond(next.renewed).ok().map(MicroTime);
            self.lease.write(lease).await?;
            if next.token != confirmation.token && !confirmation.token.is_empty() {
                tracing::warn!(
                    "the spare lists are void, because etcd was restored or no replica ran for a minute; their ids \
                     are quarantined, and the active replica makes new lists"
                );
            }
            confirmation = next;
        }
        *self.last_seen.lock() = confirmation;
        Ok(())
    }
}

fn parse(lease: &Lease) -> Confirmation {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    Confirmation {
        token: lease.annotations().get(TOKEN).cloned().unwrap_or_default(),
        renewed: renewed.map_or(0, |time| time.0.as_millisecond()),
    }
}
