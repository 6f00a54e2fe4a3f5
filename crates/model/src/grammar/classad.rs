//! The part of HTCondor's expression language that `requirements` and `-constraint` take: `Memory >= 1024 && !Busy`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::ParseError;
use crate::limits;

const EXPECTED: &str = "an expression of attributes, numbers, \"strings\", comparisons, + - * /, &&, || and !";
/// Bounds the depth of the tree as well.
const OPERANDS: usize = 500;
/// From the loosest to the tightest. One that starts another comes after it.
const LEVELS: [&[&str]; 6] = [
    &["||"],
    &["&&"],
    &["=?=", "=!=", "==", "!=", "isnt", "is"],
    &["<=", ">=", "<", ">"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Undefined,
    Error,
    Bool(bool),
    Int(i64),
    Real(f64),
    String(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Value(Value),
    /// In lower case, and without `MY.` or `TARGET.`.
    Attribute(String),
    Not(Box<Expression>),
    Binary(&'static str, Box<Expression>, Box<Expression>),
}

impl Value {
    /// A number or a truth where the word is one.
    pub fn of_word(word: &str) -> Self {
        let real = word.parse().ok().filter(|real: &f64| real.is_finite()).map(Self::Real);
        let truth = word.to_ascii_lowercase().parse().ok().map(Self::Bool);
        word.parse().ok().map(Self::Int).or(real).or(truth).unwrap_or_else(|| Self::String(word.into()))
    }

    pub fn count(count: impl TryInto<i64>) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn text(text: impl fmt::Display) -> Self {
        Self::String(text.to_string())
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Bool(truth) => Some(u8::from(truth).into()),
            Self::Int(number) => Some(number as f64),
            Self::Real(number) => Some(number),
            _ => None,
        }
    }

    pub fn truth(&self) -> Option<bool> {
        self.number().map(|number| number != 0.0)
    }

    fn combine(self, operator: &str, other: Self) -> Self {
        let decisive = Some(operator == "||");
        match (operator, &self, &other) {
            ("=?=" | "is", ..) => Self::Bool(self == other),
            ("=!=" | "isnt", ..) => Self::Bool(self != other),
            (_, Self::Error, _) => Self::Error,
            ("&&" | "||", ..) if self.truth() == decisive || other.truth() == decisive => Self::Bool(operator == "||"),
            (_, _, Self::Error) => Self::Error,
            (_, Self::Undefined, _) | (_, _, Self::Undefined) => Self::Undefined,
            ("&&" | "||", ..) => self.truth().and(other.truth()).map_or(Self::Error, Self::Bool),
            ("+" | "-" | "*" | "/" | "%", ..) => self.calculate(operator, &other).unwrap_or(Self::Error),
            _ => self.compare(&other).map_or(Self::Error, |order| {
                Self::Bool(match order {
                    Ordering::Less => matches!(operator, "<" | "<=" | "!="),
                    Ordering::Equal => matches!(operator, "<=" | ">=" | "=="),
                    Ordering::Greater => matches!(operator, ">" | ">=" | "!="),
                })
            }),
        }
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::String(left), Self::String(right)) => Some(left.to_lowercase().cmp(&right.to_lowercase())),
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    fn calculate(&self, operator: &str, other: &Self) -> Option<Self> {
        if let (Self::Int(left), &Self::Int(right)) = (self, other) {
            let result = match operator {
                "+" => left.checked_add(right),
                "-" => left.checked_sub(right),
                "*" => left.checked_mul(right),
                "/" => left.checked_div(right),
                _ => left.checked_rem(right),
            };
            return result.map(Self::Int);
        }
        let left = self.number()?;
        let right = other.number()?;
        let result = match operator {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "/" => left / right,
            _ => left % right,
        };
        result.is_finite().then_some(Self::Real(result))
    }
}

/// A string has no quotes.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undefined => f.pad("undefined"),
            Self::Error => f.pad("error"),
            Self::Bool(truth) => truth.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Real(number) => f.pad(&format!("{number:?}")),
            Self::String(text) => f.pad(text),
        }
    }
}

