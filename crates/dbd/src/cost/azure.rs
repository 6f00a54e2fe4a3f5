//! Replies of the Azure Retail Prices API, and which of a SKU's rows is the price of a Linux machine by the hour.

use std::collections::BTreeMap;

use api::Quote;
use model::{Money, Product, Text, Time};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::{PriceError, excerpt};
use super::prices::{self, MAX_QUOTES, product_name};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Page {
    billing_currency: Option<String>,
    items: Vec<Item>,
    pub next_page_link: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Item {
    /// As it was written: through a float it would not be exact.
    retail_price: Option<Box<RawValue>>,
    unit_price: Option<Box<RawValue>>,
    currency_code: Option<String>,
    unit_of_measure: Option<String>,
    arm_sku_name: Option<String>,
    arm_region_name: Option<String>,
    sku_name: Option<String>,
    meter_name: Option<String>,
    product_name: Option<String>,
    service_name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    effective_start_date: Option<String>,
    tier_minimum_units: Option<f64>,
    is_primary_meter_region: Option<bool>,
}

impl Item {
    /// None for a reservation, Windows, Low Priority, and what is no virtual machine.
    fn product(&self) -> Option<Product> {
        let is = |field: &Option<String>, wanted| field.as_ref().is_none_or(|text| text.eq_ignore_ascii_case(wanted));
        let has = |field: &Option<String>, word| field.as_ref().is_some_and(|text| text.to_lowercase().contains(word));
        let is_called = |word| has(&self.sku_name, word) || has(&self.meter_name, word);
        let others = ["windows", "cloud services", "cloudservices", "dedicated host", "dedicatedhost"];
        let is_ours = self.kind.is_some()
            && is(&self.kind, "Consumption")
            && is(&self.service_name, "Virtual Machines")
            && (is(&self.unit_of_measure, "1 Hour") || is(&self.unit_of_measure, "1/Hour"))
            && self.tier_minimum_units.is_none_or(|units| units == 0.0)
            && !others.into_iter().any(|word| has(&self.product_name, word))
            && !is_called("low priority");
        let product =
            Product { sku: self.arm_sku_name.clone()?, region: self.arm_region_name.clone()?, spot: is_called("spot") };
        (is_ours && prices::is_valid(&product)).then_some(product)
    }

    fn dated_row(&self, pages_currency: Option<&str>, our_currency: &str) -> Result<(Option<Time>, Row), PriceError> {
        expect_currency(self.currency_code.as_deref().or(pages_currency), our_currency)?;
        let number = self.retail_price.as_ref().or(self.unit_price.as_ref()).map_or("", |number| number.get());
        let price = amount(number.trim_matches('"'))?;
        let dated = self.effective_start_date.as_deref().map(date).transpose()?;
        Ok((dated, Row { is_primary: self.is_primary_meter_region != Some(false), price }))
    }
}

/// The products of the cluster's nodes, found whatever the case of their names.
pub struct NodeProducts<'p>(BTreeMap<Product, Vec<&'p Product>>);

fn in_lower_case(product: &Product) -> Product {
    Product { sku: product.sku.to_lowercase(), region: product.region.to_lowercase(), spot: product.spot }
}

impl<'p> NodeProducts<'p> {
    pub fn new(products: &'p [Product]) -> Self {
        let mut wanted: BTreeMap<Product, Vec<_>> = BTreeMap::new();
        for product in products {
            wanted.entry(in_lower_case(product)).or_default().push(product);
        }
        Self(wanted)
    }

    /// Each way in which the nodes spell it.
    pub fn spellings(&self, product: &Product) -> Vec<Product> {
        self.0.get(&in_lower_case(product)).into_iter().flatten().copied().cloned().collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Row {
    /// Its meter is the region's primary one.
    is_primary: bool,
    price: Money,
}

/// Which products' prices are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    NodesProducts,
    AllProducts,
}

/// Gathers the rows of any number of pages.
pub struct QuoteCollector<'a> {
    wanted: &'a NodeProducts<'a>,
    currency: &'a str,
    keep: Keep,
    rows: BTreeMap<(Product, Option<Time>), Vec<Row>>,
    count: usize,
}

