//! `partitions.NAME.*`.

use model::grammar::{LABEL, is_label};
use model::{Gid, Megabytes, ParseError, Partition, PartitionState, PreemptMode, TimeLimit};

use super::{AUTO, Kind, Row, Store, nodes, row};
use crate::Service::Controller;
use crate::value::{distinct, flag, number, seconds, unless};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("partitions.NAME.nodes", Kind::Hosts => "all", [Controller],
        "The partition's nodes, such as `node[01-16],gpu1`, or `all`.",
        PerPartition |text| nodes = unless("all", text, nodes)?),
    row!("partitions.NAME.default", Kind::Flag => "false", [Controller],
        "Whether jobs that name no partition go here.",
        PerPartition |text| default = flag(text)?),
    row!("partitions.NAME.max-time", Kind::TimeLimit => "unlimited", [Controller],
        "The longest time limit that a job may ask for.",
        PerPartition |text| max_time = text.parse()?),
    row!("partitions.NAME.default-time", Kind::TimeLimit => AUTO, [Controller],
        "The time limit of a job that asks for none. `auto` is `max-time`.",
        PerPartition |text| default_time = unless(AUTO, text, str::parse)?),
    row!("partitions.NAME.state", Kind::OneOf(&["up", "down", "drain", "inactive"]) => "up", [Controller],
        "`down` takes jobs and starts none, `drain` starts jobs and takes none, and `inactive` does neither.",
        PerPartition |text| state = partition_state(text)?),
    row!("partitions.NAME.allow-groups", Kind::Groups => "all", [Controller],
        "The groups whose members may use it, or `all`.",
        PerPartition |text| allow_groups = allowed(text, |text| distinct(text, gid, Gid::clone))?),
    row!("partitions.NAME.allow-accounts", Kind::List => "all", [Controller],
        "The accounts that may use it, with those beneath them, or `all`.",
        PerPartition |text| allow_accounts = allowed(text, labels)?),
    row!("partitions.NAME.deny-accounts", Kind::List => "none", [Controller],
        "The accounts that may not use it, with those beneath them.",
        PerPartition |text| deny_accounts = labels(text)?),
    row!("partitions.NAME.allow-qos", Kind::List => "all", [Controller],
        "The QOS whose jobs may use it, or `all`.",
        PerPartition |text| allow_qos = allowed(text, labels)?),
    row!("partitions.NAME.deny-qos", Kind::List => "none", [Controller],
        "The QOS whose jobs may not use it.",
        PerPartition |text| deny_qos = labels(text)?),
    row!("partitions.NAME.root-only", Kind::Flag => "false", [Controller],
        "Whether only root may use it.",
        PerPartition |text| root_only = flag(text)?),
    row!("partitions.NAME.disable-root-jobs", Kind::Flag => "false", [Controller],
        "Whether root may not use it.",
        PerPartition |text| refuses_root = flag(text)?),
    row!("partitions.NAME.require-reservation", Kind::Flag => "false", [Controller],
        "Whether only jobs with a reservation may use it.",
        PerPartition |text| requires_reservation = flag(text)?),
    row!("partitions.NAME.submit-hosts", Kind::Hosts => "all", [Controller],
        "The hosts that its jobs may be submitted from, or `all`.",
        PerPartition |text| submit_hosts = allowed(text, |text| Ok(nodes(text)?.names))?),
    row!("partitions.NAME.alternate", Kind::Name => "none", [Controller],
        "The partition that gets the jobs which are submitted while this one is drained or inactive.",
        PerPartition |text| alternate = unless("none", text, label)?),
    row!("partitions.NAME.hidden", Kind::Flag => "false", [Controller],
        "Whether `sinfo`, `squeue` and `scontrol` list it only with `--all`.",
        PerPartition |text| hidden = flag(text)?),
    row!("partitions.NAME.qos", Kind::Name => "none", [Controller],
        "A QOS whose limits hold for its jobs, before those of their own.",
        PerPartition |text| qos = unless("none", text, label)?),
    row!("partitions.NAME.tier", Kind::Number => "1", [Controller],
        "Jobs of a higher tier go first whatever their priority, and may preempt.",
        PerPartition |text| tier = rank(text)?),
    row!("partitions.NAME.priority-factor", Kind::Number => "1", [Controller],
        "Its part in a job's priority, beside the largest of any partition.",
        PerPartition |text| priority_factor = rank(text)?),
    row!("partitions.NAME.preempt-mode", Kind::OneOf(&["off", "requeue", "cancel"]) => "off", [Controller],
        "What becomes of its jobs when one of a higher tier needs their nodes.",
        PerPartition |text| preempt_mode = preempt_mode(text)?),
    row!("partitions.NAME.grace-time", Kind::Seconds => "0", [Controller],
        "How long a preempted job may go on.",
        PerPartition |text| grace_seconds = seconds(text, 0)?),
    row!("partitions.NAME.min-nodes", Kind::Number => "0", [Controller],
        "The fewest nodes that a job may ask for.",
        PerPartition |text| min_nodes = min_nodes(text)?),
    Row {
        key: "partitions.NAME.max-nodes", kind: Kind::Number, default: UNLIMITED,
        meaning: "The most nodes that a job may ask for.",
        secret: false, services: &[Controller], store: Store::PerPartition(max_nodes),
    },
    row!("partitions.NAME.exclusive", Kind::Flag => "false", [Controller],
        "Whether its jobs get whole nodes.",
        PerPartition |text| exclusive = flag(text)?),
    row!("partitions.NAME.exclusive-user", Kind::Flag => "false", [Controller],
        "Whether its jobs share a node only with their owner's other jobs.",
        PerPartition |text| exclusive_user = flag(text)?),
    row!("partitions.NAME.exclusive-topo", Kind::Flag => "false", [Controller],
        "Whether each of its jobs has its blocks, or else its leaf switches, to itself.",
        PerPartition |text| exclusive_topo = flag(text)?),
    Row {
        key: "partitions.NAME.oversubscribe", kind: Kind::Text, default: "no",
        meaning: "`force:N` lets up to N of its jobs share a CPU, and `yes:N` only those with `--oversubscribe`.",
        secret: false, services: &[Controller], store: Store::PerPartition(oversubscribe),
    },
    row!("partitions.NAME.default-memory-per-cpu", Kind::Size => AUTO, [Controller],
        "The memory for each CPU of a job that names none. `auto` is the CPU's part of its node's.",
        PerPartition |text| default_memory_per_cpu = unless(AUTO, text, size)?),
    Row {
        key: "partitions.NAME.default-memory-per-node", kind: Kind::Size, default: AUTO,
        meaning: "The memory on each node of a job that names none, in place of that for each CPU.",
        secret: false, services: &[Controller], store: Store::PerPartition(default_memory_per_node),
    },
    row!("partitions.NAME.max-memory-per-node", Kind::Size => UNLIMITED, [Controller],
        "The most memory that a job may ask for on a node.",
        PerPartition |text| max_memory_per_node = unless(UNLIMITED, text, size)?),
    row!("partitions.NAME.max-memory-per-cpu", Kind::Size => UNLIMITED, [Controller],
        "A job that asks for more memory than this for each CPU is given, and charged for, more CPUs.",
        PerPartition |text| max_memory_per_cpu = unless(UNLIMITED, text, size)?),
    row!("partitions.NAME.default-cpus-per-gpu", Kind::Number => "none", [Controller],
        "The CPUs for each GPU of a job with neither `--cpus-per-gpu` nor `--cpus-per-task`.",
        PerPartition |text| default_cpus_per_gpu = unless("none", text, |text| super::hardware::count(text, "CPUs"))?),
    row!("partitions.NAME.default-memory-per-gpu", Kind::Size => "none", [Controller],
        "The memory for each GPU of a job that names none, in place of the other defaults.",
        PerPartition |text| default_memory_per_gpu = unless("none", text, size)?),
    row!("partitions.NAME.idle-after", Kind::Seconds => AUTO, [Controller],
        "For its nodes, in place of `power.idle-after`, or `never`. Of a node's partitions, the longest holds.",
        PerPartition |text| idle_after_seconds = unless(AUTO, text, idle_after)?),
    row!("partitions.NAME.suspend-timeout", Kind::Seconds => AUTO, [Controller],
        "Likewise, in place of `power.suspend-timeout`.",
        PerPartition |text| suspend_seconds = unless(AUTO, text, |text| seconds(text, 0))?),
    row!("partitions.NAME.resume-timeout", Kind::Seconds => AUTO, [Controller],
        "Likewise, in place of `power.resume-timeout`.",
        PerPartition |text| resume_seconds = unless(AUTO, text, |text| seconds(text, 1))?),
    row!("partitions.NAME.billing-weights", Kind::List => AUTO, [Controller],
        "What each resource adds to a job's `billing`, such as `CPU=1,Mem=0.25G,GRES/gpu=20`. `auto` charges a job \
         its largest share of each node, in CPUs.",
        PerPartition |text| billing_weights = unless(AUTO, text, str::parse)?),
    row!("partitions.NAME.idle-gpu-warn", Kind::TimeLimit => "none", [Controller],
        "How long all of a job's GPUs may be idle before its owner is warned.",
        PerPartition |text| idle_gpu_warn = idle_time(text)?),
    Row {
        key: "partitions.NAME.idle-gpu-end", kind: Kind::TimeLimit, default: "none",
        meaning: "How long they may be idle before the job is cancelled. It must be longer than `idle-gpu-warn`.",
        secret: false, services: &[Controller], store: Store::PerPartition(idle_gpu_end),
    },
];

