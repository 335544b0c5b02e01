//! The admin commands: their arguments, and the dialogue before a release.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::de::DeserializeOwned;

use super::backend::{Backend, KubeFlags};
use super::object_name;
use super::output::{Format, Report, print};
use super::who::WhoArgs;
use crate::admin::release::{Plan, Target};
use crate::admin::{AdminRequest, Remote, audit, election, leases, status, who};
use crate::zk;

/// The exit code of a command that worked, and found something wrong.
const TROUBLE: u8 = 3;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the active replica and its standbys, ZooKeeper's health, and the pools
    #[command(after_help = "Examples:
  machineid status
  machineid status --context production -o wide

Exits with 3 if no replica is active or a pool is not Ready.")]
    Status(Common),

    /// List the ids of a pool, with their holders
    #[command(after_help = "Examples:
  machineid leases orders
  machineid leases orders --all -o json")]
    Leases {
        /// The pool's name
        #[arg(value_parser = object_name)]
        pool: String,
        /// List the released ids too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        common: Common,
    },

    /// Name the holders of an id, or the maker of a generated key
    #[command(after_help = "Examples:
  machineid who orders 17
  machineid who orders 17 --at '2h ago'
  machineid who orders --key 929189315549646849 --layout cosid")]
    Who {
        #[command(flatten)]
        question: WhoArgs,
        #[command(flatten)]
        common: Common,
    },

    /// Audit ZooKeeper against the pods: duplicates, lost ids, malformed znodes
    #[command(after_help = "Examples:
  machineid check
  machineid check orders -o yaml

Exits with 3 on a finding.")]
    Check {
        /// The pool's name; without it, all are checked
        #[arg(value_parser = object_name)]
        pool: Option<String>,
        #[command(flatten)]
        common: Common,
    },

    /// Free a quarantined id, those of a lost node, or the ids of a retired cluster
    #[command(after_help = "Examples:
  machineid release orders 17
  machineid release orders --node worker-3
  machineid release orders --cluster 6f1c9d1e-53b7-4c0e-9d55-0c1f0a7b2e44 --dry-run

Make sure that the holder has stopped: if it still runs, duplicates follow.")]
    Release {
        #[command(flatten)]
        release: ReleaseArgs,
        #[command(flatten)]
        common: Common,
    },

    /// Make the active replica step down, and wait until a standby has taken over
    #[command(after_help = "Examples:
  machineid failover")]
    Failover(Common),

    /// Repair the election
    #[command(subcommand)]
    Election(Election),

    /// Answer a request that a workstation sends through pods/exec
    #[command(name = Remote::SUBCOMMAND, hide = true)]
    Answer {
        request: String,
        #[command(flatten)]
        zookeeper: zk::Settings,
    },
}

#[derive(Subcommand)]
pub(super) enum Election {
    /// Delete the election's znodes, while no replica is a candidate
    #[command(after_help = "Examples:
  kubectl scale --namespace machineid-system deployment/machineid --replicas 0
  machineid election reset --zookeeper zk-0:2181")]
    Reset(Common),
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct ReleaseArgs {
    /// The pool's name
    #[arg(value_parser = object_name)]
    pool: String,
    /// The id to free
    #[arg(required_unless_present_any = ["node", "cluster"], value_parser = |text: &str| text.trim().parse::<u32>())]
    id: Option<u32>,
    /// Free every quarantined id whose pod was on this node
    #[arg(long, value_name = "NAME", conflicts_with_all = ["id", "cluster"], value_parser = object_name)]
    node: Option<String>,
    /// Free every id of the cluster with this UID, as `leases -o wide` shows it
    #[arg(long, value_name = "UID", conflicts_with = "id", value_parser = object_name)]
    cluster: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only show what would be freed
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct Common {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", ignore_case = true, default_value = "table")]
    output: Format,
    #[command(flatten)]
    kube: KubeFlags,
    #[command(flatten)]
    zookeeper: zk::Settings,
}

impl Common {
    async fn backend(&self, outer: KubeFlags) -> Result<Backend> {
        Backend::open(&self.kube.clone().or(outer), &self.zookeeper).await
    }

    async fn report<T: Report + DeserializeOwned>(
        &self,
        outer: KubeFlags,
        request: AdminRequest,
    ) -> Result<ExitCode> {
        let answer: T = self.backend(outer).await?.ask(&request).await?;
        self.output.print(&answer)?;
        Ok(if answer.shows_trouble() { TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}

impl Command {
    /// Runs the command. `kube` holds the flags that stood before it.
    pub async fn run(self, kube: KubeFlags) -> Result<ExitCode> {
        match self {
            Self::Status(common) => common.report::<status::Status>(kube, AdminRequest::Status).await,
            Self::Leases { pool, all, common } => {
                common.report::<leases::Leases>(kube, AdminRequest::Leases { pool, all }).await
            }
            Self::Who { question, common } => common.report::<who::Holders>(kube, question.request()?).await,
            Self::Check { pool, common } => {
                common.report::<audit::Audit>(kube, AdminRequest::Check { pool }).await
            }
            Self::Failover(common) => common.report::<election::Failover>(kube, AdminRequest::Failover).await,
            Self::Election(Election::Reset(common)) => {
                common.report::<election::Reset>(kube, AdminRequest::ResetElection).await
            }
            Self::Release { release, common } => {
                common.output.print(&release.run(&common.backend(kube).await?).await?)?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Answer { request, zookeeper } => {
                ensure!(zookeeper.zookeeper.is_some(), "the operator's pod does not set MACHINEID_ZOOKEEPER");
                let version = env!("CARGO_PKG_VERSION");
                let request = serde_json::from_str(&request).with_context(|| {
                    format!("the operator does not know this request; use machineid {version}")
                })?;
                let answer: serde_json::Value = Backend::open(&kube, &zookeeper).await?.ask(&request).await?;
                print(&answer.to_string())?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

impl ReleaseArgs {
    async fn run(self, backend: &Backend) -> Result<Plan> {
        let target = self
            .id
            .map(Target::Id)
            .or(self.node.map(Target::Node))
            .or(self.cluster.map(Target::Cluster))
            .context("give an ID, --node or --cluster")?;
        let request =
            |confirmed| AdminRequest::Release { pool: self.pool.clone(), target: target.clone(), confirmed };
        let plan: Plan = backend.ask(&request(None)).await?;
        if self.dry_run {
            return Ok(plan);
        }
        eprint!("{}", plan.text(false));
        if !self.yes {
            ensure!(
                std::io::stdin().is_terminal(),
                "nothing was released: there is no terminal to ask on; pass --yes"
            );
            let question =
                dialoguer::Confirm::new().with_prompt("Release?").default(false).wait_for_newline(true);
            ensure!(tokio::task::block_in_place(|| question.interact())?, "nothing was released");
        }
        backend.ask(&request(Some(plan.token))).await
    }
}
