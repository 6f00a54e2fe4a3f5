//! `--help`, from a command's table.

use std::fmt::Write;

use crate::command::{Command, Row, Support, Takes};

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
    for row in rows.iter().filter(|row| row.support == Support::Works) {
        let indent = if row.short.is_some() { "" } else { "    " };
        let _ = writeln!(text, "  {:<34} {}", format!("{indent}{}", synopsis(row)), row.help);
    }
    for (support, heading) in [(Support::Warns, "Accepted with a warning, to no effect"), (Support::Refused, "Refused")]
    {
        let names: Vec<String> = rows.iter().filter(|row| row.support == support).map(Row::name).collect();
        if !names.is_empty() {
            let _ = writeln!(text, "\n{heading}:");
            names.chunks(5).for_each(|line| _ = writeln!(text, "  {}", line.join(" ")));
        }
    }
    text
}
