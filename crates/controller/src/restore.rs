//! Makes a journal fit to lead from although the cluster went further than it does: it has come from a backup, or has
//! lost commits.

use std::path::Path;

use model::{
    Caller, Event, Fact, Gid, Hold, JobAction, JobChange, JobFact, JobFilter, JobId, JobOrder, JobState, OutputStage,
    Time, Uid,
};
use scheduler::{Command, Progress};
use store::{Database, Lease};
use transport::Authority;

use crate::clock::wall_time;
use crate::durable_state::{CommitOutcome, DurableState};
use crate::error::Error;
use crate::watermark;

/// How far a journal had come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub next_job: JobId,
    pub position: u64,
}

impl Reach {
    /// What the controller with this state folder has seen of its journal.
    pub fn seen(folder: &Path) -> Self {
        let seen = Authority::open(folder).ok().and_then(|authority| watermark::furthest_seen(folder, &authority));
        seen.map(|seen| Self { next_job: seen.next_job, position: seen.position }).unwrap_or_default()
    }

    pub fn furthest(self, other: Self) -> Self {
        Self { next_job: self.next_job.max(other.next_job), position: self.position.max(other.position) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Restored {
    /// The commits from this one on were left out.
    pub damaged_from: Option<u64>,
    pub next_job: JobId,
    pub held: usize,
    pub requeued: usize,
    pub cancelled: usize,
}

pub async fn reach(database: &Database, lease: &Lease) -> Result<Reach, Error> {
    let (durable, _) = DurableState::salvage(database, lease).await?;
    let reach = Reach { next_job: durable.state().next_job(), position: durable.position() };
    durable.journal.close().await;
    Ok(reach)
}

/// Fails unless a controller could start from the whole of it.
pub async fn check(database: &Database, lease: &Lease) -> Result<(), Error> {
    let durable = DurableState::open(database, lease, None).await?;
    config::cluster::Resolved::of(durable.state().cluster_settings())?;
    durable.journal.close().await;
    Ok(())
}

/// The journal goes on from beyond `past`. If `is_outdated`, any of its jobs may have run since, so none is left to
/// start until somebody says so.
pub async fn resume(database: &Database, lease: &Lease, past: Reach, is_outdated: bool) -> Result<Restored, Error> {
    let (mut durable, damaged_from) = DurableState::salvage(database, lease).await?;
    let at = wall_time();
    durable.start_generation(past.position, at);
    // The accounts that follow this generation may be new, and have not heard it.
    durable.stage(&Fact { at, event: Event::Configured(Box::new(durable.state().head().policy)) });
    let mut settings = durable.state().cluster_settings().clone();
    config::cluster::detach(&mut settings);
    durable.stage(&Fact { at, event: Event::Settings(settings.into()) });
    durable.stage(&Fact { at, event: Event::Member(model::MemberChange::AuthorityForgotten) });
    let mut restored = Restored { damaged_from, ..Restored::default() };
    if is_outdated || damaged_from.is_some() {
        let waiting = durable.state().scan().filter(|job| job.is_pending() && job.hold == Hold::None);
        for id in waiting.map(|job| job.id).collect::<Vec<_>>() {
            let change = JobChange::Held(Hold::User);
            durable.stage(&Fact { at, event: Event::Job(JobFact { id, change }) });
            restored.held += 1;
        }
        keep_outputs(&mut durable, at);
        restored.requeued = stop_running(&mut durable, JobAction::Requeue(true), at)?;
        restored.cancelled = stop_running(&mut durable, JobAction::Cancel, at)?;
    }
    if let CommitOutcome::RolledBack(error) = durable.commit().await? {
        return Err(error.into());
    }
    restored.next_job = durable.state().next_job().max(past.next_job);
    durable.snapshot(restored.next_job).await?;
    durable.journal.close().await;
    Ok(restored)
}

/// Outputs that were on their way may have arrived since, and been replaced by newer ones. They are not written again.
fn keep_outputs(durable: &mut DurableState, at: Time) {
    let delivering = durable.state().scan().filter(|job| job.output_stage() == Some(OutputStage::Delivering));
    for (job, attempt) in Vec::from_iter(delivering.map(|job| (job.id, job.attempt))) {
        let progress = Progress::Failed("the cluster was restored, and it may have been delivered before".into());
        let decision = scheduler::decide(durable.state(), Command::OutputProgress { job, attempt, progress }, at);
        for fact in decision.unwrap_or_default().facts {
            durable.stage(&fact);
        }
    }
}

/// Returns how many the order stopped.
fn stop_running(durable: &mut DurableState, verb: JobAction, at: Time) -> Result<usize, Error> {
    let states = vec![JobState::Running, JobState::Suspended];
    let count = |durable: &DurableState| {
        durable.state().jobs_holding_nodes().filter(|job| states.contains(&job.state())).count()
    };
    let command = Command::Order {
        caller: Caller { uid: Uid::ROOT, gid: Gid(0), groups: Vec::new() },
        token: ipc::random::token().map_err(Error::Runtime)?,
        order: JobOrder {
            filter: JobFilter { states: states.clone(), confirms_cron: true, ..JobFilter::default() },
            verb,
        },
        recalled: Vec::new(),
    };
    let before = count(durable);
    let position = durable.position();
    let decision = scheduler::decide(durable.state(), command, at);
    let decision = decision.map_err(|refusal| Error::Damaged { position, cause: refusal.to_string() })?;
    for fact in &decision.facts {
        durable.stage(fact);
    }
    Ok(before.saturating_sub(count(durable)))
}
