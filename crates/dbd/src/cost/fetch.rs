//! Asks the Azure Retail Prices API. Whatever the server does, this ends in bounded time and memory.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use api::{PriceFetch, Quote};
use model::Text;
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Client, Response, StatusCode, Url, redirect};

use super::azure::{Choice, Page, Wanted};
use super::book;

/// For a whole sync, for one request, and for its connection.
const SYNC: Duration = Duration::from_secs(600);
const REQUEST: Duration = Duration::from_secs(30);
const CONNECTING: Duration = Duration::from_secs(10);
/// Of one page. The pause doubles after each, unless the server names one.
const TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// After a 429 that names none. The four pauses add up to the minute that Azure usually asks for.
const FIRST_THROTTLED_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A page of a thousand items has under 1 MiB.
const PAGE_BYTES: usize = 16 << 20;
/// For one SKU in one region.
const PAGES: usize = 1000;
/// A system's whole bundle has about a quarter of a megabyte.
const CA_BYTES: u64 = 4 << 20;
/// Where Azure names its wait, in seconds. Replies that succeed have it too.
const AZURE_RETRY_AFTER: &str = "x-ms-ratelimit-retailprices-retry-after";

enum Failure {
    Final(String),
    /// With how long the server asks to be left alone.
    Passing(String, Option<Duration>),
    /// A 429, likewise.
    Throttled(Option<Duration>),
}

/// The prices of those products that the server has one for. `ca` is trusted as well as the system's CAs.
pub async fn quotes(order: &PriceFetch, currency: &str, ca: Option<&Path>) -> Result<Vec<Quote>, String> {
    let url = Url::parse(&order.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| format!("`{}` is not an http or https URL", Text::from(order.url.as_str()).clipped(200)))?;
    let authorities = ca.map(read_authorities).transpose()?.unwrap_or_default();
    let fetched = tokio::time::timeout(SYNC, all(&url, order, currency, authorities)).await;
    let fetched = fetched.unwrap_or_else(|_| Err(format!("gave up after {} s", SYNC.as_secs())));
    // The origin alone, as the rest may hold a password or a key.
    fetched.map_err(|fault| format!("cannot get prices from {}: {fault}", url.origin().ascii_serialization()))
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let unusable = |cause: &str| format!("cannot use dbd.prices-ca, {}: {cause}", path.display());
    let mut pem = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(CA_BYTES + 1).read_to_end(&mut pem));
    if read.map_err(|error| unusable(&error.to_string()))? as u64 > CA_BYTES {
        return Err(unusable(&format!("it is past the limit of {} MiB", CA_BYTES >> 20)));
    }
    match Certificate::from_pem_bundle(&pem) {
        Ok(authorities) if !authorities.is_empty() => Ok(authorities),
        _ => Err(unusable("it does not hold certificates in PEM")),
    }
}

async fn all(
    url: &Url,
    order: &PriceFetch,
    currency: &str,
    authorities: Vec<Certificate>,
) -> Result<Vec<Quote>, String> {
    let client = client(url, authorities).map_err(described)?;
    let wanted = Wanted::new(&order.products);
    let products = order.products.iter().filter(|product| book::is_valid(product) && !product.region.is_empty());
    let firsts: BTreeSet<Url> =
        products.map(|product| first_page(url, &product.sku, &product.region, currency)).collect();
    let mut choice = Choice::new(&wanted, currency, false);
    for first in firsts {
        let (mut next, mut seen) = (Some(first), BTreeSet::new());
        while let Some(url) = next {
            if !seen.insert(url.clone()) || seen.len() > PAGES {
                return Err(format!("its pages go round in a circle, or past the limit of {PAGES}"));
            }
            let page = page(&client, &url).await?;
            choice.take(&page)?;
            next =
                page.next_page_link.filter(|link| !link.is_empty()).map(|link| following(&url, &link)).transpose()?;
        }
    }
    choice.quotes()
}

fn client(url: &Url, authorities: Vec<Certificate>) -> reqwest::Result<Client> {
    // It fails only if there is one already.
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = Client::builder().timeout(REQUEST).connect_timeout(CONNECTING).redirect(redirects);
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
    let mut url = base.clone();
    let mut parts: Vec<String> =
        base.query().filter(|query| !query.is_empty()).map(str::to_owned).into_iter().collect();
    for (key, value) in [("currencyCode", format!("'{currency}'")), ("$filter", filter)] {
        if !base.query_pairs().any(|(given, _)| given.eq_ignore_ascii_case(key)) {
            parts.push(format!("{key}={}", value.replace('+', "%2B")));
        }
    }
    url.set_query(Some(&parts.join("&")));
    url
}

/// A server must not be able to send dbd to another.
fn following(url: &Url, link: &str) -> Result<Url, String> {
    let next = url.join(link).ok().filter(|next| next.origin() == url.origin());
    next.ok_or_else(|| format!("its NextPageLink, `{}`, leads elsewhere", Text::from(link).clipped(80)))
}

async fn page(client: &Client, url: &Url) -> Result<Page, String> {
    let mut tries = 0;
    loop {
        let doubling = 1 << tries;
        let (fault, pause) = match once(client, url).await {
            Ok(page) => return Ok(page),
            Err(Failure::Final(fault)) => return Err(fault),
            Err(Failure::Passing(fault, asked)) => (fault, asked.unwrap_or(FIRST_PAUSE * doubling)),
            Err(Failure::Throttled(asked)) => {
                let fault = format!("it answered {}", StatusCode::TOO_MANY_REQUESTS);
                (fault, asked.unwrap_or(FIRST_THROTTLED_PAUSE * doubling))
            }
        };
        tries += 1;
        if tries == TRIES {
            return Err(format!("{fault}, on the last of {TRIES} tries"));
        }
        if pause > LONGEST_PAUSE {
            return Err(format!("{fault}, and asks to be left alone for {} s", pause.as_secs()));
        }
        tokio::time::sleep(pause).await;
    }
}

async fn once(client: &Client, url: &Url) -> Result<Page, Failure> {
    let passing = |error| Failure::Passing(described(error), None);
    let mut response = client.get(url.clone()).send().await.map_err(passing)?;
    let status = response.status();
    if status == StatusCode::TOO_MANY_REQUESTS {
        let asked = retry_after(&response, RETRY_AFTER.as_str()).max(retry_after(&response, AZURE_RETRY_AFTER));
        return Err(Failure::Throttled(asked));
    } else if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
        return Err(Failure::Passing(format!("it answered {status}"), retry_after(&response, RETRY_AFTER.as_str())));
    } else if !status.is_success() {
        return Err(Failure::Final(format!("it answered {status}")));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(passing)? {
        body.extend_from_slice(&chunk);
        if body.len() > PAGE_BYTES {
            return Err(Failure::Final(format!("a page is past the limit of {} MiB", PAGE_BYTES >> 20)));
        }
    }
    // Nothing of the body is quoted: dbd may reach servers that its caller cannot.
    serde_json::from_slice(&body).map_err(|error| {
        let fault = format!("its reply is not a page of prices (line {}, column {})", error.line(), error.column());
        if error.is_eof() { Failure::Passing(fault, None) } else { Failure::Final(fault) }
    })
}

/// Seconds, or a date.
fn retry_after(response: &Response, header: &str) -> Option<Duration> {
    let text = response.headers().get(header)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(model::Time(date.as_millisecond()).since(super::now()))
    })
}

/// The innermost cause says the most.
fn described(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if cause.contains("UnknownIssuer") { format!("{cause}; if its CA is your own, set dbd.prices-ca") } else { cause }
}
