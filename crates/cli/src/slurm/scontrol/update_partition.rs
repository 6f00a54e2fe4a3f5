//! `scontrol create PartitionName=` and `update PartitionName=`. The controller is sent the partition as it is to be.

use model::{
    ClusterOrder, Megabytes, NodeList, ParseError, Partition, PartitionState, PreemptMode, RefusalKind, Text, TimeLimit,
};

use super::create_delete;
use super::edit::{self, Edit, Sign, lower_name};
use super::error::{Complaint, ScontrolError};
use super::session::Session;
use super::update::{self, Pair, number, put, set, words_of, yes};
use crate::getopt::utf8;
use crate::{Error, names};

pub struct Change {
    partition: Partition,
    /// The cluster's nodes, for taking some from a partition that has all.
    all: Vec<String>,
}

type Key = update::Key<Edit<Change>>;

/// A key that sets one field.
macro_rules! field {
    ($field:ident = |$value:ident| $made:expr) => {
        |edit, $value| put(&mut edit.it.partition.$field, $made)
    };
}

/// A key for a list of who may use it.
macro_rules! allowed {
    ($field:ident, $read:expr) => {
        |edit, value| allow(&mut edit.it.partition.$field, edit.sign.take(), value, $read)
    };
}

macro_rules! denied {
    ($field:ident) => {
        |edit, value| {
            edit::change_list(&mut edit.it.partition.$field, edit.sign.take(), edit::items(value, lower_name)?);
            Ok(())
        }
    };
}

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    Key::key("AllocNodes", 5, "The hosts that jobs may be submitted from, or ALL", submit_hosts),
    Key::key("AllowAccounts", 6, "The accounts that may use it, or ALL", allowed!(allow_accounts, lower_name)),
    Key::key("AllowGroups", 6, "The groups that may use it, or ALL", allowed!(allow_groups, names::gid)),
    Key::key("AllowQos", 6, "The QOS that may use it, or ALL", allowed!(allow_qos, lower_name)),
    Key::key("Alternate", 3, "The partition that gets its new jobs while it takes none, or NONE",
        field!(alternate = |v| unless(&["", "NONE", "(null)"], v, |v| edit::name(utf8(v)?))?)),
    Key::key("Default", 7, "YES or NO: whether jobs that name no partition go here", field!(default = |v| yes(v)?)),
    Key::key("DefaultTime", 8, "The time limit of a job that gives none, or NONE",
        field!(default_time = |v| unless(&["NONE"], v, |v| Ok(utf8(v)?.parse()?))?)),
    Key::key("DefMemPerCPU", 10, "The memory for each CPU of a job that names none",
        |d, v| default_memory(&mut d.it.partition, memory(v)?, None)),
    Key::key("DefMemPerNode", 10, "Likewise, for each node",
        |d, v| default_memory(&mut d.it.partition, None, memory(v)?)),
    Key::key("DenyAccounts", 5, "The accounts that may not use it", denied!(deny_accounts)),
    Key::key("DisableRootJobs", 2, "YES or NO: whether root may not use it", field!(refuses_root = |v| yes(v)?)),
    Key::key("DenyQos", 5, "The QOS that may not use it", denied!(deny_qos)),
    Key::key("ExclusiveTopo", 10, "YES or NO: whether its jobs get --exclusive=topo", field!(exclusive_topo = |v| yes(v)?)),
    Key::key("ExclusiveUser", 10, "YES or NO: whether its jobs get --exclusive=user", field!(exclusive_user = |v| yes(v)?)),
    Key::key("GraceTime", 5, "The seconds that a preempted job gets", field!(grace_seconds = |v| number(v)?)),
    Key::key("Hidden", 1, "YES or NO: whether it is listed only with --all", field!(hidden = |v| yes(v)?)),
    Key::key("IdleGpuEnd", 8, "How long all of a job's GPUs may be idle before it is cancelled, or NONE",
        field!(idle_gpu_end = |v| idle_time(v)?)),
    Key::key("IdleGpuWarn", 8, "How long they may be idle before its owner is warned, or NONE",
        field!(idle_gpu_warn = |v| idle_time(v)?)),
    Key::key("JobDefaults", 4, "DefCpuPerGPU=N,DefMemPerGPU=MB: for jobs with GPUs that name no CPUs or memory", job_defaults),
    Key::key("MaxMemPerCPU", 10, "A job that asks for more is given more CPUs", field!(max_memory_per_cpu = |v| memory(v)?)),
    Key::key("MaxMemPerNode", 10, "The most memory that a job may have on a node",
        field!(max_memory_per_node = |v| memory(v)?)),
    Key::key("MaxNodes", 4, "The most nodes of a job", field!(max_nodes = |v| unless(ENDLESS, v, number)?)),
    Key::key("MaxTime", 4, "The longest time limit", field!(max_time = |v| utf8(v)?.parse()?)),
    Key::key("MinNodes", 2, "The fewest nodes of a job", field!(min_nodes = |v| Some(number(v)?))),
    Key::key("Nodes", 1, "Its nodes, or ALL", nodes),
    Key::key("OverSubscribe", 5, "EXCLUSIVE gives its jobs whole nodes; YES:n and FORCE:n let n share a CPU; or NO", oversubscribe),
    Key::key("PreemptMode", 3, "OFF, REQUEUE or CANCEL: what a higher tier does to its jobs",
        field!(preempt_mode = |v| preempt_mode(v)?)),
    Key::key("Priority", 3, "Sets both of the next two", |d, v| {
        d.it.partition.tier = Some(number(v)?);
        set(&mut d.it.partition.priority_factor, number(v)?)
    }),
    Key::key("PriorityJobFactor", 9, "Its part in a job's priority", field!(priority_factor = |v| Some(number(v)?))),
    Key::key("PriorityTier", 9, "Jobs of a higher tier go first", field!(tier = |v| Some(number(v)?))),
    Key::key("QoS", 1, "The QOS whose limits hold for its jobs",
        field!(qos = |v| unless(&["", "N/A"], v, |v| lower_name(utf8(v)?))?)),
    Key::key("ReqResv", 3, "YES or NO: whether its jobs need a reservation", field!(requires_reservation = |v| yes(v)?)),
    Key::key("RootOnly", 3, "YES or NO: whether only root may use it", field!(root_only = |v| yes(v)?)),
    Key::key("Shared", 2, "The same as OverSubscribe", oversubscribe),
    Key::key("State", 2, "UP, DOWN (starts no job), DRAIN (takes none) or INACTIVE", field!(state = |v| state(v)?)),
    Key::key("TRESBillingWeights", 1, "What each resource adds to a job's billing, as CPU=1,Mem=0.25G,GRES/gpu=20",
        field!(billing_weights = |v| unless(&[""], v, |v| Ok(utf8(v)?.parse()?))?)),
];

