//! The three settings that say where a daemon keeps its tables.

use std::path::PathBuf;

use model::ParseError;
use model::database::{Password, Url};

use super::Row;
use crate::Service;
use crate::value::{absolute_path, unless};

/// `database_rows!("dbd", dbd, Service::Dbd, MEANING)` gives `dbd.database`, `dbd.database-password` and
/// `dbd.database-password-file`, which fill `settings.dbd.database`, a [`model::database::Database`].
macro_rules! database_rows {
    ($section:literal, $field:ident, $service:expr, $meaning:literal) => {
        [
            $crate::schema::Row {
                key: concat!($section, ".database"),
                kind: $crate::schema::Kind::Url,
                default: "sqlite",
                meaning: $meaning,
                secret: false,
                services: &[$service],
                store: $crate::schema::Store::Once(|settings, text| {
                    settings.$field.database.url = $crate::schema::database::url(text)?;
                    Ok(())
                }),
            },
            $crate::schema::Row {
                key: concat!($section, ".database-password"),
                kind: $crate::schema::Kind::Password,
                default: "none",
                meaning: "That database's password, of any characters.",
                secret: true,
                services: &[$service],
                store: $crate::schema::Store::Once(|settings, text| {
                    settings.$field.database.password = $crate::schema::database::password(text);
                    Ok(())
                }),
            },
            $crate::schema::Row {
                key: concat!($section, ".database-password-file"),
                kind: $crate::schema::Kind::Path,
                default: "none",
                meaning: "A file that holds the password. It is read anew for each connection.",
                secret: false,
                services: &[$service],
                store: $crate::schema::Store::Once(|settings, text| {
                    settings.$field.database.password_file = $crate::schema::database::file(text)?;
                    Ok(())
                }),
            },
        ]
    };
}

pub(super) use database_rows;

pub const ROWS: &[Row] = &self::database_rows!(
    "controller",
    controller,
    Service::Controller,
    "Where the journal is kept: `sqlite`, or a [server's URL](admin/databases.md), which standby controllers share."
);

pub(crate) fn url(text: &str) -> Result<Option<Url>, ParseError> {
    unless("sqlite", text, str::parse)
}

pub(crate) fn password(text: &str) -> Option<Password> {
    match text {
        "" | "none" => None,
        _ => Some(Password(text.to_owned())),
    }
}

pub(crate) fn file(text: &str) -> Result<Option<PathBuf>, ParseError> {
    unless("none", text, absolute_path)
}
