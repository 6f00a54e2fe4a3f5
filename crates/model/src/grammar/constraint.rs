//! Constraints on nodes' features: `fast&(intel|amd)` on each node, `[rack1|rack2]` the same on all, `big*2` on some.

use std::str::FromStr;

use super::{ParseError, digits, is_feature};
use crate::limits;

const EXPECTED: &str = "a constraint such as fast&(intel|amd), [rack1|rack2] or big*2";
const ONLY_AND: &str = "a constraint whose counts and brackets are joined to the rest by `&`, as in fast&[rack1|rack2]";

/// A job's nodes must all meet the same one of its choices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    pub choices: Vec<Choice>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    every_node: Option<Features>,
    /// At least so many nodes must meet each of these. No node counts for two.
    pub counts: Vec<(Features, u32)>,
}

/// What one node must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Features {
    One(String),
    /// Read from left to right with no precedence, as in Slurm: `a|b&c` is `(a|b)&c`.
    Chain(Box<Features>, Vec<(Join, Features)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    And,
    Or,
}

impl Features {
    pub fn holds(&self, features: &[String]) -> bool {
        match self {
            Self::One(name) => features.contains(name),
            Self::Chain(first, rest) => rest.iter().fold(first.holds(features), |so_far, (join, next)| match join {
                Join::And => so_far && next.holds(features),
                Join::Or => so_far || next.holds(features),
            }),
        }
    }

    fn names(&self) -> Vec<&str> {
        match self {
            Self::One(name) => vec![name],
            Self::Chain(first, rest) => {
                first.names().into_iter().chain(rest.iter().flat_map(|(_, next)| next.names())).collect()
            }
        }
    }

    fn joined(self, join: Join, next: Self) -> Self {
        match self {
            Self::Chain(first, mut rest) => {
                rest.push((join, next));
                Self::Chain(first, rest)
            }
            one => Self::Chain(one.into(), vec![(join, next)]),
        }
    }
}

impl Choice {
    /// Whether a node with these features may be among the job's.
    pub fn admits(&self, features: &[String]) -> bool {
        self.every_node.as_ref().is_none_or(|wanted| wanted.holds(features))
    }

    fn and(mut self, other: &Self) -> Self {
        self.every_node = match (self.every_node, other.every_node.clone()) {
            (Some(own), Some(other)) => Some(own.joined(Join::And, other)),
            (own, other) => own.or(other),
        };
        self.counts.extend_from_slice(&other.counts);
        self
    }
}

impl Constraint {
    /// Whether a node with these features may be among the job's, under any choice.
    pub fn admits(&self, features: &[String]) -> bool {
        self.choices.iter().any(|choice| choice.admits(features))
    }

    /// Whether each node can be judged by itself: there are no counts, and no choices in brackets.
    pub fn is_per_node(&self) -> bool {
        matches!(&self.choices[..], [only] if only.counts.is_empty())
    }

    /// Every feature that it names.
    pub fn features(&self) -> Vec<&str> {
        let parts = self
            .choices
            .iter()
            .flat_map(|choice| choice.every_node.iter().chain(choice.counts.iter().map(|(features, _)| features)));
        parts.flat_map(Features::names).collect()
    }

    fn on_every_node(features: Features) -> Self {
        Self { choices: vec![Choice { every_node: Some(features), counts: Vec::new() }] }
    }
}

impl FromStr for Constraint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut reader = Reader { whole: text, rest: text };
        let constraint = reader.chain(0, false)?;
        if reader.rest.trim().is_empty() { Ok(constraint) } else { Err(reader.malformed()) }
    }
}

struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn malformed(&self) -> ParseError {
        ParseError::malformed(self.whole, EXPECTED)
    }

    fn takes(&mut self, marks: &[char]) -> bool {
        self.rest.trim_start().strip_prefix(marks).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(['&', ',', '|', '(', ')', '[', ']', '*']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        word.trim()
    }

    fn chain(&mut self, depth: usize, in_brackets: bool) -> Result<Constraint, ParseError> {
        if depth > limits::CONSTRAINT_DEPTH {
            return Err(ParseError::limit(self.whole, limits::CONSTRAINT_DEPTH, "nested parentheses"));
        }
        let mut so_far = self.operand(depth)?;
        loop {
            if self.takes(&['&', ',']) {
                let next = self.operand(depth)?;
                so_far = self.both(so_far, &next)?;
            } else if !self.takes(&['|']) {
                return Ok(so_far);
            } else if in_brackets {
                so_far.choices.extend(self.operand(depth)?.choices);
                self.check_choices(so_far.choices.len())?;
            } else {
                let next = self.operand(depth)?;
                so_far = Constraint::on_every_node(self.per_node(so_far)?.joined(Join::Or, self.per_node(next)?));
            }
        }
    }

    fn operand(&mut self, depth: usize) -> Result<Constraint, ParseError> {
        let operand = if self.takes(&['(']) {
            Some(self.chain(depth + 1, false)?).filter(|_| self.takes(&[')']))
        } else if self.takes(&['[']) {
            Some(self.chain(depth + 1, true)?).filter(|_| self.takes(&[']']))
        } else {
            let name = self.word();
            is_feature(name).then(|| Constraint::on_every_node(Features::One(name.to_owned())))
        };
        let operand = operand.ok_or_else(|| self.malformed())?;
        if !self.takes(&['*']) {
            return Ok(operand);
        }
        let count = digits(self.word()).and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0);
        let counts = vec![(self.per_node(operand)?, count.ok_or_else(|| self.malformed())?)];
        Ok(Constraint { choices: vec![Choice { every_node: None, counts }] })
    }

    fn per_node(&self, mut constraint: Constraint) -> Result<Features, ParseError> {
        let features = if constraint.is_per_node() { constraint.choices.remove(0).every_node } else { None };
        features.ok_or_else(|| ParseError::malformed(self.whole, ONLY_AND))
    }

    /// Each choice of the one with each of the other.
    fn both(&self, left: Constraint, right: &Constraint) -> Result<Constraint, ParseError> {
        self.check_choices(left.choices.len() * right.choices.len())?;
        let mut choices = Vec::new();
        for own in left.choices {
            let copies = std::iter::repeat_n(own, right.choices.len());
            choices.extend(copies.zip(&right.choices).map(|(own, other)| own.and(other)));
        }
        if choices.iter().any(|choice| choice.counts.len() > limits::CONSTRAINT_COUNTS) {
            return Err(ParseError::limit(self.whole, limits::CONSTRAINT_COUNTS, "counts"));
        }
        Ok(Constraint { choices })
    }

    /// Each choice may hold a copy of the rest, so a long constraint may have fewer.
    fn check_choices(&self, count: usize) -> Result<(), ParseError> {
        let most = (limits::SPEC_BYTES / self.whole.len()).clamp(1, limits::CONSTRAINT_CHOICES);
        if count > most { Err(ParseError::limit(self.whole, most, "choices in brackets")) } else { Ok(()) }
    }
}
