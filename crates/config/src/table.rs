//! The settings as `stokehold config` shows them. Secrets are hidden, so every user may read it.

use model::Text;

use crate::{Effective, Layers};

/// Values longer than this push their own origin aside, and not everybody's.
const WIDEST_VALUE: usize = 32;

struct Line {
    key: String,
    value: String,
    origin: String,
}

impl Line {
    fn of(setting: &Effective) -> Self {
        let escaped = |text: &str| Text::from(text).to_string();
        // Two blanks end a column, so a value must not have them.
        let words: Vec<_> = setting.shown().split_whitespace().collect();
        let value = if words.is_empty() { "none".to_owned() } else { escaped(&words.join(" ")) };
        Self { key: escaped(&setting.key), value, origin: escaped(&setting.origin.to_string()) }
    }
}

pub fn render(layers: &Layers) -> String {
    let mut lines = vec![Line { key: "KEY".into(), value: "VALUE".into(), origin: "FROM".into() }];
    lines.extend(layers.effective().iter().map(Line::of));
    let key_width = lines.iter().map(|line| line.key.len()).max().unwrap_or(0);
    let value_width = lines.iter().map(|line| line.value.len()).max().unwrap_or(0).min(WIDEST_VALUE);
    let mut table = String::new();
    for Line { key, value, origin } in lines {
        table += &format!("{key:key_width$}  {value:value_width$}  {origin}\n");
    }
    table
}

/// One key's value in such a table.
pub fn value<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix("  "))?;
    rest.trim_start().split("  ").next()
}
