//! The dated prices, and the rule by which they change: a moment that has passed, and has a price, keeps it.

use std::collections::BTreeMap;
use std::ops::Range;

use api::Quote;
use model::grammar::is_name;
use model::{Money, NodePricing, Product, Rate, Text, Time};
use store::accounts::costs::Price;

/// Every controller is told all of them.
pub const PRODUCTS: usize = 20_000;
/// Of one sync or import.
pub const QUOTES: usize = 100_000;
/// For an hour. It leaves room for every sum that is made of it.
pub const PRICE: Money = Money(Money::UNIT.0 * 1_000_000_000);

/// Each product's prices, oldest first.
#[derive(Debug, Default)]
pub struct Book(BTreeMap<Product, Vec<Price>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It knows the present price, whatever date it puts on it.
    Server,
    /// It may be older than what the book has.
    File,
}

#[derive(Debug, Default)]
pub struct Amendment {
    pub added: Vec<Price>,
    pub unchanged: u64,
    pub outdated: Vec<Product>,
}

pub fn named(Product { sku, region, spot }: &Product) -> String {
    let shown = |text: &str| Text::from(text).clipped(128);
    let region = if region.is_empty() { String::new() } else { format!(" in {}", shown(region)) };
    format!("{}{}{region}", shown(sku), if *spot { " (Spot)" } else { "" })
}

/// Whether a node could have it in its settings.
pub fn is_valid(product: &Product) -> bool {
    is_name(&product.sku) && (product.region.is_empty() || is_name(&product.region))
}

impl FromIterator<Price> for Book {
    fn from_iter<T: IntoIterator<Item = Price>>(prices: T) -> Self {
        let mut book = Self::default();
        prices.into_iter().for_each(|price| book.0.entry(price.product.clone()).or_default().push(price));
        book.0.values_mut().for_each(|prices| prices.sort_by_key(|price| price.since));
        book
    }
}

fn at(prices: &[Price], time: Time) -> Option<&Price> {
    prices[..prices.partition_point(|price| price.since <= time)].last()
}

impl Book {
    pub fn all(&self) -> impl Iterator<Item = &Price> {
        self.0.values().flatten()
    }

    pub fn in_force(&self, now: Time) -> Vec<Rate> {
        let prices = self.0.values().filter_map(|prices| at(prices, now));
        prices.map(|price| Rate { product: price.product.clone(), price: price.price }).collect()
    }

    pub fn next_change(&self, now: Time) -> Time {
        self.all().map(|price| price.since).filter(|since| *since > now).min().unwrap_or(Time::NEVER)
    }

    /// Cuts `window` where the tariff's price changes. Even a window with no length has its one piece.
    pub fn pieces(&self, tariff: Option<&NodePricing>, window: Range<Time>) -> Vec<(Range<Time>, Option<Money>)> {
        let fixed = tariff.and_then(|tariff| tariff.price);
        let prices = tariff.filter(|_| fixed.is_none()).and_then(|tariff| self.0.get(tariff.product.as_ref()?));
        let prices = prices.map_or(&[][..], Vec::as_slice);
        let (before, after) = prices.split_at(prices.partition_point(|price| price.since <= window.start));
        let (mut pieces, mut from, mut price) =
            (Vec::new(), window.start, before.last().map(|last| last.price).or(fixed));
        for next in after.iter().take_while(|next| next.since < window.end) {
            pieces.push((from..next.since, price));
            (from, price) = (next.since, Some(next.price));
        }
        pieces.push((from..window.end, price));
        pieces
    }

    /// What is to be added for these quotes.
    pub fn amend(&self, quotes: &[Quote], source: Source, now: Time) -> Result<Amendment, String> {
        if quotes.len() > QUOTES {
            return Err(format!("there are {} prices, and the limit is {QUOTES} at a time", quotes.len()));
        }
        let mut wanted: BTreeMap<&Product, BTreeMap<Time, Money>> = BTreeMap::new();
        for Quote { product, price, dated } in quotes {
            if !is_valid(product) || *price > PRICE {
                return Err(format!("{} at {price} is not a product's price", named(product)));
            }
            let before = wanted.entry(product).or_default().insert(dated.unwrap_or(now), *price);
            if let Some(other) = before.filter(|other| other != price) {
                return Err(format!("{} has two prices for one date, {other} and {price}", named(product)));
            }
        }
        let products = self.0.len() + wanted.keys().filter(|product| !self.0.contains_key(**product)).count();
        if products > PRODUCTS {
            return Err(format!("there would be prices for {products} products, and the limit is {PRODUCTS}"));
        }
        let mut amendment = Amendment::default();
        wanted.into_iter().for_each(|(product, quotes)| self.amend_one(product, &quotes, source, now, &mut amendment));
        Ok(amendment)
    }

