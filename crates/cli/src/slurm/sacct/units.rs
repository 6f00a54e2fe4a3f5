//! Sizes and CPU times, as `sacct` and `sstat` write them.

use model::grammar::duration;
use model::{Megabytes, ParseError};

const LETTERS: [&str; 6] = ["", "K", "M", "G", "T", "P"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Units {
    /// `--units`, as a power of 1024.
    pub fixed: Option<usize>,
    /// `--noconvert`.
    pub unconverted: bool,
}

impl Units {
    pub fn power(letter: &str) -> Result<usize, ParseError> {
        let power = LETTERS.iter().position(|known| known.eq_ignore_ascii_case(letter));
        power.filter(|power| *power > 0).ok_or_else(|| ParseError::malformed(letter, "one of K, M, G, T and P"))
    }

    pub fn megabytes(self, size: Megabytes) -> String {
        self.show(size.0, 2)
    }

    pub fn bytes(self, size: u64) -> String {
        if self.unconverted && self.fixed.is_none() { self.show(size, 0) } else { self.show(size.div_ceil(1024), 1) }
    }

    /// What was read or written: in megabytes, unless another unit is asked for.
    pub fn traffic(self, bytes: u64) -> String {
        let power = self.fixed.unwrap_or(2);
        if bytes == 0 {
            "0".into()
        } else {
            format!("{:.2}{}", bytes as f64 / 1024_f64.powi(power as i32), LETTERS[power])
        }
    }

    fn show(self, count: u64, mut power: usize) -> String {
        let mut number = count as f64;
        if count == 0 {
            return "0".into();
        } else if let Some(fixed) = self.fixed {
            number *= 1024_f64.powi(power as i32 - fixed as i32);
            power = fixed;
        } else if !self.unconverted {
            // Only as far as two decimals lose nothing.
            while number >= 1024.0 && number % 512.0 == 0.0 && power + 1 < LETTERS.len() {
                number /= 1024.0;
                power += 1;
            }
        }
        let decimals = if number.fract() == 0.0 { 0 } else { 2 };
        format!("{number:.decimals$}{}", LETTERS[power])
    }
}

/// `01:03.027` below an hour, if there is a fraction; else as any other length of time.
pub fn cpu_time(micros: u64) -> String {
    match (micros / 1_000_000, micros / 1000 % 1000) {
        (seconds @ 0..3600, millis @ 1..) => format!("{:02}:{:02}.{millis:03}", seconds / 60, seconds % 60),
        (seconds, _) => duration::padded(seconds),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_takes_the_largest_unit_that_loses_nothing() {
        let shown = [0, 400, 1024, 1500, 1536, 3 << 20].map(|size| Units::default().megabytes(Megabytes(size)));
        assert_eq!(shown, ["0", "400M", "1G", "1500M", "1.50G", "3T"]);
        assert_eq!([212_760 << 10, 1 << 20, 1].map(|size| Units::default().bytes(size)), ["212760K", "1M", "1K"]);
    }

    #[test]
    fn a_fixed_unit_beats_noconvert() {
        let plain = Units { fixed: None, unconverted: true };
        assert_eq!([plain.megabytes(Megabytes(2048)), plain.bytes(12_476_416)], ["2048M", "12476416"]);
        let fixed = |letter| Units { fixed: Some(Units::power(letter).unwrap()), ..plain };
        assert_eq!([fixed("G").megabytes(Megabytes(400)), fixed("k").megabytes(Megabytes(3))], ["0.39G", "3072K"]);
        assert_eq!(fixed("M").bytes(12_476_416), "11.90M");
        assert!(Units::power("").is_err() && Units::power("x").is_err());
    }

    #[test]
    fn cpu_time_has_milliseconds_only_below_an_hour() {
        let shown = [0, 3_027_400, 5_000_000, 3_600_500_000, 90_000_000_000].map(cpu_time);
        assert_eq!(shown, ["00:00:00", "00:03.027", "00:00:05", "01:00:00", "1-01:00:00"]);
    }
}
