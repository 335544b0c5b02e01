//! Candidates that record what they are told, and fail on request.

use std::collections::BTreeSet;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use machineid::elector::{Application, Elector, Error};
use machineid::zk::{self, Metrics, Session, Settings};
use zookeeper_client::{Client, SessionInfo};

use crate::support::{Chroot, Proxy, ZooKeeper, eventually};

pub const PARENT: &str = "/app/election";
pub const LOCK: &str = "/app/election/ActiveStandbyElectorLock";
pub const BREADCRUMB: &str = "/app/election/ActiveBreadCrumb";
/// So long that a session ends only when a test ends it.
const SESSION_TIMEOUT: Duration = Duration::from_secs(60);

/// A notification.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    Active,
    Standby,
    Neutral,
    Fence(String),
    Fatal(String),
}

/// What a candidate has heard, and how it answers.
#[derive(Default)]
pub struct Record {
    pub told: Vec<Told>,
    pub unavailable: Vec<String>,
    pub session: Option<SessionInfo>,
    pub fencing_fails: bool,
    pub activation_fails: bool,
    pub activation_hangs: bool,
    /// Whether it breaks the rules by keeping a clone of its session.
    pub hoards: bool,
    pub hoard: Option<Session>,
}

/// Who is acting now, and every group that ever acted at once.
#[derive(Default)]
struct Actives {
    now: BTreeSet<String>,
    overlaps: Vec<BTreeSet<String>>,
}

/// One election.
pub struct Arena {
    chroot: Chroot,
    pub observer: Session,
    actives: Arc<Mutex<Actives>>,
}

impl Arena {
    pub async fn new() -> Self {
        Self::at(ZooKeeper::shared().await).await
    }

    pub async fn at(chroot: Chroot) -> Self {
        Self { observer: chroot.session().await, chroot, actives: Arc::default() }
    }

    /// A candidate that has not joined.
    pub async fn candidate(&self, name: &str) -> Candidate {
        self.candidate_with(name, SESSION_TIMEOUT).await
    }

    pub async fn candidate_with(&self, name: &str, session_timeout: Duration) -> Candidate {
        let proxy = Proxy::start(self.chroot.address).await;
        let settings =
            Settings { session_timeout, ..Settings::new(self.chroot.connect_through(proxy.address())) };
        let record = Arc::<Mutex<Record>>::default();
        let recorder = Recorder { name: name.into(), record: record.clone(), actives: self.actives.clone() };
        let elector = Elector::new(settings.connector(Metrics::default()).unwrap(), PARENT, recorder);
        Candidate { name: name.into(), elector, proxy, record, server: self.chroot.address }
    }

    /// A candidate that has joined and been told `role`.
    pub async fn joined(&self, name: &str, role: Told) -> Candidate {
        let candidate = self.candidate(name).await;
        candidate.join().await;
        candidate.is(role).await;
        candidate
    }

    /// The active "a" and the standby "b".
    pub async fn pair(&self) -> (Candidate, Candidate) {
        (self.joined("a", Told::Active).await, self.joined("b", Told::Standby).await)
    }

    pub async fn read(&self, path: &str) -> Option<String> {
        self.observer.get(path).await.unwrap().map(|node| String::from_utf8(node.data).unwrap())
    }

    pub fn assert_never_two_actives(&self) {
        assert_eq!(self.actives.lock().unwrap().overlaps, []);
    }
}

pub struct Candidate {
    pub name: String,
    pub elector: Elector,
    pub proxy: Proxy,
    record: Arc<Mutex<Record>>,
    server: SocketAddr,
}

impl Candidate {
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn told(&self) -> Vec<Told> {
        self.record().told.clone()
    }

    pub fn last(&self) -> Option<Told> {
        self.told().pop()
    }

    pub async fn join(&self) {
        self.elector.join(self.name.as_str()).await.unwrap();
    }

    /// Waits until the last notification is `role`.
    pub async fn is(&self, role: Told) {
        self.until(&format!("be told {role:?}"), |told| told.last() == Some(&role)).await;
    }

    /// Waits until the notifications start with `expected`.
    pub async fn hears(&self, expected: &[Told]) {
        self.until(&format!("hear {expected:?}"), |told| told.len() >= expected.len()).await;
        assert_eq!(&self.told()[..expected.len()], expected);
    }

    async fn until(&self, what: &str, check: impl Fn(&[Told]) -> bool) {
        let poll = async || Some(self.told()).filter(|told| check(told)).ok_or_else(|| self.told());
        eventually(&format!("{} to {what}", self.name), poll).await;
    }

    /// Cuts the connection and waits until the candidate has noticed.
    pub async fn disconnect(&self) {
        self.proxy.cut();
        self.is(Told::Neutral).await;
    }

    /// Disconnects, then ends the session on the server by taking it over and closing it.
    pub async fn expire(&self) {
        self.disconnect().await;
        let session = self.record().session.clone().unwrap();
        let connector = Client::connector().with_session(session).with_session_timeout(SESSION_TIMEOUT);
        let client = connector.connect(&self.server.to_string()).await.unwrap();
        assert!(Session::new(client, [].into(), SESSION_TIMEOUT, Metrics::default()).close().await);
    }
}

struct Recorder {
    name: String,
    record: Arc<Mutex<Record>>,
    actives: Arc<Mutex<Actives>>,
}

impl Recorder {
    fn note(&self, told: Told, session: Option<&Session>) -> MutexGuard<'_, Record> {
        let mut record = self.record.lock().unwrap();
        record.told.push(told);
        if let Some(session) = session {
            record.session = Some(session.client().session().clone());
            record.hoard = record.hoards.then(|| session.clone());
        }
        record
    }
}

impl Application for Recorder {
    async fn become_active(&mut self, session: &Session) -> anyhow::Result<()> {
        {
            let Actives { now, overlaps } = &mut *self.actives.lock().unwrap();
            now.insert(self.name.clone());
            overlaps.extend((now.len() > 1).then(|| now.clone()));
        }
        let (fails, hangs) = {
            let record = self.note(Told::Active, Some(session));
            (record.activation_fails, record.activation_hangs)
        };
        anyhow::ensure!(!fails, "the test makes activation fail");
        if hangs { pending().await } else { Ok(()) }
    }

    async fn become_standby(&mut self, session: &Session) {
        drop(self.note(Told::Standby, Some(session)));
    }

    async fn enter_neutral(&mut self) {
        self.actives.lock().unwrap().now.remove(&self.name);
        drop(self.note(Told::Neutral, None));
    }

    async fn fence(&mut self, session: &Session, old_active: &[u8]) -> anyhow::Result<()> {
        let told = Told::Fence(String::from_utf8_lossy(old_active).into_owned());
        anyhow::ensure!(!self.note(told, Some(session)).fencing_fails, "the test makes fencing fail");
        Ok(())
    }

    async fn unavailable(&mut self, error: &zk::Error) {
        self.record.lock().unwrap().unavailable.push(error.to_string());
    }

    async fn fatal(&mut self, error: Error) {
        drop(self.note(Told::Fatal(error.to_string()), None));
    }
}
