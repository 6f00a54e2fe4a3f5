//! What `squeue` can show of a job.

use api::JobSpecView;
use model::grammar::hostlist;
use model::{
    Component, Exit, GresScope, HardwareRequest, Hold, JobIdentity, JobKind, JobState, Megabytes, NodeAllocation,
    Resources, Text, Time, Uid,
};

use super::rows::JobRow;
use crate::names;
use crate::slurm::hardware;
use crate::slurm::tres::{self, TresText};
use crate::table::{Field, Fields, Value};

type F = Field<JobRow>;

const NULL: &str = "(null)";
const NA: &str = "N/A";

/// The fields that need the scheduler's forecast.
pub const FORECAST: [&str; 3] = ["StartTime", "EndTime", "SchedNodes"];

/// The fields that can be read from a brief. A listing of no others is much cheaper for a long queue.
#[rustfmt::skip]
pub const BRIEF: [&str; 20] = [
    "JobArrayID", "JobID", "ArrayJobID", "ArrayTaskID", "Name", "UserName", "UserID", "Partition", "State",
    "StateCompact", "Reason", "ReasonList", "NodeList", "NumNodes", "NumCPUs", "PriorityLong", "Priority", "SubmitTime",
    "TimeLimit", "TimeUsed",
];

pub const JOBS: Fields<JobRow> = Fields {
    noun: "job",
    sections: &[IDENTITY, PROGRESS, TIMES, REQUEST, HARDWARE, UNUSED],
    all: "%a|%b|%c|%d|%e|%f|%g|%h|%i|%j|%k|%l|%m|%n|%o|%p|%q|%r|%s|%t|%u|%v|%w|%x|%y|%z|\
          %A|%B|%C|%D|%E|%F|%G|%H|%I|%J|%K|%L|%M|%N|%O|%P|%Q|%R|%S|%T|%U|%V|%W|%X|%Y|%Z",
};

