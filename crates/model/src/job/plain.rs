//! Plain jobs, which make up most of a long queue: single batch jobs that are held, or wait for nothing but room.
//!
//! One is kept as a [`Template`] that it shares with its like, and its own bytes. Those open with a [`Summary`], so the
//! queue can be indexed and listed without decoding any job.

use std::sync::Arc;

use crate::{Hold, Job, JobId, JobKind, JobSpec, Resources, Size, Time, Token, Uid};

/// What decides where a job fits, who pays and how it ranks, but for its owner and its size.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    /// At [`Size::ANY`].
    pub resources: Resources,
    pub account: String,
    pub qos: String,
    pub association_partition: Option<String>,
    pub nice: i32,
    pub priority: Option<u32>,
}

/// What can be read of a plain job at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary<'a> {
    pub uid: Uid,
    pub size: Size,
    pub submitted: Time,
    /// Present unless it is held.
    pub eligible: Option<Time>,
    pub hold: Hold,
    pub token: Token,
    /// The digest and the length of its script, its environment and its invocation.
    pub payload: [(&'a [u8; 32], u32); 3],
    /// The encoded length of its whole description.
    pub spec_bytes: u32,
    pub name: &'a [u8],
}

/// A plain job, as it is kept.
#[derive(Clone, Copy, Debug)]
pub struct PlainJob<'a> {
    pub id: JobId,
    pub template: &'a Arc<Template>,
    pub summary: Summary<'a>,
    pub bytes: &'a [u8],
}

/// A job as a snapshot gives it back.
#[derive(Debug)]
pub enum StoredJob {
    Whole(Box<Job>),
    Plain { id: JobId, template: Arc<Template>, bytes: Box<[u8]> },
}

impl From<Job> for StoredJob {
    fn from(job: Job) -> Self {
        Self::Whole(job.into())
    }
}

impl Template {
    pub fn of(spec: &JobSpec) -> Self {
        Self {
            resources: Size::ANY.applied_to(&spec.resources),
            account: spec.account.clone(),
            qos: spec.qos.clone(),
            association_partition: spec.association_partition.clone(),
            nice: spec.options.nice,
            priority: spec.options.priority,
        }
    }

    /// Puts back what [`Template::of`] took from a description of that size.
    pub fn fill(&self, spec: &mut JobSpec, size: Size) {
        spec.resources = size.applied_to(&self.resources);
        spec.account.clone_from(&self.account);
        spec.qos.clone_from(&self.qos);
        spec.association_partition.clone_from(&self.association_partition);
        spec.options.nice = self.nice;
        spec.options.priority = self.priority;
    }
}

impl PlainJob<'_> {
    /// A job that has only what its template and summary say, and no name.
    pub fn outline(&self) -> Job {
        let Summary { uid, size, submitted, eligible, hold, .. } = self.summary;
        let mut spec = JobSpec::default();
        self.template.fill(&mut spec, size);
        Job { id: self.id, uid, submitted, eligible, hold, spec: spec.into(), ..Job::default() }
    }
}

impl Job {
    /// Since when its age counts in its priority.
    pub fn accrue_time(&self) -> Option<Time> {
        self.accrues.or(self.eligible).filter(|time| *time != Time::NEVER)
    }

    /// Whether nothing but its template and its summary bears on when it starts, and on why it waits.
    pub fn is_plain(&self) -> bool {
        let JobSpec { options, resources, component, .. } = &*self.spec;
        let is_single = self.array.is_none() && component.is_none() && options.kind == JobKind::Batch;
        let has_times = self.begin().is_some() || options.deadline.is_some() || resources.hardware.switches.is_some();
        let is_ready_or_held = match self.hold {
            Hold::None => self.eligible.is_some(),
            Hold::User | Hold::Admin => true,
            Hold::SpecialExit => false,
        };
        let has_digests =
            |ids: &crate::PayloadIds| ids.lengths.len() == 3 && ids.blobs().filter(|id| id.0.len() == 32).count() == 3;
        self.is_pending()
            && is_single
            && is_ready_or_held
            && !has_times
            && self.dependency().is_none()
            && self.reruns.is_none()
            && self.accrues.is_none()
            && options.transfer.is_none()
            && resources.time_limit.is_some()
            && self.token.is_some()
            && self.payload_ids.as_ref().is_some_and(has_digests)
    }
}
