//! The arguments of `exec`, and of the two processes that it starts on the way to its command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::backend::KubeFlags;
use super::{explain, object_name};
use crate::api::names::MAX_COUNT;
use crate::exec::{self, Job, guard};
use crate::zk;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run a command with a machine id, outside Kubernetes
    #[command(after_help = "Examples:
  machineid exec orders --zookeeper zk-0:2181 -- java -jar app.jar
  machineid exec orders --expire --count 4 -- gunicorn app:app

Exits as the command does; with 124 after --timeout, and with 125 if it fails or stops the command.")]
    Exec(Box<ExecArgs>),

    #[command(name = guard::WATCH, hide = true)]
    Guard {
        pipe: PathBuf,
        #[arg(last = true)]
        command: Vec<OsString>,
    },

    #[command(name = guard::BECOME_COMMAND, hide = true)]
    Become {
        #[arg(value_parser = clap::value_parser!(i32).range(1..))]
        guard: i32,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct ExecArgs {
    /// The pool's name
    #[arg(value_parser = object_name)]
    pool: String,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// How many ids to lease
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_COUNT)))]
    count: u32,
    /// End the command when the lease cannot be renewed, so that the id comes back if this machine vanishes
    #[arg(long)]
    expire: bool,
    /// How long to wait for ids, such as 30s; without it, there is no limit
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<Duration>,
    /// The pool's cosidNamespace, where its name alone does not tell
    #[arg(long, value_name = "NAME")]
    cosid_namespace: Option<String>,
    #[command(flatten)]
    zookeeper: zk::Settings,
}

impl Command {
    /// Runs the command. The process must not have started a thread yet.
    pub fn run(self, kube: &KubeFlags) -> ExitCode {
        let result = match self {
            Self::Exec(args) => args.run(kube),
            Self::Guard { pipe, command } => guard::watch(&pipe, &command),
            Self::Become { guard, command } => guard::become_command(guard, &command),
        };
        result.unwrap_or_else(|error| {
            eprintln!("machineid: {}", explain(&error));
            exec::FAILED.into()
        })
    }
}

impl ExecArgs {
    fn run(self, kube: &KubeFlags) -> Result<ExitCode> {
        let Self { pool, command, count, expire, timeout, cosid_namespace, zookeeper } = self;
        ensure!(*kube == KubeFlags::default(), "exec takes no --kubeconfig, --context or -n");
        ensure!(zookeeper.zookeeper.is_some(), "exec needs --zookeeper or MACHINEID_ZOOKEEPER");
        let connector = zookeeper.connector(zk::Metrics::default())?;
        exec::run(&Job { pool, cosid_namespace, count, expire, timeout, command }, connector)
    }
}

/// A bare number is in seconds, as for `flock` and `timeout`.
fn timeout(text: &str) -> Result<Duration, humantime::DurationError> {
    let text = text.trim().to_lowercase();
    humantime::parse_duration(&if text.parse::<f64>().is_ok() { text + "s" } else { text })
}
