//! Where a batch job's streams go, as far as that is known. Other jobs have no such files.

use api::JobView;
use model::grammar::pattern::{self, Place};
use model::{JobKind, StepId, Text};

use crate::names;

pub fn stdin(job: &JobView) -> Option<Text> {
    path(job, job.spec.stdin.as_ref().unwrap_or(&"/dev/null".into()))
}

pub fn stdout(job: &JobView) -> Option<Text> {
    path(job, &job.stdout_pattern())
}

pub fn stderr(job: &JobView) -> Option<Text> {
    job.spec.stderr.as_ref().map_or_else(|| stdout(job), |pattern| path(job, pattern))
}

/// The pattern expanded, and made absolute.
pub fn path(job: &JobView, pattern: &Text) -> Option<Text> {
    let user = names::user(job.uid);
    let place = Place { user: user.as_bytes(), node: job.nodes().next(), node_index: 0, step: StepId::BATCH, rank: 0 };
    let path = job.spec.work_dir.as_path().join(pattern::expand(pattern, job, &place).as_path());
    (job.spec.kind == JobKind::Batch).then(|| path.into())
}
