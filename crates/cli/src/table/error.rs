//! A choice of columns, or of their order, that cannot be read.

use model::Text;

use crate::Failure;

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("Invalid sort specification: {item}")]
    InvalidSort { item: Text },
    #[error("Invalid width in '{item}': it is a number up to {limit}")]
    InvalidWidth { item: Text, limit: u32 },
}

impl Failure for TableError {}
