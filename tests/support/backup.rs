//! A copy of a server's data.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Output, scratch};

/// A copy of one folder.
pub struct Backup(TempDir);

impl Backup {
    pub(super) fn of(folder: &Path) -> Self {
        let backup = scratch();
        copy(folder, &backup.path().join("data"));
        Self(backup)
    }

    /// Creates `folder` with the copied content.
    pub(super) fn write_to(&self, folder: &Path) {
        copy(&self.0.path().join("data"), folder);
    }
}

fn copy(from: &Path, to: &Path) {
    Output::of(Command::new("cp").arg("-R").arg(from).arg(to), "").ok();
}
