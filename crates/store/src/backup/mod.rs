//! Copies of whole databases, in one stream that any of the three can be filled from.

mod shape;
mod stream;

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use stream::TextFile;
use stream::{Cell, Heading, Part, Piece, Reader, Rows, Writer, damaged, unread, unwritten};

use crate::migrate::{self, Contents};
use crate::sql::{Connection, Insert, Row, Value};
use crate::{Database, Error, Lease, Location, Schema, values};

/// A piece is closed once its rows have this many bytes.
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
    let (mut connections, mut readings) = (Vec::new(), Vec::new());
    for (schema, location) in sources {
        match contents(schema, location).await? {
            Contents::Nothing => return Err(Error::Backup(format!("{location} holds no {}", schema.name))),
            Contents::Unfinished => return Err(Error::Unfinished(location.to_string())),
            Contents::Tables => connections.push(Connection::new(location.clone())),
        }
    }
    for ((schema, _), connection) in sources.iter().zip(&mut connections) {
        let mut reading = connection.begin_reading().await?;
        readings.push((schema, migrate::format(&mut reading, schema).await?, reading));
    }
    let mut writer = Writer::new(to)?;
    for file in files {
        writer.write(Piece::File(file))?;
    }
    for (schema, format, reading) in &mut readings {
        let format = *format;
        writer.write(Piece::Part(Part { name: schema.name.into(), format }))?;
        for shape::Table { name, columns } in shape::tables(schema, format).await? {
            let columns: Vec<String> = columns.into_iter().map(|(name, _)| name).collect();
            let sql = format!("SELECT \"{}\" FROM \"{name}\" WHERE 1 = ?", columns.join("\", \""));
            writer.write(Piece::Table(Heading { name: name.clone(), columns }))?;
            let (mut rows, mut bytes) = (Rows::default(), 0);
            let mut take = |row: Row| {
                // A running controller does not read its commits again, so nothing else would tell.
                crate::journal::verify(&name, &row)?;
                let Row(values) = row;
                bytes += values.iter().map(Value::size).sum::<usize>();
                rows.cells.extend(values.into_iter().map(Cell::of));
                if bytes >= ROWS_BYTES {
                    writer.write(Piece::Rows(std::mem::take(&mut rows)))?;
                    bytes = 0;
                }
                Ok(true)
            };
            reading.each(&sql, &values![1], &mut take).await?;
            writer.write(Piece::Rows(rows))?;
        }
    }
    drop(readings);
    for connection in connections {
        connection.close().await;
    }
    writer.finish()
}

/// One that has been read to its end and found whole. It is kept in a file with no name.
pub struct Backup {
    file: File,
    parts: Vec<Part>,
    files: Vec<TextFile>,
}

impl Backup {
    /// `folder` must have room for it.
    pub fn receive(from: &mut dyn Read, folder: &Path) -> Result<Self, Error> {
        let mut file = spool(folder)?;
        std::io::copy(from, &mut file).map_err(unread)?;
        Self::check(file)
    }

    /// As [`write`], but only for the time being.
    pub async fn take(sources: &[(&Schema, Location)], folder: &Path) -> Result<Self, Error> {
        let file = spool(folder)?;
        write(sources, Vec::new(), &mut BufWriter::new(&file)).await?;
        Self::check(file)
    }

    fn check(file: File) -> Result<Self, Error> {
        let (mut parts, mut files) = (Vec::new(), Vec::new());
        let mut reader = read(&file)?;
        while let Some(piece) = reader.next()? {
            match piece {
                Piece::Part(part) => parts.push(part),
                Piece::File(file) => files.push(file),
                _ => {}
            }
        }
        Ok(Self { file, parts, files })
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.files.iter().find(|file| file.name == name).map(|file| file.text.as_str())
    }

    /// Fails if it has the schema in a format that this release does not know.
    pub fn has(&self, schema: &Schema) -> Result<bool, Error> {
        let known = schema.migrations.len() as i64;
        match self.parts.iter().find(|part| part.name == schema.name) {
            Some(&Part { format: found, .. }) if found > known => {
                Err(Error::TooNew { place: format!("the backup's {}", schema.name), found, known })
            }
            part => Ok(part.is_some()),
        }
    }

    /// Replaces the tables, and returns the number of rows. No daemon will use them until [`Database::finish_filling`].
    pub async fn fill(&self, database: &Database, lease: &Lease) -> Result<u64, Error> {
        let (schema, mut connection) = (database.schema, Connection::under(database.location().clone(), lease));
        let mut reader = read(&self.file)?;
        let format = loop {
            match reader.next()?.ok_or_else(damaged)? {
                Piece::Part(part) if part.name == schema.name => break part.format,
                _ => {}
            }
        };
        let tables = shape::tables(schema, format).await?;
        clear(&mut connection, schema).await?;
        migrate::up_to(&mut connection, schema, format).await?;
        let (mut count, mut piece) = (0, reader.next()?);
        while let Some(Piece::Table(Heading { name, columns })) = piece {
            // So every name that goes into a statement is one of our own.
            let is_same =
                |table: &&shape::Table| table.name == name && table.columns.iter().map(|(name, _)| name).eq(&columns);
            let (table, names) = (tables.iter().find(is_same).ok_or_else(damaged)?, columns.join(" "));
            // A migration may have put first rows in.
            connection.execute(&format!("DELETE FROM \"{name}\""), &[]).await?;
            let insert = Insert::new(&name, &names);
            piece = reader.next()?;
            while let Some(Piece::Rows(Rows { cells })) = piece {
                let cells = cells.into_iter().zip(table.columns.iter().cycle());
                let values: Vec<Value> = cells.map(|(cell, (_, kind))| cell.value(*kind)).collect();
                let mut transaction = connection.begin().await?;
                insert.run(&mut transaction, &values).await?;
                transaction.commit().await?;
                (count, piece) = (count + (values.len() / columns.len()) as u64, reader.next()?);
            }
        }
        connection.close().await;
        Ok(count)
    }
}

/// Leaves the database marked as unfinished, and with none of the schema's tables.
async fn clear(connection: &mut Connection, schema: &Schema) -> Result<(), Error> {
    let mut names = Vec::new();
    for format in 1..=schema.migrations.len() as i64 {
        names.extend(shape::tables(schema, format).await?.into_iter().map(|table| table.name));
    }
    if migrate::contents(connection, schema).await? == Contents::Nothing {
        for name in &names {
            if connection.row(&format!("SELECT 1 FROM \"{name}\" LIMIT 1"), &[]).await.is_ok() {
                let place = connection.location();
                return Err(Error::Unexpected(format!(
                    "{place} has a table `{name}` that Stokehold did not finish making"
                )));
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
    file.rewind().map_err(unread)?;
    Reader::new(BufReader::new(file))
}

fn spool(folder: &Path) -> Result<File, Error> {
    let path = folder.join(format!("backup.{}.part", std::process::id()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
    let file = file.map_err(|source| Error::Open { path: path.clone(), source })?;
    std::fs::remove_file(&path).map(|()| file).map_err(unwritten)
}
