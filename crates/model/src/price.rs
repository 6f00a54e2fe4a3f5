//! What nodes cost.

use crate::Money;

/// What a node costs: a fixed price for an hour, or else what to look that up by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePricing {
    pub price: Option<Money>,
    pub product: Option<Product>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Product {
    pub sku: String,
    pub region: String,
    pub spot: bool,
}

/// A product's present price for an hour.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rate {
    pub product: Product,
    pub price: Money,
}

/// All that are known. dbd keeps the dated prices; the scheduler needs only these, for budgets and estimates.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rates {
    pub rates: Vec<Rate>,
    pub currency: String,
}
