//! Prices, bills and utilisation.

use model::{Money, Product, Text, Time, TresSeconds, Uid};

/// A question about prices or usage, or a change to the prices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CostQuery {
    /// Answered by `Usage`, from the `filter`, `since`, `until`, clusters and `after` of the query around this one.
    Usage(UsageQuery),
    /// `Prices`, leaving out this many.
    List(u64),
    /// `Quotes`. It records nothing. This and the next two are for administrators.
    Fetch(PriceFetch),
    /// `Recorded`, for what `Fetch` gave.
    Record(Quotes),
    /// `Recorded`
    Import(PriceImport),
}

/// The answer to a [`CostQuery`], with the currency of its amounts.
#[derive(Clone, Debug, PartialEq)]
pub struct CostAnswer {
    pub currency: String,
    pub kind: CostResult,
}

/// What a [`CostQuery`] found or did.
#[derive(Clone, Debug, PartialEq)]
pub enum CostResult {
    Usage(UsagePage),
    Prices(PricePage),
    Quotes(Quotes),
    Recorded(Recorded),
}

/// How finely usage is to be reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageQuery {
    /// A line for each attempt, rather than for each user, account and partition.
    pub by_job: bool,
    /// Fill in `capacity`, and the lines' `used`.
    pub resources: bool,
}

/// Each attempt is counted on one page, for all of the time that is asked about. The pages add up to the whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsagePage {
    pub cluster: String,
    pub lines: Vec<UsageLine>,
    /// Absent where the filter or the site leaves out some of the jobs.
    pub nodes: Option<NodeBill>,
    /// Of every job, whatever the filter.
    pub capacity: Vec<Capacity>,
    /// The first moment of the time that is asked about at which any node had a price.
    pub priced_from: Option<Time>,
    /// Nothing after this is counted. It is the same on every page.
    pub until: Time,
    pub next: Option<Vec<u8>>,
}

/// What one attempt, or one user in one account and partition, used and cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsageLine {
    pub uid: Uid,
    pub account: String,
    pub partition: String,
    pub job: Option<BilledJob>,
    /// Attempts, and those of them that ran without a price on some node or for some time.
    pub jobs: u64,
    pub unpriced_jobs: u64,
    /// Of all that had a price.
    pub cost: Money,
    pub used: Vec<TresSeconds>,
}

/// The attempt that a [`UsageLine`] is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BilledJob {
    /// `7` or `7_3`.
    pub label: String,
    pub attempt: u32,
    pub name: Text,
}

/// What the nodes cost, whether or not jobs used them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeBill {
    pub cost: Money,
    /// What jobs paid beyond the price of their nodes.
    pub overlap: Money,
    /// For how long nodes were on with no price, added up.
    pub unpriced_ms: u64,
}

/// What became of a resource, in its unit times seconds. What `reported` has beyond the next four was idle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub tres: String,
    pub reported: f64,
    pub allocated: f64,
    pub down: f64,
    pub planned_down: f64,
    /// Idle while jobs waited, and what they waited for beyond that.
    pub planned: f64,
    pub overcommitted: f64,
}

/// One attempt's whole cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobCost {
    /// Absent if it ran without a price on some node or for some time.
    pub cost: Option<Money>,
}

/// A price as its source gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quote {
    pub product: Product,
    pub price: Money,
    /// Absent for the present.
    pub dated: Option<Time>,
}

/// Prices to record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotes {
    pub quotes: Vec<Quote>,
}

/// Has the prices of these products fetched from a URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriceFetch {
    pub url: String,
    pub products: Vec<Product>,
}

/// Has prices read from files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriceImport {
    pub files: Vec<PriceFile>,
    /// Those of the cluster's nodes. A product that differs from one of them only in case is taken to be it.
    pub products: Vec<Product>,
}

/// A file of prices, with the name to call it by in a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriceFile {
    pub name: Text,
    pub content: Vec<u8>,
}

/// A price as the accounts keep it. It holds until the product's next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DatedPrice {
    pub product: Product,
    pub price: Money,
    pub since: Time,
    /// What its source said, which may be earlier.
    pub dated: Time,
}

/// By product, and then by time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PricePage {
    pub prices: Vec<DatedPrice>,
    pub next: Option<u64>,
    pub now: Time,
}

/// What became of the prices that were to be recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recorded {
    pub added: Vec<DatedPrice>,
    /// The products for which nothing was added, and those of them whose price in force is of a later date.
    pub unchanged: u64,
    pub outdated: Vec<Product>,
}
