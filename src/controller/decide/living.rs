//! A living pod: its record must exist, be current, and be the only one for its ids.

use super::facts::{Facts, Fate};
use super::verdict::{Action, Change, Deed, Happening, Standing, Verdict};
use crate::controller::gather::{Pod, Standpoint};
use crate::controller::words::joined;
use crate::lease::{Holding, Instance, Note, Request};

pub(super) fn judge(facts: &Facts, pod: &Pod, watched: bool, leases: &[Holding]) -> Verdict {
    let mut verdict = Verdict::default();
    if pod.gated {
        keep_claims(facts, pod, leases, &mut verdict);
    } else {
        keep_ids(facts, pod, leases, &mut verdict);
    }
    if !watched {
        // No event will tell of its end, so it is read again and again.
        verdict.standing = verdict
            .standing
            .filter(|standing| *standing == Standing::Unrecorded)
            .or(Some(Standing::Observed));
        verdict.action = verdict.action.filter(|action| matches!(action.deed, Deed::Evict(_)));
        if !facts.just_read(&pod.uid) {
            verdict.action = Some(Action::read(pod));
        }
    }
    verdict
}

fn keep_claims(facts: &Facts, pod: &Pod, leases: &[Holding], verdict: &mut Verdict) {
    let lacks = pod.count.saturating_sub(leases.len() as u32);
    verdict.standing = Some(Standing::Waiting { lacks });
    for lease in leases {
        let note = facts.note_for(pod, lease.note);
        if facts.ledger.is_contested(lease.id) {
            // The id stays in its other node, so this frees nothing.
            let request = Request::Release { lease: lease.lease(), watermark: facts.now, keep: false };
            verdict.changes.push(Change::about(request, Happening::Released, &note));
            verdict.standing = Some(Standing::Observed);
        } else {
            verdict.keep(facts.ledger, lease, &note, facts.renewing);
        }
    }
}

fn keep_ids(facts: &Facts, pod: &Pod, leases: &[Holding], verdict: &mut Verdict) {
    let mut vacant = facts.vacant_instances(&pod.uid);
    let mut conflict = None;
    // A lease that the pod does not show stays until the pod ends, in case the annotation was
    // edited. It is not renewed, which would tell other clusters that the id is in use.
    for &id in &pod.ids {
        let own = leases.iter().find(|lease| lease.id == id);
        if let Some(lease) = own.filter(|_| !facts.ledger.is_contested(id)) {
            verdict.keep(facts.ledger, lease, &facts.note_for(pod, lease.note), facts.renewing);
        } else if let Some(instance) = own.map(|lease| lease.lease().instance).or_else(|| vacant.next()) {
            conflict = conflict.or(contest(facts, pod, id, own, instance, verdict));
        }
    }
    if verdict.action.is_some() {
        return;
    }
    verdict.action = match conflict {
        Some(Conflict { standpoint, confirmed: true }) if !pod.deleting => {
            Some(Action::on(pod, Deed::Evict(standpoint)))
        }
        Some(Conflict { standpoint, confirmed }) => Action::tell(pod, &standpoint).filter(|_| confirmed),
        None if verdict.standing == Some(Standing::Unrecorded) || pod.deleting => None,
        None => Action::tell(pod, &standpoint(facts, pod)),
    };
}

fn standpoint(facts: &Facts, pod: &Pod) -> Standpoint {
    match pod.ids.as_slice() {
        [] => Standpoint::no(
            "NotAdmitted",
            "The pod has no machine id: it got the label or lost the gate after it was created. Delete it and create it again.",
        ),
        [id] => Standpoint::yes("Leased", format!("Holds id {id} of pool {}.", facts.rules.pool)),
        ids => {
            Standpoint::yes("Leased", format!("Holds ids {} of pool {}.", joined(ids, ","), facts.rules.pool))
        }
    }
}

