//! Each thing's fields in words, under the names that `scontrol` and `sacctmgr` have for them. The patterns name every
//! field, so that a new one cannot be left out of the audit log unseen.

use std::collections::BTreeMap;
use std::fmt::Display;

use model::associations::RemoteLicense;
use model::grammar::{duration, hostlist};
use model::{
    Account, Association, Job, JoinToken, Limit, LimitKind, Members, Money, Node, NodeOverrides, Partition, Person,
    Qos, Reservation, Text, Time, User, fingerprint, limits,
};

pub type Fields = BTreeMap<String, String>;

macro_rules! fields {
    ($($name:literal => $value:expr),* $(,)?) => {
        Fields::from([$(($name.to_owned(), clipped(&$value))),*])
    };
}

/// A user's text may be long, and the audit log is kept for good.
fn clipped(value: &impl Display) -> String {
    let text = value.to_string();
    if text.len() > limits::MESSAGE_BYTES { Text::from(text).clipped(limits::MESSAGE_BYTES).to_string() } else { text }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

fn flag(is_set: bool) -> &'static str {
    if is_set { "yes" } else { "" }
}

fn time(time: Time) -> String {
    jiff::Timestamp::from_second(time.seconds()).map_or_else(|_| "never".to_owned(), |time| time.to_string())
}

fn person(person: &Person) -> String {
    person.uid.map_or_else(|| person.name.clone().unwrap_or_default(), |uid| uid.to_string())
}

pub fn partition(partition: &Partition) -> Fields {
    #[rustfmt::skip]
    let Partition {
        name: _, nodes, default, max_time, default_time, state, alternate, allow_groups, allow_accounts, deny_accounts,
        allow_qos, deny_qos, qos, tier, priority_factor, preempt_mode, grace_seconds, min_nodes, max_nodes, hidden,
        root_only, refuses_root, requires_reservation, submit_hosts, exclusive, exclusive_user, exclusive_topo,
        oversubscription, default_memory_per_cpu, default_memory_per_node, max_memory_per_node, billing_weights,
        idle_gpu_warn, idle_gpu_end, max_memory_per_cpu, default_cpus_per_gpu, default_memory_per_gpu,
        idle_after_seconds, suspend_seconds, resume_seconds,
    } = partition;
    fields! {
        "Nodes" => nodes.as_ref().map_or_else(|| "ALL".to_owned(), |nodes| hostlist::compress(&nodes.names)),
        "Default" => flag(*default), "State" => state, "Alternate" => list(alternate), "Hidden" => flag(*hidden),
        "MaxTime" => max_time, "DefaultTime" => list(default_time),
        "AllowGroups" => list(allow_groups), "AllowAccounts" => list(allow_accounts),
        "DenyAccounts" => list(deny_accounts), "AllowQos" => list(allow_qos), "DenyQos" => list(deny_qos),
        "QoS" => list(qos), "PriorityTier" => list(tier), "PriorityJobFactor" => list(priority_factor),
        "PreemptMode" => preempt_mode, "GraceTime" => grace_seconds,
        "MinNodes" => list(min_nodes), "MaxNodes" => list(max_nodes),
        "RootOnly" => flag(*root_only), "DisableRootJobs" => flag(*refuses_root),
        "ReqResv" => flag(*requires_reservation), "AllocNodes" => hostlist::compress(submit_hosts),
        "OverSubscribe" => if *exclusive { "EXCLUSIVE".to_owned() } else { list(oversubscription) },
        "ExclusiveUser" => flag(*exclusive_user), "ExclusiveTopo" => flag(*exclusive_topo),
        "DefMemPerCPU" => list(default_memory_per_cpu), "DefMemPerNode" => list(default_memory_per_node),
        "MaxMemPerNode" => list(max_memory_per_node), "TRESBillingWeights" => list(billing_weights),
        "MaxMemPerCPU" => list(max_memory_per_cpu), "DefCpuPerGPU" => list(default_cpus_per_gpu),
        "DefMemPerGPU" => list(default_memory_per_gpu), "SuspendTime" => list(idle_after_seconds),
        "SuspendTimeout" => list(suspend_seconds), "ResumeTimeout" => list(resume_seconds),
        "IdleGpuWarn" => idle_gpu_warn, "IdleGpuEnd" => idle_gpu_end,
    }
}

