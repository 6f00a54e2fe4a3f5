//! GPUs that go, come back and change while their node is up, and while it is down.

use crate::cluster::until;
use crate::machine::{Gpu, Machine};
use crate::{await_fault, gres, restart_on, start_on};

fn two() -> [Gpu; 2] {
    [Gpu::at(0x07, 0), Gpu::at(0x80, 1)]
}

#[test]
fn a_node_is_drained_while_a_gpu_is_lost_or_has_no_file() {
    let machine = Machine::new(&two());
    let cluster = start_on(&machine, &[]);
    machine.set(&[Gpu::at(0x07, 0), Gpu { is_lost: true, ..Gpu::at(0x80, 1) }]);
    await_fault(&cluster, "GPU 1 (0000:80:00.0 GPU-80) is lost: NVML cannot reach it");
    assert_eq!(cluster.sh("sinfo -h -o %T"), "drained");
    machine.set(&two());
    await_fault(&cluster, "");

    let file = machine.path("dev/nvidia0");
    std::fs::remove_file(&file).unwrap();
    await_fault(&cluster, &format!("GPU 0 (0000:07:00.0 GPU-07) has no file {}", file.display()));
    machine.set(&two());
    await_fault(&cluster, "");
    assert_eq!(gres(&cluster), "gpu:a100:2");
}

#[test]
fn a_gpu_that_is_gone_after_a_reboot_drains_the_node_until_its_removal_is_accepted() {
    let machine = Machine::new(&two());
    let mut cluster = start_on(&machine, &[]);
    cluster.stop();
    machine.set(&[Gpu::at(0x80, 0)]);
    restart_on(&mut cluster, &machine, &[]);
    await_fault(&cluster, "GPU 0 (0000:07:00.0 GPU-07) is gone");
    assert_eq!(gres(&cluster), "gpu:a100:2");

    for setting in ["compute.gres=gpu:a100:1", "compute.gres=auto"] {
        restart_on(&mut cluster, &machine, &[setting]);
        await_fault(&cluster, "");
        assert_eq!(gres(&cluster), "gpu:a100:1");
        assert_eq!(crate::inventory(&cluster).devices[0].uuid, "GPU-80");
    }
}

#[test]
fn gpus_that_have_changed_are_taken_up_once_the_jobs_have_ended() {
    let machine = Machine::new(&two());
    let cluster = start_on(&machine, &[]);
    let job = cluster.sh("sbatch --parsable --wrap 'touch started; sleep 600'");
    until("the job runs", || cluster.work().join("started").exists());
    machine.set(&[Gpu { instances: vec!["3g.20gb"; 2], ..Gpu::at(0x07, 0) }, Gpu::at(0x80, 1)]);
    await_fault(&cluster, "GPUs have changed, and are taken up when the node's jobs have ended");
    assert_eq!(gres(&cluster), "gpu:a100:2");
    cluster.sh(&format!("scancel {job}"));
    until("the instances are offered", || gres(&cluster) == "gpu:a100_3g.20gb:2,gpu:a100:1");
    await_fault(&cluster, "");
}

#[test]
fn a_driver_that_hangs_drains_the_node_and_holds_up_neither_its_jobs_nor_its_daemon() {
    let machine = Machine::new(&two());
    let cluster = start_on(&machine, &["site.check-timeout=2"]);
    await_fault(&cluster, "");
    let job = cluster.sh("sbatch --parsable --wrap 'touch started; until [ -e go ]; do sleep 0.1; done'");
    until("the job runs", || cluster.work().join("started").exists());
    machine.tell_nvml("hang\n");
    cluster.kill("node1");
    await_fault(&cluster, "GPU driver has not answered for 3 s");
    assert_eq!(gres(&cluster), "gpu:a100:2");
    cluster.sh("touch go");
    cluster.await_output(&format!("squeue -h -t all -j {job} -o %T"), "COMPLETED");
    machine.set(&two());
    await_fault(&cluster, "");
}

#[test]
fn a_node_is_drained_while_nvml_no_longer_starts() {
    let machine = Machine::new(&two());
    let cluster = start_on(&machine, &[]);
    machine.tell_nvml("mismatch\n");
    await_fault(&cluster, "GPU driver's NVML no longer starts: Driver/library version mismatch");
    machine.set(&two());
    await_fault(&cluster, "");
}

#[test]
fn a_node_is_drained_while_its_watcher_cannot_run() {
    let reason = "GPUs are not watched, as their watcher dies; `stokehold-step --gpus` may show why";
    let machine = Machine::new(&two());
    let mut cluster = start_on(&machine, &[]);
    machine.tell_nvml("crash\n");
    await_fault(&cluster, reason);
    machine.set(&two());
    await_fault(&cluster, "");

    cluster.stop();
    machine.tell_nvml("crash\n");
    restart_on(&mut cluster, &machine, &[]);
    await_fault(&cluster, reason);
}
