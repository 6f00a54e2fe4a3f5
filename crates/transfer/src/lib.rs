//! Packs and unpacks the files that travel with a job. It runs in the commands and in `step`, always as the files'
//! owner, and never in a daemon.
//!
//! Everything goes a chunk at a time, each named by its SHA-256. So memory is bounded, equal content is stored once,
//! and a transfer resumes by repeating one request.

pub mod content;
mod encoding;
mod error;
pub mod outputs;
pub mod pack;
pub mod paths;
pub mod plan;
mod records;
mod request;
pub mod shared_folder;
pub mod spool;
#[cfg(test)]
mod tests;
pub mod unpack;
pub mod upload;

pub use content::digest;
pub use error::{Error, Faults, UploadError, failed_to, strerror};
pub use records::*;
pub use request::{Request, TaskRequest};