/// The pod has to give way to another holder of its id.
struct Conflict {
    standpoint: Standpoint,
    /// Whether the record says so, and both holders have just been seen alive.
    confirmed: bool,
}

/// Settles an id that a pod runs with, and whose record is missing or is not the only one.
fn contest(
    facts: &Facts,
    pod: &Pod,
    id: u32,
    own: Option<&Holding>,
    instance: Instance,
    verdict: &mut Verdict,
) -> Option<Conflict> {
    let exposed = own.is_none() || facts.ledger.released().contains_key(&id);
    if exposed || verdict.standing.is_none() {
        verdict.standing = Some(if exposed { Standing::Unrecorded } else { Standing::Observed });
    }
    if !facts.just_read(&pod.uid) {
        verdict.action = Some(Action::read(pod));
        return None;
    }
    let mut note = facts.note_for(pod, own.and_then(|lease| lease.note));
    let rivals = facts.ledger.holders(id).filter(|holder| holder.instance != instance.name());
    let (alive, dead): (Vec<_>, Vec<_>) = rivals.partition(|rival| shows_life(facts, rival, pod));
    let winner = alive.iter().find(|rival| note.yields || prevails(facts, rival, pod, own.is_some()));
    note.yields |= winner.is_some();

    // After a real conflict the other holder may still run, so its record keeps its quarantine.
    let fought = |rival: &&Holding| rival.note.is_some_and(|theirs| theirs.yields || note.yields);
    let (spared, displace): (Vec<_>, Vec<_>) = dead.iter().partition(fought);
    if exposed || !displace.is_empty() {
        let beside = alive.iter().chain(spared).map(|rival| rival.instance.clone()).collect();
        let displace = displace.into_iter().map(Holding::lease).collect();
        let request = Request::Restore { instance, id, note: note.clone(), displace, beside };
        verdict.changes.push(Change::about(request, Happening::Restored, &note));
    } else if let Some(lease) = own {
        verdict.keep(facts.ledger, lease, &note, facts.renewing);
    }
    winner.map(|rival| Conflict {
        standpoint: Standpoint::no(
            "Conflict",
            format!(
                "Id {id} of pool {} is also held by {}, so generated ids may collide. This pod is deleted to end that; check its data.",
                facts.rules.pool,
                describe(rival),
            ),
        ),
        confirmed: own.and_then(|lease| lease.note).is_some_and(|stored| stored.yields)
            && facts.own_note(rival).is_none_or(|theirs| facts.just_read(&theirs.uid)),
    })
}

fn shows_life(facts: &Facts, rival: &Holding, pod: &Pod) -> bool {
    if let Some(theirs) = facts.own_note(rival) {
        return match facts.fate(&theirs.uid, Some(theirs)) {
            Fate::Alive { .. } => facts.sightings(&theirs.uid).any(|other| other.ids.contains(&rival.id)),
            Fate::Stopped { .. } | Fate::Unproven { .. } | Fate::Unconfirmed => false,
        };
    }
    // A record from before this pod's lease is a predecessor's, brought back by a restore.
    let written = rival.stamp.max(rival.mtime);
    written > pod.not_before
        && !rival.is_placeholder()
        && rival.note.map_or(written > facts.now - facts.rules.expire_after, |theirs| theirs.end.is_none())
}

/// Whether a live rival keeps the id. The one that had the record does.
fn prevails(facts: &Facts, rival: &Holding, pod: &Pod, recorded: bool) -> bool {
    let tie_is_theirs = |theirs: &Note| *theirs.uid < *pod.uid;
    !rival.note.is_some_and(|theirs| theirs.yields)
        && (!recorded || facts.own_note(rival).is_none_or(tie_is_theirs))
}

fn describe(rival: &Holding) -> String {
    match rival.note {
        Some(note) => format!("pod {} of cluster {}", note.pod_name(), note.cluster),
        None => format!("the CosId client {:?}", rival.instance),
    }
}
