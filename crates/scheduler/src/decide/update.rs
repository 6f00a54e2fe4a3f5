//! `scontrol update JobId=`. The changed job must pass the same checks as a new one.

use std::collections::BTreeSet;

use model::grammar::gres;
use model::{
    AdminLevel, Caller, Event, GresRequest, GresScope, Hold, Job, JobChange, JobId, JobIdentity, JobSpec, JobUpdate,
    Outcome, Refusal, RefusalKind, Resources, Text, TimeLimit, Token,
};

use super::accrual::is_accrual_limited;
use super::transition::Transition;
use super::{access, admission, selection};
use crate::limits::Arrivals;
use crate::state::{State, dependency};

impl Transition<'_, '_> {
    pub(super) fn update(
        &mut self,
        caller: &Caller,
        token: Token,
        update: &JobUpdate,
        recalled: &[Outcome],
        arrivals: &mut Arrivals,
    ) -> Result<(), Refusal> {
        if self.job.is_running() && (update.min_nodes.is_some() || update.kept_nodes.is_some()) {
            self.shrink(caller.uid, update)?;
            let rest = JobUpdate { min_nodes: None, max_nodes: None, kept_nodes: None, ..update.clone() };
            return self.update(caller, token, &rest, recalled, arrivals);
        }
        let state = self.draft.state;
        let job = &self.job;
        // The accounts keep a finished job as it ran.
        let remarks = JobUpdate {
            comment: update.comment.clone(),
            admin_comment: update.admin_comment.clone(),
            ..JobUpdate::default()
        };
        if job.is_over() && *update != remarks {
            return Err(RefusalKind::Finished.into());
        }
        if update.kept_nodes.is_some() {
            return Err(
                RefusalKind::NotRunning.because("NodeList shrinks a running job; ReqNodeList is for one that waits")
            );
        }
        let is_relative = update.time_limit_change_seconds.is_some();
        if is_relative && job.order_token == Some(token) {
            return Ok(());
        }
        let mut spec = job.spec.to_spec();
        describe(&mut spec, update);
        let described = spec.clone();
        prepare(&mut spec, update)?;
        if spec != described && !job.is_pending() {
            return Err(RefusalKind::NotPending.into());
        }
        spec.resources.time_limit = Some(time_limit(job, update)?);
        admission::choose_partition(state, &mut spec.resources);
        let changes_access = !has_same_access(&spec, &job.spec);
        let enrolment = if changes_access { admit_again(state, caller, job, update, &mut spec)? } else { None };
        check_rights(state, caller, job, &spec, update)?;
        selection::follow_time_limit(job, update, &mut spec.resources);
        if update.throttle.is_some() && job.array.is_none() {
            return Err(RefusalKind::InvalidArray.because("the job is not an array"));
        }
        // What is not touched is not judged again: the cluster may have shrunk since.
        if job.is_pending()
            && (spec.resources != job.spec.resources || spec.options.deadline != job.spec.options.deadline)
        {
            check_request(state, &mut spec, self.draft.now)?;
        }
        let mut changed = Job { spec: spec.clone().into(), ..job.clone() };
        // What an administrator has set outright stays so.
        if !state.is_operator(caller.uid) && job.spec.options.priority.unwrap_or(0) == 0 {
            admission::lower_by_nice(state, &mut changed);
            spec.options.nice = changed.spec.options.nice;
            spec.options.priority = changed.spec.options.priority;
        }
        if job.is_pending() && (spec.resources != job.spec.resources || !has_same_access(&spec, &job.spec)) {
            access::check_limits(state, self.draft.now, &changed, Some(job), arrivals)?;
        }
        let is_reweighed = job.is_pending() || update.priority.is_some() || update.nice.is_some();
        let priority = if is_reweighed { state.priorities().priority(&changed) } else { job.priority };
        admission::check_description(&spec)?;
        if update.dependency.is_some() {
            check_no_cycle(state, job, &spec)?;
            self.draft.bind_dependency(&mut spec, recalled)?;
        }
        if let Some(edit) = enrolment {
            self.draft.record(Event::Associations(edit));
        }
        let asks_anew = changes_access || spec.resources != job.spec.resources;
        if asks_anew || update.begin.is_some() || update.dependency.is_some() || update.priority == Some(0) {
            self.forfeit_head_start(caller.uid);
        }
        self.amend(|amendment| {
            amendment.priority = priority;
            amendment.spec = Some(spec.into());
            if is_relative {
                amendment.order_token = Some(token);
            }
            set_text(&mut amendment.admin_comment, &update.admin_comment);
            if let Some(throttle) = update.throttle {
                amendment.throttle = (throttle > 0).then_some(throttle);
            }
        });
        if changes_access
            && self.job.is_pending()
            && self.job.eligible.is_some()
            && is_accrual_limited(state, &self.job)
        {
            self.record(JobChange::Accrues(model::Time::NEVER));
        }
        self.follow_update(caller, update);
        Ok(())
    }

