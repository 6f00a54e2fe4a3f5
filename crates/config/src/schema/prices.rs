//! What a node costs, and in which currency.

use model::Tariff;

use super::Row;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices {}

impl Prices {
    /// This host's, as a node.
    pub fn tariff(&self) -> Option<Tariff> {
        None
    }
}

pub const ROWS: &[Row] = &[];
