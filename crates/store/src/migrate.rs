//! Brings tables up to date, so that a crash at any moment leaves what the next start can finish.

use std::time::Duration;

use sqlx::mysql::MySqlDatabaseError;

use crate::sql::{Connection, Dialect, Insert};
use crate::{Error, Schema, values};

/// An index on years of jobs takes a while.
const TIMEOUT: Duration = Duration::from_secs(6 * 3600);

/// MariaDB's record of a migration that is under way. `doubtful` means that the next statement may have been run.
const PROGRESS_TABLE: &str = "CREATE TABLE IF NOT EXISTS migrating (
    name VARCHAR(64) NOT NULL, format BIGINT NOT NULL, done BIGINT NOT NULL, doubtful BIGINT NOT NULL,
    PRIMARY KEY (name, format))";
static RECORD_PROGRESS: Insert = Insert::replacing("migrating", "name format", "done doubtful");

/// Text compares byte by byte, trailing blanks included. MariaDB and MySQL have different names for that collation, and
/// each reads only the comment that is marked as its own.
const TABLE_OPTIONS: &str =
    " ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4 COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */";

/// The table that lists the migrations which have been run.
fn formats_table(dialect: Dialect, schema: &Schema) -> String {
    if dialect == Dialect::Sqlite { "formats".to_owned() } else { format!("{}_formats", schema.name) }
}

/// In that table, it marks a database that is being filled from a backup.
const UNFINISHED: i64 = -1;

/// What a database has of one schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Nothing,
    Unfinished,
    Tables,
}

/// Writes nothing.
pub async fn contents(connection: &mut Connection, schema: &Schema) -> Result<Contents, Error> {
    let formats = formats_table(connection.dialect(), schema);
    let tables = "information_schema.tables WHERE table_name = ? AND table_schema";
    let exists = match connection.dialect() {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = ?".to_owned(),
        Dialect::MariaDb => format!("SELECT 1 FROM {tables} = DATABASE()"),
        Dialect::Postgres => format!("SELECT 1 FROM {tables} = current_schema()"),
    };
    if connection.row(&exists, &values![&formats]).await?.is_none() {
        return Ok(Contents::Nothing);
    }
    Ok(match connection.integer(&format!("SELECT MIN(format) FROM {formats}"), &[]).await? {
        None => Contents::Nothing,
        Some(UNFINISHED) => Contents::Unfinished,
        Some(_) => Contents::Tables,
    })
}

/// Fails if it is a later one than this release knows.
pub async fn format(connection: &mut Connection, schema: &Schema) -> Result<i64, Error> {
    let sql = format!("SELECT MAX(format) FROM {}", formats_table(connection.dialect(), schema));
    let found = connection.integer(&sql, &[]).await?.unwrap_or(0);
    let known = schema.migrations.len() as i64;
    if found > known {
        return Err(Error::TooNew { location: connection.location().to_string(), found, known });
    }
    Ok(found)
}

/// Marks the database as unfinished, and forgets every migration.
pub async fn start_afresh(connection: &mut Connection, schema: &Schema) -> Result<(), Error> {
    let formats = create_formats_table(connection, schema).await?;
    let mut transaction = connection.begin().await?;
    if transaction.dialect() == Dialect::MariaDb {
        transaction.execute("DELETE FROM migrating WHERE name = ?", &values![schema.name]).await?;
    }
    transaction.execute(&format!("DELETE FROM {formats}; INSERT INTO {formats} VALUES ({UNFINISHED})"), &[]).await?;
    transaction.commit().await
}

pub async fn finish(connection: &mut Connection, schema: &Schema) -> Result<(), Error> {
    let sql = format!("DELETE FROM {} WHERE format = {UNFINISHED}", formats_table(connection.dialect(), schema));
    connection.execute(&sql, &[]).await.map(drop)
}

/// Returns the name of the table of formats.
async fn create_formats_table(connection: &mut Connection, schema: &Schema) -> Result<String, Error> {
    let formats = formats_table(connection.dialect(), schema);
    let script = format!("CREATE TABLE IF NOT EXISTS {formats} (format BIGINT PRIMARY KEY); @mariadb {PROGRESS_TABLE}");
    create(connection, &script).await?;
    Ok(formats)
}

pub async fn up_to(connection: &mut Connection, schema: &Schema, last: i64) -> Result<(), Error> {
    let dialect = connection.dialect();
    let formats = create_formats_table(connection, schema).await?;
    let found = format(connection, schema).await?;
    let usual = connection.set_timeout(TIMEOUT);
    for (format, migration) in (1..=last).zip(schema.migrations).filter(|(format, _)| *format > found) {
        let mut statements = translate(dialect, migration);
        if dialect == Dialect::MariaDb {
            run_counting_each(connection, schema.name, format, &std::mem::take(&mut statements)).await?;
        }
        let mut transaction = connection.begin().await?;
        for statement in statements {
            transaction.execute(&statement, &[]).await?;
        }
        transaction.execute(&format!("INSERT INTO {formats} VALUES ({format})"), &[]).await?;
        transaction.commit().await?;
    }
    connection.set_timeout(usual);
    Ok(())
}

