//! Commands, and the facts that they lead to. One file for each verb.

mod access;
mod accrual;
mod admission;
mod advance;
mod associations;
mod components;
mod crontab;
mod devices;
mod hardware;
mod idle_gpus;
mod magnetic;
mod node_order;
mod nodes;
mod notify;
mod order;
mod output;
mod partition;
mod ports;
mod power;
mod preemption;
mod reboot;
mod report;
mod reservation;
mod reservation_nodes;
mod resize;
mod resume;
mod retry;
mod selection;
mod settings;
mod shell_step;
mod start;
mod step;
mod step_features;
mod step_limit;
mod step_world;
mod submit;
mod top;
mod transition;
mod update;

use model::{
    Caller, Event, Fact, Forecast, JobId, JobOrder, JobRefusal, JobRequest, LogRecord, MailChange, NodeOrder, NodeSpec,
    Outcome, PayloadIds, Policy, Refusal, Selector, StepId, StepSpec, Time, Token,
};

pub use access::is_for as reservation_is_for;
pub use crontab::NewCrontab;
pub use idle_gpus::GpuIdleness;
pub use output::Progress;
pub use report::Report;

use crate::state::State;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a command is made, decided and dropped; none is stored")]
pub enum Command {
    Configure(Policy),
    /// `policy` is what the settings come to. An administrator's order has a token, and may be refused.
    ChangeSettings {
        token: Option<Token>,
        settings: model::ClusterSettings,
        policy: Policy,
    },
    Audit(model::AuditEntry),
    /// `recalled` has the stored outcomes of the jobs that its dependency names and the state no longer knows.
    Submit {
        caller: Caller,
        submission: Submission,
        recalled: Vec<Outcome>,
    },
    /// `recalled` as for `Submit`.
    Order {
        caller: Caller,
        token: Token,
        order: JobOrder,
        recalled: Vec<Outcome>,
    },
    NodeOrder {
        caller: Caller,
        order: NodeOrder,
    },
    /// `version` is that of the associations which the edit was worked out from.
    EditAssociations {
        caller: Caller,
        token: Token,
        version: u64,
        edit: model::AssociationEdit,
    },
    OrderCluster {
        caller: Caller,
        token: Token,
        order: model::ClusterOrder,
    },
    Crontab {
        caller: Caller,
        new: NewCrontab,
    },
    /// The controller's time zone, by which crontabs run.
    CronZone(model::ZoneRules),
    /// The prices that are in force.
    Price(model::Rates),
    Step {
        caller: Caller,
        order: StepOrder,
    },
    /// The `srun` or `salloc` behind this job or step is gone.
    Abandon {
        job: JobId,
        step: Option<StepId>,
    },
    Register {
        node: String,
        spec: NodeSpec,
        fault: Option<String>,
    },
    /// The link to the node broke, or the controller has just started.
    Lose {
        node: String,
    },
    Fault {
        node: String,
        reason: Option<String>,
    },
    /// What the node's probes say now.
    Probe {
        node: String,
        probes: model::ProbeResults,
    },
    /// What was run for the node's power state of that time has ended, and why it failed if it did.
    PowerDone {
        node: String,
        since: Time,
        failure: Option<String>,
    },
    /// The program for the reboot that was issued at that time has failed.
    RebootFailed {
        node: String,
        issued: Time,
        cause: String,
    },
    /// `controller.prolog` has ended for this attempt.
    PrologEnded {
        job: JobId,
        attempt: u32,
        failure: Option<String>,
    },
    Epilog(model::EpilogChange),
    /// The controller has checked it.
    Member(model::MemberChange),
    Mail(MailChange),
    Report {
        node: String,
        job: JobId,
        attempt: u32,
        report: Report,
    },
    /// News of an attempt's outputs.
    OutputProgress {
        job: JobId,
        attempt: u32,
        progress: Progress,
    },
    /// An attempt's log has this record, or it has been given up.
    Logged {
        job: JobId,
        attempt: u32,
        record: LogRecord,
    },
    /// Do a bounded part of what is due: settle a dependency, follow the clock, start jobs. Repeat it until it gives no
    /// facts.
    Advance,
}

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub token: Token,
    pub request: JobRequest,
    pub payload_ids: Option<PayloadIds>,
    pub test_only: bool,
    pub immediate: bool,
}

