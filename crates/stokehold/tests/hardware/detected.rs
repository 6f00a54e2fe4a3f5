//! The GPUs that a node finds.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::cluster::{Cluster, stdout};
use crate::machine::{Gpu, Machine, SWITCH};
use crate::{await_fault, gres, inventory, start_on};

/// A line for each, with the machine's root left out of its files.
fn devices(cluster: &Cluster, machine: &Machine) -> Vec<String> {
    let line = |device: &model::Device| {
        let files = device.files.join("+").replace(machine.path("dev/").to_str().unwrap(), "");
        format!("{} {} {files} {} {:?}", device.uuid, device.memory, device.cpus, device.links)
    };
    inventory(cluster).devices.iter().map(line).collect()
}

#[test]
fn gpus_are_numbered_by_bus_with_their_files_cores_and_links() {
    let linked = |bus, minor, links: &[u32]| Gpu { links: links.to_vec(), ..Gpu::at(bus, minor) };
    let machine = Machine::new(&[
        linked(0x90, 0, &[SWITCH; 3]),
        linked(0x07, 2, &[0x0a, 0x0a]),
        linked(0x0a, 1, &[0x07, 0x07]),
        linked(0x80, 3, &[SWITCH; 4]),
    ]);
    let cluster = start_on(&machine, &["compute.gres=auto,shard:8"]);
    assert_eq!(gres(&cluster), "gpu:a100:4,shard:8");
    let expected = [
        "GPU-07 40G nvidia2 0-3 [0, 2, 0, 0]",
        "GPU-0a 40G nvidia1 0-3 [2, 0, 0, 0]",
        "GPU-80 40G nvidia3 4-7 [0, 0, 0, 3]",
        "GPU-90 40G nvidia0 4-7 [0, 0, 3, 0]",
    ];
    assert_eq!(devices(&cluster, &machine), expected);
    let node = inventory(&cluster);
    assert_eq!((node.sockets, node.cores_per_socket, node.threads_per_core), (2, 2, 2));
    assert_eq!(node.devices[0].model, "NVIDIA A100-SXM4-40GB");
}

#[test]
fn each_mig_instance_is_a_gpu_of_its_own_type() {
    let machine = Machine::new(&[Gpu { instances: vec!["3g.20gb", "1g.5gb"], ..Gpu::at(0x07, 1) }, Gpu::at(0x80, 0)]);
    let cluster = start_on(&machine, &[]);
    assert_eq!(gres(&cluster), "gpu:a100_3g.20gb:1,gpu:a100_1g.5gb:1,gpu:a100:1");
    let expected = [
        "MIG-07-1 5G nvidia1+nvidia-caps/nvidia-cap110+nvidia-caps/nvidia-cap111 0-3 []",
        "MIG-07-2 5G nvidia1+nvidia-caps/nvidia-cap120+nvidia-caps/nvidia-cap121 0-3 []",
        "GPU-80 40G nvidia0 4-7 []",
    ];
    assert_eq!(devices(&cluster, &machine), expected);
}

#[test]
fn declared_gpus_are_the_hosts_and_must_all_be_there() {
    let machine = Machine::new(&[Gpu::at(0x07, 1), Gpu::at(0x80, 0)]);
    let mut cluster = start_on(&machine, &["compute.gres=gpu:big:1"]);
    assert_eq!(
        (gres(&cluster), devices(&cluster, &machine)),
        ("gpu:big:1".into(), vec!["GPU-07 40G nvidia1 0-3 []".into()])
    );

    let files = format!("compute.gres-files=gpu:{}", machine.path("dev/nvidia0").display());
    crate::restart_on(&mut cluster, &machine, &[&files]);
    assert_eq!(
        (gres(&cluster), devices(&cluster, &machine)),
        ("gpu:a100:1".into(), vec!["GPU-80 40G nvidia0 4-7 []".into()])
    );

    crate::restart_on(&mut cluster, &machine, &["compute.gres=gpu:3"]);
    await_fault(&cluster, "GPUs are missing: compute.gres has 3, and the host 2");
}

