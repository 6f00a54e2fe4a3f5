//! The highest epoch that a daemon has seen of each journal. A controller with a lower one has been deposed.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Error, file};

/// A line for each journal: its epoch, a blank, and its id.
const FILE: &str = "epochs";
const MAX_JOURNALS: usize = 16;

pub(super) struct Epochs {
    path: PathBuf,
    /// What could not be written still holds until the daemon restarts.
    seen: Mutex<Vec<(u64, String)>>,
}

impl Epochs {
    pub fn open(folder: &Path) -> Self {
        Self { path: folder.join(FILE), seen: Mutex::default() }
    }

    /// Fails if a higher epoch of this journal has been seen.
    pub fn check_and_record(&self, journal: &str, offered: u64) -> Result<(), Error> {
        let mut all = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        // Read each time, as a daemon's links do not all share one identity.
        let kept = self.read();
        let seen = all.iter().chain(&kept).filter(|(_, id)| id == journal).map(|(epoch, _)| *epoch).max().unwrap_or(0);
        if offered < seen {
            return Err(Error::Deposed { offered, seen, path: self.path.clone() });
        }
        if offered > seen {
            let others = kept.into_iter().filter(|(_, id)| id != journal);
            *all = [(offered, journal.to_owned())].into_iter().chain(others).take(MAX_JOURNALS).collect();
            let text: String = all.iter().map(|(epoch, id)| format!("{epoch} {id}\n")).collect();
            if let Err(error) = file::save(&self.path, text) {
                tracing::warn!("cannot keep the controller's epoch: {error}");
            }
        }
        Ok(())
    }

    fn read(&self) -> Vec<(u64, String)> {
        let text = std::fs::read_to_string(&self.path).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        lines.filter_map(|(epoch, journal)| Some((epoch.parse().ok()?, journal.into()))).collect()
    }
}
