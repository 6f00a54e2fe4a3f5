//! The lines of a bill, and its sums.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use api::{NodeBill, UsageLine, UsagePage};
use model::{Money, Text, Time};

use super::By;
use crate::names;

/// What some jobs cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum {
    pub cost: Money,
    pub jobs: u64,
    pub unpriced: u64,
}

impl Sum {
    fn of(line: &UsageLine) -> Self {
        Self { cost: line.cost, jobs: line.jobs, unpriced: line.unpriced_jobs }
    }

    pub fn add(&mut self, other: Self) {
        self.cost = self.cost.plus(other.cost);
        self.jobs = self.jobs.saturating_add(other.jobs);
        self.unpriced = self.unpriced.saturating_add(other.unpriced);
    }

    /// None where zero would pass for free.
    pub fn amount(self) -> Option<Money> {
        (self.cost.0 > 0 || self.unpriced == 0).then_some(self.cost)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    /// For a job, those of [`DETAILS`].
    pub details: Vec<String>,
    pub sum: Sum,
}

pub const DETAILS: [&str; 6] = ["attempt", "name", "user", "account", "partition", "cluster"];

impl Entry {
    pub(super) fn of(by: By, cluster: &str, line: UsageLine) -> Self {
        let shown = |name: &str| Text::from(name).to_string();
        let sum = Sum::of(&line);
        let job = line.job.unwrap_or_default();
        let user = names::user(line.uid);
        let account = shown(&line.account);
        let partition = shown(&line.partition);
        let (key, details) = match by {
            By::Job => (
                job.label,
                vec![job.attempt.to_string(), job.name.to_string(), user, account, partition, shown(cluster)],
            ),
            By::User => (user, Vec::new()),
            By::Account => (account, Vec::new()),
            By::Partition => (partition, Vec::new()),
            By::Cluster => (shown(cluster), Vec::new()),
        };
        Self { key, details, sum }
    }
}

#[derive(Default)]
pub struct Groups(BTreeMap<String, Sum>);

impl Groups {
    pub fn add(&mut self, entry: Entry) {
        self.0.entry(entry.key).or_default().add(entry.sum);
    }

    pub fn dearest_first(self) -> Vec<Entry> {
        let mut entries: Vec<_> =
            self.0.into_iter().map(|(key, sum)| Entry { key, details: Vec::new(), sum }).collect();
        entries.sort_by_key(|entry| Reverse(entry.sum.cost));
        entries
    }
}

/// Everything but the entries.
#[derive(Clone, Debug)]
pub struct Bill {
    pub(super) by: By,
    pub from: Time,
    pub until: Time,
    pub currency: String,
    pub jobs: Sum,
    /// None if some jobs are left out, as the rest then do not add up to it.
    pub nodes: Option<NodeBill>,
    priced_from: Option<Time>,
    /// For the month, and when that ends.
    pub forecast: Option<(Money, Time)>,
}

/// The lines between the jobs and the total: jobs + idle − overlap = total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Balance {
    /// None if no node had a price.
    pub idle: Option<Money>,
    pub overlap: Money,
}

impl Bill {
    pub(super) fn new(by: By, from: Time) -> Self {
        let currency = String::new();
        let jobs = Sum::default();
        let nodes = Some(NodeBill::default());
        Self { by, from, until: from, currency, jobs, nodes, priced_from: None, forecast: None }
    }

    pub fn count(&mut self, page: &UsagePage, currency: &str) {
        self.until = page.until;
        self.currency = currency.to_owned();
        for line in &page.lines {
            self.jobs.add(Sum::of(line));
        }
        self.priced_from = self.priced_from.into_iter().chain(page.priced_from).min();
        self.nodes = self.nodes.zip(page.nodes).map(|(sum, more)| NodeBill {
            cost: sum.cost.plus(more.cost),
            overlap: sum.overlap.plus(more.overlap),
            unpriced_ms: sum.unpriced_ms.saturating_add(more.unpriced_ms),
        });
    }

    /// The nodes' cost, or else the jobs'. None where zero would pass for free.
    pub fn total(&self) -> Option<Money> {
        match self.nodes {
            Some(nodes) => {
                (nodes.cost.0 > 0 || (nodes.unpriced_ms == 0 && self.jobs.unpriced == 0)).then_some(nodes.cost)
            }
            None => self.jobs.amount(),
        }
    }

    pub fn balance(&self) -> Option<Balance> {
        let nodes = self.nodes?;
        // Each job is rounded to a billionth, so on full nodes they may add up to a few more than the nodes cost.
        let overlap = nodes.overlap.max(Money(self.jobs.cost.0.saturating_sub(nodes.cost.0)));
        let idle = Money(nodes.cost.plus(overlap).0.saturating_sub(self.jobs.cost.0));
        Some(Balance { idle: self.total().map(|_| idle), overlap })
    }

    /// The total at `end`, if it goes on growing as it has since anything had a price.
    pub fn projected(&self, end: Time) -> Option<Money> {
        let total = self.total()?;
        let past = self.until.since(self.priced_from?).as_millis();
        (past > 0).then(|| total.plus(total.part(end.since(self.until).as_millis(), past)))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn money(text: &str) -> Money {
        text.parse().unwrap()
    }

    /// Ten days, in which the nodes had a price for the last five.
    pub fn bill(jobs: &str, nodes: &str, overlap: &str) -> Bill {
        let mut bill = Bill::new(By::User, Time(0));
        let page = UsagePage {
            lines: vec![UsageLine { cost: money(jobs), jobs: 3, unpriced_jobs: 1, ..UsageLine::default() }],
            nodes: Some(NodeBill { cost: money(nodes), overlap: money(overlap), unpriced_ms: 5_400_000 }),
            priced_from: Some(Time::from_seconds(5 * 86_400)),
            until: Time::from_seconds(10 * 86_400),
            ..UsagePage::default()
        };
        bill.count(&page, "USD");
        bill
    }

    #[test]
    fn idle_time_and_overlap_make_the_jobs_add_up_to_the_nodes() {
        let balance = |idle, overlap| Some(Balance { idle: Some(money(idle)), overlap: money(overlap) });
        assert_eq!(bill("7", "10", "1").balance(), balance("4", "1"));
        assert_eq!(bill("10.000000002", "10", "0").balance(), balance("0", "0.000000002"));
    }

    #[test]
    fn what_has_no_price_has_no_total_and_no_forecast() {
        let unpriced = bill("0", "0", "0");
        assert_eq!([unpriced.total(), unpriced.jobs.amount(), unpriced.balance().unwrap().idle], [None; 3]);
        assert_eq!(unpriced.projected(Time::from_seconds(30 * 86_400)), None);
    }

    #[test]
    fn the_forecast_goes_by_the_time_that_had_a_price() {
        assert_eq!(bill("7", "10", "0").projected(Time::from_seconds(30 * 86_400)), Some(money("50")));
    }

    #[test]
    fn one_page_that_leaves_jobs_out_makes_the_total_that_of_the_jobs() {
        let mut bill = bill("7", "10", "0");
        bill.count(&UsagePage::default(), "USD");
        assert_eq!((bill.total(), bill.balance()), (Some(money("7")), None));
    }
}
