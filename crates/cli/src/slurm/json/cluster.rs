//! Nodes, partitions, reservations and licenses, for `sinfo` and `scontrol`.

use api::nodes::{State, address};
use model::associations::RemoteLicense;
use model::grammar::hostlist::compress;
use model::{License, Megabytes, NodeView, Partition, Policy, Reservation, Time, Tres, Uid};

use super::{Json, bound, date, minutes, object, optional, set, unset};
use crate::names;
use crate::slurm::tres::{self, TresText};
use crate::slurm::{hardware, partitions, reservations};

pub fn node(view: &NodeView, cluster: &str) -> Json {
    let node = &view.node;
    let spec = &view.node.spec;
    let mark = view.node.reason();
    let (address, port) = address(node);
    let features = Json::list(node.features().iter());
    object! {
        "name" => &node.name,
        "cluster_name" => cluster,
        "hostname" => node.host_name(),
        "address" => address,
        "port" => port,
        "architecture" => &spec.architecture,
        "operating_system" => &spec.system,
        "version" => &spec.version,
        "state" => Json::list(State::of(view).flags()),
        "partitions" => Json::list(&view.partitions),
        "reservation" => Json::text(view.reservation.as_ref()),
        "reason" => Json::text(mark.map(|mark| &mark.reason)),
        "reason_changed_at" => date(mark.map(|mark| mark.at)),
        "reason_set_by_user" => Json::text(mark.map(|mark| names::user(mark.by.unwrap_or(Uid::ROOT)))),
        "comment" => Json::text(node.overrides.comment.as_ref()),
        "extra" => Json::text(node.overrides.extra.as_ref()),
        "features" => features.clone(),
        "active_features" => features,
        "weight" => node.weight(),
        "boards" => 1,
        "sockets" => spec.inventory.sockets,
        "cores" => spec.inventory.cores_per_socket,
        "threads" => spec.inventory.threads_per_core,
        "cpus" => spec.inventory.cpus,
        "effective_cpus" => spec.inventory.effective_cpus(),
        "alloc_cpus" => view.allocated_cpus,
        "alloc_idle_cpus" => spec.inventory.effective_cpus().saturating_sub(view.allocated_cpus),
        "cpu_load" => view.load.map_or(0, |load| load.hundredths),
        "real_memory" => spec.inventory.memory.0,
        "alloc_memory" => view.allocated_memory.0,
        "free_mem" => optional(view.load.map(|load| load.free_memory.0)),
        "specialized_cores" => hardware::specialised_cores(&spec.inventory),
        "specialized_cpus" => spec.inventory.system_cpus.to_string(),
        "specialized_memory" => spec.inventory.system_memory.0,
        "temporary_disk" => spec.inventory.disk.0,
        "gres" => Json::text(tres::node_gres(view)),
        "gres_used" => Json::text(tres::node_gres_used(view)),
        "tres" => Tres::configured([&view.node.spec.inventory]).by_kind(),
        "tres_used" => api::nodes::tres_in_use(view).by_kind(),
        "boot_time" => date(Some(spec.booted)),
        "slurmd_start_time" => date(Some(spec.daemon_started)),
        "last_busy" => date(Some(node.last_busy)),
        "instance_type" => Json::text(spec.pricing.as_ref().and_then(|pricing| Some(&pricing.product.as_ref()?.sku))),
        "tres_weighted" => view.allocated_cpus,
        "owner" => Json::text(view.owner.map(crate::names::user)),
        "mcs_label" => Json::text(view.mcs_label.as_ref()),
        "next_state_after_reboot" => Json::list([node.reboot.as_ref().map(|reboot| reboot.next).unwrap_or_default().name()]),
        // Slurm always writes the rest. No node here can have a value for them.
        "burstbuffer_network_address" => "", "gres_drained" => "N/A", "instance_id" => "",
        "cpu_binding" => 0,
        "resume_after" => date(None),
        "external_sensors" => object! {}, "power" => object! {},
        "energy" => object! {
            "average_watts" => 0, "base_consumed_energy" => 0, "consumed_energy" => 0,
            "current_watts" => view.load.and_then(|load| load.watts).map_or_else(unset, set),
            "previous_consumed_energy" => 0, "last_collected" => 0,
        },
    }
}

