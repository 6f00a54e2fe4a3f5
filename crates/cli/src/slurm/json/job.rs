//! A job of the queue, for `squeue` and `scontrol`.

use api::{JobView, QueuedJob};
use model::grammar::hostlist::compress;
use model::{Gres, GresScope, Hold, JobIdentity, JobKind, JobState, NodeAllocation, Time, Tres};

use super::{Json, date, empty, exit, minutes, object, optional, set, unset};
use crate::names;
use crate::slurm::association_ids::Ids;
use crate::slurm::tres::{self, TresText};

pub fn record(queued: &QueuedJob, cluster: &str, ids: &Ids, now: Time) -> Json {
    let parts = [identity(&queued.job, cluster, ids), progress(queued, now), request(queued), never_set()];
    let fields = |part| if let Json::Object(fields) = part { fields } else { Vec::new() };
    let mut fields: Vec<_> = parts.into_iter().flat_map(fields).collect();
    fields.sort_by_key(|(key, _)| *key);
    Json::Object(fields)
}

fn identity(job: &JobView, cluster: &str, ids: &Ids) -> Json {
    let spec = &job.spec;
    let array = job.array.as_ref();
    object! {
        "job_id" => job.id.0,
        "name" => &spec.name,
        "cluster" => cluster,
        "user_id" => job.uid.0,
        "user_name" => names::user(job.uid),
        "group_id" => job.gid.0,
        "group_name" => names::group(job.gid),
        "account" => &spec.account,
        "association_id" => ids.association(cluster, job).unwrap_or(0),
        "qos" => &spec.qos,
        "wckey" => Json::text(spec.wckey.as_ref()),
        "comment" => Json::text(spec.comment.as_ref()),
        "extra" => Json::text(spec.extra.as_ref()),
        "container" => Json::text(spec.container.as_ref().map(|container| &container.source)),
        "container_id" => Json::text(spec.container.as_ref().and_then(|container| container.id.as_ref())),
        "admin_comment" => Json::text(job.admin_comment.as_ref()),
        "allocating_node" => &spec.submit_host,
        "array_job_id" => set(array.map_or(0, |array| array.id.0)),
        "array_task_id" => optional(job.task()),
        "het_job_id" => set(spec.component.map_or(0, |component| component.leader.0)),
        "het_job_id_set" => spec.component.map(model::Component::id_set).unwrap_or_default(),
        "het_job_offset" => set(job.offset().unwrap_or(0)),
        "array_max_tasks" => set(array.and_then(|array| array.throttle).unwrap_or(0)),
        "array_task_string" => Json::text(job.task_label().filter(|_| job.task().is_none())),
        "batch_flag" => spec.kind == JobKind::Batch,
        "command" => Json::text(spec.command.as_ref()),
        "current_working_directory" => &spec.work_dir,
        "standard_input" => Json::text(job.stdin_path()),
        "standard_output" => Json::text(job.stdout_path()),
        "standard_error" => Json::text(job.stderr_path()),
        "mail_type" => Json::list(&spec.mail_types),
        "mail_user" => spec.mail_user.clone().unwrap_or_else(|| names::user(job.uid).into()),
    }
}

fn progress(queued: &QueuedJob, now: Time) -> Json {
    let job = &queued.job;
    let dependency = job.dependency().and_then(|dependency| dependency.remaining(now));
    object! {
        "job_state" => Json::list(job.states().map(JobState::name)),
        "state_reason" => queued.status.shown_reason().split(',').next().unwrap_or_default(),
        "state_description" => Json::text(job.ending.as_ref().and_then(|ending| ending.detail.as_ref())),
        "hold" => job.hold != Hold::None,
        "priority" => set(job.shown_priority()),
        "dependency" => Json::text(dependency.map(|dependency| dependency.to_string())),
        "flags" => Json::list(job.flags()),
        "failed_node" => Json::text(job.ending.as_ref().and_then(|ending| ending.failed_node.as_ref())),
        "billable_tres" => optional(job.run.as_ref().map(|_| queued.tres().billing)),
        "preemptable_time" => date(job.started()),
        "restart_cnt" => job.restarts(),
        "exit_code" => exit(job.exit),
        "derived_exit_code" => exit(job.derived_exit),
        "submit_time" => date(Some(job.submitted)),
        "eligible_time" => date(job.eligible.or(job.awaited_begin(now))),
        "accrue_time" => date(job.accrue_time()),
        "start_time" => date(queued.start(now)),
        "end_time" => date(queued.end(now)),
        "resize_time" => date(job.resized()),
        "deadline" => date(job.spec.deadline),
        "preempt_time" => date(job.preempted()),
        "suspend_time" => date(job.last_suspended()),
        "pre_sus_time" => set(job.before_suspension()),
        "time_limit" => minutes(job.time_limit),
        "partition" => job.partition(),
        "nodes" => compress(job.nodes()),
        "scheduled_nodes" => compress(&queued.status.expected_nodes),
        "batch_host" => Json::text(job.nodes().next()),
        "job_resources" => resources(job),
        "gres_detail" => Json::list(job.allocated().iter().filter(|allocation| !allocation.gres.is_empty()).map(devices)),
        "tres_bind" => Json::text(job.spec.tres_bind.as_ref()),
        "tres_alloc_str" => Json::text(job.run.as_ref().map(|_| queued.tres().by_kind())),
    }
}

