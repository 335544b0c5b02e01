//! The three things that `machineid exec` does to a pool. Each begins by reading it.

use super::{Connection, Error, Store};
use crate::clock::Millis;
use crate::lease::{Dir, Instance, Lease, ProcessRecord};
use crate::model::allocation;
use crate::model::process::{self, Holding, Lost, Wait};
use crate::model::release::{HostView, Proof, abandoned};
use crate::model::request::{Claim, Request};

/// A process that wants ids.
#[derive(Clone, Debug)]
pub struct Applicant {
    /// Who it is.
    pub process: ProcessRecord,
    /// How many ids it wants.
    pub count: u32,
    /// Whether it stops by itself when it cannot renew.
    pub expires: bool,
    /// The number of this attempt. No two may have the same.
    pub attempt: u32,
}

/// How a renewal ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// Every lease has a new stamp.
    Renewed,
    /// As [`Self::Renewed`], but some lease had been lost.
    Restored,
    /// Others were writing; try again soon.
    Postponed,
    /// The process must stop.
    Lost(Lost),
}

impl<C: Connection> Store<C> {
    /// Takes ids for a process, by the rules that hold for pods.
    pub async fn acquire(
        &mut self,
        applicant: &Applicant,
        view: &impl HostView,
        now: Millis,
    ) -> Result<Result<Holding, Wait>, Error> {
        self.refresh().await?;
        let config = match process::may_claim(&self.ledger, now) {
            Ok(config) => config,
            Err(wait) => return Ok(Err(wait)),
        };
        let mark = applicant.process.mark;
        let expire_after = applicant.expires.then_some(config.expire_after);
        let record = ProcessRecord { expire_after, ..applicant.process.clone() }.holder_record(now);
        let instance = |number| Instance::of_process(mark, applicant.attempt, number);
        let claim = Claim {
            instances: (0..applicant.count).map(instance).collect(),
            max: config.max_id(),
            sources: process::sources(&config, now),
            record: Some(record.clone()),
        };
        let leftovers = [abandoned(&self.ledger, view, now), self.unused(mark, now)];
        self.release(leftovers.into_iter().flatten().collect(), now).await?;
        let Some(leases) = self.claim(claim, now).await? else {
            return Ok(Err(process::shortage(&self.ledger, &config, applicant.count)));
        };
        // No fence ties the claim to the records that allowed it, so they are read again.
        self.unconfirmed.extend(self.ledger.clusters().keys().map(|name| Dir::Clusters.key(name.clone())));
        self.unconfirmed.extend(leases.iter().map(|lease| Dir::Held.key(lease.instance.name().clone())));
        self.read_unconfirmed().await?;
        Ok(Holding::of_leases(leases, record, &self.ledger, now))
    }

    /// Renews a running process's leases, or records them again. It frees its host's abandoned ones too.
    pub async fn maintain(
        &mut self,
        holding: &Holding,
        view: &impl HostView,
        now: Millis,
    ) -> Result<Renewal, Error> {
        self.refresh().await?;
        let mut requests = match holding.renewals(&self.ledger) {
            Ok(requests) => requests,
            Err(lost) => return Ok(Renewal::Lost(lost)),
        };
        let own = requests.len();
        let restores = requests.iter().any(|request| matches!(request, Request::Restore(_)));
        requests.extend(abandoned(&self.ledger, view, now).into_iter().map(Request::Release));
        let all_met = self.apply(&requests, now).await?.iter().take(own).all(Option::is_some);
        Ok(match (all_met, restores) {
            (false, _) => Renewal::Postponed,
            (true, false) => Renewal::Renewed,
            (true, true) => Renewal::Restored,
        })
    }

    /// Frees the ids of the process with `mark`, which has stopped or never started. False if some are left.
    pub async fn give_back(
        &mut self,
        mark: u64,
        holding: Option<&Holding>,
        now: Millis,
    ) -> Result<bool, Error> {
        self.refresh().await?;
        let leases: Vec<Lease> = holding.map(|holding| holding.on_record(&self.ledger)).unwrap_or_default();
        let mut proofs = self.unused(mark, now);
        proofs.retain(|proof| !leases.contains(proof.lease()));
        proofs.extend(leases.into_iter().map(|lease| Proof::given_up_by_holder(lease, now)));
        self.release(proofs, now).await
    }

    /// The leases of a process's earlier attempts, such as one whose reply was lost. After lost history
    /// they stay, because their ids may have had other holders since.
    fn unused(&self, mark: u64, now: Millis) -> Vec<Proof> {
        let is_trusted = process::may_claim(&self.ledger, now).is_ok()
            && allocation::distrusted_until(&self.ledger).is_none();
        let own = self.ledger.holders_under(Instance::process_prefix(mark)).filter(|_| is_trusted);
        own.map(|holder| Proof::given_up_by_holder(holder.lease(), now)).collect()
    }
}