const UNLIMITED: &str = "unlimited";

/// An empty list allows all, so `none` must not come to that.
fn allowed<T>(text: &str, parse: fn(&str) -> Result<Vec<T>, ParseError>) -> Result<Vec<T>, ParseError> {
    match unless("all", text, parse)? {
        Some(list) if list.is_empty() => Err(ParseError::malformed(text, "a list, or `all`; `state=drain` closes it")),
        list => Ok(list.unwrap_or_default()),
    }
}

fn gid(text: &str) -> Result<Gid, ParseError> {
    let gid = number(text, 0..=u64::from(u32::MAX - 1), "").map(Gid);
    gid.map_err(|_| ParseError::malformed(text, "a gid"))
}

/// Of an account or a QOS.
fn label(text: &str) -> Result<String, ParseError> {
    if is_label(text) { Ok(text.to_lowercase()) } else { Err(ParseError::malformed(text, LABEL)) }
}

/// Accounts or QOS. Only commas separate them, as their names may have blanks.
fn labels(text: &str) -> Result<Vec<String>, ParseError> {
    let mut names = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none")) {
        let name = label(item)?;
        if names.contains(&name) {
            return Err(ParseError::malformed(text, "a list that names each thing once"));
        }
        names.push(name);
    }
    Ok(names)
}

