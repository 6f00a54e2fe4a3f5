//! File name patterns: `%x-%j.out`, `%A_%3a.log`.

use crate::{JobIdentity, StepId, Text};

/// What the pattern's letters stand for, beside the job.
#[derive(Clone, Copy, Debug)]
pub struct PatternValues<'a> {
    pub user: &'a [u8],
    /// `%N` stays as it is while this is not known.
    pub node: Option<&'a str>,
    /// The node's position in the step.
    pub node_index: u32,
    pub step: StepId,
    pub rank: u32,
}

/// What Slurm writes for `%a` outside an array.
const NO_TASK: u64 = 4_294_967_294;
/// Slurm pads to this many digits at most.
const WIDEST: usize = 10;

/// Whether the pattern has any of these letters after a `%`.
pub fn uses(pattern: &Text, letters: &[u8]) -> bool {
    if pattern.0.contains(&b'\\') {
        return false;
    }
    let mut bytes = pattern.0.iter();
    while bytes.any(|&byte| byte == b'%') {
        if bytes.find(|byte| !byte.is_ascii_digit()).is_some_and(|letter| letters.contains(letter)) {
            return true;
        }
    }
    false
}

/// A backslash anywhere turns the letters off, and is itself dropped, as in Slurm.
pub fn expand(pattern: &Text, job: &impl JobIdentity, values: &PatternValues<'_>) -> Text {
    let mut rest = pattern.as_bytes();
    let mut out = Vec::with_capacity(rest.len() + 16);
    if rest.contains(&b'\\') {
        return Text(rest.iter().copied().filter(|&byte| byte != b'\\').collect());
    }
    while let Some(at) = rest.iter().position(|&byte| byte == b'%') {
        out.extend(&rest[..at]);
        let digits = rest[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let end = rest.len().min(at + digits + 2);
        let width =
            rest[at + 1..][..digits].iter().fold(0, |width, digit| WIDEST.min(width * 10 + usize::from(digit - b'0')));
        let padded = |number: u64| format!("{number:0width$}").into_bytes();
        let is_batch = values.step == StepId::BATCH;
        out.extend(match (rest.get(at + digits + 1), values.node) {
            (Some(b'%'), _) => b"%".to_vec(),
            (Some(b'A'), _) => padded(job.family().0),
            (Some(b'a'), _) => padded(job.task().map_or(NO_TASK, u64::from)),
            (Some(b'b'), _) => padded(job.task().map_or(NO_TASK, u64::from) % 10),
            (Some(b'J'), _) if !is_batch => [padded(job.id().0), format!(".{}", values.step).into_bytes()].concat(),
            (Some(b'j' | b'J'), _) => padded(job.id().0),
            (Some(b'N'), Some(node)) => node.into(),
            (Some(b'n'), _) => padded(values.node_index.into()),
            (Some(b'r'), _) => padded(job.attempt().into()),
            (Some(b's'), _) if is_batch => b"batch".to_vec(),
            (Some(b's'), _) => padded(values.step.0.into()),
            (Some(b't'), _) => padded(values.rank.into()),
            (Some(b'u'), _) => values.user.to_vec(),
            (Some(b'x'), _) => job.name().0.clone(),
            _ => rest[at..end].to_vec(),
        });
        rest = &rest[end..];
    }
    out.extend(rest);
    Text(out)
}
