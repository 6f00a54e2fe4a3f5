//! Reads srun's input, one piece for each time that it is asked to.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::time::Duration;

use launch::stream::CHUNK;
use nix::sys::signal::{SigSet, Signal};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::events::{Event, EventSender};

/// How often a command in the background looks whether the terminal has become its own.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub struct Reader {
    asks: mpsc::Sender<()>,
    /// A piece has been asked for and has not come, or the last has come.
    busy: bool,
}

impl Reader {
    /// With no file, standard input.
    pub fn start(sender: &EventSender, file: Option<File>) -> io::Result<Self> {
        let (asks, asked) = mpsc::channel();
        sender.spawn(move |sender| {
            // Reading the terminal from the background then fails, where it would have stopped srun.
            let _ = SigSet::from(Signal::SIGTTIN).thread_block();
            let stdin = io::stdin();
            let source = file.as_ref().map_or(stdin.as_fd(), File::as_fd);
            while asked.recv().is_ok() && sender.send(Event::Input(read(source))) {}
        })?;
        Ok(Self { asks, busy: false })
    }

    pub fn ask(&mut self) {
        if !std::mem::replace(&mut self.busy, true) {
            let _ = self.asks.send(());
        }
    }

    pub fn arrived(&mut self, piece: &[u8]) {
        self.busy = piece.is_empty();
    }
}

/// What cannot be read has ended.
fn read(source: BorrowedFd<'_>) -> Vec<u8> {
    let mut piece = Vec::with_capacity(CHUNK);
    loop {
        match rustix::io::read(source, spare_capacity(&mut piece)) {
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&source, PollFlags::IN)], None)),
            Err(Errno::IO) if crate::terminal::is_in_background(source) => std::thread::sleep(BACKGROUND_PAUSE),
            Ok(_) | Err(_) => return piece,
        }
    }
}