/// Here and below, a default is left absent. The partition then equals the one in a journal from before the field.
fn rank(text: &str) -> Result<Option<u32>, ParseError> {
    let rank = number(text, 0..=u32::MAX.into(), "")?;
    Ok((rank != 1).then_some(rank))
}

fn min_nodes(text: &str) -> Result<Option<u32>, ParseError> {
    let count = number(text, 0..=u32::MAX.into(), "nodes")?;
    Ok((count > 0).then_some(count))
}

fn preempt_mode(text: &str) -> Result<PreemptMode, ParseError> {
    match PreemptMode::named(text) {
        Some(PreemptMode::Off) => Ok(PreemptMode::Unset),
        Some(mode @ (PreemptMode::Requeue | PreemptMode::Cancel)) => Ok(mode),
        // What a YAML 1.1 reader makes of a bare `off`.
        _ if flag(text) == Ok(false) => Ok(PreemptMode::Unset),
        _ => Err(ParseError::malformed(text, "off, requeue or cancel")),
    }
}

fn size(text: &str) -> Result<Megabytes, ParseError> {
    let size: Megabytes = text.parse()?;
    if size.0 > 0 { Ok(size) } else { Err(ParseError::malformed(text, "more than zero")) }
}

/// The rows are stored in order, so this and the next three can look at the one before.
fn max_nodes(partition: &mut Partition, text: &str) -> Result<(), ParseError> {
    partition.max_nodes = unless(UNLIMITED, text, |text| number(text, 1..=u32::MAX.into(), "nodes"))?;
    if let (Some(fewest), Some(most)) = (partition.min_nodes, partition.max_nodes)
        && most < fewest
    {
        return Err(ParseError::malformed(text, "as many as `min-nodes`"));
    }
    Ok(())
}

fn oversubscribe(partition: &mut Partition, text: &str) -> Result<(), ParseError> {
    // A YAML 1.1 reader makes flags of a bare `no` and `yes`.
    partition.oversubscription = match flag(text) {
        Ok(false) => None,
        Ok(true) => Some("yes".parse()?),
        Err(_) => Some(text.parse()?),
    };
    if partition.exclusive && partition.oversubscription.is_some() {
        return Err(ParseError::malformed(text, "`no`, which it must be beside `exclusive`"));
    }
    Ok(())
}

