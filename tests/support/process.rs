//! Child processes and scratch folders that cannot outlive the test process.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::wait::{Outcome, eventually};

/// Lines of a log that a failing test prints.
const TAIL: usize = 40;

/// Cleans up after statics, aborts and Ctrl-C, where no destructor runs. Its two processes wait for
/// their standard input to close, which it does when the test process ends.
struct Janitor {
    folder: PathBuf,
    group_leader: Child,
    _sweeper: Child,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    let folder = TempDir::with_prefix("machineid-test-").unwrap().keep();
    let group_leader = on_exit(Command::new("sh").args(["-c", "read -r _"]));
    let sweep = r#"read -r _; kill -9 "-$1"; sleep 1; rm -rf "$2""#;
    let _sweeper =
        on_exit(Command::new("sh").args(["-c", sweep, "sh", &group_leader.id().to_string()]).arg(&folder));
    Janitor { folder, group_leader, _sweeper }
});

/// Starts a command whose standard input closes when the returned child is dropped or this process ends.
pub(super) fn on_exit(command: &mut Command) -> Child {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().unwrap()
}

/// A new empty folder.
pub fn scratch() -> TempDir {
    TempDir::with_prefix_in("", &JANITOR.folder).unwrap()
}

/// Prints the end of a failed test's log, and keeps the whole under `target/tmp/logs`.
pub(super) fn show_log(name: &str, log: &Path) {
    let text = String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("logs");
    let kept = folder.join(format!("{name}-{:08x}.log", fastrand::u32(..)));
    let _ = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&kept, &text));
    let lines: Vec<_> = text.lines().collect();
    eprintln!("--- {name} ({})\n{}", kept.display(), lines[lines.len().saturating_sub(TAIL)..].join("\n"));
}

/// A running program. It is killed on drop, and its log is shown if the test is failing.
pub struct Process {
    name: String,
    log: NamedTempFile,
    state: Mutex<(Command, Child)>,
}

impl Process {
    /// Starts `command`, with both its outputs going to the log.
    pub fn spawn(name: &str, mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile_in(&JANITOR.folder).unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.process_group(JANITOR.group_leader.id().cast_signed());
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name: name.to_owned(), log, state: Mutex::new((command, child)) }
    }

    fn state(&self) -> MutexGuard<'_, (Command, Child)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.state().1.id()
    }

    /// All that it has written, over all restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Sends `signal`, unless the process has ended.
    pub fn signal(&self, signal: Signal) {
        let child = &mut self.state().1;
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(child), signal).unwrap();
        }
    }

    /// Stops it in its tracks, with its connections open.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Lets it go on after [`Self::freeze`].
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills it and waits until it is gone.
    pub fn kill(&self) {
        let child = &mut self.state().1;
        let _ = child.kill().and_then(|()| child.wait());
    }

    /// Kills it if it runs, and starts the same command again.
    pub fn respawn(&self) {
        self.kill();
        let (command, child) = &mut *self.state();
        *child = command.spawn().unwrap();
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.state().1.try_wait().unwrap()
    }

    /// Waits until it ends by itself.
    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.status()).await
    }

    /// Like [`eventually`], but fails at once if the process ends.
    pub async fn until<O: Outcome>(&self, what: &str, mut poll: impl AsyncFnMut() -> O) -> O::Value {
        eventually(&format!("{}: {what}", self.name), async || {
            let status = self.status();
            let answer = poll().await.settle();
            if let (Some(status), Err(_)) = (status, &answer) {
                panic!("{} ended ({status}) while the test waited for: {what}\n{}", self.name, self.log());
            }
            answer
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            show_log(&self.name, self.log.path());
        }
    }
}
