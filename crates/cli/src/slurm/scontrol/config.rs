//! `scontrol show config` and `scontrol ping`.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use api::{Client, Cluster};
use model::grammar::duration::padded;
use model::grammar::hostlist::{self, compress};
use model::{NodeView, Policy, PowerPolicy, PreemptMode, PriorityPolicy, Qos, StepId, Text, limits};

use super::record::or_null;
use super::session::Session;
use crate::associations::AccountingDb;
use crate::table::{Column, Style, Table};
use crate::{Error, names, times};

/// A health check wants an answer, where other requests wait out a restart.
const PING_PATIENCE: Duration = Duration::from_secs(10);

type Setting = (&'static str, String);

/// Slurm's settings for what there is none of here, with the values that say so.
const ABSENT: [(&str, &str); 19] = [
    ("AcctGatherEnergyType", "acct_gather_energy/none"),
    ("AcctGatherFilesystemType", "acct_gather_filesystem/none"),
    ("AcctGatherInterconnectType", "acct_gather_interconnect/none"),
    ("AcctGatherProfileType", "acct_gather_profile/none"),
    ("BurstBufferType", "(null)"),
    ("CliFilterPlugins", "(null)"),
    ("CompleteWait", "0 sec"),
    ("DisableRootJobs", "No"),
    ("FairShareDampeningFactor", "1"),
    ("FederationParameters", "(null)"),
    ("JobCompType", "jobcomp/none"),
    ("NodeFeaturesPlugins", "(null)"),
    ("PlugStackConfig", "(null)"),
    ("RequeueExit", "(null)"),
    ("RequeueExitHold", "(null)"),
    ("ResvOverRun", "0 min"),
    ("SwitchType", "switch/none"),
    ("TrackWCKey", "No"),
    ("VSizeFactor", "0 percent"),
];

pub fn show(session: &mut Session, key: &[Text]) -> Result<(), Error> {
    let cluster = session.client.cluster()?;
    let nodes = session.client.nodes()?;
    let mut settings = settings(&cluster, &nodes);
    settings.extend(preemption(&cluster.policy, &every_qos(&mut session.client)?));
    settings.extend(priority(&cluster.policy.priority).into_iter().chain(power(&cluster.policy.power, &nodes)));
    settings.sort_by_key(|(name, _)| name.to_ascii_uppercase());
    settings.retain(|(name, _)| key.iter().all(|key| key.0.eq_ignore_ascii_case(name.as_bytes())));
    if let (Some(key), []) = (key.first(), &settings[..]) {
        return session.not_found(format_args!("Setting {key}"));
    }
    writeln!(session.out, "Configuration data as of {}", times::show(cluster.now))?;
    let mut table = Table::new([Column::left("", 23).followed_by(" = "), Column::last("")], Style::Padded);
    for (name, value) in settings {
        table.row(&mut session.out, &[name.to_string(), Text::from(value).to_string()])?;
    }
    writeln!(session.out)?;
    up(session, &cluster)
}

/// Under Slurm's names, and with the name of the Slurm plugin whose work is done here, as clients look for those.
fn settings(cluster: &Cluster, nodes: &[NodeView]) -> Vec<Setting> {
    let policy = &cluster.policy;
    let specs = nodes.iter().map(|view| &view.node.spec);
    let listed = |items: Vec<String>| or_null(Some(items.join(",")));
    let gres: BTreeSet<&String> = specs.clone().flat_map(|spec| &spec.inventory.gres).map(|gres| &gres.name).collect();
    let tres = ["cpu", "mem", "node", "billing"].map(String::from).into_iter();
    let tres = tres.chain(gres.iter().map(|name| format!("gres/{name}")));
    let everywhere = |controller: &str| specs.clone().all(|spec| spec.controllers.iter().any(|has| has == controller));
    let either = |controller, with: &str, without: &str| if everywhere(controller) { with } else { without }.to_owned();
    let memory: BTreeSet<u64> = specs
        .clone()
        .map(|spec| spec.inventory.effective_memory().0 / u64::from(spec.inventory.effective_cpus().max(1)))
        .collect();
    let mut settings = vec![
        (
            "AccountingStorageEnforce",
            format!("{}limits,qos", if policy.requires_association { "associations," } else { "" }),
        ),
        ("AccountingStorageTRES", listed(tres.collect())),
        ("AccountingStorageType", "accounting_storage/slurmdbd".into()),
        ("AccountingStoreFlags", "job_comment".into()),
        ("AllowSpecResourcesUsage", "No".into()),
        ("BOOT_TIME", times::show(cluster.controller_started)),
        ("ClusterName", policy.cluster.clone()),
        ("DependencyParameters", or_null(policy.kill_on_invalid_dependency.then_some("kill_invalid_depend"))),
        ("EnforcePartLimits", "ANY".into()),
        ("FirstJobId", policy.first_job_id.to_string()),
        ("GresTypes", listed(gres.into_iter().cloned().collect())),
        ("JobAcctGatherType", either("cgroup", "jobacct_gather/cgroup", "jobacct_gather/linux")),
        ("JobFileAppend", "0".into()),
        ("JobRequeue", u8::from(policy.requeue).to_string()),
        ("JobSubmitPlugins", or_null(cluster.has_job_submit.then_some("lua"))),
        ("KillOnBadExit", u8::from(policy.steps.kill_on_bad_exit).to_string()),
        ("KillWait", format!("{} sec", policy.kill_grace_seconds)),
        ("LaunchParameters", or_null(policy.interactive_step.then_some("use_interactive_step"))),
        ("Licenses", listed(policy.licenses.iter().map(ToString::to_string).collect())),
        // Slurm's meaning: every array whose indices are below this is accepted.
        ("MaxArraySize", limits::ARRAY_TASKS.to_string()),
        // Only the ids bound their number. What a user's jobs take up is bounded by `controller.queue-quota`.
        ("MaxJobCount", i64::MAX.to_string()),
        ("MaxJobId", i64::MAX.to_string()),
        ("MaxMemPerNode", "UNLIMITED".into()),
        ("MaxStepCount", StepId::INTERACTIVE.0.to_string()),
        // With --overcommit. Otherwise a node's CPUs bound them.
        ("MaxTasksPerNode", limits::TASKS.to_string()),
        ("MinJobAge", format!("{} sec", policy.min_job_age_seconds)),
        ("MpiDefault", policy.steps.mpi.name().into()),
        ("NEXT_JOB_ID", cluster.next_job.to_string()),
        ("OverTimeLimit", "0 min".into()),
        ("PrivateData", policy.private_words()),
        ("ProctrackType", either("cgroup", "proctrack/cgroup", "proctrack/linuxproc")),
        ("PropagateResourceLimits", or_null(policy.steps.unpropagated.is_empty().then_some("ALL"))),
        ("PropagateResourceLimitsExcept", listed(policy.steps.unpropagated.clone())),
        ("ReturnToService", "2".into()),
        ("SchedulerParameters", format!("max_script_size={}", limits::SCRIPT_BYTES)),
        ("SchedulerType", "sched/backfill".into()),
        ("SelectType", "select/cons_tres".into()),
        ("SelectTypeParameters", "CR_CORE_MEMORY".into()),
        ("TaskPlugin", either("cpuset", "task/affinity,task/cgroup", "task/affinity")),
        ("TopologyPlugin", topology_plugin(nodes).into()),
        ("WaitTime", format!("{} sec", policy.steps.wait_seconds)),
        ("SlurmctldHost[0]", cluster.controller_host.clone()),
        ("SlurmdTimeout", format!("{} sec", policy.node_timeout_seconds)),
        ("SlurmUser", format!("{}({})", names::user(cluster.controller_uid), cluster.controller_uid)),
        ("SLURM_VERSION", crate::command::VERSION.split(' ').nth(1).unwrap_or_default().into()),
        ("STOKEHOLD_VERSION", cluster.version.clone()),
    ];
    settings.extend(ABSENT.map(|(name, value)| (name, value.to_owned())));
    let folders: BTreeSet<&Text> = specs.filter_map(|spec| spec.tmp_folder.as_ref()).collect();
    if let (Some(folder), 1) = (folders.first(), folders.len()) {
        settings.push(("TmpFS", folder.to_string()));
    }
    // The default is each node's memory per CPU, which is one number only where the nodes agree.
    if let (Some(per_cpu), 1) = (memory.first(), memory.len()) {
        settings.push(("DefMemPerCPU", per_cpu.to_string()));
    }
    settings
}

fn topology_plugin(nodes: &[NodeView]) -> &'static str {
    let places = || nodes.iter().map(|view| &view.node.spec.network);
    if places().any(|place| place.block.is_some()) {
        "topology/block"
    } else if places().any(|place| !place.switches.is_empty()) {
        "topology/tree"
    } else {
        "topology/none"
    }
}

