//! Which of a job's fields go into its view.
//!
//! Each is listed here by name, so a new field of a job is private until someone shows it.

use std::collections::HashMap;
use std::sync::Arc;

use model::{Job, JobSpec, Run, SharedSpec, Step};

use crate::{JobSpecView, JobView, RunView, StepSpecView, StepView};

/// How an asker stands to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    /// Its owner, or an administrator.
    Owner,
    /// Command lines and arguments may hold secrets, and are not shown.
    Others,
}

/// Makes the views for one answer. Tasks that share a description share its view too.
#[derive(Default)]
pub struct JobViews {
    /// Each spec is held, so that no other gets its address.
    specs: HashMap<(usize, Audience), (SharedSpec, Arc<JobSpecView>)>,
}

impl JobViews {
    pub fn of(&mut self, job: &Job, audience: Audience) -> JobView {
        JobView {
            id: job.id,
            attempt: job.attempt,
            uid: job.uid,
            gid: job.gid,
            spec: self.spec_of(job, audience),
            array: job.array.clone(),
            submitted: job.submitted,
            eligible: job.eligible,
            accrues: job.accrues,
            hold: job.hold,
            priority: job.priority,
            state: job.state(),
            recorded_state: job.recorded_state(),
            time_limit: job.time_limit(),
            begin: job.begin(),
            reruns: job.reruns.clone(),
            run: job.run().map(run_view),
            ending: job.ending().cloned(),
            steps: job.steps().iter().map(|step| step_view(step, audience)).collect(),
            exit: job.shown_exit(),
            derived_exit: job.derived_exit(),
            failed_step: job.run().and_then(|run| run.progress.failed_step.clone()),
            admin_comment: job.admin_comment.clone(),
            own_dependency: job.paired_dependency.clone(),
            outputs: job.outputs().cloned(),
        }
    }

    fn spec_of(&mut self, job: &Job, audience: Audience) -> Arc<JobSpecView> {
        let make = || Arc::new(spec_view(&job.spec, audience));
        if !job.spec.is_shared() {
            return make();
        }
        let (_, view) = self.specs.entry((job.spec.address(), audience)).or_insert_with(|| (job.spec.clone(), make()));
        view.clone()
    }
}

fn spec_view(spec: &JobSpec, audience: Audience) -> JobSpecView {
    let options = &spec.options;
    let private = (audience == Audience::Owner).then_some(options);
    JobSpecView {
        kind: options.kind,
        name: options.name.clone(),
        resources: spec.resources.clone(),
        component: spec.component,
        account: spec.account.clone(),
        qos: spec.qos.clone(),
        association_partition: spec.association_partition.clone(),
        comment: options.comment.clone(),
        extra: options.extra.clone(),
        wckey: options.wckey.clone(),
        tres_bind: options.tres_bind.clone(),
        container: options.container.clone(),
        nice: options.nice,
        priority: options.priority,
        deadline: options.deadline,
        dependency: options.dependency.clone(),
        requeue: spec.requeue,
        retry: options.retry.clone(),
        kill_on_invalid_dependency: spec.kill_on_invalid_dependency,
        work_dir: options.work_dir.clone(),
        stdin: options.stdin.clone(),
        stdout: options.stdout.clone(),
        stderr: options.stderr.clone(),
        command: options.command.clone(),
        arguments: private.map(|options| options.arguments.clone()).unwrap_or_default(),
        submit_line: private.and_then(|options| options.submit_line.clone()),
        submit_host: options.submit_host.clone(),
        submit_session: options.submit_session,
        submit_dir: options.submit_dir.clone(),
        mail_user: options.mail_user.clone(),
        mail_types: options.mail_types.clone(),
        transfer: options.transfer.clone(),
        condor: options.condor,
    }
}

fn run_view(run: &Run) -> RunView {
    RunView {
        clock: run.clock.clone(),
        partition: run.partition.clone(),
        allocation: run.allocation.clone(),
        former_nodes: run.former_nodes.clone(),
        holding: run.holding.to_vec(),
        backfilled: run.backfilled,
        is_stopped: run.is_stopped,
        preemption: run.preemption,
        priority: run.priority,
        idle_gpu_warning: run.idle_gpu_warning.clone(),
        gpu_usage: run.gpu_usage.clone(),
    }
}

fn step_view(step: &Step, audience: Audience) -> StepView {
    let submit_line = step.spec.submit_line.clone().filter(|_| audience == Audience::Owner);
    StepView {
        id: step.id,
        spec: StepSpecView {
            name: step.spec.name.clone(),
            kind: step.spec.kind,
            resources: step.spec.resources.clone(),
            ports: step.spec.ports.clone(),
            submit_line,
        },
        started: step.started,
        allocation: step.allocation.clone(),
        result: step.result.clone(),
        stopping: step.stopping,
        stopped_by: step.stopped_by,
        state: step.state,
        ended: step.ended,
    }
}
