//! Which of the spool's bundles belong to which job, and the time limits on outputs that are on their way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::{
    Event, Fact, Job, JobChange, JobId, JobIdentity, JobKind, JobOptions, JobSpec, OutputStage, Refusal, RefusalKind,
    Token, TransferPolicy, Uid,
};
use scheduler::{Command, Progress};
use store::spool::Bundle;

use crate::clock::{Now, POLL_INTERVAL, Poller};
use crate::compute_links::ComputeLinks;
use crate::consumers::consumer::{Consumer, View};
use crate::settings::Settings;

/// How long outputs that are done with are remembered, if the spool is not found to have them.
const REMEMBER_FINISHED: Duration = Duration::from_secs(600);
/// How long after its own start the controller expects a submit host's compute daemon to be on its way.
const RECONNECT_TIME: Duration = Duration::from_secs(20);

pub struct Transfers {
    pub(super) policy: TransferPolicy,
    term_started: Now,
    /// Of each host whose compute daemon has been connected.
    filesystem_domains: BTreeMap<String, String>,
    /// The job or array that each bundle of inputs is for, until the bundle is removed.
    inputs: BTreeMap<(Uid, Token), JobId>,
    /// The jobs whose outputs are on their way, and when each one's node was last heard from.
    in_transit: BTreeMap<JobId, Instant>,
    /// Attempts whose outputs are done with, until those are swept from the spool or found never to have been there.
    finished: BTreeMap<(JobId, u32), Instant>,
    /// Those of them that only a staged fact has finished.
    staged_finished: Vec<(JobId, u32)>,
    poller: Poller,
}

impl Transfers {
    pub fn new(policy: TransferPolicy, term_started: Now) -> Self {
        Self {
            policy,
            term_started,
            filesystem_domains: BTreeMap::new(),
            inputs: BTreeMap::new(),
            in_transit: BTreeMap::new(),
            finished: BTreeMap::new(),
            staged_finished: Vec::new(),
            poller: Poller::default(),
        }
    }

    pub fn set_filesystem_domain(&mut self, host: &str, domain: Option<String>) {
        match domain {
            Some(domain) => self.filesystem_domains.insert(host.to_owned(), domain),
            None => self.filesystem_domains.remove(host),
        };
    }

    /// Fills in the submit host's domain, and refuses a job whose outputs nothing could deliver.
    pub fn admit(&self, options: &mut JobOptions, now: Now) -> Result<(), Refusal> {
        let Some(transfer) = &mut options.transfer else { return Ok(()) };
        if options.kind != JobKind::Batch || transfer.plan.0.len() != 32 {
            return Err(RefusalKind::NotBatch.because("files travel only with a batch job that has a plan"));
        }
        if let Some(domain) = self.filesystem_domains.get(&transfer.origin) {
            transfer.domain.clone_from(domain);
            return Ok(());
        }
        if !transfer.may_travel() && !transfer.logged {
            return Ok(());
        }
        let may_yet_connect = now.since(self.term_started.instant) < RECONNECT_TIME;
        let kind = if may_yet_connect { RefusalKind::Stale } else { RefusalKind::SubmitHostAway };
        Err(kind.because(format!(
            "nothing could write the job's output on {}, whose compute daemon is not connected; run `stokehold doctor`",
            transfer.origin
        )))
    }

    pub fn claim_inputs(&mut self, owner: Uid, family: JobId, spec: &JobSpec) {
        if let Some(transfer) = &spec.options.transfer {
            self.inputs.insert((owner, transfer.bundle), family);
        }
    }

    /// The bundle has been removed from the spool.
    pub fn forget(&mut self, uid: Uid, bundle: Bundle) {
        match bundle {
            Bundle::Inputs(token) => _ = self.inputs.remove(&(uid, token)),
            Bundle::Outputs(job, attempt) => _ = self.finished.remove(&(job, attempt)),
        }
    }

    pub(super) fn job_with_inputs(&self, uid: Uid, bundle: Token) -> Option<JobId> {
        self.inputs.get(&(uid, bundle)).copied()
    }

    pub(super) fn is_finished(&self, job: JobId, attempt: u32) -> bool {
        self.finished.contains_key(&(job, attempt))
    }

