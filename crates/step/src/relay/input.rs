//! Input on its way to the tasks, each of which reads at its own pace.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use ipc::watch::Watch;
use launch::stream::Input;
use rustix::io::Errno;

/// Ctrl-D, which is all that a terminal has for the end of its input. In the middle of a line it takes two.
const END_OF_INPUT: &[u8] = b"\x04\x04";

struct TaskInput {
    rank: u32,
    pipe: OwnedFd,
    is_terminal: bool,
    /// Which of the queue's entries it has got to, and how far into that.
    entry: usize,
    offset: usize,
}

#[derive(Default)]
pub struct TaskInputs {
    tasks: Vec<TaskInput>,
    /// With the session that sent each.
    queue: VecDeque<(u64, Input)>,
}

impl TaskInput {
    /// False once it is to be closed.
    fn feed(&mut self, queue: &VecDeque<(u64, Input)>) -> bool {
        while let Some((_, input)) = queue.get(self.entry) {
            let bytes = match &input.bytes[..] {
                _ if input.rank.is_some_and(|rank| rank != self.rank) => &[],
                [] if self.is_terminal => END_OF_INPUT,
                [] => return false,
                bytes => bytes,
            };
            while self.offset < bytes.len() {
                match rustix::io::write(&self.pipe, &bytes[self.offset..]) {
                    Ok(written) => self.offset += written,
                    Err(error) => return error == Errno::AGAIN,
                }
            }
            self.entry += 1;
            self.offset = 0;
        }
        true
    }
}

impl TaskInputs {
    pub fn add(&mut self, rank: u32, pipe: OwnedFd, is_terminal: bool) {
        self.tasks.push(TaskInput { rank, pipe, is_terminal, entry: 0, offset: 0 });
    }

    pub fn close(&mut self, rank: u32) {
        self.tasks.retain(|task| task.rank != rank);
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn push(&mut self, session: u64, input: Input) {
        self.queue.push_back((session, input));
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        for task in &self.tasks {
            if task.entry < self.queue.len() {
                watch.write(&task.pipe);
            }
        }
    }

    /// Writes what the tasks will take, and gives the session and size of each entry that all are done with.
    pub fn feed(&mut self) -> Vec<(u64, usize)> {
        self.tasks.retain_mut(|task| task.feed(&self.queue));
        let done = self.tasks.iter().map(|task| task.entry).min().unwrap_or(self.queue.len());
        for task in &mut self.tasks {
            task.entry -= done;
        }
        self.queue.drain(..done).map(|(session, input)| (session, input.bytes.len())).collect()
    }
}
