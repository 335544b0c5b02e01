//! A command under `machineid exec` that leaves a daemon behind, as badly behaved ones do.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Process, binary};

/// The daemon has a session and an environment of its own, and its parent is gone.
const SCRIPT: &str = r#"daemon=$(setsid env -i sleep 200 >/dev/null 2>&1 & echo $!)
echo "started $MACHINE_ID $PPID $$ $daemon"
exec sleep 200"#;

/// `machineid exec` with the arguments in `line`, for a shell script. It has no kubeconfig.
pub fn exec(zookeeper: &str, line: &str, script: &str) -> Command {
    let mut command = Command::new(binary());
    command.arg("exec").args(line.split_whitespace()).args(["--", "sh", "-c", script]);
    command.env("KUBECONFIG", "/nonexistent").env("MACHINEID_ZOOKEEPER", zookeeper);
    command
}

pub struct Program {
    pub exec: Process,
    pub id: u32,
    pub guard: Pid,
    pub command: Pid,
    pub daemon: Pid,
}

impl Program {
    pub fn spawn(zookeeper: &str, line: &str) -> Process {
        Process::spawn("exec", exec(zookeeper, line, SCRIPT))
    }

    pub async fn start(zookeeper: &str, line: &str) -> Self {
        Self::started(Self::spawn(zookeeper, line)).await
    }

    pub async fn started(exec: Process) -> Self {
        let line =
            async || exec.log().lines().find_map(|line| Some(line.strip_prefix("started ")?.to_owned()));
        let line = exec.until("the command to start", line).await;
        let numbers: Vec<i32> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let pid = |index: usize| Pid::from_raw(numbers[index]).unwrap();
        Self { exec, id: numbers[0].cast_unsigned(), guard: pid(1), command: pid(2), daemon: pid(3) }
    }

    pub fn is_gone(&self) -> bool {
        !is_running(self.command) && !is_running(self.daemon)
    }
}

pub fn is_running(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

pub async fn until_said(process: &Process, text: &str) {
    process.until(&format!("it to say {text:?}"), async || process.log().contains(text)).await;
}
