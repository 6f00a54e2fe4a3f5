//! The table in `docs/settings.md`, made from the schema.

use crate::schema::{Kind, ROWS, Row};

/// Everything after this line of the page is generated.
pub const MARKER: &str =
    "<!-- Generated from crates/config/src/schema: STOKEHOLD_BLESS=1 cargo test -p stokehold-config -->\n";

pub fn table() -> String {
    let mut table = String::from("| Key | Type | Default | Meaning | Scope |\n|---|---|---|---|---|\n");
    for row in ROWS.iter() {
        let secret = if row.secret { " It is never shown." } else { "" };
        let Row { key, default, meaning, .. } = row;
        let kind = describe(row.kind);
        table += &format!("| `{key}` | {kind} | `{default}` | {meaning}{secret} | {} |\n", row.scope().name());
    }
    table
}

fn describe(kind: Kind) -> String {
    let quoted = |words: &[&str]| words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ");
    match kind {
        Kind::Name => "name".into(),
        Kind::Flag => "flag".into(),
        Kind::Number => "number".into(),
        Kind::Seconds => "seconds".into(),
        Kind::TimeLimit => "time limit".into(),
        Kind::Size => "size".into(),
        Kind::Address => "address".into(),
        Kind::Hosts => "host list".into(),
        Kind::Path => "path".into(),
        Kind::Url => "URL".into(),
        Kind::Password => "password".into(),
        Kind::Money => "money".into(),
        Kind::Text => "text".into(),
        Kind::Script => "script".into(),
        Kind::List => "list".into(),
        Kind::Users => "list of users".into(),
        Kind::Groups => "list of groups".into(),
        Kind::OneOf(words) => format!("one of {}", quoted(words)),
        Kind::SomeOf(words) => format!("list of {}", quoted(words)),
    }
}
