//! What `sreport` refuses itself.

use model::Text;

use crate::Failure;

#[derive(Debug, thiserror::Error)]
pub enum SreportError {
    #[error("Unknown condition: {word}; {report} does not take it")]
    UnknownCondition { word: Text, report: &'static str },
    #[error("the start, {start}, is not before the end")]
    EmptyPeriod { start: String },
    #[error("too few arguments for keyword:{verb}")]
    TooFewWords { verb: Text },
    #[error("only `cluster` and `user` reports exist; see `sacct` and `stokehold cost`")]
    KindNotSupported,
    #[error("invalid keyword: {word}")]
    UnknownVerb { word: Text },
    #[error("a line is past the limit of {limit} bytes")]
    LineTooLong { limit: usize },
    #[error("Not valid report {word}; there are {known}")]
    UnknownReport { word: Text, known: String },
    #[error("No valid TRES given: {name}")]
    InvalidTres { name: Text },
    #[error("TRES node usage is not reported in the Cluster Utilization report; use cpu")]
    NodeUtilization,
    #[error("Unknown field '{name}'; this report has {known}")]
    UnknownField { name: Text, known: String },
    #[error("the format is past the limit of {limit} fields")]
    TooManyFields { limit: usize },
}

impl Failure for SreportError {}