fn default_memory_per_node(partition: &mut Partition, text: &str) -> Result<(), ParseError> {
    partition.default_memory_per_node = unless(AUTO, text, size)?;
    if partition.default_memory_per_cpu.is_some() && partition.default_memory_per_node.is_some() {
        return Err(ParseError::malformed(text, "`auto`, which it must be beside `default-memory-per-cpu`"));
    }
    Ok(())
}

fn idle_gpu_end(partition: &mut Partition, text: &str) -> Result<(), ParseError> {
    partition.idle_gpu_end = idle_time(text)?;
    if !partition.warns_before_idle_gpu_end() {
        return Err(ParseError::malformed(text, "longer than `idle-gpu-warn`, which it needs"));
    }
    Ok(())
}

/// `false` is what a YAML 1.1 reader makes of a bare `off`.
fn idle_time(text: &str) -> Result<TimeLimit, ParseError> {
    let is_off = text.eq_ignore_ascii_case("none") || flag(text) == Ok(false);
    if is_off { Ok(TimeLimit::UNLIMITED) } else { text.parse() }
}

fn idle_after(text: &str) -> Result<u32, ParseError> {
    Ok(unless("never", text, |text| seconds(text, 1))?.unwrap_or(u32::MAX))
}

fn partition_state(text: &str) -> Result<PartitionState, ParseError> {
    PartitionState::named(text).ok_or_else(|| ParseError::malformed(text, "up, down, drain or inactive"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(given: &[(&str, &str)]) -> Result<Partition, ParseError> {
        let mut partition = Partition::default();
        for row in ROWS {
            let Store::PerPartition(store) = row.store else { continue };
            let text = given.iter().find(|(key, _)| row.key.rsplit('.').next() == Some(key));
            store(&mut partition, text.map_or(row.default, |(_, text)| text))?;
        }
        Ok(partition)
    }

    #[test]
    fn the_defaults_leave_every_field_absent() {
        assert_eq!(stored(&[]), Ok(Partition::default()));
    }

    #[test]
    fn groups_are_numbers_and_accounts_are_in_lower_case() {
        let partition = stored(&[("allow-groups", "5, 7"), ("deny-accounts", "Art"), ("tier", "0")]).unwrap();
        assert_eq!((partition.allow_groups, partition.deny_accounts), (vec![Gid(5), Gid(7)], vec!["art".to_owned()]));
        assert_eq!(partition.tier, Some(0));
    }

    #[test]
    fn a_blank_is_part_of_an_accounts_name() {
        assert_eq!(stored(&[("deny-accounts", "Deep Sea, shore")]).unwrap().deny_accounts, ["deep sea", "shore"]);
    }

    #[test]
    fn billing_weights_are_those_of_slurm_conf() {
        let partition = stored(&[("billing-weights", "\"CPU=1.0, GRES/gpu=20\"")]).unwrap();
        assert_eq!(partition.billing_weights.unwrap().to_string(), "CPU=1.0,GRES/gpu=20");
        assert!(stored(&[("billing-weights", "GPU=20")]).is_err());
    }

    #[test]
    fn a_job_is_ended_for_idle_gpus_only_after_a_warning() {
        let partition = stored(&[("idle-gpu-warn", "30"), ("idle-gpu-end", "1h")]).unwrap();
        assert_eq!((partition.idle_gpu_warn.seconds(), partition.idle_gpu_end.seconds()), (Some(1800), Some(3600)));
        assert_eq!(stored(&[("idle-gpu-warn", "off")]), Ok(Partition::default()));
        assert!(stored(&[("idle-gpu-end", "1h")]).is_err());
        assert!(stored(&[("idle-gpu-warn", "1h"), ("idle-gpu-end", "60")]).is_err());
    }

    #[test]
    fn what_cannot_hold_is_refused() {
        let memory = [("default-memory-per-cpu", "1G"), ("default-memory-per-node", "1G")];
        let nodes = [("min-nodes", "3"), ("max-nodes", "2")];
        for given in [&[("allow-groups", "physics")][..], &[("allow-qos", "none")], &memory, &nodes] {
            assert!(stored(given).is_err(), "{given:?}");
        }
    }
}
