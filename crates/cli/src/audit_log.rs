//! The audit log's entries in words.

use std::io::{self, Write};

use api::{AccountsQuery, AuditRecord, Client};
use config::schema;
use model::grammar::hostlist;
use model::{AuditEntry, AuditKind, FieldChange, Text};
use serde_json::json;

use crate::table::{Column, Table};
use crate::{Error, names, times};

pub enum Form {
    Table,
    Json,
}

/// The entries that have a wanted name, or are about a user of such a name.
pub fn print(query: AccountsQuery, is_wanted: impl Fn(&str) -> bool, form: Form) -> Result<u8, Error> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let mut rows = Vec::new();
    Client::default().read_audit(query, |mut record| {
        if !record.entry.user.is_some_and(|uid| is_wanted(names::user_name(uid))) {
            record.entry.names.retain(|name| is_wanted(name));
        }
        match form {
            _ if record.entry.names.is_empty() => {}
            Form::Table => rows.push(row(&record)),
            Form::Json => writeln!(out, "{}", object(&record))?,
        }
        Ok::<_, Error>(())
    })?;
    if let Form::Table = form {
        let columns = ["TIME", "BY", "ON", "ACTION", "WHAT", "CHANGE"].map(|heading| Column::left(heading, 0));
        Table::print_compact(&mut out, columns, &rows)?;
    }
    Ok(out.flush().map(|()| 0)?)
}

fn row(AuditRecord { at, entry, .. }: &AuditRecord) -> [String; 6] {
    let what = format!("{} {}", entry.kind, subject(entry));
    let cells =
        [times::show(*at), actor(entry), entry.actor.host.clone(), entry.action.to_string(), what, changes(entry)];
    cells.map(|cell| Text::from(cell.trim_end()).to_string())
}

fn object(AuditRecord { number, at, entry, .. }: &AuditRecord) -> serde_json::Value {
    let change = |FieldChange { field, from, to }: &FieldChange| json!({"field": field, "from": from, "to": to});
    json!({
        "number": number,
        "time": at.seconds(),
        "uid": entry.actor.uid.map(|uid| uid.0),
        "by": entry.actor.uid.map(names::user),
        "host": entry.actor.host,
        "action": entry.action.name(),
        "kind": entry.kind.name(),
        "names": entry.names,
        "user": entry.user.map(names::user),
        "changes": entry.changes.iter().map(change).collect::<Vec<_>>(),
    })
}

/// A dash where a daemon acted.
pub fn actor(entry: &AuditEntry) -> String {
    entry.actor.uid.map_or_else(|| "-".to_owned(), names::user)
}

/// The names, with the user whom they are of.
pub fn subject(entry: &AuditEntry) -> String {
    let is_of_hosts = matches!(entry.kind, AuditKind::Node | AuditKind::Host);
    let mut listed = entry.names.clone();
    if is_of_hosts {
        listed.sort_by(|left, right| hostlist::compare(left, right));
    }
    let listed = if is_of_hosts { hostlist::compress(listed) } else { listed.join(",") };
    match entry.user.map(names::user) {
        Some(user) if entry.kind == AuditKind::User => user,
        Some(user) => format!("{listed} of {user}"),
        None => listed,
    }
}

pub fn changes(entry: &AuditEntry) -> String {
    let row = entry.names.first().filter(|_| entry.kind == AuditKind::Setting).and_then(|key| schema::find(key));
    let shown = |value: &str| match row {
        _ if value.is_empty() => "(unset)".to_owned(),
        Some((row, _)) => config::table::brief(row.kind, value),
        None => value.to_owned(),
    };
    let change = |FieldChange { field, from, to }: &FieldChange| format!("{field}: {} -> {}", shown(from), shown(to));
    // A partition that is only declared has no value.
    entry.changes.iter().filter(|change| change.from != change.to).map(change).collect::<Vec<_>>().join("; ")
}
