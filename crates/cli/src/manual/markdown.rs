//! The tables that end each page of `docs/commands`.

use model::limits;

use super::{OURS, ours, verbs};
use crate::command::help::synopsis;
use crate::command::{Command, Row, Support};
use crate::commands::COMMANDS;

/// What is above this line in a page is written by hand.
pub const MARKER: &str =
    "<!-- Generated from here on. To renew it: STOKEHOLD_BLESS=1 cargo test -p stokehold-cli --test reference -->";

/// Each page's file name and its tables.
pub fn reference() -> Vec<(String, String)> {
    let slurms = COMMANDS.iter().map(|command| (format!("{}.md", command.name), tables(command)));
    slurms.chain([(format!("{OURS}.md"), verb_tables(&ours())), ("README.md".into(), index())]).collect()
}

/// `page` with `tables` in place of whatever follows its marker.
pub fn with_tables(page: &str, tables: &str) -> String {
    let written = page.split_once(MARKER).map_or(page, |(written, _)| written);
    format!("{}\n\n{MARKER}\n{tables}", written.trim_end())
}

fn tables(command: &Command) -> String {
    let options = (command.options)().into_iter().map(|row| {
        let aliases = row.long.iter().skip(1).map(|alias| format!("--{alias}"));
        let names: Vec<String> = [synopsis(&row)].into_iter().chain(aliases).map(|name| code(&name)).collect();
        let status = match row.support {
            Support::Works => "works",
            Support::Warns => "warns",
            Support::Refused => "refused",
        };
        let variables: Vec<String> = row.env.iter().map(|name| code(name)).collect();
        [names.join(", "), status.into(), prose(row.help), variables.join(", ")]
    });
    let mut text = format!("\n## Options\n\n```\n{} {}\n```\n", command.name, command.usage);
    text += &format!("\n{}\n", counts(&(command.options)()));
    text += &table(["Option", "Status", "Meaning", "Variables"], options);
    for (heading, entries) in (command.lists)() {
        text += &format!("\n## {heading}\n");
        text += &table(["Name", "Meaning"], entries.iter().map(|(name, meaning)| [code(name), prose(meaning)]));
    }
    text
}

fn counts(rows: &[Row]) -> String {
    let having = |support| rows.iter().filter(|row| row.support == support).count();
    let [work, warn, refused] = [Support::Works, Support::Warns, Support::Refused].map(having);
    format!("Options that work: {work}. That only warn: {warn}. That are refused: {refused}.")
}

fn verb_tables(command: &clap::Command) -> String {
    let mut text = String::new();
    for verb in verbs(command) {
        let shown = |help: Option<&clap::builder::StyledStr>| help.map(ToString::to_string).unwrap_or_default();
        let about = shown(verb.get_long_about().or(verb.get_about()));
        text += &format!("\n## {}\n\n{}.\n", code(verb.get_bin_name().unwrap_or(OURS)), about.trim_end_matches('.'));
        let arguments = verb.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help");
        let rows: Vec<_> = arguments.map(|it| [code(&it.to_string()), prose(&shown(it.get_help()))]).collect();
        if !rows.is_empty() {
            text += &table(["Argument", "Meaning"], rows);
        }
        text += &verb_tables(verb);
    }
    text
}

fn index() -> String {
    let own = (OURS, "Our own commands, which Slurm does not have");
    let commands = COMMANDS.iter().map(|command| (command.name, command.about)).chain([own]);
    let commands = commands.map(|(name, about)| [format!("[{name}]({name}.md)"), prose(about)]);
    let bounds = bounds().into_iter().map(|(what, limit)| [what.into(), limit]);
    let note = "A request that passes one is refused at once, and the message names the limit.";
    let commands = table(["Command", "What it does"], commands);
    let bounds = table(["What", "Limit"], bounds);
    format!("\n## The commands\n{commands}\n## Limits\n\n{note}\n{bounds}")
}

