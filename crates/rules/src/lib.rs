//! A site's `job_submit.lua`, which may refuse a job or amend it.
//!
//! | Module | Job |
//! |---|---|
//! | `fields` | A job, an update and a partition under the names that Slurm gives a rule, and the way back |
//! | `slot` | How each type of field is written there |
//! | `call` | What a rule is asked, and what it answers |
//! | `sandbox` | Runs one call, with no access to the host |
//! | `worker` | Runs the sandbox in a process of its own, which can be killed |

mod call;
mod fields;
mod sandbox;
mod slot;
#[cfg(test)]
mod tests;
mod worker;

pub use self::call::{Call, Fault, Outcome, Site};
pub use self::sandbox::run;
pub use self::worker::{VERB, question, read_answer, serve};
