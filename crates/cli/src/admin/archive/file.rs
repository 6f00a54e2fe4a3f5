//! An archive's file: a line that names the format, a frame for each page of records, an empty frame, and the CRC-64 of
//! all that. A frame is a four-byte length and an `ArchiveBatch`.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use api::{ArchiveBatch, ArchivedJob};
use model::Time;

use super::error::ArchiveError;
use crate::Error;

const TITLE: &[u8] = b"stokehold archive ";
const FORMAT: &[u8] = b"1\n";

/// CRC-64/XZ, a byte at a time.
static CRC: [u64; 256] = {
    let mut table = [0; 256];
    let mut round = 0;
    while round < 256 * 8 {
        let value = if round % 8 == 0 { round as u64 / 8 } else { table[round / 8] };
        table[round / 8] = (value >> 1) ^ if value & 1 == 0 { 0 } else { 0xc96c_5795_d787_0f42 };
        round += 1;
    }
    table
};

#[derive(Debug, thiserror::Error)]
#[error("it exists, and may be the only copy of what it holds; choose another name")]
struct NameTaken;

/// Keeps the checksum of what passes through.
struct Summed<T> {
    inner: T,
    sum: u64,
}

impl<T> Summed<T> {
    fn note(&mut self, bytes: &[u8]) {
        self.sum = !bytes.iter().fold(!self.sum, |sum, byte| CRC[usize::from(sum as u8 ^ byte)] ^ (sum >> 8));
    }
}

impl<T: Read> Read for Summed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|length| self.note(&buffer[..*length]))
    }
}

