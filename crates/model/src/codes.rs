//! The enumerations. A code is stored and sent, so it never changes; a name is what Slurm prints.

use std::fmt;

/// The first variant is the default.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident {
        $(#[$first_doc:meta])* $first:ident = 0 => $first_text:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $code:literal => $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            $first = 0,
            $($(#[$variant_doc])* $variant = $code,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[Self::$first, $(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    Self::$first => $first_text,
                    $(Self::$variant => $text,)*
                }
            }

            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    0 => Some(Self::$first),
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// In any case.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name().eq_ignore_ascii_case(name))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

coded! {
    /// Of a job or a step. Some are here only so that a filter may name them.
    JobState {
        Pending = 0 => "PENDING",
        Running = 1 => "RUNNING",
        Suspended = 2 => "SUSPENDED",
        Completed = 3 => "COMPLETED",
        Cancelled = 4 => "CANCELLED",
        Failed = 5 => "FAILED",
        Timeout = 6 => "TIMEOUT",
        NodeFail = 7 => "NODE_FAIL",
        Preempted = 8 => "PREEMPTED",
        BootFail = 9 => "BOOT_FAIL",
        Deadline = 10 => "DEADLINE",
        OutOfMemory = 11 => "OUT_OF_MEMORY",
        Completing = 12 => "COMPLETING",
        Configuring = 13 => "CONFIGURING",
        Requeued = 14 => "REQUEUED",
        Resizing = 15 => "RESIZING",
        Revoked = 16 => "REVOKED",
        SpecialExit = 17 => "SPECIAL_EXIT",
        Stopped = 18 => "STOPPED",
        RequeueHold = 19 => "REQUEUE_HOLD",
        RequeueFed = 20 => "REQUEUE_FED",
        ResvDelHold = 21 => "RESV_DEL_HOLD",
        Signaling = 22 => "SIGNALING",
        StageOut = 23 => "STAGE_OUT",
    }
}

impl JobState {
    /// As `squeue`'s ST column has it.
    pub fn code(self) -> &'static str {
        const CODES: [&str; 24] = [
            "PD", "R", "S", "CD", "CA", "F", "TO", "NF", "PR", "BF", "DL", "OOM", "CG", "CF", "RQ", "RS", "RV", "SE",
            "ST", "RH", "RF", "RD", "SI", "SO",
        ];
        CODES[self as usize]
    }

    /// By its name or its code, in any case.
    pub fn parse(word: &str) -> Option<Self> {
        Self::named(word).or_else(|| Self::ALL.iter().copied().find(|state| state.code().eq_ignore_ascii_case(word)))
    }
}

coded! {
    JobKind {
        /// Ends with its script.
        Batch = 0 => "batch",
        /// Made by `srun` for itself, and ends with its first step.
        Run = 1 => "srun",
        /// Made by `salloc`, and ends when that gives it up.
        Allocation = 2 => "salloc",
    }
}

coded! {
    /// One word each, because clients split rows on blanks.
    Reason {
        None = 0 => "None",
        Priority = 1 => "Priority",
        Resources = 2 => "Resources",
        Dependency = 3 => "Dependency",
        DependencyNeverSatisfied = 4 => "DependencyNeverSatisfied",
        HeldByUser = 5 => "JobHeldUser",
        HeldByAdmin = 6 => "JobHeldAdmin",
        BeginTime = 7 => "BeginTime",
        ArrayTaskLimit = 8 => "JobArrayTaskLimit",
        Licenses = 9 => "Licenses",
        NodeNotAvailable = 10 => "ReqNodeNotAvail",
        PartitionDown = 11 => "PartitionDown",
        PartitionInactive = 12 => "PartitionInactive",
        PartitionConfig = 13 => "PartitionConfig",
        PartitionTimeLimit = 14 => "PartitionTimeLimit",
        NonZeroExitCode = 15 => "NonZeroExitCode",
        LaunchFailure = 16 => "JobLaunchFailure",
        TimeLimit = 17 => "TimeLimit",
        NodeDown = 18 => "NodeDown",
        SystemFailure = 19 => "SystemFailure",
        OutOfMemory = 20 => "OutOfMemory",
        Deadline = 21 => "DeadLine",
        /// A limit of an association or a QOS, which the view names.
        Limit = 22 => "AccountingPolicy",
        Reservation = 23 => "Reservation",
        PartitionNodeLimit = 24 => "PartitionNodeLimit",
        Preempted = 25 => "Preempted",
        /// Outputs of its owner's other jobs wait for room in the spool.
        StageOut = 26 => "StageOut",
        /// Its partition ended it, after a warning.
        IdleGpus = 27 => "IdleGPUs",
    }
}

