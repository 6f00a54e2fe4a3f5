//! Lists of nodes, in an option or in a file.

use std::io;

use api::resources::ArbitraryError;
use model::grammar::hostlist;
use model::{Distribution, ParseError, Resources, Text, limits};

use super::script::read_file;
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
    let file = Text::from(api::text::trim_start(&bytes));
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

impl From<ArbitraryError> for HostfileError {
    fn from(error: ArbitraryError) -> Self {
        match error {
            ArbitraryError::NoList => Self::NoList,
            ArbitraryError::TooFewNodes { tasks, listed } => Self::TooFewNodes { tasks, listed },
            ArbitraryError::TooManyTasks { limit } => Self::TooManyTasks { limit },
            ArbitraryError::NodeCount { tasks, nodes } => Self::NodeCount { tasks, nodes },
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::submit::Front;
    use crate::submit::reader::tests::read;

    fn listed(line: &str) -> Result<String, String> {
        let mut options = read(Front::Srun, "", &format!("-m arbitrary {line}"))?;
        options.settle().map_err(|error| error.to_string())?;
        let resources = options.resources;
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
