//! The domain in plain Rust, and Slurm's grammars.
//!
//! There is no I/O here and no clock: the time is always an argument. How these types are stored and sent is the
//! business of the crate `proto`.

mod allocation;
pub mod associations;
mod audit;
mod briefs;
mod broadcast;
mod caller;
mod codes;
pub mod condor;
mod container;
mod crontab;
pub mod database;
mod declared;
mod dependency;
pub mod environment;
mod epilog;
mod fact;
mod fair_share;
mod filter;
mod gpu_usage;
pub mod grammar;
mod history;
mod index_set;
mod inventory;
mod invocation;
mod job;
pub mod limits;
mod mail;
mod members;
mod money;
mod node;
mod node_set;
mod order;
mod partition;
mod payload;
mod policy;
mod price;
mod refusal;
mod reservation;
mod resources;
mod settings;
mod signal;
mod simulation;
mod snapshot;
mod status;
mod step;
mod text;
mod ticket;
pub mod tres;
mod tres_weights;
mod usage;
mod values;

pub use allocation::*;
pub use associations::{
    Account, Association, AssociationEdit, AssociationEntry, AssociationKey, Limit, NameList, Person, Qos, QosChoice,
    TresCount, User,
};
pub use audit::*;
pub use briefs::*;
pub use broadcast::*;
pub use caller::*;
pub use codes::*;
pub use container::*;
pub use crontab::*;
pub use declared::*;
pub use dependency::*;
pub use epilog::*;
pub use fact::*;
pub use fair_share::*;
pub use filter::*;
pub use gpu_usage::*;
pub use grammar::ParseError;
pub use index_set::*;
pub use inventory::*;
pub use invocation::*;
pub use job::*;
pub use mail::*;
pub use members::*;
pub use node::*;
pub use node_set::*;
pub use order::*;
pub use partition::*;
pub use payload::*;
pub use policy::*;
pub use price::*;
pub use refusal::*;
pub use reservation::*;
pub use resources::*;
pub use settings::*;
pub use signal::*;
pub use simulation::*;
pub use snapshot::*;
pub use status::*;
pub use step::*;
pub use text::*;
pub use ticket::*;
pub use tres::Tres;
pub use tres_weights::TresWeights;
pub use usage::*;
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
