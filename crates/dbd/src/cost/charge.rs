//! What one attempt pays: its largest share of each node, at the price of each moment in which it ran.

use std::collections::BTreeMap;
use std::ops::Range;

use model::{Job, Money, NodeSpec, Time};
use store::accounts::costs::Period;

use super::book::Book;

pub const HOUR_MS: u128 = 3_600_000;

pub fn within(left: &Range<Time>, right: &Range<Time>) -> Option<Range<Time>> {
    Some(left.start.max(right.start)..left.end.min(right.end)).filter(|both| !both.is_empty())
}

pub fn millis(range: &Range<Time>) -> u128 {
    range.end.since(range.start).as_millis()
}

/// The parts of `window` in which the job ran and was not suspended.
pub fn stints(job: &Job, window: &Range<Time>) -> Vec<Range<Time>> {
    let Some(mut from) = job.started() else { return Vec::new() };
    let (end, mut stints) = (job.ended().unwrap_or(Time::NEVER), Vec::new());
    for pause in job.pauses() {
        stints.extend(within(&(from..pause.from.min(end)), window));
        from = from.max(pause.to);
    }
    stints.extend(within(&(from..end), window));
    stints
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charge {
    pub cost: Money,
    /// On some node or for some time. `cost` is for the rest.
    pub is_unpriced: bool,
}

pub struct Pricer<'b> {
    pub book: &'b Book,
    /// Each node's, oldest first.
    pub sizes: BTreeMap<String, Vec<Period<NodeSpec>>>,
}

impl<'b> Pricer<'b> {
    pub fn new(book: &'b Book, periods: Vec<Period<NodeSpec>>) -> Self {
        let mut sizes: BTreeMap<String, Vec<_>> = BTreeMap::new();
        periods.into_iter().for_each(|period| sizes.entry(period.name.clone()).or_default().push(period));
        Self { book, sizes }
    }

    pub fn charge(&self, job: &Job, window: Range<Time>) -> Charge {
        let (stints, mut charge) = (stints(job, &window), Charge::default());
        for share in job.allocated() {
            let (sizes, mut priced) = (self.sizes.get(&share.node).map_or(&[][..], Vec::as_slice), 0);
            for (size, stint) in sizes.iter().flat_map(|size| stints.iter().map(move |stint| (size, stint))) {
                let Some(stint) = within(stint, &(size.started..size.ended)) else { continue };
                let (part, whole) = share.largest_part(&size.value);
                for (piece, price) in self.book.pieces(size.value.pricing.as_ref(), stint) {
                    let Some(price) = price else { continue };
                    charge.cost =
                        charge.cost.plus(price.part(u128::from(part) * millis(&piece), u128::from(whole) * HOUR_MS));
                    priced += millis(&piece);
                }
            }
            // A job that took no time is free only where it would have had a price.
            let moment = job.started().unwrap_or_default().max(window.start);
            let has_price = |size: &Period<NodeSpec>| {
                (size.started..=size.ended).contains(&moment)
                    && self
                        .book
                        .pieces(size.value.pricing.as_ref(), moment..moment)
                        .iter()
                        .any(|(_, price)| price.is_some())
            };
            charge.is_unpriced |=
                if stints.is_empty() { !sizes.iter().any(has_price) } else { priced < stints.iter().map(millis).sum() };
        }
        charge
    }

    /// The first moment of `window` at which any node had a price.
    pub fn priced_from(&self, window: &Range<Time>) -> Option<Time> {
        let first = |size: &Period<NodeSpec>| {
            let pieces = self.book.pieces(size.value.pricing.as_ref(), within(&(size.started..size.ended), window)?);
            pieces.into_iter().find_map(|(piece, price)| price.map(|_| piece.start))
        };
        self.sizes.values().flatten().filter_map(first).min()
    }
}
