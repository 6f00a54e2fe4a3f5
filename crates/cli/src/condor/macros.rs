//! A submit file's `name = value` lines. Commands and macros are the same thing, and are expanded when they are used.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use model::grammar::classad::{Expression, Value};

use super::error::{CondorError, LineError};
use crate::Error;

const DEPTH: usize = 32;
const VALUE_BYTES: usize = 1 << 20;
/// In one value, as macros that double one another may yield nothing and yet take for ever.
const EXPANSIONS: usize = 100_000;

#[derive(Default)]
pub struct Macros {
    /// By name in lower case, each with its line.
    pub defined: BTreeMap<String, (String, usize)>,
    /// The present task's numbers and items, which are not expanded further.
    pub live: BTreeMap<String, String>,
    pub used: RefCell<BTreeSet<String>>,
    expansions: Cell<usize>,
}

pub fn fault(line: usize, cause: LineError) -> Error {
    CondorError::AtLine { line, cause }.into()
}

pub fn integer(text: &str) -> Result<i64, LineError> {
    let value = text.parse::<Expression>().ok().and_then(|expression| expression.value(&|_| Value::Undefined).number());
    value.map(|number| number as i64).ok_or_else(|| LineError::NotANumber { text: text.into() })
}

impl Macros {
    /// A value may build on the one that it replaces.
    pub fn define(&mut self, name: &str, value: &str, line: usize) -> Result<(), Error> {
        let name = name.to_ascii_lowercase();
        let own = format!("$({name})");
        let lower = value.to_ascii_lowercase();
        let before = self.defined.get(&name).map_or("", |(value, _)| value.as_str());
        let mut whole = String::new();
        let mut from = 0;
        for (start, _) in lower.match_indices(&own) {
            whole.extend([&value[from..start], before]);
            from = start + own.len();
            if whole.len() > VALUE_BYTES {
                return Err(fault(line, LineError::TooLong { limit: VALUE_BYTES }));
            }
        }
        self.defined.insert(name, (whole + &value[from..], line));
        Ok(())
    }

    /// The first of these commands that has a value, as `read` makes it out.
    pub fn get<T>(&self, names: &[&str], read: impl FnOnce(&str) -> Result<T, LineError>) -> Result<Option<T>, Error> {
        for name in names {
            let line = self.defined.get(*name).map_or(0, |(_, line)| *line);
            self.expansions.set(0);
            let value = self.value(name, 0).map_err(|why| fault(line, why))?.unwrap_or_default();
            if !value.trim().is_empty() {
                return read(value.trim())
                    .map(Some)
                    .map_err(|why| fault(line, LineError::InCommand { name: (*name).into(), cause: why.into() }));
            }
        }
        Ok(None)
    }

    fn value(&self, name: &str, depth: usize) -> Result<Option<String>, LineError> {
        let name = name.trim().to_ascii_lowercase();
        if let Some(value) = self.live.get(&name) {
            return Ok(Some(value.clone()));
        }
        let Some((value, _)) = self.defined.get(&name) else { return Ok(None) };
        self.used.borrow_mut().insert(name);
        self.expand(value, depth + 1).map(Some)
    }

    pub fn expand(&self, mut rest: &str, depth: usize) -> Result<String, LineError> {
        let mut whole = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            whole += before;
            if after.starts_with("$(") {
                return Err(LineError::LateMacro);
            }
            let call =
                after.split_once('(').filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'));
            let mut open = 1;
            let mut closes = |character: char| {
                open += i32::from(character == '(') - i32::from(character == ')');
                open == 0
            };
            let Some((function, (inside, beyond))) =
                call.and_then(|(name, on)| Some((name, on.split_once(&mut closes)?)))
            else {
                whole.push('$');
                rest = after;
                continue;
            };
            self.expansions.set(self.expansions.get() + 1);
            if depth > DEPTH || whole.len() > VALUE_BYTES || self.expansions.get() > EXPANSIONS {
                return Err(LineError::Recursive { inside: inside.into() });
            }
            let inside = self.expand(inside, depth + 1)?;
            whole += &self.call(function, &inside, depth)?.unwrap_or_else(|| format!("${function}({inside})"));
            rest = beyond;
        }
        Ok(whole + rest)
    }

    /// Nothing for what is no macro, such as a shell's `$(ls -l)`.
    fn call(&self, function: &str, inside: &str, depth: usize) -> Result<Option<String>, LineError> {
        let (name, default) = inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
        Ok(Some(match function {
            "" if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c)) => return Ok(None),
            "" if name.eq_ignore_ascii_case("dollar") => "$".into(),
            "" => self.value(name, depth)?.or(default.map(String::from)).unwrap_or_default(),
            "ENV" => std::env::var(name).unwrap_or_else(|_| default.unwrap_or("UNDEFINED").into()),
            "INT" => {
                let (name, format) = inside.split_once(',').unwrap_or((inside, "%d"));
                let number = integer(&self.value(name, depth)?.unwrap_or_else(|| name.into()))?;
                let digits = format.trim().strip_prefix('%').and_then(|format| format.strip_suffix('d'));
                match digits.map(|digits| (digits, digits.parse::<u8>().map(usize::from))) {
                    Some(("", _)) => number.to_string(),
                    Some((digits, Ok(width))) if digits.starts_with('0') => format!("{number:0width$}"),
                    _ => return Err(LineError::IntFormat { format: format.into() }),
                }
            }
            "Fp" | "Fn" | "Fx" | "Fnx" | "Fpn" | "Fpnx" | "BASENAME" | "DIRNAME" => {
                let path = self.value(name, depth)?.unwrap_or_default();
                let (folder, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
                let (stem, ending) = file.split_at(file.rfind('.').unwrap_or(file.len()));
                let letters = function.replace("BASENAME", "nx").replace("DIRNAME", "p");
                let parts = [('p', folder), ('n', stem), ('x', ending)];
                parts.into_iter().filter(|(letter, _)| letters.contains(*letter)).map(|(_, part)| part).collect()
            }
            _ => return Err(LineError::Function { function: function.into() }),
        }))
    }
}
