//! A job at each stage of its way. These are not laid out in Rust as they are stored, so they are converted by hand.

use model::*;
use prost::Message as _;

use super::plain;
use crate::{Convert, DecodeError, Message, schema};

/// Options are stored among the other fields of a spec, under their own names.
macro_rules! options {
    ($($field:ident),*) => {
        fn encode_options(options: &JobOptions, resources: &Resources) -> schema::JobSpec {
            schema::JobSpec {
                $($field: options.$field.to_encoded(),)*
                resources: resources.to_encoded(),
                ..schema::JobSpec::default()
            }
        }

        /// The array, the hold and the other components are not part of a spec.
        fn decode_request(spec: schema::JobSpec) -> Result<JobRequest, DecodeError> {
            Ok(JobRequest {
                options: JobOptions { $($field: Convert::from_encoded(spec.$field)?,)* },
                resources: Convert::from_encoded(spec.resources)?,
                account: spec.account,
                qos: spec.qos,
                requeue: spec.requeue,
                kill_on_invalid_dependency: spec.kill_on_invalid_dependency,
                array: None,
                hold: false,
                others: Vec::new(),
            })
        }
    };
}

options! {
    kind, name, comment, extra, wckey, tres_bind, nice, priority, begin, deadline, dependency, work_dir, stdin, stdout, stderr,
    container, command, arguments, submit_line, submit_host, submit_session, submit_dir, warning, retry, no_kill,
    mail_user, mail_types, detached,
    transfer, condor
}

impl Convert for JobRequest {
    type Encoded = schema::JobRequest;

    fn to_encoded(&self) -> Self::Encoded {
        let spec = schema::JobSpec {
            account: self.account.clone(),
            qos: self.qos.clone(),
            requeue: self.requeue,
            kill_on_invalid_dependency: self.kill_on_invalid_dependency,
            ..encode_options(&self.options, &self.resources)
        };
        schema::JobRequest { spec, array: self.array.to_encoded(), hold: self.hold, others: self.others.to_encoded() }
    }

    fn from_encoded(request: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self {
            array: Convert::from_encoded(request.array)?,
            hold: request.hold,
            others: Convert::from_encoded(request.others)?,
            ..decode_request(request.spec)?
        })
    }
}

impl Message for JobRequest {}

impl Convert for SharedSpec {
    type Encoded = schema::JobSpec;

    fn to_encoded(&self) -> Self::Encoded {
        schema::JobSpec {
            account: Some(self.account.clone()),
            qos: Some(self.qos.clone()),
            association_partition: self.association_partition.clone(),
            component: self.component.to_encoded(),
            requeue: Some(self.requeue),
            kill_on_invalid_dependency: Some(self.kill_on_invalid_dependency),
            ..encode_options(&self.options, &self.resources)
        }
    }

    fn from_encoded(mut spec: Self::Encoded) -> Result<Self, DecodeError> {
        let association_partition = spec.association_partition.take();
        let component = Convert::from_encoded(spec.component.take())?;
        let stored = decode_request(spec)?;
        Ok(Self::from(JobSpec {
            options: stored.options,
            resources: stored.resources,
            component,
            account: stored.account.unwrap_or_default(),
            qos: stored.qos.unwrap_or_default(),
            association_partition,
            requeue: stored.requeue.unwrap_or_default(),
            kill_on_invalid_dependency: stored.kill_on_invalid_dependency.unwrap_or_default(),
        }))
    }
}

impl Message for SharedSpec {
    /// Each of a million tasks may be asked for its size.
    fn encoded_len(&self) -> usize {
        self.size(|_| self.to_encoded().encoded_len())
    }
}

impl Convert for Allocation {
    type Encoded = Vec<schema::NodeAllocation>;

    fn to_encoded(&self) -> Self::Encoded {
        self.nodes.iter().map(Convert::to_encoded).collect()
    }

    fn from_encoded(nodes: Self::Encoded) -> Result<Self, DecodeError> {
        Vec::from_encoded(nodes).map(Self::from)
    }
}

impl Convert for NodeSet {
    type Encoded = Vec<String>;

    fn to_encoded(&self) -> Self::Encoded {
        self.to_vec()
    }

    fn from_encoded(names: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self::from_iter(names))
    }
}

/// Leaves out its progress, which a run has none of as it starts, and which a job's message has fields for.
impl Convert for Run {
    type Encoded = schema::Run;

