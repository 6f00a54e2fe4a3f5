//! Which devices a job must be refused. The helper is given their numbers, as it takes no path from this daemon.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use model::grammar::gres::GPU;
use model::{Device, Inventory, NodeAllocation};
use nix::sys::stat::{major, minor};

/// Kind, major and minor, as the kernel gives them to a device program.
pub type DeviceNumber = (u32, u32, u32);

const BLOCK: u32 = 1;
const CHARACTER: u32 = 2;
const NVIDIA_MAJOR: u32 = 195;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot keep jobs from the device {file}: {cause}")]
    Unreadable { file: String, cause: io::Error },
    #[error("cannot keep jobs from {file}, which is not a device; correct compute.gres-files")]
    NotADevice { file: String },
}

/// The files of all of a node's devices, whether it offers them or not.
pub struct DeviceFiles {
    files: BTreeSet<String>,
    /// So that one device's vanishing does not stop the steps of the jobs that have the others.
    last_seen: Mutex<HashMap<String, DeviceNumber>>,
}

impl DeviceFiles {
    pub fn new(inventory: &Inventory, withheld: &[String]) -> Self {
        let offered = inventory.devices.iter().flat_map(|device| &device.files);
        Self { files: offered.chain(withheld).cloned().collect(), last_seen: Mutex::default() }
    }

    /// The devices that a job which owns these files may not open. They are looked up anew each time, as a driver that
    /// is loaded again may number them differently.
    pub fn all_but(&self, own_files: &[String]) -> Result<Vec<DeviceNumber>, Error> {
        let mut own = BTreeSet::new();
        let mut others = BTreeSet::new();
        for file in &self.files {
            let owner = if own_files.contains(file) { &mut own } else { &mut others };
            owner.insert(self.number_of(file)?);
        }
        // One device may have several names.
        Ok(others.difference(&own).copied().collect())
    }

    fn number_of(&self, file: &str) -> Result<DeviceNumber, Error> {
        let mut last_seen = self.last_seen.lock().unwrap_or_else(PoisonError::into_inner);
        match look_up(file) {
            Ok(number) => {
                last_seen.insert(file.to_owned(), number);
                Ok(number)
            }
            Err(error) => last_seen.get(file).copied().or_else(|| nvidia_number(file)).ok_or(error),
        }
    }
}

/// The files of the devices that an allocation has, whole or in part.
pub fn owned_by(allocation: &NodeAllocation, inventory: &Inventory) -> Vec<String> {
    if inventory.devices.is_empty() {
        return Vec::new();
    }
    let gpus = inventory.gpus_used_by(allocation);
    let is_owned = |device: &&Device| match device.name.as_str() {
        GPU => gpus.contains(device.index),
        name => allocation.devices(name).contains(device.index),
    };
    inventory.devices.iter().filter(is_owned).flat_map(|device| device.files.clone()).collect()
}

/// Strict confinement lets a daemon look at any file that it can reach, and it opens none of these.
fn look_up(file: &str) -> Result<DeviceNumber, Error> {
    let found = fs::metadata(file).map_err(|cause| Error::Unreadable { file: file.into(), cause })?;
    let kind = match found.file_type() {
        kind if kind.is_char_device() => CHARACTER,
        kind if kind.is_block_device() => BLOCK,
        _ => return Err(Error::NotADevice { file: file.into() }),
    };
    Ok((kind, major(found.rdev()) as u32, minor(found.rdev()) as u32))
}

/// NVIDIA's files are made at their first use, which may be a job's. Their names end with their minors.
fn nvidia_number(file: &str) -> Option<DeviceNumber> {
    if let Some(minor) = file.strip_prefix("/dev/nvidia-caps/nvidia-cap") {
        let drivers = fs::read_to_string("/proc/devices").ok()?;
        return Some((CHARACTER, major_of("nvidia-caps", &drivers)?, minor.parse().ok()?));
    }
    Some((CHARACTER, NVIDIA_MAJOR, file.strip_prefix("/dev/nvidia")?.parse().ok()?))
}

