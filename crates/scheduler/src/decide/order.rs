//! `scancel` and `scontrol`'s orders about jobs. A job that an order cannot reach is reported, and the rest go ahead.

use std::collections::{BTreeMap, BTreeSet};

use model::limits::LISTED_JOBS;
use model::{
    Caller, Ending, Event, Hold, IndexSet, Job, JobAction, JobChange, JobId, JobIdentity, JobKind, JobOrder,
    JobRefusal, JobState, Outcome, Phase, Refusal, RefusalKind, Selector, Signal, SignalOrder, SignalScope, StepId,
    Token, Uid, WaitingSignal,
};

use super::transition::Transition;
use super::{Answer, Draft, access, components};
use crate::limits::Arrivals;

/// What an order's selectors name of one record.
#[derive(Default)]
struct Target {
    tasks: Tasks,
    steps: BTreeSet<StepId>,
    /// Named by its own id or index, not as one of many.
    singled_out: bool,
}

/// Which of a record's jobs are named as a whole.
#[derive(Default)]
enum Tasks {
    #[default]
    None,
    Some(IndexSet),
    All,
}

/// What an order is applied to at one time.
enum Part {
    Record,
    Tasks(IndexSet),
    Step(StepId),
}

impl Target {
    fn add(&mut self, selector: &Selector, job: &Job) {
        if let Some(step) = selector.step {
            self.steps.insert(step);
            return;
        }
        let (Some(named), Some(array)) = (&selector.tasks, &job.array) else {
            self.tasks = Tasks::All;
            return;
        };
        let named = named.intersection(&array.tasks);
        match &mut self.tasks {
            Tasks::None => self.tasks = Tasks::Some(named),
            Tasks::Some(tasks) => tasks.add(&named),
            Tasks::All => {}
        }
    }

    /// A whole job takes its steps with it.
    fn parts(&self) -> Vec<Part> {
        match &self.tasks {
            Tasks::None => self.steps.iter().copied().map(Part::Step).collect(),
            Tasks::Some(tasks) => vec![Part::Tasks(tasks.clone())],
            Tasks::All => vec![Part::Record],
        }
    }
}

impl Part {
    fn selector(&self, job: &Job) -> Selector {
        let whole = Selector { tasks: job.task().map(IndexSet::single), ..job.selector() };
        match self {
            Self::Record => whole,
            Self::Tasks(tasks) => Selector { tasks: Some(tasks.clone()), ..whole },
            Self::Step(step) => Selector { step: Some(*step), ..whole },
        }
    }
}

/// An order, with who gave it.
#[derive(Clone, Copy)]
struct Given<'a> {
    caller: &'a Caller,
    token: Token,
    order: &'a JobOrder,
    recalled: &'a [Outcome],
}

/// What has come of an order so far.
#[derive(Default)]
struct Tally {
    refusals: Vec<JobRefusal>,
    reached: Vec<Selector>,
    arrivals: Arrivals,
}

/// Whether an order to a whole array passes over a task that refuses it so, as one that it cannot apply to.
fn passes_over(verb: &JobAction, refusal: &Refusal) -> bool {
    match refusal.kind {
        RefusalKind::AlreadyDone | RefusalKind::Finished => true,
        RefusalKind::Disabled => matches!(verb, JobAction::Notify(_)),
        RefusalKind::JobPending | RefusalKind::NotSuspended => {
            matches!(verb, JobAction::Suspend(_) | JobAction::UpdateSteps(_))
        }
        _ => false,
    }
}

