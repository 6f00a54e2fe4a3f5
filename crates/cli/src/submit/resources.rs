//! What follows from several options together.

use std::collections::BTreeSet;

use model::Distribution;

use super::hostfile;
use super::options::Options;
use crate::Error;

impl Options {
    /// Reconciles the options with one another, in `resources`. What needs the cluster is left to the controller.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.gather_gres();
        hostfile::read_variable(&mut self.resources)?;
        if self.resources.distribution == Some(Distribution::Arbitrary) {
            return hostfile::list_tasks(&mut self.resources);
        }
        let resources = &mut self.resources;
        let mut seen = BTreeSet::new();
        resources.required_nodes.retain(|node| seen.insert(node.clone()));
        let nodes = resources.min_nodes.unwrap_or(seen.len() as u32);
        if self.fewest_nodes {
            resources.max_nodes = resources.min_nodes;
        }
        if let Some(tasks) = resources.tasks.filter(|&tasks| tasks < nodes) {
            resources.min_nodes = Some(tasks);
            resources.max_nodes = Some(tasks);
            resources.required_nodes.truncate(tasks as usize);
            self.tell(format_args!("Warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"));
        }
        Ok(())
    }

    fn gather_gres(&mut self) {
        let all = self.devices.iter().map(|named| named.request.clone());
        let (some, none): (Vec<_>, Vec<_>) = all.partition(|request| request.gres.count > 0);
        // A step that names none gets its job's, so asking for zero must be told apart from that.
        self.step.no_gres = some.is_empty() && (self.step.no_gres || !none.is_empty());
        self.resources.gres = some;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::submit::Front;
    use crate::submit::reader::tests::read;

    fn settled(line: &str) -> Options {
        let mut options = read(Front::Srun, "", &format!("-Q {line}")).unwrap();
        options.settle().unwrap();
        options
    }

    #[test]
    fn there_are_never_more_nodes_than_tasks() {
        let resources = settled("-N3 -n2").resources;
        assert_eq!((resources.min_nodes, resources.max_nodes), (Some(2), Some(2)));
        assert_eq!(settled("-w a,a,b,c -n2").resources.required_nodes, ["a", "b"]);
    }

    #[test]
    fn an_arbitrary_list_keeps_its_repeats_and_counts_the_tasks() {
        let resources = settled("-m arbitrary -w b,a,b").resources;
        assert_eq!((resources.tasks, resources.required_nodes.concat()), (Some(3), "bab".to_owned()));
    }

    #[test]
    fn a_step_that_asks_for_no_gpu_differs_from_one_that_says_nothing() {
        assert!(settled("--gpus=0").step.no_gres && settled("--gres=none").step.no_gres && !settled("").step.no_gres);
    }
}
