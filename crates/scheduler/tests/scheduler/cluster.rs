//! A cluster for tests: a state, a clock, the journal so far, and the outcomes that a controller would have stored.

use std::collections::BTreeMap;

use model::*;
use stokehold_scheduler::{Answer, Command, Report, State, StepOrder, Submission, Viewer, apply, decide};

pub const ALICE: Uid = Uid(1000);
pub const BOB: Uid = Uid(1001);
pub const MIN_JOB_AGE: u64 = 300;
pub const NODE_TIMEOUT: u64 = 200;

pub struct Cluster {
    pub state: State,
    pub now: Time,
    pub journal: Vec<Fact>,
    pub outcomes: BTreeMap<JobId, Outcome>,
    tokens: u64,
}

pub fn caller(uid: Uid) -> Caller {
    Caller { uid, gid: Gid(uid.0), groups: Vec::new() }
}

pub fn node_spec(incarnation: &str) -> NodeSpec {
    let gres = grammar::gres::list("gpu:a100:1,gpu:t4:1").unwrap();
    NodeSpec {
        inventory: Inventory { cpus: 4, memory: Megabytes(4000), gres, ..Inventory::default() },
        incarnation: incarnation.into(),
        ..Default::default()
    }
}

pub fn policy() -> Policy {
    let short = Partition { name: "short".into(), max_time: TimeLimit::from_seconds(600), ..Default::default() };
    Policy {
        first_job_id: JobId(1),
        partitions: vec![Partition { name: "batch".into(), default: true, ..Default::default() }, short],
        licenses: vec!["matlab:2".parse().unwrap()],
        min_job_age_seconds: MIN_JOB_AGE as u32,
        node_timeout_seconds: NODE_TIMEOUT as u32,
        requeue: true,
        ..Default::default()
    }
}