pub fn reservation(reservation: &Reservation) -> Fields {
    #[rustfmt::skip]
    let Reservation {
        name: _, start, end, nodes, users, groups, accounts, denied_users, denied_accounts, flags, partition, features,
        licenses, comment, utc_offset_seconds: _, floating,
    } = reservation;
    fields! {
        "StartTime" => floating.map_or_else(|| time(*start), |floating| format!("now+{}", floating.lead_seconds)),
        "EndTime" => time(*end), "Nodes" => hostlist::compress(nodes),
        "Users" => list(users), "Groups" => list(groups), "Accounts" => list(accounts),
        "DeniedUsers" => list(denied_users), "DeniedAccounts" => list(denied_accounts),
        "Flags" => list(flags), "PartitionName" => list(partition), "Features" => list(features),
        "Licenses" => list(licenses), "Comment" => list(comment),
    }
}

pub fn node(node: &Node) -> Fields {
    let NodeOverrides { features, weight, comment, extra, address, host_name, keep_awake } = &node.overrides;
    fields! {
        "State" => node.mark.as_ref().map_or("in service", |mark| mark.kind.name()),
        "Reason" => list(node.mark.as_ref().map(|mark| &mark.reason)),
        "Power" => node.power.order.map_or(node.power.state.name(), model::Urgency::name),
        "Reboot" => list(node.reboot.as_ref().map(|reboot| format!("{} ({})", reboot.stage, reboot.mark.reason))),
        "Features" => list(features.iter().flat_map(|features| &features.names)),
        "Weight" => list(weight), "Comment" => list(comment), "Extra" => list(extra),
        "NodeAddr" => list(address), "NodeHostName" => list(host_name),
        "SuspendExcNodes" => flag(*keep_awake == Some(true)),
    }
}

pub fn job_state(job: &Job) -> Fields {
    fields! { "JobState" => job.recorded_state(), "Hold" => job.hold }
}

/// What `scontrol update` can change.
pub fn job(job: &Job) -> Fields {
    let options = &job.spec.options;
    let resources = &job.spec.resources;
    let hardware = &resources.hardware;
    fields! {
        "JobName" => options.name, "Comment" => list(&options.comment), "Extra" => list(&options.extra),
        "AdminComment" => list(&job.admin_comment), "WCKey" => list(&options.wckey),
        "Account" => job.spec.account, "QOS" => job.spec.qos, "Partition" => list(&resources.partitions),
        "Reservation" => list(&resources.reservation), "Nice" => options.nice, "Priority" => list(options.priority),
        "TimeLimit" => job.time_limit(), "TimeMin" => list(resources.selection.time_min),
        "StartTime" => list(options.begin.map(time)), "Deadline" => list(options.deadline.map(time)),
        "Dependency" => list(&options.dependency), "Requeue" => flag(job.spec.requeue),
        "ArrayTaskThrottle" => list(job.array.as_ref().and_then(|array| array.throttle)),
        "MinNodes" => list(resources.min_nodes), "MaxNodes" => list(resources.max_nodes),
        "NumTasks" => list(resources.tasks), "CPUsPerTask" => list(resources.cpus_per_task),
        "TasksPerNode" => list(resources.tasks_per_node), "MinCPUsNode" => list(resources.min_cpus_per_node),
        "MinMemoryNode" => list(resources.memory_per_node), "MinMemoryCPU" => list(resources.memory_per_cpu),
        "ReqNodeList" => hostlist::compress(&resources.required_nodes),
        "ExcNodeList" => hostlist::compress(&resources.excluded_nodes),
        "Features" => list(&resources.constraint), "Prefer" => list(&resources.selection.preferred),
        "Contiguous" => flag(resources.selection.contiguous), "Exclusive" => flag(resources.exclusive),
        "Gres" => list(resources.gres.iter().map(|request| &request.gres)), "Licenses" => list(&resources.licenses),
        "SocketsPerNode" => list(hardware.sockets_per_node), "CoresPerSocket" => list(hardware.cores_per_socket),
        "ThreadsPerCore" => list(hardware.threads_per_core), "CoreSpec" => list(hardware.specialised_cores),
        "ThreadSpec" => list(hardware.specialised_threads), "MinTmpDiskNode" => list(hardware.disk),
        "Switches" => list(hardware.switches),
        "WorkDir" => options.work_dir, "StdIn" => list(&options.stdin), "StdOut" => list(&options.stdout),
        "StdErr" => list(&options.stderr), "MailUser" => list(&options.mail_user), "MailType" => list(&options.mail_types),
    }
}

