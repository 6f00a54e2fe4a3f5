//! Array indices: `0-9,20%2`, `1-7:3`.

use std::str::FromStr;

use super::{ParseError, digits};
use crate::{ArraySpec, IndexSet, limits};

const EXPECTED: &str = "a list of indices such as 0-15, 1,3,5-7 or 0-99:4%10";

impl FromStr for ArraySpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let inner = unbracketed(text);
        let (tasks, throttle) = inner.split_once('%').map_or((inner, None), |(tasks, most)| (tasks, Some(most)));
        let throttle = throttle.filter(|most| !most.is_empty());
        let throttle = throttle.map(|most| digits(most.trim()).ok_or_else(|| ParseError::malformed(text, EXPECTED)));
        // As in Slurm, a throttle of 0 is none.
        let throttle = throttle.transpose()?.filter(|&most| most > 0).map(|most| most.try_into().unwrap_or(u32::MAX));
        Ok(Self { tasks: tasks.parse()?, throttle })
    }
}

impl FromStr for IndexSet {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut parts = Vec::new();
        let mut count = 0;
        // Scripts that build a list leave stray commas, and Slurm passes over them.
        for item in unbracketed(text).split(',').filter(|item| !item.trim().is_empty()) {
            let (first, last, step) = range(item.trim()).ok_or_else(|| ParseError::malformed(text, EXPECTED))?;
            count = ((last - first) / step).saturating_add(1).saturating_add(count);
            if count > limits::ARRAY_TASKS {
                return Err(ParseError::limit(text, limits::ARRAY_TASKS, "tasks in an array"));
            }
            if last > limits::ARRAY_INDEX.into() {
                return Err(ParseError::limit(text, limits::ARRAY_INDEX, "for an index"));
            }
            parts.push(Self::stepped(first as u32, last as u32, step.try_into().unwrap_or(u32::MAX)));
        }
        if parts.is_empty() {
            return Err(ParseError::malformed(text, EXPECTED));
        }
        parts.sort_by_key(Self::first);
        if parts.windows(2).all(|pair| pair[0].last() < pair[1].first()) {
            let mut set = Self::default();
            for part in &parts {
                set.add(part);
            }
            return Ok(set);
        }
        let mut all: Vec<u32> = parts.iter().flat_map(Self::iter).collect();
        all.sort();
        Ok(all.into_iter().collect())
    }
}

fn unbracketed(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text)
}

fn range(item: &str) -> Option<(u64, u64, u64)> {
    let Some((first, rest)) = item.split_once('-') else { return digits(item).map(|index| (index, index, 1)) };
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let first = digits(first.trim())?;
    let last = digits(last.trim())?;
    let step = digits(step)?;
    (first <= last && step > 0).then_some((first, last, step))
}
