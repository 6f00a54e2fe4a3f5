//! What a job asks of sockets, cores and threads, and what a node has of them, as Slurm writes it.

use model::grammar::gres::GPU;
use model::{Device, Gres, HardwareRequest, IndexSet, Inventory, NodeSpec};

/// A count, or `*` where any will do.
pub fn or_any(count: Option<u32>) -> String {
    count.map_or_else(|| "*".into(), |count| count.to_string())
}

/// `2:*:1`.
pub fn sockets_cores_threads(asked: &HardwareRequest) -> String {
    [asked.sockets_per_node, asked.cores_per_socket, asked.threads_per_core].map(or_any).join(":")
}

/// How many cores a node keeps for the system.
pub fn specialised_cores(inventory: &Inventory) -> u32 {
    inventory.system_cpus.count() / inventory.grid().threads_per_core
}

/// Each of a node's generic resources, with the sockets that its devices are beside: `gpu:a100:2(S:0-1)`.
pub fn placed_gres(inventory: &Inventory) -> impl Iterator<Item = String> {
    let grid = inventory.grid();
    inventory.gres.iter().enumerate().map(move |(position, gres)| {
        let earlier = inventory.gres[..position].iter().filter(|other| other.name == gres.name);
        let own = IndexSet::counted(earlier.map(|other: &Gres| other.count).fold(0, u32::saturating_add), gres.count);
        let devices = inventory.devices.iter().filter(|device| device.name == gres.name && own.contains(device.index));
        let sockets: IndexSet = devices.flat_map(|device| device.cpus.iter()).map(|cpu| grid.socket_of(cpu)).collect();
        if sockets.is_empty() { gres.to_string() } else { format!("{gres}(S:{sockets})") }
    })
}

/// The cores beside a device. Empty where all are equally near.
pub fn cores_beside(device: &Device, inventory: &Inventory) -> IndexSet {
    let grid = inventory.grid();
    device.cpus.iter().map(|cpu| grid.core_of(cpu)).collect()
}

/// Whether a job can open only the GPUs that it was given, or why not. Absent on a node that has none.
pub fn gpu_enforcement(spec: &NodeSpec) -> Option<&'static str> {
    let gpus = spec.inventory.count_of(GPU);
    let with_files = spec.inventory.devices.iter().filter(|device| device.name == GPU && !device.files.is_empty());
    if gpus == 0 {
        None
    } else if (with_files.count() as u32) < gpus {
        Some("No (GPUs are not enforced: their device files are not known; set compute.gres-files)")
    } else if !spec.controllers.iter().any(|controller| controller == "devices") {
        Some("No (GPUs are not enforced: no cgroup device program; run stokehold doctor on the node)")
    } else {
        Some("Yes")
    }
}

#[cfg(test)]
mod tests {
    use model::grammar::gres;

    use super::*;

    fn spec() -> NodeSpec {
        let gpu = |index, first| Device {
            name: GPU.into(),
            index,
            cpus: IndexSet::counted(first, 4),
            files: vec![format!("/dev/nvidia{index}")],
            ..Device::default()
        };
        let inventory = Inventory {
            cpus: 16,
            sockets: 2,
            cores_per_socket: 4,
            threads_per_core: 2,
            gres: gres::list("gpu:a100:2,nic:1,gpu:t4:1").unwrap(),
            devices: vec![gpu(0, 0), gpu(1, 8), gpu(2, 12)],
            ..Inventory::default()
        };
        NodeSpec { inventory, ..NodeSpec::default() }
    }

    #[test]
    fn each_kind_of_device_is_shown_with_its_own_sockets() {
        let inventory = spec().inventory;
        assert_eq!(Vec::from_iter(placed_gres(&inventory)), ["gpu:a100:2(S:0-1)", "nic:1", "gpu:t4:1(S:1)"]);
        assert_eq!(cores_beside(&inventory.devices[2], &inventory).to_string(), "6-7");
    }

    #[test]
    fn gpus_are_enforced_only_with_their_files_and_a_device_program() {
        let mut spec = spec();
        assert!(gpu_enforcement(&spec).unwrap().contains("no cgroup device program"));
        spec.controllers.push("devices".into());
        assert_eq!(gpu_enforcement(&spec), Some("Yes"));
        spec.inventory.devices[1].files.clear();
        assert!(gpu_enforcement(&spec).unwrap().contains("files are not known"));
        assert_eq!(gpu_enforcement(&NodeSpec::default()), None);
    }
}
