//! Merges the output of several tasks into one stream, a line at a time, with labels if they are wanted.

use std::collections::BTreeMap;

use model::Invocation;

/// A line is held back until it is whole, or has this many bytes.
const LONGEST_HELD: usize = 64 << 10;

#[derive(Debug)]
pub struct Lines {
    label_width: Option<usize>,
    buffered: bool,
    held: BTreeMap<u32, Vec<u8>>,
    /// The task whose labelled line has been begun.
    open: Option<u32>,
}

impl Lines {
    /// A lone task has nobody to be mixed up with, so its prompts show at once.
    pub fn new(invocation: &Invocation, tasks: u32) -> Self {
        let label_width = (invocation.label && !invocation.pty).then(|| tasks.saturating_sub(1).to_string().len());
        let buffered = !invocation.unbuffered && !invocation.pty && (tasks > 1 || invocation.label);
        Self { label_width, buffered, held: BTreeMap::new(), open: None }
    }

    /// What may be written now.
    pub fn push(&mut self, rank: u32, bytes: Vec<u8>) -> Vec<u8> {
        if !self.buffered {
            return self.label(rank, bytes);
        }
        let held = self.held.entry(rank).or_default();
        // A progress bar ends its lines with a carriage return. One that comes last may be half of a CRLF.
        let ends_line = |(at, &byte): (usize, &u8)| byte == b'\n' || (byte == b'\r' && at + 1 < bytes.len());
        let whole = bytes.iter().enumerate().rposition(ends_line).map(|at| held.len() + at + 1);
        held.extend_from_slice(&bytes);
        let rest = held.split_off(whole.unwrap_or(if held.len() < LONGEST_HELD { 0 } else { held.len() }));
        let ready = std::mem::replace(held, rest);
        self.label(rank, ready)
    }

    /// What is left of a task's last line. A labelled one is given its newline.
    pub fn finish(&mut self, rank: u32) -> Vec<u8> {
        let held = self.held.remove(&rank).unwrap_or_default();
        let mut rest = self.label(rank, held);
        if self.open == Some(rank) {
            self.open = None;
            rest.push(b'\n');
        }
        rest
    }

    fn label(&mut self, rank: u32, bytes: Vec<u8>) -> Vec<u8> {
        let Some(width) = self.label_width else { return bytes };
        let label = format!("{rank:width$}: ");
        let mut labelled = Vec::with_capacity(bytes.len() + 16);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.open != Some(rank) {
                if self.open.is_some() {
                    labelled.push(b'\n');
                }
                labelled.extend_from_slice(label.as_bytes());
            }
            labelled.extend_from_slice(line);
            self.open = (!line.ends_with(b"\n")).then_some(rank);
        }
        labelled
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merged(invocation: &Invocation, tasks: u32, pieces: &[(u32, impl AsRef<str>)]) -> String {
        let mut lines = Lines::new(invocation, tasks);
        let mut all: Vec<_> = pieces.iter().flat_map(|(rank, text)| lines.push(*rank, text.as_ref().into())).collect();
        all.extend((0..tasks).flat_map(|rank| lines.finish(rank)));
        String::from_utf8(all).unwrap()
    }

    #[test]
    fn labels_line_up_and_never_share_a_line() {
        let pieces = [(0, "a"), (10, "x\ny"), (0, "b\n")];
        let label = true;
        assert_eq!(merged(&Invocation { label, ..Invocation::default() }, 11, &pieces), "10: x\n 0: ab\n10: y\n");
        let unbuffered = Invocation { label, unbuffered: true, ..Invocation::default() };
        assert_eq!(merged(&unbuffered, 11, &pieces), " 0: a\n10: x\n10: y\n 0: b\n");
    }

    #[test]
    fn a_line_with_no_end_is_not_held_for_ever() {
        let mut lines = Lines::new(&Invocation::default(), 2);
        assert_eq!(lines.push(0, b"\r10%\r20%".into()), b"\r10%\r");
        assert_eq!(lines.push(1, vec![b'x'; LONGEST_HELD]).len(), LONGEST_HELD);
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn each_tasks_lines_come_out_whole(pieces in prop::collection::vec((0..3_u32, "[ab\n]{0,5}"), 0..20)) {
            let all = merged(&Invocation { label: true, ..Invocation::default() }, 3, &pieces);
            for rank in 0..3 {
                let wrote: String = pieces.iter().filter(|piece| piece.0 == rank).map(|piece| piece.1.as_str()).collect();
                let shown = all.lines().filter_map(|line| line.strip_prefix(&format!("{rank}: ")));
                prop_assert_eq!(shown.collect::<Vec<_>>(), wrote.lines().collect::<Vec<_>>());
            }
        }
    }
}
