//! Puts the outcome of a site program into words.

use launch::ProgramOutcome;
use model::{Text, limits};

/// What it printed, on one line and short enough for a node's reason.
pub fn printed(outcome: &ProgramOutcome) -> Option<String> {
    let lines = [&outcome.output, &outcome.errors].into_iter().flat_map(|bytes| bytes.split(|byte| *byte == b'\n'));
    let lines: Vec<&[u8]> = lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return None;
    }
    Some(Text(lines.join(&b"; "[..])).clipped(limits::NAME_BYTES / 2).to_string())
}

/// Why it failed, with what it printed.
pub fn failure(outcome: &ProgramOutcome) -> Option<String> {
    let failure = outcome.failure.as_ref()?;
    Some(match printed(outcome) {
        Some(printed) => format!("{failure}: {printed}"),
        None => failure.clone(),
    })
}