/// From words such as `N=2 n=4 mem=1G exclusive`, named after sbatch's options. A lone colon starts a component.
pub fn submission(words: &str) -> Submission {
    if let Some((earlier, last)) = words.rsplit_once(" : ") {
        let mut job = submission(earlier);
        job.request.others.push(submission(last).request);
        return job;
    }
    let digest = |byte| BlobId(vec![byte; 32]);
    let payload =
        PayloadIds { script: Some(digest(1)), environment: digest(2), invocation: digest(3), lengths: vec![9; 3] };
    let mut job = Submission { payload_ids: Some(payload), ..Default::default() };
    job.request.options.work_dir = "/".into();
    for word in words.split_whitespace() {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let request = &mut job.request;
        let count = value.parse().ok();
        let resources = &mut request.resources;
        let mut gres = |per| resources.gres.push(GresRequest { gres: value.parse().unwrap(), per });
        match key {
            "gres" => gres(GresScope::Node),
            "gpus" => gres(GresScope::Job),
            "gpus-per-task" => gres(GresScope::Task),
            "gpus-per-socket" => gres(GresScope::Socket),
            "sockets" => resources.hardware.sockets_per_node = count,
            "cores" => resources.hardware.cores_per_socket = count,
            "threads" => resources.hardware.threads_per_core = count,
            "per-core" => resources.hardware.tasks_per_core = count,
            "per-socket" => resources.hardware.tasks_per_socket = count,
            "socket-order" => resources.hardware.socket_distribution = CpuDistribution::named(value),
            "core-spec" => resources.hardware.specialised_cores = count,
            "thread-spec" => resources.hardware.specialised_threads = count,
            "enforce" => resources.hardware.gres_binding = GresBinding::Enforced,
            "unbound" => resources.hardware.gres_binding = GresBinding::Disabled,
            "one-task-per-gpu" => resources.hardware.one_task_per_gpu = true,
            "tmp" => resources.hardware.disk = Some(value.parse().unwrap()),
            "switches" => resources.hardware.switches = count,
            "switch-wait" => resources.hardware.switch_wait_seconds = count,
            "segment" => resources.hardware.segment = count,
            "spread-segments" => resources.hardware.spreads_segments = true,
            "consolidate-segments" => resources.hardware.consolidates_segments = true,
            "time-min" => resources.selection.time_min = Some(value.parse().unwrap()),
            "prefer" => resources.selection.preferred = Some(value.into()),
            "batch" => resources.selection.batch_features = Some(value.into()),
            "contiguous" => resources.selection.contiguous = true,
            "counts" => resources.selection.node_counts = value.parse::<IndexSet>().unwrap().iter().collect(),
            "fewest" => resources.selection.fewest_nodes = true,
            "oversubscribe" => resources.selection.oversubscribe = true,
            "by-user" => resources.selection.exclusive_user = true,
            "by-label" => resources.selection.exclusive_mcs = true,
            "by-topo" => resources.selection.exclusive_topo = true,
            "label" => resources.selection.mcs_label = Some(value.into()),
            "mem-per-gpu" => resources.memory_per_gpu = Some(value.parse().unwrap()),
            "N" => resources.min_nodes = count,
            "max-nodes" => resources.max_nodes = count,
            "n" => resources.tasks = count,
            "plane" => resources.plane = count,
            "c" => resources.cpus_per_task = count,
            "per-node" => resources.tasks_per_node = count,
            "per-gpu" => resources.tasks_per_gpu = count,
            "cpus-per-gpu" => resources.cpus_per_gpu = count,
            "mem" => resources.memory_per_node = Some(value.parse().unwrap()),
            "mem-per-cpu" => resources.memory_per_cpu = Some(value.parse().unwrap()),
            "t" => resources.time_limit = Some(value.parse().unwrap()),
            "w" => resources.required_nodes = grammar::hostlist::expand(value).unwrap(),
            "x" => resources.excluded_nodes = grammar::hostlist::expand(value).unwrap(),
            "p" => resources.partitions = value.split(',').map(String::from).collect(),
            "C" => resources.constraint = Some(value.into()),
            "requires" => resources.requirements = Some(value.into()),
            "L" => resources.licenses = grammar::gres::list(value).unwrap(),
            "m" => resources.distribution = Distribution::named(value),
            "exclusive" => resources.exclusive = true,
            "overcommit" => resources.overcommit = true,
            "A" => request.account = Some(value.into()),
            "q" => request.qos = Some(value.into()),
            "R" => resources.reservation = Some(value.into()),
            "priority" => request.options.priority = count,
            "J" => request.options.name = value.into(),
            "d" => request.options.dependency = Some(value.parse().unwrap()),
            "nice" => request.options.nice = value.parse().unwrap(),
            "begin" => request.options.begin = Some(Time::from_seconds(value.parse().unwrap())),
            "deadline" => request.options.deadline = Some(Time::from_seconds(value.parse().unwrap())),
            "kill-invalid" => request.kill_on_invalid_dependency = Some(true),
            "no-requeue" => request.requeue = Some(false),
            "a" => request.array = Some(value.parse().unwrap()),
            "H" => request.hold = true,
            "immediate" => job.immediate = true,
            "test-only" => job.test_only = true,
            "salloc" => {
                request.options.kind = JobKind::Allocation;
                job.payload_ids = None;
            }
            "retry" => request.options.retry.get_or_insert_default().most = count,
            "retry-mem" => request.options.retry.get_or_insert_default().memory_factor = value.parse().ok(),
            "retry-time" => request.options.retry.get_or_insert_default().time_factor = value.parse().ok(),
            "no-kill" => request.options.no_kill = true,
            "exact" | "overlap" | "auto-resume" => {}
            _ => panic!("no such word: {word}"),
        }
    }
    job
}

impl Cluster {
    /// `node1` and on, each with 4 CPUs, 4000M and two GPUs of different kinds. The clock starts at 0.
    pub fn new(nodes: u32) -> Self {
        let mut cluster = Self {
            state: State::new(proto::JOB_CODEC),
            now: Time(0),
            journal: Vec::new(),
            outcomes: BTreeMap::new(),
            tokens: 0,
        };
        cluster.run(Command::Configure(policy())).unwrap();
        for number in 1..=nodes {
            cluster.register(&format!("node{number}"), "first");
        }
        cluster
    }

    fn once(&mut self, command: Command) -> Result<(Answer, bool), Refusal> {
        let decision = decide(&self.state, command, self.now)?;
        for fact in &decision.facts {
            if let Event::Forgotten(id) = fact.event {
                self.outcomes.extend(self.state.outcomes_of(id).into_iter().map(|outcome| (outcome.id, outcome)));
            }
            apply(&mut self.state, fact);
        }
        if let Err(fault) = self.state.audit() {
            panic!("after {:#?}: {fault}", decision.facts);
        }
        self.state.pack();
        self.journal.extend(decision.facts.iter().cloned());
        Ok((decision.answer, !decision.facts.is_empty()))
    }

    /// The command, and all that follows from it.
    pub fn run(&mut self, command: Command) -> Result<Answer, Refusal> {
        let (answer, _) = self.once(command)?;
        let is_at_rest = |_| !self.once(Command::Advance).unwrap().1;
        assert!((0..1000).any(is_at_rest), "the scheduler never comes to rest");
        assert!(self.state.next_timer().is_none_or(|time| time > self.now), "a timer that is due was not acted on");
        Ok(answer)
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now = self.now.plus_seconds(seconds);
        self.run(Command::Advance).unwrap();
    }

