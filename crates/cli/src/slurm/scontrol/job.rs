//! `scontrol show job`.

use api::{JobQuery, JobView, QueuedJob};
use model::grammar::duration::padded;
use model::grammar::hostlist::compress;
use model::{GresBinding, GresScope, JobFilter, JobIdentity, JobKind, NodeAllocation, Selector, Text, Time};

use super::error::Complaint;
use super::record::{Record, date, or_null, or_null_if_empty, row};
use super::session::Session;
use crate::getopt::utf8;
use crate::slurm::hardware::or_any;
use crate::slurm::json::{self, Dump};
use crate::slurm::tres::{self, TresText};
use crate::{Error, names, times};

pub fn show(session: &mut Session, ids: &[Text]) -> Result<(), Error> {
    let jobs = match ids.first().map(|ids| Selector::parse_list(utf8(ids).unwrap_or_default()).unwrap_or_default()) {
        Some(jobs) if jobs.is_empty() || jobs.iter().any(|job| job.step.is_some()) => {
            return session.fail_quietly(Complaint::invalid_job("scontrol_print_job error"));
        }
        jobs => jobs.unwrap_or_default(),
    };
    let filter = JobFilter { jobs: jobs.clone(), ..JobFilter::default() };
    let mut page = session.client.jobs(JobQuery { filter, forecast: true, ..JobQuery::default() })?;
    if jobs.is_empty() && !session.options.all {
        let unlisted = api::partitions::unlisted(&session.client.cluster()?.policy);
        page.jobs.retain(|queued| !api::partitions::hides(&unlisted, &queued.job));
    }
    if jobs.is_empty() && page.jobs.is_empty() {
        session.none("jobs")?;
    }
    for queued in &mut page.jobs {
        queued.job.narrow(&jobs);
    }
    if let Some(syntax) = session.options.dump {
        let ids = crate::slurm::association_ids::Ids::ask(&mut session.client)?;
        let mut dump = Dump::open(&mut session.out, syntax, "jobs")?;
        for queued in &page.jobs {
            dump.push(&json::job::record(queued, &page.cluster, &ids, page.now))?;
        }
        dump.close(&page.cluster, page.now)?;
    } else {
        for queued in &page.jobs {
            session.show(&record(queued, page.now, session.options.details))?;
        }
    }
    for unknown in page.unknown {
        let array = JobQuery { filter: JobFilter::of(Selector::of(unknown.job)), ..JobQuery::default() };
        if unknown.tasks.is_some() && !session.client.jobs(array)?.jobs.is_empty() {
            session.not_found(format_args!("Job {unknown}"))?;
        } else {
            session.fail_quietly(Complaint::invalid_job("slurm_load_jobs error"))?;
        }
    }
    Ok(())
}

fn record(queued: &QueuedJob, now: Time, details: bool) -> Record {
    let mut record = Record::ending("\n   \n\n");
    identity(&mut record, queued, now);
    record.maybe("DerivedExitCode", details.then_some(queued.job.derived_exit));
    schedule(&mut record, queued, now);
    placement(&mut record, queued);
    if details && queued.job.run.is_some() {
        allocation(&mut record, queued.job.allocated());
    }
    request(&mut record, queued);
    files(&mut record, &queued.job);
    extras(&mut record, &queued.job);
    record
}

fn identity(record: &mut Record, queued: &QueuedJob, now: Time) {
    let job = &queued.job;
    let spec = &queued.job.spec;
    let array = queued.job.array.as_ref();
    row!(record, "JobId" => job.id);
    record.also("ArrayJobId", array.map(|array| array.id));
    record.also("ArrayTaskId", job.task_label());
    record.also("ArrayTaskThrottle", array.and_then(|array| array.throttle));
    record.also("HetJobId", spec.component.map(|component| component.leader));
    record.also("HetJobOffset", job.offset());
    record.also("JobName", Some(&spec.name));
    record.maybe("HetJobIdSet", spec.component.map(model::Component::id_set));
    row!(record,
        "UserId" => format!("{}({})", names::user(job.uid), job.uid),
        "GroupId" => format!("{}({})", names::group(job.gid), job.gid),
        "MCS_label" => spec.resources.selection.mcs_label.as_deref().unwrap_or("N/A"));
    row!(record,
        "Priority" => job.shown_priority(), "Nice" => spec.nice,
        "Account" => or_null_if_empty(&spec.account), "QOS" => or_null_if_empty(&spec.qos));
    record.also("WCKey", spec.wckey.as_ref());
    let dependency = job.dependency().and_then(|dependency| dependency.remaining(now));
    row!(record, "JobState" => job.shown_state(), "Reason" => queued.status.shown_reason().replace(' ', "_"), "Dependency" => or_null(dependency));
    row!(record,
        "Requeue" => u8::from(spec.requeue), "Restarts" => job.restarts(),
        "BatchFlag" => u8::from(spec.kind == JobKind::Batch), "Reboot" => 0,
        "ExitCode" => job.exit);
}

