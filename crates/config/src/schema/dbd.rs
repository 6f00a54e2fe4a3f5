//! `dbd.*`: the accounts.

use super::Row;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dbd {}

pub const ROWS: &[Row] = &[];