#[rustfmt::skip]
const IDENTITY: &[F] = &[
    F::written(&["JobArrayID"], "JOBID", "The id, as 7, 7+1, 7_3 or 7_[4-9]", JobRow::write_label)
        .letter(b'i').sorted(JobRow::compare_ids),
    F::new(&["JobID"], "JOBID", "The plain id; a task has its own once it starts", |r| r.id().0.into())
        .letter(b'A'),
    F::new(&["ArrayJobID"], "ARRAY_JOB_ID", "The array's id, or the job's", |r| r.job().array.as_ref().map_or(r.id(), |array| array.id).0.into())
        .letter(b'F'),
    F::new(&["HetJobID"], "HET_JOB_ID", "The id of its heterogeneous job", |r| Value::or(r.spec().component.map(|own| own.leader.0), NA)),
    F::new(&["HetJobIDSet"], "HET_JOB_ID_SET", "The ids of that job's components", |r| Value::or(r.spec().component.map(Component::id_set), NA)),
    F::new(&["HetJobOffset"], "HET_JOB_OFFSET", "Which component it is", |r| Value::or(r.job().offset(), NA)),
    F::new(&["ArrayTaskID"], "ARRAY_TASK_ID", "The task or tasks of an array", |r| Value::or(r.tasks(), NA))
        .letter(b'K').sorted(|left, right| left.first_task().cmp(&right.first_task())),
    F::new(&["Name"], "NAME", "The job's name", |r| {
        Value::Words(r.brief().map_or(r.spec().name.as_bytes(), |brief| r.listing.briefs.name_of(brief)).into())
    }).letter(b'j'),
    F::new(&["UserName"], "USER", "The owner", |r| names::user_name(r.owner()).into()).letter(b'u'),
    F::new(&["UserID"], "UID", "The owner's number", |r| r.owner().0.into()).letter(b'U'),
    F::new(&["GroupName"], "GROUP", "The owner's group", |r| names::group(r.job().gid).into()).letter(b'g'),
    F::new(&["GroupID"], "GROUP", "The group's number", |r| r.job().gid.0.into()).letter(b'G'),
    F::new(&["Account"], "ACCOUNT", "The account that pays", |r| Value::or(Some(&r.spec().account), NULL))
        .letter(b'a'),
    F::new(&["QOS"], "QOS", "The quality of service", |r| Value::or(Some(&r.spec().qos), NULL)).letter(b'q'),
    F::new(&["AssocID"], "ASSOC_ID", "The id of the association that pays", |r| {
        r.listing.ids.association(&r.listing.cluster, r.job()).unwrap_or(0).into()
    }),
    F::new(&["WCKey"], "WCKEY", "As --wckey gave it", |r| Value::or(r.spec().wckey.as_ref(), NULL)).letter(b'w'),
    F::new(&["Comment"], "COMMENT", "The owner's comment", |r| Value::or(r.spec().comment.as_ref(), NULL)).letter(b'k'),
    F::new(&["admin_comment"], "ADMIN_COMMENT", "An administrator's", |r| {
        Value::or(r.job().admin_comment.as_ref(), NULL)
    }),
    F::new(&["Cluster"], "CLUSTER", "The cluster's name", |r| (&r.listing.cluster).into()),
    F::new(&["Partition"], "PARTITION", "Where it runs, or may run", JobRow::partition).letter(b'P'),
    F::new(&["AllocNodes"], "ALLOC_NODES", "The host that it came from", |r| (&r.spec().submit_host).into()),
    F::new(&["AllocSID"], "ALLOC_SID", "The session that it came from", |r| r.spec().submit_session.into()),
    F::new(&["BatchFlag"], "BATCH_FLAG", "1 for a batch job", |r| (r.spec().kind == JobKind::Batch).into()),
    F::new(&["Command"], "COMMAND", "The script or program", |r| Value::or(command(r.spec()), NULL)).letter(b'o'),
    F::new(&["WorkDir"], "WORK_DIR", "The working folder", |r| (&r.spec().work_dir).into()).letter(b'Z'),
    F::new(&["STDIN"], "STDIN", "A batch job's input file", |r| {
        r.file(Some(r.spec().stdin.as_ref().unwrap_or(&"/dev/null".into())))
    }),
    F::new(&["STDOUT"], "STDOUT", "A batch job's output file", |r| r.file(r.spec().stdout.as_ref())),
    F::new(&["STDERR"], "STDERR", "A batch job's error file", |r| {
        r.file(r.spec().stderr.as_ref().or(r.spec().stdout.as_ref()))
    }),
];

