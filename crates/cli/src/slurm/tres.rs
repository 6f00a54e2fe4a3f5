//! Trackable and generic resources, as Slurm writes them.

use model::grammar::gres::GPU;
use model::{Gres, GresScope, Megabytes, NodeView, Resources, Tres, tres};

/// Slurm writes amounts in two orders, and leaves out zeroes in both.
pub trait TresText {
    /// As `squeue` and `scontrol` have it: `cpu=4,mem=2G,node=2,billing=4,gres/gpu=2`.
    fn by_kind(&self) -> String;

    /// As `sacct` has it: `billing=4,cpu=4,gres/gpu=2,mem=2G,node=2`, with the memory as `memory` writes it.
    fn by_name(&self, memory: impl Fn(Megabytes) -> String) -> String;
}

impl TresText for Tres {
    fn by_kind(&self) -> String {
        entries(self, |memory| memory.to_string()).join(",")
    }

    fn by_name(&self, memory: impl Fn(Megabytes) -> String) -> String {
        let mut entries = entries(self, memory);
        entries.sort();
        entries.join(",")
    }
}

fn entries(amounts: &Tres, memory: impl Fn(Megabytes) -> String) -> Vec<String> {
    let entry = |(name, count)| match name {
        tres::MEMORY => format!("{name}={}", memory(Megabytes(count))),
        _ => format!("{name}={count}"),
    };
    amounts.iter().filter(|(_, count)| *count > 0).map(entry).collect()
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

/// A node's `Gres`: `gpu:a100:2(S:0-1)`.
pub fn node_gres(view: &NodeView) -> Option<String> {
    listed(super::hardware::placed_gres(&view.node.spec.inventory))
}

/// A node's `GresUsed`: `gpu:0`, or for those of a kind `gpu:a100:1(IDX:0)`.
pub fn node_gres_used(view: &NodeView) -> Option<String> {
    listed(view.node.spec.inventory.gres.iter().map(|gres| {
        let mut used = model::IndexSet::default();
        let allocations = view
            .allocated_gres
            .iter()
            .filter(|allocation| allocation.name == gres.name && allocation.kind == gres.kind);
        for allocation in allocations {
            used.add(&allocation.indices);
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
    use model::{GresAllocation, GresRequest, IndexSet};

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
        view.node.spec.inventory.cpus = 4;
        view.node.spec.inventory.gres = model::grammar::gres::list("gpu:a100:2,nic:1").unwrap();
        let allocation = GresAllocation { name: "gpu".into(), kind: Some("a100".into()), indices: IndexSet::single(1) };
        view.allocated_gres.push(allocation);
        assert_eq!(
            Tres::configured([&view.node.spec.inventory]).by_kind(),
            "cpu=4,billing=4,gres/gpu=2,gres/gpu:a100=2,gres/nic=1"
        );
        assert_eq!(api::nodes::tres_in_use(&view).by_kind(), "cpu=1,gres/gpu=1,gres/gpu:a100=1");
        assert_eq!(node_gres_used(&view).unwrap(), "gpu:a100:1(IDX:1),nic:0");
    }
}
