//! Why prices could not be fetched, read or recorded.

use std::path::PathBuf;
use std::time::Duration;

use model::{Money, Text};
use reqwest::StatusCode;

const COLUMNS: &str = "the columns sku and price, to which it may add region, spot, date, currency and notes";

/// A `product` is as messages name it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PriceError {
    #[error("{file}: {cause}")]
    InFile { file: Text, cause: Box<Self> },
    #[error("line {line}: {cause}")]
    OnLine { line: usize, cause: Box<Self> },
    #[error("{product}: {cause}")]
    OfProduct { product: String, cause: Box<Self> },
    #[error(transparent)]
    Csv(#[from] CsvError),
    #[error("not a reply of the prices API: {0}")]
    Json(Text),
    #[error("there is no price of a Linux machine by the hour to import")]
    NothingToImport,
    #[error("`{0}` is not a price such as 3.60")]
    NotAPrice(Text),
    #[error("`{0}` is not a date such as 2030-01-20 or 2030-01-20T12:00:00Z")]
    NotADate(Text),
    #[error("the price is in {given}, but dbd.currency is {ours}")]
    Currency { given: Text, ours: String },
    #[error("{product} at {price} is not a product's price")]
    InvalidQuote { product: String, price: Money },
    #[error("{product} has two prices for one date, {first} and {second}")]
    TwoPrices { product: String, first: Money, second: Money },
    #[error("there are more prices than the limit of {limit} at a time")]
    TooManyQuotes { limit: usize },
    #[error("there would be prices for {count} products, and the limit is {limit}")]
    TooManyProducts { count: usize, limit: usize },
}

/// What is wrong with a CSV file, or with one of its rows.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CsvError {
    #[error("no line names {COLUMNS}")]
    NoHeader,
    #[error("`{0}` is no column, or is there twice: the header has {COLUMNS}")]
    BadColumn(Text),
    #[error("it has {cells} cells, and the header has {columns}")]
    ShortRow { cells: usize, columns: usize },
    #[error("`{0}` is in no column that the header names")]
    ExtraCell(Text),
    #[error("the quote before `{0}` is never closed")]
    OpenQuote(Text),
    #[error("`{0}` may be the price's decimals: give the price a point")]
    SplitDecimals(Text),
    #[error("`{0}` may have a mark for thousands: leave that out, or add a 0 to its decimals")]
    AmbiguousPrice(Text),
    #[error("spot is `{0}`, and must be true or false")]
    BadSpot(Text),
    #[error("it has no sku")]
    NoSku,
    #[error("`{product}` is not what compute.sku and compute.region could name")]
    BadProduct { product: String },
    #[error("it is not CSV")]
    Malformed,
}

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error("`{0}` is not an http or https URL")]
    BadUrl(Text),
    #[error("cannot use dbd.prices-ca, {}: {cause}", path.display())]
    Ca { path: PathBuf, cause: CaError },
    /// The origin alone, as the rest of a URL may hold a password or a key.
    #[error("cannot get prices from {origin}: {cause}")]
    Server { origin: String, cause: ServerError },
}

#[derive(Debug, thiserror::Error)]
pub enum CaError {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it is past the limit of {mebibytes} MiB")]
    TooLarge { mebibytes: u64 },
    #[error("it does not hold certificates in PEM")]
    NotPem,
}

/// Nothing of a reply's body is quoted: dbd may reach servers that its caller cannot.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("{}", describe(.0))]
    Request(reqwest::Error),
    #[error("it answered {status}")]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("a page is past the limit of {mebibytes} MiB")]
    PageTooLarge { mebibytes: usize },
    #[error("its reply is not a page of prices (line {}, column {})", .0.line(), .0.column())]
    NotAPage(serde_json::Error),
    #[error("its pages go round in a circle, or past the limit of {limit}")]
    EndlessPages { limit: usize },
    #[error("its NextPageLink, `{0}`, leads elsewhere")]
    ForeignLink(Text),
    #[error("{cause}, on the last of {tries} tries")]
    OutOfTries { cause: Box<Self>, tries: usize },
    #[error("{cause}, and asks to be left alone for {} s", pause.as_secs())]
    PauseTooLong { cause: Box<Self>, pause: Duration },
    #[error("gave up after {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error(transparent)]
    Prices(#[from] PriceError),
}

impl From<reqwest::Error> for ServerError {
    fn from(error: reqwest::Error) -> Self {
        Self::Request(error.without_url())
    }
}

/// The innermost cause says the most.
fn describe(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if cause.contains("UnknownIssuer") { format!("{cause}; if its CA is your own, set dbd.prices-ca") } else { cause }
}

/// The start of something that a user wrote, for a message.
pub fn excerpt(text: &str) -> Text {
    Text::from(text).clipped(40)
}
