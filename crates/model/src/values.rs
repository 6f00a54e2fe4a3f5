//! Numbers that must not be mistaken for one another.

use std::fmt;
use std::time::Duration;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);
    };
    ($(#[$doc:meta])* $name:ident($raw:ty), shown plainly) => {
        number!($(#[$doc])* $name($raw));

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number!(
    /// Never reused within a cluster.
    JobId(u64), shown plainly
);
number!(Uid(u32), shown plainly);
number!(Gid(u32), shown plainly);
number!(
    /// A step's number within its job's attempt.
    StepId(u32)
);
number!(
    /// Mebibytes, as everywhere in Slurm.
    Megabytes(u64)
);
number!(
    /// Milliseconds since 1970, UTC.
    Time(i64)
);
number!(
    /// Billionths of the cluster's currency, so that one second on a small part of a cheap node still counts.
    Money(u64)
);
number!(
    /// A signal's number on Linux.
    Signal(u32)
);

/// Seconds, or none, which is longer than any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TimeLimit(u64);

/// Chosen at random by a client, so that a repeated request is recognised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub u64, pub u64);

impl Uid {
    pub const ROOT: Self = Self(0);
}

impl JobId {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl StepId {
    /// Slurm's number for the step that runs the script.
    pub const BATCH: Self = Self(0xffff_fffb);
    /// Slurm's number for a step that we never make, but that scripts ask about.
    pub const EXTERN: Self = Self(0xffff_fffc);
    /// Likewise.
    pub const INTERACTIVE: Self = Self(0xffff_fffa);
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BATCH => f.pad("batch"),
            Self::EXTERN => f.pad("extern"),
            Self::INTERACTIVE => f.pad("interactive"),
            Self(number) => number.fmt(f),
        }
    }
}

impl Megabytes {
    pub fn bytes(self) -> u64 {
        self.0.saturating_mul(1 << 20)
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl Time {
    /// Later than anything that happens.
    pub const NEVER: Self = Self(i64::MAX);

    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    pub fn plus_seconds(self, seconds: u64) -> Self {
        Self(self.0.saturating_add_unsigned(seconds.saturating_mul(1000)))
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// The difference between the two times as they are shown, so that End minus Start is Elapsed.
    pub fn seconds_since(self, earlier: Self) -> u64 {
        (self.seconds() - earlier.seconds()).try_into().unwrap_or(0)
    }
}

impl From<std::time::SystemTime> for Time {
    fn from(time: std::time::SystemTime) -> Self {
        let since = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        Self(since.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl TimeLimit {
    pub const UNLIMITED: Self = Self(0);

    /// Zero is no limit.
    pub const fn from_seconds(seconds: u64) -> Self {
        Self(seconds)
    }

    pub fn seconds(self) -> Option<u64> {
        (self.0 != 0).then_some(self.0)
    }

    /// When something that starts at `start` must have ended.
    pub fn after(self, start: Time) -> Time {
        self.seconds().map_or(Time::NEVER, |seconds| start.plus_seconds(seconds))
    }
}

impl Ord for TimeLimit {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.seconds().unwrap_or(u64::MAX).cmp(&other.seconds().unwrap_or(u64::MAX))
    }
}

impl PartialOrd for TimeLimit {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Token {
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self((number >> 64) as u64, number as u64)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }
}
