//! One cluster with its two replicas, and the calls that are on their way between them.

use machineid::clock::Millis;
use machineid::model::observations::PodRead;
use machineid::model::operation::{PodOperation, Verb};
use machineid::model::pod::Pod;
use machineid::model::work_queue::Ending;

use crate::cluster::Cluster;
use crate::replica::Replica;
use crate::script::ReplicaStep;
use crate::world::{LIST_VALIDITY, Shared};
use crate::zookeeper::Delivery;

/// A call that is on its way to the API server. It outlives the term that sent it.
pub struct Call {
    replica: usize,
    epoch: String,
    sent: Millis,
    operation: PodOperation,
}

pub struct Site {
    pub cluster: Cluster,
    pub replicas: [Replica; 2],
    pub active: usize,
    pub calls: Vec<Call>,
}

impl Site {
    pub fn step(&mut self, number: usize, step: ReplicaStep, shared: &mut Shared) {
        let replica = &mut self.replicas[number];
        match step {
            ReplicaStep::Elect => {
                replica.elect(&self.cluster, shared);
                self.active = number;
            }
            ReplicaStep::Restart => {
                *replica = Replica::new(replica.skew);
                replica.relist(&self.cluster, shared.now);
            }
            ReplicaStep::Watch(events) => replica.watch(events, &self.cluster, shared.now),
            ReplicaStep::Relist => replica.relist(&self.cluster, shared.now),
            ReplicaStep::Refresh => replica.refresh(),
            ReplicaStep::Decide => {
                replica.tick(&self.cluster, shared.now);
                self.decide(number, shared);
            }
            ReplicaStep::Commit(delivery) => _ = replica.commit(delivery, shared),
            ReplicaStep::Attempt(delivery) => {
                let steps =
                    [ReplicaStep::Watch(usize::MAX), ReplicaStep::Decide, ReplicaStep::Commit(delivery)];
                steps.into_iter().for_each(|step| self.step(number, step, shared));
            }
            ReplicaStep::Lead => {
                [ReplicaStep::Elect, ReplicaStep::Settle]
                    .into_iter()
                    .for_each(|step| self.step(number, step, shared));
            }
            ReplicaStep::Confirm => {
                replica.spares.confirm(&mut self.cluster, shared.now + replica.skew, shared)
            }
            ReplicaStep::ServeSpares => {
                let operations = replica.serve_spares(&mut self.cluster, shared);
                let call =
                    |operation| Call { replica: number, epoch: String::new(), sent: shared.now, operation };
                self.calls.extend(operations.into_iter().map(call));
            }
            ReplicaStep::Prepare => self.settle(number, false, shared),
            ReplicaStep::Settle => self.settle(number, true, shared),
        }
    }

    pub fn confirm(&mut self, shared: &mut Shared) {
        [0, 1, 0].into_iter().for_each(|number| self.step(number, ReplicaStep::Confirm, shared));
    }

    /// Both replicas hand out spare ids, and their calls arrive.
    pub fn serve_spares(&mut self, shared: &mut Shared) {
        self.confirm(shared);
        for number in 0..2 {
            let sent_before = self.calls.len();
            [ReplicaStep::Watch(usize::MAX), ReplicaStep::ServeSpares]
                .into_iter()
                .for_each(|step| self.step(number, step, shared));
            (sent_before..self.calls.len()).for_each(|_| self.arrive(sent_before, true, shared));
        }
    }

    /// The promises do not cover a restore within a minute of its snapshot that no replica survives.
    pub fn would_void_an_outdated_spare_list(&self, now: Millis) -> bool {
        let Some(snapshot) = &self.cluster.snapshot else { return true };
        let Some(list) = &snapshot.spare_list else { return true };
        self.cluster.spare_list.as_ref() == Some(list)
            || now >= snapshot.confirmation.renewed + LIST_VALIDITY
            || self.replicas.iter().any(|replica| replica.spares.has_seen_newer_than(list))
    }

    fn decide(&mut self, replica: usize, shared: &mut Shared) {
        self.replicas[replica].follow_status(&self.cluster, shared);
        let operations = self.replicas[replica].decide(shared);
        let Some(term) = &self.replicas[replica].term else { return };
        self.calls.extend(operations.into_iter().map(|operation| Call {
            replica,
            epoch: term.epoch.clone(),
            sent: shared.now,
            operation,
        }));
    }

    pub fn arrive(&mut self, number: usize, answered: bool, shared: &mut Shared) {
        if self.calls.is_empty() {
            return;
        }
        let Call { replica, epoch, sent, operation } = self.calls.remove(number % self.calls.len());
        let replica = &mut self.replicas[replica];
        let clock = shared.now + replica.skew;
        let reading = (operation.verb == Verb::Read && answered).then(|| PodRead {
            started: sent + replica.skew,
            pod: self.cluster.pods.get(&*operation.pod.uid).map(|pod| Pod::of(pod, clock)),
        });
        let succeeded = (self.cluster.write(&operation, shared) && answered) || reading.is_some();
        let ending = match (succeeded, answered) {
            (true, _) => Ending::Succeeded,
            (false, true) => Ending::LostRace,
            (false, false) => Ending::Failed { cause: "no answer".into() },
        };
        if let Some(term) = replica.term.as_mut().filter(|term| term.epoch == epoch) {
            term.reconciler.finish_operation(&operation.pod.uid, &ending, reading, clock);
        }
    }

    /// The API server has gone down with the calls that were on their way.
    pub fn drop_calls(&mut self, now: Millis) {
        for Call { replica, epoch, operation, .. } in std::mem::take(&mut self.calls) {
            if let Some(term) = self.replicas[replica].term.as_mut().filter(|term| term.epoch == epoch) {
                term.reconciler.finish_operation(&operation.pod.uid, &Ending::LostRace, None, now);
            }
        }
    }

    /// Lets one replica work until it has nothing left to do. Other terms' calls stay on their way.
    pub fn settle(&mut self, number: usize, calls_arrive: bool, shared: &mut Shared) {
        for _ in 0..16 {
            self.replicas[number].watch(usize::MAX, &self.cluster, shared.now);
            self.decide(number, shared);
            let mut busy = self.replicas[number].commit(Delivery::Answered, shared);
            let Some(term) = &self.replicas[number].term else { return };
            let epoch = term.epoch.clone();
            busy |= self.replicas[number].publish(&mut self.cluster);
            while let Some(own) = self.calls.iter().position(|call| calls_arrive && call.epoch == epoch) {
                self.arrive(own, true, shared);
                busy = true;
            }
            if !busy {
                return;
            }
        }
    }

    pub fn work(&mut self, shared: &mut Shared) {
        self.confirm(shared);
        if self.replicas[self.active].term.is_none() {
            self.step(self.active, ReplicaStep::Elect, shared);
        }
        self.replicas[self.active].refresh();
        self.replicas[self.active].tick(&self.cluster, shared.now);
        self.settle(self.active, true, shared);
    }
}