    /// What an update does beyond changing the description.
    fn follow_update(&mut self, caller: &Caller, update: &JobUpdate) {
        if update.begin.is_some() && self.job.deferred > Some(self.draft.now) {
            self.record(JobChange::Deferred(self.draft.now));
        }
        // The same dependency, given anew, is judged anew.
        if update.dependency.is_some()
            && self.job.paired_dependency.is_some()
            && let Some(dependency) = &self.job.spec.options.dependency
        {
            self.record(JobChange::Settled(dependency.clone()));
        }
        match update.priority {
            Some(0) => self.hold(self.hold_by(caller.uid).stronger(self.job.hold)),
            Some(_) if self.draft.state.is_operator(caller.uid) => self.hold(Hold::None),
            _ => {}
        }
    }
}

/// Whether both have one account, QOS, reservation and list of partitions.
fn has_same_access(one: &JobSpec, other: &JobSpec) -> bool {
    one.account == other.account
        && one.qos == other.qos
        && one.resources.partitions == other.resources.partitions
        && one.resources.reservation == other.resources.reservation
}

/// Returns the enrolment that the changed job needs.
fn admit_again(
    state: &State,
    caller: &Caller,
    job: &Job,
    update: &JobUpdate,
    spec: &mut JobSpec,
) -> Result<Option<model::AssociationEdit>, Refusal> {
    let enrolment = match access::associate(state, caller, job.uid, spec) {
        // A QOS that the new account lacks gives way to that account's own.
        Err(refusal) if update.qos.is_none() && refusal.kind == RefusalKind::InvalidQos => {
            spec.qos.clear();
            access::associate(state, caller, job.uid, spec)?
        }
        associated => associated?,
    };
    access::admit(state, caller, job.uid, spec)?;
    admission::fill_request(state, job.uid, spec);
    Ok(enrolment)
}

fn check_request(state: &State, spec: &mut JobSpec, now: model::Time) -> Result<(), Refusal> {
    admission::normalise(&mut spec.resources)?;
    let mut partitions = spec.resources.partitions.iter().filter_map(|name| state.policy.partition(name));
    spec.resources.exclusive |= partitions.any(|partition| partition.exclusive);
    admission::check(state, spec, now)?;
    Ok(())
}

fn set<T: Clone>(field: &mut T, value: &Option<T>) {
    if let Some(value) = value {
        field.clone_from(value);
    }
}

fn set_some<T: Clone>(field: &mut Option<T>, value: &Option<T>) {
    *field = value.clone().or(field.take());
}

fn set_text(field: &mut Option<Text>, value: &Option<Text>) {
    set_some(field, value);
    field.take_if(|text| text.is_empty());
}

