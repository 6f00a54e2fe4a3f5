//! Trackable and generic resources, as Slurm writes them.

use std::collections::BTreeMap;

use model::grammar::gres::GPU;
use model::{Gres, GresScope, JobView, Megabytes, NodeView, Resources, Share};

/// Amounts of resources. Slurm writes them in two orders, so this has no `Display`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tres {
    pub cpus: u64,
    pub memory: Megabytes,
    pub nodes: u64,
    pub billing: u64,
    /// By `gpu` or `gpu:a100`. The first counts those of the second too.
    pub gres: BTreeMap<String, u64>,
    pub licenses: BTreeMap<String, u64>,
}

impl Tres {
    /// What a job was given, or until then what it asks for.
    pub fn of_job(view: &JobView) -> Self {
        let resources = &view.job.spec.resources;
        match &view.job.run {
            Some(run) => Self::of_shares(&run.shares).billed(resources),
            None => Self::requested(resources, view.nodes, view.cpus, view.memory),
        }
    }

    /// A job's request, given the counts that the scheduler made of it.
    pub fn requested(resources: &Resources, nodes: u32, cpus: u32, memory: Megabytes) -> Self {
        let mut tres = Self { cpus: cpus.into(), memory, nodes: nodes.into(), ..Self::default() };
        let devices = resources.devices(|gres, per| {
            gres.count.saturating_mul(match per {
                GresScope::Job => 1,
                GresScope::Node | GresScope::Socket => nodes,
                GresScope::Task => tasks(resources, nodes),
            })
        });
        for Gres { name, kind, count } in devices {
            tres.add_gres(&name, kind.as_deref(), count.into());
        }
        tres.billed(resources)
    }

    /// What a step has. For a job's, follow it with [`Tres::billed`].
    pub fn of_shares(shares: &[Share]) -> Self {
        let mut tres = Self { nodes: shares.len() as u64, ..Self::default() };
        for share in shares {
            tres.cpus += share.cpus.len();
            tres.memory.0 = tres.memory.0.saturating_add(share.memory.0);
            for gres in &share.gres {
                tres.add_gres(&gres.name, gres.kind.as_deref(), gres.indices.len());
            }
        }
        tres
    }

    /// With what only a whole job has: its licenses, and one unit of billing for each CPU.
    pub fn billed(mut self, resources: &Resources) -> Self {
        self.billing = self.cpus;
        self.licenses = resources.licenses.iter().map(|license| (license.name.clone(), license.count.into())).collect();
        self
    }

    /// The sum of what these nodes have, with `nodes` left at zero as in a node's `CfgTRES`.
    pub fn configured<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> Self {
        let mut tres = Self::default();
        for spec in nodes.into_iter().map(|view| &view.node.spec) {
            tres.cpus += u64::from(spec.cpus);
            tres.memory.0 = tres.memory.0.saturating_add(spec.memory.0);
            for gres in &spec.gres {
                tres.add_gres(&gres.name, gres.kind.as_deref(), gres.count.into());
            }
        }
        Self { billing: tres.cpus, ..tres }
    }

    /// A node's `AllocTRES`.
    pub fn allocated(view: &NodeView) -> Self {
        let mut tres = Self { cpus: view.allocated_cpus.into(), memory: view.allocated_memory, ..Self::default() };
        for gres in &view.allocated_gres {
            tres.add_gres(&gres.name, gres.kind.as_deref(), gres.indices.len());
        }
        tres
    }

    fn add_gres(&mut self, name: &str, kind: Option<&str>, count: u64) {
        for key in [Some(name.to_owned()), kind.map(|kind| format!("{name}:{kind}"))].into_iter().flatten() {
            let total = self.gres.entry(key).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// As `squeue` and `scontrol` have it: `cpu=4,mem=2G,node=2,billing=4,gres/gpu=2`. Zeroes are left out.
    pub fn by_kind(&self) -> String {
        self.entries(self.memory.to_string()).join(",")
    }

    /// As `sacct` has it: `billing=4,cpu=4,gres/gpu=2,mem=2G,node=2`, with the memory as `memory` writes it.
    pub fn by_name(&self, memory: impl FnOnce(Megabytes) -> String) -> String {
        let mut entries = self.entries(memory(self.memory));
        entries.sort();
        entries.join(",")
    }

    fn entries(&self, memory: String) -> Vec<String> {
        let counted = |name: &str, count: u64| (count > 0).then(|| format!("{name}={count}"));
        let memory = (self.memory.0 > 0).then(|| format!("mem={memory}"));
        let fixed = [counted("cpu", self.cpus), memory, counted("node", self.nodes), counted("billing", self.billing)];
        let gres = self.gres.iter().map(|(name, count)| counted(&format!("gres/{name}"), *count));
        let licenses = self.licenses.iter().map(|(name, count)| counted(&format!("license/{name}"), *count));
        fixed.into_iter().chain(gres).chain(licenses).flatten().collect()
    }
}

/// The tasks that a request comes to on this many nodes.
pub fn tasks(resources: &Resources, nodes: u32) -> u32 {
    resources.tasks.unwrap_or_else(|| nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1)))
}

