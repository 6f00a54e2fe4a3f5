//! `scontrol top`: puts jobs ahead of their owner's others, by changing the `--nice` of them all.
//!
//! No job gets a lower one than one of them had already, so their owner gains nothing on anybody else.

use model::{Caller, Hold, Job, JobRefusal, JobState, Refusal, RefusalKind, Selector, Time, limits};

use super::{Answer, Draft};

/// Whether both wait for one owner, in the same partitions, account and QOS.
fn are_peers(one: &Job, other: &Job) -> bool {
    one.uid == other.uid
        && one.spec.account == other.spec.account
        && one.spec.qos == other.spec.qos
        && one.spec.resources.partitions == other.spec.resources.partitions
}

fn is_waiting(job: &Job) -> bool {
    job.is_pending() && job.hold == Hold::None
}

impl<'a> Draft<'a> {
    pub(super) fn put_on_top(&mut self, caller: &Caller, selectors: &[Selector]) {
        let mut refusals = Vec::new();
        let mut reached = Vec::new();
        let mut first = None;
        for selector in selectors {
            match self.movable(caller, selector, first) {
                Ok(job) => {
                    first = first.or(Some(job));
                    reached.push(selector.clone());
                }
                Err(refusal) => refusals.push(JobRefusal { job: selector.clone(), refusal }),
            }
        }
        if let Some(first) = first {
            self.reorder(first, &reached);
        }
        refusals.truncate(limits::LISTED_JOBS);
        reached.truncate(limits::LISTED_JOBS);
        self.decision.answer = Answer::Ordered { refusals, reached };
    }

    /// A waiting record that the selector names, and that is a peer of the `first` in the list.
    fn movable(&self, caller: &Caller, selector: &Selector, first: Option<&Job>) -> Result<&'a Job, Refusal> {
        let state = self.state;
        let jobs = state.select(selector);
        let job = jobs.iter().find(|job| is_waiting(job)).or(jobs.first()).filter(|job| state.shows(caller, job));
        let job = *job.ok_or(RefusalKind::InvalidJob)?;
        if !state.trusts(caller, job) {
            return Err(RefusalKind::AccessDenied.into());
        }
        if !state.policy.user_top && !state.is_operator(caller.uid) {
            return Err(RefusalKind::AccessDenied.because("it is for operators, unless controller.user-top is set"));
        }
        if !is_waiting(job) {
            return Err(if job.is_pending() { RefusalKind::JobHeld } else { RefusalKind::NotPending }.into());
        }
        if first.is_some_and(|first| !are_peers(first, job)) {
            let detail = "its owner, partition, account or QOS differs from that of the first job in the list";
            return Err(RefusalKind::InvalidRequest.because(detail));
        }
        Ok(job)
    }

    fn reorder(&mut self, first: &Job, selectors: &[Selector]) {
        let state = self.state;
        let is_candidate = |uid, now| uid == first.uid && now == JobState::Pending;
        let mut rest =
            Vec::from_iter(state.jobs_among(is_candidate, |job| is_waiting(job) && are_peers(first, job)).cloned());
        let least_nice = rest.iter().map(|job| job.spec.options.nice).min().unwrap_or(0).max(0);
        let mut ceiling = i64::MAX;
        for selector in selectors {
            let named = self.take_named(&mut rest, selector);
            let gain =
                named.iter().map(|job| job.spec.options.nice).min().unwrap_or(0).saturating_sub(least_nice).max(0);
            ceiling = self.put_below(ceiling, &named, gain.into());
        }
        self.put_below(ceiling, &rest, 0);
    }

    /// Tasks that are named apart from the others of their record get one of their own.
    fn take_named(&mut self, rest: &mut Vec<Job>, selector: &Selector) -> Vec<Job> {
        let mut named = Vec::from_iter(rest.extract_if(.., |job| selector.selects(&*job)));
        for job in &mut named {
            let (Some(tasks), Some(part)) = (&selector.tasks, &job.array) else { continue };
            let tasks = tasks.intersection(&part.tasks);
            let mut transition = self.transition(job);
            rest.extend(transition.narrow(tasks));
            *job = transition.job;
        }
        named
    }

    /// Moves the jobs together, up by `gain` or as much less as keeps them below the ceiling. Returns the lowest score
    /// among them. A priority that an administrator has set outright stays.
    fn put_below(&mut self, ceiling: i64, jobs: &[Job], gain: i64) -> i64 {
        let priorities = self.state.priorities();
        let score =
            |job: &Job| priorities.grade_of(job).score(&priorities.ageing(), job.accrue_time().unwrap_or(Time::NEVER));
        let is_movable = |job: &&Job| job.spec.options.priority.is_none_or(|fixed| fixed == 0);
        let highest = jobs.iter().filter(is_movable).map(score).max();
        let loss = highest.map_or(0, |highest| highest.saturating_sub(ceiling).saturating_add(1).max(-gain));
        let mut lowest = ceiling;
        for job in jobs {
            let mut job = job.clone();
            if loss != 0 && is_movable(&&job) {
                let mut transition = self.transition(&job);
                let most = i64::from(limits::NICE);
                job.spec.options.nice = (i64::from(job.spec.options.nice) + loss).clamp(-most, most) as i32;
                transition.amend(|amendment| {
                    amendment.priority = priorities.priority(&job);
                    amendment.spec = Some(job.spec.clone());
                });
            }
            lowest = lowest.min(score(&job));
        }
        lowest
    }
}