impl Draft<'_> {
    pub(super) fn order(
        &mut self,
        caller: &Caller,
        token: Token,
        order: &JobOrder,
        recalled: &[Outcome],
    ) -> Result<(), Refusal> {
        let verb = &order.verb;
        if matches!(verb, JobAction::Signal(order) if order.signal > Signal::HIGHEST) {
            return Err(RefusalKind::InvalidRequest.because("there is no such signal"));
        }
        if let JobAction::Top = verb {
            self.put_on_top(caller, &order.filter.jobs);
            return Ok(());
        }
        let state = self.state;
        let mut tally = Tally::default();
        let targets = self.targets(caller, order, &mut tally.refusals).into_iter();
        let targets = Vec::from_iter(targets.filter_map(|(id, target)| Some((state.job(id)?, target))));
        let given = Given { caller, token, order, recalled };
        for one_job in targets.chunk_by(|(one, _), (next, _)| one.leader() == next.leader()) {
            let is_for_all =
                matches!(verb, JobAction::Requeue(_) | JobAction::RequeueAsSpecialExit | JobAction::Update(_));
            if one_job[0].0.component().is_some() && is_for_all {
                self.order_all_or_none(&given, one_job, &mut tally);
                continue;
            }
            for (job, target) in one_job {
                self.order_record(&given, job, target, &mut tally);
            }
        }
        tally.reached.truncate(LISTED_JOBS);
        tally.refusals.truncate(LISTED_JOBS);
        self.decision.answer = Answer::Ordered { refusals: tally.refusals, reached: tally.reached };
        Ok(())
    }

    /// Gives the record as the order has left it, unless it was refused.
    fn order_record(&mut self, given: &Given<'_>, job: &Job, target: &Target, tally: &mut Tally) -> Option<Job> {
        let Given { caller, token, order, recalled } = *given;
        let verb = &order.verb;
        let mut changed = None;
        for part in target.parts() {
            let named = part.selector(job);
            let facts_before = self.decision.facts.len();
            let next_job_before = self.next_job;
            let mut transition = self.transition(job);
            if let Part::Tasks(tasks) = part {
                transition.narrow(tasks);
            }
            let confirmed = if named.step.is_none() { transition.check_cron_confirmed(order) } else { Ok(()) };
            let arrivals = &mut tally.arrivals;
            match confirmed.and_then(|()| transition.obey(caller, token, verb, named.step, recalled, arrivals)) {
                Ok(()) => {
                    changed = Some(transition.job);
                    tally.reached.push(named);
                }
                Err(refusal) => {
                    self.decision.facts.truncate(facts_before);
                    self.next_job = next_job_before;
                    if target.singled_out || !passes_over(verb, &refusal) {
                        tally.refusals.push(JobRefusal { job: named, refusal });
                    }
                }
            }
        }
        changed
    }

    /// For the components of one job. One that was refused a requeue would be taken along by the others, unchecked.
    fn order_all_or_none(&mut self, given: &Given<'_>, components: &[(&Job, Target)], tally: &mut Tally) {
        let facts_before = self.decision.facts.len();
        let reached_before = tally.reached.len();
        let refusals_before = tally.refusals.len();
        let mut changed = Vec::new();
        for (job, target) in components {
            changed.extend(self.order_record(given, job, target, tally));
        }
        if let Err(refusal) = components::check_changed(self.state, self.now, &changed) {
            tally.refusals.push(JobRefusal { job: Selector::of(components[0].0.leader()), refusal });
        }
        if tally.refusals.len() > refusals_before {
            self.decision.facts.truncate(facts_before);
            tally.reached.truncate(reached_before);
        }
    }

    fn targets(&self, caller: &Caller, order: &JobOrder, refusals: &mut Vec<JobRefusal>) -> BTreeMap<JobId, Target> {
        let state = self.state;
        let filter = &order.filter;
        let passes =
            |job: &Job| filter.describes(job) && (filter.states.is_empty() || filter.states.contains(&job.state()));
        let mut targets = BTreeMap::<JobId, Target>::new();
        if filter.jobs.is_empty() {
            let jobs = state.jobs_among(|uid, now| filter.may_match(uid, now), |job| !job.is_over() && passes(job));
            let (own, others): (Vec<&Job>, Vec<&Job>) = jobs.partition(|job| state.trusts(caller, job));
            targets.extend(own.into_iter().map(|job| (job.id, Target { tasks: Tasks::All, ..Target::default() })));
            // Whoever names another user means that user's jobs, and is told that they are out of reach.
            let denied =
                others.into_iter().filter(|job| !filter.users.is_empty() && state.shows(caller, job)).take(LISTED_JOBS);
            refusals.extend(
                denied.map(|job| JobRefusal { job: job.selector(), refusal: RefusalKind::AccessDenied.into() }),
            );
        }
        for selector in &filter.jobs {
            let mut jobs = state.select(selector);
            let refusal = match jobs.first() {
                None => Some(RefusalKind::InvalidJob),
                Some(job) if !state.shows(caller, job) => Some(RefusalKind::InvalidJob),
                Some(job) if !state.trusts(caller, job) => Some(RefusalKind::AccessDenied),
                Some(_) => None,
            };
            if let Some(refusal) = refusal {
                refusals.push(JobRefusal { job: selector.clone(), refusal: refusal.into() });
                continue;
            }
            if let Err(refusal) = components::check_order(&order.verb, selector, &jobs) {
                refusals.push(JobRefusal { job: selector.clone(), refusal });
                continue;
            }
            // A step of a heterogeneous job need not be in all of its components.
            if let Some(step) = selector.step.filter(|step| jobs.iter().any(|job| job.step(*step).is_some())) {
                jobs.retain(|job| job.component().is_none() || job.step(step).is_some());
            }
            let singled_out = jobs.len() == 1;
            for job in jobs.into_iter().filter(|job| passes(job)) {
                let target = targets.entry(job.id).or_default();
                target.singled_out |= singled_out;
                target.add(selector, job);
            }
        }
        targets
    }

    pub(super) fn abandon(&mut self, id: JobId, step: Option<StepId>) {
        let state = self.state;
        let followers = state.components(id).filter(|job| step.is_none() && job.is_follower());
        for job in state.job(id).into_iter().chain(followers) {
            let mut transition = self.transition(job);
            match step {
                Some(step) => transition.stop_step(step, JobState::Cancelled, None),
                None => transition.cancel(
                    Some(job.uid),
                    Some(format!("the {} that asked for it went away", job.spec.options.kind).into()),
                ),
            }
        }
    }
}

