//! Why settings are refused.

use std::io;
use std::path::PathBuf;

use model::{HardwareError, ParseError, Roles, Text};

use crate::origin::Origin;
use crate::yaml::DocumentError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{origin}: there is no setting `{key}`; the nearest is `{nearest}`")]
    UnknownKey { origin: Origin, key: Text, nearest: String },
    #[error(
        "{0} is a setting of the helper, which no cluster may change: use `snap set stokehold-helper` on each host"
    )]
    OfHelper(String),
    #[error("{0} is each host's own, and the journal does not keep it: use `snap set` or config.d on that host")]
    Local(String),
    #[error("{0} has one value for the whole cluster, and takes no list of hosts")]
    NotPerHost(String),
    #[error("the hosts: {0}")]
    Hosts(ParseError),
    #[error("the cluster's settings would pass the limit of {} bytes", model::limits::SETTINGS_BYTES)]
    TooMuch,
    #[error("{origin}: {key}: {source}{}", nearest.map(|word| format!("; the nearest is `{word}`")).unwrap_or_default())]
    Value { origin: Origin, key: Text, source: ParseError, nearest: Option<&'static str> },
    #[error("{origin}: `{assignment}` is not KEY=VALUE")]
    Assignment { origin: Origin, assignment: Text },
    #[error("{origin}: {source}")]
    Document { origin: Origin, source: DocumentError },
    #[error("{first} and {second} are both the default partition; set partitions.{first}.default=false")]
    TwoDefaults { first: String, second: String },
    #[error("partitions.{0}.default-time is longer than partitions.{0}.max-time")]
    DefaultTime(String),
    #[error("power.pools needs a power.resume-program, to make their nodes")]
    UnwakeablePools,
    #[error(transparent)]
    Hardware(#[from] HardwareError),
    #[error("join: {0}")]
    Join(#[from] JoinError),
    #[error("{key} {why}")]
    Database { key: &'static str, why: &'static str },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
}

/// The tokens in `join` do not fit the host's other settings.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("a controller that joins shares the cluster's journal, so set controller.database to that database")]
    StandbyWithoutDatabase,
    #[error(
        "wrong role: the token is for {token}, and snap.mode has {mode}. Set snap.mode={token} with it, or make one \
         with `stokehold token --role {mode}`"
    )]
    WrongRole { token: Roles, mode: Roles },
    #[error("the token of {0} is for a second cluster, which needs the role dbd, in it and in snap.mode")]
    SecondCluster(String),
    #[error("two clusters are called {0}; give each its own cluster-name")]
    DuplicateClusterName(String),
}
