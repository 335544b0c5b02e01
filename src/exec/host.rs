//! Which host this is, and whether an earlier `exec` on it has left any process behind.
//!
//! `exec` marks itself with a random soft limit on file locks. Linux does not enforce that limit, every
//! descendant inherits it, and anyone can read it. Daemons overwrite their environment and close
//! their files, but leave it alone.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, getpid, getrlimit, setrlimit};

use super::deadline::Moment;
use super::descendants::{Stat, processes};
use crate::clock::Millis;
use crate::lease::{Host, ProcessRecord};
use crate::model::release::HostView;

/// The inode of the PID namespace that is outside every container.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

pub struct ThisHost {
    host: Host,
    pub mark: u64,
}

impl ThisHost {
    /// Marks this process, and finds out where it runs.
    pub fn mark() -> Result<Self> {
        let shown = fs::read_link("/proc/self").context("exec needs /proc; mount it")?;
        ensure!(
            shown.as_os_str() == getpid().to_string().as_str(),
            "/proc is that of another PID namespace; mount this one's"
        );
        let mark = fastrand::u64(1 << 62..1 << 63);
        let limit = Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) };
        setrlimit(Resource::Locks, limit).context("exec needs an unlimited `ulimit -Hx` (LimitLOCKS)")?;

        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let boot =
            fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the boot id")?;
        let pid_namespace = fs::metadata("/proc/self/ns/pid").context("cannot read the PID namespace")?.ino();
        let machine = machine(&name).filter(|_| pid_namespace == FIRST_PID_NAMESPACE);
        Ok(Self { host: Host { name, machine, boot: boot.trim().into(), pid_namespace }, mark })
    }
}

/// Copies of one image often share their machine id, so the name and the network cards count too.
fn machine(name: &str) -> Option<String> {
    let id = fs::read_to_string("/etc/machine-id").ok().filter(|id| id.trim().len() == 32)?;
    let interfaces = fs::read_dir("/sys/class/net").into_iter().flatten().flatten().map(|entry| entry.path());
    let cards = interfaces.filter(|path| path.join("device").exists());
    let mut addresses: Vec<String> =
        cards.filter_map(|path| fs::read_to_string(path.join("address")).ok()).collect();
    addresses.sort();
    // The machine id is confidential.
    let hash = digest(&SHA256, format!("machineid {id} {name} {}", addresses.concat()).as_bytes());
    Some(hash.as_ref().iter().take(16).map(|byte| format!("{byte:02x}")).collect())
}

/// Whether a live process carries `mark`, or `None` if that cannot be seen.
fn carries(pid: Pid, mark: u64) -> Option<bool> {
    let limits = match fs::read_to_string(format!("/proc/{pid}/limits")) {
        Ok(limits) => limits,
        Err(error) if error.kind() == ErrorKind::NotFound => return Some(false),
        Err(error) => return (Errno::from_io_error(&error) == Some(Errno::SRCH)).then_some(false),
    };
    let soft = limits.lines().find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().next());
    Some(soft == Some(&mark.to_string()) && Stat::of(pid).is_some_and(|stat| !stat.is_dead))
}

impl HostView for ThisHost {
    fn host(&self) -> &Host {
        &self.host
    }

    fn booted_at(&self) -> Millis {
        Moment::now().boot()
    }

    fn has_ended(&self, process: &ProcessRecord) -> bool {
        let lacks_mark = |pid: Pid| carries(pid, process.mark) == Some(false);
        let finds_none = || processes().is_ok_and(|all| all.into_iter().all(lacks_mark));
        let hides_processes = || {
            fs::read_to_string("/proc/self/mounts").map_or(true, |mounts| {
                mounts.lines().any(|mount| mount.contains(" /proc ") && mount.contains("hidepid="))
            })
        };
        Pid::from_raw(process.pid.cast_signed().max(0)).is_some_and(lacks_mark)
            && carries(getpid(), self.mark) == Some(true)
            && !hides_processes()
            // One pass can miss a process that forks and exits meanwhile.
            && finds_none()
            && finds_none()
    }
}
