//! The node daemon. It asks the helper to start what the controller assigns, and enforces time limits.
//!
//! It keeps almost nothing of its own. After a restart the helper lists what is running, each `step` connects again
//! with its result if it has one, and the controller says again what should be there. It never touches a user's path.

mod agent;
mod cache;
mod clock;
mod condition;
mod control;
mod daemon;
mod device_files;
mod energy;
mod event;
mod file_connections;
mod gpu_account;
mod gpu_processes;
mod gpu_share;
mod gpu_watch;
mod hardware;
mod helper;
mod idle_clock;
mod inbox;
mod job_records;
mod launch_test;
mod listeners;
pub mod metrics;
mod node;
mod node_files;
mod options;
mod program_keys;
mod prolog_epilog;
mod rapl;
mod reconfigure;
mod registry;
mod site;
mod spares;
mod step;
mod stuck;
mod timer;
mod uplink;
mod wake_on_lan;

pub use daemon::{Error, Restart, run};
pub use options::{Options, Programs};
pub use reconfigure::Resolve;
