//! Scripts that are too rare for the default number of runs to find.

use crate::script::ClusterStep::{Create, ForceDelete, Restore, Snapshot, Start};
use crate::script::{ClientStep, ClusterStep, ReplicaStep, Script, Step};
use crate::world;

fn in_cluster(step: ClusterStep) -> Step {
    Step::Cluster(0, step)
}

fn create(slow_to_stop: bool) -> Step {
    in_cluster(Create { count: 1, containers: 1, stateful: false, slow_to_stop })
}

#[track_caller]
fn passes(spare: u32, steps: &[Step]) {
    for seed in 0..8 {
        let steps = steps.to_vec();
        let script = Script { seed, clusters: 1, machine_bits: 1, spare, reclaim_expired: false, steps };
        if let Err(failure) = world::run(&script) {
            panic!("seed {seed}: {failure}");
        }
    }
}

#[test]
fn a_restored_spare_list_is_void_although_the_active_replica_is_new() {
    let start_in_an_outage = [create(true), Step::Outage(2), in_cluster(Start { node: 0 })];
    let before = [Step::Work(2), in_cluster(Snapshot)];
    let restore = [Step::Replica(0, 0, ReplicaStep::Restart), in_cluster(Restore)];
    passes(1, &[&before[..], &start_in_an_outage, &restore, &start_in_an_outage].concat());
}

#[test]
fn a_wipe_does_not_forget_that_a_restored_pod_has_run() {
    passes(
        0,
        &[
            create(true),
            in_cluster(Snapshot),
            Step::Work(9),
            in_cluster(Start { node: 0 }),
            in_cluster(Restore),
            Step::Wipe,
        ],
    );
}

#[test]
fn a_backup_from_before_a_restored_pod_ran_does_not_free_its_id() {
    passes(
        0,
        &[
            create(true),
            in_cluster(Snapshot),
            Step::Work(6),
            Step::Backup,
            in_cluster(Start { node: 2 }),
            in_cluster(Restore),
            Step::WriteBack,
        ],
    );
}

#[test]
fn a_restored_pod_does_not_displace_one_that_has_run_and_is_behind_its_gate_again() {
    passes(
        0,
        &[
            create(false),
            create(false),
            Step::Work(1),
            create(true),
            in_cluster(Snapshot),
            in_cluster(ForceDelete(0)),
            Step::Work(9),
            in_cluster(Start { node: 0 }),
            in_cluster(Restore),
        ],
    );
}

#[test]
fn a_restored_pod_that_ran_on_an_unknown_node_keeps_its_id_in_quarantine() {
    let unseen = [ClusterStep::Unlabel(0), Start { node: 1 }, ForceDelete(0), Restore].map(in_cluster);
    passes(0, &[&[create(false), in_cluster(Snapshot), Step::Work(6)], &unseen[..]].concat());
}

#[test]
fn a_quarantine_that_one_replica_begins_is_not_cut_short_by_anothers_clock() {
    let steps = vec![
        in_cluster(Create { count: 2, containers: 1, stateful: false, slow_to_stop: false }),
        Step::Work(9),
        in_cluster(Start { node: 2 }),
        Step::Work(6),
        in_cluster(ClusterStep::DeleteNode(2)),
        Step::Replica(0, 0, ReplicaStep::Lead),
        Step::Replica(0, 0, ReplicaStep::Decide),
        Step::Replica(0, 0, ReplicaStep::Lead),
        Step::Replica(0, 1, ReplicaStep::Elect),
    ];
    // The seed picks the clocks' skews.
    for seed in 0..100 {
        let steps = steps.clone();
        let script = Script { seed, clusters: 1, machine_bits: 1, spare: 0, reclaim_expired: false, steps };
        world::run(&script).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
}

#[test]
fn a_restored_pod_does_not_displace_one_that_has_run_unseen_and_is_behind_its_gate_again() {
    let takes_the_id = [in_cluster(Snapshot), in_cluster(ForceDelete(0)), Step::Work(6)];
    let unseen = [ClusterStep::Unlabel(0), Start { node: 0 }, ForceDelete(0), Restore].map(in_cluster);
    let before = [Step::Client(0, ClientStep::Claim), create(false), Step::Work(1), create(false)];
    passes(0, &[&before[..], &takes_the_id, &unseen].concat());
}
