//! How facts change the state. Nothing is decided or refused here: a fact has already happened.
//!
//! A job is taken out of every index before it changes and entered again afterwards, so no index can be left stale.

use std::cmp::Reverse;

use model::{
    ArrayProgress, Event, Fact, Hold, Job, JobChange, JobFact, JobId, JobIdentity, MailChange, Node, NodeChange,
    NodeFact, NodeSpec, Outcome, Policy, PowerState, Split, Time,
};

use super::components::retired_since;
use super::records::Records;
use super::review::Milestones;
use super::{Array, State, dependency, held, opens_at, outcome, preemption_of, switch_wait_ends, too_late_at};
use crate::index::{shifted, toggle};
use crate::nodes::Host;
use crate::priority::{self, Priorities};

pub fn apply(state: &mut State, fact: &Fact) {
    state.jobs.tidy();
    match &fact.event {
        Event::Configured(policy) => state.configure(Policy::clone(policy)),
        Event::Submitted(job) => state.admit(job.clone()),
        Event::Split(split) => state.split(split),
        Event::Job(JobFact { id, change }) => state.change(*id, change, fact.at),
        Event::Node(change) => state.change_node(change, fact.at),
        Event::Recalled(outcome) => {
            state.outcomes.insert(outcome.id, outcome.clone());
        }
        Event::Forgotten(id) => state.forget(*id),
        Event::Crontab(change) => state.change_crontab(change),
        Event::Member(change) => state.members.apply(change, fact.at),
        Event::Associations(edit) => {
            state.accounting.edit(edit);
            state.enforce();
        }
        Event::Decayed(decay) => {
            let jobs = state.active.iter().filter_map(|id| state.jobs.get(*id));
            state.accounting.decay_usage(&state.policy, *decay, fact.at, jobs);
            if state.priorities().is_weighted() {
                state.regrade();
            }
        }
        Event::Partition(change) => {
            state.partitions.insert(change.name.clone(), change.partition.clone());
            state.partitions.retain(|name, changed| changed.as_ref() != state.settings.partition(name));
            state.enforce();
        }
        Event::Reservation(change) => {
            state.reservations.remove(&change.name);
            if let Some(record) = &change.reservation {
                state.reservations.insert(change.name.clone(), record.clone().into());
            }
        }
        Event::Settings(settings) => state.cluster_settings.clone_from(settings),
        Event::Audited(_) => {}
        Event::Priced(rates) => state.rates = rates.clone(),
        Event::Receipt(receipt) => state.keep_receipt(receipt.clone()),
        Event::Epilog(model::EpilogChange::Owed(owed)) => state.epilogs.push_back(owed.clone()),
        Event::Epilog(model::EpilogChange::Ran(id)) => {
            if let Some(at) = state.epilogs.iter().position(|owed| owed.id == *id) {
                state.epilogs.remove(at);
            }
        }
        Event::Mail(mail) => match &mail {
            MailChange::Posted(posted) => {
                state.mail.waiting.push(posted.clone());
                state.mail.last_posted = fact.at;
            }
            MailChange::Sent(id) => state.mail.waiting.retain(|mail| mail.id != *id),
        },
    }
}

fn recount(host: &mut Host, jobs: &Records) {
    host.recount(|id, node| {
        let job = jobs.get(id)?;
        Some(held(job, job.node_history().last_on(node)?))
    });
}

/// When the clock next changes the job.
fn timer(job: &Job) -> Option<Time> {
    if job.is_running() {
        let grace_over = preemption_of(job).map(|preemption| preemption.deadline);
        return grace_over.into_iter().chain(job.node_history().wait_ends()).min();
    }
    if !job.is_pending() {
        return None;
    }
    let opens = opens_at(job).filter(|_| job.eligible.is_none());
    opens.into_iter().chain(too_late_at(job)).chain(switch_wait_ends(job)).min()
}

impl Array {
    fn index(&mut self, job: &Job, is_ready: bool, present: bool) {
        let id = job.id;
        let count = |counter: &mut u32| *counter = if present { *counter + 1 } else { *counter - 1 };
        toggle(&mut self.members, id, present);
        if is_ready {
            let first = job.array.as_ref().and_then(|part| part.tasks.first());
            toggle(&mut self.ready, (Reverse(priority::requested_priority(&job.spec)), first, id), present);
        }
        if !job.holding().is_empty() {
            count(&mut self.active);
        }
        if !job.is_over() {
            count(&mut self.unfinished);
        }
        match job.task() {
            Some(task) if present => {
                self.singles.insert(task, id);
            }
            Some(task) => {
                self.singles.remove(&task);
            }
            None => toggle(&mut self.groups, id, present),
        }
    }
}