    fn to_encoded(&self) -> Self::Encoded {
        schema::Run {
            started: self.clock.started.to_encoded(),
            suspended: self.clock.suspended.to_encoded(),
            suspended_ms: self.clock.suspended_ms,
            pauses: self.clock.pauses.to_encoded(),
            partition: self.partition.to_encoded(),
            allocation: self.allocation.to_encoded(),
            former_nodes: self.former_nodes.to_encoded(),
            holding: self.holding.to_encoded(),
            backfilled: self.backfilled.to_encoded(),
            awaits_prolog: self.awaits_prolog.then_some(true),
            preemption: self.preemption.to_encoded(),
            priority: self.priority.to_encoded(),
            rate: self.rate.to_encoded(),
            until_deadline: self.until_deadline.to_encoded(),
            shortened_limit: self.shortened_limit.to_encoded(),
            is_vacated: self.is_vacated.to_encoded(),
            is_stopped: self.is_stopped.to_encoded(),
            signals: self.signals.to_encoded(),
            last_signal: self.last_signal.to_encoded(),
            idle_gpu_warning: self.idle_gpu_warning.to_encoded(),
            gpu_usage: self.gpu_usage.to_encoded(),
        }
    }

    fn from_encoded(run: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self {
            clock: RunClock {
                started: Convert::from_encoded(run.started)?,
                suspended: Convert::from_encoded(run.suspended)?,
                suspended_ms: Convert::from_encoded(run.suspended_ms)?,
                pauses: Convert::from_encoded(run.pauses)?,
            },
            partition: Convert::from_encoded(run.partition)?,
            allocation: Convert::from_encoded(run.allocation)?,
            former_nodes: Convert::from_encoded(run.former_nodes)?,
            holding: Convert::from_encoded(run.holding)?,
            backfilled: Convert::from_encoded(run.backfilled)?,
            awaits_prolog: run.awaits_prolog.unwrap_or_default(),
            preemption: Convert::from_encoded(run.preemption)?,
            priority: Convert::from_encoded(run.priority)?,
            rate: Convert::from_encoded(run.rate)?,
            until_deadline: Convert::from_encoded(run.until_deadline)?,
            shortened_limit: Convert::from_encoded(run.shortened_limit)?,
            is_vacated: Convert::from_encoded(run.is_vacated)?,
            is_stopped: Convert::from_encoded(run.is_stopped)?,
            signals: Convert::from_encoded(run.signals)?,
            last_signal: Convert::from_encoded(run.last_signal)?,
            idle_gpu_warning: Convert::from_encoded(run.idle_gpu_warning)?,
            gpu_usage: Convert::from_encoded(run.gpu_usage)?,
            progress: RunProgress::default(),
        })
    }
}

impl Convert for Job {
    type Encoded = schema::Job;

    fn to_encoded(&self) -> Self::Encoded {
        schema::Job { spec: self.spec.to_encoded(), ..without_spec(self) }
    }

    fn from_encoded(mut job: Self::Encoded) -> Result<Self, DecodeError> {
        let spec = Convert::from_encoded(std::mem::take(&mut job.spec))?;
        with_spec(job, spec)
    }
}

impl Message for Job {
    /// May be a few dozen bytes too many, as an empty spec is counted as well.
    fn encoded_len(&self) -> usize {
        without_spec(self).encoded_len() + self.spec.encoded_len()
    }
}

pub const JOB_CODEC: JobCodec = JobCodec {
    encode: Job::encode_to_vec,
    decode: |bytes| Job::decode(bytes).expect("the bytes were encoded by this process"),
    encode_plain: plain::encode,
    summarise: plain::summarise,
    decode_plain: plain::decode,
    job_bytes: Job::encoded_len,
    step_bytes: Step::encoded_len,
};

/// For a place that keeps a spec apart from the tasks that share it. It is read as a job with an empty spec.
pub fn encode_job_without_spec(job: &Job) -> Vec<u8> {
    without_spec(job).encode_to_vec()
}

pub(super) fn without_spec(job: &Job) -> schema::Job {
    let no_progress = RunProgress::default();
    let progress = job.run().map_or(&no_progress, |run| &run.progress);
    schema::Job {
        id: job.id.to_encoded(),
        attempt: job.attempt.to_encoded(),
        uid: job.uid.to_encoded(),
        gid: job.gid.to_encoded(),
        token: job.token.to_encoded(),
        payload_ids: job.payload_ids.to_encoded(),
        array: job.array.to_encoded(),
        submitted: job.submitted.to_encoded(),
        eligible: job.eligible.to_encoded(),
        accrues: job.accrues.to_encoded(),
        hold: job.hold.to_encoded(),
        priority: job.priority.to_encoded(),
        admin_comment: job.admin_comment.to_encoded(),
        order_token: job.order_token.to_encoded(),
        deferred: job.deferred.to_encoded(),
        reruns: job.reruns.to_encoded(),
        paired_dependency: job.paired_dependency.to_encoded(),
        last_logged: job.last_logged.to_encoded(),
        run: job.run().map(Run::to_encoded),
        ending: job.ending().map(Ending::to_encoded),
        steps: progress.steps.to_encoded(),
        next_step: progress.next_step.to_encoded(),
        had_interactive_step: progress.had_interactive_step.then_some(true),
        derived_exit: progress.derived_exit.to_encoded(),
        out_of_memory: progress.out_of_memory.to_encoded(),
        last_exit: progress.last_exit.to_encoded(),
        failed_step: progress.failed_step.to_encoded(),
        cleared: progress.cleared.to_encoded(),
        outputs: progress.outputs.to_encoded(),
        spec: schema::JobSpec::default(),
        spec_number: None,
        components: Vec::new(),
    }
}

