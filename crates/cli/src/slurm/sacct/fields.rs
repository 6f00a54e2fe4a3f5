//! The fields of `sacct` and `sstat`, one to a row.

use model::grammar::duration::padded;
use model::{JobState, Text};

use super::figures::Figure::{Cpu, Mapped, Memory, Pages, Read, Written};
use super::figures::Of::{Least, Mean, Most, Sum};
use super::figures::Part::{Node, Task, Value};
use super::figures::{IN, OUT};
use super::line::{self, Line};
use super::units::cpu_time;
use crate::names;
use crate::slurm::tres;
use crate::table::accounting::Kind::{self, Chosen, Date, Number, Word};

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    /// Negative to align left.
    pub width: i32,
    pub kind: Kind,
    pub help: &'static str,
    pub value: fn(&Line<'_>) -> String,
}

const fn field(
    name: &'static str,
    width: i32,
    kind: Kind,
    help: &'static str,
    value: fn(&Line<'_>) -> String,
) -> Field {
    Field { name, width, kind, help, value }
}

/// Scripts ask for these, and get what Slurm gives where it has nothing to say.
const fn blank(name: &'static str, width: i32) -> Field {
    field(name, width, Word, "Not recorded: always empty", |_| String::new())
}

const fn no_frequency(name: &'static str, width: i32) -> Field {
    field(name, width, Word, "Always `Unknown`: no frequency can be asked for", |_| "Unknown".into())
}

fn joules(line: &Line<'_>) -> u64 {
    line.usage.and_then(|usage| usage.millijoules).map_or(0, |millijoules| millijoules.saturating_add(500) / 1000)
}

/// In powers of a thousand, as `1.25M`.
fn energy(line: &Line<'_>) -> String {
    let joules = joules(line);
    let unit = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'K')].into_iter().find(|(size, _)| joules as f64 >= *size);
    let unit = unit.filter(|_| !line.style.units.unconverted);
    unit.map_or_else(|| joules.to_string(), |(size, letter)| format!("{:.2}{letter}", joules as f64 / size))
}

fn cost(line: &Line<'_>) -> String {
    line.given(|_| Some(line.cost?.cost.map_or("unpriced".into(), |cost| cost.to_string())))
}

fn waited(line: &Line<'_>) -> String {
    line.own(|_| padded(line.waited()))
}

fn waited_cpu(line: &Line<'_>) -> String {
    line.own(|_| padded(line.waited_cpu_seconds()))
}

fn waited_cpu_raw(line: &Line<'_>) -> String {
    line.own(|_| line.waited_cpu_seconds())
}