    fn amend_one(
        &self,
        product: &Product,
        quotes: &BTreeMap<Time, Money>,
        source: Source,
        now: Time,
        amendment: &mut Amendment,
    ) {
        let (known, count) = (self.0.get(product).map_or(&[][..], Vec::as_slice), amendment.added.len());
        let (in_force, present) = (at(known, now), quotes.range(..=now).next_back().map(|(dated, _)| *dated));
        // Until then the product had no price, so no bill can change.
        let unpriced_until = known.first().map_or(Time::NEVER, |first| first.since);
        for (&dated, &price) in quotes {
            let mut add = |since| amendment.added.push(Price { product: product.clone(), price, since, dated });
            if dated > now {
                if at(known, dated).is_none_or(|there| there.since != dated || there.price != price) {
                    add(dated);
                }
                continue;
            }
            if dated < unpriced_until {
                add(dated);
            }
            match in_force.filter(|old| Some(dated) == present && old.price != price) {
                Some(old) if source == Source::File && dated < old.dated => amendment.outdated.push(product.clone()),
                Some(_) => add(now),
                None => {}
            }
        }
        amendment.unchanged += u64::from(amendment.added.len() == count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product() -> Product {
        Product { sku: "D2".into(), region: "north".into(), spot: false }
    }

    fn amend(book: &mut Book, source: Source, now: i64, quotes: &[(Option<i64>, u64)]) -> Amendment {
        let quote = |(dated, price): &(Option<i64>, u64)| Quote {
            product: product(),
            price: Money(*price),
            dated: dated.map(Time),
        };
        let amendment = book.amend(&Vec::from_iter(quotes.iter().map(quote)), source, Time(now)).unwrap();
        let prices = book.all().chain(&amendment.added).map(|price| (price.since, price.clone()));
        *book = BTreeMap::from_iter(prices).into_values().collect();
        amendment
    }

    fn history(book: &Book) -> Vec<(i64, Option<u64>)> {
        let pieces = book.pieces(Some(&NodePricing { price: None, product: Some(product()) }), Time(0)..Time::NEVER);
        pieces.into_iter().map(|(when, price)| (when.start.0, price.map(|price| price.0))).collect()
    }

    #[test]
    fn a_first_price_goes_back_to_its_date_and_a_later_one_starts_now() {
        let mut book = Book::default();
        amend(&mut book, Source::Server, 100, &[(Some(10), 1), (Some(20), 2)]);
        assert_eq!(amend(&mut book, Source::Server, 150, &[(Some(10), 1), (Some(20), 2)]).unchanged, 1);
        amend(&mut book, Source::Server, 200, &[(Some(20), 3)]);
        amend(&mut book, Source::File, 300, &[(None, 4)]);
        assert_eq!(history(&book), [(0, None), (10, Some(1)), (20, Some(2)), (200, Some(3)), (300, Some(4))]);
    }

    #[test]
    fn an_old_file_fills_in_the_unpriced_past_and_only_a_server_overrules_a_later_price() {
        let mut book = Book::default();
        amend(&mut book, Source::File, 100, &[(None, 5)]);
        assert_eq!(amend(&mut book, Source::File, 200, &[(Some(10), 1)]).outdated, [product()]);
        assert_eq!(history(&book), [(0, None), (10, Some(1)), (100, Some(5))]);
        amend(&mut book, Source::Server, 300, &[(Some(10), 1)]);
        assert_eq!(history(&book)[3..], [(300, Some(1))]);
    }

    #[test]
    fn a_price_to_come_waits_for_its_date_and_can_be_corrected_until_then() {
        let mut book = Book::default();
        amend(&mut book, Source::File, 100, &[(None, 1), (Some(500), 20)]);
        amend(&mut book, Source::File, 200, &[(Some(500), 2)]);
        assert_eq!((book.in_force(Time(499))[0].price, book.next_change(Time(499))), (Money(1), Time(500)));
        amend(&mut book, Source::File, 600, &[(Some(500), 3)]);
        assert_eq!(history(&book)[1..], [(100, Some(1)), (500, Some(2)), (600, Some(3))]);
    }

    #[test]
    fn a_fixed_price_goes_before_a_products() {
        let mut book = Book::default();
        amend(&mut book, Source::File, 100, &[(None, 1)]);
        let (tariff, window) = (NodePricing { price: Some(Money(9)), product: Some(product()) }, Time(0)..Time(200));
        assert_eq!(book.pieces(Some(&tariff), window.clone()), [(window, Some(Money(9)))]);
    }

    #[test]
    fn two_prices_for_one_date_are_refused() {
        let quotes = [1, 2].map(|price| Quote { product: product(), price: Money(price), dated: None });
        assert!(Book::default().amend(&quotes, Source::File, Time(0)).unwrap_err().contains("D2 in north has two"));
    }
}
