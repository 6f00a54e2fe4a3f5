//! Asks the Azure Retail Prices API. Whatever the server does, this ends in bounded time and memory.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use api::{PriceFetch, Quote};
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use model::Text;
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Client, Response, StatusCode, redirect};
use url::Url;

use super::azure::{Keep, NodeProducts, Page, QuoteCollector};
use super::error::{CaError, ServerError, SyncError};
use super::prices;

/// For a whole sync, for one request, and for its connection.
const SYNC_TIMEOUT: Duration = Duration::from_secs(600);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Of one page. The pause doubles after each, unless the server names one.
const TRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A 429 that names no pause gets this many times the usual one. The four then add up to the minute that Azure usually
/// asks for.
const THROTTLED_FACTOR: u32 = 16;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A page of a thousand items has under 1 MiB.
const MAX_PAGE_BYTES: usize = 16 << 20;
/// For one SKU in one region.
const MAX_PAGES: usize = 1000;
/// A system's whole bundle has about a quarter of a megabyte.
const MAX_CA_BYTES: u64 = 4 << 20;
/// Where Azure names its wait, in seconds. Replies that succeed have it too.
const AZURE_RETRY_AFTER: &str = "x-ms-ratelimit-retailprices-retry-after";

/// The prices of those products that the server has one for. `ca` is trusted as well as the system's CAs.
pub async fn quotes(order: &PriceFetch, currency: &str, ca: Option<&Path>) -> Result<Vec<Quote>, SyncError> {
    let url = Url::parse(&order.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| SyncError::BadUrl(Text::from(order.url.as_str()).clipped(200)))?;
    let authorities = match ca {
        Some(path) => read_authorities(path).map_err(|cause| SyncError::Ca { path: path.to_owned(), cause })?,
        None => Vec::new(),
    };
    let fetched = tokio::time::timeout(SYNC_TIMEOUT, fetch_all(&url, order, currency, authorities)).await;
    let fetched = fetched.unwrap_or(Err(ServerError::TimedOut(SYNC_TIMEOUT)));
    fetched.map_err(|cause| SyncError::Server { origin: url.origin().ascii_serialization(), cause })
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, CaError> {
    let mut pem = Vec::new();
    std::fs::File::open(path)?.take(MAX_CA_BYTES + 1).read_to_end(&mut pem)?;
    if pem.len() as u64 > MAX_CA_BYTES {
        return Err(CaError::TooLarge { mebibytes: MAX_CA_BYTES >> 20 });
    }
    match Certificate::from_pem_bundle(&pem) {
        Ok(authorities) if !authorities.is_empty() => Ok(authorities),
        _ => Err(CaError::NotPem),
    }
}

async fn fetch_all(
    url: &Url,
    order: &PriceFetch,
    currency: &str,
    authorities: Vec<Certificate>,
) -> Result<Vec<Quote>, ServerError> {
    let client = client(url, authorities)?;
    let wanted = NodeProducts::new(&order.products);
    let products = order.products.iter().filter(|product| prices::is_valid(product) && !product.region.is_empty());
    let first_pages: BTreeSet<Url> =
        products.map(|product| first_page(url, &product.sku, &product.region, currency)).collect();
    let mut collector = QuoteCollector::new(&wanted, currency, Keep::NodesProducts);
    for first in first_pages {
        fetch_pages(&client, first, &mut collector).await?;
    }
    Ok(collector.quotes()?)
}

/// Those of one SKU in one region.
async fn fetch_pages(client: &Client, mut url: Url, collector: &mut QuoteCollector<'_>) -> Result<(), ServerError> {
    let mut seen = BTreeSet::new();
    while seen.insert(url.clone()) && seen.len() <= MAX_PAGES {
        let page = fetch_page(client, &url).await?;
        collector.add_page(&page)?;
        match page.next_page_link.filter(|link| !link.is_empty()) {
            Some(link) => url = next_page(&url, &link)?,
            None => return Ok(()),
        }
    }
    Err(ServerError::EndlessPages { limit: MAX_PAGES })
}

fn client(url: &Url, authorities: Vec<Certificate>) -> reqwest::Result<Client> {
    // It fails only if there is one already.
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = Client::builder().timeout(REQUEST_TIMEOUT).connect_timeout(CONNECT_TIMEOUT).redirect(redirects);
    if url.scheme() == "http" {
        // So that a host with no certificates at all can still use a mirror.
        builder = builder.tls_certs_only(authorities);
    } else {
        builder = builder.tls_certs_merge(authorities);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder.user_agent(concat!("stokehold/", env!("CARGO_PKG_VERSION"))).build()
}

/// What `base` says already is left as it is. Names hold no quote, so they cannot leave theirs.
fn first_page(base: &Url, sku: &str, region: &str, currency: &str) -> Url {
    let filter = format!("serviceName eq 'Virtual Machines' and armRegionName eq '{region}' and armSkuName eq '{sku}'");
    let mut pairs: Vec<String> =
        base.query().filter(|query| !query.is_empty()).map(str::to_owned).into_iter().collect();
    for (key, value) in [("currencyCode", format!("'{currency}'")), ("$filter", filter)] {
        if !base.query_pairs().any(|(given, _)| given.eq_ignore_ascii_case(key)) {
            pairs.push(format!("{key}={}", value.replace('+', "%2B")));
        }
    }
    let mut url = base.clone();
    // Unlike `query_pairs_mut`, this writes a blank as `%20`, which every OData server reads as one.
    url.set_query(Some(&pairs.join("&")));
    url
}

/// A server must not be able to send dbd to another.
fn next_page(url: &Url, link: &str) -> Result<Url, ServerError> {
    let next = url.join(link).ok().filter(|next| next.origin() == url.origin());
    next.ok_or_else(|| ServerError::ForeignLink(Text::from(link).clipped(80)))
}

async fn fetch_page(client: &Client, url: &Url) -> Result<Page, ServerError> {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(TRIES - 1).build();
    let fetched = (|| try_fetch_page(client, url))
        .retry(pauses)
        .when(is_transient)
        .adjust(|error, usual| Some(pause_after(error, usual?)).filter(|pause| *pause <= LONGEST_PAUSE))
        .await;
    fetched.map_err(with_reason_to_stop)
}

fn is_transient(error: &ServerError) -> bool {
    match error {
        ServerError::Request(_) => true,
        ServerError::Status { status, .. } => {
            status.is_server_error() || matches!(*status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
        }
        ServerError::NotAPage(error) => error.is_eof(),
        _ => false,
    }
}

fn pause_after(error: &ServerError, usual: Duration) -> Duration {
    match error {
        ServerError::Status { retry_after: Some(asked), .. } => *asked,
        ServerError::Status { status: StatusCode::TOO_MANY_REQUESTS, .. } => usual * THROTTLED_FACTOR,
        _ => usual,
    }
}

/// Says why an error that might have passed was not tried again.
fn with_reason_to_stop(error: ServerError) -> ServerError {
    match error {
        _ if !is_transient(&error) => error,
        ServerError::Status { retry_after: Some(pause), .. } if pause > LONGEST_PAUSE => {
            ServerError::PauseTooLong { cause: error.into(), pause }
        }
        _ => ServerError::OutOfTries { cause: error.into(), tries: TRIES },
    }
}

async fn try_fetch_page(client: &Client, url: &Url) -> Result<Page, ServerError> {
    let mut response = client.get(url.clone()).send().await?;
    let status = response.status();
    if !status.is_success() {
        let mut asked = retry_after(&response, RETRY_AFTER.as_str());
        if status == StatusCode::TOO_MANY_REQUESTS {
            asked = asked.max(retry_after(&response, AZURE_RETRY_AFTER));
        }
        return Err(ServerError::Status { status, retry_after: asked });
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_PAGE_BYTES {
            return Err(ServerError::PageTooLarge { mebibytes: MAX_PAGE_BYTES >> 20 });
        }
    }
    serde_json::from_slice(&body).map_err(ServerError::NotAPage)
}

/// Seconds, or a date.
fn retry_after(response: &Response, header: &str) -> Option<Duration> {
    let text = response.headers().get(header)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(model::Time(date.as_millisecond()).since(transport::now()))
    })
}
