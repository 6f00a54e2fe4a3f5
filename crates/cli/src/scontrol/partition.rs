//! `scontrol show partition`.

use model::grammar::hostlist::compress;
use model::{NodeView, Partition, Text};

use super::record::{Record, or_null, row};
use super::session::Session;
use crate::tres::Tres;
use crate::{Error, ask};

pub fn show(session: &mut Session, name: &[Text]) -> Result<(), Error> {
    let mut partitions = ask::cluster(&mut session.client)?.policy.partitions;
    partitions.retain(|partition| name.iter().all(|name| name.as_bytes() == partition.name.as_bytes()));
    if partitions.is_empty() {
        return match name.first() {
            Some(name) => session.not_found(format_args!("Partition {name}")),
            None => session.note("No partitions in the system"),
        };
    }
    let nodes = ask::nodes(&mut session.client)?;
    partitions.iter().try_for_each(|partition| session.show(&record(partition, &nodes)))
}

/// No value is empty or has a blank: Open OnDemand raises an error on a word that is not `Key=value`.
fn record(partition: &Partition, nodes: &[NodeView]) -> Record {
    let nodes: Vec<&NodeView> = nodes.iter().filter(|view| view.partitions.contains(&partition.name)).collect();
    let tres = Tres { nodes: nodes.len() as u64, ..Tres::configured(nodes.iter().copied()) };
    let mut record = Record::ending("\n\n");
    row!(record, "PartitionName" => partition.name);
    row!(record, "AllowGroups" => "ALL", "AllowAccounts" => "ALL", "AllowQos" => "ALL");
    row!(record, "AllocNodes" => "ALL", "Default" => if partition.default { "YES" } else { "NO" }, "QoS" => "N/A");
    row!(record,
        "DefaultTime" => partition.default_time.map_or_else(|| "NONE".into(), |time| time.to_string()),
        "DisableRootJobs" => "NO", "ExclusiveUser" => "NO", "GraceTime" => 0, "Hidden" => "NO");
    row!(record,
        "MaxNodes" => "UNLIMITED", "MaxTime" => partition.max_time, "MinNodes" => 0, "LLN" => "NO",
        "MaxCPUsPerNode" => "UNLIMITED");
    row!(record, "Nodes" => or_null(Some(compress(nodes.iter().map(|view| &view.node.name)))));
    row!(record,
        "PriorityJobFactor" => 1, "PriorityTier" => 1, "RootOnly" => "NO", "ReqResv" => "NO", "OverSubscribe" => "NO");
    row!(record, "OverTimeLimit" => "NONE", "PreemptMode" => "OFF");
    row!(record,
        "State" => partition.state, "TotalCPUs" => tres.cpus, "TotalNodes" => tres.nodes,
        "SelectTypeParameters" => "NONE");
    row!(record, "JobDefaults" => "(null)");
    row!(record, "DefMemPerNode" => "UNLIMITED", "MaxMemPerNode" => "UNLIMITED");
    row!(record, "TRES" => or_null(Some(tres.by_kind())));
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_a_partition_with_no_nodes_has_a_value_for_every_key() {
        let text = record(&Partition { name: "empty".into(), ..Partition::default() }, &[]).text(true);
        let is_pair = |word: &str| word.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        assert!(text.trim_end().split(' ').all(is_pair), "{text}");
    }
}
