//! Prices, bills and utilisation. Amounts are worked out when somebody asks, from what happened and the dated prices.

mod azure;
mod charge;
mod csv_file;
mod error;
mod fetch;
mod import;
mod node_time;
mod prices;
mod usage;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use api::{
    CostAnswer, CostQuery, CostResult, DatedPrice, JobCost, PriceFetch, PricePage, Quote, Quotes, Recorded, Reply,
};
use model::{Job, Rates, Refusal, RefusalKind, Time};
use proto::Message;
use store::accounts::Accounts;
use store::accounts::costs::Price;
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use transport::{AccountsAnswer, FromAccounts, now};

use self::charge::Pricer;
use self::prices::{PriceHistory, Source};
use crate::access::Access;
use crate::error::QueryError;

/// On one page of the list.
const PAGE_PRICES: usize = 5000;
/// The syncs that may be under way at once.
const MAX_FETCHES: usize = 4;
/// The clock may be set while a dated price is waited for.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(60);

pub type Outbox = mpsc::Sender<FromAccounts>;

/// Keeps the prices, and answers questions about costs. The links to all clusters share it.
pub struct Pricing {
    currency: String,
    prices_ca: Option<PathBuf>,
    history: watch::Sender<Arc<PriceHistory>>,
    /// Held from reading the prices until `history` has them, so that no link puts back older ones.
    reloading: Mutex<()>,
    fetches: Arc<Semaphore>,
}

fn rates(history: &PriceHistory, currency: &str, now: Time) -> Rates {
    Rates { rates: history.in_force(now), currency: currency.to_owned() }
}

fn cost_reply(currency: &str, kind: CostResult) -> Reply {
    Reply::Cost(CostAnswer { currency: currency.to_owned(), kind })
}

/// For tasks of their own, which must not keep a link open.
async fn send(outbox: &mpsc::WeakSender<FromAccounts>, kind: FromAccounts) {
    if let Some(outbox) = outbox.upgrade() {
        let _ = outbox.send(kind).await;
    }
}

fn dated_price(Price { product, price, since, dated }: Price) -> DatedPrice {
    DatedPrice { product, price, since, dated }
}

impl Pricing {
    pub fn new(currency: String, prices_ca: Option<PathBuf>) -> Self {
        Self {
            currency,
            prices_ca,
            history: watch::Sender::default(),
            reloading: Mutex::new(()),
            fetches: Arc::new(Semaphore::new(MAX_FETCHES)),
        }
    }

    /// Before each link, so that its controller is never wrongly told that there are no prices.
    pub async fn load(&self, accounts: &mut Accounts) -> Result<(), store::Error> {
        let _reloading = self.reloading.lock().await;
        self.read(accounts).await.map(drop)
    }

    async fn read(&self, accounts: &mut Accounts) -> Result<Arc<PriceHistory>, store::Error> {
        let history = Arc::new(PriceHistory::from_iter(accounts.prices(&self.currency).await?));
        self.history.send_replace(history.clone());
        Ok(history)
    }

    fn history(&self) -> Arc<PriceHistory> {
        self.history.borrow().clone()
    }