#[rustfmt::skip]
const PROGRESS: &[F] = &[
    F::new(&["State"], "STATE", "The state's name", |r| r.job().shown_state().name().into()).letter(b'T'),
    F::new(&["StateCompact"], "ST", "The state's code", |r| r.job().shown_state().code().into()).letter(b't'),
    F::new(&["Reason"], "REASON", "Why it waits or failed, in one word", |r| r.reason().into())
        .letter(b'r'),
    F::written(&["ReasonList"], "NODELIST(REASON)", "That reason, or else the nodes", JobRow::write_reason_or_nodes)
        .letter(b'R'),
    F::new(&["NodeList"], "NODELIST", "Its nodes; while it completes, those not yet clear", |r| r.nodes().into())
        .letter(b'N').sorted(JobRow::compare_nodes),
    F::new(&["SchedNodes"], "SCHEDNODES", "The nodes that a waiting job should get", |r| {
        Value::or(Some(hostlist::compress(&r.queued().status.expected_nodes)).filter(|nodes| !nodes.is_empty()), NULL)
    }).letter(b'Y'),
    F::new(&["BatchHost"], "EXEC_HOST", "Where its script, srun or salloc runs", JobRow::batch_host).letter(b'B'),
    F::new(&["NumNodes"], "NODES", "The nodes that it has or needs", |r| {
        r.count(r.brief().map_or(r.queued().status.nodes, |brief| brief.nodes), |_| 1)
    }).letter(b'D'),
    F::new(&["NumCPUs"], "CPUS", "The CPUs that it has or needs", |r| {
        r.count(r.brief().map_or(r.queued().status.cpus, |brief| brief.cpus), |allocation| allocation.cpus.len())
    }).letter(b'C'),
    F::new(&["MaxNodes"], "MAX_NODES", "The most nodes that it may get", |r| {
        r.asked().max_nodes.filter(|_| r.job().run.is_none()).unwrap_or(r.queued().status.nodes).into()
    }),
    F::new(&["MaxCPUs"], "MAX_CPUS", "The CPUs that it was given or needs", |r| r.queued().status.cpus.into()),
    F::new(&["tres-alloc", "tres"], "TRES_ALLOC", "All that it has or needs", |r| {
        r.queued().tres().by_kind().into()
    }),
    F::new(&["PriorityLong"], "PRIORITY", "The priority; 0 while held", |r| r.priority().into())
        .letter(b'Q'),
    F::new(&["Priority"], "PRIORITY", "The priority, between 0 and 1", |r| {
        format!("{:.14}", f64::from(r.priority()) / f64::from(u32::MAX)).into()
    }).letter(b'p').sorted(|left, right| left.priority().cmp(&right.priority())),
    F::new(&["Dependency"], "DEPENDENCY", "What it still depends on", |r| {
        Value::or(r.job().dependency().and_then(|dependency| dependency.remaining(r.listing.now)), NULL)
    }).letter(b'E'),
    F::new(&["RestartCnt"], "RESTART_COUNT", "How often it was requeued", |r| r.job().restarts().into()),
    F::new(&["exit_code"], "EXIT_CODE", "The wait status: 256 times the code, or the signal", |r| {
        wait_status(r.job().exit)
    }),
    F::new(&["DerivedEC"], "DERIVED_EC", "Likewise, of its worst step", |r| wait_status(r.job().derived_exit)),
];

#[rustfmt::skip]
const TIMES: &[F] = &[
    F::new(&["SubmitTime"], "SUBMIT_TIME", "When it was submitted", |r| {
        r.brief().map_or(r.job().submitted, |brief| brief.submitted).into()
    }).letter(b'V'),
    F::new(&["EligibleTime"], "ELIGIBLE_TIME", "From when it could start", |r| {
        Value::or(r.job().eligible.or(r.job().awaited_begin(r.listing.now)), NA)
    }),
    F::new(&["AccrueTime"], "ACCRUE_TIME", "Since when it has waited its turn", |r| {
        Value::or(r.job().accrue_time().filter(|time| *time <= r.listing.now && r.job().hold == Hold::None), NA)
    }),
    F::new(&["StartTime"], "START_TIME", "When it started, or should", |r| {
        Value::or(r.queued().start(r.listing.now), NA)
    }).letter(b'S'),
    F::new(&["EndTime"], "END_TIME", "When it ended, or must", JobRow::end).letter(b'e')
        .sorted(|left, right| left.queued().end(left.listing.now).cmp(&right.queued().end(right.listing.now))),
    F::new(&["PreemptTime"], "PREEMPT_TIME", "When it was told to make way for another", |r| {
        Value::or(r.job().preempted(), NA)
    }),
    F::new(&["Deadline"], "DEADLINE", "As --deadline gave it", |r| Value::or(r.spec().deadline, NA)),
    F::new(&["TimeLimit"], "TIME_LIMIT", "How long it may run", |r| {
        r.brief().map_or(r.job().time_limit, |brief| brief.time_limit).into()
    }).letter(b'l'),
    F::new(&["TimeUsed"], "TIME", "How long it has run, less any suspension", |r| Value::Seconds(r.job().elapsed(r.listing.now)))
        .letter(b'M'),
    F::new(&["TimeLeft"], "TIME_LEFT", "The limit less the time used", |r| {
        let left = |limit: u64| Value::Seconds(limit.saturating_sub(r.job().elapsed(r.listing.now)));
        Value::or(r.job().time_limit.seconds().map(left), "UNLIMITED")
    }).letter(b'L'),
    F::new(&["PendingTime"], "PENDING_TIME", "The seconds that it waited", |r| {
        r.job().started().or(r.job().ended()).unwrap_or(r.listing.now).seconds_since(r.job().submitted).into()
    }),
];