/// `drivers` is the text of `/proc/devices`.
fn major_of(driver: &str, drivers: &str) -> Option<u32> {
    let mut listed = drivers.lines().filter_map(|line| line.trim_start().split_once(' '));
    listed.find(|(_, name)| *name == driver)?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use model::grammar::gres::{self, SHARD};
    use model::{GresAllocation, IndexSet};

    use super::*;

    const NULL: DeviceNumber = (CHARACTER, 1, 3);
    const ZERO: DeviceNumber = (CHARACTER, 1, 5);
    const FULL: DeviceNumber = (CHARACTER, 1, 7);
    const RANDOM: DeviceNumber = (CHARACTER, 1, 8);

    fn node(gres: &str, devices: &[(&str, u32, &[&str])]) -> Inventory {
        let device = |&(name, index, files): &(&str, u32, &[&str])| {
            let files = files.iter().map(ToString::to_string).collect();
            Device { name: name.into(), index, files, ..Device::default() }
        };
        let devices = devices.iter().map(device).collect();
        Inventory { gres: gres::list(gres).unwrap(), devices, ..Inventory::default() }
    }

    fn refused(node: &Inventory, held: &[(&str, u32)]) -> Vec<DeviceNumber> {
        let one = |&(name, index): &(&str, u32)| GresAllocation {
            name: name.into(),
            kind: None,
            indices: IndexSet::single(index),
        };
        let allocation = NodeAllocation { gres: held.iter().map(one).collect(), ..NodeAllocation::default() };
        DeviceFiles::new(node, &[]).all_but(&owned_by(&allocation, node)).unwrap()
    }

    fn withheld(file: &str) -> DeviceFiles {
        DeviceFiles::new(&Inventory::default(), &[file.into()])
    }

    #[test]
    fn a_job_is_refused_every_device_but_those_that_it_has_whole_or_as_shards() {
        let devices = [(GPU, 0, &["/dev/null"][..]), (GPU, 1, &["/dev/zero"]), ("fpga", 0, &["/dev/full"])];
        let node = node("gpu:2,shard:4,fpga:1", &devices);
        assert_eq!(refused(&node, &[]), [NULL, ZERO, FULL]);
        assert_eq!(refused(&node, &[(GPU, 0)]), [ZERO, FULL]);
        assert_eq!(refused(&node, &[(SHARD, 2), ("fpga", 0)]), [NULL]);
    }

    #[test]
    fn a_mig_instance_has_its_gpus_file_and_not_its_neighbours_own() {
        let node = node("gpu:2", &[(GPU, 0, &["/dev/null", "/dev/zero"]), (GPU, 1, &["/dev/./null", "/dev/random"])]);
        assert_eq!(refused(&node, &[(GPU, 0)]), [RANDOM]);
    }

    #[test]
    fn a_file_that_is_no_device_is_an_error_unless_it_has_been_one() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("gpu");
        let files = withheld(link.to_str().unwrap());
        assert!(matches!(files.all_but(&[]), Err(Error::Unreadable { .. })));
        assert!(matches!(withheld("/dev").all_but(&[]), Err(Error::NotADevice { .. })));
        std::os::unix::fs::symlink("/dev/full", &link).unwrap();
        assert_eq!(files.all_but(&[]).unwrap(), [FULL]);
        fs::remove_file(&link).unwrap();
        assert_eq!(files.all_but(&[]).unwrap(), [FULL]);
    }

    #[test]
    fn nvidias_devices_are_refused_before_their_files_are_made() {
        assert_eq!(withheld("/dev/nvidia201").all_but(&[]).unwrap(), [(CHARACTER, 195, 201)]);
        let drivers = "Character devices:\n  1 mem\n195 nvidia\n234 nvidia-caps-imex-channels\n238 nvidia-caps\n";
        assert_eq!(major_of("nvidia-caps", drivers), Some(238));
    }
}