    pub(super) fn heard_from_node(&mut self, job: JobId) {
        if let Some(last_heard) = self.in_transit.get_mut(&job) {
            *last_heard = Instant::now();
        }
    }

    fn track(&mut self, job: &Job, now: Now) {
        if job.spec.options.transfer.is_none() {
            return;
        }
        self.claim_inputs(job.uid, job.family(), &job.spec);
        if job.is_sending_outputs() {
            self.in_transit.entry(job.id).or_insert(now.instant);
            return;
        }
        self.in_transit.remove(&job.id);
        // Outputs that could not be delivered still have their root, and are kept for `stokehold output`.
        if job.outputs().is_some_and(|outputs| outputs.root.is_none()) {
            let attempt = (job.id, job.attempt);
            if self.finished.insert(attempt, now.instant).is_none() {
                self.staged_finished.push(attempt);
            }
        }
    }

    /// Why the job's outputs are to be given up, if they have had their time.
    fn time_out(&self, job: &Job, last_heard: Instant, now: Now, links: &ComputeLinks) -> Option<String> {
        let TransferPolicy { time_limit_seconds, keep_seconds, .. } = self.policy;
        let outputs = job.outputs()?;
        let origin = &job.spec.options.transfer.as_ref()?.origin;
        // The time for which the controller was away is not held against a job.
        let has_taken = |seconds: u64| outputs.since.max(self.term_started.wall).plus_seconds(seconds) <= now.wall;
        let limit = || format!("transfer.time-limit, which is {time_limit_seconds} s");
        match outputs.stage {
            OutputStage::Sending if now.since(last_heard).as_secs() >= time_limit_seconds.into() => {
                Some(format!("the node sent none of it for {}", limit()))
            }
            OutputStage::Sending if has_taken(u64::from(keep_seconds) + u64::from(time_limit_seconds)) => {
                Some(format!("the node did not send it within transfer.keep, which is {keep_seconds} s"))
            }
            OutputStage::Sending => None,
            _ if !has_taken(time_limit_seconds.into()) => None,
            _ if links.to_host(origin).is_none() => Some(format!("{origin} could not be reached within {}", limit())),
            _ => Some(format!("it was not written on {origin} within {}", limit())),
        }
    }
}

impl Consumer for Transfers {
    fn reconfigure(&mut self, settings: &Arc<Settings>, _view: View<'_>) {
        self.policy = settings.policy.transfer;
    }

    fn recover(&mut self, _view: View<'_>) {
        self.inputs.clear();
        self.in_transit.clear();
        self.finished.clear();
    }

    fn recover_job(&mut self, job: &Job, view: View<'_>) {
        self.track(job, view.now);
    }

    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        if let Event::Submitted(job) = &fact.event {
            self.claim_inputs(job.uid, job.family(), &job.spec);
        }
        if let Some((
            job,
            JobChange::Started(_) | JobChange::Ended(_) | JobChange::Cleared(_) | JobChange::OutputsMoved(_),
        )) = view.job_change(fact)
        {
            self.track(job, view.now);
        }
    }

    fn commands(&mut self, view: View<'_>, links: &ComputeLinks) -> Vec<Command> {
        let mut commands = Vec::new();
        if !self.poller.is_due(view.now) {
            return commands;
        }
        self.finished.retain(|_, since| view.now.since(*since) < REMEMBER_FINISHED);
        if view.may_be_cut_off() {
            for last_heard in self.in_transit.values_mut() {
                *last_heard = view.now.instant;
            }
            return commands;
        }
        for (id, last_heard) in &self.in_transit {
            if let Some(job) = view.state.job(*id)
                && let Some(cause) = self.time_out(job, *last_heard, view.now, links)
            {
                commands.push(Command::OutputProgress {
                    job: *id,
                    attempt: job.attempt,
                    progress: Progress::Failed(cause.into()),
                });
            }
        }
        commands
    }

    fn act(&mut self, _view: View<'_>, _links: &mut ComputeLinks) {
        self.staged_finished.clear();
    }

    /// Outputs whose delivery is not in the journal must stay in the spool.
    fn discard(&mut self) {
        for attempt in self.staged_finished.drain(..) {
            self.finished.remove(&attempt);
        }
    }

    fn idle_time(&self, _now: Now) -> Duration {
        if self.in_transit.is_empty() { Duration::MAX } else { POLL_INTERVAL }
    }
}
