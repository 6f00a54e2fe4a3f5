//! The figures of `sdiag` and of the metrics: the counters so far, and the jobs and nodes as they stand.

use std::collections::BTreeMap;

use api::{ClusterLoad, NodeCount, PartitionLoad, Statistics};
use model::{JobState, NodeState, NodeView, PowerState, Time};
use scheduler::State;

use crate::clock::wall_time;
use crate::compute_links::ComputeLinks;
use crate::decider::Decider;

/// Each is always given, so that an alert can compare it with zero.
const NODE_STATES: [&str; 9] =
    ["idle", "mixed", "allocated", "drained", "unreachable", "down", "powering_down", "asleep", "powering_up"];

pub fn statistics(decider: &Decider, links: &ComputeLinks) -> Statistics {
    let state = decider.state();
    let accounting = &decider.consumers.accounting;
    let now = wall_time();
    let mut cluster_load = ClusterLoad {
        partitions: partition_loads(state),
        longest_wait_seconds: state.waiting_since().map_or(0, |since| now.seconds_since(since)),
        accounts_connected: accounting.is_connected(),
        is_read_only: decider.outage().is_some(),
        ..ClusterLoad::default()
    };
    count_nodes(&mut cluster_load, state, now);
    Statistics {
        since: decider.settings.started.wall,
        now,
        pending: cluster_load.partitions.iter().map(|load| load.pending).sum(),
        running: cluster_load.partitions.iter().map(|load| load.running + load.suspended).sum(),
        load: cluster_load,
        node_backlog: links.backlog(),
        accounts_backlog: accounting.backlog(),
        threads: tokio::runtime::Handle::current().metrics().num_workers() as u64,
        ..decider.consumers.counters.totals().clone()
    }
}

fn partition_loads(state: &State) -> Vec<PartitionLoad> {
    let mut loads = BTreeMap::<&str, PartitionLoad>::new();
    for (partition, pending) in state.pending_by_partition() {
        loads.entry(partition).or_default().pending = pending;
    }
    for job in state.jobs_holding_nodes() {
        let Some(run) = job.run() else { continue };
        let load = loads.entry(&run.partition).or_default();
        match job.state() {
            JobState::Running => {
                load.running += 1;
                load.cpus += u64::from(run.allocation.cpu_count());
                load.hourly_cost = load.hourly_cost.plus(run.rate.unwrap_or_default());
            }
            JobState::Suspended => load.suspended += 1,
            _ => load.completing += 1,
        }
    }
    loads.into_iter().map(|(name, load)| PartitionLoad { name: name.into(), ..load }).collect()
}

fn count_nodes(cluster_load: &mut ClusterLoad, state: &State, now: Time) {
    cluster_load.nodes = NODE_STATES.map(|state| NodeCount { state: state.into(), count: 0, cpus: 0 }).into();
    for node in state.nodes_after("") {
        let label = state_label(&scheduler::node_view_at(state, node, now));
        if let Some(nodes) = cluster_load.nodes.iter_mut().find(|nodes| nodes.state == label) {
            nodes.count += 1;
            nodes.cpus += u64::from(node.spec.inventory.cpus);
        }
        if node.power.state != PowerState::Asleep {
            cluster_load.hourly_cost = cluster_load.hourly_cost.plus(state.hourly_price(node).unwrap_or_default());
        }
    }
}

fn state_label(NodeView { node, state, .. }: &NodeView) -> &'static str {
    match (node.power.state, state) {
        _ if node.is_down() => "down",
        (PowerState::PoweringDown, _) => "powering_down",
        (PowerState::Asleep, _) => "asleep",
        (PowerState::PoweringUp, _) => "powering_up",
        _ if node.lost.is_some() => "unreachable",
        (_, NodeState::Down) => "down",
        _ if node.reason().is_some() => "drained",
        (_, NodeState::Idle) => "idle",
        (_, NodeState::Mixed) => "mixed",
        (_, NodeState::Allocated) => "allocated",
    }
}
