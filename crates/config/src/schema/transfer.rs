//! Files that travel with jobs.

use model::{Megabytes, TransferPolicy};

use super::{Kind, Row, row};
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
    row!("filesystem-domain", Kind::Name => "cluster", [Compute],
        "Hosts with the same name here see the same files, so `--transfer=if-needed` copies nothing between them. \
         `none` is for a host that shares with no other.",
        Once |text| transfer.domain = unless("none", text, value::name)?),
    row!("transfer.quota", Kind::Size => "20G", [Controller],
        "What one user's inputs and undelivered outputs may take up on the controller's disk.",
        Once |text| transfer.policy.quota = text.parse()?),
    row!("transfer.time-limit", Kind::Seconds => "1h", [Controller],
        "How long a job's outputs may take to leave its node, and then to reach the submit host.",
        Once |text| transfer.policy.time_limit_seconds = seconds(text, 1)?),
    row!("transfer.keep", Kind::Seconds => "7d", [Controller],
        "How long outputs that could not be delivered are kept for `stokehold output`.",
        Once |text| transfer.policy.keep_seconds = seconds(text, 1)?),
    row!("transfer.cache", Kind::Size => "10G", [Compute],
        "What a node may keep of recent inputs, so that its tasks fetch a shared one once.",
        Once |text| transfer.cache = text.parse()?),
];
