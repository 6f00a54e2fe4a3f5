//! A partition that warns the jobs whose GPUs are idle, and then ends them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::signal::Signal;

use crate::cluster::{Cluster, open_folder, until};
use crate::machine::{Gpu, Machine};
use crate::start_on;

/// What `stokehold top` draws first.
pub fn top(cluster: &Cluster) -> String {
    cluster.sh("echo q | script -qec 'stokehold top' /dev/null")
}

/// The assignment that makes `script` the program of the setting `key`. It runs in `folder`.
fn program(folder: &Path, key: &str, script: &str) -> String {
    let path = folder.join(key);
    fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
    fs::write(&path, format!("#!/bin/bash\ncd {}\n{script}\n", folder.display())).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    format!("{key}={}", path.display())
}

#[track_caller]
fn await_warning(cluster: &Cluster, job: u32, stands: bool) {
    let count = format!("scontrol show job {job} | grep -c IdleGpuWarnTime");
    cluster.await_output(&count, if stands { "1" } else { "0" });
}

#[test]
fn a_job_is_warned_is_let_off_when_it_uses_one_gpu_and_is_ended_with_the_cause() {
    let idle = [Gpu::at(0x07, 0), Gpu::at(0x0a, 1)];
    let machine = Machine::new(&idle);
    let site = open_folder();
    let cluster = start_on(&machine, &[&program(site.path(), "mail.program", r#"echo "$2" >>mail"#)]);
    cluster.sh("scontrol update PartitionName=batch IdleGpuWarn=1s IdleGpuEnd=1h1s
        sbatch -Q --gpus=2 --mail-type=FAIL --mail-user=a@x --wrap 'exec sleep 600'");
    let warning = |grace| {
        format!("the GPUs of job 1 have been idle for 00:00:01; it will be cancelled unless it uses one within {grace}")
    };
    let first = format!("stokehold: warning: {}", warning("01:00:00"));
    cluster.await_output("cat slurm-1.out", &first);
    assert!(cluster.sh("scontrol show job 1").contains(" IdleGpuEndTime=20"));
    assert!(cluster.sh("stokehold why 1").contains("it will be cancelled unless it uses one by "));
    until("top marks the job", || top(&cluster).contains(" 2 0% IDLE:2"));

    machine.set(&[Gpu { utilisation: 1, ..idle[0].clone() }, idle[1].clone()]);
    let withdrawn = format!("{first}\nstokehold: the warning about idle GPUs is withdrawn");
    cluster.await_output("cat slurm-1.out", &withdrawn);
    cluster.sh("scontrol update PartitionName=batch IdleGpuEnd=3s");
    machine.set(&idle);
    cluster.await_output("sacct -nPX -o State,Reason", "CANCELLED|IdleGPUs");
    let end = "stokehold: error: *** JOB 1 ON node1 CANCELLED AT T DUE TO IDLE GPUS ***";
    let output = format!("{withdrawn}\nstokehold: warning: {}\n{end}", warning("00:00:02"));
    cluster.await_output("sed 's/AT [^ ]*/AT T/' slurm-1.out", &output);
    assert!(cluster.sh("scontrol show job 1").contains(" Reason=IdleGPUs "));
    assert!(cluster.sh("stokehold why 1").contains("Its GPUs were idle for 00:00:03, which is the limit of partition"));
    let mail = || fs::read_to_string(site.path().join("mail")).unwrap_or_default();
    until("the end is mailed", || mail().contains("CANCELLED, ExitCode 0, due to idle GPUs"));
    assert!(mail().contains(&format!("Slurm Job_id=1 Name=wrap Idle GPUs: {}", warning("01:00:00"))), "{}", mail());
}

#[test]
fn srun_and_an_salloc_with_no_step_tell_once_of_the_warning_and_then_of_the_end_on_two_nodes() {
    let machine = Machine::new(&[Gpu::at(0x07, 0), Gpu::at(0x0a, 1)]);
    let options = machine.options();
    let cluster = Cluster::start(&options.iter().map(String::as_str).chain(["--nodes=2"]).collect::<Vec<_>>());
    cluster.sh("scontrol update PartitionName=batch IdleGpuWarn=1s IdleGpuEnd=4s
        salloc -N2 --gpus-per-node=1 --kill-command sleep 600 2>salloc &
        srun -N2 --gpus-per-node=1 sleep 600 2>srun &
        wait");
    for (command, end) in [("salloc", "error: its GPUs were idle for 00:00:04"), ("srun", "DUE TO IDLE GPUS")] {
        let said = cluster.read(command);
        let (before, _) = said.split_once(end).unwrap_or_else(|| panic!("{said}"));
        assert_eq!(before.matches("warning: the GPUs of job").count(), 1, "{said}");
    }
}

#[test]
fn a_job_is_idle_only_once_its_prolog_has_ended_and_its_script_has_started_and_not_while_it_is_suspended() {
    let machine = Machine::new(&[Gpu::at(0x07, 0), Gpu::at(0x0a, 1)]);
    let site = open_folder();
    let prolog = program(site.path(), "site.prolog", "[ $SLURM_JOB_ID != 1 ] || until [ -e go ]; do sleep 0.1; done");
    let cluster = start_on(&machine, &[&prolog]);
    cluster.sh("scontrol update PartitionName=batch IdleGpuWarn=1s
        sbatch -Q --gpus=1 --transfer=yes --wrap 'sleep 600'; sbatch -Q --gpus=1 --wrap 'sleep 600'");
    await_warning(&cluster, 2, true);
    cluster.sh("scontrol suspend 2");
    await_warning(&cluster, 2, false);
    await_warning(&cluster, 1, false);
    fs::write(site.path().join("go"), "").unwrap();
    await_warning(&cluster, 1, true);
    await_warning(&cluster, 2, false);
}

#[test]
fn no_restart_or_outage_brings_the_end_about() {
    let idle = Gpu::at(0x07, 0);
    let machine = Machine::new(std::slice::from_ref(&idle));
    let cluster = start_on(&machine, &[]);
    cluster
        .sh("scontrol update PartitionName=batch IdleGpuWarn=1s IdleGpuEnd=1h; sbatch -Q --gpus=1 --wrap 'sleep 600'");
    cluster.await_output("grep -c warning: slurm-1.out", "1");
    cluster.kill("controller");
    await_warning(&cluster, 1, true);

    // The limit passes while the node is away, and the GPU is at work by the time that it is back.
    cluster.signal("node1", Signal::SIGSTOP);
    cluster.sh("scontrol update PartitionName=batch IdleGpuEnd=2s");
    let elapsed = || cluster.sh("sacct -nPX -o ElapsedRaw").parse::<u32>().unwrap();
    let stopped = elapsed();
    until("the limit has passed", || elapsed() > stopped + 2);
    machine.set(&[Gpu { utilisation: 50, ..idle }]);
    cluster.kill("node1");
    await_warning(&cluster, 1, false);
    assert_eq!(cluster.sh("squeue -h -o %T"), "RUNNING");
}
