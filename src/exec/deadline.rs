//! When a command under `--expire` has to stop.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};

/// Timers stand still in a suspend, so the clocks are read this often.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A moment on two clocks. The wall clock can be set back, and the other may miss a virtual machine's pause.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment {
    wall: Millis,
    since_boot: Millis,
}

impl Moment {
    pub fn now() -> Self {
        let uptime = clock_gettime(ClockId::Boottime);
        Self { wall: clock::now(), since_boot: uptime.tv_sec * 1000 + uptime.tv_nsec as Millis / 1_000_000 }
    }

    /// When the kernel started, by the wall clock.
    pub fn boot(self) -> Millis {
        self.wall - self.since_boot
    }

    /// Whether either clock has reached it.
    pub fn has_passed(self) -> bool {
        let now = Self::now();
        now.wall >= self.wall || now.since_boot >= self.since_boot
    }

    fn plus(self, span: Millis) -> Self {
        Self { wall: self.wall + span, since_boot: self.since_boot + span }
    }
}

/// When the command gets SIGTERM, and when it is killed with its descendants.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Deadline {
    pub terminate: Moment,
    pub kill: Moment,
}

impl Deadline {
    /// Both come early enough for the command to be gone `expire_after` past a renewal that began at `renewal`.
    pub fn after(renewal: Moment, expire_after: Millis) -> Self {
        Self { terminate: renewal.plus(expire_after / 10 * 8), kill: renewal.plus(expire_after / 10 * 9) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_clock_ends_the_wait() {
        let (past, future) = (Moment::now(), Moment::now().plus(3_600_000));
        assert!(!future.has_passed());
        assert!(Moment { wall: past.wall, ..future }.has_passed());
        assert!(Moment { since_boot: past.since_boot, ..future }.has_passed());
    }
}
