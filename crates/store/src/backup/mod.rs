//! Copies of whole databases, in one stream that any of the three can be filled from.

mod stream;
mod tables;

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use stream::TextFile;
use stream::{Cell, Reader, Record, Rows, SchemaHeading, TableHeading, Writer, read_error};

use tables::Table;

use crate::migrate::{self, Contents};
use crate::sql::{Connection, Insert, Row, Value};
use crate::{Database, Error, Lease, Location, Schema, values};

/// A record is closed once its rows have this many bytes.
const ROWS_BYTES: usize = 1 << 20;

/// It makes no file where there is none.
pub async fn contents(schema: &Schema, location: &Location) -> Result<Contents, Error> {
    if matches!(location, Location::File(path) if path.try_exists().is_ok_and(|found| !found)) {
        return Ok(Contents::Nothing);
    }
    let mut connection = Connection::new(location.clone());
    let contents = migrate::contents(&mut connection, schema).await;
    connection.close().await;
    contents
}

/// Writes each database as it is at one moment, while its daemon goes on. Those moments come in the order given.
pub async fn write(
    sources: &[(&Schema, Location)],
    files: Vec<TextFile>,
    to: &mut (dyn Write + Send),
) -> Result<(), Error> {
    let mut connections = Vec::new();
    let mut transactions = Vec::new();
    for (schema, location) in sources {
        match contents(schema, location).await? {
            Contents::Nothing => {
                return Err(Error::NothingToBackUp { location: location.to_string(), schema: schema.name });
            }
            Contents::Unfinished => return Err(Error::Unfinished { location: location.to_string() }),
            Contents::Tables => connections.push(Connection::new(location.clone())),
        }
    }
    for ((schema, _), connection) in sources.iter().zip(&mut connections) {
        let mut transaction = connection.begin_reading().await?;
        transactions.push((schema, migrate::format(&mut transaction, schema).await?, transaction));
    }
    let mut writer = Writer::new(to)?;
    for file in files {
        writer.write(Record::File(file))?;
    }
    for (schema, format, transaction) in &mut transactions {
        let format = *format;
        writer.write(Record::Schema(SchemaHeading { name: schema.name.into(), format }))?;
        for table in tables::of_format(schema, format).await? {
            write_table(transaction, table, &mut writer).await?;
        }
    }
    drop(transactions);
    for connection in connections {
        connection.close().await;
    }
    writer.finish()
}

async fn write_table(connection: &mut Connection, table: Table, writer: &mut Writer<'_>) -> Result<(), Error> {
    let columns: Vec<String> = table.columns.into_iter().map(|(name, _)| name).collect();
    let sql = format!("SELECT \"{}\" FROM \"{}\" WHERE 1 = ?", columns.join("\", \""), table.name);
    writer.write(Record::Table(TableHeading { name: table.name.clone(), columns }))?;
    let mut rows = Rows::default();
    let mut bytes = 0;
    let mut take = |row: Row| {
        // A running controller does not read its commits again, so nothing else would tell.
        crate::journal::verify(&table.name, &row)?;
        let Row(values) = row;
        bytes += values.iter().map(Value::size).sum::<usize>();
        rows.cells.extend(values.into_iter().map(Cell::of));
        if bytes >= ROWS_BYTES {
            writer.write(Record::Rows(std::mem::take(&mut rows)))?;
            bytes = 0;
        }
        Ok(true)
    };
    connection.each(&sql, &values![1], &mut take).await?;
    writer.write(Record::Rows(rows))
}

/// One that has been read to its end and found whole. It is kept in a file with no name.
pub struct Backup {
    file: File,
    schemas: Vec<SchemaHeading>,
    files: Vec<TextFile>,
}

impl Backup {
    /// `folder` must have room for it.
    pub fn receive(from: &mut dyn Read, folder: &Path) -> Result<Self, Error> {
        let mut file = unnamed_file(folder)?;
        std::io::copy(from, &mut file).map_err(read_error)?;
        Self::open(file)
    }

    /// As [`write`], but only for the time being.
    pub async fn take(sources: &[(&Schema, Location)], folder: &Path) -> Result<Self, Error> {
        let file = unnamed_file(folder)?;
        write(sources, Vec::new(), &mut BufWriter::new(&file)).await?;
        Self::open(file)
    }

