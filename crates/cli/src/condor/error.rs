//! What HTCondor's commands refuse themselves.

use std::io;

use model::{JobId, ParseError, Text};

use crate::{Error, Failure};

#[derive(Debug, thiserror::Error)]
pub enum CondorError {
    #[error("cannot write the log {path}: {cause}")]
    LogUnwritable { path: Text, cause: io::Error },
    #[error("Couldn't open {path}: {cause}")]
    LogNotOpened { path: Text, cause: io::Error },
    #[error("cannot read {path}: {cause}")]
    LogUnreadable { path: Text, cause: io::Error },
    #[error("This log does not mention any such job")]
    JobNotInLog,
    #[error("{word} is not UTF-8")]
    NotUtf8 { word: Text },
    #[error("the submit file has no queue statement")]
    NoQueueStatement,
    #[error("getenv: {cause}")]
    Getenv { cause: globset::Error },
    #[error("{}", Text::from(.cause.to_string()))]
    File { cause: LineError },
    #[error("{cause}; cluster {id} is removed")]
    Unlogged { cause: Error, id: JobId },
    #[error("cluster {id} was submitted, and may be held: {cause}")]
    NotReleased { id: JobId, cause: Error },
    #[error("{}", at(*.line, .cause))]
    AtLine { line: usize, cause: LineError },
}

impl Failure for CondorError {}

/// What is wrong with one line of a submit file.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("`{text}` is not a number")]
    NotANumber { text: String },
    #[error("the limit for a value is {limit} bytes")]
    TooLong { limit: usize },
    #[error("{name}: {cause}")]
    InCommand { name: String, cause: Box<LineError> },
    #[error("$$(...) is not supported")]
    LateMacro,
    #[error("$({inside}) refers to itself, or expands too far")]
    Recursive { inside: String },
    #[error("$INT takes the formats %d and %0Nd, and not {format}")]
    IntFormat { format: String },
    #[error("${function}(...) is not supported")]
    Function { function: String },
    #[error("{name} is not supported")]
    NotSupported { name: String },
    #[error("{number} is not known yet when this is needed")]
    UnknownYet { number: &'static str },
    #[error("{value} is out of range")]
    OutOfRange { value: String },
    #[error("only {allowed} is supported")]
    Only { allowed: &'static str },
    #[error("{cause}")]
    NoFolder { cause: api::submitter::NoCurrentFolder },
    #[error("no executable was given. Is '{name}' a typo?")]
    MisspeltExecutable { name: String },
    #[error("no executable was given")]
    NoExecutable,
    #[error("there is no {kind} {path}")]
    Missing { kind: &'static str, path: Text },
    #[error("this goes against should_transfer_files = no")]
    TransferIsOff,
    #[error("`{text}` is neither NAME = VALUE nor a queue statement")]
    Unknown { text: String },
    #[error("-queue is given as well")]
    SecondQueue,
    #[error("{total} jobs are past the limit of {limit}")]
    TooManyJobs { total: u64, limit: u64 },
    #[error(
        "job {process} differs from job 0 in its requests, requirements, priority, hold, getenv, batch name, group or \
         should_transfer_files; submit it on its own"
    )]
    Differs { process: String },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: String, cause: io::Error },
    #[error("{path} is past the limit of {limit} bytes")]
    FileTooLarge { path: String, limit: u64 },
    #[error("{path} is not text")]
    NotText { path: String },
    #[error("{text} is less than no jobs")]
    NegativeCount { text: String },
    #[error("the list has no line with its closing parenthesis")]
    OpenList,
    #[error("items from a command are not supported")]
    ItemsFromCommand,
    #[error("[{slice}] is not [START:END] or [START:END:STEP] with a step above 0")]
    Slice { slice: String },
    #[error("{pattern}: only * and ? are supported in a pattern")]
    Brackets { pattern: String },
    #[error("the value must end with its closing double quote, and double any other")]
    OpenDoubleQuote,
    #[error("a single quote is not closed")]
    OpenSingleQuote,
    #[error("a double quote needs a backslash before it, unless the whole value is in double quotes")]
    BareDoubleQuote,
    #[error("`{entry}` is not NAME=value")]
    NotAVariable { entry: String },
    #[error("`{value}` is neither true nor false")]
    NotATruth { value: String },
    #[error("`{value}` is not a size, such as 512 or 2GB")]
    NotASize { value: String },
    #[error("a backslash in a file's name is not supported")]
    Backslash,
    #[error("`{entry}` is not NAME = PATH")]
    NotARemap { entry: String },
    #[error(transparent)]
    Value(#[from] ParseError),
    #[error(transparent)]
    Pattern(#[from] globset::Error),
}

/// Line 0 is the command line.
pub fn at(line: usize, what: impl std::fmt::Display) -> String {
    let what = Text::from(what.to_string()).clipped(1000);
    if line == 0 {
        format!("on the command line: {what}")
    } else {
        format!("on line {line} of the submit file: {what}")
    }
}
