//! srun's end of a step: the tasks' input and output, signals, the terminal, and the exit status.

pub mod binding;
pub mod plan;

use wire::{Grant, Invocation};

use crate::Error;

/// Relays everything until each task has ended and its output is written, and returns srun's exit status.
///
/// The tasks start once this has attached. It says what went wrong with them itself, catches signals from here on
/// whichever thread they reach, cancels the step when it must, and notices a step that ended without a word from a
/// node. The caller holds the tether in another thread, and then awaits the recorded end.
pub fn relay(grant: &Grant, invocation: &Invocation) -> Result<u8, Error> {
    let _ = invocation;
    Err(Error::failed(format!("this build cannot relay the streams of step {}.{}", grant.job.id, grant.step.id)))
}