impl Transition<'_, '_> {
    fn obey(
        &mut self,
        caller: &Caller,
        token: Token,
        verb: &JobAction,
        step: Option<StepId>,
        recalled: &[Outcome],
        arrivals: &mut Arrivals,
    ) -> Result<(), Refusal> {
        // Whoever else reaches the job coordinates its account.
        let is_administrator = self.draft.state.is_operator(caller.uid) || caller.uid != self.job.uid;
        if step.is_some_and(|step| self.job.step(step).is_none()) {
            return Err(
                if self.job.ending().is_some() { RefusalKind::AlreadyDone } else { RefusalKind::InvalidJob }.into()
            );
        }
        match (verb, step) {
            (JobAction::Cancel, Some(step)) => self.stop_step(step, JobState::Cancelled, Some(caller.uid)),
            (JobAction::Relinquish(_), Some(step)) => self.stop_step(step, JobState::Cancelled, None),
            (JobAction::Signal(order), _) => self.signal(caller.uid, token, *order, step)?,
            (JobAction::UpdateSteps(update), _) => self.limit_steps(token, *update, step)?,
            (_, Some(_)) => {
                return Err(
                    RefusalKind::Unsupported.because("a step can only be signalled, cancelled or given a time limit")
                );
            }
            (JobAction::Notify(message), None) => self.notify(token, message)?,
            (JobAction::Suspend(_), None)
                if !is_administrator
                    && !self.draft.state.associations().coordinates(caller.uid, self.job.spec.account.as_str()) =>
            {
                return Err(
                    RefusalKind::AccessDenied.because("only an operator or a coordinator may suspend or resume a job")
                );
            }
            (JobAction::Suspend(wanted), None) => self.suspend(token, *wanted)?,
            (JobAction::Cancel, None) if self.job.is_over() => return Err(RefusalKind::AlreadyDone.into()),
            (JobAction::Cancel, None) => self.cancel(Some(caller.uid), None),
            (JobAction::Relinquish(exit), None)
                if self.job.spec.options.kind != JobKind::Batch && self.job.is_running() =>
            {
                self.end_by_exit(*exit)
            }
            (JobAction::Relinquish(_), None) => self.cancel(Some(caller.uid), None),
            (JobAction::Requeue(hold), None) => {
                self.order_requeue(caller, token, if *hold { Hold::User } else { Hold::None }, arrivals)?
            }
            (JobAction::RequeueAsSpecialExit, None) => {
                self.order_requeue(caller, token, Hold::SpecialExit, arrivals)?
            }
            (JobAction::Update(update), None) => self.update(caller, token, update, recalled, arrivals)?,
            (JobAction::Hold(_) | JobAction::Release, None) if self.job.is_over() => {
                return Err(RefusalKind::Finished.into());
            }
            (JobAction::Hold(_) | JobAction::Release, None) if self.job.hold == Hold::Admin && !is_administrator => {
                if let JobAction::Release = verb {
                    return Err(RefusalKind::AccessDenied.because("an administrator holds the job"));
                }
            }
            (JobAction::Hold(for_owner), None) => {
                self.forfeit_head_start(caller.uid);
                self.hold(if *for_owner { Hold::User } else { self.hold_by(caller.uid) });
            }
            (JobAction::Release, None) => self.hold(Hold::None),
            // It is about all of its jobs together, and has been carried out.
            (JobAction::Top, None) => {}
        }
        Ok(())
    }

