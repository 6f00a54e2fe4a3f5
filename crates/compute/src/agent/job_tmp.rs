//! A job's own `TMPDIR`, where the site gives one. The node is not clear of the job until a `step` has removed it.

use std::sync::Arc;

use launch::{JobKey, JobTmp, SiteProgram};
use model::JobContext;

use super::Agent;
use crate::event::Event;
use crate::node::Node;
use crate::program_keys;
use crate::site::run::ProgramRun;

const MOST_TRIES: u32 = 3;

pub struct OwnTmp {
    pub record: JobTmp,
    is_being_removed: bool,
}

impl Agent {
    /// Before a step of the job is launched. The record is saved, so that the folder goes even after a reboot.
    pub(super) fn name_tmp(&mut self, context: &JobContext) {
        let Some(parent) = &self.node.job_tmp_parent else { return };
        let key = JobKey::of(context);
        let job = self.jobs.entry(key).or_default();
        if job.tmp.is_some() || job.is_stopped() || context.end.is_some() {
            return;
        }
        // The same on each of the job's nodes, as scripts pass it to srun. The time parts clusters that share a host.
        let name = format!("stokehold-{}.{}-{:x}", key.job, key.attempt, context.submitted.0);
        let record = JobTmp { folder: parent.join(name).as_path().into(), uid: context.uid, gid: context.gid };
        self.saved_tmps.save(key, Some(&record));
        job.tmp = Some(OwnTmp { record, is_being_removed: false });
    }

    pub(super) fn restore_tmps(&mut self) {
        for (key, record) in self.saved_tmps.load(|_| true) {
            self.jobs.entry(key).or_default().tmp = Some(OwnTmp { record, is_being_removed: false });
        }
    }

    pub(super) fn remove_tmp_if_over(&mut self, key: JobKey) {
        let Some(job) = self.jobs.get_mut(&key).filter(|job| job.tmp.is_some()) else { return };
        let is_over = job.is_ended() && job.are_steps_done() && !self.stuck.contains(key);
        if let Some(tmp) = job.tmp.as_mut().filter(|tmp| is_over && !tmp.is_being_removed) {
            tmp.is_being_removed = true;
            tokio::spawn(remove(self.node.clone(), key, tmp.record.clone()));
        }
    }

    pub(super) fn tmp_removed(&mut self, key: JobKey) {
        if self.jobs.get_mut(&key).and_then(|job| job.tmp.take()).is_some() {
            self.saved_tmps.save(key, None);
        }
        self.advance(key);
    }
}

/// What a job has made impossible to remove is left, as no user may drain a node.
async fn remove(node: Arc<Node>, key: JobKey, tmp: JobTmp) {
    let timeout_seconds = node.programs().timeout_seconds;
    let program = SiteProgram { removes: Some(tmp), timeout_seconds, ..SiteProgram::default() };
    for tries in 1..=MOST_TRIES {
        let call_id = ipc::random::bytes().map_or(key.job.0, u64::from_ne_bytes);
        let mut run = ProgramRun::new(node.clone(), program_keys::of_call(call_id));
        let failure = run.start(program.clone()).await.failure;
        tokio::spawn(run.release());
        match failure {
            Some(cause) if tries == MOST_TRIES => tracing::warn!(job = %key.job, "its TMPDIR is left behind: {cause}"),
            Some(_) => {}
            None => break,
        }
    }
    node.events.send(Event::TmpRemoved(key)).await;
}
