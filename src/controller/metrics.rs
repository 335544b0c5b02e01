//! What the controller exposes to Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::api::{MachineIdNamespaceStatus, SpareList};
use crate::clock::Millis;
use crate::model::status::PoolReport;

type Labels = Vec<(&'static str, String)>;

const STATES: [&str; 4] = ["leased", "quarantined", "external", "available"];

/// The controller's metrics. Clones share their values.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub(super) active: Gauge,
    time_to_lease: Histogram,
    ids: Family<Labels, Gauge>,
    capacity: Family<Labels, Gauge>,
    waiting: Family<Labels, Gauge>,
    ready: Family<Labels, Gauge>,
    oldest_quarantine: Family<Labels, Gauge>,
    renewal_age: Family<Labels, Gauge>,
    inconsistencies: Family<Labels, Gauge>,
    conflicts: Family<Labels, Counter>,
    spares: Family<Labels, Gauge>,
    spares_taken: Family<Labels, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            active: Gauge::default(),
            time_to_lease: Histogram::new(exponential_buckets(0.005, 2.0, 17)),
            ids: Family::default(),
            capacity: Family::default(),
            waiting: Family::default(),
            ready: Family::default(),
            oldest_quarantine: Family::default(),
            renewal_age: Family::default(),
            inconsistencies: Family::default(),
            conflicts: Family::default(),
            spares: Family::default(),
            spares_taken: Family::default(),
        }
    }
}

impl Metrics {
    /// Exposes the values through `registry`.
    pub fn register(&self, registry: &mut Registry) {
        registry.register("active", "Whether this replica is the active one", self.active.clone());
        registry.register(
            "time_to_lease_seconds",
            "Time from a pod's creation until its gate is lifted",
            self.time_to_lease.clone(),
        );
        registry.register("ids", "A pool's ids by state", self.ids.clone());
        registry.register(
            "conflicts",
            "Pods deleted because their id had another live holder",
            self.conflicts.clone(),
        );
        registry.register("spares", "Ids that a pool can hand out without ZooKeeper", self.spares.clone());
        registry.register(
            "spares_taken",
            "Spare ids that pods have taken, until ZooKeeper serves again",
            self.spares_taken.clone(),
        );
        for (name, help, family) in self.by_pool() {
            registry.register(name, help, family.clone());
        }
    }

    fn by_pool(&self) -> [(&'static str, &'static str, &Family<Labels, Gauge>); 6] {
        [
            ("capacity", "How many ids a pool has", &self.capacity),
            ("waiting_pods", "Pods that wait for nothing but an id", &self.waiting),
            ("pool_ready", "Whether a pool's Ready condition is true", &self.ready),
            ("oldest_quarantine_seconds", "Age of a pool's oldest quarantine", &self.oldest_quarantine),
            (
                "renewal_age_seconds",
                "Time since a pool's least recently renewed lease was written",
                &self.renewal_age,
            ),
            (
                "inconsistencies",
                "Malformed znodes, ids in several znodes, and reserved ids in use",
                &self.inconsistencies,
            ),
        ]
    }

    /// Counts a pod whose gate was lifted after it had `waited`.
    pub(super) fn observe_grant(&self, waited: Millis) {
        self.time_to_lease.observe(waited.max(0) as f64 / 1000.0);
    }

    pub(super) fn of_spares(&self, pool: &str) -> SpareMetrics {
        SpareMetrics { all: self.clone(), labels: vec![("pool", pool.to_owned())] }
    }

    pub(super) fn of_pool(&self, pool: &str) -> PoolMetrics {
        let labels = vec![("pool", pool.to_owned())];
        // A counter that first appears at 1 shows no increase.
        drop(self.conflicts.get_or_create(&labels));
        PoolMetrics { all: self.clone(), labels }
    }
}

/// One pool's series. They go when this is dropped, so only the active replica has any.
pub(super) struct PoolMetrics {
    all: Metrics,
    labels: Labels,
}

impl PoolMetrics {
    fn in_state(&self, state: &str) -> Labels {
        [self.labels.as_slice(), &[("state", state.to_owned())]].concat()
    }

    pub fn show_status(&self, status: &MachineIdNamespaceStatus, behind_other_gates: i64) {
        for (state, count) in
            STATES.into_iter().zip([status.leased, status.quarantined, status.external, status.available])
        {
            self.all.ids.get_or_create(&self.in_state(state)).set(count);
        }
        self.all.capacity.get_or_create(&self.labels).set(status.capacity);
        self.all.waiting.get_or_create(&self.labels).set(status.waiting - behind_other_gates);
        self.all.ready.get_or_create(&self.labels).set(status.is_ready().into());
    }

    pub fn show_report(&self, report: &PoolReport, now: Millis) {
        let age = |since: Option<Millis>| since.map_or(0, |since| now.saturating_sub(since).max(0) / 1000);
        self.all.oldest_quarantine.get_or_create(&self.labels).set(age(report.oldest_quarantine));
        self.all.renewal_age.get_or_create(&self.labels).set(age(report.oldest_renewal));
        self.all.inconsistencies.get_or_create(&self.labels).set(report.inconsistencies);
    }

    pub fn count_conflict(&self) {
        self.all.conflicts.get_or_create(&self.labels).inc();
    }
}

impl Drop for PoolMetrics {
    fn drop(&mut self) {
        for state in STATES {
            self.all.ids.remove(&self.in_state(state));
        }
        for (.., family) in self.all.by_pool() {
            family.remove(&self.labels);
        }
        self.all.conflicts.remove(&self.labels);
    }
}

/// The series of one pool's spare ids. Every replica has them, because none is active during an outage.
pub(super) struct SpareMetrics {
    all: Metrics,
    labels: Labels,
}

impl SpareMetrics {
    pub fn show(&self, list: Option<&SpareList>) {
        self.all.spares.get_or_create(&self.labels).set(list.map_or(0, |list| list.free.len() as i64));
        self.all.spares_taken.get_or_create(&self.labels).set(list.map_or(0, |list| list.taken.len() as i64));
    }
}

impl Drop for SpareMetrics {
    fn drop(&mut self) {
        self.all.spares.remove(&self.labels);
        self.all.spares_taken.remove(&self.labels);
    }
}