pub(super) fn with_spec(job: schema::Job, spec: SharedSpec) -> Result<Job, DecodeError> {
    let mut run: Option<Box<Run>> = Convert::from_encoded(job.run)?;
    if let Some(run) = &mut run {
        run.progress = RunProgress {
            steps: Convert::from_encoded(job.steps)?,
            next_step: Convert::from_encoded(job.next_step)?,
            had_interactive_step: job.had_interactive_step.unwrap_or_default(),
            derived_exit: Convert::from_encoded(job.derived_exit)?,
            out_of_memory: Convert::from_encoded(job.out_of_memory)?,
            last_exit: Convert::from_encoded(job.last_exit)?,
            failed_step: Convert::from_encoded(job.failed_step)?,
            cleared: Convert::from_encoded(job.cleared)?,
            outputs: Convert::from_encoded(job.outputs)?,
        };
    }
    Ok(Job {
        id: Convert::from_encoded(job.id)?,
        attempt: Convert::from_encoded(job.attempt)?,
        uid: Convert::from_encoded(job.uid)?,
        gid: Convert::from_encoded(job.gid)?,
        token: Convert::from_encoded(job.token)?,
        payload_ids: Convert::from_encoded(job.payload_ids)?,
        array: Convert::from_encoded(job.array)?,
        submitted: Convert::from_encoded(job.submitted)?,
        eligible: Convert::from_encoded(job.eligible)?,
        accrues: Convert::from_encoded(job.accrues)?,
        hold: Convert::from_encoded(job.hold)?,
        priority: Convert::from_encoded(job.priority)?,
        admin_comment: Convert::from_encoded(job.admin_comment)?,
        order_token: Convert::from_encoded(job.order_token)?,
        deferred: Convert::from_encoded(job.deferred)?,
        reruns: Convert::from_encoded(job.reruns)?,
        paired_dependency: Convert::from_encoded(job.paired_dependency)?,
        last_logged: Convert::from_encoded(job.last_logged)?,
        spec,
        phase: Phase::new(run, Convert::from_encoded(job.ending)?),
    })
}

/// As a job that has only these fields. A `step` of another release reads and writes it so.
impl Convert for JobContext {
    type Encoded = schema::Job;

    fn to_encoded(&self) -> Self::Encoded {
        let run = self.started.map(|started| schema::Run {
            started: started.to_encoded(),
            partition: self.partition.clone(),
            allocation: self.allocation.to_encoded(),
            until_deadline: Some(self.time_limit.to_encoded()),
            shortened_limit: self.spec.resources.selection.time_min.map(|_| self.time_limit.to_encoded()),
            ..schema::Run::default()
        });
        let end = self.end.as_ref();
        schema::Job {
            id: self.id.to_encoded(),
            attempt: self.attempt.to_encoded(),
            uid: self.uid.to_encoded(),
            gid: self.gid.to_encoded(),
            spec: self.spec.to_encoded(),
            array: self.array.to_encoded(),
            paired_dependency: self.paired_dependency.to_encoded(),
            submitted: self.submitted.to_encoded(),
            outputs: self.outputs.to_encoded(),
            components: self.components.to_encoded(),
            run,
            ending: end.map(|end| end.ending.to_encoded()),
            last_exit: end.map(|end| end.exit.to_encoded()),
            derived_exit: end.map(|end| end.derived_exit.to_encoded()).unwrap_or_default(),
            ..schema::Job::default()
        }
    }

    fn from_encoded(mut job: Self::Encoded) -> Result<Self, DecodeError> {
        let components = Convert::from_encoded(std::mem::take(&mut job.components))?;
        Ok(Self { components, ..Job::from_encoded(job)?.context() })
    }
}

impl Message for JobContext {}

/// As a step that has only these fields.
impl Convert for StepContext {
    type Encoded = schema::Step;

    fn to_encoded(&self) -> Self::Encoded {
        schema::Step {
            id: self.id.to_encoded(),
            spec: self.spec.to_encoded(),
            started: self.started.to_encoded(),
            allocation: self.allocation.to_encoded(),
            ..schema::Step::default()
        }
    }

    fn from_encoded(step: Self::Encoded) -> Result<Self, DecodeError> {
        Ok(Self {
            id: Convert::from_encoded(step.id)?,
            spec: Convert::from_encoded(step.spec)?,
            started: Convert::from_encoded(step.started)?,
            allocation: Convert::from_encoded(step.allocation)?,
        })
    }
}