/// Runs statements that are written as a migration is, and that may be run twice.
pub async fn create(connection: &mut Connection, script: &str) -> Result<(), Error> {
    for statement in translate(connection.dialect(), script) {
        connection.execute(&statement, &[]).await?;
    }
    Ok(())
}

/// MariaDB commits whenever a table is made or altered. So each statement is counted in its own transaction, and one
/// that may have committed without its count is forgiven for finding its work done.
async fn run_counting_each(
    connection: &mut Connection,
    name: &str,
    format: i64,
    statements: &[String],
) -> Result<(), Error> {
    let sql = "SELECT done, doubtful FROM migrating WHERE name = ? AND format = ?";
    let (done, mut doubtful): (i64, bool) = match connection.row(sql, &values![name, format]).await? {
        Some(row) => (row.get(0)?, row.get(1)?),
        None => (0, false),
    };
    for (index, statement) in (0_i64..).zip(statements).filter(|(index, _)| *index >= done) {
        let counted = values![name, format, index + 1, false];
        let mut transaction = connection.begin().await?;
        RECORD_PROGRESS.run(&mut transaction, &values![name, format, index, true]).await?;
        let Err(error) = transaction.execute(statement, &[]).await else {
            RECORD_PROGRESS.run(&mut transaction, &counted).await?;
            transaction.commit().await?;
            doubtful = false;
            continue;
        };
        drop(transaction);
        if std::mem::take(&mut doubtful) && is_done_already(&error) {
            RECORD_PROGRESS.run(connection, &counted).await?;
            continue;
        }
        if matches!(error, Error::Database(_)) {
            RECORD_PROGRESS.run(connection, &values![name, format, index, false]).await?;
        }
        return Err(error);
    }
    Ok(())
}

/// The table, column, index or key is there already, or is gone already.
fn is_done_already(error: &Error) -> bool {
    let Error::Database(sqlx::Error::Database(error)) = error else { return false };
    let number = error.try_downcast_ref().map(MySqlDatabaseError::number);
    matches!(number, Some(1050 | 1051 | 1054 | 1060 | 1061 | 1068 | 1091 | 1146))
}

/// The statements that are for `dialect`, with its names for the types.
pub fn translate(dialect: Dialect, script: &str) -> Vec<String> {
    let lines: Vec<&str> = script.lines().filter_map(|line| line.split("--").next()).collect();
    let marker = ["@sqlite", "@mariadb", "@postgres"][dialect as usize];
    let one = |statement: &str| {
        let words: Vec<&str> = statement.split_whitespace().collect();
        let (markers, words) = words.split_at(words.iter().take_while(|word| word.starts_with('@')).count());
        if words.is_empty() || !(markers.is_empty() || markers.contains(&marker)) {
            return None;
        }
        let mut sql = words.iter().map(|word| translate_type(dialect, word)).collect::<Vec<_>>().join(" ");
        if dialect == Dialect::MariaDb && sql.starts_with("CREATE TABLE") && sql.ends_with(')') {
            sql += TABLE_OPTIONS;
        }
        Some(sql)
    };
    lines.join("\n").split(';').filter_map(one).collect()
}

fn translate_type(dialect: Dialect, word: &str) -> String {
    let (name, rest) = word.split_at(word.find(|letter: char| !letter.is_ascii_uppercase()).unwrap_or(word.len()));
    let (length, rest) = rest.split_at(rest.find(')').filter(|_| rest.starts_with('(')).map_or(0, |end| end + 1));
    let name = match (dialect, name) {
        _ if !(rest.is_empty() || rest.starts_with([',', ')'])) => return word.to_owned(),
        (Dialect::Sqlite, "VARBINARY") => "BLOB",
        (Dialect::MariaDb, "BLOB") => "LONGBLOB",
        (Dialect::MariaDb, "TEXT") => "LONGTEXT",
        (Dialect::Postgres, "BLOB" | "VARBINARY") => "BYTEA",
        (Dialect::Postgres, "TEXT" | "VARCHAR") => return format!("{name}{length} COLLATE \"C\"{rest}"),
        (Dialect::MariaDb | Dialect::Postgres, "INTEGER") => "BIGINT",
        (Dialect::MariaDb | Dialect::Postgres, "REAL") => "DOUBLE PRECISION",
        _ => return word.to_owned(),
    };
    format!("{name}{rest}")
}