impl State {
    fn admit(&mut self, job: Box<Job>) {
        if let Some(part) = &job.array {
            let array = Some(ArrayProgress { tasks: part.tasks.clone(), ..ArrayProgress::default() });
            let outcome = Outcome { id: job.id, uid: job.uid, token: job.token, array, ..Outcome::default() };
            self.arrays.insert(job.id, Array { outcome, ..Array::default() });
        }
        let id = job.id;
        self.enter(job);
        self.review(id);
    }

    /// Puts a record into the state and its indexes.
    pub(super) fn enter(&mut self, job: Box<Job>) {
        let family = job.family();
        self.represent(family, false);
        self.put_in(job);
        self.represent(family, true);
    }

    /// As [`State::enter`], while the job's array is out of the queue.
    fn put_in(&mut self, job: Box<Job>) {
        self.next_job = self.next_job.max(job.id.next());
        if let Some(token) = job.token {
            self.tokens.insert((job.uid, token), job.id);
        }
        self.index(&job, true);
        let component = job.component();
        self.jobs.insert(job);
        if let Some(component) = component {
            self.review_components(component.leader);
        }
    }

    /// Takes a record out of the state, and its array out of the queue. The caller must put the array back.
    fn leave(&mut self, id: JobId) -> Option<Box<Job>> {
        let family = self.job(id)?.family();
        self.represent(family, false);
        let job = self.jobs.remove(id)?;
        self.index(&job, false);
        Some(job)
    }

    /// An array stands in the queue by its first ready record.
    fn represent(&mut self, family: JobId, present: bool) {
        let first = self.arrays.get(&family).and_then(|array| self.jobs.get(array.ready.first()?.2));
        if let Some(job) = first.filter(|job| !self.is_throttled(job)) {
            let priorities = Priorities { policy: &self.policy, accounting: &self.accounting, hosts: &self.hosts };
            self.queue.toggle(job, present, &priorities);
        }
    }

    /// Enters the job in every index, or takes it out.
    fn index(&mut self, job: &Job, present: bool) {
        let id = job.id;
        self.index_in_queue(job, present);
        self.crontabs.index(job, present);
        self.counters.count(job, present, &self.accounting, &self.policy);
        if let Some(time) = timer(job) {
            toggle(&mut self.timers, (time, id), present);
        }
        if !job.is_over() {
            self.names.index(job, present);
            self.count_neighbourliness(job, 1, present);
        } else if let Some(since) = retired_since(job).filter(|_| job.component().is_none()) {
            toggle(&mut self.retired, (since, id), present);
        }
        if let Some(component) = job.component() {
            toggle(&mut self.component_ids, (component.leader, id), present);
        }
        if job.is_recovering() {
            toggle(&mut self.recovering, id, present);
        }
        if job.is_stalled() {
            toggle(&mut self.stalled, (job.uid, id), present);
        }
        if !job.holding().is_empty() {
            toggle(&mut self.active, id, present);
            self.count_licenses(job, present);
        }
        self.dependents.index(job, present);
        self.decidable.remove(&id);
    }

    fn index_in_queue(&mut self, job: &Job, present: bool) {
        let is_ready = job.is_pending() && job.hold == Hold::None && job.eligible.is_some();
        if let Some(array) = self.arrays.get_mut(&job.family()) {
            array.index(job, is_ready, present);
        } else if is_ready {
            let priorities = Priorities { policy: &self.policy, accounting: &self.accounting, hosts: &self.hosts };
            self.queue.toggle(job, present, &priorities);
        }
    }

    /// Of so many jobs like this one.
    pub(super) fn count_neighbourliness(&mut self, job: &Job, jobs: u64, present: bool) {
        let selection = &job.spec.resources.selection;
        if selection.minds_neighbours() {
            self.minding_neighbours = shifted(self.minding_neighbours, jobs, present);
        }
        if selection.exclusive_topo {
            self.minding_segments = shifted(self.minding_segments, jobs, present);
        }
    }