fn schedule(record: &mut Record, queued: &QueuedJob, now: Time) {
    let job = &queued.job;
    let begin = job.awaited_begin(now);
    let start = queued.start(now);
    let end = queued.end(now);
    let backfilled = job.run.as_ref().is_some_and(|run| run.backfilled);
    let time_min = job.spec.resources.selection.time_min.map_or_else(|| "N/A".into(), |time| time.to_string());
    row!(record, "RunTime" => padded(job.elapsed(now)), "TimeLimit" => job.time_limit, "TimeMin" => time_min);
    row!(record, "SubmitTime" => date(Some(job.submitted)), "EligibleTime" => date(job.eligible.or(begin)));
    row!(record, "AccrueTime" => date(job.accrue_time()));
    record.maybe("ResizeTime", job.resized().map(times::show));
    row!(record,
        "StartTime" => date(start), "EndTime" => date(end),
        "Deadline" => job.spec.deadline.map_or_else(|| "N/A".into(), times::show));
    record.maybe("PreemptTime", job.preempted().map(times::show));
    let warning = job.idle_gpu_warning();
    record.maybe("IdleGpuWarnTime", warning.map(|warning| times::show(warning.at)));
    record.also("IdleGpuEndTime", warning.and_then(|warning| warning.deadline()).map(times::show));
    // A waiting job is considered again at every event that could let it start.
    row!(record,
        "SuspendTime" => job.last_suspended().map_or_else(|| "None".into(), times::show),
        "SecsPreSuspend" => job.before_suspension(),
        "LastSchedEval" => times::show(job.started().or(job.ended()).unwrap_or(now)),
        "Scheduler" => if backfilled { "Backfill" } else { "Main" });
}

fn placement(record: &mut Record, queued: &QueuedJob) {
    let job = &queued.job;
    let spec = &queued.job.spec;
    let resources = &queued.job.spec.resources;
    row!(record,
        "Partition" => job.partition(), "AllocNode:Sid" => format!("{}:{}", spec.submit_host, spec.submit_session));
    row!(record,
        "ReqNodeList" => or_null(Some(compress(&resources.required_nodes))),
        "ExcNodeList" => or_null(Some(compress(&resources.excluded_nodes))));
    let mut nodes: Vec<&str> = job.nodes().collect();
    nodes.sort_by(|left, right| model::grammar::hostlist::compare(left, right));
    row!(record, "NodeList" => compress(nodes));
    record.also("SchedNodeList", Some(compress(&queued.status.expected_nodes)).filter(|nodes| !nodes.is_empty()));
    record.also("LostNodeList", Some(compress(Vec::from_iter(job.vacancies()))).filter(|nodes| !nodes.is_empty()));
    record.maybe("BatchHost", job.nodes().next());
    record.maybe("BatchFeatures", resources.selection.batch_features.as_ref());
    let hardware = &resources.hardware;
    let nodes = match (&job.run, resources.max_nodes) {
        (None, Some(most)) => format!("{}-{most}", queued.status.nodes),
        _ => queued.status.nodes.to_string(),
    };
    row!(record,
        "NumNodes" => nodes, "NumCPUs" => queued.status.cpus, "NumTasks" => queued.task_count(),
        "CPUs/Task" => resources.cpus_per_task.unwrap_or(1), 
        "ReqB:S:C:T" => format!("0:0:{}:{}", or_any(hardware.cores_per_socket), or_any(hardware.threads_per_core)));
    row!(record, "TRES" => queued.tres().by_kind());
    let tasks = [or_any(hardware.tasks_per_socket), or_any(hardware.tasks_per_core)].join(":");
    row!(record,
        "Socks/Node" => or_any(hardware.sockets_per_node),
        "NtasksPerN:B:S:C" => format!("{}:0:{tasks}", resources.tasks_per_node.unwrap_or_default()));
    record.also("CoreSpec", hardware.specialised_threads.is_none().then(|| or_any(hardware.specialised_cores)));
    record.also("ThreadSpec", hardware.specialised_threads);
}

