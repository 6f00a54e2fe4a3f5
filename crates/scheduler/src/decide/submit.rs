//! `sbatch`, and the allocations of `srun` and `salloc`.

use model::{
    Allocation, ArrayPart, ArraySpec, Caller, Component, Event, Forecast, Hold, Job, JobChange, JobFact, JobKind,
    JobRequest, JobSpec, Money, Outcome, PayloadIds, Person, Refusal, RefusalKind, Time, limits,
};

use super::{Answer, Draft, Submission, access, admission, components};
use crate::backfill::{earliest_start, promise_together};
use crate::cycle::{Cycle, Start};
use crate::limits::{Arrivals, Planned};
use crate::nodes::Host;
use crate::placement::{Free, Search, Supply, limit_in_the_way};
use crate::state::opens_at;

impl Draft<'_> {
    pub(super) fn submit(
        &mut self,
        caller: &Caller,
        submission: Submission,
        recalled: &[Outcome],
    ) -> Result<(), Refusal> {
        let Submission { token, request, payload_ids, test_only, immediate } = submission;
        if let Some(job) = self.state.submitted_by(caller.uid, token) {
            self.decision.answer = Answer::Submitted { job, warnings: Vec::new() };
            return Ok(());
        }
        check_kind(&request, payload_ids.as_ref())?;
        let mut warnings = Vec::new();
        let mut jobs = if request.others.is_empty() {
            vec![self.make_job(caller, request, recalled, &mut warnings, &mut Arrivals::default())?]
        } else {
            components::check_request(&request, immediate)?;
            self.make_components(caller, request, recalled, &mut warnings)?
        };
        let first = &mut jobs[0];
        first.token = Some(token);
        first.payload_ids = payload_ids;
        self.decision.answer = Answer::Submitted { job: first.id, warnings };
        if test_only {
            self.decision =
                super::Decision { answer: Answer::Forecast(self.forecast_all(&jobs)), ..Default::default() };
            return Ok(());
        }
        for job in jobs {
            if immediate {
                return self.start_at_once(job);
            }
            self.record(Event::Submitted(job.into()));
        }
        Ok(())
    }

    fn make_job(
        &mut self,
        caller: &Caller,
        mut request: JobRequest,
        recalled: &[Outcome],
        warnings: &mut Vec<String>,
        arrivals: &mut Arrivals,
    ) -> Result<Job, Refusal> {
        let array = request.array.take();
        let is_held = request.hold || request.options.priority == Some(0);
        let (mut spec, said) = self.admit(caller, request)?;
        warnings.extend(said);
        self.bind_dependency(&mut spec, recalled)?;
        let id = self.new_id();
        let mut job = Job {
            id,
            uid: caller.uid,
            gid: caller.gid,
            array: array.map(|array| array_part(id, array)).transpose()?,
            submitted: self.now,
            hold: if is_held { Hold::User } else { Hold::None },
            spec: spec.into(),
            ..Job::default()
        };
        self.set_priority(&mut job)?;
        warnings.extend(access::check_limits(self.state, self.now, &job, None, arrivals)?);
        Ok(job)
    }

    /// A record for each component of a heterogeneous job.
    fn make_components(
        &mut self,
        caller: &Caller,
        mut first: JobRequest,
        recalled: &[Outcome],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Job>, Refusal> {
        let others = std::mem::take(&mut first.others);
        let whole = Component { leader: self.next_job, offset: 0, count: others.len() as u32 + 1 };
        let mut arrivals = Arrivals::default();
        let mut jobs = Vec::new();
        for (offset, request) in [first].into_iter().chain(others).enumerate() {
            let made = self.make_job(caller, request, recalled, warnings, &mut arrivals);
            let mut job = made.map_err(|refusal| components::of_component(offset, refusal))?;
            job.spec.component = Some(Component { offset: offset as u32, ..whole });
            jobs.push(job);
        }
        // What keeps one component from running twice must keep them all.
        let may_requeue = jobs.iter().all(|job| job.spec.requeue);
        for job in &mut jobs {
            job.spec.requeue = may_requeue;
        }
        warnings.extend(components::check_together(self.state, self.now, &Vec::from_iter(&jobs))?);
        Ok(jobs)
    }

    /// Completes the request and checks it, and enrols a user who is new. Gives the warnings too.
    fn admit(&mut self, caller: &Caller, request: JobRequest) -> Result<(JobSpec, Vec<String>), Refusal> {
        let state = self.state;
        let mut spec = admission::with_defaults(state, request)?;
        if spec.options.wckey.is_none() {
            let user = state.associations().users.get(&Person::of(caller.uid));
            spec.options.wckey = user.and_then(|user| user.default_wckey.clone());
        }
        admission::normalise(&mut spec.resources)?;
        let enrolment = access::associate(state, caller, caller.uid, &mut spec)?;
        let mut warnings = access::admit(state, caller, caller.uid, &mut spec)?;
        admission::fill_request(state, caller.uid, &mut spec);
        warnings.extend(admission::check(state, &mut spec, self.now)?);
        // An earlier component may have enrolled the user.
        let is_enrolled = self.decision.facts.iter().any(|fact| matches!(fact.event, Event::Associations(_)));
        if let Some(edit) = enrolment.filter(|_| !is_enrolled) {
            self.record(Event::Associations(edit));
        }
        Ok((spec, warnings))
    }

    fn set_priority(&self, job: &mut Job) -> Result<(), Refusal> {
        let state = self.state;
        if !state.is_operator(job.uid) {
            if admission::is_raised(state, job, None) {
                return Err(RefusalKind::AccessDenied.because("only an administrator may raise a job's priority"));
            }
            admission::lower_by_nice(state, job);
        }
        job.priority = state.priorities().priority(job);
        Ok(())
    }

    fn start_at_once(&mut self, job: Job) -> Result<(), Refusal> {
        let is_eligible = opens_at(&job).is_some_and(|time| time <= self.now);
        let placement = Cycle::place_at_once(self.state, self.now, &job).filter(|_| is_eligible);
        let placement = placement.ok_or_else(|| self.why_not_at_once(&job))?;
        self.record(Event::Submitted(job.clone().into()));
        self.record(Event::Job(JobFact { id: job.id, change: JobChange::Eligible(self.now) }));
        self.start(Start { job: &job, placement, is_backfilled: false });
        Ok(())
    }

    fn why_not_at_once(&self, job: &Job) -> Refusal {
        match limit_in_the_way(self.state, self.now, job) {
            Some(breach) => RefusalKind::Policy.because(format!("{}: {breach}", breach.code())),
            None if Search::new(self.state, &job.spec).is_possible_at(self.now) => RefusalKind::NodesBusy.into(),
            None => RefusalKind::NodesAway.into(),
        }
    }

    /// Of a job, or of all components of a heterogeneous one together.
    fn forecast_all(&self, jobs: &[Job]) -> Forecast {
        let mut whole = self.forecast(&jobs[0]);
        if jobs.len() == 1 {
            return whole;
        }
        let each: Vec<Forecast> = jobs.iter().map(|job| self.forecast(job)).collect();
        let free = Free::now(self.state, self.now);
        let promises = promise_together(&free, &Vec::from_iter(jobs), &Planned::default()).unwrap_or_default();
        let starts = each.iter().map(|forecast| forecast.start).chain([promises.first().map(|promise| promise.at)]);
        let starts: Option<Vec<Time>> = starts.collect();
        whole.start = starts.and_then(|starts| starts.into_iter().max()).filter(|start| *start != Time::NEVER);
        whole.cpus = each.iter().map(|forecast| forecast.cpus).fold(0, u32::saturating_add);
        whole.nodes =
            promises.iter().flat_map(|each| each.placement.allocation.node_names()).map(String::from).collect();
        whole.rate = each.iter().try_fold(Money::default(), |sum, forecast| Some(sum.plus(forecast.rate?)));
        whole.time_limit = each.iter().map(|forecast| forecast.time_limit).max().unwrap_or(whole.time_limit);
        whole
    }

    /// Leaves the jobs that wait ahead of it aside, so the true start may be later.
    fn forecast(&self, job: &Job) -> Forecast {
        let search = Search::new(self.state, &job.spec);
        let (start, placement) = match earliest_start(self.state, self.now, job) {
            Some(promise) => (Some(promise.at.max(job.begin().unwrap_or_default())), Some(promise.placement)),
            None => (None, search.partitions().find_map(|partition| search.on_empty(partition))),
        };
        let (partition, allocation) =
            placement.map_or((job.partition(), Allocation::default()), |found| (found.partition, found.allocation));
        Forecast {
            job: job.id,
            start: start.filter(|start| *start != Time::NEVER),
            cpus: allocation.cpu_count(),
            rate: self.state.rate(&allocation.nodes).map(|rate| rate.max(self.dearest(&search).unwrap_or_default())),
            time_limit: job.time_limit(),
            currency: self.state.currency().to_owned(),
            nodes: allocation.node_names().map(String::from).collect(),
            partition,
            messages: Vec::new(),
        }
    }

    /// What an hour of it would cost on the dearest nodes that it may get: by the node, or by the CPU.
    fn dearest(&self, search: &Search<'_>) -> Option<Money> {
        let state = self.state;
        let mut hosts: Vec<(&Host, Money)> =
            state.hosts.all().filter_map(|host| Some((host, state.price(&host.node.spec)?))).collect();
        let keys: [fn(&Host, Money) -> Money; 2] =
            [|_, price| price, |host, price| price.part(1, host.node.spec.inventory.cpus.into())];
        let rates = keys.into_iter().filter_map(|key| {
            hosts.sort_by_key(|(host, price)| std::cmp::Reverse(key(host, *price)));
            let supply = Supply {
                hosts: &|_| Box::new(hosts.iter().map(|(host, _)| *host)),
                inventory: &|host| state.price(&host.node.spec).map(|_| &host.empty),
                licenses: &|_| u64::MAX,
                neighbours: &|_| Vec::new(),
            };
            let placed = |partition| search.place_in(partition, supply, None).ok();
            search.partitions().filter_map(|partition| state.rate(&placed(partition)?.allocation.nodes)).max()
        });
        rates.max()
    }

    /// Checks that what a dependency names exists, and brings outcomes that it needs back into memory.
    pub(super) fn bind_dependency(&mut self, spec: &mut JobSpec, recalled: &[Outcome]) -> Result<(), Refusal> {
        spec.options.dependency.take_if(|dependency| dependency.terms.is_empty());
        let Some(dependency) = &mut spec.options.dependency else { return Ok(()) };
        check_length(dependency)?;
        let state = self.state;
        let stored: std::collections::BTreeMap<_, _> = recalled.iter().map(|outcome| (outcome.id, outcome)).collect();
        let mut needed = std::collections::BTreeMap::new();
        for term in &mut dependency.terms {
            term.met = None;
            term.failed_by = None;
            if term.job.is_none() != (term.condition == model::Condition::Singleton) {
                return Err(RefusalKind::Dependency.because(format!("`{term}` is malformed")));
            }
            let Some(id) = term.job else { continue };
            let in_memory = state.arrays.get(&id).map(|array| &array.outcome).or_else(|| state.outcomes.get(&id));
            let outcome = if state.knows(id) {
                in_memory
            } else {
                let outcome = stored
                    .get(&id)
                    .ok_or_else(|| RefusalKind::Dependency.because(format!("there has never been a job {id}")))?;
                Some(*needed.entry(id).or_insert(*outcome))
            };
            let tasks = outcome.and_then(|outcome| outcome.array.as_ref()).map(|array| &array.tasks);
            if let Some(task) = term.task.filter(|task| !tasks.is_some_and(|tasks| tasks.contains(*task))) {
                return Err(RefusalKind::Dependency.because(format!("job {id} has no task {task}")));
            }
            term.whole_array = tasks.is_some() && term.task.is_none();
        }
        let mut seen = std::collections::BTreeSet::new();
        dependency.terms.retain(|term| seen.insert((term.condition, term.job, term.task, term.delay_minutes)));
        for outcome in needed.into_values() {
            self.record(Event::Recalled(outcome.clone()));
        }
        Ok(())
    }
}