#[rustfmt::skip]
const REQUEST: &[F] = &[
    F::new(&["NumTasks"], "TASKS", "The tasks asked for", |r| r.asked().tasks_on(r.queued().status.nodes).into()),
    F::new(&["NTPerNode"], "NTASKS_PER_NODE", "--ntasks-per-node", |r| r.asked().tasks_per_node.unwrap_or(0).into()),
    F::new(&["cpus-per-task"], "CPUS_PER_TASK", "--cpus-per-task", |r| r.asked().cpus_per_task.unwrap_or(1).into()),
    F::new(&["MinCpus"], "MIN_CPUS", "The fewest CPUs on a node", |r| api::resources::min_cpus(r.asked()).into()).letter(b'c'),
    F::new(&["MinMemory"], "MIN_MEMORY", "The memory for a node, or else for a CPU", |r| match r.memory() {
        memory if r.listing.no_convert && memory.0 > 0 => format!("{}M", memory.0).into(),
        memory => Value::Size(memory),
    }).letter(b'm').sorted(|left, right| left.memory().cmp(&right.memory())),
    F::new(&["ReqNodes"], "REQ_NODES", "--nodelist", |r| hostlist::compress(&r.asked().required_nodes).into())
        .letter(b'n'),
    F::new(&["ExcNodes"], "EXC_NODES", "--exclude", |r| hostlist::compress(&r.asked().excluded_nodes).into())
        .letter(b'x'),
    F::new(&["Feature"], "FEATURES", "--constraint", |r| Value::or(r.asked().constraint.as_ref(), NULL)).letter(b'f'),
    F::new(&["Licenses"], "LICENSES", "--licenses", |r| Value::or(tres::licenses(r.asked()), NULL)).letter(b'W'),
    F::new(&["Reservation"], "RESERVATION", "--reservation", |r| Value::or(r.asked().reservation.as_ref(), NULL))
        .letter(b'v'),
    F::new(&["OverSubscribe"], "OVER_SUBSCRIBE", "NO, USER, MCS or TOPO with --exclusive; YES with --oversubscribe; else OK", |r| {
        crate::slurm::partitions::sharing_of(r.asked()).into()
    }).letter(b'h'),
    F::new(&["MCSLabel"], "MCSLABEL", "--mcs-label", |r| Value::or(r.asked().selection.mcs_label.as_ref(), NULL)),
    F::new(&["Prefer"], "PREFER", "--prefer", |r| Value::or(r.asked().selection.preferred.as_ref(), NULL)),
    F::new(&["Contiguous"], "CONTIGUOUS", "1 with --contiguous", |r| r.asked().selection.contiguous.into()).letter(b'O'),
    F::new(&["MinTime"], "TIME_MIN", "--time-min", |r| {
        Value::Seconds(r.asked().selection.time_min.and_then(|time| time.seconds()).unwrap_or(0))
    }),
    F::new(&["Nice"], "NICE", "--nice", |r| r.spec().nice.into()).letter(b'y'),
    F::new(&["Requeue"], "REQUEUE", "1 if it may be requeued", |r| r.spec().requeue.into()),
    F::new(&["tres-per-node", "gres"], "TRES_PER_NODE", "--gres", |r| r.per(GresScope::Node)).letter(b'b'),
    F::new(&["tres-bind"], "TRES_BIND", "--gpu-bind", |r| Value::or(r.spec().tres_bind.as_ref(), NA)),
    F::new(&["tres-per-job"], "TRES_PER_JOB", "--gpus", |r| r.per(GresScope::Job)),
    F::new(&["tres-per-socket"], "TRES_PER_SOCKET", "--gpus-per-socket", |r| r.per(GresScope::Socket)),
    F::new(&["tres-per-task"], "TRES_PER_TASK", "--gpus-per-task", |r| r.per(GresScope::Task)),
    F::new(&["cpus-per-tres"], "CPUS_PER_TRES", "--cpus-per-gpu", |r| Value::or(tres::cpus_per_gpu(r.asked()), NA)),
    F::new(&["mem-per-tres"], "MEM_PER_TRES", "--mem-per-gpu", |r| Value::or(tres::memory_per_gpu(r.asked()), NA)),
];

