//! A backup's bytes: a line that names the format, records that each follow their length, and a digest of it all.

use std::io::{self, Read, Write};

use prost::Message;
use ring::digest::{Context, SHA256};

use crate::Error;
use crate::sql::{Kind, Value};

const MAGIC: &[u8] = b"Stokehold backup, format 2\n";
/// It has the same records, but no files.
const MAGIC_1: &[u8] = b"Stokehold backup, format 1\n";
const MAX_RECORD_BYTES: usize = 128 << 20;

#[derive(Message)]
struct Frame {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5")]
    record: Option<Record>,
}

#[derive(prost::Oneof)]
pub enum Record {
    /// The tables that follow are this schema's.
    #[prost(message, tag = "1")]
    Schema(SchemaHeading),
    #[prost(message, tag = "2")]
    Table(TableHeading),
    #[prost(message, tag = "3")]
    Rows(Rows),
    /// SHA-256 of every frame before it.
    #[prost(bytes, tag = "4")]
    End(Vec<u8>),
    /// These come before the first schema.
    #[prost(message, tag = "5")]
    File(TextFile),
}

/// Something small that a cluster needs beside its databases.
#[derive(Clone, Message)]
pub struct TextFile {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Clone, Message)]
pub struct SchemaHeading {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "2")]
    pub format: i64,
}

#[derive(Message)]
pub struct TableHeading {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub columns: Vec<String>,
}

/// One row after another.
#[derive(Message)]
pub struct Rows {
    #[prost(message, repeated, tag = "1")]
    pub cells: Vec<Cell>,
}

#[derive(Message)]
pub struct Cell {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4")]
    content: Option<Content>,
}

#[derive(prost::Oneof)]
enum Content {
    #[prost(sint64, tag = "1")]
    Integer(i64),
    #[prost(double, tag = "2")]
    Real(f64),
    #[prost(string, tag = "3")]
    Text(String),
    #[prost(bytes, tag = "4")]
    Bytes(Vec<u8>),
}

impl Cell {
    pub fn of(value: Value<'_>) -> Self {
        let content = match value {
            Value::Null(_) => None,
            Value::Integer(number) => Some(Content::Integer(number)),
            Value::Real(number) => Some(Content::Real(number)),
            Value::Text(text) => Some(Content::Text(text.into_owned())),
            Value::Bytes(bytes) => Some(Content::Bytes(bytes.into_owned())),
        };
        Self { content }
    }

    /// `kind` is the column's.
    pub fn value(self, kind: Kind) -> Value<'static> {
        match self.content {
            None => Value::Null(kind),
            Some(Content::Integer(number)) if kind == Kind::Real => (number as f64).into(),
            Some(Content::Integer(number)) => number.into(),
            Some(Content::Real(number)) => number.into(),
            Some(Content::Text(text)) => text.into(),
            Some(Content::Bytes(bytes)) => bytes.into(),
        }
    }
}

pub struct Writer<'w> {
    to: &'w mut (dyn Write + Send),
    digest: Context,
}

impl<'w> Writer<'w> {
    pub fn new(to: &'w mut (dyn Write + Send)) -> Result<Self, Error> {
        to.write_all(MAGIC).map_err(Error::BackupWrite)?;
        Ok(Self { to, digest: Context::new(&SHA256) })
    }

    pub fn write(&mut self, record: Record) -> Result<(), Error> {
        let frame = Frame { record: Some(record) }.encode_to_vec();
        self.digest.update(&frame);
        self.to.write_all(&(frame.len() as u32).to_be_bytes()).map_err(Error::BackupWrite)?;
        self.to.write_all(&frame).map_err(Error::BackupWrite)
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.write(Record::End(self.digest.clone().finish().as_ref().to_vec()))?;
        self.to.flush().map_err(Error::BackupWrite)
    }
}

pub struct Reader<R> {
    from: R,
    digest: Context,
}

impl<R: Read> Reader<R> {
    pub fn new(mut from: R) -> Result<Self, Error> {
        let mut magic = Vec::new();
        from.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic).map_err(read_error)?;
        if magic != MAGIC && magic != MAGIC_1 {
            return Err(Error::NotABackup);
        }
        Ok(Self { from, digest: Context::new(&SHA256) })
    }

    /// None at the end, and only if all that came before was whole.
    pub fn next(&mut self) -> Result<Option<Record>, Error> {
        let mut length = [0; 4];
        self.from.read_exact(&mut length).map_err(read_error)?;
        let mut frame = vec![0; usize::try_from(u32::from_be_bytes(length)).unwrap_or(0).min(MAX_RECORD_BYTES)];
        self.from.read_exact(&mut frame).map_err(read_error)?;
        match Frame::decode(&frame[..]).ok().and_then(|frame| frame.record).ok_or(Error::BackupDamaged)? {
            Record::End(digest) if digest == self.digest.clone().finish().as_ref() => Ok(None),
            Record::End(_) => Err(Error::BackupDamaged),
            record => {
                self.digest.update(&frame);
                Ok(Some(record))
            }
        }
    }
}

pub fn read_error(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { Error::BackupTruncated } else { Error::BackupRead(error) }
}
