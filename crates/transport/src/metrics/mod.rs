//! What a daemon tells Prometheus.

mod process;
mod scrape;
mod server;

pub use process::*;
pub use scrape::{Labels, Scrape};
pub use server::serve;
