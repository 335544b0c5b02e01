//! The task that performs the machine's plans.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tracing::{debug, warn};
use zookeeper_client::{SessionState, StateWatcher, WatchedEvent};

use super::machine::{Effect, Event, Machine, Step};
use super::{Application, Election};
use crate::zk::{Connector, Session};

/// How long a candidate that could not fence or activate stays out.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(2);

pub(super) enum Command {
    Join(Vec<u8>),
    Quit { need_fence: bool },
}

/// A command, and a sender that is dropped once the command has taken effect.
pub(super) type Request = (Command, oneshot::Sender<()>);

/// An open session, and what the candidate watches through it.
struct Link {
    session: Session,
    state: StateWatcher,
    lock_changed: Option<BoxFuture<'static, WatchedEvent>>,
}

pub(super) struct Driver<A> {
    connector: Connector,
    election: Election,
    application: A,
    data: Vec<u8>,
    link: Option<Link>,
    delays: ExponentialBackoff,
}

impl<A: Application> Driver<A> {
    pub fn new(connector: Connector, election: Election, application: A) -> Self {
        Self { connector, election, application, data: Vec::new(), link: None, delays: delays() }
    }

    /// Runs until the last handle is dropped, which counts as quitting with a need to be fenced.
    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>, joined: Arc<AtomicBool>) {
        let (mut machine, mut step) = (Machine::default(), Step::Idle);
        loop {
            let (event, _done) = tokio::select! {
                biased;
                request = next_request(&mut requests, step != Step::Idle) => match request {
                    Some((Command::Join(data), done)) => {
                        self.data = data;
                        (Event::Join, Some(done))
                    }
                    Some((Command::Quit { need_fence }, done)) => (Event::Quit { need_fence }, Some(done)),
                    None if step == Step::Idle => return,
                    None => (Event::Quit { need_fence: true }, None),
                },
                event = self.perform(&step) => (event, None),
            };
            debug!(?step, ?event, "election step ended");
            let plan = machine.on(event);
            for effect in plan.effects {
                self.apply(effect).await;
            }
            step = plan.step;
            joined.store(step != Step::Idle, Ordering::Relaxed);
        }
    }

    async fn perform(&mut self, step: &Step) -> Event {
        match step {
            Step::Idle => return pending().await,
            Step::Pause => sleep(PAUSE).await,
            Step::BackOff => sleep(self.delays.next().unwrap_or(LONGEST_BACK_OFF)).await,
            Step::Connect => match self.connector.connect().await {
                Ok(session) => {
                    let state = session.client().state_watcher();
                    self.link = Some(Link { session, state, lock_changed: None });
                }
                Err(error) => return Event::Failed(error),
            },
            _ => return self.perform_on_session(step).await,
        }
        Event::Done
    }

    /// Performs a step that needs the session, unless the connection or the lock changes first.
    async fn perform_on_session(&mut self, step: &Step) -> Event {
        let Self { election, application, data, link, delays: back_off, .. } = self;
        let Some(Link { session, state, lock_changed }) = link else { return Event::Expired };
        if *step == Step::Reconnect {
            while state.state() == SessionState::Disconnected {
                state.changed().await;
            }
            return interruption(state.peek_state()).unwrap_or(Event::Done);
        }
        let mut new_watch = None;
        let work = async {
            match step {
                Step::Look => {
                    let (lock, watcher) = election.look(session, data).await?;
                    new_watch = watcher;
                    return Ok(Event::Saw(lock));
                }
                Step::EnsureParent => session.ensure(election.parent()).await?,
                Step::Grab => election.grab(session, data).await?,
                Step::Sign => election.sign(session, data).await?,
                Step::Fence(old) => {
                    return Ok(outcome("fence the old active", application.fence(session, old).await));
                }
                Step::Activate => {
                    return Ok(outcome("become active", application.become_active(session).await));
                }
                Step::StandBy => application.become_standby(session).await,
                _ => {
                    *back_off = delays();
                    pending().await
                }
            }
            Ok(Event::Done)
        };
        let rests_on_lock = matches!(step, Step::Fence(_) | Step::Sign | Step::Activate | Step::Watch);
        let lock_change = async {
            match lock_changed.as_mut() {
                Some(changed) if rests_on_lock => changed.await,
                _ => pending().await,
            }
        };
        let event = tokio::select! {
            biased;
            // Changes coalesce, so one that ends in "connected" still means that the connection broke.
            _ = state.changed() => Event::Disconnected,
            _ = lock_change => Event::LockChanged,
            result = work => result.unwrap_or_else(Event::Failed),
        };
        if matches!(event, Event::Saw(_) | Event::LockChanged) {
            *lock_changed = new_watch.map(|watcher| watcher.changed().boxed());
        }
        interruption(state.peek_state()).unwrap_or(event)
    }

    async fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Neutral => self.application.enter_neutral().await,
            Effect::Leave { need_fence } => self.leave(need_fence).await,
            Effect::Unavailable(error) => self.application.unavailable(&error).await,
            Effect::Fatal(error) => self.application.fatal(error.into()).await,
        }
    }

    async fn leave(&mut self, need_fence: bool) {
        let Some(Link { session, .. }) = self.link.take() else { return };
        // Closing the session removes the lock too, but not while the application holds a clone.
        if let Err(error) = self.election.resign(&session, &self.data, need_fence).await {
            debug!(%error, "the lock, if held, goes with the session");
        }
        if !session.close().await {
            warn!("the ZooKeeper session did not close in time, so its ephemeral znodes may linger");
        }
    }
}

/// The next request that changes anything. A repeated join must not interrupt the step under way.
async fn next_request(requests: &mut mpsc::UnboundedReceiver<Request>, joined: bool) -> Option<Request> {
    loop {
        match requests.recv().await {
            Some((Command::Join(_), _)) if joined => {}
            request => return request,
        }
    }
}

/// What a session's state means for a step that needs it connected.
fn interruption(state: SessionState) -> Option<Event> {
    match state {
        SessionState::SyncConnected | SessionState::ConnectedReadOnly => None,
        SessionState::Disconnected => Some(Event::Disconnected),
        // A new session reads the credentials anew, and fails for good if they are still wrong.
        SessionState::AuthFailed | SessionState::Expired | SessionState::Closed => Some(Event::Expired),
    }
}

fn outcome(action: &str, result: anyhow::Result<()>) -> Event {
    let Err(error) = result else { return Event::Done };
    warn!(error = format!("{error:#}"), "cannot {action}; giving up the lock for a moment");
    Event::Refused
}

fn delays() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(LONGEST_BACK_OFF)
        .with_jitter()
        .without_max_times()
        .build()
}