#[rustfmt::skip]
pub const REFUSED: &[&str] = &[
    "CpuBind", "LLN", "MaxCPUsPerNode",
    "MaxCPUsPerSocket", "OverTimeLimit", "PowerDownOnIdle",
];

/// What those keys are for every partition. Scripts give back what `show` prints.
const FIXED: &[(&str, &[&str])] = &[
    ("CpuBind", &["off"]),
    ("LLN", &["no"]),
    ("MaxCPUsPerNode", ENDLESS),
    ("MaxCPUsPerSocket", ENDLESS),
    ("OverTimeLimit", &["0", "NONE"]),
    ("PowerDownOnIdle", &["no"]),
];

const ENDLESS: &[&str] = &["UNLIMITED", "INFINITE", "-1"];

pub fn create(session: &mut Session, name: &Text, pairs: &[Pair]) -> Result<(), Error> {
    let name = edit::name(utf8(name)?)?;
    let empty = Partition { name, nodes: Some(NodeList::default()), min_nodes: Some(1), ..Partition::default() };
    let partition = read(empty, node_names(session)?, pairs)?;
    let result = create_delete::send(session, ClusterOrder::CreatePartition(partition));
    session.unless_refused("Error creating the partition", result).map(drop)
}

pub fn update(session: &mut Session, name: &Text, pairs: &[Pair]) -> Result<(), Error> {
    update::expect_some(pairs)?;
    let Some(partition) = session.client.cluster()?.policy.partition(utf8(name)?).cloned() else {
        return session.fail(Complaint::Invalid { tried: update::FAILED, kind: RefusalKind::InvalidPartition });
    };
    let partition = read(partition, node_names(session)?, pairs)?;
    let result = create_delete::send(session, ClusterOrder::UpdatePartition(partition));
    session.unless_refused(update::FAILED, result).map(drop)
}

