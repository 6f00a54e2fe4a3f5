//! Makes a journal fit to lead from although the cluster went further than it does: it has come from a backup, or has
//! lost commits.

use std::path::Path;
use std::time::SystemTime;

use model::fact::Event;
use model::job_fact::Change;
use model::job_order::Verb;
use model::shipment::Stage;
use model::{Caller, Fact, Gid, Hold, JobFact, JobFilter, JobId, JobOrder, JobState, Nothing, Time, Uid};
use scheduler::{Command, Progress};
use store::{Database, Lease};
use wire::daemon::Authority;

use crate::ledger::Ledger;
use crate::{Error, watermark};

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
    let (ledger, _) = Ledger::salvage(database, lease).await?;
    let reach = Reach { next_job: ledger.state().next_job(), position: ledger.position() };
    ledger.journal.close().await;
    Ok(reach)
}

/// The journal goes on from beyond `past`. If `is_outdated`, any of its jobs may have run since, so none is left to
/// start until somebody says so.
pub async fn resume(database: &Database, lease: &Lease, past: Reach, is_outdated: bool) -> Result<Restored, Error> {
    let (mut ledger, damaged_from) = Ledger::salvage(database, lease).await?;
    let at = Time::from(SystemTime::now());
    ledger.journal.leap(past.position, at);
    // There must be a commit at the new position, even if no job is touched.
    ledger.stage(&Fact { at, event: Some(Event::Configured(ledger.state().head().policy)) });
    let mut restored = Restored { damaged_from, ..Restored::default() };
    if is_outdated || damaged_from.is_some() {
        let waiting = ledger.state().scan().filter(|job| job.is_pending() && job.hold == Hold::None);
        for id in waiting.map(|job| job.id).collect::<Vec<_>>() {
            let change = Some(Change::Held(Hold::User));
            ledger.stage(&Fact { at, event: Some(Event::Job(JobFact { id, change })) });
            restored.held += 1;
        }
        keep_outputs(&mut ledger, at);
        restored.requeued = stop_running(&mut ledger, Verb::Requeue(true), at)?;
        restored.cancelled = stop_running(&mut ledger, Verb::Cancel(Nothing {}), at)?;
    }
    ledger.commit().await??;
    restored.next_job = ledger.state().next_job().max(past.next_job);
    ledger.snapshot(restored.next_job).await?;
    ledger.journal.close().await;
    Ok(restored)
}

/// Outputs that were on their way may have arrived since, and been replaced by newer ones. They are not written again.
fn keep_outputs(ledger: &mut Ledger, at: Time) {
    let delivering = ledger.state().scan().filter(|job| job.shipment_stage() == Some(Stage::Delivering));
    for (job, attempt) in Vec::from_iter(delivering.map(|job| (job.id, job.attempt))) {
        let progress = Progress::Failed("the cluster was restored, and it may have been delivered before".into());
        let decision = scheduler::decide(ledger.state(), Command::Ship { job, attempt, progress }, at);
        for fact in decision.unwrap_or_default().facts {
            ledger.stage(&fact);
        }
    }
}

/// Returns how many the order stopped.
fn stop_running(ledger: &mut Ledger, verb: Verb, at: Time) -> Result<usize, Error> {
    let states = vec![JobState::Running, JobState::Suspended];
    let count =
        |ledger: &Ledger| ledger.state().jobs_holding_nodes().filter(|job| states.contains(&job.state())).count();
    let command = Command::Order {
        caller: Caller { uid: Uid::ROOT, gid: Gid(0), groups: Vec::new() },
        token: wire::random::token().map_err(Error::Runtime)?,
        order: JobOrder { filter: JobFilter { states: states.clone(), ..JobFilter::default() }, verb: Some(verb) },
        recalled: Vec::new(),
    };
    let (before, position) = (count(ledger), ledger.position());
    let decision = scheduler::decide(ledger.state(), command, at);
    let decision = decision.map_err(|refusal| Error::Damaged { position, cause: refusal.to_string() })?;
    decision.facts.iter().for_each(|fact| ledger.stage(fact));
    Ok(before.saturating_sub(count(ledger)))
}
