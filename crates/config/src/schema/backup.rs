//! `backup.*`: the backups that a controller's or dbd's host makes by itself.

use std::path::PathBuf;

use super::{AUTO, Kind, Row, row};
use crate::Service::{Controller, Dbd};
use crate::value::{absolute_path, number, seconds, unless};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backups {
    pub interval_seconds: Option<u32>,
    /// None: beside the daemon's state.
    pub folder: Option<PathBuf>,
    pub keep: usize,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("backup.every", Kind::Seconds => "never", [Controller, Dbd],
        "How often the host of a controller or dbd [makes a backup](admin/backups.md#on-a-schedule), such as `1d`.",
        Once |text| backups.interval_seconds = unless("never", text, |text| seconds(text, 1))?),
    row!("backup.folder", Kind::Path => AUTO, [Controller, Dbd],
        "Where those go. `auto` is `backups` in the daemon's own folder.",
        Once |text| backups.folder = unless(AUTO, text, absolute_path)?),
    row!("backup.keep", Kind::Number => "7", [Controller, Dbd],
        "How many of them are kept.",
        Once |text| backups.keep = number(text, 1..=100_000, "backups")?),
];