fn every_qos(client: &mut Client) -> Result<Vec<Qos>, Error> {
    Ok(AccountingDb::read(client)?.associations.qos.into_values().collect())
}

/// Slurm has one type and one mode for a cluster. Here both types hold at once, so these are the ones in use.
fn preemption(policy: &Policy, all_qos: &[Qos]) -> [Setting; 2] {
    let partitions = policy.partitions.iter().map(|partition| partition.preempt_mode);
    let by_tier = partitions.map(|mode| ("preempt/partition_prio", mode.max(PreemptMode::Off)));
    let victims = all_qos.iter().filter(|victim| all_qos.iter().any(|qos| qos.preempt.contains(&victim.name)));
    let or_requeue = |mode| if mode == PreemptMode::Unset { PreemptMode::Requeue } else { mode };
    let used = by_tier.chain(victims.map(|victim| ("preempt/qos", or_requeue(victim.preempt_mode))));
    let (types, modes): (BTreeSet<&str>, BTreeSet<&str>) =
        used.filter(|(_, mode)| *mode != PreemptMode::Off).map(|(kind, mode)| (kind, mode.name())).unzip();
    let listed = |words: BTreeSet<&str>, none: &str| {
        if words.is_empty() { none.into() } else { Vec::from_iter(words).join(",") }
    };
    [("PreemptMode", listed(modes, "OFF")), ("PreemptType", listed(types, "preempt/none"))]
}

