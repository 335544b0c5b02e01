//! The answers of the admin commands, as text for people.

use super::output::{Report, age, printable, table, usage_bar};
use crate::admin::audit::Audit;
use crate::admin::election::{Failover, Reset};
use crate::admin::leases::{Kind, LeaseRow, Leases};
use crate::admin::release::{Plan, Target};
use crate::admin::status::{Pool, Server, Status};
use crate::clock::{self, Millis};

fn line(text: impl AsRef<str>) -> String {
    printable(text.as_ref()) + "\n"
}

impl Report for Status {
    fn text(&self, wide: bool) -> String {
        let nobody = if self.zookeeper.error.is_some() { "unknown" } else { "none" };
        let standbys = Some(self.candidates.standbys.join(", ")).filter(|names| !names.is_empty());
        let serving = self.zookeeper.servers.iter().filter(|server| server.error.is_none()).count();
        let mut text = [
            format!("Cluster:    {}", self.cluster),
            format!("Active:     {}", self.candidates.active.as_deref().unwrap_or(nobody)),
            format!("Standbys:   {}", standbys.as_deref().unwrap_or(nobody)),
            format!(
                "ZooKeeper:  {}, {serving} of {} serving",
                self.zookeeper.connect,
                self.zookeeper.servers.len()
            ),
        ]
        .map(line)
        .concat();
        let servers = self.zookeeper.servers.iter().filter(|server| wide || server.error.is_some());
        let notes = servers.map(server_health).chain(self.zookeeper.error.clone().filter(|_| serving > 0));
        text.extend(notes.map(|note| line(format!("            {note}"))));
        if self.pools.is_empty() {
            return text + "\nThere are no pools.\n";
        }
        let header = [
            "POOL",
            "READY",
            "USAGE",
            "CAPACITY",
            "LEASED",
            "QUARANTINED",
            "EXTERNAL",
            "AVAILABLE",
            "SPARE",
            "WAITING",
            "COSID NAMESPACE",
        ];
        text = text + "\n" + &table(header, if wide { 11 } else { 10 }, self.pools.iter().map(pool_row));
        let troubles: String = self.pools.iter().flat_map(pool_troubles).map(line).collect();
        if troubles.is_empty() { text } else { text + "\n" + &troubles }
    }

    fn shows_trouble(&self) -> bool {
        self.candidates.active.is_none() || !self.pools.iter().all(|pool| pool.status.is_ready())
    }
}

fn server_health(server: &Server) -> String {
    let healthy =
        || format!("{} answers in {:.1} ms", server.address, server.latency_millis.unwrap_or_default());
    server.error.clone().unwrap_or_else(healthy)
}

fn pool_row(pool: &Pool) -> [String; 11] {
    let status = &pool.status;
    [
        pool.name.clone(),
        if status.is_ready() { "True" } else { "False" }.into(),
        usage_bar(status.capacity.saturating_sub(status.available), status.capacity),
        status.capacity.to_string(),
        status.leased.to_string(),
        status.quarantined.to_string(),
        status.external.to_string(),
        status.available.to_string(),
        status.spare.to_string(),
        status.waiting.to_string(),
        pool.cosid_namespace.clone(),
    ]
}

fn pool_troubles(pool: &Pool) -> impl Iterator<Item = String> {
    pool.status
        .troubles()
        .map(|condition| format!("{}: {}: {}", pool.name, condition.reason, condition.message))
}

impl Report for Leases {
    fn text(&self, wide: bool) -> String {
        if self.items.is_empty() {
            return line(format!("No id of pool {} is held.", self.pool));
        }
        entry_table(&self.items, self.read_at, wide)
    }
}

fn entry_table(entries: &[LeaseRow], now: Millis, wide: bool) -> String {
    let header =
        ["ID", "STATE", "KIND", "HOLDER", "NODE", "AGE", "WAITS FOR", "RENEWED", "CLUSTER", "UID", "ZNODE"];
    let row = |entry: &LeaseRow| {
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let kind = entry.kind.map_or("", |kind| match kind {
            Kind::Pod => "pod",
            Kind::OtherCluster => "other-cluster",
            Kind::Process => "exec",
            Kind::CosId => "cosid-client",
            Kind::Spare => "spare",
            Kind::Reserved => "reserved",
        });
        [
            entry.id.to_string(),
            entry.state.clone(),
            kind.into(),
            text(&entry.holder),
            text(&entry.node),
            age(entry.since, now),
            text(&entry.waits_for),
            age(entry.renewed, now),
            text(&entry.cluster),
            text(&entry.uid),
            entry.path.clone(),
        ]
    };
    table(header, if wide { 11 } else { 7 }, entries.iter().map(row))
}

impl Report for Audit {
    fn text(&self, _wide: bool) -> String {
        if self.pools.is_empty() {
            return line("There are no pools.");
        }
        if self.findings.is_empty() {
            return line(format!("No findings in {}.", self.pools.join(", ")));
        }
        let rows = self.findings.iter();
        let rows = rows
            .map(|finding| [finding.pool.clone(), format!("{:?}", finding.problem), finding.message.clone()]);
        table(["POOL", "PROBLEM", "MESSAGE"], 3, rows)
    }

    fn shows_trouble(&self) -> bool {
        !self.findings.is_empty()
    }
}

impl Report for Plan {
    fn text(&self, wide: bool) -> String {
        let what = match &self.target {
            Target::Id(id) => format!("id {id} of pool {}", self.pool),
            Target::Node(node) => {
                format!("the quarantined ids of node {node} in pool {} ({})", self.pool, self.leases.len())
            }
            Target::Cluster(cluster) => {
                format!("cluster {cluster} from pool {}, with its leases ({})", self.pool, self.leases.len())
            }
        };
        if self.released {
            return line(format!("Released {what}."));
        }
        let warning = "Make sure that each holder has stopped: one that still runs will make duplicates.";
        line(format!("This releases {what}:"))
            + "\n"
            + &entry_table(&self.leases, clock::now(), wide)
            + "\n"
            + &line(warning)
    }
}

impl Report for Failover {
    fn text(&self, _wide: bool) -> String {
        line(format!("{} has taken over from {}.", self.to, self.from))
    }
}

impl Report for Reset {
    fn text(&self, _wide: bool) -> String {
        line(if self.deleted {
            format!("Deleted {}.", self.path)
        } else {
            format!("{} does not exist.", self.path)
        })
    }
}