fn node_names(session: &mut Session) -> Result<Vec<String>, Error> {
    Ok(session.client.nodes()?.into_iter().map(|view| view.node.name).collect())
}

fn read(partition: Partition, all: Vec<String>, pairs: &[Pair]) -> Result<Partition, Error> {
    let changes: Vec<Pair> = pairs.iter().filter(|pair| !is_so_already(pair)).cloned().collect();
    Ok(edit::read(Change { partition, all }, KEYS, REFUSED, &changes)?.partition)
}

fn is_so_already((key, value): &Pair) -> bool {
    let is = |text: &Text, word: &str| text.as_bytes().eq_ignore_ascii_case(word.as_bytes());
    let has = |values: &[&str]| value.as_ref().is_some_and(|value| values.iter().any(|word| is(value, word)));
    FIXED.iter().any(|(name, values)| is(key, name) && has(values))
}

fn submit_hosts(edit: &mut Edit<Change>, value: &Text) -> Result<(), Error> {
    let hosts = unless(&["", "ALL"], value, |value| Ok(model::grammar::hostlist::expand(utf8(value)?)?))?;
    put(&mut edit.it.partition.submit_hosts, hosts.unwrap_or_default())
}

/// None for any of the `words`.
fn unless<T>(words: &[&str], value: &Text, read: fn(&Text) -> Result<T, Error>) -> Result<Option<T>, Error> {
    let text = words_of(value)?;
    (!words.iter().any(|word| word.eq_ignore_ascii_case(text))).then(|| read(value)).transpose()
}

/// An empty list allows everybody, which adding to it or taking from it must not bring about or undo by the way.
fn allow<T: Ord + Clone>(
    list: &mut Vec<T>,
    sign: Option<Sign>,
    value: &Text,
    read: fn(&str) -> Result<T, Error>,
) -> Result<(), Error> {
    if sign.is_none() && value.as_bytes().eq_ignore_ascii_case(b"ALL") {
        return put(list, Vec::new());
    }
    if sign.is_some() && list.is_empty() {
        return Err(ScontrolError::AllAreAllowed { value: value.clone() }.into());
    }
    edit::change_list(list, sign, edit::items(value, read)?);
    if sign.is_some() && list.is_empty() {
        return Err(ScontrolError::NoneAllowed { value: value.clone() }.into());
    }
    Ok(())
}

fn nodes(edit: &mut Edit<Change>, value: &Text) -> Result<(), Error> {
    let Change { partition, all } = &mut edit.it;
    if edit.sign.is_none() && value.as_bytes().eq_ignore_ascii_case(b"ALL") {
        return put(&mut partition.nodes, None);
    }
    let list = partition.nodes.get_or_insert_with(|| NodeList { names: all.clone() });
    edit::edit_nodes(&mut list.names, edit.sign.take(), value)
}

/// Zero is none, as in Slurm.
fn memory(value: &Text) -> Result<Option<Megabytes>, Error> {
    Ok(unless(ENDLESS, value, |value| Ok(utf8(value)?.parse::<Megabytes>()?))?.filter(|memory| memory.0 > 0))
}

fn idle_time(value: &Text) -> Result<TimeLimit, Error> {
    Ok(unless(&["", "NONE", "OFF"], value, |value| Ok(utf8(value)?.parse()?))?.unwrap_or(TimeLimit::UNLIMITED))
}

fn default_memory(it: &mut Partition, per_cpu: Option<Megabytes>, per_node: Option<Megabytes>) -> Result<(), Error> {
    it.default_memory_per_cpu = per_cpu;
    it.default_memory_per_node = per_node;
    Ok(())
}

