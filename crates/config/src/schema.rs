//! The table of settings. A new setting is one row here and one field of [`Settings`].

use model::grammar::hostlist;
use model::{Gres, JobId, License, Megabytes, NodeList, ParseError, Partition, PartitionState, Uid, limits};

use crate::Service::{self, Compute, Controller, Dbd, Gateway};
use crate::value::{self, YES_OR_NO, address, distinct, flag, list, number, seconds, unless};
use crate::{Mode, Settings};

const CONTROLLER_PORT: u16 = 7817;
const COMPUTE_PORT: u16 = 7818;
const LOG_LEVELS: &[&str] = &["error", "warn", "info", "debug", "trace"];
/// Far enough below what a script's arithmetic can hold that ids never get there.
const FIRST_JOB_ID: u64 = 1 << 48;
/// Leaves a value to be detected or derived.
const AUTO: &str = "auto";

/// Stands for a partition's name in a key.
pub const NAME: &str = "NAME";
pub(crate) const PARTITIONS: &str = "partitions";

/// A value's type, as the reference shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    Flag,
    Number,
    Seconds,
    TimeLimit,
    Size,
    Address,
    Hosts,
    List,
    OneOf(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
}

impl Kind {
    pub(crate) fn takes_list(self) -> bool {
        matches!(self, Self::Hosts | Self::List | Self::SomeOf(_))
    }