    pub(super) fn hold_by(&self, uid: Uid) -> Hold {
        if uid == self.job.uid && uid != Uid::ROOT { Hold::User } else { Hold::Admin }
    }

    pub(super) fn hold(&mut self, hold: Hold) {
        if self.job.hold != hold {
            self.record(JobChange::Held(hold));
        }
    }

    fn suspend(&mut self, token: Token, wanted: bool) -> Result<(), Refusal> {
        match self.job.phase {
            _ if self.job.order_token == Some(token) => {}
            Phase::Completing { .. } | Phase::Ended { .. } => return Err(RefusalKind::AlreadyDone.into()),
            Phase::Pending => return Err(RefusalKind::JobPending.into()),
            Phase::Running(_) if !self.job.is_suspended() && !wanted => return Err(RefusalKind::NotSuspended.into()),
            Phase::Running(_) if self.job.is_suspended() && wanted => {}
            Phase::Running(_) => {
                self.amend(|amendment| amendment.order_token = Some(token));
                self.record(JobChange::Suspended(wanted));
            }
        }
        Ok(())
    }

    /// The signal waits in the job's record until each of its nodes has taken it, or has left the job.
    fn signal(&mut self, by: Uid, token: Token, mut order: SignalOrder, step: Option<StepId>) -> Result<(), Refusal> {
        if self.job.order_token == Some(token) {
            return Ok(());
        }
        if self.job.is_over() {
            return Err(RefusalKind::AlreadyDone.into());
        }
        let cancels = order.signal == Signal::KILL
            && step.is_none()
            && (order.scope != SignalScope::Batch || self.job.is_pending());
        if cancels {
            self.cancel(Some(by), None);
            order.scope = SignalScope::Full;
        } else if self.job.is_pending() {
            return Err(RefusalKind::JobPending.into());
        }
        let most = model::limits::WAITING_SIGNALS;
        if self.job.waiting_signals().len() >= most {
            // A cancellation ends in SIGKILL anyway, and must not be refused.
            if cancels {
                return Ok(());
            }
            return Err(RefusalKind::Limit.because(format!("{most} signals already wait for the job's nodes")));
        }
        let nodes = self.recipients(order, step);
        if !nodes.is_empty() {
            self.amend(|amendment| amendment.order_token = Some(token));
            self.record(JobChange::Signalled(WaitingSignal { number: 0, step, order, nodes, message: None }));
        }
        Ok(())
    }

    /// The nodes that run a step that the signal is for, whether or not they are connected.
    fn recipients(&self, order: SignalOrder, only: Option<StepId>) -> Vec<String> {
        let steps = self.job.steps().iter().filter(|step| order.reaches(only, step.id));
        let running: BTreeSet<&String> = steps.flat_map(|step| step.waiting.iter()).collect();
        self.job.holding().iter().filter(|node| running.contains(node)).cloned().collect()
    }

    fn order_requeue(
        &mut self,
        caller: &Caller,
        token: Token,
        hold: Hold,
        arrivals: &mut Arrivals,
    ) -> Result<(), Refusal> {
        let recurs = self.skip_cron_run(token);
        match &self.job {
            job if job.order_token == Some(token) => return Ok(()),
            job if recurs && job.is_pending() => self.amend(|amendment| amendment.order_token = Some(token)),
            job if job.spec.options.kind != JobKind::Batch => return Err(RefusalKind::NotBatch.into()),
            job if job.is_pending() && hold == Hold::None => return Err(RefusalKind::JobPending.into()),
            job if !job.spec.requeue => return Err(RefusalKind::Disabled.because("the job has Requeue=0")),
            _ => self.amend(|amendment| amendment.order_token = Some(token)),
        }
        let state = self.draft.state;
        let has_left = self.job.ending().is_some_and(|end| end.requeue.is_none());
        if has_left && !state.is_operator(caller.uid) {
            let (spec, enrolment) = access::readmit(state, self.draft.now, caller, &self.job, arrivals)?;
            if let Some(edit) = enrolment {
                self.draft.record(Event::Associations(edit));
            }
            self.amend(|amendment| amendment.spec = Some(spec.into()));
        }
        if self.job.is_pending() {
            self.hold(hold.stronger(self.job.hold));
        } else if self.job.is_over() {
            self.requeue(hold);
        } else {
            let ending = self.job.ending().cloned().unwrap_or_else(|| self.ending(JobState::Requeued));
            self.record(JobChange::Ended(Ending { requeue: Some(hold), ..ending }));
        }
        Ok(())
    }
}