fn job_defaults(edit: &mut Edit<Change>, value: &Text) -> Result<(), Error> {
    let partition = &mut edit.it.partition;
    partition.default_cpus_per_gpu = None;
    partition.default_memory_per_gpu = None;
    for item in words_of(value)?.split(',').filter(|item| !["", "(null)"].contains(item)) {
        let (key, amount) = item.split_once('=').unwrap_or_default();
        match key.to_ascii_lowercase().as_str() {
            "defcpupergpu" => partition.default_cpus_per_gpu = Some(number(&amount.into())?).filter(|cpus| *cpus > 0),
            "defmempergpu" => partition.default_memory_per_gpu = memory(&amount.into())?,
            _ => return Err(ParseError::malformed(item, "DefCpuPerGPU=N or DefMemPerGPU=MB").into()),
        }
    }
    Ok(())
}

fn oversubscribe(edit: &mut Edit<Change>, value: &Text) -> Result<(), Error> {
    let partition = &mut edit.it.partition;
    partition.exclusive = words_of(value)?.eq_ignore_ascii_case("EXCLUSIVE");
    partition.oversubscription = unless(&["NO", "EXCLUSIVE"], value, |value| Ok(words_of(value)?.parse()?))?;
    Ok(())
}

fn preempt_mode(value: &Text) -> Result<PreemptMode, Error> {
    let text = utf8(value)?;
    Ok(PreemptMode::named(text).ok_or_else(|| ParseError::malformed(text, "OFF, REQUEUE or CANCEL"))?)
}

fn state(value: &Text) -> Result<PartitionState, Error> {
    let text = utf8(value)?;
    Ok(PartitionState::named(text).ok_or_else(|| ParseError::malformed(text, "UP, DOWN, DRAIN or INACTIVE"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(line: &str) -> Result<Partition, String> {
        let partition = Partition { allow_accounts: vec!["a".into()], max_nodes: Some(2), ..Partition::default() };
        read(partition, vec!["n1".into(), "n2".into()], &update::pairs_of(line)).map_err(|error| error.to_string())
    }

    #[test]
    fn keys_change_their_own_fields_and_leave_the_rest() {
        let partition = changed("nodes-=n1 AllowAccounts+=B DefMemPerNode=1G DefMemPerCPU=100 prio=4").unwrap();
        let expected = Partition {
            nodes: Some(NodeList { names: vec!["n2".into()] }),
            allow_accounts: vec!["a".into(), "b".into()],
            default_memory_per_cpu: Some(Megabytes(100)),
            tier: Some(4),
            priority_factor: Some(4),
            max_nodes: Some(2),
            ..Partition::default()
        };
        assert_eq!(partition, expected);
        assert_eq!(changed("AllowAccounts=all MaxNodes=UNLIMITED Nodes=ALL QoS=").unwrap(), Partition::default());
    }

    #[test]
    fn a_signed_list_never_opens_or_closes_a_partition_by_the_way() {
        assert!(changed("AllowAccounts-=a").unwrap_err().contains("none would be allowed"));
        assert!(changed("AllowQos+=a").unwrap_err().contains("give the whole list"));
        assert!(changed("MaxNodes+=1").unwrap_err().contains("can only be set outright"));
    }

    #[test]
    fn billing_weights_are_set_and_an_empty_value_clears_them() {
        let weighted = changed("TRESBillingWeights=CPU=1,Mem=0.5G,GRES/gpu=20").unwrap();
        assert_eq!(weighted.billing_weights.as_ref().unwrap().to_string(), "CPU=1,Mem=0.5G,GRES/gpu=20");
        let cleared = read(weighted, Vec::new(), &update::pairs_of("TRESBillingWeights=")).unwrap();
        assert_eq!(cleared.billing_weights, None);
        assert!(changed("TRESBillingWeights=CPU=much").unwrap_err().contains("CPU=much"));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for line in
            ["PreemptMode=SUSPEND", "OverSubscribe=FORCE:0", "LLN=YES", "JobDefaults=DefTime=1", "Hidden=perhaps"]
        {
            assert!(changed(line).is_err(), "{line}");
        }
    }
}
