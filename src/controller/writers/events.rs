//! Warnings and notices as Kubernetes Events, at a bounded rate.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;

use crate::api::Reason;
use crate::clock::{self, Millis};
use crate::kubernetes::call;
use crate::lease::Name;
use crate::model::pod::PodRef;
use crate::model::pool_pods::PoolPods;

/// For each pool and [`Budgets`] entry. Conditions and the log have what Events leave out.
const PER_MINUTE: NonZeroU32 = NonZeroU32::new(30).unwrap();
/// Longer than a StatefulSet's pod usually waits for its predecessor's id.
const LONG_WAIT: Millis = 15_000;
/// Events expire after an hour, and `kubectl describe` shows no condition's message.
const REMIND_AFTER: Duration = Duration::from_secs(30 * 60);
const NOTHING_WRITTEN: &str = "The pod waits for its machine id, and the operator has not been able to write to it. An \
    admission webhook on updates of pods in this namespace may be failing.";
/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;

/// The Events about one pool and its pods.
#[derive(Clone)]
pub struct Events {
    recorder: Recorder,
    budgets: Arc<Budgets>,
    last_warned: Arc<Mutex<HashMap<Name, Instant>>>,
}

/// Separate, so that a flood of one kind leaves room for the others.
struct Budgets {
    pod_warnings: DefaultDirectRateLimiter,
    pod_reminders: DefaultDirectRateLimiter,
    pool_about_a_pod: DefaultDirectRateLimiter,
    pool: DefaultDirectRateLimiter,
}

impl Events {
    pub fn new(client: Client, replica: &str) -> Self {
        let reporter =
            Reporter { controller: "machineid.dev/operator".into(), instance: Some(replica.into()) };
        let budget = || RateLimiter::direct(Quota::per_minute(PER_MINUTE));
        let budgets = Budgets {
            pod_warnings: budget(),
            pod_reminders: budget(),
            pool_about_a_pod: budget(),
            pool: budget(),
        };
        Self {
            recorder: Recorder::new(client, reporter),
            budgets: Arc::new(budgets),
            last_warned: Arc::default(),
        }
    }

    pub fn warn_pod(&self, pod: &PodRef, reason: Reason, note: &str) {
        if self.budgets.pod_warnings.check().is_ok() {
            self.publish_on_pod(pod, reason, note);
        }
    }

    /// Sees to it that each pod that has waited for a while has a recent Event.
    pub fn remind(&self, pods: &PoolPods) {
        self.last_warned.lock().retain(|_, at| at.elapsed() < REMIND_AFTER);
        let cutoff = clock::now() - LONG_WAIT;
        for pod in pods.waiting().filter(|cached| cached.first_seen < cutoff).map(|cached| &cached.pod) {
            if self.last_warned.lock().contains_key(&pod.uid) || !pod.other_gates.is_empty() {
                continue;
            }
            if self.budgets.pod_reminders.check().is_err() {
                return;
            }
            match &pod.condition {
                Some(condition) => self.publish_on_pod(&pod.into(), condition.reason, &condition.message),
                None => self.publish_on_pod(&pod.into(), Reason::PatchFailed, NOTHING_WRITTEN),
            }
        }
    }

    /// Naming the `pod` keeps the Event from being merged with one about another.
    pub fn on_pool(
        &self,
        pool: ObjectReference,
        pod: Option<&PodRef>,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let budget = if pod.is_some() { &self.budgets.pool_about_a_pod } else { &self.budgets.pool };
        if budget.check().is_ok() {
            self.publish(pool, pod.map(reference), type_, reason, note);
        }
    }

    fn publish_on_pod(&self, pod: &PodRef, reason: Reason, note: &str) {
        self.last_warned.lock().insert(pod.uid.clone(), Instant::now());
        self.publish(reference(pod), None, EventType::Warning, reason.into(), note);
    }

    fn publish(
        &self,
        about: ObjectReference,
        secondary: Option<ObjectReference>,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let note = Some(note[..note.floor_char_boundary(NOTE_BYTES)].to_owned());
        let event = Event { type_, reason: reason.into(), note, action: "Lease".into(), secondary };
        let recorder = self.recorder.clone();
        tokio::spawn(async move {
            let object = format!("an Event about {}", about.name.as_deref().unwrap_or_default());
            if let Err(error) = call("write", object, recorder.publish(&event, &about)).await {
                tracing::warn!("{error}");
            }
        });
    }
}

fn reference(pod: &PodRef) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace.clone()),
        name: Some(pod.name.clone()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}
