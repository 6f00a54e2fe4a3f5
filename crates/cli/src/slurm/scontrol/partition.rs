//! `scontrol show partition`.

use model::grammar::hostlist::compress;
use model::{NodeView, Partition, Policy, Text, TimeLimit};

use super::record::{Record, or_null, row};
use super::session::Session;
use crate::Error;
use crate::slurm::tres::TresText;
use crate::slurm::{json, partitions};

/// One that is named is shown, hidden or not.
pub fn show(session: &mut Session, name: &[Text]) -> Result<(), Error> {
    let cluster = session.client.cluster()?;
    let unlisted = api::partitions::unlisted(&cluster.policy);
    let is_asked = |one: &&Partition| match name.first() {
        Some(name) => name.as_bytes() == one.name.as_bytes(),
        None => session.options.all || !unlisted.contains(&one.name),
    };
    let listed: Vec<&Partition> = cluster.policy.partitions.iter().filter(is_asked).collect();
    match (name.first(), listed.is_empty()) {
        (Some(name), true) => session.not_found(format_args!("Partition {name}"))?,
        (None, true) => session.none("partitions")?,
        (_, false) => {}
    }
    let nodes = session.client.nodes()?;
    if let Some(syntax) = session.options.dump {
        let records = listed.iter().map(|one| json::cluster::partition(one, &nodes, &cluster.policy));
        return Ok(json::dump(&mut session.out, syntax, "partitions", records, &cluster)?);
    }
    for partition in listed.iter() {
        session.show(&record(partition, &nodes, &cluster.policy))?;
    }
    Ok(())
}

/// No value is empty or has a blank: Open OnDemand raises an error on a word that is not `Key=value`.
fn record(partition: &Partition, nodes: &[NodeView], policy: &Policy) -> Record {
    let nodes = api::partitions::members(partition, nodes);
    let tres = api::partitions::tres(policy, partition, &nodes);
    let yes = |flag| if flag { "YES" } else { "NO" };
    let or_unlimited = |number: Option<u64>| number.map_or_else(|| "UNLIMITED".into(), |number| number.to_string());
    let mut record = Record::ending("\n\n");
    row!(record, "PartitionName" => partition.name);
    let groups = partitions::groups(partition);
    row!(record, "AllowGroups" => if groups.is_empty() { "ALL" } else { &groups });
    for (keys, allowed, denied) in [
        (["AllowAccounts", "DenyAccounts"], &partition.allow_accounts, &partition.deny_accounts),
        (["AllowQos", "DenyQos"], &partition.allow_qos, &partition.deny_qos),
    ] {
        let listed = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
        record.also(keys[0], listed(allowed).or(denied.is_empty().then(|| "ALL".into())));
        record.also(keys[1], listed(denied));
    }
    row!(record,
        "AllocNodes" => if partition.submit_hosts.is_empty() { "ALL".into() } else { compress(&partition.submit_hosts) });
    record.also("Alternate", partition.alternate.as_ref());
    record.also("Default", Some(yes(partition.default)));
    record.also("QoS", Some(partition.qos.as_deref().unwrap_or("N/A")));
    row!(record,
        "DefaultTime" => partition.default_time.map_or_else(|| "NONE".into(), |time| time.to_string()),
        "DisableRootJobs" => yes(partition.refuses_root), "ExclusiveUser" => yes(partition.exclusive_user),
        "GraceTime" => partition.grace_seconds,
        "Hidden" => yes(partition.hidden));
    row!(record,
        "MaxNodes" => or_unlimited(partition.max_nodes.map(u64::from)), "MaxTime" => partition.max_time,
        "MinNodes" => partition.min_nodes.unwrap_or(0), "LLN" => "NO", "MaxCPUsPerNode" => "UNLIMITED");
    row!(record, "Nodes" => or_null(Some(compress(nodes.iter().map(|view| &view.node.name)))));
    row!(record,
        "PriorityJobFactor" => partition.priority_factor.unwrap_or(1), "PriorityTier" => partition.tier.unwrap_or(1),
        "RootOnly" => yes(partition.root_only), "ReqResv" => yes(partition.requires_reservation),
        "OverSubscribe" => partitions::oversubscribe(partition));
    row!(record, "OverTimeLimit" => "NONE", "PreemptMode" => partitions::preempt_mode(partition));
    row!(record,
        "State" => partition.state, "TotalCPUs" => tres.cpus, "TotalNodes" => tres.nodes,
        "SelectTypeParameters" => "NONE");
    let cpus = partition.default_cpus_per_gpu.map(|cpus| format!("DefCpuPerGPU={cpus}"));
    let memory = partition.default_memory_per_gpu.map(|memory| format!("DefMemPerGPU={}", memory.0));
    row!(record, "JobDefaults" => or_null(Some(Vec::from_iter(cpus.into_iter().chain(memory)).join(","))));
    match partition.default_memory_per_cpu {
        Some(memory) => row!(record, "DefMemPerCPU" => memory.0),
        None => row!(record, "DefMemPerNode" => or_unlimited(partition.default_memory_per_node.map(|memory| memory.0))),
    }
    record.also("MaxMemPerNode", Some(or_unlimited(partition.max_memory_per_node.map(|memory| memory.0))));
    record.also("MaxMemPerCPU", partition.max_memory_per_cpu.map(|memory| memory.0));
    row!(record, "TRES" => or_null(Some(tres.by_kind())));
    record.maybe("TRESBillingWeights", partition.billing_weights.as_ref());
    record.maybe("ExclusiveTopo", partition.exclusive_topo.then_some("YES"));
    let if_set = |limit: TimeLimit| limit.seconds().map(|_| limit);
    record.maybe("IdleGpuWarn", if_set(partition.idle_gpu_warn));
    record.also("IdleGpuEnd", if_set(partition.idle_gpu_end));
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_a_partition_with_no_nodes_has_a_value_for_every_key() {
        let text =
            record(&Partition { name: "empty".into(), ..Partition::default() }, &[], &Policy::default()).text(true);
        let is_pair = |word: &str| word.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        assert!(text.trim_end().split(' ').all(is_pair), "{text}");
    }
}
