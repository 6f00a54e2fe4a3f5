//! What `scontrol` refuses itself.

use std::io;

use model::{ParseError, Text};

use crate::Failure;

#[derive(Debug, thiserror::Error)]
pub enum ScontrolError {
    #[error("Invalid input: {word}=; {key} can only be set outright, with =")]
    Signed { word: Text, key: Text },
    #[error("--json is not supported with `{verb}`")]
    VerbInJson { verb: &'static str },
    #[error("`{name}` is not supported")]
    VerbNotSupported { name: &'static str },
    #[error("`{word}` is not supported")]
    WordNotSupported { word: Text },
    #[error("`write config` is not supported")]
    WriteConfig,
    #[error("a line of input is past the limit of {limit} bytes")]
    LineTooLong { limit: usize },
    #[error("--json is not supported with `show {entity}`, only with {others}")]
    EntityInJson { entity: &'static str, others: String },
    #[error("`show {name}` is not supported")]
    ShowNotSupported { name: &'static str },
    #[error("host list is empty: give one, or run this inside a job")]
    NoHostList,
    #[error("`create NodeName` is not supported: a node appears when its machine joins the cluster")]
    CreatesNode,
    #[error("Invalid creation entity: {entity}; write PartitionName=NAME or reservation")]
    InvalidCreation { entity: Text },
    #[error("Proper format is 'delete <ENTITY>=<ID>' or 'delete <ENTITY> <ID>'")]
    InvalidDeletion,
    #[error("`update {name}` is not supported")]
    UpdateNotSupported { name: &'static str },
    #[error("No changes specified")]
    NoChanges,
    #[error("{key}={value} would override {first}={earlier}, as they set the same thing; give it once")]
    Overrides { key: &'static str, value: Text, first: &'static str, earlier: Text },
    #[error("Invalid input: {word}; write Key=value")]
    NoValue { word: Text },
    #[error("Update of this parameter is not supported: {pair}{hint}")]
    UnknownKey { pair: Text, hint: String },
    #[error("Invalid {key} value: {cause}")]
    InvalidValue { key: &'static str, cause: ParseError },
    #[error("MinMemoryCPU and MinMemoryNode are mutually exclusive")]
    TwoMemories,
    #[error("Invalid WorkDir value: `{value}`: {cause}")]
    InvalidWorkDir { value: Text, cause: io::Error },
    #[error("{key} takes hosts with no port; a node's port is in its compute.listen")]
    HostWithPort { key: String },
    #[error("{key} must have one entry for each node: it has {given}, for {nodes}")]
    HostCount { key: String, given: usize, nodes: usize },
    #[error("You must specify a reason when DOWNING or DRAINING a node. Request denied")]
    NoReason,
    #[error("all are allowed at present, so give the whole list in place of `{value}`")]
    AllAreAllowed { value: Text },
    #[error("without `{value}` none would be allowed; use State=DRAIN to close it")]
    NoneAllowed { value: Text },
    #[error("write {key}=NODES, {key}+=NODES or {key}-=NODES, and nothing else")]
    InvalidPowerUpdate { key: &'static str },
}

impl Failure for ScontrolError {}