impl<'a> QuoteCollector<'a> {
    pub fn new(wanted: &'a NodeProducts<'a>, currency: &'a str, keep: Keep) -> Self {
        Self { wanted, currency, keep, rows: BTreeMap::new(), count: 0 }
    }

    pub fn add_page(&mut self, page: &Page) -> Result<(), PriceError> {
        for item in &page.items {
            let Some(product) = item.product() else { continue };
            let mut products = self.wanted.spellings(&product);
            if products.is_empty() && self.keep == Keep::NodesProducts {
                continue;
            }
            let (dated, row) = item
                .dated_row(page.billing_currency.as_deref(), self.currency)
                .map_err(|cause| PriceError::OfProduct { product: product_name(&product), cause: cause.into() })?;
            if products.is_empty() {
                products.push(product);
            }
            for product in products {
                self.rows.entry((product, dated)).or_default().push(row);
                self.count += 1;
            }
            if self.count > MAX_QUOTES {
                return Err(PriceError::TooManyQuotes { limit: MAX_QUOTES });
            }
        }
        Ok(())
    }

    /// Rows that disagree are never chosen between: for a node's product that is an error, and any other is left out.
    pub fn quotes(self) -> Result<Vec<Quote>, PriceError> {
        let mut quotes = Vec::new();
        for ((product, dated), mut rows) in self.rows {
            let has_primary = rows.iter().any(|row| row.is_primary);
            rows.retain(|row| row.is_primary == has_primary);
            rows.dedup();
            match rows[..] {
                [Row { price, .. }] => quotes.push(Quote { product, price, dated }),
                [first, second, ..] if !self.wanted.spellings(&product).is_empty() => {
                    return Err(PriceError::TwoPrices {
                        product: product_name(&product),
                        first: first.price,
                        second: second.price,
                    });
                }
                _ => {}
            }
        }
        Ok(quotes)
    }
}

pub fn expect_currency(given: Option<&str>, ours: &str) -> Result<(), PriceError> {
    match given.filter(|given| !given.is_empty() && !given.eq_ignore_ascii_case(ours)) {
        Some(given) => Err(PriceError::Currency { given: Text::from(given).clipped(20), ours: ours.to_owned() }),
        None => Ok(()),
    }
}

/// A decimal number, which may have an exponent, to the nearest billionth.
pub fn amount(text: &str) -> Result<Money, PriceError> {
    let read = || {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{places}");
        let number: u128 = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        let shift = i64::from(exponent.parse::<i16>().ok()?) + 9 - places.len() as i64;
        let scale = 10_u128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let billionths = if shift < 0 { number.checked_add(scale / 2)? / scale } else { number.checked_mul(scale)? };
        Some(Money(billionths.try_into().ok()?)).filter(|price| *price <= prices::MAX_PRICE)
    };
    read().ok_or_else(|| PriceError::NotAPrice(excerpt(text)))
}

