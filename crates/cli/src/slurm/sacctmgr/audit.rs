//! `sacctmgr show transactions`: the audit log, in Slurm's columns.

use api::{AccountsQuery, AuditQuery, AuditRecord};
use model::{AuditAction, AuditEntry, AuditKind, Text, Uid};

use super::error::SacctmgrError;
use super::history::{add, is_selected, time};
use super::request::unquoted;
use super::{Session, quoted};
use crate::audit_log;
use crate::slurm::keywords::{self, Keyword, abbreviates};
use crate::table::accounting::Kind::{self, Chosen, Number};
use crate::table::accounting::{self, Listing, Selected};
use crate::{Error, names, times};

/// An empty list selects all.
#[derive(Default)]
pub struct Request {
    query: AccountsQuery,
    format: Option<String>,
    actors: Vec<Uid>,
    actions: Vec<String>,
    accounts: Vec<String>,
    users: Vec<Uid>,
    ids: Vec<String>,
}

type Key = Keyword<fn(&mut Request, &str) -> Result<(), Error>>;

#[rustfmt::skip]
const KEYS: &[Key] = &[
    Key::key("Accounts", 3, "Only changes of these, and of their associations", |it, value| add(&mut it.accounts, value, |name| Ok(name.to_lowercase()))),
    Key::key("Action", 4, "Such as \"Modify Associations\"", |it, value| add(&mut it.actions, value, |name| Ok(name.into()))),
    Key::key("Actors", 4, "Who made the change", |it, value| add(&mut it.actors, value, names::uid)),
    Key::key("Clusters", 3, "Those that share these accounts", |it, value| add(&mut it.query.clusters, value, |name| Ok(name.into()))),
    Key::key("End", 1, "Only changes before this time", |it, value| time(&mut it.query.until, value)),
    Key::key("Format", 1, "The fields to show", |it, value| { it.format = Some(value.into()); Ok(()) }),
    Key::key("IDs", 1, "Only these transactions", |it, value| add(&mut it.ids, value, |id| Ok(id.into()))),
    Key::key("Start", 1, "Only changes from this time on", |it, value| time(&mut it.query.since, value)),
    Key::key("Users", 1, "Only changes of these, and of their associations and jobs", |it, value| add(&mut it.users, value, names::uid)),
];

struct Field {
    names: &'static [&'static str],
    width: i32,
    kind: Kind,
    read: fn(&AuditRecord) -> String,
}

const FORMAT: &str = "Time,Action,Actor,Where,Info";

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    Field { names: &["Action"], width: 20, kind: Chosen, read: |it| action(&it.entry) },
    Field { names: &["Actor"], width: 10, kind: Chosen, read: |it| audit_log::actor(&it.entry) },
    Field { names: &["Cluster", "ClusterName"], width: 10, kind: Chosen, read: |it| it.cluster.clone() },
    Field { names: &["ID"], width: 6, kind: Number, read: |it| it.number.to_string() },
    Field { names: &["Info"], width: 20, kind: Chosen, read: |it| audit_log::changes(&it.entry) },
    Field { names: &["Time", "TimeStamp"], width: 19, kind: Chosen, read: |it| times::show(it.at) },
    Field { names: &["Where"], width: 20, kind: Chosen, read: |it| audit_log::subject(&it.entry) },
];

pub fn list() -> Vec<(String, String)> {
    let mut entries = keywords::entries(KEYS);
    let titles: Vec<&str> = FIELDS.iter().map(|field| field.names[0]).collect();
    entries.push((titles.join(", "), "The fields of a transaction".into()));
    entries
}

/// In Slurm's words, where it has any.
fn action(entry: &AuditEntry) -> String {
    let verb = match entry.action {
        AuditAction::Add => "Add",
        AuditAction::Modify => "Modify",
        AuditAction::Remove => "Remove",
    };
    let things = match entry.kind {
        AuditKind::Setting => "Settings",
        AuditKind::Partition => "Partitions",
        AuditKind::Reservation => "Reservations",
        AuditKind::Node => "Nodes",
        AuditKind::Job => "Jobs",
        AuditKind::Account => "Accounts",
        AuditKind::User => "Users",
        AuditKind::Association => "Associations",
        AuditKind::Qos => "QOS",
        AuditKind::Resource => "Resources",
        AuditKind::Token => "Tokens",
        AuditKind::Host => "Hosts",
        AuditKind::Authority => "CA",
    };
    format!("{verb} {things}")
}

impl Request {
    /// `None` if the words are about another entity.
    pub fn parse(words: &[String]) -> Result<Option<Self>, Error> {
        let [entity, words @ ..] = words else { return Ok(None) };
        if !abbreviates(&entity.as_str().into(), "transactions", 3) && !entity.eq_ignore_ascii_case("txn") {
            return Ok(None);
        }
        let mut request = Self::default();
        // The associations' changes are always shown.
        let is_filler = |word: &str| ["where", "withassoc"].iter().any(|filler| word.eq_ignore_ascii_case(filler));
        for word in words.iter().filter(|word| !is_filler(word)) {
            let (name, value) = word.split_once('=').unwrap_or(("IDs", word));
            let key = keywords::find(KEYS, &name.into())
                .ok_or_else(|| SacctmgrError::UnknownOption { word: quoted(word) })?;
            (key.meaning)(&mut request, unquoted(value.trim()))?;
        }
        Ok(Some(request))
    }

    fn selects(&self, AuditRecord { number, entry, .. }: &AuditRecord) -> bool {
        let is_of_account = |account: &String| {
            matches!(entry.kind, AuditKind::Account | AuditKind::Association)
                && entry.names.iter().any(|name| name.split('/').next() == Some(account))
        };
        is_selected(&self.actions, |wanted| wanted.eq_ignore_ascii_case(&action(entry)))
            && is_selected(&self.accounts, is_of_account)
            && is_selected(&self.users, |user| entry.user == Some(*user))
            && is_selected(&self.ids, |id| *id == number.to_string())
    }
}

pub(super) fn show(session: &mut Session, request: Request) -> Result<(), Error> {
    let columns = accounting::select(request.format.as_deref().unwrap_or(FORMAT), |name| {
        let unknown = || SacctmgrError::UnknownField { name: quoted(name) };
        let field = accounting::choose(FIELDS, name, |field| field.names).ok_or_else(unknown)?;
        Ok(Selected { title: field.names[0], width: field.width, kind: field.kind, field: field.read })
    })?;
    let audit = Some(AuditQuery { kinds: Vec::new(), actors: request.actors.clone() });
    let mut records = Vec::new();
    session.client.read_audit(AccountsQuery { audit, ..request.query.clone() }, |record| {
        records.extend(request.selects(&record).then_some(record));
        Ok::<_, Error>(())
    })?;
    let mut listing = Listing::new(columns, &session.options.form);
    Ok(listing.print(&mut session.out, &records, |read, record| Text::from(read(record)).to_string())?)
}
