//! The programs that run again and again: the health check and the probes. Each starts again only once its last run
//! is gone, so that those which hang on storage do not pile up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use launch::{ProgramOutcome, SiteProgram, StepKey};
use model::{JobId, ProbeResults};
use tokio::sync::mpsc;

use super::run::Run;
use super::{CHECK, Condition, context, failure, findings, said};
use crate::{Node, alarm};

/// What the node's condition is until its programs have spoken.
pub fn first_condition(programs: &super::Programs) -> Condition {
    let findings = programs.probes.is_empty().then(ProbeResults::default);
    Condition { is_unchecked: programs.health_check.is_some(), findings, ..Condition::default() }
}

async fn repeat(node: &Arc<Node>, program: SiteProgram, seconds: u32, hear: impl Fn(ProgramOutcome)) {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let program = SiteProgram { timeout_seconds: node.programs.check_timeout_seconds, ..program };
    loop {
        // The time keeps it apart from the runs of this daemon's predecessor.
        let attempt = RUNS.fetch_add(1, Ordering::Relaxed) as u32;
        let key = StepKey { job: JobId(alarm::now().0.unsigned_abs()), attempt, step: CHECK };
        let mut run = Run::new(node.clone(), key);
        hear(run.start(program.clone()).await);
        run.release().await;
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    }
}

pub async fn watch_health(node: Arc<Node>) {
    let Some(words) = &node.programs.health_check else { return };
    let hear = |outcome: ProgramOutcome| {
        let sickness = outcome.failure.as_ref().map(|cause| match said(&outcome) {
            Some(said) if cause.starts_with("exited") => format!("Health check: {said}"),
            _ => format!("Health check {}", failure(&outcome).unwrap_or_default()),
        });
        node.change_condition(|condition| (condition.sickness, condition.is_unchecked) = (sickness, false));
    };
    let program = node.programs.program(words, context("health_check"));
    repeat(&node, program, node.programs.health_interval_seconds, hear).await;
}

pub async fn watch_probes(node: Arc<Node>) {
    let probes = &node.programs.probes;
    let (sender, mut heard) = mpsc::channel(2 * probes.len() + 1);
    for (index, path) in probes.iter().enumerate() {
        let (node, sender) = (node.clone(), sender.clone());
        let program = node.programs.program([&path.display().to_string()], context("probe"));
        tokio::spawn(async move {
            let hear = |outcome| _ = sender.try_send((index, outcome));
            repeat(&node, program, node.programs.probe_interval_seconds, hear).await;
        });
    }
    drop(sender);
    let mut last = vec![None; probes.len()];
    while let Some((index, outcome)) = heard.recv().await {
        let name = probes[index].file_name().unwrap_or_default().to_string_lossy();
        let found = findings::read(&name, &outcome, last[index].as_ref());
        if let Some(cause) = failure(&outcome).filter(|_| last[index].as_ref() != Some(&found)) {
            tracing::warn!("the probe {name} {cause}");
        }
        last[index] = Some(found);
        if last.iter().all(Option::is_some) {
            node.change_condition(|condition| condition.findings = Some(findings::merge(last.iter().flatten())));
        }
    }
}