#[derive(Clone, Debug, Default)]
pub struct StepOrder {
    pub token: Token,
    pub job: JobId,
    pub spec: StepSpec,
    pub payload_ids: PayloadIds,
    /// Of a heterogeneous step: the components after this one, which have no token or others of their own.
    pub others: Vec<StepOrder>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub facts: Vec<Fact>,
    pub answer: Answer,
    /// How many jobs planning tried, and whether it met a job that did not fit. Only for statistics.
    pub depth: u64,
    pub backfilling: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Answer {
    #[default]
    Done,
    Submitted {
        job: JobId,
        warnings: Vec<String>,
    },
    Forecast(Forecast),
    Ordered {
        refusals: Vec<JobRefusal>,
        reached: Vec<Selector>,
    },
    Step(StepId),
    /// A reservation, by its name.
    Created(String),
}

/// A decision in the making.
struct Draft<'a> {
    state: &'a State,
    now: Time,
    next_job: JobId,
    decision: Decision,
}

impl Draft<'_> {
    fn record(&mut self, event: Event) {
        self.decision.facts.push(Fact { at: self.now, event });
    }

    fn new_id(&mut self) -> JobId {
        let id = self.next_job;
        self.next_job = id.next();
        id
    }
}

/// A refused command has no effect at all.
pub fn decide(state: &State, command: Command, now: Time) -> Result<Decision, Refusal> {
    let mut draft = Draft { state, now, next_job: state.next_job(), decision: Decision::default() };
    match command {
        Command::Configure(policy) => draft.configure(policy),
        Command::ChangeSettings { token, settings, policy } => draft.change_settings(token, settings, policy)?,
        Command::Audit(entry) => draft.record(Event::Audited(entry.into())),
        Command::EditAssociations { caller, token, version, edit } => {
            draft.edit_associations(&caller, token, version, edit)?
        }
        Command::OrderCluster { caller, token, order } => draft.order_cluster(&caller, token, order)?,
        Command::Crontab { caller, new } => draft.replace_crontab(&caller, new)?,
        Command::CronZone(zone) => draft.set_cron_zone(zone),
        Command::Price(rates) if rates == state.rates => {}
        Command::Price(rates) => draft.record(Event::Priced(rates)),
        Command::Submit { caller, submission, recalled } => draft.submit(&caller, submission, &recalled)?,
        Command::Order { caller, token, order, recalled } => draft.order(&caller, token, &order, &recalled)?,
        Command::NodeOrder { caller, order } => draft.order_nodes(&caller, &order)?,
        Command::Step { caller, order } => draft.create_step(&caller, order)?,
        Command::Abandon { job, step } => draft.abandon(job, step),
        Command::Register { node, spec, fault } => {
            draft.register(&node, spec, fault)?;
            draft.find_awake(&node);
        }
        Command::Lose { node } => draft.lose(&node),
        Command::Fault { node, reason } => draft.fault(&node, reason),
        Command::Probe { node, probes } => draft.probe(&node, probes),
        Command::PowerDone { node, since, failure } => draft.power_done(&node, since, failure),
        Command::RebootFailed { node, issued, cause } => draft.reboot_failed(&node, issued, &cause),
        Command::PrologEnded { job, attempt, failure } => draft.prolog_ended(job, attempt, failure),
        Command::Epilog(change) => draft.record(Event::Epilog(change)),
        Command::Member(change) => draft.record(Event::Member(change)),
        Command::Mail(change) => draft.record(Event::Mail(change)),
        Command::Report { node, job, attempt, report } => draft.report(&node, job, attempt, report),
        Command::OutputProgress { job, attempt, progress } => draft.record_output_progress(job, attempt, progress),
        Command::Logged { job, attempt, record } => draft.record_logged(job, attempt, record),
        Command::Advance => draft.advance(),
    }
    Ok(draft.decision)
}