#[test]
#[ignore = "needs root and cgroup v2"]
fn no_job_can_open_a_gpu_that_the_node_does_not_offer() {
    let machine = Machine::new(&[Gpu::at(0x07, 1), Gpu::at(0x80, 0)]);
    let cluster = start_on(&machine, &["compute.gres=gpu:1"]);
    let script =
        format!("cd {}; for gpu in nvidia?; do if true <$gpu; then echo $gpu; fi; done", machine.path("dev").display());
    assert_eq!(cluster.sh(&format!("srun --gres=gpu:1 bash -c '{script}'")), "nvidia1");
    assert_eq!(cluster.sh(&format!("srun bash -c '{script}'")), "");
}

#[test]
fn without_nvml_the_kernel_tells_all_but_memory_and_links() {
    let machine = Machine::new(&[Gpu::at(0x07, 1)]);
    std::fs::remove_file(machine.path("lib/libnvidia-ml.so.1")).unwrap();
    let cluster = start_on(&machine, &[]);
    assert_eq!(
        (gres(&cluster), devices(&cluster, &machine)),
        ("gpu:a100:1".into(), vec!["GPU-07 0 nvidia1 0-3 []".into()])
    );
}

#[test]
fn the_watcher_runs_only_where_there_are_gpus() {
    let has_watcher = |cluster: &Cluster| cluster.log("helper").contains("-gpus-node1");
    let machine = Machine::new(&[Gpu::at(0x07, 0)]);
    assert!(has_watcher(&start_on(&machine, &[])));
    for folder in ["proc", "dev"] {
        std::fs::remove_dir_all(machine.path(folder)).unwrap();
    }
    assert!(!has_watcher(&start_on(&machine, &[])));
}

#[test]
fn step_prints_what_it_detects_and_measures() {
    let busy =
        Gpu { utilisation: 85, used_megabytes: 900, processes: vec![(7, 80, 800), (8, 0, 100)], ..Gpu::at(7, 0) };
    let machine = Machine::new(&[Gpu { links: vec![SWITCH; 2], ..busy }]);
    let listing = || {
        let listed = stdout(Command::new(env!("CARGO_BIN_EXE_stokehold-step")).arg("--gpus").arg(machine.path("")));
        listed.replace(machine.path("").to_str().unwrap(), "/")
    };
    let expected = "0000:07:00.0 a100
  model     NVIDIA A100-SXM4-40GB
  memory    40G
  uuid      GPU-07
  files     /dev/nvidia0
  near CPUs 0,2,4,6
  links     2 to switches
  in use    900M, 85% busy
  process   7: 800M, 80% busy
  process   8: 100M, 0% busy";
    assert_eq!(listing(), expected);
    machine.tell_nvml("mismatch\n");
    assert!(listing().starts_with("NVML does not start: Driver/library version mismatch\n0000:07:00.0 a100\n"));
}

#[test]
#[ignore = "needs root"]
fn a_watcher_takes_no_made_up_machine_from_another_account() {
    let machine = Machine::new(&[Gpu::at(0x07, 0)]);
    // Another process copies it, as one that this process had open for writing might be busy.
    stdout(Command::new("cp").arg(env!("CARGO_BIN_EXE_stokehold-step")).arg(machine.path("step")));
    let (compute, watchers_end) = UnixStream::pair().unwrap();
    let root = Some(machine.path("").display().to_string());
    proto::frame::write(&compute, &launch::GpuWatch { detects: true, root, ..Default::default() }).unwrap();
    compute.shutdown(std::net::Shutdown::Write).unwrap();
    let mut watcher = Command::new("sh");
    watcher.args(["-c", "exec ./step --trial . 3<&0"]).current_dir(machine.path("")).uid(65534);
    let said = watcher.stdin(OwnedFd::from(watchers_end)).output().unwrap().stderr;
    assert_eq!(String::from_utf8_lossy(&said), "stokehold-step: error: compute.hardware-root is for dev mode only\n");
}
