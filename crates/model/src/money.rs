//! Amounts of money, and what a job's allocation on a node costs. All of it is whole-number arithmetic.

use std::fmt;
use std::str::FromStr;

use crate::grammar::gres::{GPU, SHARD};
use crate::{Megabytes, Money, NodeAllocation, NodeSpec, ParseError};

const PLACES: usize = 9;
const HOUR_MS: u128 = 3_600_000;

impl Money {
    /// One of the currency.
    pub const UNIT: Self = Self(10_u64.pow(PLACES as u32));

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// `self × part / whole`, to the nearest billionth.
    pub fn part(self, part: u128, whole: u128) -> Self {
        let scaled = u128::from(self.0).saturating_mul(part).saturating_add(whole / 2);
        Self(scaled.checked_div(whole).unwrap_or(0).try_into().unwrap_or(u64::MAX))
    }

    /// What this long costs, at `self` an hour.
    pub fn over(self, milliseconds: u64) -> Self {
        self.part(milliseconds.into(), HOUR_MS)
    }
}

impl NodeAllocation {
    /// The largest of its parts of the node's CPUs, memory and GPUs, as a numerator and a denominator.
    pub fn largest_part(&self, node: &NodeSpec) -> (u64, u64) {
        let inventory = &node.inventory;
        self.largest_part_of(inventory.effective_cpus(), inventory.effective_memory(), |name| inventory.count_of(name))
    }

    /// Likewise, of a node that offers so much, and so many devices of each name.
    pub fn largest_part_of(&self, cpus: u32, memory: Megabytes, devices: impl Fn(&str) -> u32) -> (u64, u64) {
        let of_devices = |name| match self.devices(name).len() {
            0 => (0, 0),
            own => (own, devices(name).into()),
        };
        let parts = [(self.cpus.len(), cpus.into()), (self.memory.0, memory.0), of_devices(GPU), of_devices(SHARD)];
        let parts = parts.into_iter().filter(|(_, whole)| *whole > 0).map(|(part, whole)| (part.min(whole), whole));
        let crossed = |part: u64, whole: u64| u128::from(part) * u128::from(whole);
        parts.max_by(|left, right| crossed(left.0, right.1).cmp(&crossed(right.0, left.1))).unwrap_or((0, 1))
    }
}

/// A plain decimal, with at least two places and no more than it needs.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = format!("{:0PLACES$}", self.0 % Self::UNIT.0);
        f.pad(&format!("{}.{:0<2}", self.0 / Self::UNIT.0, places.trim_end_matches('0')))
    }
}

impl FromStr for Money {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (whole, places) = text.split_once('.').unwrap_or((text, ""));
        let is_decimal = whole.bytes().chain(places.bytes()).all(|byte| byte.is_ascii_digit());
        let places = places.trim_end_matches('0');
        if !is_decimal || matches!(text, "" | ".") || places.len() > PLACES {
            return Err(ParseError::malformed(text, "an amount such as 3.60, with a point and up to nine places"));
        }
        let billionths = format!("{whole}{places:0<PLACES$}").parse();
        billionths.map(Self).map_err(|_| ParseError::limit(text, u64::MAX / Self::UNIT.0, "in any currency"))
    }
}
