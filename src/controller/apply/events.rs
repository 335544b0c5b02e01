//! Warnings and notices as Kubernetes Events, at a bounded rate.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use parking_lot::Mutex;

use crate::controller::decide::Target;
use crate::controller::error::call;
use crate::controller::gather::Pod;
use crate::lease::Name;

/// For each pool and kind of object. Conditions and the log have what Events leave out.
const PER_MINUTE: u32 = 60;
/// Events expire after an hour, and `kubectl describe` shows no condition's message.
const REMIND_AFTER: Duration = Duration::from_secs(30 * 60);
/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;

/// The Events about one pool and its pods.
#[derive(Clone)]
pub struct Events {
    recorder: Recorder,
    sent: Arc<Mutex<Sent>>,
}

struct Sent {
    minute: Instant,
    about_pods: u32,
    about_pool: u32,
    warned: HashMap<Name, Instant>,
}

impl Events {
    pub fn new(client: Client, replica: &str) -> Self {
        let reporter =
            Reporter { controller: "machineid.dev/operator".into(), instance: Some(replica.into()) };
        let sent = Sent { minute: Instant::now(), about_pods: 0, about_pool: 0, warned: HashMap::new() };
        Self { recorder: Recorder::new(client, reporter), sent: Arc::new(Mutex::new(sent)) }
    }

    pub fn warn_pod(&self, pod: &Target, reason: &str, note: &str) {
        let mut sent = self.sent();
        if sent.about_pods < PER_MINUTE {
            sent.about_pods += 1;
            sent.warned.insert(pod.uid.clone(), Instant::now());
            self.publish(reference(pod), None, EventType::Warning, reason, note);
        }
    }

    /// Warns the waiting pods that have no recent Event, with half of the budget.
    pub fn remind<'a>(&self, waiting: impl Iterator<Item = &'a Pod>) {
        for pod in waiting.take_while(|_| self.sent().about_pods < PER_MINUTE / 2) {
            let warned = self.sent().warned.contains_key(&pod.uid);
            if let Some(told) = pod.told.as_ref().filter(|_| !warned) {
                self.warn_pod(&pod.into(), &told.reason, &told.message);
            }
        }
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
        let mut sent = self.sent();
        // A lost node's many quarantines must leave room for what is said about the whole pool.
        if sent.about_pool < if pod.is_some() { PER_MINUTE / 2 } else { PER_MINUTE } {
            sent.about_pool += 1;
            self.publish(pool, pod.map(reference), type_, reason, note);
        }
    }

    fn sent(&self) -> parking_lot::MutexGuard<'_, Sent> {
        let mut sent = self.sent.lock();
        if sent.minute.elapsed() > Duration::from_secs(60) {
            (sent.minute, sent.about_pods, sent.about_pool) = (Instant::now(), 0, 0);
            sent.warned.retain(|_, at| at.elapsed() < REMIND_AFTER);
        }
        sent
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
