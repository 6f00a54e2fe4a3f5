//! The nodes that take work and have a free core, in order of preference, so that a job looks at few others.

use std::collections::BTreeSet;

use super::NodeName;
use crate::index::toggle;
use crate::layout::FreeInventory;

/// The lowest is offered first. Nodes with few free GPUs come before those with many, so that jobs with no GPU leave
/// the GPUs' cores alone, and small GPU jobs leave whole nodes for large ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    weight: u32,
    pub free_gpus: u32,
    pub occupancy: Occupancy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occupancy {
    InUse,
    /// Each of its free cores is the last for one of its free GPUs.
    Tight,
    /// These come last, which keeps them whole for jobs that need all of one.
    Idle,
}

/// What a search has no use for. A supply may leave those nodes out, and need not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub least_gpus: u32,
    pub only_idle: bool,
    pub avoids_tight: bool,
}

impl Rank {
    pub fn of(weight: u32, inventory: &FreeInventory) -> Self {
        let free_gpus = inventory.free_gpus();
        let occupancy = if inventory.is_idle() {
            Occupancy::Idle
        } else if inventory.free_cores() <= free_gpus {
            Occupancy::Tight
        } else {
            Occupancy::InUse
        };
        Self { weight, free_gpus, occupancy }
    }
}

impl Wanted {
    /// If nodes of that rank are of no use, the next rank that may be.
    fn next_after(self, rank: Rank) -> Option<Rank> {
        if rank.free_gpus < self.least_gpus {
            return Some(Rank { free_gpus: self.least_gpus, occupancy: Occupancy::InUse, ..rank });
        }
        let is_too_full = match rank.occupancy {
            Occupancy::InUse => self.only_idle,
            Occupancy::Tight => self.only_idle || self.avoids_tight,
            Occupancy::Idle => false,
        };
        is_too_full.then_some(Rank { occupancy: Occupancy::Idle, ..rank })
    }

    pub fn admits(self, rank: Rank) -> bool {
        self.next_after(rank).is_none()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenNodes(BTreeSet<(Rank, NodeName<String>)>);

impl OpenNodes {
    pub fn enter(&mut self, name: &str, rank: Rank, present: bool) {
        toggle(&mut self.0, (rank, NodeName(name.to_owned())), present);
    }

    pub fn names(&self, wanted: Wanted) -> impl Iterator<Item = &str> {
        let mut rest = self.0.range(..);
        std::iter::from_fn(move || {
            loop {
                let (rank, name) = rest.next()?;
                match wanted.next_after(*rank) {
                    Some(next) => rest = self.0.range((next, NodeName(String::new()))..),
                    None => return Some(name.0.as_str()),
                }
            }
        })
    }
}
