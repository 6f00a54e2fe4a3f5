//! The settings as `stokehold config` shows them. Secrets are hidden, so every user may read it.

use model::Text;

use crate::Layers;

/// Values longer than this push their own origin aside, and not everybody's.
const WIDEST_VALUE: usize = 32;

pub fn render(layers: &Layers) -> String {
    let shown = |text: &str| Text::from(text).to_string();
    let rows = layers.effective().into_iter().map(|each| {
        // Two blanks end a column.
        let value = each.shown().split_whitespace().collect::<Vec<_>>().join(" ");
        [shown(&each.key), shown(if value.is_empty() { "none" } else { &value }), shown(&each.origin.to_string())]
    });
    let rows: Vec<_> = [["KEY", "VALUE", "FROM"].map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let (keys, values) = (width(0), width(1).min(WIDEST_VALUE));
    let line = |[key, value, origin]: &[String; 3]| format!("{key:keys$}  {value:values$}  {origin}\n");
    rows.iter().map(line).collect()
}

/// One key's value in such a table.
pub fn value<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix("  "))?;
    rest.trim_start().split("  ").next()
}
