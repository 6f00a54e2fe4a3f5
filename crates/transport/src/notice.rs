//! What a daemon has last been told of its cluster, kept so that it holds after a restart with no controller there.

use std::path::Path;

use proto::Message;

use super::{Error, file};
use crate::Notice;

const FILE: &str = "notice";

pub(super) fn kept(folder: &Path) -> Notice {
    file::load(&folder.join(FILE)).unwrap_or_default()
}

pub(super) fn keep(folder: &Path, notice: &Notice) -> Result<(), Error> {
    if kept(folder) == *notice { Ok(()) } else { file::save(&folder.join(FILE), notice.encode_to_vec()) }
}

/// Those between the commas of `given`, and then those that it has learnt. A daemon on the first controller's host
/// names it as `beside`: that one is among the given ones, by the shortest way.
pub(super) fn addresses(folder: &Path, given: &str, beside: Option<&str>) -> Vec<String> {
    let others = kept(folder).controllers.into_iter().filter(|controller| Some(&*controller.name) != beside);
    let mut all: Vec<String> = given.split(',').map(str::to_owned).collect();
    all.extend(others.flat_map(|controller| controller.addresses));
    let mut seen = std::collections::BTreeSet::new();
    all.retain(|address| !address.is_empty() && seen.insert(address.clone()));
    all
}
