//! Where a namespace's znodes are.

use std::sync::Arc;

use super::history::HISTORY_NODES;

/// The last segment of a znode's path.
pub type Name = Arc<str>;

/// A kind of znode. The last two are siblings that CosId ignores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dir {
    /// The one node that counts the ids ever handed out.
    Counter,
    /// Held leases, by instance.
    Held,
    /// Released ids, by id.
    Released,
    /// Marks on leases that are never taken over, by instance.
    Stable,
    /// Holder records, by instance.
    Holders,
    /// Cluster records, by the cluster's UID.
    Clusters,
}

impl Dir {
    /// The kinds that are children of a parent.
    pub const PARENTS: [Self; 5] = [Self::Held, Self::Released, Self::Stable, Self::Holders, Self::Clusters];

    fn segment(self) -> &'static str {
        match self {
            Self::Counter => "__counter",
            Self::Held => "__itc_idx",
            Self::Released => "__revert",
            Self::Stable => "__stable",
            Self::Holders => "__holder",
            Self::Clusters => "__cluster",
        }
    }

    /// The node of this kind called `name`.
    pub fn key(self, name: impl Into<Name>) -> Key {
        Key { dir: self, name: name.into() }
    }
}

/// One znode of a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Its kind.
    pub dir: Dir,
    /// Its name; empty for the counter.
    pub name: Name,
}

impl Key {
    /// The counter.
    pub fn counter() -> Self {
        Dir::Counter.key("")
    }

    /// The node of `id` while it is released.
    pub fn released(id: u32) -> Self {
        Dir::Released.key(id.to_string())
    }
}

/// The paths of one namespace.
#[derive(Clone, Debug)]
pub struct Layout {
    namespace: String,
}

impl Layout {
    /// The layout of `namespace`, which must be a single path segment.
    pub fn new(namespace: &str) -> Result<Self, BadName> {
        check_name(namespace)?;
        Ok(Self { namespace: namespace.to_owned() })
    }

    /// The parent of the nodes of a kind, or the counter itself.
    pub fn dir(&self, dir: Dir) -> String {
        ["/cosid/", &self.namespace, "/", dir.segment()].concat()
    }

    /// A node's path.
    pub fn path(&self, key: &Key) -> String {
        match key.dir {
            Dir::Counter => self.dir(key.dir),
            dir => ["/cosid/", &self.namespace, "/", dir.segment(), "/", &key.name].concat(),
        }
    }

    /// The znode with the past holders of `id`. CosId ignores it, and no ledger has it.
    pub fn history(&self, id: u32) -> String {
        format!("/cosid/{}/__history/{}", self.namespace, id % HISTORY_NODES)
    }

    /// Where CosId 5 keeps a namespace of this name. It reads none of the other nodes.
    pub fn cosid5(&self) -> String {
        format!("/cosid/slot/{}", self.namespace)
    }
}

/// Text that cannot be one segment of a znode's path.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} cannot name a znode; use 1 to 255 bytes without '/' or control characters, other than '.' and '..'"
)]
pub struct BadName(String);

pub(super) fn check_name(name: &str) -> Result<(), BadName> {
    let escapes = matches!(name, "" | "." | "..") || name.contains(|c: char| c == '/' || c.is_control());
    if escapes || name.len() > 255 {
        return Err(BadName(name.chars().take(300).collect()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cosids() {
        let layout = Layout::new("orders").unwrap();
        assert_eq!(layout.path(&Key::counter()), "/cosid/orders/__counter");
        assert_eq!(layout.path(&Key::released(7)), "/cosid/orders/__revert/7");
        assert_eq!(layout.path(&Dir::Held.key("10.0.0.1:80")), "/cosid/orders/__itc_idx/10.0.0.1:80");
        assert_eq!(layout.path(&Dir::Stable.key("a")), "/cosid/orders/__stable/a");
    }

    #[test]
    fn a_name_stays_inside_its_znode() {
        for name in ["", ".", "..", "a/b", "../a", "a\0", "a\n", &"a".repeat(256)] {
            assert!(Layout::new(name).is_err(), "{name:?}");
        }
    }
}
