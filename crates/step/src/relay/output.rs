//! One task's output or errors, on their way to srun or, to be labelled, to a file.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use launch::stream::{CHUNK, Lines, Output};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;

use super::peers::Peers;

/// The most that an ordinary user's pipe can hold.
const LARGEST_PIPE: usize = 1 << 20;

pub struct TaskOutput {
    pub rank: u32,
    pub is_error: bool,
    /// `None` once every writer has gone.
    pub pipe: Option<OwnedFd>,
    /// Where the lines go instead of to srun.
    pub file: Option<(Rc<File>, Lines)>,
}

impl TaskOutput {
    /// Reads once, and says how much there was.
    pub fn forward(&mut self, peers: &mut Peers, past_window: bool) -> usize {
        let Some(pipe) = &self.pipe else { return 0 };
        let mut bytes = Vec::with_capacity(CHUNK);
        let length = match rustix::io::read(pipe, spare_capacity(&mut bytes)) {
            Ok(length @ 1..) => length,
            Err(Errno::AGAIN) => return 0,
            // A terminal whose other side has been closed gives an error where a pipe would end.
            Ok(0) | Err(_) => {
                self.close();
                return 0;
            }
        };
        match &mut self.file {
            Some((file, lines)) => {
                // The task learns of a full disk as it would of a reader that has gone.
                if file.as_ref().write_all(&lines.push(self.rank, bytes)).is_err() {
                    self.close();
                }
            }
            None => {
                bytes.shrink_to_fit();
                peers.output(Output { rank: self.rank, is_error: self.is_error, bytes }, past_window);
            }
        }
        length
    }

    /// Takes all that an ended task has left in its pipe, but does not chase a child of it that goes on writing.
    pub fn drain(&mut self, peers: &mut Peers) {
        let mut total = 0;
        while total <= LARGEST_PIPE {
            match self.forward(peers, true) {
                0 => break,
                length => total += length,
            }
        }
    }

    pub fn close(&mut self) {
        self.pipe = None;
        if let Some((file, lines)) = &mut self.file {
            let _ = file.as_ref().write_all(&lines.finish(self.rank));
        }
    }
}
