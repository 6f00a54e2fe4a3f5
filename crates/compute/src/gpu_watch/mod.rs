//! Keeps the node true to the host's GPUs: publishes their readings, drains it while one is missing or they cannot be
//! watched, and has the daemon start again when they have changed.
//!
//! A node's inventory is fixed for the daemon's life, and comes from the record of its GPUs. So it joins with all of
//! them at once, however long their driver takes, and is drained until the watcher has confirmed them.

mod known;
mod record;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use launch::{GpuReport, GpuWatch};
use tokio::time::{Instant, timeout};
use transport::Backoff;

use crate::condition::Health;
use crate::node::Node;
use crate::program_keys;
pub use known::KnownGpus;
use known::{Change, Verdict};
use watcher::Watcher;

/// Details that keep changing, as a faulty link's do, restart the daemon no more often than this.
const DETAILS_WAIT: Duration = Duration::from_secs(60);

/// Returns when the daemon is to start again, to offer the GPUs that it has just recorded.
pub async fn watch(node: Arc<Node>, mut known: KnownGpus, order: GpuWatch) {
    let started = Instant::now();
    let patience = u64::from(order.interval_seconds) + u64::from(node.programs().check_timeout_seconds);
    let mut backoff = Backoff::default();
    loop {
        let mut has_reported = false;
        let failure = match Watcher::start(&node.helper, &order).await {
            Err(failure) => failure,
            Ok(mut watcher) => loop {
                match timeout(Duration::from_secs(patience), watcher.next()).await {
                    Ok(Ok(report)) if take(&node, &mut known, &report, started) => return,
                    Ok(Ok(_)) => {
                        has_reported = true;
                        backoff.reset();
                    }
                    Ok(Err(failure)) => break failure,
                    Err(_) => break watcher::Error::Silent { seconds: patience },
                }
            },
        };
        node.gpu_readings.send_replace(Vec::new());
        // One that worked and has ended is only replaced. If the next does not work, a lost GPU would go unnoticed.
        if !has_reported || matches!(failure, watcher::Error::Silent { .. }) {
            set_fault(&node, Some(failure.to_string()));
        }
        backoff.pause("starting another GPU watcher", failure).await;
        tokio::time::sleep(Duration::from_secs(order.interval_seconds.into())).await;
    }
}

/// Says whether the daemon is to start again.
fn take(node: &Node, known: &mut KnownGpus, report: &GpuReport, started: Instant) -> bool {
    node.gpu_readings.send_replace(known.readings(report));
    known.log_news(report);
    let fault = match known.judge(report) {
        Verdict::Fault(fault) => Some(fault),
        Verdict::Unchanged => known.shortfall(),
        // Running jobs hold their GPUs by number.
        Verdict::Changed(Change::Devices) if !is_idle(node) => {
            Some("GPUs have changed, and are taken up when the node's jobs have ended".into())
        }
        Verdict::Changed(Change::Details) if known.binding_record().is_some() && started.elapsed() < DETAILS_WAIT => {
            known.shortfall()
        }
        Verdict::Changed(change) => match known.record(report) {
            Ok(()) if change == Change::RecordOnly => known.shortfall(),
            Ok(()) => return true,
            Err(error) if change == Change::Devices => Some(format!("GPUs have changed, but {error}")),
            Err(error) => {
                tracing::warn!("{error}");
                known.shortfall()
            }
        },
    };
    set_fault(node, fault);
    false
}

fn is_idle(node: &Node) -> bool {
    let listing = node.registry.listing.borrow();
    listing.is_complete && listing.steps.keys().all(|key| program_keys::is_program(*key))
}

fn set_fault(node: &Node, fault: Option<String>) {
    node.condition.update(|condition| {
        match (&condition.gpus, &fault) {
            (Health::Failed(before), Some(fault)) if before == fault => {}
            (_, Some(fault)) => tracing::warn!("{fault}"),
            (Health::Failed(_), None) => tracing::info!("the GPUs are all there again"),
            (_, None) => {}
        }
        condition.gpus = fault.map_or(Health::Passed, Health::Failed);
    });
}
