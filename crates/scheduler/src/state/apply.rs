//! How facts change the state. Nothing is decided or refused here: a fact has already happened.
//!
//! A job is taken out of every index before it changes and entered again afterwards, so no index can be left stale.

use std::cmp::Reverse;

use model::job_fact::Change;
use model::{
    ArrayProgress, Fact, Hold, Job, JobId, Node, NodeFact, Outcome, PowerState, Split, Time, fact::Event, mail_change,
    node_fact,
};

use super::records::Records;
use super::{Array, State, dependency, held, name_key, opens_at, outcome, preemption_of, too_late_at};
use crate::index::toggle;
use crate::layout::Inventory;
use crate::nodes::Host;
use crate::priority::{self, Priorities};

pub fn apply(state: &mut State, fact: &Fact) {
    state.tidy();
    match &fact.event {
        Some(Event::Configured(policy)) => state.configure(policy.clone()),
        Some(Event::Submitted(job)) => state.admit(job.clone()),
        Some(Event::Split(split)) => state.split(split),
        Some(Event::Job(change)) => {
            if let Some(what) = &change.change {
                state.change(change.id, what, fact.at);
            }
        }
        Some(Event::Node(change)) => state.change_node(change, fact.at),
        Some(Event::Recalled(outcome)) => _ = state.outcomes.insert(outcome.id, outcome.clone()),
        Some(Event::Forgotten(id)) => state.forget(*id),
        Some(Event::Member(change)) => state.members.apply(change, fact.at),
        Some(Event::Roster(edit)) => {
            state.accounting.edit(edit);
            state.enforce();
        }
        Some(Event::Reckoned(reckoning)) => {
            let jobs = state.active.iter().filter_map(|id| state.jobs.get(*id));
            state.accounting.reckon(&state.policy, *reckoning, fact.at, jobs);
            if state.priorities().is_weighted() {
                state.regrade();
            }
        }
        Some(Event::Partition(change)) => {
            state.partitions.insert(change.name.clone(), change.partition.clone());
            state.partitions.retain(|name, changed| changed.as_ref() != state.settings.partition(name));
            state.enforce();
        }
        Some(Event::Reservation(change)) => {
            state.reservations.remove(&change.name);
            state.reservations.extend(change.reservation.clone().map(|record| (change.name.clone(), record.into())));
        }
        Some(Event::Priced(rates)) => state.rates = rates.clone(),
        Some(Event::Receipt(receipt)) => state.keep_receipt(receipt.clone()),
        Some(Event::Mail(mail)) => match &mail.change {
            Some(mail_change::Change::Posted(posted)) => {
                state.mail.waiting.push(posted.clone());
                state.mail.last_posted = fact.at;
            }
            Some(mail_change::Change::Sent(id)) => state.mail.waiting.retain(|mail| mail.id != *id),
            None => {}
        },
        None => {}
    }
}