    fn count_licenses(&mut self, job: &Job, present: bool) {
        for license in &job.spec.resources.licenses {
            let used = shifted(self.licenses_used(&license.name), license.count.into(), present);
            if used == 0 {
                self.licenses_used.remove(&license.name);
            } else {
                self.licenses_used.insert(license.name.clone(), used);
            }
        }
    }

    fn split(&mut self, split: &Split) {
        let Some(mut job) = self.leave(split.from) else { return };
        let family = job.family();
        let part = job.split(split);
        self.put_in(job);
        if let Some(part) = part {
            self.put_in(part.into());
        }
        self.represent(family, true);
        self.review(split.from);
        self.review(split.id);
    }

    fn change(&mut self, id: JobId, change: &JobChange, at: Time) {
        if let JobChange::StepStarted(_)
        | JobChange::StepLimited(_)
        | JobChange::StepReported(_)
        | JobChange::StepStopped(_)
        | JobChange::StepEnded(_) = change
        {
            // No index looks at steps.
            if let Some(job) = self.jobs.get_mut(id) {
                job.apply(change, at);
            }
            return;
        }
        let array_before = self.job(id).and_then(|job| self.array_milestones(job.family()));
        let Some(mut job) = self.leave(id) else { return };
        let before = Milestones::of(&job);
        let targets = Vec::from_iter(dependency::targets(&job));
        let was_running = job.is_running();
        self.move_allocation(&job, change, at);
        self.charge_usage(&job, change, at);
        // The next usage decay counts the new nodes from the one before, so until now it must be the old ones instead.
        let is_resized = matches!(change, JobChange::NodesLeft(_) | JobChange::NodeJoined(_)) && !job.is_suspended();
        if is_resized {
            self.accounting.charge(&self.policy, &job, self.accounting.uncounted_ms(&job, at));
        }
        job.apply(change, at);
        if is_resized {
            self.accounting.charge(&self.policy, &job, self.accounting.uncounted_ms(&job, at).saturating_neg());
        }
        if was_running && !job.is_running() {
            self.note_run(job.uid, job.elapsed(at));
        }

        let after = Milestones::of(&job);
        let family = job.family();
        let to_recount = match change {
            JobChange::Suspended(_) | JobChange::OutputsMoved(_) => job.holding().to_vec(),
            _ => Vec::new(),
        };
        if before != after {
            self.note_progress(&job);
        }
        self.put_in(job);
        self.represent(family, true);
        for node in &to_recount {
            self.hosts.change(node, |host| recount(host, &self.jobs));
        }
        self.review(id);
        if before != after {
            self.review_dependents(id, array_before, [before.name, after.name]);
        }
        self.drop_outcomes(targets);
    }

    /// Takes a job's allocation when it starts, and gives each node back when it is clear.
    fn move_allocation(&mut self, job: &Job, change: &JobChange, at: Time) {
        match change {
            JobChange::Started(run) => {
                for on_node in &run.allocation.nodes {
                    self.occupy(job.id, on_node, Some(at));
                }
            }
            JobChange::NodeJoined(joined) => self.occupy(job.id, &joined.on_node, Some(at)),
            JobChange::Cleared(node) if job.holding().contains(node) => self.hosts.change(node, |host| {
                if let Some(on_node) = job.node_history().last_on(node) {
                    host.give_back(&held(job, on_node));
                }
                host.jobs.remove(&job.id);
                host.node.last_busy = at;
                if host.is_crowded() {
                    recount(host, &self.jobs);
                }
            }),
            _ => {}
        }
    }

    /// A usage decay counts a running job from the one before, so what that would miss or count wrongly is put right
    /// here.
    fn charge_usage(&mut self, job: &Job, change: &JobChange, at: Time) {
        let milliseconds = match change {
            _ if !job.is_running() => return,
            JobChange::Ended(ending) if !job.is_suspended() => self.accounting.uncounted_ms(job, ending.at),
            JobChange::Suspended(true) if !job.is_suspended() => self.accounting.uncounted_ms(job, at),
            JobChange::Suspended(false) if job.is_suspended() => self.accounting.uncounted_ms(job, at).saturating_neg(),
            _ => return,
        };
        self.accounting.charge(&self.policy, job, milliseconds);
    }

    fn drop_outcomes(&mut self, targets: impl IntoIterator<Item = JobId>) {
        for target in targets {
            if !self.dependents.is_awaited(target) {
                self.outcomes.remove(&target);
            }
        }
    }

