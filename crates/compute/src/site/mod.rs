//! The site's own programs. Each runs on the host through the helper's ordinary launch, under a `step` of its own, as
//! the site's account.

mod account;
pub mod checks;
pub mod outcome;
mod probes;
pub mod run;

use model::environment::Environment;

/// The variable by which a program knows what it is run for, as in Slurm.
pub fn script_context(name: &str) -> Vec<u8> {
    Environment::from_iter([("SLURM_SCRIPT_CONTEXT", name)]).to_bytes()
}
