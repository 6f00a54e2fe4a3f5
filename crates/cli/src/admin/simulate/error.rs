//! Why there is nothing to replay.

use std::io;

use model::Text;

use crate::Failure;

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error("there is no job to replay{refusal}")]
    NoJob { refusal: String },
    #[error("the rules failed: {0}")]
    Rules(rules::Fault),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error("{path} is compressed; unpack it with gunzip")]
    Compressed { path: Text },
    #[error("{path} has old Mac line endings (CR); convert them with: tr '\\r' '\\n'")]
    MacLineEnds { path: Text },
    #[error("{path} has more jobs than the limit of {limit}")]
    TooManyJobs { path: Text, limit: usize },
    #[error("{path}, line {line}: `{word}` is not a number")]
    NotANumber { path: Text, line: u64, word: Text },
    #[error("{path}, line {line}: a job has 18 fields, and this has {count}")]
    TooFewFields { path: Text, line: u64, count: usize },
}

impl Failure for SimulateError {}
