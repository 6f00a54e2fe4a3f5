//! The dated prices, and the rule by which they change: a moment that has passed, and has a price, keeps it.

use std::collections::BTreeMap;
use std::ops::Range;

use api::Quote;
use model::grammar::is_name;
use model::{Money, NodePricing, Product, Rate, Text, Time};
use store::accounts::costs::Price;

use super::error::PriceError;

/// Every controller is told all of them.
pub const MAX_PRODUCTS: usize = 20_000;
/// Of one sync or import.
pub const MAX_QUOTES: usize = 100_000;
/// For an hour. It leaves room for every sum that is made of it.
pub const MAX_PRICE: Money = Money(Money::UNIT.0 * 1_000_000_000);

/// Each product's prices, oldest first.
#[derive(Debug, Default)]
pub struct PriceHistory(BTreeMap<Product, Vec<Price>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It knows the present price, whatever date it puts on it.
    Server,
    /// It may be older than the prices that are known.
    File,
}

#[derive(Debug, Default)]
pub struct PriceChanges {
    pub added: Vec<Price>,
    pub unchanged: u64,
    pub outdated: Vec<Product>,
}

pub fn product_name(Product { sku, region, spot }: &Product) -> String {
    let shown = |text: &str| Text::from(text).clipped(128);
    let region = if region.is_empty() { String::new() } else { format!(" in {}", shown(region)) };
    format!("{}{}{region}", shown(sku), if *spot { " (Spot)" } else { "" })
}

/// Whether a node could have it in its settings.
pub fn is_valid(product: &Product) -> bool {
    is_name(&product.sku) && (product.region.is_empty() || is_name(&product.region))
}

impl FromIterator<Price> for PriceHistory {
    fn from_iter<T: IntoIterator<Item = Price>>(prices: T) -> Self {
        let mut history = Self::default();
        for price in prices {
            history.0.entry(price.product.clone()).or_default().push(price);
        }
        for prices in history.0.values_mut() {
            prices.sort_by_key(|price| price.since);
        }
        history
    }
}

fn price_at(prices: &[Price], time: Time) -> Option<&Price> {
    prices[..prices.partition_point(|price| price.since <= time)].last()
}

impl PriceHistory {
    pub fn all(&self) -> impl Iterator<Item = &Price> {
        self.0.values().flatten()
    }

    fn of(&self, product: &Product) -> &[Price] {
        self.0.get(product).map_or(&[], Vec::as_slice)
    }

    pub fn in_force(&self, now: Time) -> Vec<Rate> {
        let prices = self.0.values().filter_map(|prices| price_at(prices, now));
        prices.map(|price| Rate { product: price.product.clone(), price: price.price }).collect()
    }

    pub fn next_change(&self, now: Time) -> Time {
        self.all().map(|price| price.since).filter(|since| *since > now).min().unwrap_or(Time::NEVER)
    }

    /// Cuts `window` where the node's price changes. Even a window with no length has its one piece.
    pub fn pieces(&self, pricing: Option<&NodePricing>, window: Range<Time>) -> Vec<(Range<Time>, Option<Money>)> {
        let fixed = pricing.and_then(|pricing| pricing.price);
        let product = pricing.and_then(|pricing| pricing.product.as_ref()).filter(|_| fixed.is_none());
        let prices = product.map_or(&[][..], |product| self.of(product));
        let (before, after) = prices.split_at(prices.partition_point(|price| price.since <= window.start));
        let mut pieces = Vec::new();
        let mut from = window.start;
        let mut price = before.last().map(|last| last.price).or(fixed);
        for next in after.iter().take_while(|next| next.since < window.end) {
            pieces.push((from..next.since, price));
            from = next.since;
            price = Some(next.price);
        }
        pieces.push((from..window.end, price));
        pieces
    }

    /// What is to be added for these quotes.
    pub fn changes_for(&self, quotes: &[Quote], source: Source, now: Time) -> Result<PriceChanges, PriceError> {
        if quotes.len() > MAX_QUOTES {
            return Err(PriceError::TooManyQuotes { limit: MAX_QUOTES });
        }
        let mut wanted: BTreeMap<&Product, BTreeMap<Time, Money>> = BTreeMap::new();
        for Quote { product, price, dated } in quotes {
            if !is_valid(product) || *price > MAX_PRICE {
                return Err(PriceError::InvalidQuote { product: product_name(product), price: *price });
            }
            let before = wanted.entry(product).or_default().insert(dated.unwrap_or(now), *price);
            if let Some(other) = before.filter(|other| other != price) {
                return Err(PriceError::TwoPrices { product: product_name(product), first: other, second: *price });
            }
        }
        let products = self.0.len() + wanted.keys().filter(|product| !self.0.contains_key(**product)).count();
        if products > MAX_PRODUCTS {
            return Err(PriceError::TooManyProducts { count: products, limit: MAX_PRODUCTS });
        }
        let mut changes = PriceChanges::default();
        for (product, quotes) in wanted {
            self.add_changes_of(product, &quotes, source, now, &mut changes);
        }
        Ok(changes)
    }