coded! {
    Hold {
        None = 0 => "none",
        User = 1 => "user",
        /// Only an administrator can release it.
        Admin = 2 => "admin",
        /// Its owner's hold, which shows as the state SPECIAL_EXIT.
        SpecialExit = 3 => "special exit",
    }
}

impl Hold {
    /// No other hold takes the place of an administrator's.
    pub fn stronger(self, other: Self) -> Self {
        if self == Self::Admin || other == Self::Admin { Self::Admin } else { self.max(other) }
    }
}

coded! {
    /// The kinds of dependency.
    Condition {
        AfterAny = 0 => "afterany",
        After = 1 => "after",
        AfterOk = 2 => "afterok",
        AfterNotOk = 3 => "afternotok",
        AfterCorr = 4 => "aftercorr",
        Singleton = 5 => "singleton",
        /// There are no burst buffers to stage out, so this is `afterany`.
        AfterBurstBuffer = 6 => "afterburstbuffer",
    }
}

coded! {
    /// What a generic resource's count is for.
    GresScope {
        Node = 0 => "node",
        Job = 1 => "job",
        Task = 2 => "task",
        Socket = 3 => "socket",
    }
}

coded! {
    /// How ranks are dealt out to nodes.
    Distribution {
        Block = 0 => "block",
        Cyclic = 1 => "cyclic",
        Plane = 2 => "plane",
        /// One rank for each entry of the node list, in its order.
        Arbitrary = 3 => "arbitrary",
    }
}

coded! {
    /// How a node's tasks are dealt their CPUs from its sockets, or from a socket's cores.
    CpuDistribution {
        /// One is used up before the next.
        Block = 0 => "block",
        /// Each task has the next one, and keeps its CPUs together.
        Cyclic = 1 => "cyclic",
        /// Each CPU comes from the next one.
        FullCyclic = 2 => "fcyclic",
    }
}

coded! {
    /// Whether a job's cores lie beside its devices.
    GresBinding {
        /// Where they can.
        Preferred = 0 => "",
        Enforced = 1 => "enforce-binding",
        Disabled = 2 => "disable-binding",
    }
}

coded! {
    /// Whom a job's signal reaches.
    SignalScope {
        /// The tasks of every step but the batch step.
        Steps = 0 => "steps",
        /// The batch shell alone.
        Batch = 1 => "batch",
        /// Every step, the batch shell and its children included.
        Full = 2 => "full",
    }
}

coded! {
    MarkKind {
        Drain = 0 => "DRAIN",
        /// Its jobs are requeued or ended.
        Down = 1 => "DOWN",
        /// Drained, and expected to fail.
        Fail = 2 => "FAIL",
        /// Down, and not listed, as it is not meant to be there yet.
        Future = 3 => "FUTURE",
    }
}

coded! {
    NodeState {
        Idle = 0 => "IDLE",
        Mixed = 1 => "MIXED",
        Allocated = 2 => "ALLOCATED",
        Down = 3 => "DOWN",
    }
}

coded! {
    PartitionState {
        Up = 0 => "UP",
        /// Takes jobs, and starts none.
        Down = 1 => "DOWN",
        /// Starts jobs, and takes none.
        Drain = 2 => "DRAIN",
        Inactive = 3 => "INACTIVE",
    }
}

