//! The lines that hold for the whole cluster.

use model::grammar::{duration, hostlist};
use model::{PrivateData, limits};

use super::{Import, NO_SETTING, Pair, Severity, is_any, is_unlimited};

/// Those whose value is written the same way here.
const SAME: &[(&str, &str)] = &[
    ("FirstJobId", "controller.first-job-id"),
    ("KillWait", "controller.kill-grace"),
    ("SlurmdTimeout", "controller.node-timeout"),
    ("JobRequeue", "controller.requeue"),
    ("UnkillableStepTimeout", "compute.unkillable-timeout"),
    ("TmpFS", "compute.tmp-folder"),
    ("PrologEpilogTimeout", "site.timeout"),
    ("MailDomain", "mail.domain"),
    ("SuspendTimeout", "power.suspend-timeout"),
    ("ResumeTimeout", "power.resume-timeout"),
];
const WEIGHTS: &[(&str, &str)] = &[
    ("PriorityWeightFairshare", "priority.fair-share"),
    ("PriorityWeightAge", "priority.age"),
    ("PriorityWeightJobSize", "priority.size"),
    ("PriorityWeightPartition", "priority.partition"),
    ("PriorityWeightQOS", "priority.qos"),
    ("PriorityWeightAssoc", "priority.association"),
    ("PriorityWeightTRES", "priority.tres"),
    ("PriorityFavorSmall", "priority.favour-small"),
];
/// A bare number is minutes there, and seconds here.
const MINUTES: &[(&str, &str)] = &[
    ("PriorityMaxAge", "priority.max-age"),
    ("PriorityDecayHalfLife", "priority.half-life"),
    ("PriorityCalcPeriod", "priority.period"),
];
/// Keys about Slurm's own machinery, by how they begin.
#[rustfmt::skip]
const MACHINERY: &[(&str, &str)] = &[
    ("SlurmctldHost SlurmctldAddr SlurmctldPort SlurmdPort ControlMachine ControlAddr BackupController BackupAddr \
      SchedulerPort SrunPortRange TreeWidth RoutePlugin CommunicationParameters MessageTimeout TCPTimeout \
      SlurmctldTimeout MaxNodeCount",
        "hosts find the controller by a token from `stokehold token`"),
    ("Auth CredType CryptoType JobCredential", "the cluster has its own certificates"),
    ("SlurmUser SlurmdUser SlurmctldPidFile SlurmdPidFile SlurmdSpoolDir StateSaveLocation PluginDir CacheGroups \
      FastSchedule GroupUpdate", "the daemons see to this themselves"),
    ("SlurmctldLogFile SlurmdLogFile SlurmctldDebug SlurmdDebug SlurmctldSyslog SlurmdSyslog SlurmSchedLog DebugFlags \
      LogTimeFormat", "the daemons log to the system's journal, at `log-level`"),
    ("ProctrackType TaskPlugin JobAcctGatherType JobAcctGatherFrequency LaunchType",
        "jobs are held and measured by cgroups"),
    ("AccountingStorageType AccountingStorageHost AccountingStorageBackupHost AccountingStoragePort \
      AccountingStorageUser AccountingStoragePass AccountingStorageLoc DefaultStorage",
        "dbd always keeps the accounts, where `dbd.database` says"),
    ("GresTypes", "nodes say what they have"),
    ("MaxJobId", "ids never run out"),
    ("MaxJobCount", "the queue holds millions; `controller.queue-quota` and MaxSubmitJobs bound each user's part"),
    ("InactiveLimit", "an allocation ends by itself when its srun or salloc is gone"),
    ("ResumeRate SuspendRate", "nodes are woken only for jobs that wait, and `power.nodes-per-call` bounds each run"),
    ("AcctGatherNodeFreq", "energy is read whenever a step starts or ends"),
    ("AcctGatherFilesystemType", "what each task reads and writes is always counted, on any file system"),
];
/// Each of these, as 0 or `none`, turns off something that is not there to turn on.
const OFF: &str = "OverTimeLimit SwitchType JobCompType TopologyPlugin CheckpointType \
                   AcctGatherEnergyType AcctGatherProfileType AcctGatherInterconnectType \
                   PriorityUsageResetPeriod DisableRootJobs UsePAM TrackWCKey VSizeFactor";