    fn add_changes_of(
        &self,
        product: &Product,
        quotes: &BTreeMap<Time, Money>,
        source: Source,
        now: Time,
        changes: &mut PriceChanges,
    ) {
        let known = self.of(product);
        let count = changes.added.len();
        let in_force = price_at(known, now);
        let present = quotes.range(..=now).next_back().map(|(dated, _)| *dated);
        // Until then the product had no price, so no bill can change.
        let unpriced_until = known.first().map_or(Time::NEVER, |first| first.since);
        for (&dated, &price) in quotes {
            let mut add = |since| changes.added.push(Price { product: product.clone(), price, since, dated });
            if dated > now {
                if price_at(known, dated).is_none_or(|there| there.since != dated || there.price != price) {
                    add(dated);
                }
                continue;
            }
            if dated < unpriced_until {
                add(dated);
            }
            match in_force.filter(|old| Some(dated) == present && old.price != price) {
                Some(old) if source == Source::File && dated < old.dated => changes.outdated.push(product.clone()),
                Some(_) => add(now),
                None => {}
            }
        }
        if changes.added.len() == count {
            changes.unchanged += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product() -> Product {
        Product { sku: "D2".into(), region: "north".into(), spot: false }
    }

    fn amend(history: &mut PriceHistory, source: Source, now: i64, quotes: &[(Option<i64>, u64)]) -> PriceChanges {
        let quote = |(dated, price): &(Option<i64>, u64)| Quote {
            product: product(),
            price: Money(*price),
            dated: dated.map(Time),
        };
        let changes = history.changes_for(&Vec::from_iter(quotes.iter().map(quote)), source, Time(now)).unwrap();
        let prices = history.all().chain(&changes.added).map(|price| (price.since, price.clone()));
        *history = BTreeMap::from_iter(prices).into_values().collect();
        changes
    }

    fn prices_over_time(history: &PriceHistory) -> Vec<(i64, Option<u64>)> {
        let pieces = history.pieces(Some(&NodePricing { price: None, product: Some(product()) }), Time(0)..Time::NEVER);
        pieces.into_iter().map(|(when, price)| (when.start.0, price.map(|price| price.0))).collect()
    }

    #[test]
    fn a_first_price_goes_back_to_its_date_and_a_later_one_starts_now() {
        let mut history = PriceHistory::default();
        amend(&mut history, Source::Server, 100, &[(Some(10), 1), (Some(20), 2)]);
        assert_eq!(amend(&mut history, Source::Server, 150, &[(Some(10), 1), (Some(20), 2)]).unchanged, 1);
        amend(&mut history, Source::Server, 200, &[(Some(20), 3)]);
        amend(&mut history, Source::File, 300, &[(None, 4)]);
        assert_eq!(
            prices_over_time(&history),
            [(0, None), (10, Some(1)), (20, Some(2)), (200, Some(3)), (300, Some(4))]
        );
    }

    #[test]
    fn an_old_file_fills_in_the_unpriced_past_and_only_a_server_overrules_a_later_price() {
        let mut history = PriceHistory::default();
        amend(&mut history, Source::File, 100, &[(None, 5)]);
        assert_eq!(amend(&mut history, Source::File, 200, &[(Some(10), 1)]).outdated, [product()]);
        assert_eq!(prices_over_time(&history), [(0, None), (10, Some(1)), (100, Some(5))]);
        amend(&mut history, Source::Server, 300, &[(Some(10), 1)]);
        assert_eq!(prices_over_time(&history)[3..], [(300, Some(1))]);
    }

    #[test]
    fn a_price_to_come_waits_for_its_date_and_can_be_corrected_until_then() {
        let mut history = PriceHistory::default();
        amend(&mut history, Source::File, 100, &[(None, 1), (Some(500), 20)]);
        amend(&mut history, Source::File, 200, &[(Some(500), 2)]);
        assert_eq!((history.in_force(Time(499))[0].price, history.next_change(Time(499))), (Money(1), Time(500)));
        amend(&mut history, Source::File, 600, &[(Some(500), 3)]);
        assert_eq!(prices_over_time(&history)[1..], [(100, Some(1)), (500, Some(2)), (600, Some(3))]);
    }

    #[test]
    fn a_fixed_price_goes_before_a_products() {
        let mut history = PriceHistory::default();
        amend(&mut history, Source::File, 100, &[(None, 1)]);
        let pricing = NodePricing { price: Some(Money(9)), product: Some(product()) };
        let window = Time(0)..Time(200);
        assert_eq!(history.pieces(Some(&pricing), window.clone()), [(window, Some(Money(9)))]);
    }

    #[test]
    fn two_prices_for_one_date_are_refused() {
        let quotes = [1, 2].map(|price| Quote { product: product(), price: Money(price), dated: None });
        assert!(
            PriceHistory::default()
                .changes_for(&quotes, Source::File, Time(0))
                .unwrap_err()
                .to_string()
                .contains("D2 in north has two")
        );
    }
}