/// `nodes` are all of the cluster's.
pub fn partition(partition: &Partition, nodes: &[NodeView], policy: &Policy) -> Json {
    let cluster = policy.cluster.as_str();
    let nodes = api::partitions::members(partition, nodes);
    let tres = api::partitions::tres(policy, partition, &nodes);
    let memory = |memory: Option<Megabytes>| optional(memory.map(|memory| memory.0));
    object! {
        "name" => &partition.name,
        "cluster" => cluster,
        "partition" => object! { "state" => Json::list([partition.state.name()]) },
        "nodes" => object! { "configured" => compress(nodes.iter().map(|view| &view.node.name)), "total" => nodes.len() },
        "cpus" => object! { "total" => tres.cpus },
        "tres" => object! {
            "billing_weights" => Json::text(partition.billing_weights.as_ref().map(ToString::to_string)),
            "configured" => tres.by_kind(),
        },
        "groups" => object! { "allowed" => partitions::groups(partition) },
        "accounts" => object! { "allowed" => partition.allow_accounts.join(","), "deny" => partition.deny_accounts.join(",") },
        "qos" => object! {
            "allowed" => partition.allow_qos.join(","),
            "deny" => partition.deny_qos.join(","),
            "assigned" => Json::text(partition.qos.as_ref()),
        },
        "defaults" => object! {
            "partition_memory_per_cpu" => memory(partition.default_memory_per_cpu),
            "partition_memory_per_node" => memory(partition.default_memory_per_node),
            "time" => partition.default_time.map_or_else(unset, minutes),
        },
        "minimums" => object! { "nodes" => partition.min_nodes.unwrap_or(0) },
        "maximums" => object! {
            "partition_memory_per_node" => memory(partition.max_memory_per_node),
            "nodes" => bound(partition.max_nodes),
            "oversubscribe" => object! {
                "jobs" => partition.oversubscription.map_or(u32::from(!partition.exclusive), |sharing| sharing.jobs),
                "flags" => Json::list(partition.oversubscription.filter(|sharing| sharing.is_forced).map(|_| "force")),
            },
            "time" => minutes(partition.max_time),
        },
        "priority" => object! { "job_factor" => partition.priority_factor.unwrap_or(1), "tier" => partition.tier.unwrap_or(1) },
        "grace_time" => partition.grace_seconds,
    }
}

/// `nodes` are all of the cluster's.
pub fn reservation(reservation: &Reservation, nodes: &[NodeView]) -> Json {
    let (cores, cpus) = reservations::size(reservation, nodes);
    object! {
        "name" => &reservation.name,
        "start_time" => date(Some(reservation.start)),
        "end_time" => bound((reservation.end != Time::NEVER).then(|| reservation.end.seconds())),
        "node_list" => reservations::node_list(reservation),
        "node_count" => reservation.nodes.len(),
        "core_count" => cores,
        "tres" => format!("cpu={cpus}"),
        "partition" => Json::text(reservation.partition.as_ref()),
        "flags" => Json::list(reservations::flags(reservation)),
        "features" => Json::text(reservation.features.as_ref()),
        "comment" => Json::text(reservation.comment.as_ref()),
        "licenses" => reservations::licenses(reservation),
        "users" => reservations::users(reservation),
        "groups" => reservations::groups(reservation),
        "accounts" => reservations::accounts(reservation),
    }
}

pub fn license(license: &License, remote: Option<&RemoteLicense>, used: u32, reserved: u64) -> Json {
    let deficit = remote.map_or(0, |remote| remote.last_deficit);
    object! {
        "LicenseName" => &license.name,
        "Total" => license.count,
        "Used" => used,
        "Free" => license.count.saturating_sub(used).saturating_sub(deficit),
        "Remote" => remote.is_some(), "Reserved" => reserved,
        "LastConsumed" => remote.map_or(0, |remote| remote.last_consumed), "LastDeficit" => deficit, "LastUpdate" => 0,
    }
}