impl Expression {
    /// `attribute` gets names in lower case.
    pub fn value(&self, attribute: &dyn Fn(&str) -> Value) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Attribute(name) => attribute(name),
            Self::Not(inner) => inner.value(attribute).combine("==", Value::Bool(false)),
            Self::Binary(operator, left, right) => left.value(attribute).combine(operator, right.value(attribute)),
        }
    }

    pub fn holds(&self, attribute: &dyn Fn(&str) -> Value) -> bool {
        self.value(attribute).truth() == Some(true)
    }
}

impl FromStr for Expression {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut reader = Reader { whole: text, rest: text, operands: 0 };
        let expression = reader.level(0, 0)?;
        if reader.rest.trim().is_empty() { Ok(expression) } else { Err(ParseError::malformed(text, EXPECTED)) }
    }
}

struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
    operands: usize,
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.')
}

impl Reader<'_> {
    fn takes(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some((head, rest)) = self.rest.split_at_checked(mark.len()) else { return false };
        let found = head.eq_ignore_ascii_case(mark) && !(mark.starts_with(is_in_word) && rest.starts_with(is_in_word));
        self.rest = if found { rest } else { self.rest };
        found
    }

    fn level(&mut self, level: usize, depth: usize) -> Result<Expression, ParseError> {
        let Some(operators) = LEVELS.get(level) else { return self.operand(depth) };
        let mut left = self.level(level + 1, depth)?;
        while let Some(operator) = operators.iter().copied().find(|operator| self.takes(operator)) {
            left = Expression::Binary(operator, left.into(), self.level(level + 1, depth)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Expression, ParseError> {
        self.operands += 1;
        if depth > limits::CONSTRAINT_DEPTH {
            return Err(ParseError::limit(self.whole, limits::CONSTRAINT_DEPTH, "nested parentheses"));
        } else if self.operands > OPERANDS {
            return Err(ParseError::limit(self.whole, OPERANDS, "operands"));
        }
        let operand = if self.takes("!") {
            Some(Expression::Not(self.operand(depth + 1)?.into()))
        } else if self.takes("-") {
            Some(Expression::Binary("-", Expression::Value(Value::Int(0)).into(), self.operand(depth + 1)?.into()))
        } else if self.takes("(") {
            Some(self.level(0, depth + 1)?).filter(|_| self.takes(")"))
        } else if self.takes("\"") {
            self.string().map(|text| Expression::Value(Value::String(text)))
        } else {
            self.word()
        };
        operand.ok_or_else(|| ParseError::malformed(self.whole, EXPECTED))
    }

    fn string(&mut self) -> Option<String> {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        loop {
            match characters.next()? {
                '"' => break,
                '\\' => text.push(characters.next()?),
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Some(text)
    }

    fn word(&mut self) -> Option<Expression> {
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        let word = word.to_ascii_lowercase();
        let name = word.strip_prefix("target.").or(word.strip_prefix("my.")).unwrap_or(&word);
        match Value::of_word(&word) {
            _ if word == "undefined" => Some(Expression::Value(Value::Undefined)),
            Value::String(_) => (name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && !name.contains('.'))
            .then(|| Expression::Attribute(name.into())),
            value => Some(Expression::Value(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_have_precedence_and_three_valued_logic() {
        let attribute = |name: &str| if name == "memory" { Value::Int(2048) } else { Value::Undefined };
        for (text, expected) in [
            ("TARGET.Memory >= 2 * 1024 && \"a\" == \"A\"", "true"),
            ("true || false && false", "true"),
            ("!Nope", "undefined"),
            ("Nope || Memory > 1.5", "true"),
            ("Nope && false", "false"),
            ("Nope =?= undefined && \"a\" isnt \"A\"", "true"),
            ("1 / 0", "error"),
            ("7 - 2 - -1", "6"),
        ] {
            assert_eq!(text.parse::<Expression>().unwrap().value(&attribute).to_string(), expected, "{text}");
        }
        for text in ["", "a = 1", "f(1)", "(a", "\"a", "é", &"!".repeat(99), &"1+".repeat(9999)] {
            assert!(text.parse::<Expression>().is_err(), "{text}");
        }
    }
}
