//! What `sacctmgr` refuses itself. Most messages start with a blank, as Slurm's do.

use std::io;

use model::grammar::LABEL;
use model::{ParseError, Text};

use crate::{Error, Failure};

#[derive(Debug, thiserror::Error)]
pub enum SacctmgrError {
    #[error(" Need name of {entity} to add.")]
    NoName { entity: &'static str },
    #[error(
        " This cluster '{name}' doesn't exist.\n        This one is '{ours}'. Each cluster keeps its own accounts, and \
         joins dbd by itself."
    )]
    OtherCluster { name: Text, ours: String },
    #[error(
        " Parent account '{parent}' doesn't exist on cluster {cluster}\n        \
         Contact your admin to add this account."
    )]
    NoSuchParentOnCluster { parent: Text, cluster: String },
    #[error(" Invalid partition name '{name}'")]
    InvalidPartition { name: Text },
    #[error(" Need name of account to add user to.")]
    NoAccountForUser,
    #[error(
        " This account '{name}' doesn't exist.\n        \
         Contact your admin to add this account."
    )]
    NoSuchAccount { name: Text },
    #[error(" You specified a non-existent user '{name}'.")]
    NoSuchCoordinator { name: String },
    #[error(" You specified a non-existent account '{account}'.")]
    NoSuchCoordinated { account: Text },
    #[error("Can't run this command in readonly mode.")]
    ReadOnly,
    #[error(" Changes Discarded: no answer came. -i commits without asking.")]
    NoAnswer,
    #[error(" Changes Discarded: the answer was not y or n. -i commits without asking.")]
    UnclearAnswer,
    #[error(" A cluster cannot be deleted. `sacctmgr load FILE clean` replaces its accounts.")]
    DeletesCluster,
    #[error(" No conditions given to remove, not executing.")]
    NoConditions,
    #[error(" You are not allowed to remove the root account.")]
    DeletesRootAccount,
    #[error(
        " Error with request: You can not remove the default account of a user{lines}\n \
             Give these users another DefaultAccount first, or delete them."
    )]
    DeletesDefaultAccount { lines: String },
    #[error(" You are not allowed to remove the user root.")]
    DeletesRootUser,
    #[error(
        " Associations listed below have these as their Default QOS.{lines}\n \
         Give them another DefaultQOS first, or -1."
    )]
    DeletesDefaultQos { lines: String },
    #[error(" Unknown option: {word}")]
    UnknownOption { word: Text },
    #[error(" We need a cluster to dump.")]
    NoClusterToDump,
    #[error(" Cluster {name} doesn't exist. This one is {ours}.")]
    NoSuchCluster { name: Text, ours: String },
    #[error(" Can't write file {path}: {cause}")]
    Unwritable { path: Text, cause: io::Error },
    #[error("Unknown field '{name}'")]
    UnknownField { name: Text },
    #[error(" No filename given, specify one with file=''")]
    NoFile,
    #[error(" Unable to read \"{path}\": {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error(" \"{path}\" is past the limit of {limit} bytes")]
    FileTooLarge { path: Text, limit: usize },
    #[error("{cause}\n Problem with line({number}), so nothing is loaded")]
    AtLine { cause: Error, number: usize },
    #[error(" You need to specify a cluster name first, with 'Cluster - NAME' in your file")]
    NoClusterInFile,
    #[error(" You can only load one cluster at a time.")]
    SeveralClusters,
    #[error(" Misformatted line: {line}")]
    Misformatted { line: Text },
    #[error(" A quote is not closed: {line}")]
    OpenQuote { line: Text },
    #[error(" You need to add this parent ({name}) as a child first.")]
    ParentNotAdded { name: Text },
    #[error(" Account {account} cannot go beneath {parent}, which is within it.")]
    Cycle { account: String, parent: String },
    #[error("archive is not supported: use `stokehold archive`")]
    Archive,
    #[error("{verb} is not supported: there is no slurmdbd")]
    NeedsSlurmdbd { verb: &'static str },
    #[error("invalid keyword: {word}")]
    UnknownVerb { word: Text },
    #[error("too many arguments for keyword:{verb}")]
    TooManyWords { verb: &'static str },
    #[error("a line of input is past the limit of {limit} bytes")]
    LineTooLong { limit: usize },
    #[error(" Raw usage can only be set to 0 (zero)")]
    UsageNotZero,
    #[error(" Can't modify the name of an account")]
    RenamesAccount,
    #[error(" You didn't give me anything to set")]
    NothingToSet,
    #[error(" Parent Account {name} doesn't exist.")]
    NoSuchParent { name: Text },
    #[error(" User {name} exists already.")]
    UserExists { name: Text },
    #[error(" NewName is for one user at a time.")]
    RenamesSeveral,
    #[error(
        " Can't modify because these users aren't associated with new default account '{account}'...\n  U = {user} C = {cluster}"
    )]
    NotInDefaultAccount { account: Text, user: String, cluster: String },
    #[error("No valid entity in {verb} command\nInput line must include {entities}")]
    NoEntity { verb: &'static str, entities: &'static str },
    #[error(" {later} would override {earlier}; give it once")]
    Overrides { later: Text, earlier: Text },
    #[error(" Unknown option: {word}\n Use keyword 'where' to modify condition")]
    UnknownSetting { word: Text },
    #[error(" Unknown condition: {word}\n Use keyword 'set' to modify value")]
    UnknownCondition { word: Text },
    #[error("{entity} are not supported: {why}")]
    EntityNotSupported { entity: &'static str, why: &'static str },
    #[error(" Invalid value in {word}: {cause}")]
    InvalidValue { word: Text, cause: ValueError },
    #[error(" Invalid {what} name '{name}': it must be {LABEL}; it has no `=`, and starts with neither + nor -")]
    InvalidName { what: &'static str, name: Text },
    #[error(" You gave a bad qos '{name}'. Valid QOS's are {valid}")]
    UnknownQos { name: Text, valid: String },
    #[error(" Unknown QOS flag used in:\n  '{name}'\n Valid QOS flags are\n  '{valid}'")]
    UnknownQosFlag { name: Text, valid: String },
    #[error(" These associations don't have access to their default qos.{lines}")]
    DefaultQosNotAllowed { lines: String },
}

impl Failure for SacctmgrError {}

/// What is wrong with a setting's value.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error(transparent)]
    Malformed(#[from] ParseError),
    #[error("it is one line of up to {limit} bytes")]
    NotOneLine { limit: usize },
    #[error("give a whole list, or else changes with + and -, but not both")]
    MixedList,
    #[error("only QOS, Preempt and Flags take += and -=")]
    Signed,
    #[error("it is None, Operator or Administrator")]
    AdminLevel,
    #[error("it is a number from 0 to 1000000")]
    UsageFactor,
    #[error("it is requeue, cancel, off or cluster; a preempted job is never suspended")]
    PreemptMode,
}
