//! What an operator uses: metrics, listings, and `stokehold status`, `import` and `simulate`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../cluster/mod.rs"]
mod cluster;
mod import;
mod listings;
mod metrics;
mod settings;
mod simulate;
mod status;

use cluster::Cluster;

#[test]
fn status_shows_the_cluster_and_fails_while_something_is_wrong() {
    let cluster = Cluster::start(&["--nodes", "3", "--cpus", "2"]);
    cluster.sh("sbatch -w node1 --wrap 'sleep 300'; sbatch -H -a 1-4 --wrap true");
    cluster.await_output(
        "stokehold status | grep -e ^Queue -e ^Wrong",
        "Queue     1 running, 4 pending\nWrong     nothing",
    );
    assert!(cluster.sh("stokehold status").contains("2 idle: node[2-3]"));
    cluster.sh("scontrol update NodeName=node[2-3] State=drain Reason=fans");
    assert_eq!(
        cluster.sh("stokehold status | tail -1; stokehold status >out || echo $?"),
        "Wrong     node[2-3] drained: fans\n1"
    );
}

#[test]
fn status_and_doctor_tell_of_settings_that_do_not_work() {
    let settings = ["mail.program=/nope", "site.probes=/bin/false", "power.idle-after=1h", "partitions.p.qos=capped"];
    let cluster = Cluster::start(&settings.into_iter().flat_map(|setting| ["--set", setting]).collect::<Vec<_>>());
    cluster.sh("sbatch -QW --mail-type=END --wrap true");
    let told = |command: &str| {
        format!(
            "{{ stokehold {command} || true; }} | grep -oE 'QOS capped|last mail|idle-after is|probe fails' | xargs"
        )
    };
    cluster.await_output(&told("status"), "QOS capped last mail idle-after is probe fails");
    cluster.sh("sacctmgr -i add qos capped");
    cluster.await_output(&told("doctor"), "last mail idle-after is probe fails");
}