fn recount(host: &mut Host, jobs: &Records) {
    host.recount(|id, node| {
        let job = jobs.get(id)?;
        Some(held(job, job.shares().iter().find(|share| share.node == node)?))
    });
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
        self.next_job = self.next_job.max(job.id.next());
        self.tokens.extend(job.token.map(|token| ((job.uid, token), job.id)));
        self.represent(family, false);
        self.index(&job, true);
        self.jobs.insert(job);
        self.represent(family, true);
    }

    fn leave(&mut self, id: JobId) -> Option<Box<Job>> {
        let family = self.job(id)?.family();
        self.represent(family, false);
        let job = self.jobs.remove(id)?;
        self.index(&job, false);
        self.represent(family, true);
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

    fn index(&mut self, job: &Job, present: bool) {
        let count = |counter: &mut u32, counted: bool| {
            *counter = if present { *counter + u32::from(counted) } else { *counter - u32::from(counted) };
        };
        let (id, holds_nodes) = (job.id, !job.holding().is_empty());
        let ready = job.is_pending() && job.hold == Hold::None && job.eligible.is_some();
        if let Some(array) = self.arrays.get_mut(&job.family()) {
            toggle(&mut array.members, id, present);
            let first = job.array.as_ref().and_then(|part| part.tasks.first());
            toggle(&mut array.ready, (Reverse(priority::requested_priority(&job.spec)), first, id), present && ready);
            count(&mut array.active, holds_nodes);
            count(&mut array.unfinished, !job.is_over());
            match job.task() {
                Some(task) if present => _ = array.singles.insert(task, id),
                Some(task) => _ = array.singles.remove(&task),
                None => toggle(&mut array.groups, id, present),
            }
        } else if ready {
            let priorities = Priorities { policy: &self.policy, accounting: &self.accounting, hosts: &self.hosts };
            self.queue.toggle(job, present, &priorities);
        }
        self.counters.count(job, present, &self.accounting, &self.policy);
        if let Some(preemption) = preemption_of(job).filter(|_| job.is_running()) {
            toggle(&mut self.timers, (preemption.deadline, id), present);
        }
        let opens = opens_at(job).filter(|_| job.eligible.is_none());
        if let Some(time) = opens.into_iter().chain(too_late_at(job)).min().filter(|_| job.is_pending()) {
            toggle(&mut self.timers, (time, id), present);
        }
        if job.is_over() {
            toggle(&mut self.retired, (job.ended().max(job.cleared).unwrap_or_default(), id), present);
        } else {
            let (uid, hash) = name_key(job);
            toggle(&mut self.by_name, (uid, hash, id), present);
        }
        if job.is_stalled() {
            toggle(&mut self.stalled, (job.uid, id), present);
        }
        if holds_nodes {
            toggle(&mut self.active, id, present);
            for license in &job.spec.resources.licenses {
                let used = self.licenses_used(&license.name);
                match if present { used + u64::from(license.count) } else { used - u64::from(license.count) } {
                    0 => self.licenses_used.remove(&license.name),
                    used => self.licenses_used.insert(license.name.clone(), used),
                };
            }
        }
        dependency::targets(job).for_each(|target| toggle(&mut self.dependents, (target, id), present));
        self.decidable.remove(&id);
    }

    fn split(&mut self, split: &Split) {
        let Some(mut job) = self.leave(split.from) else { return };
        let part = job.split(split);
        self.enter(job);
        if let Some(part) = part {
            self.enter(part.into());
        }
        self.review(split.from);
        self.review(split.id);
    }

    fn change(&mut self, id: JobId, change: &Change, at: Time) {
        if let Change::StepStarted(_) | Change::StepReported(_) | Change::StepStopped(_) | Change::StepEnded(_) = change
        {
            // No index looks at steps.
            self.jobs.get_mut(id).and_then(|job| job.apply(change, at));
            return;
        }
        let Some(mut job) = self.leave(id) else { return };
        let milestones = |job: &Job| (job.is_pending(), job.is_over(), name_key(job));
        let (before, targets) = (milestones(&job), dependency::targets(&job).collect::<Vec<_>>());
        match change {
            Change::Started(run) => run.shares.iter().for_each(|share| self.occupy(id, share, Some(at))),
            Change::Cleared(node) if job.holding().contains(node) => self.hosts.change(node, |host| {
                job.shares()
                    .iter()
                    .filter(|share| share.node == *node)
                    .for_each(|share| host.give_back(&held(&job, share)));
                host.jobs.remove(&id);
                host.node.last_busy = at;
                if host.is_crowded() {
                    recount(host, &self.jobs);
                }
            }),
            _ => {}
        }
        self.meter(&job, change, at);
        let was_running = job.is_running();
        job.apply(change, at);
        if was_running && !job.is_running() {
            let runs = self.recent_runs.entry(job.uid).or_default();
            *runs = [job.elapsed(at)].into_iter().chain(runs.first().copied()).collect();
        }
        let moved =
            if let Change::Suspended(_) | Change::Shipped(_) = change { job.holding().to_vec() } else { Vec::new() };
        let (after, family) = (milestones(&job), job.family());
        if before != after {
            self.note_progress(&job);
        }
        self.enter(job);
        moved.iter().for_each(|node| self.hosts.change(node, |host| recount(host, &self.jobs)));
        self.review(id);
        if before != after {
            let oldest_of_names = [before.2, after.2].map(|key| self.oldest_of_name(key));
            let may_move = |target: JobId, id: &JobId| {
                self.decidable.contains(id) || self.job(*id).is_some_and(|job| dependency::may_move(self, job, target))
            };
            let targets = [id, family].into_iter().take(if id == family { 1 } else { 2 });
            let moved = targets.flat_map(|target| self.dependents_of(target).filter(move |id| may_move(target, id)));
            let moved: Vec<JobId> = moved.chain(oldest_of_names.into_iter().flatten().flatten()).collect();
            moved.into_iter().for_each(|id| self.review(id));
        }
        self.drop_outcomes(targets);
    }

    /// A reckoning counts a running job from the one before, so what that would miss or count wrongly is put right here.
    fn meter(&mut self, job: &Job, change: &Change, at: Time) {
        let milliseconds = match change {
            _ if !job.is_running() => return,
            Change::Ended(ending) if !job.is_suspended() => self.accounting.uncounted_ms(job, ending.at),
            Change::Suspended(true) if !job.is_suspended() => self.accounting.uncounted_ms(job, at),
            Change::Suspended(false) if job.is_suspended() => self.accounting.uncounted_ms(job, at).saturating_neg(),
            _ => return,
        };
        self.accounting.charge(&self.policy, job, milliseconds);
    }

    fn drop_outcomes(&mut self, targets: impl IntoIterator<Item = JobId>) {
        for target in targets {
            if self.dependents_of(target).next().is_none() {
                self.outcomes.remove(&target);
            }
        }
    }

    pub(super) fn occupy(&mut self, id: JobId, share: &model::Share, at: Option<Time>) {
        self.hosts.change(&share.node, |host| {
            host.take(share);
            host.jobs.insert(id);
            host.node.last_busy = at.unwrap_or(host.node.last_busy);
        });
    }

    fn dependents_of(&self, target: JobId) -> impl Iterator<Item = JobId> + use<'_> {
        self.dependents.range((target, JobId(0))..=(target, JobId(u64::MAX))).map(|(_, id)| *id)
    }

    /// The oldest job of that name is the only one that `singleton` can let go, with its array's other records.
    fn oldest_of_name(&self, (uid, hash): (model::Uid, u64)) -> Option<Vec<JobId>> {
        let (.., id) = self.by_name.range((uid, hash, JobId(0))..=(uid, hash, JobId(u64::MAX))).next()?;
        let job = self.job(*id)?;
        let open = job.dependency().into_iter().filter(|dependency| dependency.met().is_none());
        let waits = open.flat_map(|dependency| &dependency.terms).any(|term| term.job.is_none());
        Some(match self.arrays.get(&job.family()) {
            Some(array) if waits => array.members.iter().copied().collect(),
            _ => vec![*id],
        })
    }

    pub(super) fn review(&mut self, id: JobId) {
        let decidable = self.job(id).is_some_and(|job| dependency::next_move(self, job).is_some());
        toggle(&mut self.decidable, id, decidable);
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
                (whole.failed_by, progress.worst) = (None, model::Exit::default());
            }
            return;
        }
        let own = outcome(job);
        progress.started.add(&part.tasks);
        whole.started = whole.started.max(own.started);
        if job.is_over() {
            if own.failed_by.is_some() { &mut progress.failed } else { &mut progress.succeeded }.add(&part.tasks);
            progress.worst = progress.worst.worse(job.ending.as_ref().map(|ending| ending.exit).unwrap_or_default());
            whole.ended = whole.ended.max(own.ended);
            whole.failed_by = whole.failed_by.or(own.failed_by);
        }
    }

    fn forget(&mut self, id: JobId) {
        for outcome in self.outcomes_of(id) {
            outcome.token.map(|token| self.tokens.remove(&(outcome.uid, token)));
            if self.dependents_of(outcome.id).next().is_some() {
                self.outcomes.insert(outcome.id, outcome);
            }
        }
        let Some(job) = self.leave(id) else { return };
        self.drop_outcomes(dependency::targets(&job));
        if self.arrays.get(&job.family()).is_some_and(|array| array.members.is_empty()) {
            self.arrays.remove(&job.family());
        }
    }

    fn change_node(&mut self, NodeFact { name, change }: &NodeFact, at: Time) {
        use node_fact::Change;
        let Some(change) = change else { return };
        let size = self.hosts.totals();
        match (change, self.hosts.get(name)) {
            (Change::Registered(spec), None) => {
                self.hosts.add(Node { name: name.clone(), spec: spec.clone(), last_busy: at, ..Node::default() })
            }
            (Change::Deleted(_), _) => self.hosts.remove(name),
            _ => self.hosts.change(name, |host| {
                let node = &mut host.node;
                let restarts_idling = match change {
                    Change::Registered(spec) => spec.incarnation != node.spec.incarnation,
                    Change::Probed(new) => node.findings.vetoes_sleep.is_some() && new.vetoes_sleep.is_none(),
                    Change::Powered(new) => node.power.state != PowerState::Awake && new.state == PowerState::Awake,
                    _ => false,
                };
                node.last_busy = if restarts_idling { at } else { node.last_busy };
                match change {
                    Change::Registered(spec) => {
                        if super::has_rebooted(node, spec) {
                            node.reboots = [at].into_iter().chain(node.reboots.first().copied()).collect();
                        }
                        (node.spec, node.lost) = (spec.clone(), None);
                        host.empty = Inventory::of_node(name, spec);
                        recount(host, &self.jobs);
                    }
                    Change::Lost(since) => node.lost = Some(*since),
                    Change::Marked(change) => node.mark = change.mark.clone(),
                    Change::Faulted(change) => node.fault = change.mark.clone(),
                    Change::Overridden(overrides) => node.overrides = overrides.clone(),
                    Change::Probed(findings) => node.findings = findings.clone(),
                    Change::Powered(power) => node.power = power.clone(),
                    Change::Deleted(_) => {}
                }
            }),
        }
        if self.policy.priority.weights.size > 0 && size != self.hosts.totals() {
            self.regrade();
        }
    }
}
