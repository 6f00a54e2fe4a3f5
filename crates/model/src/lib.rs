//! The domain's types and Slurm's grammars. No I/O, and no clock: the time is always an argument.
//!
//! The records are generated from `proto/`, which is the one description of what is stored and sent. Their single
//! values and enumerations are the hand-written types of this crate.

mod blob;
mod codes;
pub mod condor;
pub mod database;
pub mod environment;
mod filter;
pub mod grammar;
mod history;
mod index_set;
mod job;
pub mod limits;
mod members;
mod money;
mod node;
mod refusal;
pub mod roster;
mod shared_spec;
mod text;
mod usage;
mod values;

mod known_codes {
    include!(concat!(env!("OUT_DIR"), "/known_codes.rs"));
}

#[allow(clippy::large_enum_variant, reason = "the variants mirror the schema")]
mod records {
    include!(concat!(env!("OUT_DIR"), "/stokehold.model.rs"));
}

pub use blob::BlobId;
pub use codes::*;
pub use grammar::ParseError;
pub use index_set::IndexSet;
pub use records::*;
pub use shared_spec::{SharedSpec, SpecNumbers};
pub use text::Text;
pub use values::*;

/// What the tests of every crate share.
pub mod testing {
    /// The seed of every property test, so that a failure in CI can be repeated. `STOKEHOLD_SEED`, read when the
    /// tests are compiled, picks another.
    pub fn seed() -> u64 {
        option_env!("STOKEHOLD_SEED").and_then(|seed| seed.parse().ok()).unwrap_or(1)
    }

    /// Settings for `proptest!`: `#![proptest_config(model::seeded!(256))]`.
    #[macro_export]
    macro_rules! seeded {
        ($cases:expr) => {
            ::proptest::test_runner::Config {
                cases: $cases,
                rng_seed: ::proptest::test_runner::RngSeed::Fixed($crate::testing::seed()),
                failure_persistence: None,
                ..Default::default()
            }
        };
    }
}
