//! Site programs are launched like steps, so each kind has a step id of its own. Slurm's special ids are above these.

use launch::StepKey;
use model::{JobId, StepId};

pub const PROLOG: StepId = StepId(0xffff_ff00);
pub const EPILOG: StepId = StepId(0xffff_ff01);
/// The health check or a probe. The key's job id is the number of the run.
pub const CHECK: StepId = StepId(0xffff_ff02);
/// A program that the controller calls for, such as the mail program. The key's job id is the number of the call.
pub const CALL: StepId = StepId(0xffff_ff03);

/// Each kind, with its name in the helper's records on disk.
pub const KINDS: [(StepId, &str); 4] = [(PROLOG, "prolog"), (EPILOG, "epilog"), (CHECK, "check"), (CALL, "errand")];

pub fn of_call(id: u64) -> StepKey {
    StepKey { job: JobId(id), attempt: 0, step: CALL }
}

pub fn is_program(key: StepKey) -> bool {
    KINDS.iter().any(|(step, _)| *step == key.step)
}
