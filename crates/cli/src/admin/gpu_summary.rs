//! The GPUs of some nodes in a few figures, for `stokehold status` and `stokehold top`.

use model::grammar::gres::GPU;
use model::{GpuLoad, NodeAllocation, NodeView};

#[derive(Default)]
pub struct GpuSummary {
    pub count: u64,
    /// Whole, or as shards.
    pub held: u64,
    pub load: GpuLoad,
}

impl GpuSummary {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeView>) -> Self {
        let mut summary = Self::default();
        for view in nodes {
            let inventory = &view.node.spec.inventory;
            let allocated = NodeAllocation { gres: view.allocated_gres.clone(), ..NodeAllocation::default() };
            summary.count += u64::from(inventory.count_of(GPU));
            summary.held += inventory.gpus_used_by(&allocated).len();
            summary.load.add(&view.gpu_load.unwrap_or_default());
        }
        summary
    }

    /// What is measured of them.
    pub fn load_in_words(&self) -> String {
        let Self { count, load, .. } = self;
        let mut parts = Vec::new();
        parts.extend(load.utilisation().map(|percent| format!("{percent}% utilised")));
        parts.extend(load.used_bytes.map(|bytes| format!("{} of memory used", gigabytes(bytes))));
        if load.idle > 0 {
            parts.push(format!("{} held but idle", load.idle));
        }
        if load.measured < *count {
            parts.push(format!("utilisation not measured on {}", count - load.measured));
        }
        parts.join(", ")
    }
}

/// As `45% 12.0G`, for a cell of a table.
pub fn brief(load: &GpuLoad) -> String {
    let utilisation = load.utilisation().map_or("-".into(), |percent| format!("{percent}%"));
    format!("{utilisation} {}", load.used_bytes.map_or("-".into(), gigabytes))
}

fn gigabytes(bytes: u64) -> String {
    format!("{:.1}G", bytes as f64 / f64::from(1 << 30))
}
