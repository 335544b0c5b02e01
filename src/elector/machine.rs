//! The election as a pure state machine: each [`Event`] yields the next [`Plan`].

use crate::zk;

/// What the candidate does next. Any step ends early if it quits or its connection changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Step {
    /// Stay out of the election.
    #[default]
    Idle,
    /// Open a new session.
    Connect,
    /// Wait after a failure of ZooKeeper, longer each time.
    BackOff,
    /// Wait after a failure of the application, so that another candidate can win.
    Pause,
    /// Wait for the session to come back or expire.
    Reconnect,
    /// Read and watch the lock.
    Look,
    /// Create the lock's parent if it is missing.
    EnsureParent,
    /// Try to create the lock.
    Grab,
    /// Have the application fence the candidate with this data.
    Fence(Vec<u8>),
    /// Write this candidate's breadcrumb.
    Sign,
    /// Tell the application that it is active.
    Activate,
    /// Tell the application that it is a standby.
    StandBy,
    /// Wait for the lock to change.
    Watch,
}

/// The lock as one candidate sees it. Its ephemeral owner decides, not its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lock {
    /// It does not exist.
    Free,
    /// Another session owns it.
    Theirs,
    /// This session owns it.
    Mine(Breadcrumb),
}

/// Who was active last without quitting cleanly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breadcrumb {
    /// Nobody.
    Absent,
    /// This candidate.
    Mine,
    /// The candidate with this data.
    Theirs(Vec<u8>),
}

/// What ended a step.
#[derive(Clone, Debug)]
pub enum Event {
    /// The caller wants to take part.
    Join,
    /// The caller wants to leave.
    Quit {
        /// Whether the next active must fence this one.
        need_fence: bool,
    },
    /// The step is complete.
    Done,
    /// [`Step::Look`] is complete.
    Saw(Lock),
    /// The application could not fence or activate.
    Refused,
    /// ZooKeeper failed the step.
    Failed(zk::Error),
    /// The watched lock was deleted or written.
    LockChanged,
    /// The connection broke, and the session may survive.
    Disconnected,
    /// The session is over.
    Expired,
}

/// Something that is done to the end before the next step starts.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Tell the application to stop acting.
    Neutral,
    /// Give up the lock if it is held, and close the session.
    Leave {
        /// Whether this candidate's breadcrumb stays.
        need_fence: bool,
    },
    /// Tell the application why ZooKeeper is unavailable.
    Unavailable(zk::Error),
    /// Tell the application that the election is over for it.
    Fatal(zk::Error),
}

/// The answer to an event.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What comes first, in order.
    pub effects: Vec<Effect>,
    /// What comes then.
    pub step: Step,
}

/// What the application was last told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Neutral,
    Standby,
    /// Fencing, activating or active.
    Winner,
}

/// One candidate's state.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    step: Step,
    role: Role,
}

impl Machine {
    /// Advances by one event.
    pub fn on(&mut self, event: Event) -> Plan {
        // Only a clean quit removes the breadcrumb: after a failure the application may be half active.
        const ABANDON: Effect = Effect::Leave { need_fence: true };
        use Step::*;
        match (&self.step, event) {
            (Idle, Event::Join) => self.go(Connect),
            (Idle, _) | (_, Event::Join) => self.go(self.step.clone()),
            (_, Event::Quit { need_fence }) => self.stop([Effect::Leave { need_fence }], Idle),
            (_, Event::Failed(error)) if is_fatal(&error) => self.stop([ABANDON, Effect::Fatal(error)], Idle),
            (_, Event::Failed(error)) => self.stop([ABANDON, Effect::Unavailable(error)], BackOff),
            (_, Event::Refused) => self.stop([ABANDON], Pause),
            (_, Event::Expired) => self.stop([ABANDON], Connect),
            (_, Event::Disconnected) => self.stop([], Reconnect),
            (_, Event::LockChanged) if self.role == Role::Standby => self.go(Grab),
            (_, Event::LockChanged) => self.stop([], Look),

            (_, Event::Saw(Lock::Free)) => self.go(EnsureParent),
            (_, Event::Saw(Lock::Theirs)) if self.role == Role::Standby => self.go(Watch),
            (_, Event::Saw(Lock::Theirs)) => self.go(StandBy),
            (_, Event::Saw(Lock::Mine(Breadcrumb::Theirs(old)))) => self.go(Fence(old)),
            (_, Event::Saw(Lock::Mine(Breadcrumb::Absent))) | (Fence(_), Event::Done) => self.go(Sign),
            (_, Event::Saw(Lock::Mine(Breadcrumb::Mine))) | (Sign, Event::Done) => self.go(Activate),

            (BackOff | Pause, Event::Done) => self.go(Connect),
            (Connect | Reconnect | Grab | Look, Event::Done) => self.go(Look),
            (EnsureParent, Event::Done) => self.go(Grab),
            (Activate | StandBy | Watch, Event::Done) => self.go(Watch),
        }
    }

    fn go(&mut self, step: Step) -> Plan {
        match step {
            Step::Fence(_) | Step::Activate => self.role = Role::Winner,
            Step::StandBy => self.role = Role::Standby,
            _ => {}
        }
        self.step = step.clone();
        Plan { effects: Vec::new(), step }
    }

    /// Ends the application's role before anything else happens.
    fn stop(&mut self, effects: impl IntoIterator<Item = Effect>, step: Step) -> Plan {
        let neutral = (std::mem::take(&mut self.role) != Role::Neutral).then_some(Effect::Neutral);
        Plan { effects: neutral.into_iter().chain(effects).collect(), ..self.go(step) }
    }
}

fn is_fatal(error: &zk::Error) -> bool {
    matches!(error, zk::Error::Unauthenticated | zk::Error::Denied { .. } | zk::Error::Invalid { .. })
}
