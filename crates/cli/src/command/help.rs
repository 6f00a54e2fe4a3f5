//! `--help`, from a command's table.

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::command::{Command, Row, Support, Takes};
use crate::table::{Column, Style, Table};

/// `-t, --time=TIME`.
pub fn synopsis(row: &Row) -> String {
    let names = row.short.map(|letter| format!("-{}", char::from(letter))).into_iter();
    let names = names.chain(row.long.first().map(|long| format!("--{long}"))).collect::<Vec<_>>().join(", ");
    match row.takes {
        Takes::Nothing => names,
        Takes::Value(value) => format!("{names}{}{value}", if row.long.is_empty() { ' ' } else { '=' }),
        Takes::Optional(value) => format!("{names}[={value}]"),
    }
}

pub fn text(command: &Command) -> String {
    let mut text = format!("{}\n\nUsage: {} {}\n\nOptions:\n", command.about, command.name, command.usage);
    let rows = (command.options)();
    let mut options = Vec::new();
    let mut table = entries_table();
    for row in rows.iter().filter(|row| row.support == Support::Works) {
        let indent = if row.short.is_some() { "" } else { "    " };
        let _ = table.row(&mut options, &["", &format!("{indent}{}", synopsis(row)), row.help]);
    }
    text += &String::from_utf8_lossy(&options);
    for (support, heading) in [(Support::Warns, "Accepted with a warning, to no effect"), (Support::Refused, "Refused")]
    {
        let names: Vec<String> = rows.iter().filter(|row| row.support == support).map(Row::name).collect();
        if !names.is_empty() {
            let _ = writeln!(text, "\n{heading}:");
            for line in names.chunks(5) {
                let _ = writeln!(text, "  {}", line.join(" "));
            }
        }
    }
    text
}

/// A further section of the help, such as a command's verbs.
pub fn write_list(out: &mut impl Write, heading: &str, entries: &[(String, String)]) -> io::Result<()> {
    writeln!(out, "\n{heading}:")?;
    let mut table = entries_table();
    for (name, meaning) in entries {
        table.row(out, &["", name, meaning])?;
    }
    Ok(())
}

/// An indent, a name and its meaning.
fn entries_table() -> Table {
    Table::new([Column::left("", 1), Column::left("", 34), Column::last("")], Style::Padded)
}
