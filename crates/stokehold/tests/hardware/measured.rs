//! What the commands and the metrics show of the GPUs that jobs use.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::cluster::{Cluster, eventually, until};
use crate::machine::{Gpu, Machine};
use crate::start_on;

fn busy(bus: u32, minor: u32, utilisation: u32, used_megabytes: u32) -> Gpu {
    Gpu { utilisation, used_megabytes, ..Gpu::at(bus, minor) }
}

/// The script for what `command` says of GPUs in a field, on one line.
fn gpu_figures(command: &str, field: &str) -> String {
    format!("echo $({command} -nP -o {field} | grep -o 'gres/[^,]*')")
}

/// A program that says its pid in a file, and runs until there is a file `done`.
fn waiter(name: &str) -> String {
    format!("sh -c 'echo \\$\\$ >{name}; until [ -e done ]; do sleep 0.1; done'")
}

fn pid(cluster: &Cluster, name: &str) -> u32 {
    eventually("the program has started", || cluster.read(name).trim().parse().ok())
}

/// So that the usual ports are free, however many tests run.
fn own_address() -> Ipv4Addr {
    let [x, y, z] = ipc::random::bytes().unwrap();
    Ipv4Addr::new(127, x % 254 + 1, y, z % 254 + 1)
}

fn node_metrics(ip: Ipv4Addr) -> String {
    let mut stream = eventually("the port is open", || TcpStream::connect((ip, 7823)).ok());
    let mut answer = String::new();
    let _ = stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer));
    answer
}

#[track_caller]
fn await_sample(ip: Ipv4Addr, sample: &str) {
    until(sample, || node_metrics(ip).contains(&format!("\nstokehold_{sample}\n")));
}

