//! The types and reasons of the conditions on pools and pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use strum::{Display, EnumString, IntoStaticStr};

use super::MachineIdNamespaceStatus;

/// A type of condition in a pool's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
pub enum ConditionType {
    /// The pool hands out ids.
    Ready,
    /// Too few ids are free for the next pod.
    Exhausted,
    /// The znodes make sense.
    Consistent,
    /// All clusters have the same spec.
    Agreed,
}

/// The reason of a condition or an Event. `docs/operations.md` says what to do about each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[allow(missing_docs)]
pub enum Reason {
    // On pods.
    Leased,
    Released,
    PoolExhausted,
    PoolNotReady,
    NamespaceLimit,
    WaitingForOtherGates,
    WaitingForPredecessor,
    NotAdmitted,
    PatchFailed,
    Conflict,

    // On a pool's Ready condition. Waiting pods have `Recovering` too.
    Ready,
    Terminating,
    Recovering,
    ZooKeeperUnavailable,
    ClonedCluster,
    PodWatchBroken,
    DuplicateNamespace,
    UsedByCosId5,
    InvalidSpec,
    NotFound,
    MalformedCounter,
    RestoringRecords,
    WitnessNotStored,
    InternalError,

    // On a pool's other conditions.
    Exhausted,
    IdsAvailable,
    Consistent,
    MalformedNode,
    DuplicateId,
    ReservedIdInUse,
    PostDated,
    AuditFailed,
    HistoryLost,
    Agreed,
    ClustersDisagree,

    // Only in Events.
    Quarantined,
    Recovered,
}

impl MachineIdNamespaceStatus {
    /// The condition of a type.
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_.parse() == Ok(type_))
    }

    /// Whether the pool hands out ids.
    pub fn is_ready(&self) -> bool {
        self.condition(ConditionType::Ready).is_some_and(|ready| ready.status == "True")
    }

    /// The conditions that report trouble: `Exhausted` if true, the others if false, and a deleted pool's `Ready`.
    pub fn troubles(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|condition| {
            let is_true = condition.status == "True";
            is_true == (condition.type_.parse() == Ok(ConditionType::Exhausted))
                || condition.reason.parse() == Ok(Reason::Terminating)
        })
    }
}
