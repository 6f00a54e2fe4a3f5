//! One typed schema for every setting, whether it comes from a YAML file, `snap set` or `--set`.
//!
//! [`Layers`] holds each value as it was written, with where it came from, and resolves them into [`Settings`]. The
//! daemons never read settings: their executable does, and hands each what it needs.

mod error;
pub mod helper;
mod layers;
mod mode;
mod origin;
pub mod reference;
pub mod schema;
pub mod snap;
pub mod table;
mod value;
mod yaml;

pub use error::{Error, JoinError};
pub use layers::{Effective, Layers};
pub use mode::{Mode, Service};
pub use origin::Origin;
pub use schema::compute::Compute;
pub use schema::controller::Controller;
pub use schema::dbd::Dbd;
pub use schema::general::controller_address;
pub use schema::metrics::Metrics;
pub use schema::prices::Prices;
pub use schema::settings::Settings;
pub use schema::site::Site;
pub use schema::transfer::Transfer;
pub use yaml::DocumentError;
