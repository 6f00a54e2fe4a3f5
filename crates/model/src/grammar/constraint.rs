//! Constraints on a node's features: `fast&(intel|amd)`.

use std::str::FromStr;

use super::{ParseError, is_name};
use crate::limits;

const EXPECTED: &str = "a constraint made of features, `&`, `|` and parentheses, such as fast&(intel|amd)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    Feature(String),
    /// Read from left to right with no precedence, as in Slurm: `a|b&c` is `(a|b)&c`.
    Chain(Box<Constraint>, Vec<(Join, Constraint)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    And,
    Or,
}

impl Constraint {
    pub fn holds(&self, features: &[String]) -> bool {
        match self {
            Self::Feature(name) => features.contains(name),
            Self::Chain(first, rest) => rest.iter().fold(first.holds(features), |so_far, (join, next)| match join {
                Join::And => so_far && next.holds(features),
                Join::Or => so_far || next.holds(features),
            }),
        }
    }

    /// Every feature that it names.
    pub fn features(&self) -> Vec<&str> {
        match self {
            Self::Feature(name) => vec![name],
            Self::Chain(first, rest) => {
                first.features().into_iter().chain(rest.iter().flat_map(|(_, next)| next.features())).collect()
            }
        }
    }
}

impl FromStr for Constraint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut reader = Reader { whole: text, rest: text };
        let constraint = reader.chain(0)?;
        if reader.rest.trim().is_empty() { Ok(constraint) } else { Err(ParseError::malformed(text, EXPECTED)) }
    }
}

struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl Reader<'_> {
    fn takes(&mut self, marks: &[char]) -> bool {
        self.rest.trim_start().strip_prefix(marks).map(|rest| self.rest = rest).is_some()
    }

    fn chain(&mut self, depth: usize) -> Result<Constraint, ParseError> {
        if depth > limits::CONSTRAINT_DEPTH {
            return Err(ParseError::limit(self.whole, limits::CONSTRAINT_DEPTH, "nested parentheses"));
        }
        let (first, mut rest) = (self.operand(depth)?, Vec::new());
        loop {
            let join = if self.takes(&['&', ',']) {
                Join::And
            } else if self.takes(&['|']) {
                Join::Or
            } else {
                return Ok(if rest.is_empty() { first } else { Constraint::Chain(first.into(), rest) });
            };
            rest.push((join, self.operand(depth)?));
        }
    }

    fn operand(&mut self, depth: usize) -> Result<Constraint, ParseError> {
        let operand = if self.takes(&['(']) {
            Some(self.chain(depth + 1)?).filter(|_| self.takes(&[')']))
        } else {
            let (name, rest) = self.rest.split_at(self.rest.find(['&', ',', '|', '(', ')']).unwrap_or(self.rest.len()));
            self.rest = rest;
            is_name(name.trim()).then(|| Constraint::Feature(name.trim().to_owned()))
        };
        operand.ok_or_else(|| ParseError::malformed(self.whole, EXPECTED))
    }
}
