//! The one engine that every listing is printed by, and the grammars in which users choose its columns.
//!
//! [`Table`] pads, cuts and delimits. [`Layout`] drives it by the `-o` and `-O` formats of `squeue`, `sinfo` and
//! `sprio`, and [`accounting::Listing`] by the `Name%WIDTH` lists of the accounting commands. Other listings name their
//! own columns.

pub mod accounting;
mod column;
mod error;
mod fields;
mod layout;
mod order;
mod printer;
mod value;

pub use column::{Align, Column, Overflow};
pub use fields::{Field, Fields};
pub use layout::{Format, Layout};
pub use order::Order;
pub use printer::{Parsable, Style, Table};
pub use value::Value;
