//! Warnings and notices as Kubernetes Events, at a bounded rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;

use crate::controller::decide::Target;
use crate::controller::error::call;

/// For each pool and kind of object. Conditions and the log have what Events leave out.
const PER_MINUTE: u32 = 60;
/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;

/// The Events about one pool and its pods.
#[derive(Clone)]
pub struct Events {
    recorder: Recorder,
    /// When the current minute began, and how many were sent in it about pods and about the pool.
    sent: Arc<Mutex<(Instant, [u32; 2])>>,
}

impl Events {
    pub fn new(client: Client, replica: &str) -> Self {
        let reporter =
            Reporter { controller: "machineid.dev/operator".into(), instance: Some(replica.into()) };
        Self {
            recorder: Recorder::new(client, reporter),
            sent: Arc::new(Mutex::new((Instant::now(), [0; 2]))),
        }
    }

    pub fn warn_pod(&self, pod: &Target, reason: &str, note: &str) {
        self.publish(0, reference(pod), None, EventType::Warning, reason, note);
    }

    /// Naming the `pod` keeps the Event from being merged with one about another.
    pub fn tell_pool(
        &self,
        pool: ObjectReference,
        pod: Option<&Target>,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        self.publish(1, pool, pod.map(reference), type_, reason, note);
    }

    fn publish(
        &self,
        budget: usize,
        about: ObjectReference,
        secondary: Option<ObjectReference>,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let mut sent = self.sent.lock();
        if sent.0.elapsed() > Duration::from_secs(60) {
            *sent = (Instant::now(), [0; 2]);
        }
        if sent.1[budget] == PER_MINUTE {
            return;
        }
        sent.1[budget] += 1;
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

fn reference(pod: &Target) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace.clone()),
        name: Some(pod.name.clone()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}
