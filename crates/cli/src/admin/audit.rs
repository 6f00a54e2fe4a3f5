//! `stokehold audit`: who changed what, when, and from what to what.

use api::{AccountsQuery, AuditQuery};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use model::AuditKind;
use model::grammar::date::Towards;

use crate::audit_log::{Form, print};
use crate::{Error, names, times};

#[derive(Args)]
pub struct Options {
    /// Only what is about this: a node, a job, a partition, an account, a key or its section...
    name: Option<String>,
    /// Only these kinds of thing
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = kinds())]
    kind: Vec<AuditKind>,
    /// Only what these users did
    #[arg(long, value_delimiter = ',', value_name = "USER")]
    by: Vec<String>,
    /// From this time on, such as 2026-05-01 or now-2days [default: the beginning]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    #[arg(long, value_name = "TIME", help = "Up to this time [default: now]")]
    until: Option<String>,
    /// Print one JSON object for each entry, with every value whole
    #[arg(long)]
    json: bool,
}

fn kinds() -> impl TypedValueParser<Value = AuditKind> {
    let names = AuditKind::ALL.iter().map(|kind| kind.name());
    PossibleValuesParser::new(names).map(|name| AuditKind::named(&name).unwrap_or_default())
}

pub fn main(options: Options) -> Result<u8, Error> {
    let time = |text: &Option<String>| text.as_deref().map(|text| times::parse(text, Towards::Past)).transpose();
    let actors = options.by.iter().map(|name| names::uid(name)).collect::<Result<_, _>>()?;
    let audit = Some(AuditQuery { kinds: options.kind, actors });
    let query =
        AccountsQuery { audit, since: time(&options.since)?, until: time(&options.until)?, ..Default::default() };
    let is_wanted = |name: &str| options.name.as_ref().is_none_or(|wanted| is_about(name, wanted));
    print(query, is_wanted, if options.json { Form::Json } else { Form::Table })
}

/// `7` is about its tasks and components too, and an account about its associations.
fn is_about(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/', '+']))
        || name.split_once('_').is_some_and(|(array, _)| array == wanted && array.parse::<u64>().is_ok())
}
