//! The visits of `exec` to ZooKeeper. Each has a session of its own, so that none has to outlast an outage.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::host::ThisHost;
use super::{Job, PATIENCE, RETRY_AFTER, say};
use crate::lease::{ClusterRecord, Dir, Layout, ProcessRecord};
use crate::model::process::{Holding, Wait};
use crate::model::release::HostView;
use crate::store::{self, Applicant, Renewal, Store, server_time};
use crate::text::{joined, some_of};
use crate::zk::{self, Connector, Session};

/// A holder record keeps this many characters of the end of a program's path.
const LONGEST_COMMAND: usize = 100;

/// Why there are no ids.
pub enum Obstacle {
    /// Waiting may help.
    Passing(String),
    /// It will not.
    Lasting(anyhow::Error),
}

impl From<zk::Error> for Obstacle {
    fn from(error: zk::Error) -> Self {
        match error {
            zk::Error::Denied { .. } | zk::Error::Invalid { .. } | zk::Error::Unauthenticated => {
                Self::Lasting(error.into())
            }
            _ => Self::Passing(error.to_string()),
        }
    }
}

impl From<store::Error> for Obstacle {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::ZooKeeper(error) => error.into(),
            store::Error::BadName(_) => Self::Lasting(error.into()),
            _ => Self::Passing(error.to_string()),
        }
    }
}

pub struct Pool<'a> {
    job: &'a Job,
    connector: Connector,
    host: ThisHost,
    applicant: Applicant,
    /// Empty until the pool has been found.
    namespace: String,
    /// Whether a claim may have been written, and is to be given back.
    may_hold_ids: bool,
    holding: Option<Holding>,
}

impl<'a> Pool<'a> {
    pub fn new(job: &'a Job, connector: Connector, host: ThisHost) -> Self {
        let program = job.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        let process = ProcessRecord {
            host: host.host().clone(),
            command: program.chars().skip(program.chars().count().saturating_sub(LONGEST_COMMAND)).collect(),
            pid: std::process::id(),
            mark: host.mark,
            expire_after: None,
        };
        let applicant = Applicant { process, count: job.count, expires: job.expire, attempt: 0 };
        Self { job, connector, host, applicant, namespace: String::new(), may_hold_ids: false, holding: None }
    }

    /// Tries once to take the ids.
    pub async fn acquire(&mut self) -> Result<Holding, Obstacle> {
        let session = self.connector.connect().await?;
        if self.namespace.is_empty() {
            self.namespace = find_namespace(&session, self.job).await?;
        }
        self.applicant.attempt += 1;
        self.may_hold_ids = true;
        let mut store = Store::new(session, &self.namespace)?;
        match store.acquire(&self.applicant, &self.host, server_time()).await? {
            Ok(holding) => Ok(self.holding.insert(holding).clone()),
            Err(wait @ Wait::TooSmall { .. }) => {
                Err(Obstacle::Lasting(anyhow!("pool {}: {wait}", self.job.pool)))
            }
            Err(wait) => Err(Obstacle::Passing(wait.to_string())),
        }
    }

    /// Tries once to renew the leases.
    pub async fn maintain(&self, holding: &Holding) -> Result<Renewal> {
        let mut store = Store::new(self.connector.connect().await?, &self.namespace)?;
        Ok(store.maintain(holding, &self.host, server_time()).await?)
    }

    /// Forgets leases that may have expired. Their ids may be another's by now.
    pub fn leave_to_expire(&mut self) {
        self.may_hold_ids = false;
    }

    /// Frees whatever ids this process has. Nothing may be using them.
    pub async fn give_back(&self) {
        if !self.may_hold_ids {
            return;
        }
        let attempt = async |session: &Session| {
            let mut store = Store::new(session.clone(), &self.namespace)?;
            store.give_back(self.host.mark, self.holding.as_ref(), server_time()).await
        };
        let mut cause = "no answer from ZooKeeper".to_owned();
        let attempts = async {
            loop {
                match self.connector.visit(attempt).await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(error) => cause = error.to_string(),
                }
                sleep(RETRY_AFTER / 4).await;
            }
        };
        if timeout(PATIENCE, attempts).await.is_err()
            && let Some(holding) = &self.holding
        {
            let (ids, pool) = (joined(holding.ids(), ","), &self.job.pool);
            say(format_args!("id {ids} may still be leased, see `machineid leases {pool}`: {cause}"));
        }
    }
}

/// The namespace in which an operator has published the job's pool.
async fn find_namespace(session: &Session, job: &Job) -> Result<String, Obstacle> {
    session.sync("/").await?;
    let namespaces = match &job.cosid_namespace {
        Some(namespace) => vec![namespace.clone()],
        None => session.children(&["/cosid"]).await?.concat(),
    };
    let published = join_all(namespaces.iter().map(|namespace| pools_in(session, namespace))).await;
    let mut by_name: BTreeMap<String, BTreeSet<&String>> = BTreeMap::new();
    let mut denied = None;
    for (namespace, names) in namespaces.iter().zip(published) {
        match names {
            Ok(names) => {
                names.into_iter().for_each(|name| _ = by_name.entry(name).or_default().insert(namespace))
            }
            // It may be another tenant's.
            Err(error @ zk::Error::Denied { .. }) => denied = Some(error),
            Err(error) => return Err(error.into()),
        }
    }
    let pool = &job.pool;
    let found = Vec::from_iter(by_name.remove(pool).unwrap_or_default());
    let others = some_of(&Vec::from_iter(by_name.keys()));
    Err(Obstacle::Lasting(match (found.as_slice(), denied) {
        ([namespace], _) => return Ok((*namespace).clone()),
        ([], Some(error)) => anyhow!("there is no pool {pool:?} among those that can be read: {error}"),
        ([], None) if others.is_empty() => anyhow!(
            "there is no pool {pool:?} in this ZooKeeper, nor any other; use the operator's connect string with \
             its chroot, and an operator newer than 0.1.0"
        ),
        ([], None) => anyhow!("there is no pool {pool:?}; the pools are: {others}"),
        _ => anyhow!(
            "several clusters have a pool {pool:?}; pass --cosid-namespace with one of: {}",
            some_of(&found)
        ),
    }))
}

/// The names that the clusters have for the pool in `namespace`.
async fn pools_in(session: &Session, namespace: &str) -> Result<Vec<String>, zk::Error> {
    let Ok(layout) = Layout::new(namespace) else { return Ok(Vec::new()) };
    let clusters = session.children(&[layout.dir(Dir::Clusters)]).await?.concat();
    let paths: Vec<String> = clusters.into_iter().map(|name| layout.path(&Dir::Clusters.key(name))).collect();
    let nodes = session.get_all(&paths).await?.into_iter().flatten();
    let records = nodes.filter_map(|node| serde_json::from_slice::<ClusterRecord>(&node.data).ok());
    Ok(records.filter_map(|record| Some(record.pool?.name)).collect())
}
