use std::fs;

use crate::cluster::{Cluster, STOKEHOLD, open_folder, stdout};

const MAIN: &str = "\
ClusterName=Physics
AuthType=auth/munge
UsePAM=1
PriorityType=priority/multifactor
PriorityWeightAge=700
Licenses=matlab:2
Include nodes.conf
PartitionName=DEFAULT MaxTime=1-0 State=UP
PartitionName=short Nodes=ALL MaxTime=30 Default=YES
partitionname=long nodes=node[1-2] \\
    defaulttime=2:00:00
PartitionName=big Nodes=fat MaxNodes=1
";
const NODES: &str = "\
NodeName=DEFAULT CPUs=2 RealMemory=1000
NodeName=node[1-2]
NodeName=node3 Feature=fat
NodeSet=fat Feature=fat
";

#[test]
fn a_cluster_starts_from_a_slurm_conf_with_three_partitions() {
    let folder = open_folder();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("slurm.conf"), MAIN).unwrap();
    fs::write(path("nodes.conf"), NODES).unwrap();
    let script = format!("'{STOKEHOLD}' import slurm.conf 2>&1 >site.yaml");
    let report = stdout(std::process::Command::new("sh").args(["-c", &script]).current_dir(&folder));
    assert!(report.contains("slurm.conf:3: not carried over: UsePAM="), "{report}");
    assert!(report.ends_with("1 not carried over, 1 changed, 1 not needed"), "{report}");

    let cluster = Cluster::start(&["--nodes", "3", "--cpus", "2", "--config", path("site.yaml").to_str().unwrap()]);
    let partitions = cluster.sh("sinfo -h -p short,long,big -o '%P %l %N' | sort");
    assert_eq!(partitions, "big 1-00:00:00 node3\nlong 1-00:00:00 node[1-2]\nshort* 30:00 node[1-3]");
    assert_eq!(cluster.sh("srun -p big -L matlab sh -c 'echo $SLURM_CLUSTER_NAME $SLURMD_NODENAME'"), "physics node3");
    assert_eq!(cluster.sh("squeue -h -o %l -j $(sbatch --parsable -H -p long --wrap true | cut -d';' -f1)"), "2:00:00");
}
