//! Replies of the Azure Retail Prices API, and which of a SKU's rows is the price of a Linux machine by the hour.

use std::collections::BTreeMap;

use api::Quote;
use model::{Money, Product, Text, Time};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::book::{self, QUOTES, named};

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
        (is_ours && book::is_valid(&product)).then_some(product)
    }
}

/// The products of the cluster's nodes, found whatever the case of their names.
pub struct Wanted<'p>(BTreeMap<Product, Vec<&'p Product>>);

fn folded(product: &Product) -> Product {
    Product { sku: product.sku.to_lowercase(), region: product.region.to_lowercase(), spot: product.spot }
}

impl<'p> Wanted<'p> {
    pub fn new(products: &'p [Product]) -> Self {
        let mut wanted: BTreeMap<Product, Vec<_>> = BTreeMap::new();
        products.iter().for_each(|product| wanted.entry(folded(product)).or_default().push(product));
        Self(wanted)
    }

    /// Each way in which the nodes spell it.
    pub fn spellings(&self, product: &Product) -> Vec<Product> {
        self.0.get(&folded(product)).into_iter().flatten().copied().cloned().collect()
    }
}

/// Whether its meter is the region's primary one, and its price.
type Row = (bool, Money);

/// Gathers the rows of any number of pages.
pub struct Choice<'a> {
    wanted: &'a Wanted<'a>,
    currency: &'a str,
    /// Whether products that no node has are kept too.
    keeps_all: bool,
    rows: BTreeMap<(Product, Option<Time>), Vec<Row>>,
    count: usize,
}

impl<'a> Choice<'a> {
    pub fn new(wanted: &'a Wanted<'a>, currency: &'a str, keeps_all: bool) -> Self {
        Self { wanted, currency, keeps_all, rows: BTreeMap::new(), count: 0 }
    }

    pub fn take(&mut self, page: &Page) -> Result<(), String> {
        for item in &page.items {
            let Some(product) = item.product() else { continue };
            let mut products = self.wanted.spellings(&product);
            if products.is_empty() && !self.keeps_all {
                continue;
            }
            let about = |fault: String| format!("{}: {fault}", named(&product));
            expect_currency(
                item.currency_code.as_ref().or(page.billing_currency.as_ref()).map(String::as_str),
                self.currency,
            )
            .map_err(about)?;
            let number = item.retail_price.as_ref().or(item.unit_price.as_ref()).map_or("", |number| number.get());
            let price = amount(number.trim_matches('"')).map_err(about)?;
            let dated = item.effective_start_date.as_deref().map(date).transpose().map_err(about)?;
            if products.is_empty() {
                products.push(product);
            }
            for product in products {
                self.rows
                    .entry((product, dated))
                    .or_default()
                    .push((item.is_primary_meter_region != Some(false), price));
                self.count += 1;
            }
            if self.count > QUOTES {
                return Err(format!("there are more prices than the limit of {QUOTES} at a time"));
            }
        }
        Ok(())
    }

    /// Rows that disagree are never chosen between: for a node's product that is an error, and any other is left out.
    pub fn quotes(self) -> Result<Vec<Quote>, String> {
        let mut quotes = Vec::new();
        for ((product, dated), mut rows) in self.rows {
            let has_primary = rows.iter().any(|(is_primary, _)| *is_primary);
            rows.retain(|(is_primary, _)| *is_primary == has_primary);
            rows.dedup();
            match rows[..] {
                [(_, price)] => quotes.push(Quote { product, price, dated }),
                [(_, one), (_, other), ..] if !self.wanted.spellings(&product).is_empty() => {
                    return Err(format!("{} has two prices for one date, {one} and {other}", named(&product)));
                }
                _ => {}
            }
        }
        Ok(quotes)
    }
}

pub fn expect_currency(given: Option<&str>, ours: &str) -> Result<(), String> {
    match given.filter(|given| !given.is_empty() && !given.eq_ignore_ascii_case(ours)) {
        Some(given) => Err(format!("the price is in {}, but dbd.currency is {ours}", Text::from(given).clipped(20))),
        None => Ok(()),
    }
}

/// A decimal number, which may have an exponent, to the nearest billionth.
pub fn amount(text: &str) -> Result<Money, String> {
    let read = || {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{places}");
        let number: u128 = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        let shift = i64::from(exponent.parse::<i16>().ok()?) + 9 - places.len() as i64;
        let scale = 10_u128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let billionths = if shift < 0 { number.checked_add(scale / 2)? / scale } else { number.checked_mul(scale)? };
        Some(Money(billionths.try_into().ok()?)).filter(|price| *price <= book::PRICE)
    };
    read().ok_or_else(|| format!("`{}` is not a price such as 3.60", Text::from(text).clipped(40)))
}

/// In UTC, unless it has an offset: dbd's host need not be in the zone of whoever wrote it.
pub fn date(text: &str) -> Result<Time, String> {
    let in_utc = || {
        text.parse::<jiff::civil::DateTime>().ok().and_then(|_| {
            let time = if text.contains(':') { "" } else { "T00:00" };
            format!("{text}{time}Z").parse::<jiff::Timestamp>().ok()
        })
    };
    let instant = text.parse::<jiff::Timestamp>().ok().or_else(in_utc);
    let malformed =
        || format!("`{}` is not a date such as 2030-01-20 or 2030-01-20T12:00:00Z", Text::from(text).clipped(40));
    instant.map(|instant| Time(instant.as_millisecond())).ok_or_else(malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(spot: bool) -> Product {
        Product { sku: "Standard_HB120rs_v2".into(), region: "westeurope".into(), spot }
    }

    /// Each row is its price and the fields in which it differs from the usual one.
    fn chosen(rows: &[(&str, &str)]) -> Result<Vec<(bool, String)>, String> {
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
        let wanted = Wanted::new(&products);
        let mut choice = Choice::new(&wanted, "USD", false);
        choice.take(&serde_json::from_str(&page).unwrap())?;
        let quotes = choice.quotes()?;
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
        assert!(chosen(&[("1", ""), ("2", "")]).unwrap_err().contains("two prices for one date, 1.00 and 2.00"));
        assert!(chosen(&[("1", r#""currencyCode": "EUR""#)]).unwrap_err().contains("in EUR, but dbd.currency is USD"));
        assert!(chosen(&[("1", r#""effectiveStartDate": "soon""#)]).unwrap_err().contains("`soon` is not a date"));
        assert!(
            ["-1", "null", "1e30", "[]"]
                .iter()
                .all(|price| chosen(&[(price, "")]).unwrap_err().contains("not a price"))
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