#[rustfmt::skip]
const HARDWARE: &[F] = &[
    F::new(&["Sockets"], "SOCKETS_PER_NODE", "--sockets-per-node", |r| Value::or(r.hardware().sockets_per_node, "*"))
        .letter(b'H'),
    F::new(&["Cores"], "CORES_PER_SOCKET", "--cores-per-socket", |r| Value::or(r.hardware().cores_per_socket, "*"))
        .letter(b'I'),
    F::new(&["Threads"], "THREADS_PER_CORE", "--threads-per-core", |r| Value::or(r.hardware().threads_per_core, "*"))
        .letter(b'J'),
    F::new(&["SCT"], "S:C:T", "Those three", |r| hardware::sockets_cores_threads(r.hardware()).into()).letter(b'z'),
    F::new(&["NTPerCore"], "NTASKS_PER_CORE", "--ntasks-per-core", |r| Value::or(r.hardware().tasks_per_core, NA)),
    F::new(&["NTPerSocket"], "NTASKS_PER_SOCKET", "--ntasks-per-socket", |r| Value::or(r.hardware().tasks_per_socket, NA)),
    F::new(&["CoreSpec"], "CORE_SPEC", "--core-spec or --thread-spec", |r| match r.hardware().specialised_threads {
        Some(threads) => format!("{threads} Threads").into(),
        None => Value::or(r.hardware().specialised_cores, NA),
    }).letter(b'X'),
    F::new(&["MinTmpDisk"], "MIN_TMP_DISK", "--tmp", |r| match r.hardware().disk.unwrap_or_default() {
        disk if r.listing.no_convert && disk.0 > 0 => format!("{}M", disk.0).into(),
        disk => Value::Size(disk),
    }).letter(b'd'),
    F::new(&["ReqSwitch"], "REQ_SWITCH", "The count of --switches", |r| r.hardware().switches.unwrap_or(0).into()),
    F::new(&["Wait4Switch"], "WAIT4SWITCH", "The time of --switches", |r| {
        Value::Seconds(r.hardware().switch_wait().unwrap_or(0).into())
    }),
];