coded! {
    /// Named by the message that Slurm gives, where it has one.
    RefusalKind {
        /// The cluster is at fault, and not the request.
        Internal = 0 => "Unspecified error",
        /// Nothing was done, or it is not known whether: repeat the request.
        Unavailable = 1 => "Unable to contact slurm controller",
        /// The request waited longer than its sender would, and was dropped.
        Stale = 2 => "The request arrived too late",
        InvalidJob = 3 => "Invalid job id specified",
        AccessDenied = 4 => "Access/permission denied",
        InvalidPartition = 5 => "Invalid partition name specified",
        NodeConfiguration = 6 => "Requested node configuration is not available",
        InvalidNode = 7 => "Invalid node name specified",
        Dependency = 8 => "Job dependency problem",
        CircularDependency = 9 => "Circular job dependency",
        InvalidTimeLimit = 10 => "Requested time limit is invalid (missing or exceeds some limit)",
        InvalidFeature = 11 => "Invalid feature specification",
        InvalidTimeMin = 53 => "Invalid time-min specification (exceeds job's time or other limits)",
        InvalidPrefer = 54 => "Invalid preferred feature specification",
        InvalidBatchFeatures = 55 => "Job --batch option is invalid or not a subset of --constraints",
        InvalidMcsLabel = 56 => "Invalid mcs_label specified",
        JobHeld = 57 => "Job is in held state, pending scheduler release",
        InvalidGres = 12 => "Invalid generic resource (gres) specification",
        InvalidLicense = 13 => "Invalid license specification",
        InvalidAccount = 14 => "Invalid account or account/partition combination specified",
        InvalidQos = 15 => "Invalid qos specification",
        InvalidReservation = 16 => "Requested reservation is invalid",
        InvalidArray = 17 => "Invalid job array specification",
        AlreadyDone = 18 => "Job/step already completing or completed",
        NotPending = 19 => "Job is no longer pending execution",
        JobPending = 20 => "Job is pending execution",
        Disabled = 21 => "Requested operation is presently disabled",
        NodesBusy = 22 => "Requested nodes are busy",
        TooManyCpus = 23 => "More processors requested than permitted",
        InvalidNodeCount = 24 => "Node count specification invalid",
        InvalidTaskCount = 25 => "Task count specification invalid",
        InvalidMemory = 26 => "Memory required by task is not available",
        InvalidNodeState = 27 => "Invalid node state specified",
        PartitionClosed = 28 => "Required partition not available (inactive or drain)",
        Limit = 29 => "A limit was passed",
        /// The journal cannot be written, so nothing can change.
        Storage = 30 => "The controller cannot record changes",
        Unsupported = 31 => "Requested operation not supported on this system",
        NoAccounts = 32 => "The accounts are not available",
        NotBatch = 33 => "Only batch jobs are accepted or processed",
        Finished = 34 => "Job has already finished",
        NodesAway = 35 => "Required node not available (down, drained or reserved)",
        /// What the request was worked out from has changed: read it again.
        Outdated = 36 => "The accounts changed while the command ran",
        Policy = 37 => "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
        GroupDenied = 38 => "User's group not permitted to use this partition",
        ReservationDenied = 39 => "Access denied to requested reservation",
        ReservationBusy = 40 => "Requested reservation is in use",
        ReservationOverlap = 41 => "Requested reservation overlaps with another reservation",
        DuplicateReservation = 42 => "Duplicate reservation name",
        PartitionBusy = 43 => "Partition is in use",
        NotRunning = 44 => "Job is not running",
        NotSuspended = 45 => "Job is not suspended",
        Suspended = 46 => "Job is current suspended, requested operation disabled",
        InvalidAssociations = 47 => "The change would leave the accounts inconsistent",
        /// It is malformed, or asks for what can never be done.
        InvalidRequest = 48 => "The request is invalid",
        /// A cluster, host, token or file that it names does not exist.
        NotFound = 49 => "Not found",
        StepNotStarted = 50 => "The step was never started",
        SubmitHostAway = 51 => "The submit host's compute daemon is not connected",
        PricesRefused = 52 => "The prices were not changed",
    }
}

