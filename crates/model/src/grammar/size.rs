//! Memory sizes: `100`, `2G`, `1500mb`, `1.5G`, `2GiB`. Every unit is binary, as in Slurm.

use std::fmt;
use std::str::FromStr;

use super::{ParseError, quantity};
use crate::{Megabytes, limits};

const UNITS: [&str; 5] = ["K", "M", "G", "T", "P"];

impl FromStr for Megabytes {
    type Err = ParseError;

    /// Rounds up to a whole megabyte.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = || ParseError::malformed(text, "a size such as 500M, 4G or 1.5T");
        let (number, unit) = quantity(text.trim()).ok_or_else(malformed)?;
        let unit = unit.to_ascii_uppercase();
        let power = match UNITS.iter().position(|letter| unit.starts_with(letter)) {
            // A fraction of a megabyte is surely a forgotten unit.
            None if unit.is_empty() && number.fract() == 0.0 => 0,
            Some(position) if matches!(&unit[1..], "" | "B" | "I" | "IB") => position as i32 - 1,
            _ => return Err(malformed()),
        };
        let megabytes = (number * 1024_f64.powi(power)).ceil();
        if megabytes > limits::MEGABYTES as f64 {
            return Err(ParseError::limit(text, limits::MEGABYTES, "megabytes"));
        }
        Ok(Self(megabytes as u64))
    }
}

/// In the largest unit that leaves a whole number: `1500M`, `2G`.
impl fmt::Display for Megabytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut number = self.0;
        let mut unit = 1;
        if number == 0 {
            return f.pad("0");
        }
        while number.is_multiple_of(1024) && unit + 1 < UNITS.len() {
            number /= 1024;
            unit += 1;
        }
        f.pad(&format!("{number}{}", UNITS[unit]))
    }
}