    /// The words among which a slip is looked for.
    pub(crate) fn words(self) -> &'static [&'static str] {
        match self {
            Self::OneOf(words) | Self::SomeOf(words) => words,
            Self::Flag => YES_OR_NO,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Once(fn(&mut Settings, &str) -> Result<(), ParseError>),
    PerPartition(fn(&mut Partition, &str) -> Result<(), ParseError>),
}

#[derive(Clone, Copy)]
pub struct Row {
    pub key: &'static str,
    pub kind: Kind,
    /// As one would write it.
    pub default: &'static str,
    pub meaning: &'static str,
    /// Its value is never shown.
    pub secret: bool,
    /// The services that must restart when it changes.
    pub concerns: &'static [Service],
    pub(crate) store: Store,
}

/// `row!(KEY, KIND => DEFAULT, SERVICES, MEANING, STORE |text| FIELD = VALUE)`
macro_rules! row {
    ($key:literal, $kind:expr => $default:expr, $concerns:expr, $meaning:literal,
     $store:ident |$text:ident| $($field:ident).+ = $value:expr) => {
        Row {
            key: $key,
            kind: $kind,
            default: $default,
            meaning: $meaning,
            secret: false,
            concerns: &$concerns,
            store: Store::$store(|target, $text| {
                target.$($field).+ = $value;
                Ok(())
            }),
        }
    };
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("snap.mode", Kind::SomeOf(Mode::WORDS) => "none", [],
        "This host's roles, which decide the services that run. Only `compute` and `all` make it a node.",
        Once |text| mode = text.parse()?),
    row!("cluster-name", Kind::Name => "stokehold", [Controller],
        "The name that `sbatch --parsable`, `sacct` and `SLURM_CLUSTER_NAME` give.",
        Once |text| cluster_name = value::name(text)?),
    row!("log-level", Kind::OneOf(LOG_LEVELS) => "info", Service::ALL,
        "How much the daemons log.",
        Once |text| log_level = log_level(text)?),

    row!("controller.address", Kind::Address => AUTO, [Dbd, Gateway, Compute],
        "Where the other daemons dial the controller. `auto` is this host, at `controller.listen`.",
        Once |text| controller.address = unless(AUTO, text, |text| address(text, CONTROLLER_PORT))?),
    row!("controller.listen", Kind::Address => "127.0.0.1:7817", Service::ALL,
        "Where the controller listens.",
        Once |text| controller.listen = address(text, CONTROLLER_PORT)?),
    row!("controller.first-job-id", Kind::Number => "1", [Controller],
        "The lowest job id. Ids never go back, so lowering it later changes nothing.",
        Once |text| controller.first_job_id = JobId(number(text, 1..=FIRST_JOB_ID, "for a first job id")?)),
    row!("controller.licenses", Kind::List => "none", [Controller],
        "The cluster's licenses, such as `matlab:2,ansys`.",
        Once |text| controller.licenses = distinct(text, str::parse::<License>, |license| license.name.clone())?),
    row!("controller.administrators", Kind::List => "none", [Controller],
        "The uids that may act on any job or node, as root may.",
        Once |text| controller.administrators = list(text, uid)?),
    row!("controller.min-job-age", Kind::Seconds => "300", [Controller],
        "How long `squeue` and `scontrol` still know a job that has ended.",
        Once |text| controller.min_job_age_seconds = seconds(text, 0)?),
    row!("controller.kill-grace", Kind::Seconds => "30", [Controller],
        "The time between TERM and KILL, for a job that is cancelled or out of time.",
        Once |text| controller.kill_grace_seconds = seconds(text, 0)?),
    row!("controller.node-timeout", Kind::Seconds => "300", [Controller],
        "How long a node may be silent before it is down and its jobs are lost.",
        Once |text| controller.node_timeout_seconds = seconds(text, 1)?),
    row!("controller.requeue", Kind::Flag => "true", [Controller],
        "Whether a batch job may be requeued, unless it says `--requeue` or `--no-requeue`.",
        Once |text| controller.requeue = flag(text)?),
    row!("controller.kill-on-invalid-dependency", Kind::Flag => "false", [Controller],
        "Whether a job whose dependency can never be met is cancelled, rather than left pending.",
        Once |text| controller.kill_on_invalid_dependency = flag(text)?),
    row!("controller.enrol-users", Kind::Flag => "true", [Controller],
        "Whether a user with no association is enrolled in the account `default`, rather than refused.",
        Once |text| controller.enrol_users = flag(text)?),

    row!("priority.fair-share", Kind::Number => AUTO, [Controller],
        "The weight of fair share. `auto` is 0 until the site has added an account, and then 10000.",
        Once |text| priority.weights.fair_share = unless(AUTO, text, weight)?),
    row!("priority.age", Kind::Number => AUTO, [Controller],
        "The weight of the time that a job has waited. `auto` is 0 until the site has added an account, and then 1000.",
        Once |text| priority.weights.age = unless(AUTO, text, weight)?),
    row!("priority.size", Kind::Number => "0", [Controller],
        "The weight of a job's part of the cluster.",
        Once |text| priority.weights.size = weight(text)?),
    row!("priority.partition", Kind::Number => "0", [Controller],
        "The weight of the partition's `priority-factor`.",
        Once |text| priority.weights.partition = weight(text)?),
    row!("priority.qos", Kind::Number => "0", [Controller],
        "The weight of the QOS's priority.",
        Once |text| priority.weights.qos = weight(text)?),
    row!("priority.association", Kind::Number => "0", [Controller],
        "The weight of the association's priority.",
        Once |text| priority.weights.association = weight(text)?),
    row!("priority.favour-small", Kind::Flag => "false", [Controller],
        "Whether small jobs get the larger size factor, rather than large ones.",
        Once |text| priority.favour_small = flag(text)?),
    row!("priority.max-age", Kind::Seconds => "7d", [Controller],
        "The wait at which the age factor is full.",
        Once |text| priority.max_age_seconds = seconds(text, 1)?),
    row!("priority.half-life", Kind::Seconds => "7d", [Controller],
        "The time in which past usage counts half as much. With 0 it never decays.",
        Once |text| priority.half_life_seconds = seconds(text, 0)?),
    row!("priority.period", Kind::Seconds => "10", [Controller],
        "How often usage is counted and priorities follow it, while there are jobs.",
        Once |text| priority.period_seconds = seconds(text, 1)?),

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

    row!("compute.name", Kind::Name => AUTO, [Compute],
        "The node's name. `auto` is the host's name, up to its first dot.",
        Once |text| compute.name = unless(AUTO, text, value::host)?),
    row!("compute.listen", Kind::Address => "127.0.0.1:7818", [Compute],
        "Where the node listens for the streams of `srun`.",
        Once |text| compute.listen = address(text, COMPUTE_PORT)?),
    row!("compute.address", Kind::Address => AUTO, [Compute],
        "Where other hosts dial the node. `auto` follows from `compute.listen`.",
        Once |text| compute.address = unless(AUTO, text, |text| address(text, COMPUTE_PORT))?),
    row!("compute.cpus", Kind::Number => AUTO, [Compute],
        "The CPUs that the node offers. `auto` detects them.",
        Once |text| compute.cpus = unless(AUTO, text, |text| number(text, 1..=limits::NODE_UNITS.into(), "CPUs"))?),
    row!("compute.memory", Kind::Size => AUTO, [Compute],
        "The memory that the node offers. `auto` detects it.",
        Once |text| compute.memory = unless(AUTO, text, memory)?),
    row!("compute.gres", Kind::List => AUTO, [Compute],
        "The node's generic resources, such as `gpu:a100:4`, or `none`. `auto` detects GPUs.",
        Once |text| compute.gres = unless(AUTO, text, resources)?),
    row!("compute.features", Kind::List => "none", [Compute],
        "The node's features, for `--constraint`.",
        Once |text| compute.features = distinct(text, value::name, String::clone)?),
    row!("compute.weight", Kind::Number => "1", [Compute],
        "Nodes of lower weight are used first.",
        Once |text| compute.weight = weight(text)?),
    row!("compute.bind-cpus", Kind::Flag => "true", [Compute],
        "Whether a job is kept to the CPUs that it was given.",
        Once |text| compute.bind_cpus = flag(text)?),
];

pub(crate) fn log_level(text: &str) -> Result<&'static str, ParseError> {
    let word = if text.eq_ignore_ascii_case("warning") { "warn" } else { text };
    let level = LOG_LEVELS.iter().copied().find(|level| level.eq_ignore_ascii_case(word));
    level.ok_or_else(|| ParseError::malformed(text, "error, warn, info, debug or trace"))
}

