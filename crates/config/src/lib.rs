//! One typed schema for every setting, whether it comes from a YAML file, `snap set` or `--set`.
//!
//! [`Layers`] holds each value as it was written, with where it came from, and resolves them into [`Settings`]. A
//! host's own are read by the daemons' executable, and the [`cluster`]'s by the controller.

pub mod cluster;
mod error;
pub mod helper;
mod layers;
mod mode;
mod names;
mod origin;
pub mod reference;
pub mod schema;
pub mod snap;
pub mod table;
mod value;
mod yaml;

pub use error::{Error, JoinError};
pub use layers::{Effective, Layers, check_name};
pub use mode::{Mode, Service};
pub use origin::Origin;
pub use schema::backup::Backups;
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