    pub(super) fn occupy(&mut self, id: JobId, on_node: &model::NodeAllocation, at: Option<Time>) {
        self.hosts.change(&on_node.node, |host| {
            host.take(on_node);
            host.jobs.insert(id);
            host.node.last_busy = at.unwrap_or(host.node.last_busy);
        });
    }

    /// Keeps an array's account of its tasks, which outlives their records.
    fn note_progress(&mut self, job: &Job) {
        let (Some(part), Some(array)) = (&job.array, self.arrays.get_mut(&job.family())) else { return };
        let whole = &mut array.outcome;
        let progress = whole.array.get_or_insert_default();
        if job.is_pending() {
            for set in [&mut progress.started, &mut progress.succeeded, &mut progress.failed] {
                set.subtract(&part.tasks);
            }
            if progress.failed.is_empty() {
                whole.failed_by = None;
                progress.worst = model::Exit::default();
            }
            return;
        }
        let own = outcome(job);
        progress.started.add(&part.tasks);
        whole.started = whole.started.max(own.started);
        if job.is_over() {
            if own.failed_by.is_some() {
                progress.failed.add(&part.tasks);
            } else {
                progress.succeeded.add(&part.tasks);
            }
            progress.worst = progress.worst.worse(job.ending().map(|ending| ending.exit).unwrap_or_default());
            whole.ended = whole.ended.max(own.ended);
            whole.failed_by = whole.failed_by.or(own.failed_by);
        }
    }

    fn forget(&mut self, id: JobId) {
        for outcome in self.outcomes_of(id) {
            if let Some(token) = outcome.token {
                self.tokens.remove(&(outcome.uid, token));
            }
            if self.dependents.is_awaited(outcome.id) {
                self.outcomes.insert(outcome.id, outcome);
            }
        }
        let Some(job) = self.leave(id) else { return };
        self.represent(job.family(), true);
        self.drop_outcomes(dependency::targets(&job));
        if let Some(component) = job.component() {
            self.review_components(component.leader);
        }
        if self.arrays.get(&job.family()).is_some_and(|array| array.members.is_empty()) {
            self.arrays.remove(&job.family());
        }
    }

    fn change_node(&mut self, NodeFact { name, change }: &NodeFact, at: Time) {
        let priority = &self.policy.priority;
        let size = (priority.weights.size > 0 || priority.tres_weights.is_some()).then(|| self.hosts.total().clone());
        match (change, self.hosts.get(name)) {
            (NodeChange::Registered(spec), None) => self.hosts.add(Node {
                name: name.clone(),
                spec: NodeSpec::clone(spec),
                last_busy: at,
                ..Node::default()
            }),
            (NodeChange::Deleted, _) => self.hosts.remove(name),
            _ => self.hosts.change(name, |host| {
                let node = &mut host.node;
                let restarts_idling = match change {
                    NodeChange::Registered(spec) => spec.incarnation != node.spec.incarnation,
                    NodeChange::Probed(new) => node.probes.vetoes_sleep.is_some() && new.vetoes_sleep.is_none(),
                    NodeChange::Powered(new) => node.power.state != PowerState::Awake && new.state == PowerState::Awake,
                    _ => false,
                };
                if restarts_idling {
                    node.last_busy = at;
                }
                match change {
                    NodeChange::Registered(spec) => {
                        if super::has_rebooted(node, spec) {
                            node.reboots = [at].into_iter().chain(node.reboots.first().copied()).collect();
                        }
                        node.lost = None;
                        host.describe(NodeSpec::clone(spec));
                        recount(host, &self.jobs);
                    }
                    NodeChange::Lost(since) => node.lost = Some(*since),
                    NodeChange::Marked(change) => node.mark = change.mark.clone(),
                    NodeChange::Faulted(change) => node.fault = change.mark.clone(),
                    NodeChange::Overridden(overrides) => node.overrides = overrides.clone(),
                    NodeChange::Probed(probes) => node.probes = probes.clone(),
                    NodeChange::Powered(power) => node.power = power.clone(),
                    NodeChange::Rebooting(reboot) => node.reboot = Some(model::Reboot::clone(reboot)),
                    NodeChange::RebootEnded => node.reboot = None,
                    NodeChange::Deleted => {}
                }
            }),
        }
        if size.is_some_and(|size| size != *self.hosts.total()) {
            self.regrade();
        }
    }
}