fn words(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The fields that may change while a job runs.
fn describe(spec: &mut JobSpec, update: &JobUpdate) {
    set(&mut spec.options.name, &update.name);
    set(&mut spec.options.nice, &update.nice);
    set(&mut spec.options.mail_types, &update.mail_types.as_deref().map(words));
    set_some(&mut spec.options.priority, &update.priority.filter(|priority| *priority > 0));
    set(&mut spec.requeue, &update.requeue);
    set_text(&mut spec.options.comment, &update.comment);
    set_text(&mut spec.options.wckey, &update.wckey);
    set_text(&mut spec.options.mail_user, &update.mail_user);
}

/// The fields that may change only before it starts.
fn prepare(spec: &mut JobSpec, update: &JobUpdate) -> Result<(), Refusal> {
    set_some(&mut spec.options.begin, &update.begin);
    set_some(&mut spec.options.deadline, &update.deadline);
    set_some(&mut spec.options.dependency, &update.dependency);
    set(&mut spec.account, &update.account);
    set(&mut spec.qos, &update.qos);
    set(&mut spec.options.work_dir, &update.work_dir);
    set_text(&mut spec.options.stdin, &update.stdin);
    set_text(&mut spec.options.stdout, &update.stdout);
    set_text(&mut spec.options.stderr, &update.stderr);
    resize(&mut spec.resources, update)
}

fn resize(resources: &mut Resources, update: &JobUpdate) -> Result<(), Refusal> {
    set(&mut resources.partitions, &update.partitions.as_deref().map(words));
    if update.min_nodes.is_some() {
        resources.min_nodes = update.min_nodes;
        resources.max_nodes = update.max_nodes;
        // Each node needs a task.
        resources.tasks = resources.tasks.map(|tasks| tasks.max(update.min_nodes.unwrap_or_default()));
    }
    set_some(&mut resources.cpus_per_task, &update.cpus_per_task);
    resources.cpus_per_gpu.take_if(|_| update.cpus_per_task.is_some());
    let per_task = resources.cpus_per_task.unwrap_or(1).max(1);
    set_some(&mut resources.tasks, &update.tasks.or(update.cpus.map(|cpus| cpus.div_ceil(per_task))));
    set_some(&mut resources.tasks_per_node, &update.tasks_per_node);
    set_some(&mut resources.min_cpus_per_node, &update.min_cpus_per_node);
    if update.memory_per_node.is_some() || update.memory_per_cpu.is_some() {
        resources.memory_per_node = update.memory_per_node;
        resources.memory_per_cpu = update.memory_per_cpu;
        resources.memory_per_gpu = None;
    }
    set(&mut resources.required_nodes, &update.required_nodes.clone().map(|list| list.names));
    set(&mut resources.excluded_nodes, &update.excluded_nodes.clone().map(|list| list.names));
    set_some(&mut resources.constraint, &update.constraint);
    set_some(&mut resources.reservation, &update.reservation);
    resources.reservation.take_if(|name| name.is_empty());
    set(&mut resources.exclusive, &update.exclusive);
    selection::update(resources, update);
    if !update.hardware.is_empty() {
        reshape(&mut resources.hardware, &update.hardware);
    }
    if let Some(text) = &update.gres {
        let list = gres::list(text).map_err(|error| RefusalKind::InvalidGres.because(error))?;
        resources.gres = list.into_iter().map(|gres| GresRequest { gres, per: GresScope::Node }).collect();
        if !resources.gres.iter().any(|request| request.gres.name == gres::GPU) {
            resources.tasks_per_gpu = None;
            resources.cpus_per_gpu = None;
            resources.memory_per_gpu = None;
        }
    }
    if let Some(text) = &update.licenses {
        resources.licenses = gres::list(text).map_err(|error| RefusalKind::InvalidLicense.because(error))?;
    }
    Ok(())
}

fn reshape(hardware: &mut model::HardwareRequest, update: &model::HardwareRequest) {
    set_some(&mut hardware.sockets_per_node, &update.sockets_per_node);
    set_some(&mut hardware.cores_per_socket, &update.cores_per_socket);
    set_some(&mut hardware.threads_per_core, &update.threads_per_core);
    if update.specialised_cores.is_some() || update.specialised_threads.is_some() {
        hardware.specialised_cores = update.specialised_cores;
        hardware.specialised_threads = update.specialised_threads;
    }
    set_some(&mut hardware.disk, &update.disk);
    hardware.disk.take_if(|size| size.0 == 0);
    set_some(&mut hardware.switches, &update.switches);
    set_some(&mut hardware.switch_wait_seconds, &update.switch_wait_seconds);
    if hardware.switches.take_if(|count| *count == 0).is_some() {
        hardware.switch_wait_seconds = None;
    }
}

fn time_limit(job: &Job, update: &JobUpdate) -> Result<TimeLimit, Refusal> {
    let invalid = |why: &str| RefusalKind::InvalidTimeLimit.because(why);
    let seconds = match (update.time_limit_change_seconds, update.end) {
        (None, None) => return Ok(update.time_limit.unwrap_or(job.time_limit())),
        (Some(change), _) => job
            .time_limit()
            .seconds()
            .ok_or_else(|| invalid("the job has no limit to change"))?
            .checked_add_signed(change),
        (None, Some(end)) => Some(end.seconds_since(job.started().ok_or(RefusalKind::JobPending)?)),
    };
    seconds.filter(|seconds| *seconds > 0).map(TimeLimit::from_seconds).ok_or_else(|| invalid("it would leave no time"))
}

fn check_rights(state: &State, caller: &Caller, job: &Job, spec: &JobSpec, update: &JobUpdate) -> Result<(), Refusal> {
    let level = state.level(caller.uid);
    let paths = |spec: &JobSpec| {
        [
            Some(spec.options.work_dir.clone()),
            spec.options.stdin.clone(),
            spec.options.stdout.clone(),
            spec.options.stderr.clone(),
        ]
    };

    let deny = |what: &str| Err(RefusalKind::AccessDenied.because(format!("only an administrator may {what}")));
    // That would be to read and write files as its owner.
    if caller.uid != job.uid && level != AdminLevel::Administrator && paths(spec) != paths(&job.spec) {
        return deny("change the files of another user's job");
    }
    if level != AdminLevel::None {
        return Ok(());
    }
    // While it waits, its owner could as well submit it anew with the longer limit.
    if spec.resources.time_limit > Some(job.time_limit()) && !job.is_pending() {
        return deny("raise the time limit of a job that has started");
    }
    if admission::is_raised(state, &Job { spec: spec.clone().into(), ..job.clone() }, Some(job)) {
        return deny("raise a job's priority");
    }
    if update.admin_comment.is_some() {
        return deny("set AdminComment");
    }
    Ok(())
}

fn check_no_cycle(state: &State, job: &Job, spec: &JobSpec) -> Result<(), Refusal> {
    let terms = spec.options.dependency.iter().flat_map(|dependency| &dependency.terms);
    let mut next: Vec<(JobId, Option<u32>)> = terms.filter_map(|term| Some((term.job?, term.task))).collect();
    let mut seen = BTreeSet::new();
    while let Some((id, task)) = next.pop() {
        let selector = model::Selector { tasks: task.map(model::IndexSet::single), ..model::Selector::of(id) };
        if selector.selects(job) {
            return Err(RefusalKind::CircularDependency.because(format!("job {} would wait for itself", job.label())));
        }
        for other in state.select(&selector).into_iter().filter(|other| other.is_pending() && seen.insert(other.id)) {
            next.extend(dependency::targets(other).map(|target| (target, None)));
        }
    }
    Ok(())
}