coded! {
    AdminLevel {
        None = 0 => "None",
        /// May act on any job, node and reservation, and change accounts and associations, but not QOS or admin levels.
        Operator = 1 => "Operator",
        Administrator = 2 => "Administrator",
    }
}

coded! {
    /// Named as `sacctmgr dump` names it. Times are in minutes.
    LimitKind {
        GrpJobs = 0 => "GrpJobs",
        GrpSubmitJobs = 1 => "GrpSubmitJobs",
        GrpTres = 2 => "GrpTRES",
        GrpTresMins = 3 => "GrpTRESMins",
        GrpTresRunMins = 4 => "GrpTRESRunMins",
        GrpWall = 5 => "GrpWall",
        /// Of an association; of a QOS, for each user.
        MaxJobs = 6 => "MaxJobs",
        /// Likewise.
        MaxSubmitJobs = 7 => "MaxSubmitJobs",
        MaxTresPerJob = 8 => "MaxTRESPerJob",
        MaxTresPerNode = 9 => "MaxTRESPerNode",
        MaxTresMinsPerJob = 10 => "MaxTRESMinsPerJob",
        MaxWall = 11 => "MaxWallDurationPerJob",
        /// This and the four after it are a QOS's alone.
        MaxTresPerUser = 12 => "MaxTRESPerUser",
        MaxJobsPerAccount = 13 => "MaxJobsPerAccount",
        MaxSubmitJobsPerAccount = 14 => "MaxSubmitJobsPerAccount",
        MaxTresPerAccount = 15 => "MaxTRESPerAccount",
        MinTresPerJob = 16 => "MinTRESPerJob",
        /// An association's alone: the [`Money`](crate::Money) for each calendar month, in UTC.
        Budget = 17 => "Budget",
        /// These three bound the waiting jobs whose age counts. The last is a QOS's alone.
        GrpJobsAccrue = 18 => "GrpJobsAccrue",
        MaxJobsAccrue = 19 => "MaxJobsAccrue",
        MaxJobsAccruePerAccount = 20 => "MaxJobsAccruePerAccount",
    }
}

coded! {
    QosFlag {
        /// A job that its limits could never let start is refused, rather than left pending.
        DenyOnLimit = 0 => "DenyOnLimit",
        NoDecay = 1 => "NoDecay",
        /// Its jobs are promised no start, so they hold no other back.
        NoReserve = 2 => "NoReserve",
        /// Its limits come before those of the partition's QOS.
        OverPartQos = 3 => "OverPartQOS",
        PartitionMaxNodes = 4 => "PartitionMaxNodes",
        PartitionMinNodes = 5 => "PartitionMinNodes",
        PartitionTimeLimit = 6 => "PartitionTimeLimit",
        RequiresReservation = 7 => "RequiresReservation",
    }
}

coded! {
    PreemptMode {
        /// For a partition, as `Off`; for a QOS, as `Requeue`.
        Unset = 0 => "cluster",
        Off = 1 => "OFF",
        /// A job that may not be requeued is cancelled.
        Requeue = 2 => "REQUEUE",
        Cancel = 3 => "CANCEL",
    }
}

