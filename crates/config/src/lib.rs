//! One typed schema for every setting, whether it comes from a YAML file, `snap set` or `--set`.
//!
//! [`Layers`] holds each value as it was written, with where it came from, and resolves them into [`Settings`]. The
//! daemons never read settings: their executable does, and hands each what it needs.

pub mod helper;
mod join;
mod layers;
mod mode;
pub mod reference;
pub mod schema;
mod settings;
pub mod snap;
mod spaces;
pub mod table;
mod value;
pub mod yaml;

use std::io;
use std::path::PathBuf;

use model::{ParseError, Text};

pub use layers::{Effective, Layers, Origin};
pub use mode::{Mode, Service};
pub use schema::compute::Compute;
pub use schema::controller::Controller;
pub use schema::dbd::Dbd;
pub use schema::general::controller_address;
pub use schema::metrics::Metrics;
pub use schema::prices::Prices;
pub use schema::site::Site;
pub use schema::transfer::Transfer;
pub use settings::Settings;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{origin}: there is no setting `{key}`; the nearest is `{nearest}`")]
    UnknownKey { origin: Origin, key: Text, nearest: String },
    #[error("{origin}: {key}: {source}{}", nearest.map(|word| format!("; the nearest is `{word}`")).unwrap_or_default())]
    Value { origin: Origin, key: Text, source: ParseError, nearest: Option<&'static str> },
    #[error("{origin}: `{assignment}` is not KEY=VALUE")]
    Assignment { origin: Origin, assignment: Text },
    #[error("{origin}: {fault}")]
    Document { origin: Origin, fault: yaml::Fault },
    #[error("{first} and {second} are both the default partition; set partitions.{first}.default=false")]
    TwoDefaults { first: String, second: String },
    #[error("partitions.{0}.default-time is longer than partitions.{0}.max-time")]
    DefaultTime(String),
    #[error("power.pools needs a power.resume-program, to make their nodes")]
    UnwakeablePools,
    #[error("join: {0}")]
    Join(String),
    #[error("{key} {why}")]
    Database { key: &'static str, why: &'static str },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
}
