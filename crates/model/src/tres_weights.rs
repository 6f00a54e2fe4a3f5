//! `CPU=1.0,Mem=0.25G,GRES/gpu=2.0`, as in `TRESBillingWeights` and `PriorityWeightTRES`.

use std::fmt;
use std::str::FromStr;

use crate::grammar::{ParseError, is_name, quantity};
use crate::tres::{CPU, MEMORY, NODE, Tres};

const EXPECTED: &str = "a weight such as CPU=1.0, Mem=0.25G, Node=2, GRES/gpu=20, GRES/gpu:a100=30 or License/matlab=5";
const HEAVIEST: u32 = u32::MAX;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TresWeights {
    /// As it was given, but for blanks and quotes.
    text: String,
    /// By the names that [`Tres`] has, in lower case. That of memory is for a megabyte.
    weights: Vec<(String, f64)>,
}

/// No weight is NaN.
impl Eq for TresWeights {}

impl TresWeights {
    /// For priorities, which a resource may also lower.
    pub fn signed(text: &str) -> Result<Self, ParseError> {
        Self::parse(text, true)
    }

    fn parse(text: &str, is_signed: bool) -> Result<Self, ParseError> {
        let items = text.trim().trim_matches('"').split(',').map(str::trim).filter(|item| !item.is_empty());
        let items: Vec<&str> = items.collect();
        let mut weights: Vec<(String, f64)> = Vec::new();
        for item in &items {
            let (name, weight) = weight(item, is_signed)?;
            if weights.iter().any(|(earlier, _)| *earlier == name) {
                return Err(ParseError::malformed(item, "the only weight of its resource"));
            }
            weights.push((name, weight));
        }
        if weights.is_empty() {
            return Err(ParseError::malformed(text, EXPECTED));
        }
        Ok(Self { text: items.join(",").split_whitespace().collect(), weights })
    }

    /// What these amounts cost. With `takes_largest`, only the largest term counts, and the licenses.
    pub fn bill(&self, amounts: Tres, takes_largest: bool) -> f64 {
        let amounts = amounts.in_lower_case();
        let mut of_node = 0.0_f64;
        let mut of_licenses = 0.0;
        for (name, weight) in self.iter() {
            let term = amounts.get(name) as f64 * weight;
            if name.starts_with("license/") {
                of_licenses += term;
            } else if takes_largest {
                of_node = of_node.max(term);
            } else {
                of_node += term;
            }
        }
        of_node + of_licenses
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.weights.iter().map(|(name, weight)| (name.as_str(), *weight))
    }
}

fn weight(item: &str, is_signed: bool) -> Result<(String, f64), ParseError> {
    let malformed = || ParseError::malformed(item, EXPECTED);
    let (name, value) = item.split_once('=').ok_or_else(malformed)?;
    let name = name.trim().to_ascii_lowercase();
    let is_known = match name.split_once('/') {
        Some(("gres", device)) => device.splitn(2, ':').all(is_name),
        Some(("license", license)) => is_name(license),
        Some(_) => false,
        None => [CPU, MEMORY, NODE].contains(&name.as_str()),
    };
    let negated = value.trim().strip_prefix('-').filter(|_| is_signed);
    let (number, unit) = quantity(negated.unwrap_or(value.trim())).filter(|_| is_known).ok_or_else(malformed)?;
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| unit.eq_ignore_ascii_case(known));
    let power = power.ok_or_else(malformed)? as i32;
    // Memory is counted in megabytes, and all else in ones.
    let own_power = if name == MEMORY && power > 0 { 2 } else { 0 };
    let weight = number / 1024_f64.powi(power - own_power);
    if weight > HEAVIEST.into() {
        return Err(ParseError::limit(item, HEAVIEST, "for a weight"));
    }
    Ok((name, if negated.is_some() { -weight } else { weight }))
}

impl FromStr for TresWeights {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text, false)
    }
}

impl fmt::Display for TresWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_weighed_by_the_megabyte_unless_a_unit_is_given() {
        let weights: TresWeights = "\"CPU=1.0, Mem = 0.25G,GRES/gpu:A100=2\"".parse().unwrap();
        assert_eq!(weights.to_string(), "CPU=1.0,Mem=0.25G,GRES/gpu:A100=2");
        assert_eq!(Vec::from_iter(weights.iter()), [("cpu", 1.0), ("mem", 0.25 / 1024.0), ("gres/gpu:a100", 2.0)]);
        assert_eq!(Vec::from_iter("mem=.5".parse::<TresWeights>().unwrap().iter()), [("mem", 0.5)]);
    }

    #[test]
    fn what_is_no_weight_is_refused() {
        for text in ["", "CPU", "CPU=-1", "CPU=1,5", "GPU=2", "CPU=1,cpu=2", "Mem=1X", "CPU=nan", "CPU=99999999999"] {
            assert!(text.parse::<TresWeights>().is_err(), "{text}");
        }
    }
}
