//! Hardware that dev mode's nodes are said to have.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::cluster::{Cluster, STOKEHOLD, open_folder};
use crate::{await_fault, specs};

#[test]
fn nodes_are_flat_unless_they_are_given_settings_of_their_own() {
    let cluster = Cluster::start(&[
        "--nodes=3",
        "--cpus=2",
        "--set=compute.switches=top/s0",
        "--set-node=node[2-3]:compute.switches=top/s1",
        "--set-node=node3:compute.threads-per-core=2",
        "--set-node=node3:compute.tmp-disk=2G",
    ]);
    let nodes = specs(&cluster);
    let places: Vec<String> = nodes.iter().map(|node| node.network.switches.join("/")).collect();
    assert_eq!(places, ["top/s0", "top/s1", "top/s1"]);
    assert_eq!(nodes.iter().map(|node| node.inventory.threads_per_core).collect::<Vec<_>>(), [1, 1, 2]);
    let tmp = rustix::fs::statvfs("/tmp").unwrap();
    assert_eq!([0, 2].map(|node| nodes[node].inventory.disk.0), [(tmp.f_blocks * tmp.f_frsize) >> 20, 2048]);
}

#[test]
fn a_setting_of_one_node_is_checked_before_anything_starts() {
    for (setting, cause) in [
        ("node2:compute.block=b", "there is no node `node2`"),
        ("compute.block=b", "is not NODES:KEY=VALUE"),
        ("node1:cluster-name=x", "a key that starts with `compute.`"),
        ("node1:compute.name=x", "dev mode chooses compute.name itself"),
        ("node1:compute.sockets=3", "4 CPUs do not divide into whole cores"),
    ] {
        let output =
            Command::new(STOKEHOLD).args(["dev", "--cpus=4", "--set-node", setting, "--", "true"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause), "{said}");
    }
}

#[test]
fn a_node_is_drained_while_a_declared_file_is_gone() {
    let folder = open_folder();
    let file = |number: u32| folder.path().join(format!("gpu{number}"));
    symlink("/dev/full", file(0)).unwrap();
    let files = format!("--set=compute.gres-files=gpu:{}/gpu[0-1]", folder.path().display());
    let cluster = Cluster::start(&[&files, "--set=compute.gpu-interval=1"]);
    assert_eq!(crate::gres(&cluster), "gpu:2");
    await_fault(&cluster, &format!("GPU 1 has no file {}", file(1).display()));
    symlink("/dev/zero", file(1)).unwrap();
    await_fault(&cluster, "");
}
