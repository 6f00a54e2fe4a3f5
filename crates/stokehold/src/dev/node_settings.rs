//! `--set-node NODES:KEY=VALUE`: the settings in which a dev cluster's nodes differ.

use config::{Layers, Origin};
use model::grammar::hostlist;

use crate::error::Error;

const ORIGIN: Origin = Origin::Option("--set-node");
/// What dev mode gives each node itself.
const CHOSEN: [&str; 3] = ["compute.name", "compute.listen", "compute.address"];

/// The assignments of each of the nodes in `names`, checked together with the cluster's settings.
pub fn of_each(names: &[String], options: &[String], cluster: &Layers) -> Result<Vec<Vec<String>>, Error> {
    let mut each = vec![Vec::new(); names.len()];
    for option in options {
        let (nodes, assignment) = split(option)?;
        for name in nodes {
            let position = names.iter().position(|known| *known == name);
            let position = position.ok_or(Error::NoSuchNode { name: name.as_str().into(), nodes: names.len() })?;
            each[position].push(assignment.to_owned());
        }
    }
    for assignments in each.iter_mut().filter(|assignments| !assignments.is_empty()) {
        let mut layers = cluster.clone();
        for assignment in assignments.iter() {
            layers.assign(assignment, &ORIGIN)?;
        }
        if let Some(key) = CHOSEN.into_iter().find(|key| *layers.origin(key) == ORIGIN) {
            return Err(Error::Reserved { origin: ORIGIN, key });
        }
        if implies_detection(&layers)? {
            assignments.push("compute.detect-gpus=true".into());
        }
    }
    Ok(each)
}

/// Whoever asks for the host's GPUs, without naming their files, wants them detected.
pub fn implies_detection(layers: &Layers) -> Result<bool, Error> {
    let is_left_to_dev_mode = *layers.origin("compute.detect-gpus") == Origin::Dev;
    let is_asked = *layers.origin("compute.gres") != Origin::Default;
    Ok(layers.settings()?.compute.hardware.gpu_count().is_none() && is_asked && is_left_to_dev_mode)
}

fn split(option: &str) -> Result<(Vec<String>, &str), Error> {
    let malformed = || Error::NodeSetting(option.into());
    let (nodes, assignment) = option.split_once(':').ok_or_else(malformed)?;
    let nodes = hostlist::expand(nodes).map_err(|_| malformed())?;
    if nodes.is_empty() || !assignment.trim_start().starts_with("compute.") {
        return Err(malformed());
    }
    Ok((nodes, assignment))
}
