//! The names by which a program's GPU runtime knows the node's GPUs.

use std::str::FromStr;

use crate::grammar::gres::GPU;
use crate::{Device, IndexSet, Inventory, ParseError};

/// Decides which variable tells a program its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuMaker {
    Nvidia,
    Amd,
}

impl GpuMaker {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
        }
    }
}

impl FromStr for GpuMaker {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let found = [Self::Nvidia, Self::Amd].into_iter().find(|maker| maker.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| ParseError::malformed(text, "nvidia or amd"))
    }
}

/// A node's GPUs, as one process finds them.
#[derive(Clone, Copy, Debug)]
pub struct GpuView<'a> {
    pub maker: GpuMaker,
    pub inventory: &'a Inventory,
    /// Its job's GPUs, if a cgroup keeps it from the files of the others.
    pub confined_to: Option<&'a IndexSet>,
}

impl GpuView<'_> {
    /// For `CUDA_VISIBLE_DEVICES` and its like. A runtime numbers from 0 those GPUs that it can open.
    pub fn names(&self, gpus: &IndexSet) -> String {
        if gpus.is_empty() {
            return String::new();
        }
        let uuid = |gpu| Some(self.inventory.device(GPU, gpu)?.uuid.as_str()).filter(|uuid| !uuid.is_empty());
        if let Some(uuids) = gpus.iter().map(uuid).collect::<Option<Vec<_>>>().filter(|_| self.numbers_may_mislead()) {
            return uuids.join(",");
        }
        let position = |gpu: u32| (0..gpu).filter(|earlier| self.can_open(*earlier)).count().to_string();
        gpus.iter().map(position).collect::<Vec<_>>().join(",")
    }

    fn can_open(&self, gpu: u32) -> bool {
        let has_files = self.inventory.device(GPU, gpu).is_some_and(|device| !device.files.is_empty());
        !has_files || self.confined_to.is_none_or(|own| own.contains(gpu))
    }

    /// MIG instances have no numbers. A node numbers GPUs of several kinds by kind, and a runtime by bus address. And a
    /// process that is not confined also finds the GPUs that the node does not offer.
    fn numbers_may_mislead(&self) -> bool {
        let mut gpus = self.inventory.devices.iter().filter(|device| device.name == GPU);
        let kinds = self.inventory.gres.iter().filter(|gres| gres.name == GPU).count();
        let offered = self.inventory.count_of(GPU);
        let shows_gap = |gpu: &Device| self.confined_to.is_none() && minor(gpu).is_some_and(|minor| minor >= offered);
        kinds > 1 || gpus.any(|gpu| gpu.is_mig_instance() || shows_gap(gpu))
    }
}

/// The N of `/dev/nvidiaN`, which counts the host's GPUs from 0.
fn minor(gpu: &Device) -> Option<u32> {
    gpu.files.first()?.strip_prefix("/dev/nvidia")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grammar::gres;

    fn node(list: &str, uuids: [&str; 4], first_minor: u32) -> Inventory {
        let device = |(index, uuid): (u32, &str)| Device {
            name: GPU.into(),
            index,
            uuid: uuid.into(),
            files: vec![format!("/dev/nvidia{}", first_minor + index)],
            ..Device::default()
        };
        Inventory {
            gres: gres::list(list).unwrap(),
            devices: (0..).zip(uuids).map(device).collect(),
            ..Inventory::default()
        }
    }

    /// Of GPU 3 in a job that has 1 and 3: inside its cgroup, and outside.
    fn names(inventory: &Inventory) -> [String; 2] {
        let own = IndexSet::stepped(1, 3, 2);
        let view = |confined_to| GpuView { maker: GpuMaker::Nvidia, inventory, confined_to };
        [Some(&own), None].map(|confined_to| view(confined_to).names(&IndexSet::single(3)))
    }

    const UUIDS: [&str; 4] = ["GPU-a", "GPU-b", "GPU-c", "GPU-d"];

    #[test]
    fn inside_a_cgroup_the_jobs_gpus_are_numbered_from_zero() {
        let mut inventory = node("gpu:4", UUIDS, 0);
        assert_eq!(names(&inventory), ["1", "3"]);
        inventory.devices[0].files.clear();
        assert_eq!(names(&inventory), ["2", "3"]);
        inventory.devices.clear();
        assert_eq!(names(&inventory), ["3", "3"]);
    }

    #[test]
    fn uuids_stand_in_where_numbers_could_name_another_gpu() {
        assert_eq!(names(&node("gpu:4", ["MIG-a", "MIG-b", "GPU-c", "GPU-d"], 0)), ["GPU-d", "GPU-d"]);
        assert_eq!(names(&node("gpu:a100:2,gpu:t4:2", UUIDS, 0)), ["GPU-d", "GPU-d"]);
        assert_eq!(names(&node("gpu:4", UUIDS, 1)), ["1", "GPU-d"]);
        assert_eq!(names(&node("gpu:a100:2,gpu:t4:2", [""; 4], 0)), ["1", "3"]);
    }
}
