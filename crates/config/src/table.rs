//! The settings as `stokehold config` shows them. Secrets are hidden, so every user may read it.

use model::Text;

use crate::schema::Kind;
use crate::{Effective, Layers};

/// Values longer than this push their own origin aside, and not everybody's.
const WIDEST_VALUE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub key: String,
    pub value: String,
    pub origin: String,
}

impl Line {
    fn of(setting: &Effective) -> Self {
        let origin = Text::from(setting.origin.to_string()).to_string();
        Self {
            key: Text::from(setting.key.as_str()).to_string(),
            value: brief(setting.row.kind, setting.shown()),
            origin,
        }
    }
}

/// A value on one line, and without the two blanks that end a column.
pub fn brief(kind: Kind, value: &str) -> String {
    let words: Vec<_> = value.split_whitespace().collect();
    match words[..] {
        [] => "none".to_owned(),
        [_, _, ..] if kind == Kind::Script => format!("({} lines)", value.lines().count()),
        _ => Text::from(words.join(" ")).to_string(),
    }
}

pub fn lines(layers: &Layers) -> Vec<Line> {
    layers.effective().iter().map(Line::of).collect()
}

pub fn render(layers: &Layers) -> String {
    render_lines(lines(layers))
}

pub fn render_lines(mut lines: Vec<Line>) -> String {
    lines.insert(0, Line { key: "KEY".into(), value: "VALUE".into(), origin: "FROM".into() });
    let key_width = lines.iter().map(|line| line.key.len()).max().unwrap_or(0);
    let value_width = lines.iter().map(|line| line.value.len()).max().unwrap_or(0).min(WIDEST_VALUE);
    let mut table = String::new();
    for Line { key, value, origin } in lines {
        table += &format!("{key:key_width$}  {value:value_width$}  {origin}\n");
    }
    table
}

/// The lines of such a table, without its heading.
pub fn parse(table: &str) -> Vec<Line> {
    let line = |text: &str| {
        let (key, rest) = text.split_once("  ")?;
        let (value, origin) = rest.trim_start().split_once("  ")?;
        Some(Line { key: key.into(), value: value.into(), origin: origin.trim_start().into() })
    };
    table.lines().skip(1).filter_map(line).collect()
}

/// One key's value in such a table.
pub fn value<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix("  "))?;
    rest.trim_start().split("  ").next()
}