const UNUSED: &[F] = &[
    F::unused(&["BoardsPerNode"], "BOARDS_PER_NODE", "0"),
    F::unused(&["BurstBuffer"], "BURST_BUFFER", NULL),
    F::unused(&["BurstBufferState"], "BURST_BUFFER_STATE", NULL),
    F::unused(&["ClusterFeature"], "CLUSTER_FEATURES", NULL),
    F::new(&["Container"], "CONTAINER", "The job's bundle or image", |r| {
        Value::or(r.spec().container.as_ref().map(|container| &container.source), NULL)
    }),
    F::new(&["ContainerID"], "CONTAINERID", "As --container-id gave it", |r| {
        Value::or(r.spec().container.as_ref().and_then(|container| container.id.as_ref()), NULL)
    }),
    F::unused(&["DelayBoot"], "DELAY_BOOT", "0:00"),
    F::unused(&["LastSchedEval"], "LAST_SCHED_EVAL", NA),
    F::unused(&["Network"], "NETWORK", NULL),
    F::unused(&["NTPerBoard"], "NTASKS_PER_BOARD", "0"),
    F::unused(&["Origin"], "ORIGIN", "NA"),
    F::unused(&["OriginRaw"], "ORIGIN_RAW", "NA"),
    F::unused(&["Profile"], "PROFILE", "NotSet"),
    F::unused(&["Reboot"], "REBOOT", "0"),
    F::new(&["ResizeTime"], "RESIZE_TIME", "When a node last left or joined it", |r| Value::or(r.job().resized(), NA)),
    F::unused(&["SelectJobInfo"], "", "").letter(b's'),
    F::unused(&["SiblingsActive"], "ACTIVE_SIBLINGS", "NA"),
    F::unused(&["SiblingsActiveRaw"], "ACTIVE_SIBLINGS_RAW", "NA"),
    F::unused(&["SiblingsViable"], "VIABLE_SIBLINGS", "NA"),
    F::unused(&["SiblingsViableRaw"], "VIABLE_SIBLINGS_RAW", "NA"),
    F::unused(&["SPerBoard"], "SOCKETS_PER_BOARD", "0"),
    F::unused(&["system_comment"], "SYSTEM_COMMENT", NULL),
    F::unused(&["tres-freq"], "TRES_FREQ", NA),
];

fn command(spec: &JobSpecView) -> Option<Text> {
    let words = std::iter::once(spec.command.as_ref()?).chain(&spec.arguments);
    Some(words.map(Text::as_bytes).collect::<Vec<_>>().join(&b' ').into())
}

/// In the order of their names, which need not be that of the ranks.
pub fn node_list<'a>(allocations: impl Iterator<Item = &'a NodeAllocation>) -> String {
    let mut names: Vec<&str> = allocations.map(|allocation| allocation.node.as_str()).collect();
    names.sort_by(|left, right| hostlist::compare(left, right));
    hostlist::compress(names)
}

fn wait_status(exit: Exit) -> Value<'static> {
    (u64::from(exit.code) << 8 | u64::from(exit.signal)).into()
}

impl JobRow {
    fn spec(&self) -> &JobSpecView {
        &self.job().spec
    }

    fn asked(&self) -> &Resources {
        &self.spec().resources
    }

    fn hardware(&self) -> &HardwareRequest {
        &self.asked().hardware
    }

    fn owner(&self) -> Uid {
        self.brief().map_or(self.job().uid, |brief| brief.uid)
    }

    fn priority(&self) -> u32 {
        self.brief().map_or_else(|| self.job().shown_priority(), |brief| brief.priority)
    }

    fn reason(&self) -> &str {
        match self.brief() {
            Some(brief) => self.listing.briefs.text_of(brief.reason),
            None => self.queued().status.shown_reason(),
        }
    }

