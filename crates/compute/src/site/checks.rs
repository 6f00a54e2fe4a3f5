//! The programs that run again and again: the health check and the probes. Each starts again only once its last run
//! is gone, so that those which hang on storage do not pile up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use launch::{ProgramOutcome, SiteProgram, StepKey};
use model::{JobId, ProbeResults};
use tokio::sync::mpsc;

use super::outcome::{failure, printed};
use super::run::ProgramRun;
use super::{probes, script_context};
use crate::clock;
use crate::condition::Health;
use crate::node::Node;
use crate::options::Programs;
use crate::program_keys::CHECK;

/// Until the site's programs are no longer `programs`. A run that is under way then ends unheard.
async fn repeat(
    node: Arc<Node>,
    programs: Arc<Programs>,
    program: SiteProgram,
    interval_seconds: u32,
    only_idle: bool,
    on_outcome: impl Fn(ProgramOutcome),
) {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let program = SiteProgram { timeout_seconds: programs.check_timeout_seconds, ..program };
    let is_wanted = || Arc::ptr_eq(&node.programs(), &programs);
    loop {
        // Until its first check, the node takes no job.
        if only_idle && node.condition.get().health != Health::Unchecked {
            let _ = node.has_jobs.subscribe().wait_for(|has_jobs| !has_jobs).await;
        }
        if !is_wanted() {
            return;
        }
        let attempt = RUNS.fetch_add(1, Ordering::Relaxed) as u32;
        // The time keeps it apart from the runs of this daemon's predecessor.
        let key = StepKey { job: JobId(clock::now().0.unsigned_abs()), attempt, step: CHECK };
        let mut run = ProgramRun::new(node.clone(), key);
        let outcome = run.start(program.clone()).await;
        if is_wanted() {
            on_outcome(outcome);
        }
        run.release().await;
        tokio::time::sleep(Duration::from_secs(interval_seconds.into())).await;
    }
}

pub async fn watch_health(node: Arc<Node>) {
    let mut changes = node.programs.subscribe();
    loop {
        let programs = changes.borrow_and_update().clone();
        if let Some(argv) = &programs.health_check {
            let program = programs.program(argv, script_context("health_check"));
            let checked = node.clone();
            let record = move |outcome| checked.condition.update(|condition| condition.health = health(&outcome));
            tokio::spawn(repeat(
                node.clone(),
                programs.clone(),
                program,
                programs.health_interval_seconds,
                programs.checks_only_idle,
                record,
            ));
        } else {
            node.condition.update(|condition| condition.health = Health::Passed);
        }
        let _ = changes.changed().await;
    }
}

/// A check that exits with an error and prints something has given its own reason.
fn health(outcome: &ProgramOutcome) -> Health {
    let Some(cause) = failure(outcome) else { return Health::Passed };
    match printed(outcome) {
        Some(reason) if cause.starts_with("exited") => Health::Failed(format!("Health check: {reason}")),
        _ => Health::Failed(format!("Health check {cause}")),
    }
}

pub async fn watch_probes(node: Arc<Node>) {
    let mut changes = node.programs.subscribe();
    loop {
        let programs = changes.borrow_and_update().clone();
        if programs.probes.is_empty() {
            node.condition.update(|condition| condition.probes = Some(ProbeResults::default()));
        } else {
            tokio::spawn(merge_probes(node.clone(), programs));
        }
        let _ = changes.changed().await;
    }
}

async fn merge_probes(node: Arc<Node>, programs: Arc<Programs>) {
    let paths = &programs.probes;
    let mut outcomes = spawn_probes(&node, &programs);
    let mut latest = vec![None; paths.len()];
    while let Some((index, outcome)) = outcomes.recv().await {
        let name = paths[index].file_name().unwrap_or_default().to_string_lossy();
        let results = probes::parse(&name, &outcome, latest[index].as_ref());
        if let Some(cause) = failure(&outcome)
            && latest[index].as_ref() != Some(&results)
        {
            tracing::warn!("the probe {name} {cause}");
        }
        latest[index] = Some(results);
        if latest.iter().all(Option::is_some) {
            node.condition.update(|condition| condition.probes = Some(probes::merge(latest.iter().flatten())));
        }
    }
}

/// Each outcome comes with the index of its probe.
fn spawn_probes(node: &Arc<Node>, programs: &Arc<Programs>) -> mpsc::Receiver<(usize, ProgramOutcome)> {
    let (sender, outcomes) = mpsc::channel(2 * programs.probes.len() + 1);
    for (index, path) in programs.probes.iter().enumerate() {
        let program = programs.program(&[path.display().to_string()], script_context("probe"));
        let sender = sender.clone();
        let forward = move |outcome| _ = sender.try_send((index, outcome));
        tokio::spawn(repeat(node.clone(), programs.clone(), program, programs.probe_interval_seconds, false, forward));
    }
    outcomes
}
