//! `dbd.*`: the accounts.

use model::ParseError;

use super::database::database_rows;
use super::{Kind, Row, row};
use crate::Service;
use crate::value::{flag, seconds, unless};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dbd {
    pub database: model::database::Database,
    pub purge_after_seconds: Option<u32>,
    pub shared_users: bool,
}

const DATABASE: [Row; 3] = database_rows!(
    "dbd",
    dbd,
    Service::Dbd,
    "Where the accounts are kept: `sqlite`, or a [server's URL](admin/databases.md), which a standby dbd shares."
);

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    DATABASE[0], DATABASE[1], DATABASE[2],
    row!("dbd.purge-after", Kind::Seconds => "never", [Service::Dbd],
        "How long after its end a job is deleted from the accounts, with no archive: at least a day, such as `730d`.",
        Once |text| dbd.purge_after_seconds = unless("never", text, retention)?),
    row!("dbd.shared-users", Kind::Flag => "false", [Service::Dbd],
        "Whether a uid is the same person in every cluster of this dbd, and each one's administrators are trusted in all.",
        Once |text| dbd.shared_users = flag(text)?),
];

/// `90` is seconds, as everywhere, and somebody who meant days must not lose the accounts by it.
fn retention(text: &str) -> Result<u32, ParseError> {
    let seconds = seconds(text, 0).ok().filter(|seconds| *seconds >= 86_400);
    seconds.ok_or_else(|| ParseError::malformed(text, "`never`, or a time from a day to 100 years, such as 90d"))
}