    fn per(&self, scope: GresScope) -> Value<'_> {
        Value::or(tres::per(self.asked(), scope), NA)
    }

    /// `3`, `0-9,20%2`, or the start of a long list and `...`.
    pub fn tasks(&self) -> Option<String> {
        if let Some(task) = self.task {
            return Some(task.to_string());
        }
        let array = self.job().array.as_ref()?;
        let mut tasks = array.tasks.to_stepped_string();
        let limit = self.listing.tasks_bytes;
        if limit > 0 && tasks.len() >= limit {
            tasks.replace_range(limit.saturating_sub(4).., "...");
        }
        Some(array.throttle.into_iter().fold(tasks, |tasks, throttle| format!("{tasks}%{throttle}")))
    }

    pub fn write_label(&self, cell: &mut String) {
        let mut digits = itoa::Buffer::new();
        cell.push_str(digits.format(self.family().0));
        if let Some(task) = self.task {
            cell.extend(["_", digits.format(task)]);
        } else if let Some(tasks) = self.tasks() {
            cell.extend(["_[", &tasks, "]"]);
        } else if let Some(offset) = self.job().offset() {
            cell.extend(["+", digits.format(offset)]);
        }
    }

    pub fn partition(&self) -> Value<'_> {
        if let Some(brief) = self.brief() {
            return self.listing.briefs.text_of(brief.partitions).into();
        }
        match (&self.job().run, &self.asked().partitions[..], self.partition) {
            (Some(run), ..) => (&run.partition).into(),
            (None, [only], _) => only.into(),
            (None, several, Some(index)) => (&several[index]).into(),
            (None, several, None) => several.join(",").into(),
        }
    }

    /// While it completes, only those on the nodes that are not yet clear.
    fn allocations(&self) -> impl Iterator<Item = &NodeAllocation> {
        let job = self.job();
        let holding = self.job().holding();
        let all = job.ending.is_none() || holding.is_empty() || holding.len() == job.allocated().len();
        job.allocated().iter().filter(move |allocation| all || holding.contains(&allocation.node))
    }

    fn count(&self, needed: u32, of: fn(&NodeAllocation) -> u64) -> Value<'_> {
        if self.job().run.is_some() { self.allocations().map(of).sum::<u64>().into() } else { needed.into() }
    }

    fn first_node(&self) -> &str {
        self.allocations().next().map_or("", |allocation| &allocation.node)
    }

    /// Jobs that have none come last.
    fn compare_nodes(&self, other: &Self) -> std::cmp::Ordering {
        let [own, others] = [self.first_node(), other.first_node()];
        own.is_empty().cmp(&others.is_empty()).then_with(|| hostlist::compare(own, others))
    }

    fn nodes(&self) -> String {
        node_list(self.allocations())
    }

    fn write_reason_or_nodes(&self, cell: &mut String) {
        use JobState::{Deadline, Failed, OutOfMemory, Pending, SpecialExit, Timeout};
        match self.job().state {
            Pending | SpecialExit | Failed | Timeout | OutOfMemory | Deadline => cell.extend(["(", self.reason(), ")"]),
            _ => cell.push_str(&self.nodes()),
        }
    }

    fn batch_host(&self) -> Value<'_> {
        match (self.job().nodes().next(), self.spec().kind) {
            (None, _) => "n/a".into(),
            (Some(node), JobKind::Batch) => node.into(),
            (Some(_), _) => (&self.spec().submit_host).into(),
        }
    }

    fn memory(&self) -> Megabytes {
        let asked = self.asked();
        let queued = self.queued();
        let among = if asked.memory_per_gpu.is_some() { queued.status.nodes } else { queued.status.cpus };
        asked
            .memory_per_node
            .or(asked.memory_per_cpu)
            .unwrap_or(Megabytes(queued.status.memory.0 / u64::from(among.max(1))))
    }

    fn end(&self) -> Value<'_> {
        match self.queued().end(self.listing.now) {
            Some(Time::NEVER) if self.job().is_running() => "NONE".into(),
            end => Value::or(end.filter(|end| *end != Time::NEVER), NA),
        }
    }

    /// The path of one of a batch job's files. Without a pattern, that of the default output.
    fn file(&self, given: Option<&Text>) -> Value<'static> {
        let job = self.job();
        if job.spec.kind != JobKind::Batch {
            return NA.into();
        }
        let name = given.cloned().unwrap_or_else(|| job.stdout_pattern());
        // The tasks of a waiting record have no one name between them.
        let expands =
            (given.is_none() || self.listing.expand_patterns) && (job.array.is_none() || job.task().is_some());
        let expanded = expands.then(|| job.expanded_path(&name)).flatten();
        expanded.unwrap_or_else(|| job.spec.work_dir.as_path().join(name.as_path()).into()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_has_names_and_a_letter_of_its_own() {
        JOBS.check();
    }
}
