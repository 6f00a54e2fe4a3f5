//! `steps.*`: what a step gets unless its command says otherwise.

use model::{Mpi, ParseError};

use super::{Kind, Row, row};
use crate::Service::Controller;
use crate::value::{distinct, flag, seconds};

const LIMITS: &[&str] = &["as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack"];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("steps.mpi", Kind::OneOf(&["pmi2", "pmix", "none"]) => "pmi2", [Controller],
        "For an `srun` with no `--mpi`. With `pmix`, a bare `srun` starts Open MPI.",
        Once |text| steps.mpi = mpi(text)?),
    row!("steps.kill-on-bad-exit", Kind::Flag => "false", [Controller],
        "Whether a step ends when one of its tasks fails.",
        Once |text| steps.kill_on_bad_exit = flag(text)?),
    row!("steps.wait", Kind::Seconds => "0", [Controller],
        "How long a step's other tasks may go on after the first has ended. 0 is for ever.",
        Once |text| steps.wait_seconds = seconds(text, 0)?),
    row!("steps.propagate-except", Kind::SomeOf(LIMITS) => "memlock", [Controller],
        "The submitter's soft limits that a job does not get, or `all`. RDMA needs the node's own `memlock`.",
        Once |text| steps.unpropagated = limits(text)?),
];

fn mpi(text: &str) -> Result<Mpi, ParseError> {
    let named = [Mpi::Pmi2, Mpi::Pmix, Mpi::NoMpi].into_iter().find(|mpi| mpi.name().eq_ignore_ascii_case(text));
    named.ok_or_else(|| ParseError::malformed(text, "pmi2, pmix or none"))
}

fn limits(text: &str) -> Result<Vec<String>, ParseError> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(LIMITS.iter().map(|name| name.to_ascii_uppercase()).collect());
    }
    let limit = |name: &str| {
        let known = LIMITS.iter().find(|known| known.eq_ignore_ascii_case(name));
        known.map(|name| name.to_ascii_uppercase()).ok_or_else(|| ParseError::malformed(name, "a limit, such as stack"))
    };
    distinct(text, limit, String::clone)
}
