//! Manual pages and completions. Slurm's commands are described to clap for these alone; it never parses them.

use std::io;

use clap::{Arg, ArgAction, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{OURS, meaning, ours, verbs};
use crate::command::{Command, List, Row, Support, Takes};
use crate::commands::COMMANDS;

/// Each page's file name and its roff.
pub fn manual_pages() -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut pages = Vec::new();
    for command in COMMANDS {
        let rows = (command.options)();
        let variables = rows.iter().flat_map(|row| row.env.iter().map(|&name| (name.into(), row.name())));
        let mut lists = (command.lists)();
        lists.push(("Environment", variables.collect()));
        pages.push(page(
            described(command, &rows).override_usage(format!("{} {}", command.name, command.usage)),
            &lists,
        )?);
    }
    let mut waiting = vec![ours()];
    while let Some(command) = waiting.pop() {
        waiting.extend(verbs(&command).cloned());
        pages.push(page(command, &[])?);
    }
    Ok(pages)
}

fn page(command: clap::Command, lists: &[List]) -> io::Result<(String, Vec<u8>)> {
    // No date, so that a build can be repeated; but an empty one would shift the title's other fields.
    let man = Man::new(command)
        .date(" ")
        .source(concat!("Stokehold ", env!("CARGO_PKG_VERSION")))
        .manual("Stokehold's commands");
    let mut bytes = Vec::new();
    let mut roff = Roff::new();
    man.render(&mut bytes)?;
    for (heading, entries) in lists.iter().filter(|(_, entries)| !entries.is_empty()) {
        roff.control("SH", [heading.to_uppercase().as_str()]);
        for (name, meaning) in entries {
            roff.control("TP", []).text([bold(name)]).text([roman(meaning)]);
        }
    }
    roff.to_writer(&mut bytes)?;
    Ok((man.get_filename(), bytes))
}

/// For one of Slurm's commands, or `stokehold`. Only options that work are offered.
pub fn completion(name: &str, shell: Shell) -> Option<Vec<u8>> {
    let completed = |command: &Command| {
        let mut rows = (command.options)();
        rows.retain(|row| row.support == Support::Works);
        described(command, &rows).arg(Arg::new("operands").num_args(0..).value_hint(ValueHint::AnyPath))
    };
    let mut command = match crate::commands::named(name.as_ref()) {
        Some(command) => completed(command),
        None if name == OURS => {
            let ours = <crate::commands::Stokehold as clap::CommandFactory>::command();
            ours.subcommands(COMMANDS.iter().copied().map(completed))
        }
        None => return None,
    };
    let mut bytes = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut bytes);
    Some(bytes)
}

fn described(command: &Command, rows: &[Row]) -> clap::Command {
    let argument = |(order, row): (usize, &Row)| {
        let argument = Arg::new(row.name()).long(row.long.first().copied()).short(row.short.map(char::from));
        let argument = argument.help(meaning(row)).display_order(order);
        match row.takes {
            Takes::Nothing => argument.action(ArgAction::SetTrue),
            Takes::Value(value) => argument.value_name(value),
            Takes::Optional(value) => argument.value_name(value).num_args(0..=1).require_equals(true),
        }
    };
    let bare = clap::Command::new(command.name).about(command.about).disable_help_flag(true);
    bare.args(rows.iter().enumerate().map(argument))
}
