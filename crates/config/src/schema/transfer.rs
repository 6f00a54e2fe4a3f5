//! Files that travel with jobs.

use model::{Megabytes, TransferPolicy};

use super::{AUTO, Kind, Row, row};
use crate::Service::{Compute, Controller};
use crate::value::{self, seconds, unless};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transfer {
    /// Nothing for a host that shares its files with no other.
    pub domain: Option<String>,
    pub cache: Megabytes,
    pub policy: TransferPolicy,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("filesystem-domain", Kind::Name => AUTO, [Compute],
        "Hosts with the same name here see the same files, so `--transfer=if-needed` copies nothing between them. \
         With `auto`, a node looks whether it has the job's own folders. `none` is for a host that shares with no other.",
        Once |text| transfer.domain = unless("none", text, value::name)?),
    row!("transfer.quota", Kind::Size => "20G", [Controller],
        "What one user's inputs and undelivered outputs may take up in the spool. One job's outputs may pass it.",
        Once |text| transfer.policy.quota = text.parse()?),
    row!("transfer.time-limit", Kind::Seconds => "1h", [Controller],
        "How long a node may send none of a job's outputs, and how long they may then take to reach the submit host.",
        Once |text| transfer.policy.time_limit_seconds = seconds(text, 1)?),
    row!("transfer.keep", Kind::Seconds => "7d", [Controller],
        "How long outputs that could not be delivered are kept for `stokehold output`, or wait on their node for room.",
        Once |text| transfer.policy.keep_seconds = seconds(text, 1)?),
    row!("transfer.cache", Kind::Size => "10G", [Compute],
        "What a node may keep of recent inputs, so that its tasks fetch a shared one once.",
        Once |text| transfer.cache = text.parse()?),
];
