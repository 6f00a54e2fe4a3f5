//! The tables of one kind of daemon, and where they are kept.

use std::path::{Path, PathBuf};

use crate::Location;

/// Two schemas may share a server's database, so no two tables have one name.
#[derive(Debug)]
pub struct Schema {
    /// Also names its file, and its lease.
    pub name: &'static str,
    /// `migrations[n]` takes format `n` to format `n + 1`. What a released migration does never changes.
    ///
    /// The types are `BIGINT`, `REAL`, `TEXT` and `BLOB`; in a key or an index, `VARCHAR(n)` and `VARBINARY(n)`; and
    /// `INTEGER PRIMARY KEY` for SQLite's row id. A statement that starts with `@sqlite`, `@mariadb` or `@postgres`,
    /// or with several of them, is for those alone; `@mariadb` takes in MySQL. `;` and `--` appear in no string.
    pub migrations: &'static [&'static str],
}

impl Schema {
    /// Where SQLite keeps it, for a daemon whose folder this is.
    pub fn file(&self, folder: &Path) -> PathBuf {
        folder.join(self.name).with_extension("db")
    }

    /// What that file is called once it has been migrated to a server.
    pub fn migrated_file(&self, folder: &Path) -> PathBuf {
        self.file(folder).with_extension("db.migrated")
    }

    /// Where the settings say that it is kept.
    pub fn location(&self, settings: &model::database::Database, folder: &Path) -> Location {
        Location::new(settings, &self.file(folder))
    }
}
