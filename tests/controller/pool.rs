//! A pool and its pods, as a test handles them. The pods live in a namespace named after the pool.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::events::v1::Event;
use kube::api::{DeleteParams, Patch};
use kube::{Api, Client, ResourceExt};
use machineid::api::{MachineIdNamespace, MachineIdNamespaceStatus, names};
use machineid::clock::{self, Millis};
use machineid::lease::Ledger;
use machineid::store::Store;
use machineid::zk::Session;
use serde_json::{Value, json};

use crate::support::{eventually, throughout};

pub struct Pool {
    pub name: String,
    pub client: Client,
    pub pods: Api<Pod>,
    pub api: Api<MachineIdNamespace>,
}

pub fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn wanting(count: u32) -> Value {
    json!({"metadata": {"annotations": {names::COUNT: count.to_string()}}})
}

impl Pool {
    pub async fn create(client: Client, name: &str, spec: Value) -> Self {
        let namespaces = Api::<Namespace>::all(client.clone());
        namespaces.create(&Default::default(), &from(json!({"metadata": {"name": name}}))).await.unwrap();
        let pool = Self::open(client, name);
        pool.api.create(&Default::default(), &MachineIdNamespace::new(name, from(spec))).await.unwrap();
        pool
    }

    /// A pool that exists already.
    pub fn open(client: Client, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            pods: Api::namespaced(client.clone(), name),
            api: Api::all(client.clone()),
            client,
        }
    }

    /// The same pool, with its pods in a new namespace.
    pub async fn in_namespace(&self, namespace: &str) -> Self {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        namespaces
            .create(&Default::default(), &from(json!({"metadata": {"name": namespace}})))
            .await
            .unwrap();
        Self {
            pods: Api::namespaced(self.client.clone(), namespace),
            ..Self::open(self.client.clone(), &self.name)
        }
    }

    pub async fn change(&self, spec: Value) {
        self.api.patch(&self.name, &Default::default(), &Patch::Merge(json!({"spec": spec}))).await.unwrap();
    }

    pub async fn status(&self) -> MachineIdNamespaceStatus {
        self.api.get(&self.name).await.ok().and_then(|pool| pool.status).unwrap_or_default()
    }

    pub async fn until_spare(&self, count: i64) {
        eventually(&format!("{count} spare ids"), async || self.status().await.spare == count).await;
    }

    /// Waits until `leased`, `quarantined` and `available` are as given, and all counts add up.
    pub async fn until_counts(&self, counts: (i64, i64, i64)) -> MachineIdNamespaceStatus {
        eventually(&format!("leased, quarantined and available to be {counts:?}"), async || {
            let status = self.status().await;
            let sum = status.leased + status.quarantined + status.external + status.available;
            if (status.leased, status.quarantined, status.available) == counts && sum == status.capacity {
                Ok(status)
            } else {
                Err(status)
            }
        })
        .await
    }

    /// Waits until a condition has `reason`, and returns its message.
    pub async fn until(&self, type_: &str, reason: &str) -> String {
        eventually(&format!("{type_} to be {reason}"), async || {
            let conditions = self.status().await.conditions;
            let found = conditions.iter().find(|each| each.type_ == type_ && each.reason == reason);
            found.map(|condition| condition.message.clone()).ok_or_else(|| conditions.clone())
        })
        .await
    }

    /// Waits for an Event about a pod or about the pool, and returns its note.
    pub async fn event(&self, about: &str, reason: &str) -> String {
        let events = Api::<Event>::all(self.client.clone());
        eventually(&format!("a {reason} Event about {about}"), async || {
            let matches = |event: &Event| {
                let object = event.regarding.clone().unwrap_or_default();
                let ours = object.namespace.is_none_or(|namespace| namespace == self.name);
                ours && object.name.as_deref() == Some(about) && event.reason.as_deref() == Some(reason)
            };
            events.list(&Default::default()).await.ok()?.into_iter().find(matches)?.note
        })
        .await
    }

    pub async fn ledger(&self, session: &Session) -> Ledger {
        let mut store = Store::new(session.clone(), &self.name).unwrap();
        eventually("a complete reading", async || {
            store.refresh().await.unwrap() && store.ledger().is_complete()
        })
        .await;
        store.ledger().clone()
    }

    /// Creates a labelled pod with `changes` on top.
    pub async fn add_with(&self, name: &str, changes: Value) -> Pod {
        let mut pod = json!({
            "metadata": {"name": name, "labels": {names::POOL_LABEL: self.name}},
            "spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "app", "image": "app"}]},
        });
        json_patch::merge(&mut pod, &changes);
        self.pods.create(&Default::default(), &from(pod)).await.unwrap()
    }

    pub async fn add(&self, name: &str) -> Pod {
        self.add_with(name, json!({})).await
    }

    /// Creates a pod, waits for its id, and starts it on `node`.
    pub async fn launch(&self, name: &str, node: &str) -> u32 {
        self.add(name).await;
        self.start(name, node).await
    }

    /// Waits for a pod's id, and starts it on `node`.
    pub async fn start(&self, name: &str, node: &str) -> u32 {
        let id = self.id(name).await;
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}});
        let _: Value =
            self.pods.create_subresource("binding", name, &Default::default(), &binding).await.unwrap();
        self.report(name, "Running", json!({"running": {}})).await;
        id
    }

    /// Writes what a kubelet would.
    pub async fn report(&self, name: &str, phase: &str, state: Value) {
        let container = json!({"name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let status = json!({"status": {"phase": phase, "containerStatuses": [container]}});
        self.pods.patch_status(name, &Default::default(), &Patch::Merge(status)).await.unwrap();
    }

    /// Reports that a pod finished at `at` by its node's clock.
    pub async fn finish_at(&self, name: &str, at: Millis) {
        let at = k8s_openapi::jiff::Timestamp::from_second(at / 1000).unwrap();
        self.report(name, "Succeeded", json!({"terminated": {"exitCode": 0, "finishedAt": at}})).await;
    }

    /// Ends a pod as a graceful deletion does.
    pub async fn stop(&self, name: &str) {
        self.finish_at(name, clock::now()).await;
        self.remove(name).await;
    }

    /// Deletes a pod's object, whatever its containers do.
    pub async fn remove(&self, name: &str) {
        self.pods.delete(name, &DeleteParams::default().grace_period(0)).await.unwrap();
    }

    pub async fn edit(&self, name: &str, changes: Value) {
        self.pods.patch(name, &Default::default(), &Patch::Merge(changes)).await.unwrap();
    }

    pub async fn annotation(&self, pod: &str, name: &str) -> Option<String> {
        self.pods.get(pod).await.ok()?.annotations().get(name).cloned()
    }

    pub async fn id(&self, name: &str) -> u32 {
        let id =
            eventually(&format!("the id of {name}"), async || self.annotation(name, names::ID).await).await;
        id.parse().unwrap()
    }

    pub async fn not_before(&self, name: &str) -> Millis {
        self.annotation(name, names::NOT_BEFORE).await.unwrap().parse().unwrap()
    }

    /// Waits until a pod's condition has `reason`, and returns its message.
    pub async fn until_told(&self, name: &str, reason: &str) -> String {
        eventually(&format!("{name} to be told {reason}"), async || {
            let conditions =
                self.pods.get(name).await.ok().and_then(|pod| pod.status?.conditions).unwrap_or_default();
            let told =
                conditions.into_iter().find(|condition| condition.type_ == names::LEASED).unwrap_or_default();
            let holds = if reason == "Leased" { "True" } else { "False" };
            if told.reason.as_deref() == Some(reason) && told.status == holds {
                Ok(told.message.unwrap())
            } else {
                Err(told)
            }
        })
        .await
    }

    /// Asserts that a pod gets no id for `seconds`.
    pub async fn keeps_waiting(&self, name: &str, seconds: u64) {
        let waits = async || self.annotation(name, names::ID).await.is_none();
        throughout(Duration::from_secs(seconds), &format!("{name} to wait"), waits).await;
    }

    /// Asserts that each pod is there, is not being deleted, and has its id.
    pub async fn assert_untouched(&self, pods: &[(&str, u32)]) {
        for (name, id) in pods {
            let pod = self.pods.get(name).await.unwrap();
            assert_eq!(pod.metadata.deletion_timestamp, None, "{name}");
            assert_eq!(pod.annotations()[names::ID], id.to_string(), "{name}");
        }
    }
}
