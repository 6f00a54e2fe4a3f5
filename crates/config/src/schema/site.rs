//! The site's own programs, and power saving.

use model::PowerPolicy;

use super::Row;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Site {
    pub power: PowerPolicy,
}

pub const ROWS: &[Row] = &[];
