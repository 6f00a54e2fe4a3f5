//! Brings tables up to date, so that a crash at any moment leaves what the next start can finish.

use std::time::Duration;

use sqlx::mysql::MySqlDatabaseError;

use crate::sql::{Connection, Dialect, Insert};
use crate::{Error, Schema, values};

/// An index on years of jobs takes a while.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);

/// MariaDB's account of a migration that is under way. `doubtful` means that the next statement may have been run.
const PROGRESS: &str = "CREATE TABLE IF NOT EXISTS migrating (
    name VARCHAR(64) NOT NULL, format BIGINT NOT NULL, done BIGINT NOT NULL, doubtful BIGINT NOT NULL,
    PRIMARY KEY (name, format))";
static NOTE: Insert = Insert::replacing("migrating", "name format", "done doubtful");

/// The table that lists the migrations which have been run.
pub fn formats(dialect: Dialect, schema: &Schema) -> String {
    if dialect == Dialect::Sqlite { "formats".to_owned() } else { format!("{}_formats", schema.name) }
}

pub async fn run(connection: &mut Connection, schema: &Schema) -> Result<(), Error> {
    let (dialect, known) = (connection.dialect(), schema.migrations.len() as i64);
    let formats = formats(dialect, schema);
    create(connection, &format!("CREATE TABLE IF NOT EXISTS {formats} (format BIGINT PRIMARY KEY)")).await?;
    let found = connection.integer(&format!("SELECT MAX(format) FROM {formats}"), &[]).await?.unwrap_or(0);
    if found > known {
        return Err(Error::TooNew { place: connection.location().to_string(), found, known });
    }
    let usual = connection.set_patience(PATIENCE);
    for (format, migration) in (1_i64..).zip(schema.migrations).filter(|(format, _)| *format > found) {
        let mut statements = translate(dialect, migration);
        if dialect == Dialect::MariaDb {
            one_by_one(connection, schema.name, format, &std::mem::take(&mut statements)).await?;
        }
        let mut transaction = connection.begin().await?;
        for statement in statements {
            transaction.execute(&statement, &[]).await?;
        }
        transaction.execute(&format!("INSERT INTO {formats} VALUES ({format})"), &[]).await?;
        transaction.commit().await?;
    }
    connection.set_patience(usual);
    Ok(())
}

/// Runs statements that are written as a migration is, and that may be run twice.
pub async fn create(connection: &mut Connection, script: &str) -> Result<(), Error> {
    for statement in translate(connection.dialect(), script) {
        connection.execute(&statement, &[]).await?;
    }
    Ok(())
}

/// MariaDB commits whenever a table is made or altered. So each statement is counted in its own transaction, and one that
/// may have committed without its count is forgiven for finding its work done.
async fn one_by_one(connection: &mut Connection, name: &str, format: i64, statements: &[String]) -> Result<(), Error> {
    create(connection, PROGRESS).await?;
    let sql = "SELECT done, doubtful FROM migrating WHERE name = ? AND format = ?";
    let (done, mut doubtful): (i64, bool) = match connection.row(sql, &values![name, format]).await? {
        Some(row) => (row.get(0)?, row.get(1)?),
        None => (0, false),
    };
    for (index, statement) in (0_i64..).zip(statements).filter(|(index, _)| *index >= done) {
        let counted = values![name, format, index + 1, false];
        let mut transaction = connection.begin().await?;
        NOTE.run(&mut transaction, &values![name, format, index, true]).await?;
        let Err(error) = transaction.execute(statement, &[]).await else {
            NOTE.run(&mut transaction, &counted).await?;
            transaction.commit().await?;
            doubtful = false;
            continue;
        };
        drop(transaction);
        if std::mem::take(&mut doubtful) && is_done_already(&error) {
            NOTE.run(connection, &counted).await?;
            continue;
        }
        if matches!(error, Error::Database(_)) {
            NOTE.run(connection, &values![name, format, index, false]).await?;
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
        let mut sql = words.iter().map(|word| retype(dialect, word)).collect::<Vec<_>>().join(" ");
        if dialect == Dialect::MariaDb && sql.starts_with("CREATE TABLE") && sql.ends_with(')') {
            sql += " ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin";
        }
        Some(sql)
    };
    lines.join("\n").split(';').filter_map(one).collect()
}

fn retype(dialect: Dialect, word: &str) -> String {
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
