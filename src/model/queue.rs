//! Whose turn it is: the highest priority, then the namespace that holds the fewest ids, then the oldest pod.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::pool_pods::CachedPod;
use crate::clock::Millis;
use crate::lease::Name;

/// Pods of an earlier class are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    has_other_gates: bool,
    priority: Reverse<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Age {
    created: Millis,
    arrival: u64,
    uid: Name,
}

#[derive(Debug)]
struct Place {
    class: Class,
    namespace: String,
    age: Age,
}

/// How many ids each pod of one class and namespace lacks.
type Line = BTreeMap<Age, u32>;

/// The pods that lack ids.
#[derive(Debug, Default)]
pub struct Queue {
    lines: BTreeMap<Class, BTreeMap<String, Line>>,
    places: BTreeMap<Name, Place>,
}

/// What came of a pod's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It gets its ids.
    Served,
    /// It cannot be served now, and holds up nobody.
    Skipped,
    /// It waits for ids to come back, and so does everybody behind it.
    Blocked,
}

impl Queue {
    /// Puts a pod in the queue that is not in it.
    pub fn insert(&mut self, cached: &CachedPod, lacks: u32) {
        let pod = &cached.pod;
        let class = Class { has_other_gates: !pod.other_gates.is_empty(), priority: Reverse(pod.priority) };
        let age = Age { created: pod.created, arrival: cached.arrival, uid: pod.uid.clone() };
        self.lines
            .entry(class)
            .or_default()
            .entry(pod.namespace.clone())
            .or_default()
            .insert(age.clone(), lacks);
        self.places.insert(pod.uid.clone(), Place { class, namespace: pod.namespace.clone(), age });
    }

    /// Takes a pod out of the queue, if it is in it.
    pub fn remove(&mut self, uid: &str) {
        let Some(Place { class, namespace, age }) = self.places.remove(uid) else { return };
        let namespaces = self.lines.entry(class).or_default();
        if let Some(line) = namespaces.get_mut(&namespace) {
            line.remove(&age);
            if line.is_empty() {
                namespaces.remove(&namespace);
            }
        }
        if namespaces.is_empty() {
            self.lines.remove(&class);
        }
    }

    /// How many ids the pods lack in all.
    pub fn demand(&self) -> usize {
        self.lines
            .values()
            .flat_map(BTreeMap::values)
            .flat_map(Line::values)
            .map(|lacks| *lacks as usize)
            .sum()
    }

    /// How many pods lack ids.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether no pod lacks an id.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Passes each pod's UID and the number of ids that it lacks to `serve`, until one is blocked. It leaves
    /// out the pods that would take their namespace past `limit`.
    pub fn in_turn(
        &self,
        holdings: &Holdings,
        limit: Option<u32>,
        mut serve: impl FnMut(&Name, u32) -> Turn,
    ) {
        let limit = limit.unwrap_or(u32::MAX);
        let mut held_now: BTreeMap<&str, u32> = BTreeMap::new();
        for namespaces in self.lines.values() {
            let mut lines = BTreeMap::new();
            let mut firsts = BinaryHeap::new();
            for (namespace, line) in namespaces {
                let held = *held_now.entry(namespace).or_insert_with(|| holdings.of(namespace));
                let rest = lines.entry(namespace.as_str()).or_insert(line.iter());
                firsts.extend(rest.next().map(|first| Reverse((held, first, namespace.as_str()))));
            }
            while let Some(Reverse((mut held, (age, &lacks), namespace))) = firsts.pop() {
                let fits = held.saturating_add(lacks) <= limit;
                match if fits { serve(&age.uid, lacks) } else { Turn::Skipped } {
                    Turn::Served => held += lacks,
                    Turn::Skipped => {}
                    Turn::Blocked => return,
                }
                held_now.insert(namespace, held);
                let next = lines.get_mut(namespace).filter(|_| held < limit).and_then(Iterator::next);
                firsts.extend(next.map(|next| Reverse((held, next, namespace))));
            }
        }
    }
}

/// How many ids each Kubernetes namespace holds.
#[derive(Debug, Default)]
pub struct Holdings {
    by_pod: BTreeMap<Name, (Name, u32)>,
    by_namespace: BTreeMap<Name, u32>,
    total: u32,
}

impl Holdings {
    /// Notes that a pod holds `count` ids.
    pub fn set(&mut self, uid: &Name, namespace: &str, count: u32) {
        if let Some((namespace, before)) = self.by_pod.remove(uid) {
            self.total -= before;
            let left = self.of(&namespace) - before;
            if left == 0 {
                self.by_namespace.remove(&namespace);
            } else {
                self.by_namespace.insert(namespace, left);
            }
        }
        if count > 0 {
            let known = self.by_namespace.get_key_value(namespace).map(|(name, _)| name.clone());
            let namespace = known.unwrap_or_else(|| namespace.into());
            self.total += count;
            *self.by_namespace.entry(namespace.clone()).or_default() += count;
            self.by_pod.insert(uid.clone(), (namespace, count));
        }
    }

    /// How many ids a namespace holds.
    pub fn of(&self, namespace: &str) -> u32 {
        self.by_namespace.get(namespace).copied().unwrap_or(0)
    }

    /// How many ids all namespaces hold.
    pub fn total(&self) -> u32 {
        self.total
    }

    /// The pods that hold any.
    pub fn uids(&self) -> impl Iterator<Item = &Name> {
        self.by_pod.keys()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{NOW, gated};
    use crate::model::pod::Pod;
    use crate::model::pool_pods::PoolPods;

    /// Each pod is named after its namespace and a number, and they arrive in the order given.
    fn order(waiting: Vec<Pod>, held: &[(&str, u32)], limit: Option<u32>) -> String {
        let (mut pods, mut queue, mut holdings) =
            (PoolPods::default(), Queue::default(), Holdings::default());
        for pod in waiting {
            let uid = pod.uid.clone();
            pods.apply(Pod { namespace: pod.name[..1].into(), ..pod }, NOW);
            let cached = pods.get(&uid).unwrap();
            queue.insert(cached, cached.pod.count);
        }
        held.iter().for_each(|(namespace, count)| holdings.set(&(*namespace).into(), namespace, *count));
        let mut served = Vec::new();
        queue.in_turn(&holdings, limit, |uid, _| {
            served.push(uid.to_string());
            Turn::Served
        });
        served.join(" ")
    }

    #[test]
    fn priority_comes_first_then_the_namespace_that_holds_the_fewest_then_age() {
        let plain = || ["a2", "a1", "a3", "b1", "b2"].map(gated).to_vec();
        assert_eq!(order(plain(), &[], None), "a2 b1 a1 b2 a3");
        assert_eq!(order(plain(), &[("a", 2)], None), "b1 b2 a2 a1 a3");
        let urgent = Pod { priority: 1, ..gated("a9") };
        let queued = Pod { priority: 9, other_gates: vec!["queue".into()], ..gated("c1") };
        assert_eq!(
            order([vec![queued], plain(), vec![urgent]].concat(), &[("a", 1)], None),
            "a9 b1 b2 a2 a1 a3 c1"
        );
    }

    #[test]
    fn a_namespace_stops_at_its_limit_and_holds_up_no_other() {
        let waiting = vec![Pod { count: 2, ..gated("a1") }, gated("a2"), gated("a3"), gated("b1")];
        assert_eq!(order(waiting, &[("a", 2), ("b", 2)], Some(3)), "a2 b1");
    }
}