/// The CPUs that a request needs on each of its nodes: `MinCPUsNode`.
pub fn min_cpus(resources: &Resources) -> u32 {
    let per_task = resources.cpus_per_task.unwrap_or(1);
    let least = resources.min_cpus_per_node.max(resources.cpus_per_gpu).unwrap_or(1);
    let tasks = if resources.overcommit { 1 } else { resources.tasks_per_node.unwrap_or(1) };
    per_task.saturating_mul(tasks).max(least)
}

/// The memory that a job asks for: on each CPU, or else on each node. The default is that of the nodes that it has, or
/// would get.
pub fn memory_asked(view: &JobView) -> (Option<Megabytes>, Option<Megabytes>) {
    let resources = &view.job.spec.resources;
    match (resources.memory_per_cpu, resources.memory_per_node) {
        (Some(per_cpu), _) => (Some(per_cpu), None),
        (None, None) if resources.memory_per_gpu.is_none() => {
            (Some(Megabytes(view.memory.0 / u64::from(view.cpus.max(1)))), None)
        }
        (None, per_node) => (None, Some(per_node.unwrap_or_default())),
    }
}

fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(",")).filter(|list| !list.is_empty())
}

/// `TresPerNode` and its like: `gres:gpu:2`.
pub fn per(resources: &Resources, scope: GresScope) -> Option<String> {
    listed(resources.gres.iter().filter(|request| request.per == scope).map(|request| format!("gres:{}", request.gres)))
}

/// `CpusPerTres`: `gres:gpu:2`.
pub fn cpus_per_gpu(resources: &Resources) -> Option<String> {
    resources.cpus_per_gpu.map(|cpus| format!("gres:{GPU}:{cpus}"))
}

/// `MemPerTres`: `gres:gpu:1024`.
pub fn memory_per_gpu(resources: &Resources) -> Option<String> {
    resources.memory_per_gpu.map(|memory| format!("gres:{GPU}:{}", memory.0))
}

/// A job's licenses: `ansys,matlab:2`.
pub fn licenses(resources: &Resources) -> Option<String> {
    let licenses = resources.licenses.iter();
    listed(licenses.map(|license| if license.count == 1 { license.name.clone() } else { license.to_string() }))
}

/// A node's `Gres`: `gpu:a100:2`.
pub fn node_gres(view: &NodeView) -> Option<String> {
    listed(view.node.spec.gres.iter().map(Gres::to_string))
}

/// A node's `GresUsed`: `gpu:0`, or for those of a kind `gpu:a100:1(IDX:0)`.
pub fn node_gres_used(view: &NodeView) -> Option<String> {
    listed(view.node.spec.gres.iter().map(|gres| {
        let mut used = model::IndexSet::default();
        let shares = view.allocated_gres.iter().filter(|share| share.name == gres.name && share.kind == gres.kind);
        for share in shares {
            used.add(&share.indices);
        }
        let counted = Gres { count: used.count(), ..gres.clone() };
        match (&gres.kind, used.is_empty()) {
            (None, _) => counted.to_string(),
            (Some(_), true) => format!("{counted}(IDX:N/A)"),
            (Some(_), false) => format!("{counted}(IDX:{used})"),
        }
    }))
}

#[cfg(test)]
mod tests {
    use model::{GresRequest, GresShare, IndexSet};

    use super::*;

    #[test]
    fn a_request_is_multiplied_out_and_written_in_either_order() {
        let request = |text: &str, per| GresRequest { gres: text.parse().unwrap(), per };
        let resources = Resources {
            tasks: Some(3),
            gres: vec![request("gpu:a100:1", GresScope::Task), request("nic:2", GresScope::Node)],
            licenses: vec!["matlab".parse().unwrap()],
            ..Resources::default()
        };
        let tres = Tres::requested(&resources, 2, 4, Megabytes(2048));
        let gres = "gres/gpu=3,gres/gpu:a100=3,gres/nic=4,license/matlab=1";
        assert_eq!(tres.by_kind(), format!("cpu=4,mem=2G,node=2,billing=4,{gres}"));
        let gres = "gres/gpu:a100=3,gres/gpu=3,gres/nic=4,license/matlab=1";
        assert_eq!(tres.by_name(|memory| format!("{}M", memory.0)), format!("billing=4,cpu=4,{gres},mem=2048M,node=2"));
        assert_eq!(per(&resources, GresScope::Task).unwrap(), "gres:gpu:a100:1");
        assert_eq!(per(&resources, GresScope::Job), None);
    }

    #[test]
    fn a_node_shows_what_it_has_and_what_is_in_use() {
        let mut view = NodeView { allocated_cpus: 1, ..NodeView::default() };
        view.node.spec.cpus = 4;
        view.node.spec.gres = model::grammar::gres::list("gpu:a100:2,nic:1").unwrap();
        let share = GresShare { name: "gpu".into(), kind: Some("a100".into()), indices: IndexSet::single(1) };
        view.allocated_gres.push(share);
        assert_eq!(Tres::configured([&view]).by_kind(), "cpu=4,billing=4,gres/gpu=2,gres/gpu:a100=2,gres/nic=1");
        assert_eq!(Tres::allocated(&view).by_kind(), "cpu=1,gres/gpu=1,gres/gpu:a100=1");
        assert_eq!(node_gres_used(&view).unwrap(), "gpu:a100:1(IDX:1),nic:0");
    }
}
