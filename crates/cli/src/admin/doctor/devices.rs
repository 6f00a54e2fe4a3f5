//! Whether jobs are kept to their own GPUs and other devices.

use model::Node;
use model::grammar::gres::GPU;

/// On one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforcement {
    Enforced,
    /// The devices have files, and the helper cannot attach a device program.
    NoKernelSupport,
    /// Some of its GPUs are only counted.
    NoFiles,
}

/// None for a node that has no devices, or whose helper has not been heard from.
pub fn enforcement(node: &Node) -> Option<Enforcement> {
    if node.spec.incarnation.is_empty() || node.lost.is_some() {
        return None;
    }
    let inventory = &node.spec.inventory;
    let with_files: Vec<_> = inventory.devices.iter().filter(|device| !device.files.is_empty()).collect();
    let gpus_with_files = with_files.iter().filter(|device| device.name == GPU).count();
    let has_controller = node.spec.controllers.iter().any(|name| name == "devices");
    if !with_files.is_empty() && !has_controller {
        Some(Enforcement::NoKernelSupport)
    } else if gpus_with_files < inventory.count_of(GPU) as usize {
        Some(Enforcement::NoFiles)
    } else {
        (!with_files.is_empty()).then_some(Enforcement::Enforced)
    }
}
