//! The values of a submit file's commands. Arguments and environments each have an old syntax, and a new one in quotes.

use model::environment::Environment;
use model::{Megabytes, Text, condor};

use super::error::LineError;

fn new_syntax(value: &str) -> Result<Vec<String>, LineError> {
    let inside = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let inside = inside.filter(|inside| !inside.replace("\"\"", "").contains('"'));
    let inside = inside.ok_or(LineError::OpenDoubleQuote)?;
    let inside = inside.replace("\"\"", "\"");
    let mut characters = inside.chars().peekable();
    let mut words = Vec::new();
    let mut word = None;
    let mut quoted = false;
    while let Some(character) = characters.next() {
        if character.is_ascii_whitespace() && !quoted {
            words.extend(word.take());
            continue;
        }
        let word: &mut String = word.get_or_insert_default();
        if character != '\'' || (quoted && characters.next_if_eq(&'\'').is_some()) {
            word.push(character);
        } else {
            quoted = !quoted;
        }
    }
    words.extend(word);
    if quoted { Err(LineError::OpenSingleQuote) } else { Ok(words) }
}

pub fn arguments(value: &str) -> Result<Vec<Text>, LineError> {
    if value.starts_with('"') {
        Ok(new_syntax(value)?.into_iter().map(Text::from).collect())
    } else if value.replace("\\\"", "").contains('"') {
        Err(LineError::BareDoubleQuote)
    } else {
        Ok(value.split_ascii_whitespace().map(|word| word.replace("\\\"", "\"").into()).collect())
    }
}

pub fn environment(value: &str) -> Result<Vec<u8>, LineError> {
    let old = || value.split(';').map(str::trim_start).filter(|entry| !entry.is_empty()).map(String::from).collect();
    let entries = if value.starts_with('"') { new_syntax(value)? } else { old() };
    let pairs = entries.iter().map(|entry| {
        entry
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| LineError::NotAVariable { entry: entry.into() })
    });
    Ok(pairs.collect::<Result<Environment, LineError>>()?.to_bytes())
}

pub fn truth(value: &str) -> Result<bool, LineError> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "1" => Ok(true),
        "false" | "f" | "no" | "0" => Ok(false),
        _ => Err(LineError::NotATruth { value: value.into() }),
    }
}

/// Mebibytes, unless it has a unit.
pub fn memory(value: &str) -> Result<Megabytes, LineError> {
    let lower = value.to_ascii_lowercase();
    let scaled = |(unit, scale): (char, f64)| {
        Some(lower.trim_end_matches('b').strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    };
    let size = [('k', 1.0 / 1024.0), ('m', 1.0), ('g', 1024.0), ('t', 1_048_576.0)].into_iter().find_map(scaled);
    let size = size.or_else(|| Some(super::macros::integer(value).ok()? as f64)).filter(|size| *size > 0.0);
    size.map(|size| Megabytes(size.ceil() as u64)).ok_or_else(|| LineError::NotASize { value: value.into() })
}

/// A file's name as a pattern, which has the task's numbers filled in later.
pub fn pattern(value: &str) -> Result<Text, LineError> {
    if value.contains('\\') {
        return Err(LineError::Backslash);
    }
    let value = value.replace('%', "%%").replace(condor::CLUSTER, "%A").replace(condor::PROCESS, "%a");
    // Slurm's word for no file is a name like any other here.
    Ok(if value.eq_ignore_ascii_case("none") { format!("./{value}") } else { value }.into())
}

pub fn patterns(value: &str) -> Result<Vec<Text>, LineError> {
    value.trim_matches('"').split(',').map(str::trim).filter(|name| !name.is_empty()).map(pattern).collect()
}

pub fn remaps(value: &str) -> Result<Vec<(Text, Text)>, LineError> {
    let pair = |entry: &str| {
        let (from, to) = entry.split_once('=').ok_or_else(|| LineError::NotARemap { entry: entry.into() })?;
        Ok((pattern(from.trim())?, pattern(to.trim())?))
    };
    value.trim_matches('"').split(';').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}
