//! What a node costs, and in which currency.

use std::path::PathBuf;

use model::{Money, NodePricing, ParseError, Product};

use super::{Kind, Row, row};
use crate::Service;
use crate::value::{self, flag, unless};

const NONE: &str = "none";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {
    pub price: Option<Money>,
    pub sku: Option<String>,
    pub region: Option<String>,
    pub spot: bool,
    pub currency: String,
    pub ca: Option<PathBuf>,
}

impl Prices {
    /// This host's, as a node. A SKU with no region is a product too, which a CSV can price.
    pub fn pricing(&self) -> Option<NodePricing> {
        let region = self.region.clone().unwrap_or_default();
        let product = self.sku.clone().map(|sku| Product { sku, region, spot: self.spot });
        (self.price.is_some() || product.is_some()).then_some(NodePricing { price: self.price, product })
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("compute.price", Kind::Money => NONE, [Service::Compute],
        "What an hour of the node costs, such as `3.60`. It goes before `compute.sku`.",
        Once |text| prices.price = unless(NONE, text, str::parse)?),
    row!("compute.sku", Kind::Name => NONE, [Service::Compute],
        "The machine type by which the node's price is looked up, such as `Standard_HB120rs_v2`.",
        Once |text| prices.sku = unless(NONE, text, value::name)?),
    row!("compute.region", Kind::Name => NONE, [Service::Compute],
        "The region of `compute.sku`, such as `westeurope`.",
        Once |text| prices.region = unless(NONE, text, value::name)?),
    row!("compute.spot", Kind::Flag => "false", [Service::Compute],
        "Whether the node pays the Spot price of `compute.sku`.",
        Once |text| prices.spot = flag(text)?),
    row!("dbd.currency", Kind::Name => "USD", [Service::Dbd],
        "The currency of prices, bills and budgets. Nothing is converted.",
        Once |text| prices.currency = currency(text)?),
    row!("dbd.prices-ca", Kind::Path => NONE, [Service::Dbd],
        "A PEM file of CAs that `stokehold prices sync` trusts as well as the system's, for a mirror or a proxy.",
        Once |text| prices.ca = unless(NONE, text, value::absolute_path)?),
];

fn currency(text: &str) -> Result<String, ParseError> {
    let is_code = text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    if !is_code {
        return Err(ParseError::malformed(text, "three letters, such as USD or EUR"));
    }
    Ok(text.to_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_has_a_pricing_once_it_has_a_price_or_a_sku() {
        assert_eq!(Prices { region: Some("westeurope".into()), ..Prices::default() }.pricing(), None);
        let fixed = Prices { price: Some(Money(0)), ..Prices::default() };
        assert_eq!(fixed.pricing(), Some(NodePricing { price: Some(Money(0)), product: None }));
        let spot = Prices { sku: Some("D2".into()), spot: true, ..Prices::default() };
        assert_eq!(spot.pricing().unwrap().product, Some(Product { sku: "D2".into(), region: "".into(), spot: true }));
    }

    #[test]
    fn a_currency_is_three_letters() {
        assert_eq!(currency("eur").unwrap(), "EUR");
        assert!(["", "$", "euro", "€", "U'D"].iter().all(|text| currency(text).is_err()));
    }
}
