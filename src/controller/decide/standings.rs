//! The pods for which something is pending, so that a round need not look at all the others.

use std::collections::{BTreeMap, BTreeSet};

use super::queue::{Line, Place};
use super::verdict::Standing;
use crate::controller::gather::{Scope, SetName};
use crate::lease::Name;

#[derive(Debug, Default)]
pub(super) struct Standings {
    of: BTreeMap<Name, Standing>,
    places: BTreeMap<Name, Place>,
    pub line: Line,
    pub unrecorded: BTreeSet<Name>,
    bequests: BTreeMap<Name, (String, String)>,
}

impl Standings {
    pub fn set(&mut self, uid: &Name, standing: Option<Standing>, place: Option<Place>) {
        if let Some(place) = self.places.remove(uid) {
            self.line.remove(&place);
        }
        self.unrecorded.remove(uid);
        self.bequests.remove(uid);
        match (&standing, place) {
            (Some(Standing::Waiting { lacks: lacks @ 1.. }), Some(place)) => {
                self.line.insert(place.clone(), *lacks);
                self.places.insert(uid.clone(), place);
            }
            (Some(Standing::Unrecorded), _) => drop(self.unrecorded.insert(uid.clone())),
            (Some(Standing::Ended { bequeaths: Some(name), .. }), _) => {
                drop(self.bequests.insert(uid.clone(), name.clone()))
            }
            _ => {}
        }
        match standing {
            Some(standing) => self.of.insert(uid.clone(), standing),
            None => self.of.remove(uid),
        };
    }

    pub fn get(&self, uid: &str) -> Option<&Standing> {
        self.of.get(uid)
    }

    pub fn uids(&self) -> impl Iterator<Item = Name> {
        self.of.keys().cloned()
    }

    /// The pod names whose last holder's ids are about to be passed on.
    pub fn bequeathed(&self) -> BTreeSet<&(String, String)> {
        self.bequests.values().collect()
    }

    /// The nodes that quarantines wait for.
    pub fn nodes(&self) -> Scope {
        let nodes = self.of.values().filter_map(|standing| match standing {
            Standing::Quarantined { node } => Some(node.clone()),
            _ => None,
        });
        nodes.collect::<Option<_>>().map_or(Scope::All, Scope::Named)
    }

    /// The StatefulSets that ids are kept for.
    pub fn sets(&self) -> BTreeSet<SetName> {
        let sets = self.of.values().filter_map(|standing| match standing {
            Standing::Ended { kept_for, .. } => kept_for.clone(),
            _ => None,
        });
        sets.collect()
    }
}
