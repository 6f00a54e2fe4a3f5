//! What follows from several options together.

use std::collections::BTreeSet;

use model::grammar::gres::GPU;
use model::{Distribution, Gres, GresRequest, GresScope, RefusalKind, Resources};

use super::options::Options;
use super::values;
use crate::Error;

impl Options {
    /// Reconciles the options with one another, in `resources`. What needs the cluster is left to the controller.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.gather_gres();
        if let Some(tasks_per_gpu) = self.gres.tasks_per_gpu {
            self.pair_tasks_with_gpus(tasks_per_gpu)?;
        }
        if self.resources.distribution == Some(Distribution::Arbitrary) {
            return list_tasks(&mut self.resources);
        }
        let (resources, mut seen) = (&mut self.resources, BTreeSet::new());
        resources.required_nodes.retain(|node| seen.insert(node.clone()));
        let nodes = resources.min_nodes.unwrap_or(seen.len() as u32);
        if self.fewest_nodes {
            resources.max_nodes = resources.min_nodes;
        }
        if let Some(tasks) = resources.tasks.filter(|&tasks| tasks < nodes) {
            (resources.min_nodes, resources.max_nodes) = (Some(tasks), Some(tasks));
            resources.required_nodes.truncate(tasks as usize);
            self.tell(format_args!("Warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"));
        }
        Ok(())
    }

    fn gather_gres(&mut self) {
        let given = &self.gres;
        let scopes = [
            (GresScope::Node, &given.per_node),
            (GresScope::Job, &given.per_job),
            (GresScope::Task, &given.per_task),
            (GresScope::Socket, &given.per_socket),
        ];
        let all =
            scopes.into_iter().flat_map(|(per, list)| list.iter().cloned().map(move |gres| GresRequest { gres, per }));
        let (some, none): (Vec<_>, Vec<_>) = all.partition(|request| request.gres.count > 0);
        // A step that names none gets its job's, so asking for zero must be told apart from that.
        self.step.no_gres = some.is_empty() && (self.step.no_gres || !none.is_empty());
        self.resources.gres = some;
    }

    fn pair_tasks_with_gpus(&mut self, each: u32) -> Result<(), Error> {
        let resources = &mut self.resources;
        let gpus = |per| {
            let named = resources.gres.iter().filter(|request| request.per == per && request.gres.name == GPU);
            named.map(|request| request.gres.count).reduce(u32::saturating_add)
        };
        let refuse = |why: &str| Err(RefusalKind::InvalidGres.because(format!("--ntasks-per-gpu {why}")).into());
        match (gpus(GresScope::Job), gpus(GresScope::Node), resources.tasks) {
            _ if gpus(GresScope::Task).or(gpus(GresScope::Socket)).is_some() => {
                return refuse("excludes --gpus-per-task and --gpus-per-socket");
            }
            (Some(gpus), _, Some(tasks)) if tasks.div_ceil(each) != gpus => {
                return refuse("disagrees with -n and --gpus");
            }
            (Some(gpus), _, tasks) => resources.tasks = tasks.or(Some(gpus.saturating_mul(each))),
            (None, Some(gpus), _) => resources.tasks_per_node = Some(gpus.saturating_mul(each)),
            (None, None, Some(tasks)) => {
                let gres = Gres { name: GPU.into(), kind: None, count: tasks.div_ceil(each) };
                resources.gres.push(GresRequest { gres, per: GresScope::Job });
            }
            (None, None, None) => return refuse("needs a count of either GPUs or tasks"),
        }
        if self.gpu_bind.is_none() {
            values::gpu_bind(self, &format!("single:{each}").into())?;
        }
        Ok(())
    }
}

/// The arbitrary distribution has a task for each entry of the node list.
fn list_tasks(resources: &mut Resources) -> Result<(), Error> {
    if resources.required_nodes.is_empty() {
        let missing = || Error::failed("--distribution=arbitrary needs --nodelist, --nodefile or SLURM_HOSTFILE");
        resources.required_nodes = values::node_file(&std::env::var_os("SLURM_HOSTFILE").ok_or_else(missing)?.into())?;
    }
    let listed = resources.required_nodes.len() as u32;
    match *resources.tasks.get_or_insert(listed) {
        tasks if tasks > listed => Err(Error::failed(format!(
            "--distribution=arbitrary needs a node for each task: there are {tasks} tasks, and {listed} in the list"
        ))),
        tasks => {
            resources.required_nodes.truncate(tasks as usize);
            Ok(())
        }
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

    fn gres(line: &str) -> Vec<String> {
        settled(line).resources.gres.iter().map(|request| format!("{}/{}", request.gres, request.per)).collect()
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
    fn each_gpu_option_has_its_scope_and_the_later_count_per_node_stands() {
        assert_eq!(
            gres("--gres=gpu:1,fpga --gpus-per-node=a100:2 -G4"),
            ["fpga:1/node", "gpu:a100:2/node", "gpu:4/job"]
        );
        assert_eq!(gres("--gpus-per-node=2 --gres=fpga"), ["gpu:2/node", "fpga:1/node"]);
        assert_eq!(gres("--gres=gpu:2 --gres=fpga --tres-per-task=cpu=2,gres/gpu=1"), ["fpga:1/node", "gpu:1/task"]);
        assert!(settled("--gpus=0").step.no_gres && settled("--gres=none").step.no_gres && !settled("").step.no_gres);
    }

    #[test]
    fn tasks_per_gpu_gives_whichever_count_is_missing() {
        assert_eq!(settled("--ntasks-per-gpu=2 -G3").resources.tasks, Some(6));
        assert_eq!(gres("--ntasks-per-gpu=2 -n5"), ["gpu:3/job"]);
    }
}