pub fn account(Account { name: _, description, organization, coordinators }: &Account) -> Fields {
    fields! {
        "Description" => description, "Organization" => organization,
        "Coordinators" => list(coordinators.iter().map(person)),
    }
}

pub fn user(User { person: _, default_account, level, default_wckey }: &User) -> Fields {
    fields! { "DefaultAccount" => default_account, "AdminLevel" => level, "DefaultWCKey" => list(default_wckey) }
}

pub fn association(association: &Association) -> Fields {
    let Association { key: _, parent, id: _, shares, priority, default_qos, qos, limits } = association;
    let own = qos.own.iter().flat_map(|own| own.names.clone());
    let added = qos.added.iter().map(|name| format!("+{name}"));
    let removed = qos.removed.iter().map(|name| format!("-{name}"));
    let mut fields = fields! {
        "Parent" => list(parent), "Fairshare" => shares.map_or_else(|| "parent".to_owned(), |shares| shares.to_string()),
        "Priority" => list(priority), "DefaultQOS" => list(default_qos), "QOS" => list(own.chain(added).chain(removed)),
    };
    fields.extend(limits.iter().map(limit));
    fields
}

pub fn qos(qos: &Qos) -> Fields {
    #[rustfmt::skip]
    let Qos {
        name: _, id: _, description, priority, usage_factor, flags, preempt, preempt_mode, grace_seconds, limits,
        exempt_seconds,
    } = qos;
    let mut fields = fields! {
        "Description" => description, "Priority" => priority, "Flags" => list(flags),
        "UsageFactor" => list(usage_factor.map(|millionths| millionths as f64 / 1e6)),
        "Preempt" => list(preempt), "PreemptMode" => preempt_mode, "GraceTime" => grace_seconds,
        "PreemptExemptTime" => exempt_seconds,
    };
    fields.extend(limits.iter().map(limit));
    fields
}

fn limit(Limit { kind, tres, value }: &Limit) -> (String, String) {
    let name = tres.as_ref().map_or_else(|| kind.to_string(), |tres| format!("{kind}:{tres}"));
    let value = match kind {
        LimitKind::Budget => Money(*value).to_string(),
        LimitKind::MaxWall | LimitKind::GrpWall => duration::padded(value.saturating_mul(60)),
        _ => value.to_string(),
    };
    (name, value)
}

pub fn resource(license: &RemoteLicense) -> Fields {
    #[rustfmt::skip]
    let RemoteLicense {
        name: _, server: _, server_type, description, count, allowed, is_absolute, last_consumed, last_deficit: _,
    } = license;
    fields! {
        "ServerType" => server_type, "Description" => description, "Count" => count, "Allowed" => list(allowed),
        "Absolute" => flag(*is_absolute), "LastConsumed" => last_consumed,
    }
}

pub fn token(token: &JoinToken) -> Fields {
    fields! {
        "Roles" => token.roles, "Many" => flag(token.many), "Expires" => time(token.expires),
        "Revoked" => flag(token.revoked.is_some()),
    }
}

/// Nothing for one that is neither a member, a controller nor revoked.
pub fn host(members: &Members, name: &str) -> Option<Fields> {
    let daemons = members.named(name);
    if members.is_revoked(name) {
        return Some(fields! { "State" => "revoked" });
    }
    if daemons.is_empty() && members.controllers.iter().all(|controller| controller.name != name) {
        return None;
    }
    let mut fields = fields! { "State" => "member" };
    for member in daemons {
        let joined = format!("key {} with token {}", fingerprint(&member.key), JoinToken::id_of(&member.token));
        fields.insert(member.daemon.name().to_owned(), joined);
    }
    Some(fields)
}

pub fn authority(members: &Members) -> Fields {
    let Some(rotation) = &members.rotation else {
        return fields! { "Key" => list(members.authority.as_deref().map(fingerprint)) };
    };
    fields! {
        "Key" => fingerprint(&rotation.old), "NextKey" => fingerprint(&rotation.new),
        "Controllers" => list(rotation.controllers.iter().map(|host| &host.name)),
    }
}
