//! `stokehold prices`: the price list. dbd fetches and parses; files are read here, as the user.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use api::{AccountsQuery, Client, CostQuery, CostResult, DatedPrice, PriceFetch, PriceFile, PriceImport};
use model::grammar::hostlist;
use model::{NodePricing, Product, Text, Time};

use crate::error::say;
use crate::table::{Column, Table};
use crate::usage::{self, unexpected};
use crate::{Error, Failure, times};

/// Why no prices were recorded.
#[derive(Debug, thiserror::Error)]
pub enum PricesError {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: Text, cause: io::Error },
    #[error("{name} takes the import past its limit of {mebibytes} MiB")]
    TooLarge { name: Text, mebibytes: u64 },
    #[error("there is no price to look up: set compute.sku and compute.region, and no compute.price, on the nodes")]
    NoProduct,
    #[error("no price was found, so the prices are as they were")]
    NoneFound,
}

impl Failure for PricesError {}

const AZURE: &str = "https://prices.azure.com/api/retail/prices";
/// Longer than dbd gives a sync.
const SYNC_PATIENCE: Duration = Duration::from_secs(11 * 60);
/// Of all the files of one import, which travel in one message.
const IMPORT_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show the prices in force and to come, and which nodes pay them. This is the default
    List {
        /// Show past prices too
        #[arg(long)]
        all: bool,
    },
    /// Fetch the prices of the nodes' SKUs from the Azure Retail Prices API, through dbd
    Sync {
        /// Where the API is
        #[arg(long, default_value = AZURE)]
        url: String,
    },
    /// Read prices from saved replies of that API, or from a CSV with the columns sku, region, spot, price and date
    Import {
        /// `-` is the standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

/// The nodes' names, by what they pay.
#[derive(Default)]
struct Payers {
    products: BTreeMap<Product, Vec<String>>,
    fixed: BTreeMap<model::Money, Vec<String>>,
    unpriced: Vec<String>,
}

impl Payers {
    fn ask(client: &mut Client) -> Result<Self, Error> {
        let pools = client.cluster()?.policy.power.pools;
        let pooled =
            pools.iter().flat_map(|pool| pool.nodes.iter().map(|name| (name.clone(), pool.spec.pricing.clone())));
        let mut pricings: BTreeMap<String, Option<NodePricing>> = pooled.collect();
        pricings.extend(client.nodes()?.into_iter().map(|view| (view.node.name, view.node.spec.pricing)));
        let mut payers = Self::default();
        for (name, pricing) in pricings {
            match pricing.unwrap_or_default() {
                NodePricing { price: Some(price), .. } => payers.fixed.entry(price).or_default(),
                NodePricing { product: Some(product), .. } => payers.products.entry(product).or_default(),
                _ => &mut payers.unpriced,
            }
            .push(name);
        }
        Ok(payers)
    }

    fn wanted(&self) -> Vec<Product> {
        self.products.keys().cloned().collect()
    }
}

pub fn main(options: Options) -> Result<u8, Error> {
    let mut client = Client::default();
    let payers = Payers::ask(&mut client)?;
    match options.verb.unwrap_or(Verb::List { all: false }) {
        Verb::List { all } => list(&mut client, &payers, all),
        Verb::Sync { url } => sync(&mut client, &payers, url),
        Verb::Import { files } => {
            let mut room = IMPORT_BYTES;
            let files = files.iter().map(|path| read(path, &mut room)).collect::<Result<_, _>>()?;
            record(&mut client, &payers, CostQuery::Import(PriceImport { files, products: payers.wanted() }))
        }
    }
    .map(|()| 0)
}

fn read(path: &Path, room: &mut u64) -> Result<PriceFile, Error> {
    let name = Text::from(path);
    let mut content = Vec::new();
    let read = if path == Path::new("-") {
        io::stdin().take(*room + 1).read_to_end(&mut content)
    } else {
        File::open(path).and_then(|file| file.take(*room + 1).read_to_end(&mut content))
    };
    let unreadable = |error| Error::from(PricesError::Unreadable { name: name.clone(), cause: error });
    let size = read.map_err(unreadable)?;
    let too_large = || Error::from(PricesError::TooLarge { name: name.clone(), mebibytes: IMPORT_BYTES >> 20 });
    *room = room.checked_sub(size as u64).ok_or_else(too_large)?;
    Ok(PriceFile { name, content })
}

fn sync(client: &mut Client, payers: &Payers, url: String) -> Result<(), Error> {
    if payers.products.is_empty() {
        return Err(PricesError::NoProduct.into());
    }
    // With the usual patience, so that a dbd that is away is not waited for as if it were fetching.
    usage::ask(client, AccountsQuery::default(), CostQuery::List(u64::MAX))?;
    let mut patient = Client::default().with_patience(Some(SYNC_PATIENCE));
    let fetch = CostQuery::Fetch(PriceFetch { url, products: payers.wanted() });
    let (CostResult::Quotes(quotes), _) = usage::ask(&mut patient, AccountsQuery::default(), fetch)? else {
        return Err(unexpected());
    };
    let found: BTreeSet<&Product> = quotes.quotes.iter().map(|quote| &quote.product).collect();
    for (product, nodes) in payers.products.iter().filter(|(product, _)| !found.contains(product)) {
        let advice = if product.region.is_empty() { "; set compute.region" } else { "" };
        let product = named(product);
        let nodes = listed(nodes);
        say("stokehold", format_args!("warning: the server has no price for {product}, which {nodes} needs{advice}"));
    }
    if found.is_empty() {
        return Err(PricesError::NoneFound.into());
    }
    record(client, payers, CostQuery::Record(quotes))
}

fn record(client: &mut Client, payers: &Payers, query: CostQuery) -> Result<(), Error> {
    let (CostResult::Recorded(recorded), currency) = usage::ask(client, AccountsQuery::default(), query)? else {
        return Err(unexpected());
    };
    for product in recorded.outdated.iter().map(named) {
        say("stokehold", format_args!("warning: {product} keeps its price, which is of a later date than the file's"));
    }
    if !recorded.added.is_empty() {
        print(&currency, recorded.added.iter().map(|price| row(price, payers.products.get(&price.product))).collect())?;
    }
    Ok(writeln!(io::stdout(), "{} new, {} unchanged", recorded.added.len(), recorded.unchanged)?)
}

fn list(client: &mut Client, payers: &Payers, all: bool) -> Result<(), Error> {
    let mut prices = Vec::new();
    let mut skip = 0;
    let (now, currency) = loop {
        let (CostResult::Prices(page), currency) = usage::ask(client, AccountsQuery::default(), CostQuery::List(skip))?
        else {
            return Err(unexpected());
        };
        prices.extend(page.prices);
        let Some(next) = page.next else { break (page.now, currency) };
        skip = next;
    };
    let mut rows = Vec::new();
    let mut priced = BTreeSet::new();
    for history in prices.chunk_by(|left, right| left.product == right.product) {
        let product = &history[0].product;
        let begun = history.partition_point(|price| price.since <= now);
        priced.extend((begun > 0).then_some(product));
        for (at, price) in history.iter().enumerate().filter(|(at, _)| all || at + 1 >= begun) {
            rows.push(row(price, payers.products.get(product).filter(|_| at + 1 == begun)));
        }
    }
    let other = |sku: &str, price: String, nodes| [sku.into(), "".into(), "".into(), price, "".into(), listed(nodes)];
    for (product, nodes) in payers.products.iter().filter(|(product, _)| !priced.contains(product)) {
        let [sku, region, spot] = columns(product);
        rows.push([sku, region, spot, "unpriced".into(), String::new(), listed(nodes)]);
    }
    rows.extend(payers.fixed.iter().map(|(price, nodes)| other("(fixed)", price.to_string(), nodes)));
    rows.extend((!payers.unpriced.is_empty()).then(|| other("(none)", "unpriced".into(), &payers.unpriced)));
    print(&currency, rows)
}

fn columns(product: &Product) -> [String; 3] {
    let spot = if product.spot { "yes" } else { "no" };
    [product.sku.as_str(), product.region.as_str(), spot].map(|text| Text::from(text).to_string())
}

fn named(product: &Product) -> String {
    let [sku, region, _] = columns(product);
    let region = if region.is_empty() { region } else { format!(" in {region}") };
    format!("{sku}{}{region}", if product.spot { " (Spot)" } else { "" })
}

fn listed(nodes: &[String]) -> String {
    let mut nodes: Vec<&str> = nodes.iter().map(String::as_str).collect();
    nodes.sort_by(|left, right| hostlist::compare(left, right));
    hostlist::compress(nodes)
}

fn row(price: &DatedPrice, nodes: Option<&Vec<String>>) -> [String; 6] {
    let [sku, region, spot] = columns(&price.product);
    let since = times::show(price.since.max(Time(0)));
    [sku, region, spot, price.price.to_string(), since, nodes.map(|nodes| listed(nodes)).unwrap_or_default()]
}

fn print(currency: &str, rows: Vec<[String; 6]>) -> Result<(), Error> {
    let headings = ["SKU", "REGION", "SPOT", &format!("{currency}/HOUR"), "SINCE", "NODES"];
    let mut out = io::BufWriter::new(io::stdout().lock());
    Table::print_compact(&mut out, headings.map(|heading| Column::left(heading, 0)), &rows)?;
    Ok(out.flush()?)
}