    /// Reads it to its end.
    pub fn open(file: File) -> Result<Self, Error> {
        let mut schemas = Vec::new();
        let mut files = Vec::new();
        let mut reader = read(&file)?;
        while let Some(record) = reader.next()? {
            match record {
                Record::Schema(heading) => schemas.push(heading),
                Record::File(file) => files.push(file),
                _ => {}
            }
        }
        Ok(Self { file, schemas, files })
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.files.iter().find(|file| file.name == name).map(|file| file.text.as_str())
    }

    /// Fails if it has the schema in a format that this release does not know.
    pub fn has(&self, schema: &Schema) -> Result<bool, Error> {
        let known = schema.migrations.len() as i64;
        match self.schemas.iter().find(|heading| heading.name == schema.name) {
            Some(&SchemaHeading { format: found, .. }) if found > known => {
                Err(Error::TooNew { location: format!("the backup's {}", schema.name), found, known })
            }
            heading => Ok(heading.is_some()),
        }
    }

    /// Replaces the tables, and returns the number of rows. No daemon will use them until [`Database::finish_filling`].
    pub async fn fill(&self, database: &Database, lease: &Lease) -> Result<u64, Error> {
        let schema = database.schema;
        let mut connection = lease.connection(database.location());
        let mut reader = read(&self.file)?;
        let format = skip_to_schema(&mut reader, schema)?;
        let tables = tables::of_format(schema, format).await?;
        clear(&mut connection, schema).await?;
        migrate::up_to(&mut connection, schema, format).await?;
        let mut count = 0;
        let mut record = reader.next()?;
        while let Some(Record::Table(TableHeading { name, columns })) = record {
            // So every name that goes into a statement is one of our own.
            let is_same =
                |table: &&Table| table.name == name && table.columns.iter().map(|(name, _)| name).eq(&columns);
            let table = tables.iter().find(is_same).ok_or(Error::BackupDamaged)?;
            let names = columns.join(" ");
            // A migration may have put first rows in.
            connection.execute(&format!("DELETE FROM \"{name}\""), &[]).await?;
            let insert = Insert::new(&name, &names);
            record = reader.next()?;
            while let Some(Record::Rows(Rows { cells })) = record {
                count += insert_rows(&mut connection, &insert, table, cells).await?;
                record = reader.next()?;
            }
        }
        connection.close().await;
        Ok(count)
    }
}

/// Returns the format in which the backup has it.
fn skip_to_schema(reader: &mut Reader<impl Read>, schema: &Schema) -> Result<i64, Error> {
    while let Some(record) = reader.next()? {
        if let Record::Schema(heading) = record
            && heading.name == schema.name
        {
            return Ok(heading.format);
        }
    }
    Err(Error::BackupDamaged)
}

/// In one transaction. Returns how many there were.
async fn insert_rows(
    connection: &mut Connection,
    insert: &Insert<'_>,
    table: &Table,
    cells: Vec<Cell>,
) -> Result<u64, Error> {
    let cells = cells.into_iter().zip(table.columns.iter().cycle());
    let values: Vec<Value> = cells.map(|(cell, (_, kind))| cell.value(*kind)).collect();
    let mut transaction = connection.begin().await?;
    insert.run(&mut transaction, &values).await?;
    transaction.commit().await?;
    Ok((values.len() / table.columns.len()) as u64)
}

/// Leaves the database marked as unfinished, and with none of the schema's tables.
async fn clear(connection: &mut Connection, schema: &Schema) -> Result<(), Error> {
    let mut names = Vec::new();
    for format in 1..=schema.migrations.len() as i64 {
        names.extend(tables::of_format(schema, format).await?.into_iter().map(|table| table.name));
    }
    if migrate::contents(connection, schema).await? == Contents::Nothing {
        for name in &names {
            if connection.row(&format!("SELECT 1 FROM \"{name}\" LIMIT 1"), &[]).await.is_ok() {
                return Err(Error::ForeignTable { location: connection.location().to_string(), table: name.clone() });
            }
        }
    }
    migrate::start_afresh(connection, schema).await?;
    for name in names.iter().rev() {
        connection.execute(&format!("DROP TABLE IF EXISTS \"{name}\""), &[]).await?;
    }
    Ok(())
}

fn read(mut file: &File) -> Result<Reader<BufReader<&File>>, Error> {
    file.rewind().map_err(read_error)?;
    Reader::new(BufReader::new(file))
}

fn unnamed_file(folder: &Path) -> Result<File, Error> {
    let path = folder.join(format!("backup.{}.part", std::process::id()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
    let file = file.map_err(|source| Error::Open { path: path.clone(), source })?;
    std::fs::remove_file(&path).map_err(Error::BackupWrite)?;
    Ok(file)
}
