//! Traces the processes in each reading of the GPUs to their steps, and hands the readings to the agent.
//!
//! It goes by a process's ancestors, as `step` adopts its orphans. Confinement hides other users' cgroups from this
//! daemon, but not their processes' parents; and that works where there are no cgroups too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use launch::StepKey;
use model::grammar::gres::GPU;
use model::{GpuProcess, GpuReading};
use tokio::time::timeout;

use crate::event::Event;
use crate::gpu_share::{LONGEST_GAP, TracedProcess, TracedReading};
use crate::node::Node;

/// Readings go on without a helper that is away, with their processes untraced.
const HELPER_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_ANCESTORS: usize = 64;

pub async fn follow(node: Arc<Node>) {
    if node.inventory.count_of(GPU) == 0 {
        return;
    }
    let mut latest = node.gpu_readings.subscribe();
    latest.mark_changed();
    loop {
        let readings = match timeout(LONGEST_GAP, latest.changed()).await {
            Ok(Ok(())) => latest.borrow_and_update().clone(),
            Ok(Err(_)) => return,
            // A watcher that hangs must not leave its last reading standing.
            Err(_) => Vec::new(),
        };
        let mut steps = BTreeMap::new();
        if readings.iter().any(|reading| !reading.processes.is_empty()) {
            steps = timeout(HELPER_TIMEOUT, node.helper.steps_by_pid()).await.unwrap_or_default();
        }
        node.events.send(Event::GpusRead(readings.iter().map(|reading| trace(reading, &steps)).collect())).await;
    }
}

fn trace(reading: &GpuReading, steps: &BTreeMap<u32, StepKey>) -> TracedReading {
    let traced = |&GpuProcess { pid, utilisation, used_bytes }: &GpuProcess| {
        let mut line = std::iter::successors(Some(pid), |pid| parent(*pid)).take(MOST_ANCESTORS);
        TracedProcess { step: line.find_map(|pid| steps.get(&pid).copied()), utilisation, used_bytes }
    };
    TracedReading {
        gpu: reading.index,
        utilisation: reading.utilisation,
        used_bytes: reading.used_bytes,
        millijoules: reading.millijoules,
        processes: reading.processes.iter().map(traced).collect(),
    }
}

/// The kernel escapes a newline in the process's name here, so that cannot forge the line.
fn parent(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use model::StepId;

    use super::*;

    #[test]
    fn a_process_is_of_the_step_that_it_descends_from() {
        let key = StepKey { step: StepId(3), ..StepKey::default() };
        let steps = BTreeMap::from([(std::os::unix::process::parent_id(), key)]);
        let processes = [std::process::id(), u32::MAX].map(|pid| GpuProcess { pid, ..GpuProcess::default() });
        let traced = trace(&GpuReading { processes: processes.into(), ..GpuReading::default() }, &steps);
        assert_eq!(traced.processes.iter().map(|it| it.step).collect::<Vec<_>>(), [Some(key), None]);
    }
}