pub(crate) fn uid(text: &str) -> Result<Uid, ParseError> {
    let uid = number(text, 0..=u64::from(u32::MAX - 1), "").map(Uid);
    uid.map_err(|_| ParseError::malformed(text, "a uid: daemons know users by number, which `id -u NAME` prints"))
}

fn weight(text: &str) -> Result<u32, ParseError> {
    number(text, 0..=u32::MAX.into(), "for a weight")
}

fn nodes(text: &str) -> Result<NodeList, ParseError> {
    let mut names = if text.eq_ignore_ascii_case("none") { Vec::new() } else { hostlist::expand(text)? };
    names.iter().try_for_each(|name| value::host(name).map(drop))?;
    names.sort_by(|left, right| hostlist::compare(left, right));
    names.dedup();
    Ok(NodeList { names })
}

fn partition_state(text: &str) -> Result<PartitionState, ParseError> {
    PartitionState::named(text).ok_or_else(|| ParseError::malformed(text, "up, down, drain or inactive"))
}

fn memory(text: &str) -> Result<Megabytes, ParseError> {
    value::within(text, text.parse::<Megabytes>()?.0, 1..=limits::MEGABYTES, "megabytes").map(Megabytes)
}

fn resources(text: &str) -> Result<Vec<Gres>, ParseError> {
    let one = |text: &str| {
        let gres: Gres = text.parse()?;
        value::within::<u32>(text, gres.count.into(), 1..=limits::NODE_UNITS.into(), "devices").map(|_| gres)
    };
    distinct(text, one, |gres| (gres.name.clone(), gres.kind.clone()))
}

/// A key's row, and the partition that it names.
pub(crate) fn find(key: &str) -> Option<(&'static Row, Option<&str>)> {
    let (pattern, partition) = match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        [PARTITIONS, name, field] => (format!("{PARTITIONS}.{NAME}.{field}"), Some(name)),
        _ => (key.to_owned(), None),
    };
    Some((ROWS.iter().find(|row| row.key == pattern)?, partition))
}

/// The key that is most like one that does not exist, also where its section was left out or is wrong.
pub(crate) fn nearest(key: &str) -> String {
    let key: String = key.chars().take(200).collect::<String>().to_ascii_lowercase().replace('_', "-");
    let parts: Vec<&str> = key.split('.').collect();
    let name = match parts[..] {
        [_, name, _] | [PARTITIONS, name] if model::grammar::is_name(name) => name,
        _ => NAME,
    };
    let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |known: &String| {
        strsim::normalized_damerau_levenshtein(known, &key)
            + strsim::normalized_damerau_levenshtein(&last(known), &last(&key))
    };
    let keys = ROWS.iter().rev().map(|row| row.key.replace(NAME, name));
    keys.max_by(|left, right| likeness(left).total_cmp(&likeness(right))).unwrap_or_default()
}
