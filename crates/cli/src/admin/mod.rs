//! `stokehold` itself: our own commands, which Slurm does not have.

pub mod archive;
pub mod audit;
pub mod authority;
pub mod backup;
pub mod config;
pub mod confinement;
pub mod cost;
pub mod doctor;
mod gpu_summary;
pub mod import;
mod ineffective;
pub mod logs;
pub mod members;
pub mod output;
pub mod prices;
pub mod settings;
pub mod simulate;
pub mod ssh;
pub mod status;
pub mod top;
pub mod why;