fn priority(policy: &PriorityPolicy) -> Vec<Setting> {
    let weights = &policy.weights;
    let length = |seconds: u32| padded(seconds.into());
    vec![
        ("PriorityCalcPeriod", length(policy.period_seconds)),
        ("PriorityDecayHalfLife", length(policy.half_life_seconds)),
        ("PriorityFavorSmall", if policy.favour_small { "Yes" } else { "No" }.into()),
        ("PriorityFlags", if policy.bills_largest_tres { "MAX_TRES" } else { "" }.into()),
        ("PriorityMaxAge", length(policy.max_age_seconds)),
        ("PriorityType", "priority/multifactor".into()),
        ("PriorityUsageResetPeriod", "NONE".into()),
        ("PriorityWeightAge", weights.age.unwrap_or_default().to_string()),
        ("PriorityWeightAssoc", weights.association.to_string()),
        ("PriorityWeightFairShare", weights.fair_share.unwrap_or_default().to_string()),
        ("PriorityWeightJobSize", weights.size.to_string()),
        ("PriorityWeightPartition", weights.partition.to_string()),
        ("PriorityWeightQOS", weights.qos.to_string()),
        ("PriorityWeightTRES", or_null(policy.tres_weights.as_ref())),
    ]
}

fn power(policy: &PowerPolicy, nodes: &[NodeView]) -> Vec<Setting> {
    let ordered =
        nodes.iter().filter(|view| view.node.overrides.keep_awake.unwrap_or_default()).map(|view| &view.node.name);
    let mut awake: Vec<&String> = ordered.chain(&policy.keep_awake).collect();
    awake.sort_by(|left, right| hostlist::compare(left, right));
    awake.dedup();
    let seconds = |seconds: u32| format!("{seconds} sec");
    vec![
        ("ResumeTimeout", seconds(policy.resume_seconds)),
        ("SuspendExcNodes", or_null(Some(compress(awake)))),
        ("SuspendTime", policy.idle_after_seconds.map_or_else(|| "INFINITE".into(), seconds)),
        ("SuspendTimeout", seconds(policy.suspend_seconds)),
    ]
}

pub fn ping(session: &mut Session, _: &[Text]) -> Result<(), Error> {
    let mut client = Client::default();
    if std::env::var_os(api::PATIENCE_VARIABLE).is_none() {
        client = client.with_patience(Some(PING_PATIENCE));
    }
    match client.cluster() {
        Ok(cluster) => up(session, &cluster),
        Err(error) => {
            let address = client.with_patience(Some(Duration::from_secs(1))).status().map(|it| it.controller_address);
            writeln!(session.out, "Slurmctld(primary) at {} is DOWN", Text::from(or_null(address.ok())))?;
            Err(error.into())
        }
    }
}

fn up(session: &mut Session, cluster: &Cluster) -> Result<(), Error> {
    Ok(writeln!(session.out, "Slurmctld(primary) at {} is UP", Text::from(cluster.controller_host.as_str()))?)
}

#[cfg(test)]
mod tests {
    use model::Megabytes;

    use super::*;

    fn value(key: &str, memories: &[u64]) -> Option<String> {
        let mut cluster = Cluster::default();
        cluster.policy.min_job_age_seconds = 300;
        let node = |&memory| {
            let mut view = NodeView::default();
            view.node.spec.inventory.cpus = 4;
            view.node.spec.inventory.memory = Megabytes(memory);
            view
        };
        let nodes: Vec<NodeView> = memories.iter().map(node).collect();
        settings(&cluster, &nodes).into_iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    #[test]
    fn the_values_follow_the_policy_and_the_nodes() {
        assert_eq!(value("MinJobAge", &[]).unwrap(), "300 sec");
        assert_eq!(value("DefMemPerCPU", &[4000, 4000]).unwrap(), "1000");
        assert_eq!(value("DefMemPerCPU", &[4000, 8000]), None);
        assert_eq!(value("ProctrackType", &[4000]).unwrap(), "proctrack/linuxproc");
    }

    #[test]
    fn an_array_of_max_array_size_tasks_is_accepted() {
        let size: u32 = value("MaxArraySize", &[]).unwrap().parse().unwrap();
        assert!(format!("0-{}", size - 1).parse::<model::ArraySpec>().is_ok());
    }
}