coded! {
    ReservationFlag {
        /// Its nodes were named, not chosen.
        SpecificNodes = 0 => "SPEC_NODES",
        /// For maintenance. It may overlap others, and their jobs do not run in it.
        Maintenance = 1 => "MAINT",
        /// It may be made although jobs will still be running at its start.
        IgnoreJobs = 2 => "IGNORE_JOBS",
        Overlap = 3 => "OVERLAP",
        Hourly = 7 => "HOURLY",
        Daily = 4 => "DAILY",
        Weekly = 5 => "WEEKLY",
        AllNodes = 6 => "ALL_NODES",
        /// Its jobs use its licenses, on any nodes.
        AnyNodes = 8 => "ANY_NODES",
        /// Idle nodes take the place of those that are down, drained or given to jobs.
        Replace = 9 => "REPLACE",
        /// Only of those that are down or drained.
        ReplaceDown = 10 => "REPLACE_DOWN",
        /// Says outright that it has neither of those two.
        StaticNodes = 11 => "STATIC",
        Weekdays = 12 => "WEEKDAY",
        Weekends = 13 => "WEEKEND",
        /// Its jobs may also run before and after it, and on other nodes.
        Flexible = 14 => "FLEX",
        /// It takes in waiting jobs that could have asked for it.
        Magnetic = 15 => "MAGNETIC",
        /// Its start moves on with the clock, so it only keeps long jobs off its nodes.
        Floating = 16 => "TIME_FLOAT",
        /// The jobs that wait for it when it is over may run outside it.
        ReleasesJobs = 17 => "NO_HOLD_JOBS_AFTER_END",
    }
}

coded! {
    PowerState {
        Awake = 0 => "AWAKE",
        PoweringDown = 1 => "POWERING_DOWN",
        Asleep = 2 => "POWERED_DOWN",
        PoweringUp = 3 => "POWERING_UP",
    }
}

coded! {
    /// How soon a node is taken from its jobs, to be powered down.
    Urgency {
        WhenIdle = 0 => "POWER_DOWN",
        /// It takes no new job.
        Asap = 1 => "POWER_DOWN_ASAP",
        /// Its jobs are requeued or ended.
        Force = 2 => "POWER_DOWN_FORCE",
    }
}

coded! {
    /// From `Draining` on, a node takes no new job, and counts against the limit of reboots at once.
    RebootStage {
        Requested = 0 => "requested",
        Draining = 1 => "draining",
        Issued = 2 => "issued",
        /// It is back, and has yet to pass its health check.
        Checking = 3 => "checking",
        Failed = 4 => "failed",
    }
}

coded! {
    /// What becomes of a node's mark after its reboot.
    NextState {
        Unchanged = 0 => "INVALID",
        Resume = 1 => "RESUME",
        Down = 2 => "DOWN",
    }
}

coded! {
    /// What, beside jobs, users may be kept from seeing of one another.
    PrivateData {
        Accounts = 0 => "accounts",
        Events = 1 => "events",
        Reservations = 2 => "reservations",
        Usage = 3 => "usage",
        Users = 4 => "users",
    }
}

coded! {
    /// Which job goes first, of those that can pass a waiting one.
    Backfill {
        Priority = 0 => "priority",
        /// The one that is likely to end soonest, by its owner's last runs.
        Shortest = 1 => "shortest",
        /// None does.
        Off = 2 => "off",
        /// As `Shortest`, and a job may also pass if it is likely to end in time, whatever its time limit.
        Estimates = 3 => "estimates",
    }
}

coded! {
    /// What an entry of the audit log is about.
    AuditKind {
        Setting = 0 => "setting",
        Partition = 1 => "partition",
        Reservation = 2 => "reservation",
        Node = 3 => "node",
        Job = 4 => "job",
        Account = 5 => "account",
        User = 6 => "user",
        Association = 7 => "association",
        Qos = 8 => "qos",
        Resource = 9 => "resource",
        Token = 10 => "token",
        Host = 11 => "host",
        Authority = 12 => "ca",
    }
}

coded! {
    AuditAction {
        Modify = 0 => "modify",
        Add = 1 => "add",
        Remove = 2 => "remove",
    }
}

coded! {
    /// Each begins once the daemons have done what the one before asks.
    RotationStage {
        /// The controllers get the new key, and every daemon trusts both CAs.
        Trusting = 0 => "trusting the new CA",
        /// Every daemon gets a certificate from the new one.
        Renewing = 1 => "renewing the certificates",
        /// Every daemon stops trusting the old one.
        Retiring = 2 => "retiring the old CA",
    }
}
