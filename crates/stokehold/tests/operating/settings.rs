//! `stokehold config`, and the audit log.

use crate::cluster::Cluster;

fn start() -> Cluster {
    Cluster::start(&["--nodes", "2", "--cpus", "4", "--memory", "4000"])
}

#[test]
fn a_change_reaches_the_nodes_that_it_names_with_a_job_running_and_outlasts_the_controller() {
    let cluster = start();
    cluster.sh("sbatch -Q -w node2 --no-requeue --wrap 'until [ -e stop ]; do sleep 0.05; done'");
    cluster.await_output("squeue -ho %T", "RUNNING");
    let said = cluster.sh(
        "stokehold config set --hosts node2 compute.features=ssd; stokehold config set partitions.short.max-time=5",
    );
    assert_eq!(said, "compute.features on node2: (unset) -> ssd\npartitions.short.max-time: (unset) -> 5");
    cluster.kill("controller");
    cluster.await_output("sinfo -h -N -p short -o '%N %f %l %t'", "node1 (null) 5:00 idle\nnode2 ssd 5:00 mix");
    assert_eq!(cluster.sh("stokehold config get --host node2 compute.features"), "ssd");
    cluster.sh("touch stop; stokehold config unset --hosts node2 compute.features");
    cluster.await_output("sacct -XnP -o state; sinfo -h -p short -o %f", "COMPLETED\n(null)");
}

#[test]
fn a_change_is_checked_first_and_made_whole_or_not_at_all() {
    let cluster = start();
    cluster.sh("stokehold config set partitions.used.max-time=5; sbatch -Q -H -p used --wrap true");
    for (change, cause) in [
        ("set controller.kill-grace=7 site.prolgo=/x", "the nearest is `site.prolog`"),
        ("set controller.kill-grace=7 partitions.used.default-time=6", "longer than partitions.used.max-time"),
        ("set controller.listen=0.0.0.0:1", "each host's own"),
        ("set min-uid=0", "a setting of the helper"),
        ("set --hosts node1 controller.kill-grace=7", "one value for the whole cluster"),
        ("set controller.administrators=nobody-at-all", "nobody-at-all"),
        ("unset partitions.used", "used"),
    ] {
        let said = cluster.sh(&format!("! stokehold config {change} 2>&1"));
        assert!(said.contains(cause), "{change}: {said}");
    }
    assert_eq!(cluster.sh("stokehold config get controller.kill-grace"), "30");
}

#[test]
fn a_file_is_compared_applied_and_remembered() {
    let cluster = start();
    cluster.sh(
        r"printf '\357\273\277controller:\r\n  kill-grace: 7\r\npartitions.lab.allow-groups: [root]\r\n' >site.yaml",
    );
    let changes = "controller.kill-grace: (unset) -> 7\npartitions.lab.allow-groups: (unset) -> 0";
    assert_eq!(cluster.sh("! stokehold config diff site.yaml"), changes);
    assert_eq!(cluster.sh("stokehold config apply site.yaml; stokehold config diff site.yaml"), changes);
    cluster.sh("stokehold config set controller.kill-grace=8");
    let history = cluster.sh("stokehold config history controller.kill-grace | grep -o 'value.*'");
    assert_eq!(history, "value: (unset) -> 7\nvalue: 7 -> 8");
}

#[test]
fn the_audit_log_has_who_changed_what_from_what() {
    let cluster = start();
    cluster.sh(
        "sbatch -Q -H -t 5 --wrap true; scontrol update JobId=1 TimeLimit=6
        scontrol update NodeName=node[1-2] State=DRAIN Reason=dust; scontrol update PartitionName=batch MaxTime=9
        sacctmgr -iQ add account lab; sacctmgr -iQ modify account lab set GrpJobs=3; stokehold token --role login 2>&1",
    );
    cluster.kill("dbd");
    let me = cluster.sh("id -un");
    let log = cluster.sh(&format!("stokehold audit --by {me} | tr -s ' '"));
    for entry in [
        "modify job 1 of",
        "TimeLimit: 00:05:00 -> 00:06:00",
        "modify node node[1-2] Reason: (unset) -> dust; State: in service -> DRAIN",
        "modify partition batch MaxTime: UNLIMITED -> 00:09:00",
        "modify association lab GrpJobs: (unset) -> 3",
        "add token",
    ] {
        assert!(log.contains(entry), "{entry}: {log}");
    }
    let listed = cluster.sh("sacctmgr -nP show transactions accounts=lab format=actor,info");
    assert!(listed.contains(&format!("{me}|GrpJobs: (unset) -> 3")), "{listed}");
}

#[test]
fn a_change_of_one_key_keeps_what_scontrol_set_and_the_order_of_the_partitions() {
    let cluster = start();
    cluster.sh("scontrol create PartitionName=short Nodes=node2 AllowGroups=root; stokehold config set partitions.short.max-time=30");
    assert_eq!(cluster.sh("sinfo -ah -p short -o '%N %g %l'"), "node2 root 30:00");
    cluster.sh("stokehold config set partitions.z.tier=2; stokehold config set partitions.short.tier=3
        stokehold config unset partitions.short.max-time");
    assert_eq!(cluster.sh("sinfo -ah -S '#P' -o '%R %l'"), "batch infinite\nshort infinite\nz infinite");
    assert!(cluster.sh("stokehold audit --kind partition short").contains("MaxTime: 00:30:00 -> UNLIMITED"));
}