fn bounds() -> Vec<(&'static str, String)> {
    vec![
        ("A batch script", bytes(limits::SCRIPT_BYTES)),
        ("A job's or step's environment", bytes(limits::ENVIRONMENT_BYTES)),
        ("A step's command line and options, or a file of host names", bytes(limits::INVOCATION_BYTES)),
        ("The rest of a job's description: paths, arguments, comment and lists", bytes(limits::SPEC_BYTES)),
        ("A job's record with its running steps; further steps wait", bytes(limits::RECORD_BYTES)),
        ("One message on any socket", bytes(limits::FRAME_BYTES)),
        ("A job's or step's name, or a node's reason", bytes(limits::NAME_BYTES)),
        ("What is kept of a submitting command line; a longer one is cut", bytes(limits::SUBMIT_LINE_BYTES)),
        ("Tasks in an array", count(limits::ARRAY_TASKS)),
        ("Tasks in an array, if they differ in more than their numbers", count(limits::DESCRIBED_TASKS)),
        ("An array's highest index", count(limits::ARRAY_INDEX)),
        ("Names in a host list", count(limits::HOSTS)),
        ("A name in a host list", bytes(limits::HOST_NAME_BYTES)),
        ("Jobs in a dependency", count(limits::DEPENDENCY_TERMS)),
        ("Components of a heterogeneous job or step", count(limits::COMPONENTS)),
        ("Events or reservations in one listing of `sacctmgr`", count(limits::HISTORY_RECORDS)),
        ("Tasks in a job or step", count(limits::TASKS)),
        ("CPUs, or devices of one kind, on a node", count(limits::NODE_UNITS)),
        ("Devices of a node that have files, nearest cores or links", count(limits::DESCRIBED_DEVICES)),
        ("Parentheses inside one another in a constraint", count(limits::CONSTRAINT_DEPTH)),
        ("Choices in a constraint's brackets", count(limits::CONSTRAINT_CHOICES)),
        ("Counts in a constraint", count(limits::CONSTRAINT_COUNTS)),
        ("Jobs in a dependency that has `aftercorr`", count(limits::PAIRED_DEPENDENCY_TERMS)),
        ("X11 connections of one step on one node", count(limits::X11_CONNECTIONS)),
        ("A crontab", bytes(limits::CRONTAB_BYTES)),
        ("Entries in a crontab", count(limits::CRONTAB_ENTRIES)),
        ("All users' crontabs together", bytes(limits::ALL_CRONTABS_BYTES)),
        ("Signals of one job that its nodes have yet to take", count(limits::WAITING_SIGNALS)),
        ("A message from `scontrol notify`", bytes(limits::MESSAGE_BYTES)),
        ("One user's commands that write, or that read, files on a node at once", count(limits::NODE_FILE_CONNECTIONS)),
        ("Jobs that one command reports as changed or refused; it acts on all", count(limits::LISTED_JOBS)),
        ("One piece of a transferred file", bytes(limits::CHUNK_BYTES)),
        ("A time limit", format!("{} days", count(limits::TIME_LIMIT_SECONDS / 86_400))),
        ("A size", model::Megabytes(limits::MEGABYTES).to_string()),
        ("`--retry`", count(limits::RETRIES)),
        ("`--retry-mem` and `--retry-time`", count(limits::RETRY_FACTOR)),
        ("Nodes that `--auto-resume` replaces in one attempt", count(limits::REPLACED_NODES)),
        ("The wait for one of those", format!("{} minutes", count(limits::REPLACEMENT_WAIT_SECONDS / 60))),
        ("`--nice`, either way", count(limits::NICE)),
        ("The settings that the journal keeps", bytes(limits::SETTINGS_BYTES)),
        ("The memory of the site's rules, for one job", bytes(limits::RULE_MEMORY_BYTES)),
        ("The time that they may take for it", format!("{} s", limits::RULE_SECONDS)),
        ("Rotations of the CA that a host may miss", count(limits::MISSED_ROTATIONS)),
        (
            "The life of a certificate on a controller's host",
            format!("{} days", limits::OWN_CERTIFICATE_SECONDS / 86_400),
        ),
    ]
}

fn bytes(bytes: usize) -> String {
    let unit = [(1 << 20, "MiB"), (1 << 10, "KiB")].into_iter().find(|&(size, _)| bytes.is_multiple_of(size));
    unit.map_or_else(|| format!("{bytes} bytes"), |(size, unit)| format!("{} {unit}", bytes / size))
}

/// With commas between the thousands.
fn count(number: impl ToString) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let head = format!("\n{}|{}\n", line(headings.map(String::from)), "---|".repeat(N));
    rows.into_iter().map(line).fold(head, |table, line| table + &line)
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

/// Escapes what Markdown would take for emphasis or a tag, outside code spans.
fn prose(text: &str) -> String {
    let escape = |(at, part): (usize, &str)| match at % 2 {
        0 => part.replace('*', "\\*").replace('<', "\\<"),
        _ => part.to_owned(),
    };
    text.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewing_a_page_keeps_what_was_written_by_hand() {
        let page = with_tables("# Title\n", "old\n");
        assert_eq!(with_tables(&page, "new\n"), format!("# Title\n\n{MARKER}\nnew\n"));
        assert_eq!(with_tables(&page, "old\n"), page);
    }

    #[test]
    fn a_cell_cannot_end_early() {
        let expected = "\n| A |\n|---|\n| `a\\|b*` \\* |\n";
        assert_eq!(table(["A"], [[prose("`a|b*` *")]]), expected);
    }

    #[test]
    fn the_table_of_limits_has_every_limit() {
        let declared = include_str!("../../../model/src/limits.rs").matches("\npub const ").count();
        assert_eq!(bounds().len(), declared);
    }
}