impl<T: Write> Write for Summed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|length| self.note(&bytes[..*length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    ArchiveError::Unwritable { path: path.into(), cause }.into()
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let path = path.into();
    Error::from(match cause.kind() {
        io::ErrorKind::UnexpectedEof => ArchiveError::CutShort { path },
        io::ErrorKind::InvalidData => ArchiveError::Damaged { path, cause },
        _ => ArchiveError::Unreadable { path, cause },
    })
}

/// Writes beside the archive's path, which is taken only by a file that is whole and on the disk.
pub struct Writer {
    path: PathBuf,
    partial: PathBuf,
    out: Summed<BufWriter<File>>,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self, Error> {
        Self::vacant(path).map_err(|error| unwritable(path, error))?;
        let partial = path.with_added_extension(format!("{}.part", std::process::id()));
        // It holds everybody's command lines.
        let file = File::options().write(true).create_new(true).mode(0o600).open(&partial);
        let out = Summed { inner: BufWriter::new(file.map_err(|error| unwritable(path, error))?), sum: 0 };
        let mut writer = Self { path: path.to_owned(), partial, out };
        writer.out.write_all(&[TITLE, FORMAT].concat()).map_err(|error| unwritable(path, error))?;
        Ok(writer)
    }

    fn vacant(path: &Path) -> io::Result<()> {
        path.symlink_metadata().map_or(Ok(()), |_| Err(io::Error::other(NameTaken)))
    }

    pub fn add(&mut self, records: Vec<ArchivedJob>) -> Result<(), Error> {
        if records.is_empty() {
            return Ok(());
        }
        ArchiveBatch { records }.write_to(&mut self.out).map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.seal().map_err(|error| unwritable(&self.path, error))
    }

    fn seal(&mut self) -> io::Result<()> {
        ArchiveBatch::default().write_to(&mut self.out)?;
        self.out.inner.write_all(&self.out.sum.to_be_bytes())?;
        self.out.flush()?;
        self.out.inner.get_ref().sync_all()?;
        // A link never replaces anything, but not every file system has them.
        if fs::hard_link(&self.partial, &self.path).is_err() {
            Self::vacant(&self.path)?;
            fs::rename(&self.partial, &self.path)?;
        }
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub attempts: u64,
    pub steps: u64,
    /// The first end and the last.
    pub ended: Option<(Time, Time)>,
}

/// A file that has been read to its end and found whole.
pub struct Archive {
    path: PathBuf,
    file: File,
    pub contents: Contents,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !fs::metadata(path).map_err(|error| unreadable(path, error))?.is_file() {
            return Err(ArchiveError::NotRegular { path: path.into() }.into());
        }
        let file = File::open(path).map_err(|error| unreadable(path, error))?;
        let archive = Self { path: path.to_owned(), file, contents: Contents::default() };
        let mut contents = Contents::default();
        archive.each_batch(|batch| {
            for ArchivedJob { job, continued, .. } in &batch.records {
                contents.attempts += u64::from(!continued);
                contents.steps += job.steps().len() as u64;
                let at = job.ended().unwrap_or(job.submitted);
                contents.ended = Some(contents.ended.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
            }
            Ok(())
        })?;
        Ok(Self { contents, ..archive })
    }

    /// Makes sure that the file is on the disk, which a fresh copy may not be.
    pub fn secure(&self) -> Result<(), Error> {
        use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem};
        match self.file.sync_all() {
            Err(error) if !matches!(error.kind(), InvalidInput | ReadOnlyFilesystem) => {
                Err(ArchiveError::NotSynced { path: self.path.as_path().into(), cause: error }.into())
            }
            _ => Ok(()),
        }
    }

    pub fn each_batch(&self, mut take: impl FnMut(ArchiveBatch) -> Result<(), Error>) -> Result<(), Error> {
        let bad = |error| unreadable(&self.path, error);
        (&self.file).rewind().map_err(bad)?;
        let mut input = Summed { inner: BufReader::new(&self.file), sum: 0 };
        let mut title = Vec::new();
        (&mut input).take((TITLE.len() + FORMAT.len()) as u64).read_to_end(&mut title).map_err(bad)?;
        match title.strip_prefix(TITLE) {
            Some(FORMAT) => {}
            Some([_, _]) => return Err(ArchiveError::LaterFormat { path: self.path.as_path().into() }.into()),
            _ => return Err(ArchiveError::NotAnArchive { path: self.path.as_path().into() }.into()),
        }
        loop {
            match ArchiveBatch::read_from(&mut input).map_err(bad)? {
                batch if batch.records.is_empty() => break,
                batch => take(batch)?,
            }
        }
        let mut rest = Vec::new();
        input.inner.take(9).read_to_end(&mut rest).map_err(bad)?;
        if rest != input.sum.to_be_bytes() {
            return Err(ArchiveError::WrongChecksum { path: self.path.as_path().into() }.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {

    use model::{Ending, JobIdentity, RunProgress};

    use super::*;

    fn record(ended: i64, continued: bool) -> ArchivedJob {
        let mut record = ArchivedJob { continued, ..ArchivedJob::default() };
        let progress = RunProgress { steps: vec![model::Step::default()], ..RunProgress::default() };
        record.job.phase.start(model::Run { progress, ..model::Run::default() });
        record.job.phase.end(Ending { at: Time(ended), ..Ending::default() });
        record
    }

    #[test]
    fn the_checksum_is_the_published_one() {
        let mut summed = Summed { inner: (), sum: 0 };
        summed.note(b"1234");
        summed.note(b"56789");
        assert_eq!(summed.sum, 0x995d_c9bb_df19_39fa);
    }

    #[test]
    fn a_file_is_read_back_whole_and_refused_if_any_byte_is_changed_missing_or_added() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("old");
        let mut writer = Writer::create(&path).unwrap();
        for page in [vec![record(9, false)], vec![], vec![record(9, true), record(4, false)]] {
            writer.add(page).unwrap();
        }
        assert!(!path.exists());
        writer.finish().unwrap();
        let expected = Contents { attempts: 2, steps: 3, ended: Some((Time(4), Time(9))) };
        assert_eq!(Archive::open(&path).unwrap().contents, expected);
        assert!(Writer::create(&path).is_err_and(|error| error.to_string().contains("it exists")));
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for bytes in [changed, whole[..at].to_vec(), [&whole[..], &whole[at..]].concat()] {
                fs::write(&path, bytes).unwrap();
                assert!(Archive::open(&path).is_err(), "at {at}");
            }
        }
    }

    /// The file never changes: every later release must read it.
    #[test]
    fn an_archive_of_the_first_format_is_read() {
        let archive = Archive::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/archive-1").as_ref()).unwrap();
        let mut jobs = Vec::new();
        let shown = |ArchivedJob { cluster, job, state, .. }: ArchivedJob| {
            format!("{cluster} {} {} {}", job.label(), job.recorded_state(), !state.journal.is_empty())
        };
        let take = |batch: ArchiveBatch| {
            jobs.extend(batch.records.into_iter().map(shown));
            Ok(())
        };
        archive.each_batch(take).unwrap();
        assert_eq!(jobs, ["lab 700001 COMPLETED true", "lab 700002_1 FAILED true", "lab 700002_2 FAILED true"]);
        assert_eq!(archive.contents.steps, 4);
    }

    #[test]
    fn a_dump_that_fails_leaves_no_file_and_one_that_finds_its_name_taken_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("old");
        let writer = Writer::create(&path).unwrap();
        fs::write(&path, "theirs").unwrap();
        assert!(writer.finish().is_err());
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(folder.path()).unwrap().count()), (b"theirs".into(), 1));
    }
}
