//! The last watermark of the journal that a daemon was sent, kept in a file and shown in each hello.
//!
//! It is written in place and never synced, as it changes with every commit. A crash can only leave an older or a torn
//! one, and neither can accuse a journal that is whole.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use proto::Message;

use crate::Watermark;

pub struct WatermarkFile {
    path: PathBuf,
    /// The open file, and what was last written to it.
    written: Mutex<Option<(File, Watermark)>>,
}

impl WatermarkFile {
    /// Of what the daemon with this state folder is sent.
    pub fn new(folder: &Path) -> Self {
        Self { path: folder.join("seen.watermark"), written: Mutex::default() }
    }

    /// Of what a controller commits itself.
    pub fn of_leader(folder: &Path) -> Self {
        Self { path: folder.join("leader.watermark"), written: Mutex::default() }
    }

    pub fn last(&self) -> Option<Watermark> {
        Watermark::decode_length_delimited(&mut fs::read(&self.path).ok()?.as_slice()).ok()
    }

    /// A daemon whose disk is full goes on without: the others keep the watermark too.
    pub fn save(&self, watermark: Option<Watermark>) {
        if let Some(watermark) = watermark
            && let Err(error) = self.write(watermark)
        {
            tracing::debug!("cannot write {}: {error}", self.path.display());
        }
    }

    fn write(&self, watermark: Watermark) -> io::Result<()> {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        if written.as_ref().is_some_and(|(_, last)| *last == watermark) {
            return Ok(());
        }
        let file = match written.take() {
            Some((file, _)) => file,
            None => File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.path)?,
        };
        file.write_all_at(&watermark.encode_length_delimited_to_vec(), 0)?;
        *written = Some((file, watermark));
        Ok(())
    }
}