/// In UTC, unless it has an offset: dbd's host need not be in the zone of whoever wrote it.
pub fn date(text: &str) -> Result<Time, PriceError> {
    let in_utc = || {
        text.parse::<jiff::civil::DateTime>().ok().and_then(|_| {
            let time = if text.contains(':') { "" } else { "T00:00" };
            format!("{text}{time}Z").parse::<jiff::Timestamp>().ok()
        })
    };
    let instant = text.parse::<jiff::Timestamp>().ok().or_else(in_utc);

    instant.map(|instant| Time(instant.as_millisecond())).ok_or_else(|| PriceError::NotADate(excerpt(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(spot: bool) -> Product {
        Product { sku: "Standard_HB120rs_v2".into(), region: "westeurope".into(), spot }
    }

    /// Each row is its price and the fields in which it differs from the usual one.
    fn chosen(rows: &[(&str, &str)]) -> Result<Vec<(bool, String)>, PriceError> {
        let usual = r#"{"armSkuName": "standard_hb120rs_v2", "armRegionName": "westeurope", "type": "Consumption",
            "skuName": "HB120rs v2", "productName": "Virtual Machines HBv2 Series", "unitOfMeasure": "1 Hour",
            "effectiveStartDate": "2023-01-01T00:00:00Z", "currencyCode": "USD", "reservationTerm": null}"#;
        let item = |(price, fields): &(&str, &str)| {
            let mut item: BTreeMap<String, Box<RawValue>> = serde_json::from_str(usual).unwrap();
            item.extend(serde_json::from_str::<BTreeMap<_, _>>(&format!(r#"{{{fields}}}"#)).unwrap());
            item.insert("retailPrice".into(), RawValue::from_string((*price).into()).unwrap());
            serde_json::to_string(&item).unwrap()
        };
        let page = format!(r#"{{"Items": [{}]}}"#, rows.iter().map(item).collect::<Vec<_>>().join(","));
        let products = [product(false), product(true)];
        let wanted = NodeProducts::new(&products);
        let mut collector = QuoteCollector::new(&wanted, "USD", Keep::NodesProducts);
        collector.add_page(&serde_json::from_str(&page).unwrap())?;
        let quotes = collector.quotes()?;
        assert!(quotes.iter().all(|quote| products.contains(&quote.product)));
        Ok(quotes.into_iter().map(|quote| (quote.product.spot, quote.price.to_string())).collect())
    }

    #[test]
    fn the_linux_rows_by_the_hour_are_chosen_among_the_others() {
        let rows = [
            ("20498.0", r#""type": "Reservation""#),
            ("9.1", r#""productName": "Virtual Machines HBv2 Series Windows""#),
            ("1.2", r#""productName": "Virtual Machines HBv2 Series Windows", "skuName": "HB120rs v2 Spot""#),
            ("0.72", r#""skuName": "HB120rs v2 Low Priority""#),
            ("3.3", r#""type": "DevTestConsumption""#),
            ("4.1", r#""productName": "HBv2 Series Cloud Services""#),
            ("5", r#""armRegionName": "eastus", "currencyCode": "EUR""#),
            ("3.7", r#""isPrimaryMeterRegion": false"#),
            ("3.6", ""),
            ("3.60", ""),
            ("4.68E-1", r#""skuName": "HB120rs v2 Spot""#),
        ];
        assert_eq!(chosen(&rows).unwrap(), [(false, "3.60".into()), (true, "0.468".into())]);
    }

    #[test]
    fn rows_that_disagree_or_cannot_be_read_are_refused() {
        assert!(
            chosen(&[("1", ""), ("2", "")]).unwrap_err().to_string().contains("two prices for one date, 1.00 and 2.00")
        );
        assert!(
            chosen(&[("1", r#""currencyCode": "EUR""#)])
                .unwrap_err()
                .to_string()
                .contains("in EUR, but dbd.currency is USD")
        );
        assert!(
            chosen(&[("1", r#""effectiveStartDate": "soon""#)])
                .unwrap_err()
                .to_string()
                .contains("`soon` is not a date")
        );
        assert!(
            ["-1", "null", "1e30", "[]"]
                .iter()
                .all(|price| chosen(&[(price, "")]).unwrap_err().to_string().contains("not a price"))
        );
    }

    #[test]
    fn amounts_are_exact_to_the_billionth() {
        let read =
            ["0.1", "1e-05", "12E+1", "0.30000000000000004", "0.0000000015", "0"].map(|text| amount(text).unwrap().0);
        assert_eq!(read, [100_000_000, 10_000, 120_000_000_000, 300_000_000, 2, 0]);
        assert!(["", ".", "+1", "1,5", "1e", "$3", "1e-32000", "NaN"].iter().all(|text| amount(text).is_err()));
    }

    #[test]
    fn a_date_is_in_utc_unless_it_says_otherwise() {
        for text in ["1970-01-02", "1970-01-02T00:00:00Z", "1970-01-02 00:00", "1970-01-02T01:00:00+01:00"] {
            assert_eq!(date(text), Ok(Time(86_400_000)), "{text}");
        }
    }
}
