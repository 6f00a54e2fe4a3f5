//! The three drivers behind one call. Nothing else in the workspace need name sqlx's types.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::mysql::MySqlRow;
use sqlx::postgres::{PgRow, PgValueFormat, PgValueRef};
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Either, Executor, MySql, Row as _, Type, TypeInfo, ValueRef};

use super::{Kind, Row, Value};

pub enum Driver {
    Sqlite(sqlx::SqliteConnection),
    MariaDb(sqlx::MySqlConnection),
    Postgres(sqlx::PgConnection),
}

type Cell = Result<Value<'static>, sqlx::Error>;

impl Driver {
    /// Gives each row to `take` until that says no more, and returns how many rows were written.
    /// Fails after `timeout` with no word from the database.
    pub async fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        timeout: Option<Duration>,
        take: &mut (dyn FnMut(Row) -> bool + Send),
    ) -> Result<u64, sqlx::Error> {
        macro_rules! run {
            ($connection:expr, $sql:expr, $text:expr, $cell:ident) => {{
                let mut results = if values.is_empty() {
                    $connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(sql)))
                } else {
                    let query = sqlx::query(AssertSqlSafe($sql));
                    $connection.fetch_many(values.iter().fold(query, |query, value| match value {
                        Value::Null(Kind::Integer) => query.bind(None::<i64>),
                        Value::Null(Kind::Real) => query.bind(None::<f64>),
                        Value::Null(Kind::Text) => query.bind(None::<String>),
                        Value::Null(Kind::Bytes) => query.bind(None::<&[u8]>),
                        Value::Integer(number) => query.bind(*number),
                        Value::Real(number) => query.bind(*number),
                        Value::Text(text) => query.bind::<String>($text(&text[..])),
                        Value::Bytes(bytes) => query.bind(&bytes[..]),
                    }))
                };
                let mut written = 0;
                while let Some(result) = with_timeout(timeout, results.try_next()).await? {
                    match result {
                        Either::Left(done) => written += done.rows_affected(),
                        Either::Right(row) => {
                            let cells: Result<_, _> = (0..row.len()).map(|column| $cell(&row, column)).collect();
                            if !take(Row(cells?)) {
                                break;
                            }
                        }
                    }
                }
                Ok(written)
            }};
        }
        match self {
            Self::Sqlite(connection) => run!(connection, sql, str::to_owned, sqlite_cell),
            Self::MariaDb(connection) => run!(connection, sql, str::to_owned, mariadb_cell),
            Self::Postgres(connection) => run!(connection, numbered(sql), without_nul, postgres_cell),
        }
    }
}

pub async fn with_timeout<T>(
    timeout: Option<Duration>,
    work: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, sqlx::Error> {
    let Some(timeout) = timeout else { return work.await };
    let silent = |_| std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no answer in {timeout:?}"));
    tokio::time::timeout(timeout, work).await.map_err(silent)?
}

/// PostgreSQL marks values with `$1`, `$2`...
fn numbered(sql: &str) -> String {
    let parts = sql.split('?').enumerate();
    parts.map(|(number, part)| if number == 0 { part.to_owned() } else { format!("${number}{part}") }).collect()
}

/// PostgreSQL's text cannot hold one, and a row that can never be written would hold up all that follow.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn sqlite_cell(row: &SqliteRow, column: usize) -> Cell {
    let raw = row.try_get_raw(column)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null(Kind::Integer),
        "TEXT" => row.try_get_unchecked::<String, _>(column)?.into(),
        "BLOB" => row.try_get_unchecked::<Vec<u8>, _>(column)?.into(),
        "REAL" => row.try_get_unchecked::<f64, _>(column)?.into(),
        _ => row.try_get_unchecked::<i64, _>(column)?.into(),
    })
}

fn mariadb_cell(row: &MySqlRow, column: usize) -> Cell {
    let raw = row.try_get_raw(column)?;
    let kind = raw.type_info();
    Ok(match kind.name() {
        _ if raw.is_null() => Value::Null(Kind::Integer),
        "DECIMAL" => decimal(row.try_get_unchecked(column)?)?,
        "DOUBLE" | "FLOAT" => row.try_get_unchecked::<f64, _>(column)?.into(),
        _ if <str as Type<MySql>>::compatible(&kind) => row.try_get_unchecked::<String, _>(column)?.into(),
        _ if <[u8] as Type<MySql>>::compatible(&kind) => row.try_get_unchecked::<Vec<u8>, _>(column)?.into(),
        _ => row.try_get_unchecked::<i64, _>(column)?.into(),
    })
}

fn postgres_cell(row: &PgRow, column: usize) -> Cell {
    let raw = row.try_get_raw(column)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null(Kind::Integer),
        "INT8" | "INT4" | "INT2" => row.try_get_unchecked::<i64, _>(column)?.into(),
        "BOOL" => row.try_get_unchecked::<bool, _>(column)?.into(),
        "FLOAT8" => row.try_get_unchecked::<f64, _>(column)?.into(),
        "BYTEA" => row.try_get_unchecked::<Vec<u8>, _>(column)?.into(),
        "NUMERIC" => numeric(&raw)?,
        _ => row.try_get_unchecked::<String, _>(column)?.into(),
    })
}

/// The servers' sums and averages.
fn decimal(text: &str) -> Cell {
    let real = |_| text.parse().map(Value::Real).map_err(|error| sqlx::Error::Decode(Box::new(error)));
    text.parse().map(Value::Integer).or_else(real)
}

/// Sent as a count, the first digit's power, a sign and a scale, and then digits of base 10,000.
fn numeric(raw: &PgValueRef<'_>) -> Cell {
    if raw.format() == PgValueFormat::Text {
        return decimal(raw.as_str().map_err(sqlx::Error::Decode)?);
    }
    let (words, _) = raw.as_bytes().map_err(sqlx::Error::Decode)?.as_chunks();
    let words: Vec<i16> = words.iter().copied().map(i16::from_be_bytes).collect();
    let [_, power, sign, _, digits @ ..] = &words[..] else { return decimal("") };
    let shift = 4 * (i32::from(*power) + 1 - digits.len() as i32);
    let digits: String = digits.iter().map(|digit| format!("{digit:04}")).collect();
    let tail = usize::try_from(shift).map_or_else(|_| format!("e{shift}"), |zeros| "0".repeat(zeros));
    decimal(&format!("{}0{digits}{tail}", if *sign == 0 { "" } else { "-" }))
}