/// Slurm always writes these, and its clients count on them. No job here can have a value for one.
fn never_set() -> Json {
    object! {
        "burst_buffer" => "", "burst_buffer_state" => "", "cluster_features" => "",
        "cron" => "", "network" => "",
        "selinux_context" => "", "system_comment" => "", "tres_freq" => "",
        "federation_origin" => "", "federation_siblings_active" => "", "federation_siblings_viable" => "",
        "reboot" => false, "delay_boot" => set(0),
        "sockets_per_board" => 0, "tasks_per_board" => set(0),
        "cpu_frequency_governor" => unset(), "cpu_frequency_maximum" => unset(), "cpu_frequency_minimum" => unset(),
        "max_cpus" => set(0),
        "last_sched_evaluation" => date(None),
        "power" => object! { "flags" => empty() }, "profile" => Json::list(["NOT_SET"]), "show_flags" => empty(),
    }
}

fn resources(job: &JobView) -> Json {
    let Some(run) = &job.run else { return object! {} };
    let node = |allocation: &NodeAllocation| {
        object! { "nodename" => &allocation.node, "cpus_used" => allocation.cpus.count(), "memory_allocated" => allocation.memory.0 }
    };
    object! {
        "nodes" => compress(job.nodes()),
        "allocated_cpus" => run.allocation.cpu_count(),
        "allocated_hosts" => run.allocation.nodes.len(),
        "allocated_nodes" => Json::list(run.allocation.nodes.iter().map(node)),
    }
}

/// `gpu:a100:2(IDX:0-1)`.
fn devices(allocation: &NodeAllocation) -> String {
    let each = allocation.gres.iter().map(|held| {
        let gres = Gres { name: held.name.clone(), kind: held.kind.clone(), count: held.indices.count() };
        format!("{gres}(IDX:{})", held.indices)
    });
    each.collect::<Vec<_>>().join(",")
}

fn request(queued: &QueuedJob) -> Json {
    let spec = &queued.job.spec;
    let asked = &queued.job.spec.resources;
    let (per_cpu, per_node) = queued.memory_asked();
    let sharing = match crate::slurm::partitions::sharing_of(asked) {
        "NO" => Some(("none", "true")),
        "YES" => Some(("oversubscribe", "false")),
        "USER" => Some(("user", "user")),
        "MCS" => Some(("mcs", "mcs")),
        "TOPO" => Some(("topo", "topo")),
        _ => None,
    };
    object! {
        "cpus" => set(queued.status.cpus),
        "node_count" => set(queued.status.nodes),
        "max_nodes" => set(asked.max_nodes.unwrap_or(0)),
        "tasks" => set(queued.task_count()),
        "tasks_per_node" => set(asked.tasks_per_node.unwrap_or(0)),
        "cpus_per_task" => set(asked.cpus_per_task.unwrap_or(1)),
        "minimum_cpus_per_node" => set(api::resources::min_cpus(asked)),
        "memory_per_cpu" => optional(per_cpu.map(|memory| memory.0)),
        "memory_per_node" => optional(per_node.map(|memory| memory.0)),
        "features" => Json::text(asked.constraint.as_ref()),
        "licenses" => Json::text(tres::licenses(asked)),
        "required_nodes" => compress(&asked.required_nodes),
        "excluded_nodes" => compress(&asked.excluded_nodes),
        "resv_name" => Json::text(asked.reservation.as_ref()),
        "prefer" => Json::text(asked.selection.preferred.as_ref()),
        "batch_features" => Json::text(asked.selection.batch_features.as_ref()),
        "contiguous" => asked.selection.contiguous,
        "job_size_str" => Json::list(asked.selection.node_counts.iter().map(u32::to_string)),
        "time_minimum" => set(asked.selection.time_min.and_then(|time| time.seconds()).unwrap_or(0).div_ceil(60)),
        "mcs_label" => Json::text(asked.selection.mcs_label.as_ref()),
        "shared" => Json::list(sharing.map(|(shared, _)| shared)),
        "exclusive" => Json::list(sharing.map(|(_, exclusive)| exclusive)),
        "oversubscribe" => asked.selection.oversubscribe,
        "tasks_per_tres" => optional(asked.tasks_per_gpu),
        "sockets_per_node" => optional(asked.hardware.sockets_per_node),
        "cores_per_socket" => optional(asked.hardware.cores_per_socket),
        "threads_per_core" => optional(asked.hardware.threads_per_core),
        "tasks_per_core" => optional(asked.hardware.tasks_per_core),
        "tasks_per_socket" => optional(asked.hardware.tasks_per_socket),
        "core_spec" => asked.hardware.specialised_cores.unwrap_or(0),
        "thread_spec" => asked.hardware.specialised_threads.unwrap_or(0),
        "minimum_tmp_disk_per_node" => set(asked.hardware.disk.unwrap_or_default().0),
        "minimum_switches" => asked.hardware.switches.unwrap_or(0),
        "required_switches" => asked.hardware.switches.unwrap_or(0),
        "segment_size" => asked.hardware.segment.unwrap_or(0),
        "maximum_switch_wait_time" => asked.hardware.switch_wait().unwrap_or(0),
        "nice" => spec.nice,
        "requeue" => spec.requeue,
        "cpus_per_tres" => Json::text(tres::cpus_per_gpu(asked)),
        "memory_per_tres" => Json::text(tres::memory_per_gpu(asked)),
        "tres_per_job" => Json::text(tres::per(asked, GresScope::Job)),
        "tres_per_node" => Json::text(tres::per(asked, GresScope::Node)),
        "tres_per_socket" => Json::text(tres::per(asked, GresScope::Socket)),
        "tres_per_task" => Json::text(tres::per(asked, GresScope::Task)),
        "tres_req_str" => Tres::requested(asked, queued.status.nodes, queued.status.cpus, queued.status.memory).by_kind(),
    }
}