/// The CPUs and devices on each node. Neighbours that have the same share a line.
fn allocation(record: &mut Record, allocations: &[NodeAllocation]) {
    let named = |gres: &model::GresAllocation, count| {
        model::Gres { name: gres.name.clone(), kind: gres.kind.clone(), count }.to_string()
    };
    let mut totals = std::collections::BTreeMap::new();
    for gres in allocations.iter().flat_map(|allocation| &allocation.gres) {
        let (_, total) = totals.entry((&gres.name, &gres.kind)).or_insert((gres, 0_u32));
        *total = total.saturating_add(gres.indices.count());
    }
    let totals: Vec<String> = totals.into_values().map(|(gres, total)| named(gres, total)).collect();
    row!(record, "JOB_GRES" => or_null(Some(totals.join(","))));
    for alike in allocations.chunk_by(|a, b| (&a.cpus, a.memory, &a.gres) == (&b.cpus, b.memory, &b.gres)) {
        let allocation = &alike[0];
        let gres =
            allocation.gres.iter().map(|gres| format!("{}(IDX:{})", named(gres, gres.indices.count()), gres.indices));
        row!(record,
            "Nodes" => compress(alike.iter().map(|allocation| &allocation.node)), "CPU_IDs" => allocation.cpus,
            "Mem" => allocation.memory.0, "GRES" => gres.collect::<Vec<_>>().join(","));
        record.indent(2);
    }
}

fn request(record: &mut Record, queued: &QueuedJob) {
    let resources = &queued.job.spec.resources;
    let (per_cpu, per_node) = queued.memory_asked();
    row!(record, "MinCPUsNode" => api::resources::min_cpus(resources));
    record.also("MinMemoryCPU", per_cpu);
    record.also("MinMemoryNode", per_node);
    record.also("MinTmpDiskNode", Some(resources.hardware.disk.unwrap_or_default()));
    row!(record, "Features" => or_null(resources.constraint.as_ref()), "DelayBoot" => "00:00:00");
    record.maybe("Prefer", resources.selection.preferred.as_ref());
    record.maybe("Reservation", resources.reservation.as_ref());
    row!(record,
        "OverSubscribe" => crate::slurm::partitions::sharing_of(resources),
        "Contiguous" => u8::from(resources.selection.contiguous),
        "Licenses" => or_null(tres::licenses(resources)), "Network" => "(null)");
}

fn files(record: &mut Record, job: &JobView) {
    let spec = &job.spec;
    let words = |command| std::iter::once(command).chain(&spec.arguments).map(Text::to_string).collect::<Vec<_>>();
    row!(record, "Command" => or_null(spec.command.as_ref().map(|command| words(command).join(" "))));
    row!(record, "WorkDir" => spec.work_dir);
    record.maybe("AdminComment", job.admin_comment.as_ref());
    record.maybe("Comment", spec.comment.as_ref());
    record.maybe("Extra", spec.extra.as_ref());
    if let Some(container) = &spec.container {
        row!(record, "Container" => container.source, "ContainerID" => or_null(container.id.as_ref()));
    }
    record.maybe("StdErr", job.stderr_path());
    record.maybe("StdIn", job.stdin_path());
    record.maybe("StdOut", job.stdout_path());
}