/// An abbreviation means the first that it fits, so the fields of later releases of Slurm come last.
#[rustfmt::skip]
pub const FIELDS: &[Field] = &[
    field("Account", 10, Chosen, "The account that is charged",
        |l| Text::from(l.job.spec.account.as_str()).to_string()),
    field("AdminComment", 15, Chosen, "An administrator's comment", |l| l.given(|job| job.admin_comment.clone())),
    field("AllocCPUS", 10, Number, "The CPUs given, or until then asked for", |l| l.size().cpus.to_string()),
    field("AllocNodes", 10, Number, "The nodes given", |l| l.allocations().len().to_string()),
    field("AllocTRES", 10, Word, "The resources given", |l| l.tres(&l.allocated())),
    field("AssocID", 7, Number, "Its association's id, while that exists; for this cluster's jobs",
        |l| l.style.ids.association(l.cluster, l.job).map(|id| id.to_string()).unwrap_or_default()),
    field("AveCPU", 10, Word, "A step's CPU time for each task", |l| l.figure(Cpu, Mean, Value)),
    blank("AveCPUFreq", 10),
    field("AveDiskRead", 14, Word, "What a step's tasks read, on average", |l| l.traffic(Read, Mean)),
    field("AveDiskWrite", 14, Word, "What they wrote, on average", |l| l.traffic(Written, Mean)),
    field("AvePages", 10, Number, "Their major page faults, on average", |l| l.figure(Pages, Mean, Value)),
    field("AveRSS", 10, Word, "The mean of their peaks of memory", |l| l.figure(Memory, Mean, Value)),
    field("AveVMSize", 10, Word, "The mean of their peaks of address space", |l| l.figure(Mapped, Mean, Value)),
    blank("BlockID", 16),
    field("Cluster", 10, Word, "The cluster's name", |l| Text::from(l.cluster).to_string()),
    field("Comment", 14, Chosen, "The owner's comment", |l| l.given(|job| job.spec.comment.clone())),
    field("Constraints", 19, Chosen, "The features asked for", |l| l.given(|job| job.spec.resources.constraint.as_deref().map(Text::from))),
    field("ConsumedEnergy", 14, Number, "Its part of the joules that RAPL and NVML counted; 0 where there is no meter", energy),
    field("ConsumedEnergyRaw", 17, Number, "The same, with no unit", |l| joules(l).to_string()),
    field("Container", 19, Chosen, "The job's bundle or image", |l| {
        l.given(|job| job.spec.container.as_ref().map(|container| container.source.clone()))
    }),
    field("Cost", 12, Number, "Not in Slurm: what the attempt has cost so far, or `unpriced`", cost),
    field("CPUTime", 10, Number, "Elapsed times the CPUs given", |l| padded(l.cpu_seconds())),
    field("CPUTimeRAW", 10, Number, "CPUTime in seconds", |l| l.cpu_seconds().to_string()),
    blank("DBIndex", -10),
    field("DerivedExitCode", 15, Word, "The worst exit among the numbered steps", |l| l.own(|job| job.derived_exit)),
    field("Elapsed", 10, Number, "From Start to End or to now, less Suspended", |l| padded(l.elapsed())),
    field("ElapsedRaw", 10, Number, "Elapsed in seconds", |l| l.elapsed().to_string()),
    field("Eligible", 19, Date, "When holds, begin time and dependency stopped keeping it back", |l| l.eligible()),
    field("End", 19, Date, "When it ended, or `Unknown`", |l| l.end()),
    field("ExitCode", 8, Word, "CODE:SIGNAL", |l| l.exit().to_string()),
    field("Flags", 19, Word, "How it started: SchedSubmit, SchedMain or SchedBackfill", |l| l.given(line::flag)),
    field("GID", 6, Number, "The group's number", |l| l.own(|job| job.gid)),
    field("Group", 9, Chosen, "The group's name", |l| l.own(|job| names::group(job.gid))),
    field("JobID", -12, Word, "`7`, `7_3` or `7_[4-9]`, and after a dot the step", |l| l.id()),
    field("JobIDRaw", -12, Word, "As JobID, but with an array task's own id", |l| l.with_step(l.job.id.to_string())),
    field("JobName", 10, Chosen, "The job's or step's name", |l| l.name()),
    field("Layout", 9, Word, "How a step's ranks were dealt out to its nodes", |l| l.layout()),
    field("MaxDiskRead", 12, Word, "The most that a task read, from files or anything else", |l| l.traffic(Read, Most)),
    field("MaxDiskReadNode", 15, Word, "The node of MaxDiskRead", |l| l.figure(Read, Most, Node)),
    field("MaxDiskReadTask", 15, Number, "The rank of MaxDiskRead", |l| l.figure(Read, Most, Task)),
    field("MaxDiskWrite", 12, Word, "The most that a task wrote, likewise", |l| l.traffic(Written, Most)),
    field("MaxDiskWriteNode", 16, Word, "The node of MaxDiskWrite", |l| l.figure(Written, Most, Node)),
    field("MaxDiskWriteTask", 16, Number, "The rank of MaxDiskWrite", |l| l.figure(Written, Most, Task)),
    field("MaxPages", 8, Number, "The most major page faults of a task", |l| l.figure(Pages, Most, Value)),
    field("MaxPagesNode", 12, Word, "The node of MaxPages", |l| l.figure(Pages, Most, Node)),
    field("MaxPagesTask", 14, Number, "The rank of MaxPages", |l| l.figure(Pages, Most, Task)),
    field("MaxRSS", 10, Word, "The highest peak of memory of a task", |l| l.figure(Memory, Most, Value)),
    field("MaxRSSNode", 10, Word, "The node of MaxRSS", |l| l.figure(Memory, Most, Node)),
    field("MaxRSSTask", 10, Number, "The rank of MaxRSS", |l| l.figure(Memory, Most, Task)),
    field("MaxVMSize", 10, Word, "The most address space of a task, in samples", |l| l.figure(Mapped, Most, Value)),
    field("MaxVMSizeNode", 14, Word, "The node of MaxVMSize", |l| l.figure(Mapped, Most, Node)),
    field("MaxVMSizeTask", 14, Number, "The rank of MaxVMSize", |l| l.figure(Mapped, Most, Task)),
    field("McsLabel", 12, Chosen, "As --mcs-label gave it", |l| l.given(|job| job.spec.resources.selection.mcs_label.as_deref().map(Text::from))),
    field("MinCPU", 10, Word, "The least CPU time of a task", |l| l.figure(Cpu, Least, Value)),
    field("MinCPUNode", 10, Word, "The node of MinCPU", |l| l.figure(Cpu, Least, Node)),
    field("MinCPUTask", 10, Number, "The rank of MinCPU", |l| l.figure(Cpu, Least, Task)),
    field("NCPUS", 10, Number, "The same as AllocCPUS", |l| l.size().cpus.to_string()),
    field("NNodes", 8, Number, "The nodes given, or until then asked for", |l| l.size().nodes.to_string()),
    field("NodeList", 15, Word, "The nodes' names, or `None assigned`", |l| l.node_list()),
    field("NTasks", 8, Number, "A step's tasks",
        |l| l.step.map(|step| step.allocation.task_count().to_string()).unwrap_or_default()),
    field("Partition", 10, Word, "Where it ran, or may run", |l| l.own(|job| job.partition())),
    field("Priority", 10, Number, "Its priority when it started; 0 while held", |l| l.own(|job| job.shown_priority())),
    field("QOS", 10, Chosen, "Its quality of service", |l| l.given(|job| Some(Text::from(job.spec.qos.as_str())))),
    field("QOSRAW", 6, Number, "That QOS's id, while it exists; for this cluster's jobs",
        |l| l.given(|job| l.style.ids.qos(l.cluster, job))),
    field("Reason", 22, Word, "The hold, dependency or begin time that keeps or kept it back; or IdleGPUs",
        |l| l.own(|job| job.last_reason(l.now))),
    no_frequency("ReqCPUFreq", 10),
    no_frequency("ReqCPUFreqGov", 13),
    no_frequency("ReqCPUFreqMax", 13),
    no_frequency("ReqCPUFreqMin", 13),
    field("ReqCPUS", 8, Number, "The CPUs asked for", |l| l.requested().cpus.to_string()),
    field("ReqMem", 10, Word, "The memory asked for, in all",
        |l| l.own(|_| l.style.units.megabytes(l.requested().memory))),
    field("ReqNodes", 8, Number, "The fewest nodes asked for", |l| l.requested().nodes.to_string()),
    field("ReqTRES", 10, Word, "The resources asked for", |l| l.own(|_| l.tres(&l.requested()))),
    field("Reservation", 20, Chosen, "The reservation asked for",
        |l| l.given(|job| job.spec.resources.reservation.as_deref().map(Text::from))),
    blank("ReservationId", 8),
    field("Reserved", 10, Number, "From Eligible to Start", waited),
    field("ResvCPU", 10, Number, "Reserved times the CPUs asked for", waited_cpu),
    field("ResvCPURAW", 10, Number, "ResvCPU in seconds", waited_cpu_raw),
    field("Start", 19, Date, "When it started; `Unknown` until then, `None` if it never did", |l| l.start()),
    field("State", 10, Word, "Its state, and the uid of whoever cancelled it", |l| l.state()),
    field("Submit", 19, Date, "When it was submitted or last requeued",
        |l| line::date(Some(l.step.map_or(l.job.submitted, |step| step.started)))),
    field("SubmitLine", 20, Chosen, "The command that submitted it; for its owner and administrators",
        |l| l.submit_line()),
    field("Suspended", 10, Number, "For how long it was suspended", |l| padded(l.suspended())),
    blank("SystemComment", 15),
    field("SystemCPU", 10, Word, "The kernel's part of TotalCPU",
        |l| cpu_time(l.usage.map_or(0, |usage| usage.system_micros))),
    field("Timelimit", 10, Word, "The time limit, or `UNLIMITED`", |l| l.own(|job| job.time_limit)),
    field("TimelimitRaw", 10, Word, "Timelimit in minutes, rounded up",
        |l| l.own(|job| job.time_limit.seconds().map_or("UNLIMITED".into(), |limit| limit.div_ceil(60).to_string()))),
    field("TotalCPU", 10, Word, "The CPU time used; for a job, by the steps that have ended",
        |l| cpu_time(l.cpu_micros())),
    field("TRESUsageInAve", 14, Word, "The mean of the tasks' CPU time, reading, GPU use, memory, faults and address space",
        |l| l.figures(IN, Mean, Value)),
    field("TRESUsageInMax", 14, Word, "The most of each of those among the tasks", |l| l.figures(IN, Most, Value)),
    field("TRESUsageInMaxNode", 18, Word, "The nodes of TRESUsageInMax", |l| l.figures(IN, Most, Node)),
    field("TRESUsageInMaxTask", 18, Word, "The ranks of TRESUsageInMax", |l| l.figures(IN, Most, Task)),
    field("TRESUsageInMin", 14, Word, "The least of each of those among the tasks", |l| l.figures(IN, Least, Value)),
    field("TRESUsageInMinNode", 18, Word, "The nodes of TRESUsageInMin", |l| l.figures(IN, Least, Node)),
    field("TRESUsageInMinTask", 18, Word, "The ranks of TRESUsageInMin", |l| l.figures(IN, Least, Task)),
    field("TRESUsageInTot", 14, Word, "The sums; for memory, of the nodes' peaks", |l| l.figures(IN, Sum, Value)),
    field("TRESUsageOutAve", 15, Word, "The mean of what a step's tasks wrote",
        |l| l.figures(OUT, Mean, Value)),
    field("TRESUsageOutMax", 15, Word, "The most of that among the tasks", |l| l.figures(OUT, Most, Value)),
    field("TRESUsageOutMaxNode", 19, Word, "The nodes of TRESUsageOutMax", |l| l.figures(OUT, Most, Node)),
    field("TRESUsageOutMaxTask", 19, Word, "The ranks of TRESUsageOutMax", |l| l.figures(OUT, Most, Task)),
    field("TRESUsageOutMin", 15, Word, "The least of that among the tasks", |l| l.figures(OUT, Least, Value)),
    field("TRESUsageOutMinNode", 19, Word, "The nodes of TRESUsageOutMin", |l| l.figures(OUT, Least, Node)),
    field("TRESUsageOutMinTask", 19, Word, "The ranks of TRESUsageOutMin", |l| l.figures(OUT, Least, Task)),
    field("TRESUsageOutTot", 15, Word, "The sum of what they wrote", |l| l.figures(OUT, Sum, Value)),
    field("UID", 6, Number, "The owner's number", |l| l.own(|job| job.uid)),
    field("User", 9, Chosen, "The owner's name", |l| l.own(|job| names::user(job.uid))),
    field("UserCPU", 10, Word, "The programs' part of TotalCPU",
        |l| cpu_time(l.usage.map_or(0, |usage| usage.user_micros))),
    field("WCKey", 10, Chosen, "The `--wckey` given", |l| l.given(|job| job.spec.wckey.clone())),
    blank("WCKeyID", 10),
    field("WorkDir", 20, Chosen, "The working folder", |l| l.own(|job| job.spec.work_dir.clone())),

    field("Extra", 19, Chosen, "The `--extra` given", |l| l.given(|job| job.spec.extra.clone())),
    field("FailedNode", 10, Word, "The node of a job that ended NODE_FAIL, if it had only one", |l| l.given(|job| {
        (job.recorded_state == JobState::NodeFail && job.allocated().len() == 1).then(|| l.node_list())
    })),
    field("Licenses", 10, Word, "The licenses asked for", |l| l.given(|job| tres::licenses(&job.spec.resources))),
    field("Planned", 10, Number, "The same as Reserved", waited),
    field("PlannedCPU", 10, Number, "The same as ResvCPU", waited_cpu),
    field("PlannedCPURAW", 13, Number, "The same as ResvCPURAW", waited_cpu_raw),
    field("Restarts", 8, Number, "How often it has been requeued", |l| l.own(|job| job.attempt)),
    field("StdErr", 20, Chosen, "A batch job's `--error`", |l| l.file(|job| job.spec.stderr.clone())),
    field("StdIn", 20, Chosen, "A batch job's input",
        |l| l.file(|job| job.spec.stdin.clone().or(Some("/dev/null".into())))),
    field("StdOut", 20, Chosen, "A batch job's output", |l| l.file(|job| Some(job.stdout_pattern()))),
];