/// Those of `SchedulerParameters` that trade the schedule for the controller's time, by how they begin.
const TUNINGS: &str = "bf_ sched_ defer batch_sched_delay default_queue_depth partition_job_depth max_rpc_cnt \
                       max_sched_time build_queue_timeout max_depend_depth max_array_tasks assoc_limit_continue";

pub fn why_needless(pair: &Pair) -> Option<&'static str> {
    let key = pair.key.to_ascii_lowercase();
    let has = |keys: &str| keys.split_whitespace().any(|start| key.starts_with(&start.to_ascii_lowercase()));
    let is_off = is_any(pair.value.rsplit('/').next().unwrap_or_default(), &["0", "no", "none"]) && has(OFF);
    let why = MACHINERY.iter().find(|(keys, _)| has(keys)).map(|(_, why)| *why);
    why.or((is_off || pair.value.is_empty()).then_some("it turns nothing on"))
}

impl Import {
    pub(super) fn cluster(&mut self) {
        if let Some(pair) = self.take("ClusterName") {
            self.carry(&pair, "cluster-name", &pair.value.to_ascii_lowercase());
        }
        self.copy(SAME);
        match self.take("MinJobAge") {
            // Here, 0 would forget a job at once.
            Some(pair) if pair.value.parse() == Ok(0_u32) => {
                self.lose(&pair, "ended jobs leave `squeue` after controller.min-job-age; `sacct` has them for good");
            }
            Some(pair) => _ = self.carry(&pair, "controller.min-job-age", &pair.value),
            None => {}
        }
        if let Some(pair) = self.take("Licenses") {
            self.carry(&pair, "controller.licenses", &pair.value.replace('*', ":"));
        }
        if let Some(pair) = self.take("MpiParams") {
            self.carry(&pair, "controller.step-ports", pair.value.to_ascii_lowercase().trim_start_matches("ports="));
        }
        if let Some(pair) = self.take("SchedulerType") {
            match pair.value.to_ascii_lowercase().trim_start_matches("sched/") {
                "backfill" => self.set("controller.backfill", "priority"),
                "builtin" => self.set("controller.backfill", "off"),
                _ => self.lose(&pair, "the schedulers are backfill and builtin"),
            }
        }
        let invalid = ("controller.kill-on-invalid-dependency", "true");
        self.scheduler_parameters();
        self.options("DependencyParameters", &["kill_invalid_depend"], invalid);
        // Its other word, `enable`, always holds.
        if let Some(pair) = self.take("ScronParameters")
            && pair.value.split(',').any(|item| is_any(item, &["explicit_scancel"]))
        {
            self.carry(&pair, "controller.guard-cron-jobs", "true");
        }
        self.private_data();
        self.options("LaunchParameters", &["use_interactive_step"], ("controller.interactive-step", "true"));
        let enforced = ["associations", "association", "limits", "limit", "qos", "safe", "all", "1", "2"];
        if let Some(pair) = self.options("AccountingStorageEnforce", &enforced, ("controller.enrol-users", "false")) {
            self.note(Severity::Changed, &pair, "nobody can submit until `sacctmgr load` has brought the associations");
        }
        self.job_container();
        self.priority();
    }

    fn copy(&mut self, keys: &[(&str, &str)]) {
        for (theirs, ours) in keys {
            if let Some(pair) = self.take(theirs) {
                self.carry(&pair, ours, &pair.value);
            }
        }
    }

    /// For a list of options, of which `words` make a setting. Returns the pair if they did.
    fn options(&mut self, theirs: &str, words: &[&str], (key, value): (&str, &str)) -> Option<Pair> {
        let pair = self.take(theirs)?;
        let items = pair.value.split(',').filter(|item| !is_any(item, &["", "0", "none"]));
        let (known, others): (Vec<_>, Vec<_>) = items.partition(|item| is_any(item, words));
        if !others.is_empty() {
            self.lose(&Pair { value: others.join(","), ..pair.clone() }, NO_SETTING);
        }
        (!known.is_empty() && self.carry(&pair, key, value)).then_some(pair)
    }