fn extras(record: &mut Record, job: &JobView) {
    let spec = &job.spec;
    let resources = &job.spec.resources;
    let hardware = &resources.hardware;
    let wait = padded(hardware.switch_wait().unwrap_or_default().into());
    record.maybe("Switches", hardware.switches.map(|count| format!("{count}@{wait}")));
    record.maybe("SegmentSize", hardware.segment);
    row!(record, "Power" => "");
    record.maybe(
        "GresEnforceBind",
        match hardware.gres_binding {
            GresBinding::Preferred => None,
            GresBinding::Enforced => Some("Yes"),
            GresBinding::Disabled => Some("No"),
        },
    );
    record.maybe("GresOneTaskPerSharing", hardware.one_task_per_gpu.then_some("Yes"));
    record.maybe("Retries", job.retries().map(|(had, most)| format!("{had}/{most}")));
    record.also("RetryMem", spec.retry.as_ref().and_then(|policy| policy.memory_factor));
    record.also("RetryTime", spec.retry.as_ref().and_then(|policy| policy.time_factor));
    // The stray letters are Slurm's.
    record.maybe("KillOInInvalidDependent", spec.kill_on_invalid_dependency.then_some("Yes"));
    record.maybe("CpusPerTres", tres::cpus_per_gpu(resources));
    record.maybe("MemPerTres", tres::memory_per_gpu(resources));
    record.maybe("TresBind", spec.tres_bind.as_ref());
    record.maybe("TresPerJob", tres::per(resources, GresScope::Job));
    record.maybe("TresPerNode", tres::per(resources, GresScope::Node));
    record.maybe("TresPerSocket", tres::per(resources, GresScope::Socket));
    record.maybe("TresPerTask", tres::per(resources, GresScope::Task));
    let mails = !spec.mail_types.is_empty();
    let user = || spec.mail_user.as_ref().map_or_else(|| names::user(job.uid), Text::to_string);
    record.maybe("MailUser", mails.then(user));
    record.also("MailType", mails.then(|| spec.mail_types.join(",")));
}

#[cfg(test)]
mod tests {
    use api::RunView;
    use model::{Allocation, ArrayPart, GresAllocation, IndexSet, JobId, Megabytes};

    use super::*;
    use crate::testing::spec_mut;

    fn queued() -> QueuedJob {
        let mut queued = QueuedJob::default();
        queued.job.id = JobId(7);
        spec_mut(&mut queued.job).work_dir = "/work".into();
        spec_mut(&mut queued.job).name = "demo".into();
        queued
    }

    #[test]
    fn the_files_are_expanded_and_placed_in_the_working_folder() {
        let mut queued = queued();
        spec_mut(&mut queued.job).stdout = Some("%x.%j.%N".into());
        spec_mut(&mut queued.job).stderr = Some("/log/err".into());
        let text = record(&queued, Time(0), false).text(true);
        assert!(text.contains(" StdErr=/log/err StdIn=/dev/null StdOut=/work/demo.7.%N "), "{text}");
        spec_mut(&mut queued.job).kind = JobKind::Run;
        assert!(!record(&queued, Time(0), false).text(true).contains("StdOut"));
    }

    #[test]
    fn asking_for_one_waiting_task_shows_that_task() {
        let mut queued = queued();
        let tasks = IndexSet::counted(1, 9);
        queued.job.array = Some(ArrayPart { id: JobId(7), tasks, throttle: Some(2), ..ArrayPart::default() });
        queued.job.narrow(&Selector::parse_list("7,7_5").unwrap());
        assert_eq!(queued.job.label(), "7_[1-9%2]");
        queued.job.narrow(&Selector::parse_list("7_5,8").unwrap());
        let text = record(&queued, Time(0), false).text(false);
        assert!(text.starts_with("JobId=7 ArrayJobId=7 ArrayTaskId=5 ArrayTaskThrottle=2 JobName=demo\n"), "{text}");
        assert!(text.contains("StdOut=/work/slurm-7_5.out\n"), "{text}");
    }

    #[test]
    fn details_put_nodes_with_the_same_share_on_one_line() {
        let gres = vec![GresAllocation { name: "gpu".into(), kind: None, indices: IndexSet::single(0) }];
        let allocation = NodeAllocation { memory: Megabytes(100), gres, ..NodeAllocation::default() };
        let allocations = [("n1", 2), ("n2", 2), ("n3", 1)];
        let allocations = allocations.map(|(node, cpus)| NodeAllocation {
            node: node.into(),
            cpus: IndexSet::counted(0, cpus),
            ..allocation.clone()
        });
        let mut queued = queued();
        queued.job.run = Some(RunView { allocation: Allocation::from(allocations.to_vec()), ..RunView::default() });
        let expected = "\n   JOB_GRES=gpu:3\n     Nodes=n[1-2] CPU_IDs=0-1 Mem=100 GRES=gpu:1(IDX:0)\n     Nodes=n3 ";
        assert!(record(&queued, Time(0), true).text(false).contains(expected));
    }
}
