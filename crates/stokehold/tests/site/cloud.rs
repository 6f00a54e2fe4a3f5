//! The calls of Azure's cyclecloud-slurm, and orders to power down a node that has jobs.

use crate::cluster::Cluster;
use crate::{Site, start};

fn with_pool(site: &Site, more: &[&str]) -> Cluster {
    let suspend = site.program("power.suspend-program", "echo down $@ >>log");
    let resume = site.program("power.resume-program", "echo up $@ >>log");
    start(1, &[&[&suspend, &resume, "power.pools=hpc-[1-3] cpus=2 memory=1G"], more].concat())
}

fn states(cluster: &Cluster, script: &str) -> String {
    cluster.sh(&format!("{script} | grep -o ' State=[^ ]*' | cut -d= -f2 | xargs"))
}

#[test]
fn a_pools_nodes_are_in_the_cloud_and_one_in_the_future_is_not_listed() {
    let site = Site::new();
    let cluster = with_pool(&site, &[]);
    cluster.sh("scontrol update NodeName=hpc-1 NodeAddr=hpc-1 NodeHostName=hpc-1 state=FUTURE
        scontrol update NodeName=hpc-2 NodeAddr=hpc-2 NodeHostName=hpc-2 State=down Reason=cyclecloud_no_node");
    let listed = "DOWN+CLOUD+POWERED_DOWN IDLE+CLOUD+POWERED_DOWN IDLE";
    assert_eq!(states(&cluster, "scontrol show nodes"), listed);
    assert_eq!(states(&cluster, "scontrol show nodes --future"), format!("FUTURE+CLOUD+POWERED_DOWN {listed}"));
    assert_eq!(cluster.sh("sinfo -h -t cloud -o %N; sinfo -h --future -t future -o %N"), "hpc-[2-3]\nhpc-1");
    cluster.sh("scontrol update NodeName=hpc-[1-2] 'Reason=(null)' State=idle");
    assert_eq!(cluster.sh("sinfo -h -t cloud -o '%N %t'"), "hpc-[1-3] idle~");
}

#[test]
fn the_programs_can_be_given_a_whole_host_list_and_a_partition_has_its_own_time_out() {
    let site = Site::new();
    let own = ["power.nodes-per-call=unlimited", "partitions.hpc.nodes=hpc-[1-3]", "partitions.hpc.resume-timeout=2"];
    let cluster = with_pool(&site, &own);
    cluster.sh("sbatch -Q -p hpc -N3 --wrap true");
    site.await_file(&cluster, "log", "up hpc-[1-3]\ndown hpc-[1-3]");
    assert_eq!(cluster.node("hpc-2").power.failure.unwrap(), "it was not back after 2 s");
}

#[test]
fn a_node_with_a_job_is_powered_down_when_idle_as_soon_as_possible_or_by_force() {
    let site = Site::new();
    let cluster = with_pool(&site, &[]);
    cluster.sh("sbatch -Q -w node1 --no-requeue --wrap 'sleep 600'");
    cluster.await_job("1", "RUNNING");
    let order = |state: &str| {
        states(&cluster, &format!("scontrol update NodeName=node1 State={state}; scontrol show node node1"))
    };
    assert_eq!(order("POWER_DOWN"), "MIXED+POWER_DOWN");
    assert_eq!(cluster.sh("srun -w node1 true; sinfo -h -n node1 -o %t"), "mix!");
    assert_eq!(order("POWER_DOWN_ASAP"), "MIXED+DRAIN+POWER_DOWN");
    cluster.sh("! srun -I -w node1 true 2>/dev/null");
    assert_eq!(order("RESUME"), "MIXED");
    assert_eq!(site.read("log"), "");
    order("POWER_DOWN_FORCE");
    cluster.await_job("1", "NODE_FAIL");
    site.await_file(&cluster, "log", "down node1");
}