fn check_length(dependency: &model::Dependency) -> Result<(), Refusal> {
    if dependency.terms.len() > limits::DEPENDENCY_TERMS {
        let most = limits::DEPENDENCY_TERMS;
        return Err(RefusalKind::Limit.because(format!("the limit is {most} jobs in a dependency")));
    }
    if dependency.pairs_tasks() && dependency.terms.len() > limits::PAIRED_DEPENDENCY_TERMS {
        let most = limits::PAIRED_DEPENDENCY_TERMS;
        return Err(RefusalKind::Limit.because(format!("the limit is {most} jobs in a dependency with aftercorr")));
    }
    Ok(())
}

fn check_kind(request: &JobRequest, payload_ids: Option<&PayloadIds>) -> Result<(), Refusal> {
    let is_batch = request.options.kind == JobKind::Batch;
    let has_script = payload_ids.is_some_and(|ids| ids.script.is_some());
    if is_batch != has_script || (request.array.is_some() && !is_batch) {
        return Err(RefusalKind::NotBatch.because("a script, and an array, go with a batch job and no other"));
    }
    Ok(())
}

fn array_part(id: model::JobId, ArraySpec { tasks, throttle }: ArraySpec) -> Result<ArrayPart, Refusal> {
    let (Some(min), Some(max)) = (tasks.first(), tasks.last()) else {
        return Err(RefusalKind::InvalidArray.because("it has no task"));
    };
    if tasks.len() > limits::ARRAY_TASKS || max > limits::ARRAY_INDEX {
        let most = limits::ARRAY_TASKS;
        let highest = limits::ARRAY_INDEX;
        return Err(RefusalKind::InvalidArray.because(format!("the limit is {most} tasks, and {highest} for an index")));
    }
    let step = tasks.step().unwrap_or(1);
    let count = tasks.count();
    let throttle = throttle.filter(|most| *most > 0);
    Ok(ArrayPart { id, tasks, single: false, throttle, min, max, step, count })
}
