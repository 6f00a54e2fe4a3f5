//! Writes rows, many to a statement: each statement costs a trip to the database, which is dearer than a row.

use std::sync::OnceLock;

use super::{Connection, Dialect, Value};
use crate::Error;

/// The numbers of rows that there is a statement for. They are few, so that every one stays prepared.
const ROW_COUNTS: [usize; 4] = [64, 16, 4, 1];
/// MariaDB takes 16 MiB at once, unless it is told otherwise.
const STATEMENT_BYTES: usize = 4 << 20;

/// The statements that write to one table. It is meant to be a `static`. Columns are named with blanks between them.
pub struct Insert<'a> {
    table: &'a str,
    key: &'a str,
    rest: &'a str,
    on_conflict: OnConflict,
    statements: [[OnceLock<String>; ROW_COUNTS.len()]; 3],
}

/// What happens if the key is there already.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnConflict {
    Fail,
    Replace,
    Add,
}

impl<'a> Insert<'a> {
    /// A row whose key is taken is an error.
    pub const fn new(table: &'a str, columns: &'a str) -> Self {
        Self::with(table, "", columns, OnConflict::Fail)
    }

    /// A row whose `key`, the table's only unique one, is taken overwrites the `rest`.
    pub const fn replacing(table: &'a str, key: &'a str, rest: &'a str) -> Self {
        Self::with(table, key, rest, OnConflict::Replace)
    }

    /// As [`Insert::replacing`], but the `rest` are added to what is there.
    pub const fn adding(table: &'a str, key: &'a str, rest: &'a str) -> Self {
        Self::with(table, key, rest, OnConflict::Add)
    }

    const fn with(table: &'a str, key: &'a str, rest: &'a str, on_conflict: OnConflict) -> Self {
        Self { table, key, rest, on_conflict, statements: [const { [const { OnceLock::new() }; ROW_COUNTS.len()] }; 3] }
    }

    /// `values` has one row after another, each with the key's columns first. Only in a transaction is it all or
    /// nothing.
    pub async fn run(&self, connection: &mut Connection, values: &[Value<'_>]) -> Result<(), Error> {
        for (sql, chunk) in self.statements(connection.dialect(), values)? {
            connection.execute(sql, chunk).await?;
        }
        Ok(())
    }

    /// What [`Insert::run`] would execute, for [`Connection::execute_together`].
    pub fn statements<'s>(
        &'s self,
        dialect: Dialect,
        mut values: &'s [Value<'s>],
    ) -> Result<Vec<(&'s str, &'s [Value<'s>])>, Error> {
        let mut statements = Vec::new();
        let keys = self.key.split_whitespace().count();
        let width = keys + self.rest.split_whitespace().count();
        let fits = |chunk: &[Value<'_>]| {
            let keys = || chunk.chunks(width).map(|row| &row[..keys]);
            // PostgreSQL will not touch a row twice in one statement.
            let repeats = || keys().enumerate().any(|(index, key)| keys().take(index).any(|other| other == key));
            chunk.iter().map(Value::size).sum::<usize>() <= STATEMENT_BYTES
                && !(dialect == Dialect::Postgres && self.on_conflict != OnConflict::Fail && repeats())
        };
        while !values.is_empty() {
            let fitting = ROW_COUNTS.iter().position(|size| values.get(..size * width).is_some_and(fits));
            let index = fitting.unwrap_or(ROW_COUNTS.len() - 1);
            let (chunk, rest) = values
                .split_at_checked(ROW_COUNTS[index] * width)
                .ok_or_else(|| Error::RowWidth { table: self.table.to_owned(), columns: width })?;
            let sql =
                self.statements[dialect as usize][index].get_or_init(|| self.statement(dialect, ROW_COUNTS[index]));
            statements.push((sql.as_str(), chunk));
            values = rest;
        }
        Ok(statements)
    }

    fn statement(&self, dialect: Dialect, rows: usize) -> String {
        let quoted = |names: &str| names.split_whitespace().map(|name| format!("\"{name}\"")).collect::<Vec<_>>();
        let table = self.table;
        let key = quoted(self.key);
        let rest = quoted(self.rest);
        let columns = [&key[..], &rest[..]].concat();
        let rows = vec![format!("({})", vec!["?"; columns.len()].join(",")); rows].join(",");
        let insert = format!("INSERT INTO \"{table}\" ({}) VALUES {rows}", columns.join(","));
        let update = |column: &String| {
            let new =
                if dialect == Dialect::MariaDb { format!("VALUES({column})") } else { format!("excluded.{column}") };
            let adds = self.on_conflict == OnConflict::Add && !rest.is_empty();
            if adds { format!("{column} = \"{table}\".{column} + {new}") } else { format!("{column} = {new}") }
        };
        let updates = if rest.is_empty() { &key } else { &rest }.iter().map(update).collect::<Vec<_>>().join(",");
        match (self.on_conflict, dialect) {
            (OnConflict::Fail, _) => insert,
            (_, Dialect::MariaDb) => format!("{insert} ON DUPLICATE KEY UPDATE {updates}"),
            _ => format!("{insert} ON CONFLICT ({}) DO UPDATE SET {updates}", key.join(",")),
        }
    }
}
