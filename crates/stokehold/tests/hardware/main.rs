//! What nodes detect on a made-up machine, what they are declared to have, and what becomes of one that loses a GPU.
#![cfg(test)]

#[path = "../cluster/mod.rs"]
mod cluster;
mod declared;
mod detected;
mod idle;
mod job_tmp;
#[path = "../machine/mod.rs"]
mod machine;
mod measured;
mod vanished;

use cluster::Cluster;
use machine::Machine;
use model::{Inventory, NodeSpec};

/// A cluster of one node on `machine`, with these settings too.
fn start_on(machine: &Machine, settings: &[&str]) -> Cluster {
    Cluster::start(&options(machine, settings).iter().map(String::as_str).collect::<Vec<_>>())
}

fn restart_on(cluster: &mut Cluster, machine: &Machine, settings: &[&str]) {
    cluster.restart(&options(machine, settings).iter().map(String::as_str).collect::<Vec<_>>());
}

fn options(machine: &Machine, settings: &[&str]) -> Vec<String> {
    machine.options().into_iter().chain(settings.iter().map(|setting| format!("--set={setting}"))).collect()
}

fn specs(cluster: &Cluster) -> Vec<NodeSpec> {
    cluster.client().nodes().unwrap().into_iter().map(|view| view.node.spec).collect()
}

fn inventory(cluster: &Cluster) -> Inventory {
    specs(cluster).remove(0).inventory
}

fn gres(cluster: &Cluster) -> String {
    inventory(cluster).gres.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Until the node has drained itself for this reason, or with none has not.
#[track_caller]
fn await_fault(cluster: &Cluster, reason: &str) {
    let fault = || cluster.client().nodes().unwrap().remove(0).node.fault.map(|fault| fault.reason.to_string());
    cluster::until(&format!("the node's fault is `{reason}`"), || fault().unwrap_or_default() == reason);
}