    pub fn register(&mut self, node: &str, incarnation: &str) {
        self.run(Command::Register { node: node.into(), spec: node_spec(incarnation), fault: None }).unwrap();
    }

    /// `node1` and on, with these inventories and places in the network.
    pub fn of(nodes: impl IntoIterator<Item = (Inventory, NetworkPlace)>) -> Self {
        let mut cluster = Self::new(0);
        for (number, (inventory, network)) in (1..).zip(nodes) {
            let spec = NodeSpec { inventory, network, ..node_spec("first") };
            cluster.run(Command::Register { node: format!("node{number}"), spec, fault: None }).unwrap();
        }
        cluster
    }

    pub fn with(nodes: &[Inventory]) -> Self {
        Self::of(nodes.iter().map(|inventory| (inventory.clone(), NetworkPlace::default())))
    }

    pub fn nodes(&self, job: JobId) -> String {
        grammar::hostlist::compress(self.job(job).nodes())
    }

    pub fn token(&mut self) -> Token {
        self.tokens += 1;
        Token(0, self.tokens)
    }

    fn recalled(&self) -> Vec<Outcome> {
        self.outcomes.values().cloned().collect()
    }

    pub fn offer(&mut self, uid: Uid, submission: Submission) -> Result<Answer, Refusal> {
        self.run(Command::Submit { caller: caller(uid), submission, recalled: self.recalled() })
    }

    pub fn try_submit(&mut self, words: &str) -> Result<JobId, Refusal> {
        self.submit_as(ALICE, words)
    }

    pub fn submit_as(&mut self, uid: Uid, words: &str) -> Result<JobId, Refusal> {
        let submission = Submission { token: self.token(), ..submission(words) };
        let Answer::Submitted { job, .. } = self.offer(uid, submission)? else { panic!("not a submission") };
        Ok(job)
    }

    pub fn submit(&mut self, words: &str) -> JobId {
        self.try_submit(words).unwrap()
    }

    /// Audits nothing, and leaves what follows from the command for later.
    pub fn run_without_planning(&mut self, command: Command) -> Result<Answer, Refusal> {
        let decision = decide(&self.state, command, self.now)?;
        for fact in &decision.facts {
            apply(&mut self.state, fact);
        }
        Ok(decision.answer)
    }

    pub fn submit_without_planning(&mut self, uid: Uid, words: &str) -> Result<JobId, Refusal> {
        let submission = Submission { token: self.token(), ..submission(words) };
        let command = Command::Submit { caller: caller(uid), submission, recalled: Vec::new() };
        let Answer::Submitted { job, .. } = self.run_without_planning(command)? else { panic!("not a submission") };
        Ok(job)
    }

    /// For more jobs than can be audited one by one.
    pub fn submit_unaudited(&mut self, jobs: impl Iterator<Item = String>) {
        for words in jobs {
            self.submit_without_planning(ALICE, &words).unwrap();
        }
    }

    /// The kinds of the refusals.
    pub fn order(&mut self, uid: Uid, jobs: impl ToString, verb: JobAction) -> Vec<RefusalKind> {
        let filter = JobFilter { jobs: Selector::parse_list(&jobs.to_string()).unwrap(), ..Default::default() };
        let token = self.token();
        let order = JobOrder { filter, verb };
        let recalled = self.recalled();
        let Ok(Answer::Ordered { refusals, .. }) =
            self.run(Command::Order { caller: caller(uid), token, order, recalled })
        else {
            panic!()
        };
        refusals.into_iter().map(|refused| refused.refusal.kind).collect()
    }

    pub fn cancel(&mut self, jobs: impl ToString) {
        assert_eq!(self.order(ALICE, jobs, JobAction::Cancel), []);
    }

    pub fn release(&mut self, jobs: impl ToString) {
        assert_eq!(self.order(ALICE, jobs, JobAction::Release), []);
    }

    pub fn step(&mut self, job: JobId, words: &str) -> Result<StepId, Refusal> {
        let exact = words.contains("exact");
        let overlap = words.contains("overlap");
        let spec = StepSpec { resources: submission(words).request.resources, exact, overlap, ..Default::default() };
        let spec = StepSpec { no_kill: words.contains("no-kill"), auto_resume: words.contains("auto-resume"), ..spec };
        let order = StepOrder { token: self.token(), job, spec, ..Default::default() };
        let Answer::Step(step) = self.run(Command::Step { caller: caller(ALICE), order })? else {
            panic!("not a step")
        };
        Ok(step)
    }

    pub fn report(&mut self, id: JobId, node: &str, report: Report) {
        let attempt = self.state.job(id).map_or(0, |job| job.attempt);
        self.run(Command::Report { node: node.into(), job: id, attempt, report }).unwrap();
    }

