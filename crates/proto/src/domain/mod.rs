//! How the types of `model` are encoded.

mod briefs;
mod cluster;
mod crontab;
mod invocation;
mod job;
mod job_list;
mod job_parts;
mod journal;
mod order;
mod plain;
mod settings;
mod values;

pub use briefs::BRIEF_BYTES;
pub use job::{JOB_CODEC, encode_job_without_spec};
pub use job_list::{PieceReader, PieceWriter};
pub use journal::append_fact;
