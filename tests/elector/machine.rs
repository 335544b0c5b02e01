//! Properties of the state machine, over seeded walks through everything that can end a step.

use fastrand::Rng;
use machineid::elector::machine::{Breadcrumb, Effect, Event, Lock, Machine, Plan, Step};
use machineid::zk;

const WALKS: u64 = 500;
const LENGTH: usize = 200;

/// A machine, and what a driver that obeyed it would know.
#[derive(Default)]
struct Walk {
    machine: Machine,
    step: Step,
    connected: bool,
    /// The breadcrumb that was seen with the lock, while nothing has cast doubt on owning that.
    owned: Option<Breadcrumb>,
    fenced: bool,
    acting: bool,
}

impl Walk {
    /// Feeds one event, and checks the plan against what is known.
    fn advance(&mut self, event: Event) -> Plan {
        match (&self.step, &event) {
            (_, Event::Join) => {}
            (Step::Connect, Event::Done) => self.connected = true,
            (Step::Fence(_), Event::Done) => self.fenced = true,
            (Step::Sign, Event::Done) => self.owned = Some(Breadcrumb::Mine),
            (_, Event::Done) => {}
            (_, Event::Saw(Lock::Mine(breadcrumb))) => {
                (self.owned, self.fenced) = (Some(breadcrumb.clone()), false)
            }
            _ => self.owned = None,
        }
        let clean_quit = matches!(event, Event::Quit { need_fence: false });
        let plan = self.machine.on(event);
        for effect in &plan.effects {
            match effect {
                Effect::Neutral => self.acting = false,
                Effect::Leave { need_fence } => {
                    assert!(!self.acting, "the lock is given up while the application acts");
                    assert_eq!(!need_fence, clean_quit, "only a clean quit removes the breadcrumb");
                    self.connected = false;
                }
                Effect::Fatal(_) => assert_eq!(plan.step, Step::Idle),
                Effect::Unavailable(_) => assert_eq!(plan.step, Step::BackOff),
            }
        }
        self.step = plan.step.clone();
        match &self.step {
            Step::Fence(old) => assert_eq!(self.owned, Some(Breadcrumb::Theirs(old.clone()))),
            Step::Sign => {
                assert!(self.owned == Some(Breadcrumb::Absent) || (self.owned.is_some() && self.fenced))
            }
            Step::Activate => assert_eq!(self.owned, Some(Breadcrumb::Mine)),
            _ => {}
        }
        self.acting |= matches!(self.step, Step::Fence(_) | Step::Activate);
        assert!(!self.acting || self.owned.is_some(), "the application acts without the lock");
        assert_eq!(
            self.connected,
            has_session(&self.step),
            "a session leaks or is missing in {:?}",
            self.step
        );
        plan
    }

    /// A walk of `seed`, with `check` called after each event.
    fn random(seed: u64, mut check: impl FnMut(&Step, &Event, &Plan)) -> Self {
        let (mut walk, mut random) = (Self::default(), Rng::with_seed(seed));
        for _ in 0..LENGTH {
            let (usual, faults) = endings(&walk.step);
            let choices = if random.u8(..5) == 0 { faults } else { usual };
            let event = random.choice(choices).unwrap();
            let before = walk.step.clone();
            check(&before, &event, &walk.advance(event.clone()));
        }
        walk
    }
}

fn has_session(step: &Step) -> bool {
    !matches!(step, Step::Idle | Step::Connect | Step::BackOff | Step::Pause)
}

/// The usual ends of a step, and the others that it can have.
fn endings(step: &Step) -> (Vec<Event>, Vec<Event>) {
    let usual = match step {
        Step::Idle => vec![Event::Join],
        Step::Watch => vec![Event::LockChanged],
        Step::Look => [Breadcrumb::Absent, Breadcrumb::Mine, Breadcrumb::Theirs(b"old".into())]
            .map(Lock::Mine)
            .into_iter()
            .chain([Lock::Free, Lock::Theirs])
            .map(Event::Saw)
            .collect(),
        _ => vec![Event::Done],
    };
    let mut faults = vec![Event::Join, Event::Quit { need_fence: true }, Event::Quit { need_fence: false }];
    if has_session(step) || *step == Step::Connect {
        faults.extend(
            [zk::Error::Unauthenticated, zk::Error::Unreachable { cause: "down".into() }].map(Event::Failed),
        );
    }
    if has_session(step) {
        faults.extend([Event::Disconnected, Event::Expired]);
    }
    if matches!(step, Step::Fence(_) | Step::Sign | Step::Activate) {
        faults.push(Event::LockChanged);
    }
    if matches!(step, Step::Fence(_) | Step::Activate) {
        faults.push(Event::Refused);
    }
    (usual, faults)
}

#[test]
fn the_application_acts_only_with_the_lock_and_after_fencing() {
    let (mut fences, mut activations) = (0, 0);
    for seed in 0..WALKS {
        Walk::random(seed, |_, _, plan| {
            fences += u64::from(matches!(plan.step, Step::Fence(_)));
            activations += u64::from(plan.step == Step::Activate);
        });
    }
    assert!(fences > WALKS && activations > WALKS, "the walks do not reach what they should check");
}

#[test]
fn only_joining_enters_and_only_quitting_or_bad_credentials_leave() {
    for seed in 0..WALKS {
        Walk::random(seed, |before, event, plan| {
            let out = match event {
                Event::Join => false,
                Event::Quit { .. } | Event::Failed(zk::Error::Unauthenticated) => true,
                _ => *before == Step::Idle,
            };
            assert_eq!(plan.step == Step::Idle, out, "seed {seed}: {before:?} and {event:?}");
        });
    }
}

#[test]
fn a_lone_candidate_becomes_active_once_the_faults_end() {
    for seed in 0..WALKS {
        let mut walk = Walk::random(seed, |_, _, _| {});
        let mut grabbed = false;
        let activated = (0..12).any(|_| {
            grabbed |= walk.step == Step::Grab;
            let event = match walk.step {
                Step::Look if grabbed => Event::Saw(Lock::Mine(Breadcrumb::Theirs(b"old".into()))),
                Step::Look => Event::Saw(Lock::Free),
                _ => endings(&walk.step).0.remove(0),
            };
            walk.advance(event).step == Step::Activate
        });
        assert!(activated, "seed {seed} is stuck at {:?}", walk.step);
    }
}
