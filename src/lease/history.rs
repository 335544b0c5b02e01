//! The past holders of ids: one line of JSON for each, the oldest first.

use serde::{Deserialize, Serialize};

use super::holder::Holder;
use super::records::PodEnd;
use crate::clock::Millis;

/// How many znodes a pool's history has at most. In a wider pool, ids share them.
pub(super) const HISTORY_NODES: u32 = 4096;
/// The most that one of them holds.
pub const HISTORY_NODE_BYTES: usize = 4096;

/// One holder's time with one id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenure {
    /// The machine id.
    pub id: u32,
    /// Since when the id was the holder's. Release 0.1.0 did not record that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Millis>,
    /// The last moment at which the holder could have used it; unset while it still may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Millis>,
    /// Who it was.
    #[serde(flatten)]
    pub user: User,
}

/// A holder, as far as people need to know it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum User {
    Pod {
        cluster: String,
        namespace: String,
        pod: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        container: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    Process {
        host: String,
        command: String,
    },
    /// A lease without a holder record. These are never stored.
    Instance {
        name: String,
    },
    /// A kind of holder that a later release has added.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Tenure {
    /// What a lease shows of its holder's time so far.
    pub fn of(holder: &Holder) -> Self {
        let id = holder.id;
        if let Some((record, process)) = holder.process() {
            let user = User::Process { host: process.host.name.clone(), command: process.name() };
            return Self { id, from: record.since, until: None, user };
        }
        let Some(record) = holder.record() else {
            return Self {
                id,
                user: User::Instance { name: holder.instance.to_string() },
                ..Self::default()
            };
        };
        let user = User::Pod {
            cluster: record.cluster.clone(),
            namespace: record.namespace.clone(),
            pod: record.pod.clone(),
            container: record
                .containers
                .iter()
                .rfind(|(_, first)| *first <= id)
                .map(|(name, _)| name.clone()),
            node: record.node.clone(),
        };
        let until = match record.end {
            // A pod that never ran has stopped at 0.
            Some(PodEnd::Stopped { at }) => Some(at.max(record.since.unwrap_or(0))),
            _ => None,
        };
        Self { id, from: record.since, until, user }
    }

    /// The tenures in a history znode, without the lines that cannot be read.
    pub fn parse_all(data: &[u8]) -> impl Iterator<Item = Self> {
        data.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    }

    /// Adds this tenure to the content of a history znode, and drops the oldest lines that do not fit.
    pub fn append_to(&self, data: &mut Vec<u8>) {
        if data.last().is_some_and(|byte| *byte != b'\n') {
            data.push(b'\n');
        }
        data.extend(serde_json::to_vec(self).expect("a tenure has string keys only"));
        data.push(b'\n');
        let mut excess = 0;
        for line in data.split_inclusive(|byte| *byte == b'\n') {
            if data.len() - excess <= HISTORY_NODE_BYTES {
                break;
            }
            excess += line.len();
        }
        data.drain(..excess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These lines are in users' ZooKeepers. Add to them; never change them.
    #[test]
    fn stored_lines_open_whole() {
        let stored = concat!(
            r#"{"id":7,"from":1,"until":2,"kind":"pod","cluster":"c","namespace":"shop","pod":"web","container":"app","node":"n"}"#,
            "\n",
            r#"{"id":7,"until":4,"kind":"process","host":"vm","command":"java[12]"}"#,
            "\n",
        );
        let mut written = Vec::new();
        Tenure::parse_all(stored.as_bytes()).for_each(|tenure| tenure.append_to(&mut written));
        assert_eq!(String::from_utf8(written).unwrap(), stored);
    }

    #[test]
    fn a_znode_keeps_the_newest_lines_that_fit() {
        let mut data = b"not a tenure".to_vec();
        for until in 0..1000 {
            Tenure { until: Some(until), ..Tenure::default() }.append_to(&mut data);
            assert!(data.len() <= HISTORY_NODE_BYTES);
            assert_eq!(Tenure::parse_all(&data).last().unwrap().until, Some(until));
        }
        assert!(data.len() > HISTORY_NODE_BYTES - 100 && data.starts_with(b"{"));
    }
}
