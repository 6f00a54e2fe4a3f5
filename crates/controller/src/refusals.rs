//! The checks and refusals that several kinds of request share.

use std::fmt::Display;
use std::time::Instant;

use model::{Refusal, RefusalKind, Uid, limits};
use scheduler::State;

use crate::clock::uptime_ms;

pub fn storage(error: &store::Error) -> Refusal {
    match error {
        // An earlier try at the same request may have been committed, so the caller is to ask again.
        store::Error::Unreachable { .. } | store::Error::Uncertain { .. } | store::Error::Deposed => {
            RefusalKind::Unavailable.because(error)
        }
        error => nothing_changed(error),
    }
}

pub fn nothing_changed(cause: &dyn Display) -> Refusal {
    RefusalKind::Storage.because(format!("{cause}; nothing was changed"))
}

/// `expires_ms` counts from the start of the term.
pub fn check_expiry(expires_ms: Option<u64>, started: Instant) -> Result<(), Refusal> {
    if expires_ms.is_some_and(|expires| expires < uptime_ms(started)) {
        return Err(RefusalKind::Stale.because("the controller did not get to the request in time"));
    }
    Ok(())
}

pub fn check_size(what: &str, bytes: usize) -> Result<(), Refusal> {
    if bytes > limits::SPEC_BYTES {
        let limit = limits::SPEC_BYTES >> 20;
        return Err(RefusalKind::Limit.because(format!("the {what} has {bytes} bytes, and the limit is {limit} MiB")));
    }
    Ok(())
}

/// A compute node speaks only for users who have a job on it: whoever takes one node over has not taken the cluster.
pub fn check_user_on_node(state: &State, node: &str, uid: Uid) -> Result<(), Refusal> {
    if state.jobs_on(node).any(|job| job.uid == uid) {
        return Ok(());
    }
    let detail = format!("from the compute node {node}, only users with a job there may do that");
    Err(RefusalKind::AccessDenied.because(detail))
}
