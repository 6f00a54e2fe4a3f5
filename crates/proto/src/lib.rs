//! The encodings of the journal and the wire.
//!
//! Everything that is stored or sent is a plain Rust type, which is turned into a Protocol Buffers message only to be
//! written, and checked as it is read. `proto/` has the schema of all of them; what a field means is written on the
//! Rust type of the same name. The crate that owns a type ties it to the schema with [`message!`], [`oneof!`] or
//! [`enumeration!`], and the compiler then holds the two to the same fields. Those of `model` are tied here.
//!
//! The schema grows by new tags, and never reuses one. `required` only means that the Rust field is no `Option`: a
//! reader takes a missing field as its default.

mod convert;
mod domain;
mod error;
pub mod frame;
pub mod invitation;
mod macros;
mod message;

/// The generated types. Only the code that ties a type to its message names them.
#[allow(clippy::large_enum_variant, reason = "the variants mirror the schema")]
pub mod schema {
    include!(concat!(env!("OUT_DIR"), "/stokehold.rs"));
}

pub use convert::Convert;
pub use domain::{BRIEF_BYTES, JOB_CODEC, PieceReader, PieceWriter, append_fact, encode_job_without_spec};
pub use error::DecodeError;
pub use message::Message;
