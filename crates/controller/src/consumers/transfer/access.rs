//! Who may read and write which of the spool's bundles, and which bundles are still needed.

use api::Attempt;
use model::{Job, JobSpec, OutputStage, Refusal, RefusalKind, Time, Token, Uid};
use scheduler::State;
use store::spool::Bundle;

use super::progress::Transfers;
use crate::refusals;

#[derive(Clone)]
pub struct Requester {
    pub uid: Uid,
    /// The node that it came from, if that is all that vouches for it.
    pub node: Option<String>,
}

impl Requester {
    /// Whether it may have what is meant for the job's submit host.
    pub fn is_at_origin(&self, spec: &JobSpec) -> bool {
        self.node.as_ref().is_none_or(|node| spec.options.transfer.as_ref().is_some_and(|own| own.origin == *node))
    }

    fn is_on_node_of(&self, job: &Job) -> bool {
        self.node.as_ref().is_none_or(|node| job.holding().contains(node))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BundleUse {
    InUse,
    /// Its job has no more need of it.
    Finished,
    /// An upload, outputs that were kept, or something that a crash left.
    Unclaimed,
}

pub struct SpoolAccess<'a> {
    pub state: &'a State,
    pub transfers: &'a mut Transfers,
}

impl<'a> SpoolAccess<'a> {
    /// Inputs, for a job that is yet to be submitted.
    pub fn may_upload(&self, requester: &Requester) -> Result<(), Refusal> {
        match &requester.node {
            Some(node) => refusals::check_user_on_node(self.state, node, requester.uid),
            None => Ok(()),
        }
    }

    /// The job's bundle of inputs, or nothing if the attempt has left memory.
    pub fn may_read_inputs(&self, requester: &Requester, of: Attempt) -> Result<Option<Token>, Refusal> {
        match self.attempt(requester.uid, of) {
            Some(job) if requester.is_at_origin(&job.spec) || requester.is_on_node_of(job) => Ok(inputs_of(&job.spec)),
            Some(_) => Err(not_on_this_node()),
            // A log's record of a start may come after the next attempt has begun, and needs only the plan.
            None => {
                let later = self.state.job(of.job).filter(|job| job.uid == requester.uid);
                Ok(later.filter(|job| requester.is_at_origin(&job.spec)).and_then(|job| inputs_of(&job.spec)))
            }
        }
    }

    /// As [`SpoolAccess::may_read_inputs`].
    pub fn may_read_outputs(&self, requester: &Requester, of: Attempt) -> Result<Option<Token>, Refusal> {
        match self.attempt(requester.uid, of) {
            Some(job) if requester.is_at_origin(&job.spec) => Ok(inputs_of(&job.spec)),
            Some(_) => Err(not_on_this_node()),
            None => Ok(None),
        }
    }

    /// Chunks may come a moment before the news that the script has ended.
    pub fn may_send_outputs(&mut self, requester: &Requester, of: Attempt) -> Result<&'a Job, Refusal> {
        let job = self.attempt(requester.uid, of).filter(|job| requester.is_on_node_of(job) && may_add_outputs(job));
        let job = job.ok_or(RefusalKind::AlreadyDone)?;
        self.transfers.heard_from_node(of.job);
        Ok(job)
    }

    /// The job, once the journal has it that its node is sending.
    pub fn sending_job(&mut self, requester: &Requester, of: Attempt) -> Result<&'a Job, Refusal> {
        let job = self.may_send_outputs(requester, of)?;
        if job.outputs().is_none() {
            return Err(RefusalKind::Unavailable.because("the node has not reported the job's end yet"));
        }
        Ok(job)
    }

    /// Whether a node whose outputs do not fit in the spool should wait longer. It leaves time to send those that do.
    pub fn may_wait_for_space(&self, job: &Job, now: Time) -> bool {
        let since = job.outputs().map(|outputs| outputs.since).unwrap_or_default();
        now < since.plus_seconds(self.transfers.policy.keep_seconds.into())
    }

    pub fn use_of(&self, uid: Uid, bundle: Bundle) -> BundleUse {
        match bundle {
            Bundle::Inputs(token) => match self.transfers.job_with_inputs(uid, token) {
                Some(job) if self.state.knows(job) => BundleUse::InUse,
                Some(_) => BundleUse::Finished,
                None => BundleUse::Unclaimed,
            },
            Bundle::Outputs(job, attempt) if self.transfers.is_finished(job, attempt) => BundleUse::Finished,
            Bundle::Outputs(job, attempt) => match self.attempt(uid, Attempt { job, attempt }) {
                Some(job) if job.is_sending_outputs() || may_add_outputs(job) => BundleUse::InUse,
                _ => BundleUse::Unclaimed,
            },
        }
    }

    fn attempt(&self, uid: Uid, of: Attempt) -> Option<&'a Job> {
        self.state
            .job(of.job)
            .filter(|job| job.uid == uid && job.attempt == of.attempt && job.spec.options.transfer.is_some())
    }
}

fn inputs_of(spec: &JobSpec) -> Option<Token> {
    spec.options.transfer.as_ref().map(|transfer| transfer.bundle)
}

fn may_add_outputs(job: &Job) -> bool {
    match job.output_stage() {
        Some(stage) => stage == OutputStage::Sending,
        None => !job.holding().is_empty(),
    }
}

fn not_on_this_node() -> Refusal {
    RefusalKind::AccessDenied.because("a compute node has only the files of the jobs that are on it")
}
