//! `sinfo --json`: a record for each line.

use api::nodes::{State, address};
use model::{Load, Node, NodeView, Policy};

use super::lines::Line;
use crate::names;
use crate::slurm::json::{self, Json, object, optional};
use crate::slurm::tres;

/// Nodes share a record where they are alike in these.
pub const ALIKE: &str = "Partition,StateComplete,Reservation,Reason,TimeStamp,User,Comment,Extra,Features,Gres,\
                         GresUsed,AllocMem,CPUs,Memory,Sockets,Cores,Threads,Weight";

/// `nodes` are all of the cluster's.
pub fn record(line: &Line, nodes: &[NodeView], policy: &Policy) -> Json {
    let first = line.first();
    let node = line.first().map(|view| &view.node);
    let span = |of: fn(&Node) -> u64| {
        let numbers = line.nodes().map(|view| of(&view.node));
        (numbers.clone().min().unwrap_or(0), numbers.max().unwrap_or(0))
    };
    let range = |of: fn(&Node) -> u64| object! { "minimum" => span(of).0, "maximum" => span(of).1 };
    let loads = |of: fn(Load) -> u64| (line.loads().map(of).min(), line.loads().map(of).max());
    let load = loads(|load| load.hundredths.into());
    let free = loads(|load| load.free_memory.0);
    let cpus = span(|node| node.spec.inventory.cpus.into());
    let memory = span(|node| node.spec.inventory.memory.0);
    let node_counts = line.node_counts();
    let cpu_counts = line.cpu_counts();
    let features = Json::text(node.map(|node| node.features().join(",")));
    object! {
        "node" => object! { "state" => Json::list(first.into_iter().flat_map(|view| State::of(view).flags())) },
        "nodes" => object! {
            "allocated" => node_counts[0], "idle" => node_counts[1], "other" => node_counts[2], "total" => node_counts[3],
            "hostnames" => Json::list(line.nodes().map(|view| view.node.host_name())),
            "addresses" => Json::list(line.nodes().map(|view| address(&view.node).0)),
            "nodes" => Json::list(line.nodes().map(|view| &view.node.name)),
        },
        "cpus" => object! {
            "allocated" => cpu_counts[0], "idle" => cpu_counts[1], "other" => cpu_counts[2], "total" => cpu_counts[3],
            "minimum" => cpus.0, "maximum" => cpus.1,
            "load" => object! { "minimum" => load.0.unwrap_or(0), "maximum" => load.1.unwrap_or(0) },
        },
        "sockets" => range(|node| node.spec.inventory.sockets.into()),
        "cores" => range(|node| node.spec.inventory.cores_per_socket.into()),
        "threads" => range(|node| node.spec.inventory.threads_per_core.into()),
        "disk" => range(|node| node.spec.inventory.disk.0),
        "memory" => object! {
            "minimum" => memory.0, "maximum" => memory.1,
            "free" => object! { "minimum" => optional(free.0), "maximum" => optional(free.1) },
            "allocated" => first.map_or(0, |view| view.allocated_memory.0),
        },
        "weight" => range(|node| node.weight().into()),
        "features" => object! { "total" => features.clone(), "active" => features },
        "gres" => object! {
            "total" => Json::text(first.and_then(tres::node_gres)),
            "used" => Json::text(first.and_then(tres::node_gres_used)),
        },
        "cluster" => policy.cluster.as_str(),
        "comment" => Json::text(node.and_then(|node| node.overrides.comment.as_ref())),
        "extra" => Json::text(node.and_then(|node| node.overrides.extra.as_ref())),
        "reason" => object! {
            "description" => Json::text(line.mark().map(|mark| &mark.reason)),
            "time" => json::seconds(line.mark().map(|mark| mark.at)),
            "user" => Json::text(line.marker().map(names::user)),
        },
        "reservation" => Json::text(first.and_then(|view| view.reservation.as_ref())),
        "partition" => json::cluster::partition(&line.partition, nodes, policy),
    }
}
