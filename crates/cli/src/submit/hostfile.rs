//! Lists of nodes, in an option or in a file, and the arbitrary distribution, which has a task for each entry.

use std::collections::BTreeSet;
use std::io;

use model::grammar::hostlist;
use model::{Distribution, ParseError, Resources, Text, limits};

use super::script::read_file;
use super::words;
use crate::getopt::utf8;
use crate::{Error, Failure};

/// A list of nodes that cannot be read, or does not fit the tasks.
#[derive(Debug, thiserror::Error)]
pub enum HostfileError {
    #[error("Unable to read the node file {path}: {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error("The node file {path} names no node")]
    Empty { path: Text },
    #[error("{cause} (from {VARIABLE})")]
    InVariable { cause: Error },
    #[error("--distribution=arbitrary needs --nodelist, --nodefile or {VARIABLE}")]
    NoList,
    #[error(
        "--distribution=arbitrary or {VARIABLE} needs a node for each task: there are {tasks} tasks, and {listed} in the list"
    )]
    TooFewNodes { tasks: u32, listed: usize },
    #[error("--distribution=arbitrary or {VARIABLE} needs at most {limit} tasks")]
    TooManyTasks { limit: usize },
    #[error(
        "--distribution=arbitrary or {VARIABLE} needs a list that agrees with --nodes: its {tasks} tasks are on {nodes}"
    )]
    NodeCount { tasks: usize, nodes: usize },
}

impl Failure for HostfileError {}

const VARIABLE: &str = "SLURM_HOSTFILE";

/// A list, or with a slash the file that has one.
pub fn nodes(value: &Text) -> Result<Vec<String>, Error> {
    if value.0.contains(&b'/') { read(value) } else { expand(utf8(value)?.lines()) }
}

/// Lists on any number of lines, with `#` comments.
pub fn read(path: &Text) -> Result<Vec<String>, Error> {
    let bytes = read_file(path.as_path(), limits::SPEC_BYTES)
        .and_then(crate::encoding::plain)
        .map_err(|error| HostfileError::Unreadable { path: path.clone(), cause: error })?;
    let file = Text::from(words::trim_start(&bytes));
    expand(utf8(&file)?.split(['\r', '\n']).filter_map(|line| line.split('#').next()))
}

/// For nodes that are to be used: with none, the job would run anywhere.
pub fn read_required(path: &Text) -> Result<Vec<String>, Error> {
    let nodes = read(path)?;
    if nodes.is_empty() {
        return Err(HostfileError::Empty { path: path.clone() }.into());
    }
    Ok(nodes)
}

/// `node*4` is four times the same.
fn expand<'a>(lists: impl Iterator<Item = &'a str>) -> Result<Vec<String>, Error> {
    let mut nodes = Vec::new();
    for item in lists.flat_map(hostlist::items) {
        let (names, times) = item.rsplit_once('*').unwrap_or((item, "1"));
        let Some(times) = times.parse::<usize>().ok().filter(|&times| times > 0 && !names.is_empty()) else {
            return Err(ParseError::malformed(item, "a node with a count, such as node1*4").into());
        };
        let names = hostlist::expand(names)?;
        if names.len().saturating_mul(times).saturating_add(nodes.len()) > limits::HOSTS {
            return Err(ParseError::limit(item, limits::HOSTS, "names in a host list").into());
        }
        nodes.extend(names.into_iter().flat_map(|name| std::iter::repeat_n(name, times)));
    }
    Ok(nodes)
}

/// Where no option names nodes, SLURM_HOSTFILE does, and overrules `--distribution`.
pub fn read_variable(resources: &mut Resources) -> Result<(), Error> {
    let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty() && resources.required_nodes.is_empty());
    let Some(path) = path else { return Ok(()) };
    resources.required_nodes =
        read_required(&path.into()).map_err(|error| HostfileError::InVariable { cause: error })?;
    resources.distribution = Some(Distribution::Arbitrary);
    resources.plane = None;
    Ok(())
}

/// Leaves the list with an entry for each task.
pub fn list_tasks(resources: &mut Resources) -> Result<(), Error> {
    let list = &mut resources.required_nodes;
    if list.is_empty() {
        return Err(HostfileError::NoList.into());
    }
    let mut seen = BTreeSet::new();
    let mut distinct: Vec<String> = list.iter().filter(|node| seen.insert(*node)).cloned().collect();
    let most = resources.max_nodes.map_or(usize::MAX, |most| most as usize);
    match (resources.tasks, resources.tasks_per_node) {
        (Some(tasks), _) if tasks as usize > list.len() => {
            return Err(HostfileError::TooFewNodes { tasks, listed: list.len() }.into());
        }
        (Some(tasks), _) => list.truncate(tasks as usize),
        (None, Some(each)) => {
            distinct.truncate(most);
            if distinct.len().saturating_mul(each as usize) > limits::HOSTS {
                return Err(HostfileError::TooManyTasks { limit: limits::HOSTS }.into());
            }
            *list = distinct.into_iter().flat_map(|node| std::iter::repeat_n(node, each as usize)).collect();
        }
        (None, None) => {
            let first: BTreeSet<String> = distinct.into_iter().take(most).collect();
            list.retain(|node| first.contains(node));
        }
    }
    let nodes = list.iter().collect::<BTreeSet<_>>().len();
    if !(resources.min_nodes.unwrap_or(1) as usize..=most).contains(&nodes) {
        return Err(HostfileError::NodeCount { tasks: list.len(), nodes }.into());
    }
    resources.tasks = Some(list.len() as u32);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::submit::Front;
    use crate::submit::reader::tests::read;

    fn listed(line: &str) -> Result<String, String> {
        let mut resources = read(Front::Srun, "", line)?.resources;
        list_tasks(&mut resources).map_err(|error| error.to_string())?;
        assert_eq!(resources.tasks, Some(resources.required_nodes.len() as u32));
        Ok(resources.required_nodes.concat())
    }

    #[test]
    fn the_list_keeps_its_order_and_is_cut_to_the_tasks_or_nodes() {
        assert_eq!(listed("-w b*2,a,c*2,b").unwrap(), "bbaccb");
        assert_eq!(listed("-w b,a,b -n2").unwrap(), "ba");
        assert_eq!(listed("-w b,a,c,b -N2").unwrap(), "bab");
        assert_eq!(listed("-w b,a,b --ntasks-per-node=2").unwrap(), "bbaa");
    }

    #[test]
    fn a_list_that_does_not_fit_the_counts_is_refused() {
        for (line, why) in [("-w a,b -n3", "3 tasks"), ("-w a,a,b -n2 -N2", "--nodes"), ("-w a*x", "node1*4")] {
            assert!(listed(line).unwrap_err().contains(why), "{line}");
        }
    }
}
