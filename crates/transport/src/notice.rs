//! What a daemon has last been told of its cluster, kept so that it holds after a restart with no controller there.

use std::collections::BTreeSet;
use std::path::Path;

use proto::Message;

use super::{Error, file};
use crate::Notice;

const FILE: &str = "notice";

pub(super) fn load(folder: &Path) -> Notice {
    file::load(&folder.join(FILE)).unwrap_or_default()
}

pub(super) fn save(folder: &Path, notice: &Notice) -> Result<(), Error> {
    let notice = Notice { next_authority: None, settings: None, ..notice.clone() };
    if load(folder) != notice {
        file::save(&folder.join(FILE), notice.encode_to_vec())?;
    }
    Ok(())
}

/// The controllers' addresses: those between the commas of `given`, and then those that the daemon has learnt. One on
/// the first controller's host names it as `local_controller`, as `given` has the shortest way to it already.
pub(super) fn addresses(folder: &Path, given: &str, local_controller: Option<&str>) -> Vec<String> {
    let mut others = load(folder).controllers;
    others.retain(|controller| Some(&*controller.name) != local_controller);
    with_further_addresses(given, others.into_iter().flat_map(|controller| controller.addresses))
}

/// Those between the commas of `given`, and then `further`, each once.
pub(super) fn with_further_addresses(given: &str, further: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut all: Vec<String> = given.split(',').map(str::to_owned).chain(further).collect();
    let mut seen = BTreeSet::new();
    all.retain(|address| !address.is_empty() && seen.insert(address.clone()));
    all
}
