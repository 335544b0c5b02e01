//! How far each pod has come. The watch runs for bare clients too, so that both sides bear its cost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::{Client, ResourceExt};
use machineid::api::names;
use machineid::api::slim_pod::{Spec, Status};
use machineid::kubernetes::{Change, Query, WatchEnd};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::timeout;

use super::pod;

/// With no change to any pod for this long, the operator and the scheduler have finished.
const QUIET: Duration = Duration::from_millis(700);
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The id is written together with the lifting of the gate.
    Id,
    Condition,
    Bound,
}

#[derive(Clone, Deserialize, kube::Resource)]
#[resource(inherit = Pod)]
struct WatchedPod {
    #[serde(deserialize_with = "without_managed_fields")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

fn without_managed_fields<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        name: Option<String>,
        resource_version: Option<String>,
        labels: Option<BTreeMap<String, String>>,
    }
    let Metadata { name, resource_version, labels } = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta { name, resource_version, labels, ..ObjectMeta::default() })
}

#[derive(Default)]
struct Progress {
    /// With its pool's name.
    id: Option<String>,
    reached: HashMap<Step, Instant>,
}

/// The pods of the namespace `default`, by name.
pub struct PodWatch(watch::Receiver<HashMap<String, Progress>>);

impl PodWatch {
    /// The watch, and the task that feeds it.
    pub async fn start(client: Client) -> (Self, impl Future<Output = ()>) {
        let (sender, receiver) = watch::channel(HashMap::new());
        let query = Query::<WatchedPod>::new(client, Some("default"));
        let mut version = query.list(drop).await.unwrap();
        let follow = async move {
            let apply = |change: Change<WatchedPod>| match change {
                Change::Connected => {}
                Change::Applied(pod) => {
                    sender.send_modify(|pods| note(&pod, pods.entry(pod.name_any()).or_default()))
                }
                Change::Deleted(pod) => sender.send_modify(|pods| _ = pods.remove(&pod.name_any())),
            };
            while !matches!(query.watch(&mut version, apply).await, WatchEnd::Expired) {}
        };
        (Self(receiver), follow)
    }

    /// Waits until all these pods have reached `step`, and returns when the last one did.
    pub async fn until(&self, step: Step, names: &[String]) -> Instant {
        let (mut pods, mut moments) = (self.0.clone(), Vec::new());
        for name in names {
            let moment = |pods: &HashMap<String, Progress>| pods.get(name)?.reached.get(&step).copied();
            let reached = timeout(PATIENCE, pods.wait_for(|pods| moment(pods).is_some())).await;
            moments.extend(moment(
                &reached.unwrap_or_else(|_| panic!("{name} did not reach {step:?}")).unwrap(),
            ));
        }
        moments.into_iter().max().unwrap()
    }

    /// Waits until no pod changes any more.
    pub async fn settle(&self) {
        let mut pods = self.0.clone();
        let quiet = async { while matches!(timeout(QUIET, pods.changed()).await, Ok(Ok(()))) {} };
        timeout(PATIENCE, quiet).await.expect("pods keep changing");
    }

    pub fn assert_distinct_ids(&self, names: &[String]) {
        let pods = self.0.borrow();
        let ids: HashSet<_> = names.iter().flat_map(|name| &pods[name].id).collect();
        assert_eq!(ids.len(), names.len(), "two pods have one id");
    }
}

fn note(pod: &WatchedPod, progress: &mut Progress) {
    let label = |key| pod.labels().get(key);
    let id = label(names::ID).or(label(pod::BARE_ID));
    progress.id = id.map(|id| format!("{:?} {id}", label(names::POOL_LABEL)));
    let mut conditions = pod.status.conditions.iter();
    let is_leased = conditions.any(|it| it.type_.ends_with("/Leased") && it.status == "True");
    let steps =
        [(Step::Id, id.is_some()), (Step::Condition, is_leased), (Step::Bound, pod.spec.node_name.is_some())];
    for (step, _) in steps.into_iter().filter(|(_, is_reached)| *is_reached) {
        progress.reached.entry(step).or_insert_with(Instant::now);
    }
}
