//! Brings a job into line with its assignment: its phase, its timer, its prolog and epilog, and then each step.

use std::collections::BTreeMap;
use std::sync::Arc;

use launch::{AssignedStep, Assignment, JobKey, Launch, StepPayload, Stop};
use model::{JobContext, Signal, SignalOrder, SignalScope, StepContext, StepKind, Time};

use super::Agent;
use super::job::Job;
use super::step::Step;
use crate::clock;
use crate::job_records::JobRecords;
use crate::node::Node;
use crate::prolog_epilog::{PrologEpilog, Stage};
use crate::timer::JobTimer;

impl Agent {
    pub(super) fn assign(&mut self, mut assignment: Assignment) {
        let key = JobKey::of(&assignment.job);
        if let Some(job) = self.jobs.get_mut(&key).filter(|job| job.is_forgotten()) {
            return job.waiting_assignments().push(assignment);
        }
        if !assignment.payloads.is_empty() {
            self.name_tmp(&assignment.job);
        }
        let cluster = self.link.as_ref().map_or("", |link| &link.cluster);
        let job = self.jobs.entry(key).or_default();
        job.assign(&assignment);
        update_timer(job, &assignment, &self.saved_timers);
        update_prolog_epilog(job, &assignment.job, &self.node, cluster, &self.saved_prolog_epilogs);

        let mut payloads: BTreeMap<_, _> = assignment.payloads.drain(..).map(|each| (each.step, each)).collect();
        for assigned in &assignment.steps {
            let step = &assigned.step;
            if is_main_step(&assignment.job, step) && step.allocation.nodes.len() == 1 {
                job.main_step = Some(step.id);
            }
            if let Some(payload) = payloads.remove(&step.id) {
                let launch = make_launch(&self.node, cluster, &assignment, step, payload);
                if !job.steps.contains_key(&step.id) && !job.is_stopped() {
                    self.energy.start(&launch);
                }
                start_step(job, &self.node, launch, assignment.suspended_ms);
            }
            if let Some(step) = job.steps.get_mut(&step.id) {
                step.is_login = assigned.step.spec.kind == StepKind::Login;
                update_step(step, assigned, &assignment);
            }
        }
        self.gpus.assign(&assignment, job, &self.node);
        self.advance(key);
    }
}

fn is_main_step(job: &JobContext, step: &StepContext) -> bool {
    job.spec.options.kind.main_step() == Some(step.id)
}

/// The grace time of a preemption starts with a TERM to the job's steps.
fn update_timer(job: &mut Job, assignment: &Assignment, saved: &JobRecords<JobTimer>) {
    let timer = JobTimer::of(assignment, job.timer.as_ref());
    let is_preempted = |timer: &Option<JobTimer>| timer.as_ref().is_some_and(|timer| timer.is_preempted);
    if is_preempted(&timer) && !is_preempted(&job.timer) && !job.is_stopped() {
        job.signal(None, SignalOrder { signal: Signal::TERM, scope: SignalScope::Steps });
    }
    if job.timer != timer {
        saved.save(JobKey::of(&assignment.job), timer.as_ref());
        job.timer = timer;
    }
}

/// The variables are set when the job arrives, for the prolog, and again when it has ended, for the epilog.
fn update_prolog_epilog(
    job: &mut Job,
    context: &JobContext,
    node: &Node,
    cluster: &str,
    saved: &JobRecords<PrologEpilog>,
) {
    let is_ended = job.is_ended();
    // A job that ended before this node heard of it needs neither program.
    let has_been_here = !is_ended || !job.steps.is_empty();
    let progress = match &mut job.prolog_epilog {
        Some(progress) if is_ended => progress,
        None if has_been_here && node.programs().has_prolog_or_epilog() => {
            // Steps that are here already were started before the site had these programs.
            let stage = if job.steps.is_empty() { Stage::Prolog } else { Stage::Steps };
            job.prolog_epilog.insert(PrologEpilog { stage, ..PrologEpilog::default() })
        }
        _ => return,
    };
    progress.set_environment(context, cluster, &node.name, &node.inventory, node.gpu_maker);
    saved.save(JobKey::of(context), Some(progress));
}

fn make_launch(
    node: &Node,
    cluster: &str,
    assignment: &Assignment,
    step: &StepContext,
    payload: StepPayload,
) -> Box<Launch> {
    let programs = node.programs();
    let words = |argv: &Option<Vec<String>>| argv.iter().flatten().map(|word| word.as_str().into()).collect();
    let mut step = step.clone();
    step.spec.launch_address = step.spec.launch_address.map(|address| node.reachable_address(address));
    Box::new(Launch {
        job: assignment.job.clone(),
        defaults: assignment.step_defaults.clone(),
        task_prolog: words(&programs.task_prolog),
        task_epilog: words(&programs.task_epilog),
        step,
        node: node.name.clone(),
        cluster: cluster.to_owned(),
        payload: payload.payload,
        damage: payload.damage,
        gateway_socket: node.gateway_socket.as_path().into(),
        controllers: node.helper.cgroup_controllers(),
        inventory: node.inventory.clone(),
        network: node.network.clone(),
        host_cpus: node.host_cpus.clone(),
        gpu_maker: node.gpu_maker.map(|maker| maker.name().into()),
        tmp_folder: None,
        image_cache: node.image_cache.clone(),
        filesystem_domain: Some(node.filesystem_domain.clone()),
    })
}

/// The process is started even during the prolog, so that `srun` finds it. It runs nothing until it has its launch.
fn start_step(job: &mut Job, node: &Arc<Node>, mut launch: Box<Launch>, suspended_ms: u64) {
    launch.tmp_folder = job.tmp.as_ref().map(|tmp| tmp.record.folder.clone());
    let key = JobKey::of(&launch.job).step(launch.step.id);
    if let Some(known) = job.steps.get_mut(&key.step) {
        known.waiting_launch = Some(launch);
    } else if job.is_stopped() {
        node.registry.remove(key);
    } else {
        let inbox = crate::step::start(node.clone(), key, &launch);
        job.steps.insert(key.step, Step::new(inbox, launch, suspended_ms));
    }
}

fn update_step(step: &mut Step, assigned: &AssignedStep, assignment: &Assignment) {
    step.deadline = step_deadline(&assigned.step, step.suspended_ms_before, assignment);
    let is_suspended = assignment.suspended.is_some();
    // A job that has never been suspended is sent no CONT.
    if is_suspended || assignment.suspended_ms > 0 || step.is_paused == Some(true) {
        step.set_paused(is_suspended);
    }
    if let Some(state) = assigned.stopping {
        let order = Stop { state, at: clock::now(), abrupt: assigned.is_abrupt, ..Stop::default() };
        step.stop(order, assignment.kill_grace_seconds);
    }
}

/// When a step reaches a time limit of its own, on this host's clock. The time of a suspension does not count.
fn step_deadline(step: &StepContext, suspended_ms_before: u64, assignment: &Assignment) -> Option<Time> {
    let limit = step.spec.resources.time_limit?;
    if limit.seconds().is_none() || assignment.suspended.is_some() {
        return None;
    }
    let suspended_ms = assignment.suspended_ms.saturating_sub(suspended_ms_before);
    let deadline = Time(limit.after(step.started).0.saturating_add_unsigned(suspended_ms));
    Some(clock::to_local(deadline, assignment.now))
}