#[test]
fn every_view_shows_a_jobs_gpus_and_their_peak_outlasts_a_restart() {
    let machine = Machine::new(&[busy(0x07, 0, 80, 10_240), busy(0x0a, 1, 20, 2048)]);
    let ip = own_address();
    let cluster = start_on(&machine, &[&format!("metrics.listen={ip}")]);
    cluster.sh(&format!("sbatch -Q -n2 --gpus=2 --wrap \"srun {}\"", waiter("pid")));
    cluster.await_output(&gpu_figures("sstat -j 1.0", "TRESUsageInTot"), "gres/gpumem=12G gres/gpuutil=100");
    cluster
        .await_output("stokehold status | grep ^GPUs", "GPUs      2 of 2 in use; 50% utilised, 12.0G of memory used");
    until("top shows the job's GPUs", || crate::idle::top(&cluster).contains(" 2 50% 12.0G"));
    await_sample(ip, r#"gpu_utilisation_ratio{node="node1",gpu="0",uuid="GPU-07"} 0.8"#);
    await_sample(ip, r#"job_gpu_memory_used_bytes{node="node1",gpu="1",uuid="GPU-0a",job_id="1"} 2147483648"#);

    machine.set(&[busy(0x07, 0, 80, 1024), busy(0x0a, 1, 20, 1024)]);
    await_sample(ip, r#"gpu_memory_used_bytes{node="node1",gpu="0",uuid="GPU-07"} 1073741824"#);
    cluster.kill("node1");
    cluster.sh("touch done");
    cluster.await_output("squeue -h", "");
    for (field, expected) in [
        ("TRESUsageInAve", "gres/gpumem=6G gres/gpuutil=50"),
        ("TRESUsageInMax", "gres/gpumem=10G gres/gpuutil=80"),
        ("TRESUsageInMin", "gres/gpumem=2G gres/gpuutil=20"),
        ("TRESUsageInMinTask", "gres/gpumem=1 gres/gpuutil=1"),
        ("TRESUsageInMaxNode", "gres/gpumem=node1 gres/gpuutil=node1"),
    ] {
        assert_eq!(cluster.sh(&gpu_figures("sacct -j 1.0", field)), expected, "{field}");
    }
    let json = cluster.sh("sacct -j 1.0 --json | tr -d ' \\n'");
    assert!(json.contains(r#"{"type":"gres","name":"gpuutil","id":0,"count":80,"task":0,"node":"node1"}"#), "{json}");
    let expected = "GPUs: 2\nGPU Efficiency: 50.00%\nGPU Memory Utilized: 10.00 GB (the peak of any one GPU)\n\
                    GPU Memory Efficiency: 25.00% of 40.00 GB";
    assert_eq!(cluster.sh("seff 1 | grep GPU"), expected);
    until("the node keeps nothing of the job", || !node_metrics(ip).contains("job_id="));
    assert_eq!(cluster.sh(&format!("find {} -path '*/gpu-usage/*'", cluster.path("state").display())), "");
}

#[test]
fn shards_and_steps_get_their_own_processes_parts_and_private_jobs_stay_out_of_the_metrics() {
    let machine = Machine::new(&[busy(0x07, 0, 90, 5000)]);
    let ip = own_address();
    let settings = ["compute.gres=auto,shard:4", "controller.private-jobs=true", &format!("metrics.listen={ip}")];
    let cluster = start_on(&machine, &settings);
    cluster.sh(&format!("sbatch -Q --gres=shard:1 --wrap \"{}; true\"", waiter("first")));
    cluster.sh(&format!("sbatch -Q --gres=shard:1 --wrap \"srun {}\"", waiter("second")));
    let processes = vec![(pid(&cluster, "first"), 60, 4096), (pid(&cluster, "second"), 30, 512)];
    await_sample(ip, r#"gpu_jobs{node="node1",gpu="0",uuid="GPU-07"} 2"#);
    assert!(!node_metrics(ip).contains("job_id="));
    assert_eq!(cluster.sh(&gpu_figures("sstat -a -j 2", "TRESUsageInTot")), "");

    machine.set(&[Gpu { processes, ..busy(0x07, 0, 90, 5000) }]);
    let script_and_step = "gres/gpumem=0 gres/gpuutil=0 gres/gpumem=512M gres/gpuutil=30";
    cluster.await_output(&gpu_figures("sstat -a -j 2", "TRESUsageInTot"), script_and_step);
    // The first job may have had the GPU to itself for a reading, so only its later ones are certain.
    let first_load = || {
        let page = cluster.client().jobs(api::JobQuery { gpu_load: true, ..Default::default() }).unwrap();
        page.jobs[0].status.gpu_load.as_ref().map(|load| (load.utilisation(), load.used_bytes))
    };
    until("the first job has its own part", || first_load() == Some((Some(60), Some(4 << 30))));
}

#[test]
fn a_mig_instance_has_no_utilisation_and_a_job_without_a_gpu_no_figures() {
    let machine = Machine::new(&[Gpu { instances: vec!["1g.5gb"], ..Gpu::at(0x07, 0) }]);
    let cluster = start_on(&machine, &["partitions.batch.default=true", "partitions.batch.idle-gpu-warn=1s"]);
    cluster.sh(&format!("for gpus in --gpus=1 ''; do sbatch -Q $gpus --wrap \"{}\"; done", waiter("pid")));
    cluster.await_output(&gpu_figures("sstat -j 1", "TRESUsageInTot"), "gres/gpumem=0");
    let wrong = "Wrong     partition batch warns of idle GPUs, but none of its GPUs is measured";
    cluster.await_output("stokehold status | grep ^Wrong", wrong);
    cluster.sh("touch done");
    cluster.await_output("squeue -h", "");
    assert_eq!(
        cluster.sh("seff 1 | grep 'GPU Eff'; ! seff 2 | grep GPU; cat slurm-1.out"),
        "GPU Efficiency: not measured"
    );
    assert_eq!(cluster.sh(&gpu_figures("sacct -j 2", "TRESUsageInTot")), "");
}

#[test]
fn a_job_is_given_its_part_of_the_processors_energy_and_all_of_its_gpus() {
    let machine = Machine::new(&[busy(1, 0, 50, 100), busy(2, 1, 50, 100)]);
    let rapl = |file: &str, text: &str| machine.write(&format!("sys/class/powercap/intel-rapl:0/{file}"), text);
    for (file, text) in [("name", "package-0"), ("max_energy_range_uj", "262143328850"), ("energy_uj", "0")] {
        rapl(file, text);
    }
    let cluster = start_on(&machine, &[]);
    cluster.sh(&format!("sbatch -Q --exclusive --gpus=1 --wrap \"{}\"", waiter("pid")));
    pid(&cluster, "pid");
    rapl("energy_uj", "4000000000");
    let energy = "sstat -j 1.batch -nP -o ConsumedEnergyRaw";
    cluster.await_output(energy, "4000");
    cluster.await_output("sstat -j 1.batch -nP -o TRESUsageInTot | grep -o gpuutil", "gpuutil");
    machine.set(&[busy(1, 0, 50, 600), busy(2, 1, 50, 100)]);
    cluster.await_output(energy, "4500");
    cluster.sh("touch done");
    cluster.await_output("sacct -nP -o JobID,ConsumedEnergy", "1|4.50K\n1.batch|4.50K");
}
