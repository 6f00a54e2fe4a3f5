//! On made-up machines.

use std::fs;

use launch::HostGpu;
use model::GpuProcess;

use crate::{amd, check_files, has_driver, kind, nvidia, outline};

fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path =
            root.path().join(path.replace("KFD", "sys/devices/virtual/kfd/kfd").replace("PCI", "sys/bus/pci/devices"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

/// A line for each GPU, with the made-up root left out of its files.
fn listed(root: &tempfile::TempDir) -> Vec<String> {
    let mut gpus = nvidia::survey(root.path());
    gpus.extend(amd::survey(root.path()).into_iter().map(|card| card.gpu));
    check_files(&mut gpus);
    let line = |gpu: &HostGpu| {
        let HostGpu { address, memory, uuid, files, cpus, peers, fault, .. } = gpu;
        let line = format!("{address} {:?} {memory} {uuid} {files:?} {cpus} {peers:?} {fault:?}", kind(gpu));
        line.replace(root.path().to_str().unwrap(), "").replace('"', "")
    };
    gpus.iter().map(line).collect()
}

#[test]
fn nvidias_gpus_are_in_the_order_of_the_bus_whatever_their_minors() {
    let root = machine(&[
        (
            "proc/driver/nvidia/gpus/0000:07:00.0/information",
            "Model: \t\t NVIDIA A100-SXM4-80GB\nIRQ: 5\nGPU UUID: \t GPU-aa\nDevice Minor: \t 1\n",
        ),
        (
            "proc/driver/nvidia/gpus/0000:41:00.0/information",
            "Model: \t\t NVIDIA GeForce RTX 4090\nGPU UUID: \t GPU-????????-????\nDevice Minor: \t 0\n",
        ),
        ("PCI/0000:07:00.0/local_cpulist", "0-3,8-11\n"),
        ("dev/nvidia1", ""),
        ("dev/nvidia7", ""),
    ]);
    let expected = [
        "0000:07:00.0 Some(a100) 0 GPU-aa [/dev/nvidia1] 0-3,8-11 [] None",
        "0000:41:00.0 Some(rtx4090) 0  [/dev/nvidia0]  [] Some(has no file /dev/nvidia0)",
    ];
    assert_eq!(listed(&root), expected);
}

#[test]
fn an_outline_has_the_drivers_gpus_on_the_bus_without_their_cpus() {
    let root = machine(&[
        ("proc/driver/nvidia/gpus/0000:07:00.0/information", "Model: \t\t NVIDIA A100\nDevice Minor: \t 1\n"),
        ("PCI/0000:00:01.0/local_cpulist", "0-3\n"),
        ("PCI/0000:07:00.0/local_cpulist", "0-3\n"),
    ]);
    let surveyed = nvidia::survey(root.path()).remove(0);
    assert_eq!(surveyed.cpus.to_string(), "0-3");
    assert_eq!(outline(root.path()), [HostGpu { cpus: model::IndexSet::default(), ..surveyed }]);
}

#[test]
fn without_the_drivers_folder_each_numbered_file_is_a_gpu() {
    let root = machine(&[("dev/nvidia10", ""), ("dev/nvidia2", ""), ("dev/nvidiactl", ""), ("dev/nvidia-uvm", "")]);
    assert!(has_driver(root.path()));
    assert_eq!(
        listed(&root),
        ["/dev/nvidia2 None 0  [/dev/nvidia2]  [] None", "/dev/nvidia10 None 0  [/dev/nvidia10]  [] None"]
    );
    assert!(!has_driver(machine(&[("dev/null", "")]).path()));
}

#[test]
fn a_mig_instance_has_the_files_of_its_two_capabilities() {
    let minors = "config 1\ngpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\ngpu1/gi10/access 228\n";
    let root = machine(&[("proc/driver/nvidia-caps/mig-minors", minors)]);
    let [instance, compute] = nvidia::mig_files(root.path(), 1, 1, 0).unwrap();
    assert!(instance.ends_with("/dev/nvidia-caps/nvidia-cap147") && compute.ends_with("/nvidia-cap148"));
    assert_eq!(nvidia::mig_files(root.path(), 1, 10, 0), None);
}

#[test]
fn amds_gpus_are_found_with_their_links_and_their_use() {
    let root = machine(&[
        ("KFD/topology/nodes/0/gpu_id", "0\n"),
        ("KFD/topology/nodes/1/gpu_id", "4711\n"),
        (
            "KFD/topology/nodes/1/properties",
            "gfx_target_version 90010\nlocation_id 49408\ndomain 0\ndrm_render_minor 128\n",
        ),
        ("KFD/topology/nodes/1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 68719476736\n"),
        ("KFD/topology/nodes/1/io_links/0/properties", "type 2\nnode_from 1\nnode_to 0\n"),
        ("KFD/topology/nodes/1/io_links/1/properties", "type 11\nnode_from 1\nnode_to 2\n"),
        ("KFD/topology/nodes/2/gpu_id", "815\n"),
        ("KFD/topology/nodes/2/properties", "location_id 1280\ndomain 0\ndrm_render_minor 129\nunique_id 3054\n"),
        ("KFD/topology/nodes/2/io_links/0/properties", "type 11\nnode_from 2\nnode_to 1\n"),
        ("KFD/proc/77/vram_815", "4096\n"),
        ("KFD/proc/77/vram_4711", "0\n"),
        ("PCI/0000:05:00.0/product_name", "AMD Instinct MI250X / MI250\n"),
        ("PCI/0000:05:00.0/mem_info_vram_total", "34359738368\n"),
        ("PCI/0000:05:00.0/mem_info_vram_used", "8192\n"),
        ("PCI/0000:05:00.0/gpu_busy_percent", "42\n"),
        ("PCI/0000:05:00.0/local_cpulist", "4-7\n"),
        ("PCI/0000:05:00.0/drm/card2/dev", "226:2\n"),
        ("dev/dri/card2", ""),
        ("dev/dri/renderD128", ""),
        ("dev/dri/renderD129", ""),
    ]);
    let expected = [
        "0000:05:00.0 Some(mi250x) 32G GPU-0000000000000bee [/dev/dri/renderD129, /dev/dri/card2] 4-7 [0000:c1:00.0] None",
        "0000:c1:00.0 Some(gfx90a) 64G  [/dev/dri/renderD128]  [0000:05:00.0] None",
    ];
    assert_eq!(listed(&root), expected);
    let cards = amd::survey(root.path());
    assert_eq!((cards[0].utilisation(), cards[0].used_bytes()), (Some(42), Some(8192)));
    assert_eq!(cards[0].processes(), [GpuProcess { pid: 77, utilisation: None, used_bytes: 4096 }]);
    assert_eq!(cards[1].processes(), []);
}