    fn scheduler_parameters(&mut self) {
        let Some(pair) = self.take("SchedulerParameters") else { return };
        let mut tunings = Vec::new();
        let mut others = Vec::new();
        for item in pair.value.split(',').filter(|item| !is_any(item, &["", "0", "none"])) {
            match item.to_ascii_lowercase().as_str() {
                "kill_invalid_depend" => _ = self.carry(&pair, "controller.kill-on-invalid-dependency", "true"),
                "enable_user_top" => _ = self.carry(&pair, "controller.user-top", "true"),
                name if TUNINGS.split_whitespace().any(|start| name.starts_with(start)) => tunings.push(item),
                _ => others.push(item),
            }
        }
        if !tunings.is_empty() {
            let why = "the scheduler weighs the whole queue at each change, and needs no tuning";
            self.note(Severity::Needless, &Pair { value: tunings.join(","), ..pair.clone() }, why);
        }
        if !others.is_empty() {
            self.lose(&Pair { value: others.join(","), ..pair.clone() }, NO_SETTING);
        }
    }

    fn private_data(&mut self) {
        let mut kinds = Vec::new();
        for item in self.take_items("PrivateData") {
            let word = item.value.to_ascii_lowercase();
            // Slurm takes the singular too.
            let known = PrivateData::named(&word).or_else(|| PrivateData::named(&format!("{word}s")));
            match (known, word.trim_end_matches('s')) {
                (Some(kind), _) if !kinds.contains(&kind.name()) => kinds.push(kind.name()),
                (Some(_), _) => {}
                (None, "job") => self.set("controller.private-jobs", "true"),
                (None, "cloud") => self.note(Severity::Needless, &item, "a cloud's nodes are always listed"),
                (None, "node" | "partition") => self.lose(&item, "every user sees the nodes and the partitions"),
                (None, _) => self.lose(&item, NO_SETTING),
            }
        }
        if !kinds.is_empty() {
            self.set("controller.private-data", &kinds.join(","));
        }
    }

    /// The second key is the first's newer name.
    fn job_container(&mut self) {
        for key in ["JobContainerType", "NamespaceType"] {
            let Some(pair) = self.take(key) else { continue };
            match pair.value.to_ascii_lowercase().rsplit('/').next() {
                Some("tmpfs") => {
                    self.set("compute.job-tmp", "true");
                    self.note(
                        Severity::Changed,
                        &pair,
                        "each job gets a TMPDIR of its own, but shares /tmp and /dev/shm",
                    );
                }
                Some("none") => self.note(Severity::Needless, &pair, "it turns nothing on"),
                _ => self.lose(&pair, NO_SETTING),
            }
        }
    }

    fn priority(&mut self) {
        // Slurm's weights are 0 unless they are given, and ours are not.
        for key in ["priority.fair-share", "priority.age"] {
            self.set(key, "0");
        }
        if self.take("PriorityType").is_some_and(|pair| is_any(&pair.value, &["priority/basic", "basic"])) {
            let unused: Vec<_> = WEIGHTS.iter().chain(MINUTES).filter_map(|(theirs, _)| self.take(theirs)).collect();
            for pair in unused.iter() {
                self.note(Severity::Needless, pair, "priority/basic does not use it");
            }
        }
        self.copy(WEIGHTS);
        self.priority_flags();
        for (theirs, ours) in MINUTES {
            let Some(pair) = self.take(theirs) else { continue };
            match duration::seconds(&pair.value) {
                Ok(seconds) => _ = self.carry(&pair, ours, &with_unit(seconds)),
                Err(error) => self.lose(&pair, error),
            }
        }
    }

    fn priority_flags(&mut self) {
        for flag in self.take_items("PriorityFlags") {
            match flag.value.to_ascii_lowercase().as_str() {
                "max_tres" => _ = self.carry(&flag, "priority.max-tres", "true"),
                "fair_tree" => self.note(Severity::Needless, &flag, "fair share is always Fair Tree"),
                _ => self.lose(&flag, NO_SETTING),
            }
        }
    }

