//! Finding programs through `scripts/tools`, and running them to their end.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// The top of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A command for `program`, with the programs of `groups` on its PATH. `scripts/tools` lists the groups.
pub fn tool(groups: &[&str], program: impl AsRef<std::ffi::OsStr>) -> Command {
    static PATHS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut paths = PATHS.lock().unwrap_or_else(PoisonError::into_inner);
    let path = paths.entry(groups.join(" ")).or_insert_with(|| {
        Output::of(Command::new(repository().join("scripts/tools")).args(groups), "").ok().trim().to_owned()
    });
    let mut command = Command::new(program);
    command.env("PATH", path);
    command
}

/// A command for the script `scripts/{name}`, with the programs of `groups` on its PATH.
pub fn script(groups: &[&str], name: &str) -> Command {
    tool(groups, repository().join("scripts").join(name))
}

/// Runs `command` to its end with `input` on its standard input, without blocking the runtime.
pub async fn run(mut command: Command, input: &str) -> Output {
    let input = input.to_owned();
    tokio::task::spawn_blocking(move || Output::of(&mut command, &input)).await.unwrap()
}

/// What a program left behind.
#[derive(Debug)]
pub struct Output {
    /// The program and its arguments.
    pub command: String,
    /// The exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Runs `command` to its end, blocking the thread.
    pub fn of(command: &mut Command, input: &str) -> Self {
        let arguments: Vec<_> = command.get_args().collect();
        let line = format!("{:?} {arguments:?}", command.get_program());
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        let output =
            command.stdin(Stdio::from(stdin)).output().unwrap_or_else(|error| panic!("{line}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command: line,
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Whether it exited with 0.
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded(), "{} failed:\n{}{}", self.command, self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a program that must have failed.
    #[track_caller]
    pub fn refused(self) -> String {
        assert!(!self.succeeded(), "{} should have failed:\n{}", self.command, self.stdout);
        self.stderr
    }
}
