//! The programs that run again and again: the health check and the probes. Each starts again only once its last run
//! is gone, so that those which hang on storage do not pile up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use launch::{ProgramOutcome, SiteProgram, StepKey};
use model::JobId;
use tokio::sync::mpsc;

use super::outcome::{failure, printed};
use super::run::ProgramRun;
use super::{probes, script_context};
use crate::clock;
use crate::condition::Health;
use crate::node::Node;
use crate::program_keys::CHECK;

async fn repeat(node: &Arc<Node>, program: SiteProgram, interval_seconds: u32, on_outcome: impl Fn(ProgramOutcome)) {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let program = SiteProgram { timeout_seconds: node.programs.check_timeout_seconds, ..program };
    loop {
        let attempt = RUNS.fetch_add(1, Ordering::Relaxed) as u32;
        // The time keeps it apart from the runs of this daemon's predecessor.
        let key = StepKey { job: JobId(clock::now().0.unsigned_abs()), attempt, step: CHECK };
        let mut run = ProgramRun::new(node.clone(), key);
        on_outcome(run.start(program.clone()).await);
        run.release().await;
        tokio::time::sleep(Duration::from_secs(interval_seconds.into())).await;
    }
}

pub async fn watch_health(node: Arc<Node>) {
    let Some(argv) = &node.programs.health_check else { return };
    let program = node.programs.program(argv, script_context("health_check"));
    let record = |outcome| node.condition.update(|condition| condition.health = health(&outcome));
    repeat(&node, program, node.programs.health_interval_seconds, record).await;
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
    let paths = &node.programs.probes;
    let mut outcomes = spawn_probes(&node);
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
fn spawn_probes(node: &Arc<Node>) -> mpsc::Receiver<(usize, ProgramOutcome)> {
    let (sender, outcomes) = mpsc::channel(2 * node.programs.probes.len() + 1);
    for (index, path) in node.programs.probes.iter().enumerate() {
        let program = node.programs.program(&[path.display().to_string()], script_context("probe"));
        let node = node.clone();
        let sender = sender.clone();
        tokio::spawn(async move {
            let forward = |outcome| _ = sender.try_send((index, outcome));
            repeat(&node, program, node.programs.probe_interval_seconds, forward).await;
        });
    }
    outcomes
}