    /// After the nodes and the partitions, which it names.
    pub(super) fn power(&mut self) {
        let mut awake = Vec::new();
        if let Some(pair) = self.take("SuspendExcNodes") {
            if pair.value.contains(':') {
                self.note(Severity::Changed, &pair, "all of these stay awake, and not only so many of them");
            }
            let without_count = |(at, part): (usize, &str)| {
                if at == 0 { part.to_owned() } else { part.trim_start_matches(char::is_numeric).to_owned() }
            };
            let value = pair.value.split(':').enumerate().map(without_count).collect();
            let named = self.node_list(&Pair { value, ..pair });
            awake.extend(named.map_or(Vec::new(), |named| named.unwrap_or_else(|| self.nodes.names())));
        }
        if let Some(pair) = self.take("SuspendExcParts") {
            for name in pair.value.split(',') {
                match self.partitions.get(name) {
                    Some(nodes) => awake.extend(nodes.clone().unwrap_or_else(|| self.nodes.names())),
                    None => self.lose(&pair, format!("there is no partition {name}")),
                }
            }
        }
        if !awake.is_empty() {
            self.set("power.keep-awake", &hostlist::compress(super::nodes::sorted(awake)));
        }
        match self.take("SuspendTime") {
            Some(pair) if is_unlimited(&pair.value) || is_any(&pair.value, &["none"]) => {}
            Some(pair) if self.has("power.suspend-program") && self.has("power.resume-program") => {
                self.carry(&pair, "power.idle-after", &pair.value);
            }
            Some(pair) => self.lose(&pair, "it needs both SuspendProgram and ResumeProgram"),
            None => {}
        }
    }

    pub(super) fn dismiss_the_rest(&mut self) {
        for (key, pair) in std::mem::take(&mut self.general) {
            match (why_needless(&pair), key.as_str()) {
                (Some(why), _) => self.note(Severity::Needless, &pair, why),
                (None, "selecttypeparameters") if is_any(&pair.value, &["cr_core_memory"]) => {
                    self.note(Severity::Needless, &pair, "it is so here too");
                }
                (None, "selecttypeparameters") => {
                    let why = "jobs are always given whole cores and memory, and are held to both";
                    self.note(Severity::Changed, &pair, why);
                }
                (None, "returntoservice") => {
                    self.note(Severity::Changed, &pair, "a node that went silent always comes back by itself");
                }
                (None, "accountingstoragetres") if pair.value.split(',').all(is_always_counted) => {
                    self.note(Severity::Needless, &pair, "the accounts always count these");
                }
                (None, "enforcepartlimits") if is_any(&pair.value, &["all", "any", "yes"]) => {
                    self.note(Severity::Needless, &pair, "a job past its partition's limits is always refused");
                }
                (None, "topologyplugin") if pair.value.ends_with("flat") || pair.value.ends_with("default") => {
                    self.note(Severity::Needless, &pair, "it turns nothing on");
                }
                (None, "maxarraysize")
                    if pair.value.parse().is_ok_and(|size: u64| size <= u64::from(limits::ARRAY_INDEX) + 1) =>
                {
                    self.note(
                        Severity::Needless,
                        &pair,
                        "an array may always be that large; MaxSubmitJobs counts its tasks",
                    );
                }
                (None, "acctgatherenergytype") if pair.value.ends_with("rapl") || pair.value.ends_with("gpu") => {
                    self.note(Severity::Needless, &pair, "energy is always read from RAPL and NVML");
                }
                (None, "acctgatherenergytype") => {
                    self.note(
                        Severity::Changed,
                        &pair,
                        "energy is read from RAPL and NVML, and so is not the whole node's",
                    );
                }
                (None, _) => self.lose(&pair, NO_SETTING),
            }
        }
    }
}

fn is_always_counted(tres: &str) -> bool {
    is_any(tres, &["cpu", "mem", "node", "billing", "energy", "gres/gpu", "gres/gpuutil", "gres/gpumem"])
        || tres.starts_with("gres/gpu:")
}

fn with_unit(seconds: u64) -> String {
    let mut units = [(86_400, "d"), (3600, "h"), (60, "m")].into_iter();
    let (size, unit) = units.find(|(size, _)| seconds > 0 && seconds.is_multiple_of(*size)).unwrap_or((1, ""));
    format!("{}{unit}", seconds / size)
}
