//! The command line: `run`, `exec` and the admin commands.

mod admin;
mod backend;
#[cfg(target_os = "linux")]
mod exec;
mod output;
mod reports;
mod run;
mod who;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use self::backend::KubeFlags;
use crate::api;

/// Kubernetes' limit for the name of an object.
const LONGEST_NAME: usize = 253;

/// Leases Snowflake machine ids to Kubernetes pods from ZooKeeper
#[derive(Parser)]
#[command(name = "machineid", version)]
#[command(after_help = "The admin commands need only a kubeconfig: they run in one of the operator's pods. \
With --zookeeper they talk to ZooKeeper themselves.

Examples:
  machineid status
  machineid --context production leases orders")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    kube: KubeFlags,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),

    #[command(flatten)]
    Admin(Box<admin::Command>),

    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Exec(exec::Command),

    /// Print the CustomResourceDefinition
    #[command(after_help = "Examples:\n  machineid crd | kubectl apply -f -")]
    Crd,

    /// Print completions for a shell
    #[command(after_help = "Examples:\n  source <(machineid completion bash)")]
    Completion {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.exit(),
        Err(error) => {
            eprintln!("{}", one_line(&error.to_string()));
            return ExitCode::from(2);
        }
    };
    // It sets up its signals before there is any thread.
    #[cfg(target_os = "linux")]
    if let Command::Exec(command) = cli.command {
        return command.run(&cli.kube);
    }
    execute(cli).unwrap_or_else(|error| {
        eprintln!("error: {}", explain(&error));
        ExitCode::FAILURE
    })
}

fn parse() -> Result<Cli, clap::Error> {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-machineid");
    let command = Cli::command().bin_name(if is_plugin { "kubectl machineid" } else { "machineid" });
    Cli::from_arg_matches(&command.try_get_matches()?)
}

// A fixed number keeps the memory use the same on a node with many cores.
#[tokio::main(worker_threads = 2)]
async fn execute(Cli { command, kube }: Cli) -> Result<ExitCode> {
    match command {
        Command::Run(args) => {
            ensure!(
                kube == KubeFlags::default(),
                "run takes no --kubeconfig, --context or -n; set KUBECONFIG"
            );
            run::run(*args).await?;
        }
        Command::Admin(command) => return command.run(kube).await,
        #[cfg(target_os = "linux")]
        Command::Exec(_) => unreachable!("main runs it"),
        Command::Crd => output::print(&api::crd_yaml())?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "machineid", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A usage error without the usage text, so that it is one line of a pod's log.
fn one_line(text: &str) -> String {
    let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    output::printable(&lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}

/// An error and its causes in one line. kube's errors repeat their causes, and dump whole responses.
fn explain(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if !parts.iter().any(|part| part.contains(&text)) {
            parts.push(text);
        }
    }
    one_line(&parts.join(": "))
}

/// Reads the name or UID of a Kubernetes object, which may end up in a URL or a znode's path.
fn object_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    if name.len() > LONGEST_NAME || !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) {
        return Err(format!("a name has 1 to {LONGEST_NAME} letters, digits, '-' and '.'"));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_of_all_commands_fit_together() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