    pub fn end_step(&mut self, id: JobId, step: StepId, result: StepResult) {
        for node in self.job(id).step(step).unwrap().waiting.to_vec() {
            self.report(id, &node, Report::StepEnded { step, result: result.clone(), timed_out: false });
        }
    }

    pub fn clear(&mut self, id: JobId) {
        for node in &self.job(id).holding().to_vec() {
            self.report(id, node, Report::Cleared);
        }
    }

    /// The script of the job or task exits.
    pub fn finish(&mut self, job: impl ToString, code: u32) {
        let id = self.one(job).id;
        self.end_step(id, StepId::BATCH, StepResult { exit: Exit::with_code(code), ..Default::default() });
        self.clear(id);
    }

    pub fn job(&self, id: JobId) -> &Job {
        self.state.job(id).unwrap()
    }

    pub fn one(&self, job: impl ToString) -> &Job {
        self.state.select(&job.to_string().parse().unwrap())[0]
    }

    /// Its reason if it waits, and otherwise its state.
    pub fn status(&self, job: impl ToString) -> &'static str {
        let job = self.one(job);
        if job.is_pending() {
            Viewer::new(&self.state, self.now).status(job).shown_reason().to_owned().leak()
        } else {
            job.state().name()
        }
    }

    pub fn view(&self, id: JobId) -> JobStatus {
        let job = self.job(id);
        let mut viewer = Viewer::new(&self.state, self.now);
        let mut status = viewer.status(job);
        viewer.forecast(job, &mut status);
        JobStatus { factors: viewer.factors(job), ..status }
    }

    pub fn priority(&self, id: JobId) -> u32 {
        Viewer::new(&self.state, self.now).priority(self.job(id))
    }

    pub fn configure(&mut self, change: impl FnOnce(&mut Policy)) {
        let mut policy = self.state.head().policy;
        change(&mut policy);
        self.run(Command::Configure(policy)).unwrap();
    }

    pub fn arrange(&mut self, order: ClusterOrder) -> Result<Answer, Refusal> {
        let caller = caller(Uid::ROOT);
        let token = self.token();
        self.run(Command::OrderCluster { caller, token, order })
    }

    pub fn why(&self, job: impl ToString) -> String {
        Viewer::new(&self.state, self.now).explain(self.one(job))
    }

    /// Every record that is not over, as `7_3 RUNNING`.
    pub fn queue(&self) -> Vec<String> {
        let jobs = self.state.jobs_after(JobId(0)).filter(|job| !job.is_over());
        let mut rows: Vec<String> =
            jobs.map(|job| format!("{} {}", job.label(), self.status(job.selector()))).collect();
        rows.sort();
        rows
    }
}

/// `node1:2t/4c/1000M`, for each node.
pub fn layout(allocation: &[NodeAllocation]) -> String {
    let on_node = |on_node: &NodeAllocation| {
        let gpus: u64 = on_node.gres.iter().map(|gres| gres.indices.len()).sum();
        let gpus = if gpus > 0 { format!("/{gpus}g") } else { String::new() };
        format!("{}:{}t/{}c/{}M{gpus}", on_node.node, on_node.tasks.len(), on_node.cpus.len(), on_node.memory.0)
    };
    allocation.iter().map(on_node).collect::<Vec<_>>().join(" ")
}

/// With 1000M for each CPU, and a GPU beside each of the sockets that are listed.
pub fn machine(sockets: u32, cores_per_socket: u32, threads_per_core: u32, gpus_beside: &[u32]) -> Inventory {
    let cpus = sockets * cores_per_socket * threads_per_core;
    let memory = Megabytes(1000).times(cpus);
    let mut node = Inventory { cpus, sockets, cores_per_socket, threads_per_core, memory, ..Inventory::default() };
    for (index, socket) in (0..).zip(gpus_beside) {
        let cpus = node.grid().cpus_of_socket(*socket);
        node.devices.push(Device { name: "gpu".into(), index, cpus, ..Device::default() });
    }
    if !gpus_beside.is_empty() {
        node.gres.push(Gres { name: "gpu".into(), kind: None, count: gpus_beside.len() as u32 });
    }
    node
}

/// `node1 0-3 gpu:0`, for each node.
pub fn numbers(allocation: &[NodeAllocation]) -> String {
    let on_node = |on_node: &NodeAllocation| {
        let devices: String = on_node.gres.iter().map(|gres| format!(" {}:{}", gres.name, gres.indices)).collect();
        format!("{} {}{devices}", on_node.node, on_node.cpus)
    };
    allocation.iter().map(on_node).collect::<Vec<_>>().join("; ")
}
