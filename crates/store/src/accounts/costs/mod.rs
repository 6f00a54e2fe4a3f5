//! What bills are made from: who ran where and when, what the nodes were at the time, and the dated prices.
//!
//! No amount is stored, only what happened; so a product's first price can still reach the jobs that ran without one.
//! `format-2.sql` describes the tables.

mod history;
mod read;
mod runs;
#[cfg(test)]
mod tests;

use model::{Money, Product, Time};

pub use history::NodeCondition;
pub(super) use history::follow;
pub(super) use runs::Runs;

pub const HOUR_MS: i64 = 3_600_000;

/// The longest that a row of each span lasts, in milliseconds. As with jobs, this makes the rows that overlap a window
/// a few short ranges of an index.
const SPANS: [i64; 8] = [4000, 4000 << 3, 4000 << 6, 4000 << 9, 4000 << 12, 4000 << 15, 4000 << 18, i64::MAX];

fn span(started: Time, ended: Time) -> i64 {
    let length = ended.0.saturating_sub(started.0);
    SPANS.iter().take_while(|longest| **longest < length).count() as i64
}

/// What was true of the node or reservation of this name, from `started` and until just before `ended`.
#[derive(Clone, Debug, PartialEq)]
pub struct Period<T> {
    pub name: String,
    pub started: Time,
    pub ended: Time,
    pub value: T,
}

/// For an hour, from `since` until the product's next.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    pub product: Product,
    pub price: Money,
    pub since: Time,
    /// What its source said, which may be earlier.
    pub dated: Time,
}
