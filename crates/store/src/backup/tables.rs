//! Which tables and columns a schema has. Its migrations are run in memory, so there is no second list to keep up.

use crate::sql::{Connection, Dialect, Kind};
use crate::{Error, Location, Schema, migrate};

pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
}

/// In the order in which they were made.
pub async fn of_format(schema: &Schema, format: i64) -> Result<Vec<Table>, Error> {
    let mut memory = Connection::new(Location::File(":memory:".into()));
    for migration in schema.migrations.iter().take(format.try_into().unwrap_or(0)) {
        for statement in migrate::translate(Dialect::Sqlite, migration) {
            memory.execute(&statement, &[]).await?;
        }
    }
    let sql = "SELECT t.name, c.name, UPPER(c.type) FROM sqlite_schema t, pragma_table_info(t.name) c \
               WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.rowid, c.cid";
    let mut tables = Vec::<Table>::new();
    for row in memory.rows(sql, &[]).await? {
        let kind = match row.get::<&str>(2)? {
            "BLOB" => Kind::Bytes,
            "REAL" => Kind::Real,
            name if name.contains("INT") => Kind::Integer,
            _ => Kind::Text,
        };
        let name: String = row.get(0)?;
        let column = (row.get(1)?, kind);
        match tables.last_mut().filter(|last| last.name == name) {
            Some(table) => table.columns.push(column),
            None => tables.push(Table { name, columns: vec![column] }),
        }
    }
    Ok(tables)
}