    /// Tells a controller the prices in force, now and whenever they change, until the result is dropped.
    pub fn announce(&self, outbox: &Outbox) -> JoinSet<()> {
        let mut histories = self.history.subscribe();
        let outbox = outbox.downgrade();
        let currency = self.currency.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut last = None;
            loop {
                let history = histories.borrow_and_update().clone();
                let now = now();
                let rates = rates(&history, &currency, now);
                if last.as_ref() != Some(&rates) {
                    last = Some(rates.clone());
                    send(&outbox, FromAccounts::Rates(rates)).await;
                }
                let wait = history.next_change(now).since(now).min(CLOCK_CHECK_INTERVAL);
                if let Ok(Err(_)) = tokio::time::timeout(wait, histories.changed()).await {
                    return;
                }
            }
        });
        task
    }

    /// None if the answer will be sent to `outbox` later.
    pub async fn answer(
        &self,
        accounts: &mut Accounts,
        access: Access<'_>,
        query: &CostQuery,
        outbox: &Outbox,
    ) -> Option<Reply> {
        let result = match query {
            CostQuery::Usage(query) => {
                usage::page(accounts, &self.history(), access, *query, now()).await.map(CostResult::Usage)
            }
            CostQuery::List(skip) => Ok(CostResult::Prices(self.list(*skip))),
            _ if !access.question.administrator => {
                Err(RefusalKind::AccessDenied.because("only an administrator may change prices").into())
            }
            CostQuery::Fetch(order) => match self.start_fetch(order.clone(), access.question.id, outbox) {
                Ok(()) => return None,
                Err(refusal) => Err(refusal.into()),
            },
            CostQuery::Record(quotes) => self.record(accounts, &quotes.quotes, Source::Server, outbox).await,
            CostQuery::Import(files) => match import::read(files, &self.currency) {
                Ok(quotes) => self.record(accounts, &quotes, Source::File, outbox).await,
                Err(fault) => Err(rejected(fault).into()),
            },
        };
        Some(result.map_or_else(Reply::from, |result| cost_reply(&self.currency, result)))
    }

    fn list(&self, skip: u64) -> PricePage {
        let history = self.history();
        let prices: Vec<_> = history
            .all()
            .skip(skip.try_into().unwrap_or(usize::MAX))
            .take(PAGE_PRICES)
            .cloned()
            .map(dated_price)
            .collect();
        PricePage { next: (prices.len() == PAGE_PRICES).then(|| skip + PAGE_PRICES as u64), prices, now: now() }
    }

    /// In a task of its own, so that a slow server holds up neither the journal nor other questions.
    fn start_fetch(&self, order: PriceFetch, id: u64, outbox: &Outbox) -> Result<(), Refusal> {
        let busy = |_| RefusalKind::Limit.because(format!("{MAX_FETCHES} syncs are under way already"));
        let permit = self.fetches.clone().try_acquire_owned().map_err(busy)?;
        let outbox = outbox.downgrade();
        let currency = self.currency.clone();
        let ca = self.prices_ca.clone();
        tokio::spawn(async move {
            let reply = match fetch::quotes(&order, &currency, ca.as_deref()).await {
                Ok(quotes) => cost_reply(&currency, CostResult::Quotes(Quotes { quotes })),
                Err(fault) => {
                    tracing::warn!("a sync of prices failed: {fault}");
                    rejected(fault).into()
                }
            };
            drop(permit);
            send(&outbox, FromAccounts::Answer(AccountsAnswer { id, reply: reply.encode_to_vec() })).await;
        });
        Ok(())
    }

    async fn record(
        &self,
        accounts: &mut Accounts,
        quotes: &[Quote],
        source: Source,
        outbox: &Outbox,
    ) -> Result<CostResult, QueryError> {
        let _reloading = self.reloading.lock().await;
        // Read anew, in case a commit before this one was in doubt.
        let history = self.read(accounts).await?;
        let changes = history.changes_for(quotes, source, now()).map_err(rejected)?;
        accounts.add_prices(&self.currency, &changes.added).await?;
        let history = self.read(accounts).await?;
        tracing::info!(added = changes.added.len(), "recorded prices");
        // Ahead of the answer, so that the next submission meets them.
        send(&outbox.downgrade(), FromAccounts::Rates(rates(&history, &self.currency, now()))).await;
        let added = changes.added.into_iter().map(dated_price).collect();
        Ok(CostResult::Recorded(Recorded { added, unchanged: changes.unchanged, outdated: changes.outdated }))
    }

    /// What each of one journal's jobs has cost, if it has run.
    pub async fn job_costs(
        &self,
        accounts: &mut Accounts,
        journal: i64,
        jobs: &[&Job],
    ) -> Result<Vec<Option<JobCost>>, store::Error> {
        let Some(first) = jobs.iter().filter_map(|job| job.started()).min() else { return Ok(vec![None; jobs.len()]) };
        let history = self.history();
        let now = now();
        let pricer = Pricer::new(&history, accounts.node_specs(journal, first..Time::NEVER).await?);
        let cost_of = |job: &&Job| {
            job.run()?;
            let charge = pricer.charge(job, first..job.ended().unwrap_or(now));
            Some(JobCost { cost: (!charge.is_unpriced).then_some(charge.cost) })
        };
        Ok(jobs.iter().map(cost_of).collect())
    }
}

fn rejected(fault: impl std::fmt::Display) -> Refusal {
    RefusalKind::PricesRefused.because(format!("{fault}. The prices are as they were"))
}
