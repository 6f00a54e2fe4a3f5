//! The reference, the manual pages and the shells' completions, all made from the commands' own tables.

mod markdown;
mod pages;

use std::io;
use std::path::Path;

use clap::CommandFactory;
pub use clap_complete::Shell;
pub use markdown::{MARKER, reference, with_tables};
use model::Text;
pub use pages::{completion, manual_pages};

use crate::command::{Row, Support};
use crate::commands::{COMMANDS, Stokehold};
use crate::{Error, Failure};

/// Why the manual was not written.
#[derive(Debug, thiserror::Error)]
pub enum ManualError {
    #[error("cannot write {path}: {cause}")]
    Unwritable { path: Text, cause: io::Error },
}

impl Failure for ManualError {}

/// Writes `man1/*.1` and `completions/{bash,zsh,fish}/*` beneath `folder`.
pub fn write_into(folder: &Path) -> Result<(), Error> {
    let write = |subfolder: &str, name: &str, bytes: &[u8]| {
        let path = folder.join(subfolder).join(name);
        let written = std::fs::create_dir_all(folder.join(subfolder)).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(|error| Error::from(ManualError::Unwritable { path: model::Text::from(path), cause: error }))
    };
    for (name, page) in manual_pages()?.iter() {
        write("man1", name, page)?;
    }
    for name in COMMANDS.iter().map(|command| command.name).chain([OURS]) {
        // Named as each shell looks for them.
        let files =
            [(Shell::Bash, name.into()), (Shell::Zsh, format!("_{name}")), (Shell::Fish, format!("{name}.fish"))];
        for (shell, file) in files {
            write(&format!("completions/{shell}"), &file, &completion(name, shell).unwrap_or_default())?;
        }
    }
    Ok(())
}

const OURS: &str = "stokehold";

/// `stokehold` as clap has it, with every verb knowing its full name.
fn ours() -> clap::Command {
    let mut command = Stokehold::command().disable_help_subcommand(true);
    command.build();
    command
}

fn verbs(command: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    command.get_subcommands().filter(|verb| !verb.is_hide_set())
}

/// What an option does, or why it does not.
fn meaning(row: &Row) -> String {
    match row.support {
        Support::Works => row.help.into(),
        Support::Warns => format!("Warns that it has no effect: {}", row.help),
        Support::Refused => format!("Refused: {}", row.help),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_gets_a_page_and_a_completion_for_each_shell() {
        let folder = tempfile::tempdir().unwrap();
        write_into(folder.path()).unwrap();
        let read = |path: String| std::fs::read_to_string(folder.path().join(path)).unwrap();
        for command in COMMANDS {
            let name = command.name;
            let page = read(format!("man1/{name}.1"));
            assert!(page.contains(&format!(".SH SYNOPSIS\n\\fB{name}")), "{name}");
            let shells = [format!("bash/{name}"), format!("zsh/_{name}"), format!("fish/{name}.fish")];
            let shells = shells.map(|path| read(format!("completions/{path}")));
            for row in (command.options)() {
                let Some(long) = row.long.first() else { continue };
                assert!(page.contains(&format!("--{long}").replace('-', "\\-")), "{name} --{long}");
                assert!(
                    row.support != Support::Works || shells.iter().all(|text| text.contains(long)),
                    "{name} {long}"
                );
            }
        }
        assert!(read("man1/stokehold-why.1".into()).contains("JOB"));
        assert!(read("completions/bash/stokehold".into()).contains("scancel"));
        assert!(!folder.path().join("man1/stokehold-manual.1").exists());
    }

    #[test]
    fn no_command_gives_one_name_or_letter_to_two_options() {
        for command in COMMANDS {
            let rows = (command.options)();
            let letters = rows.iter().filter_map(|row| row.short).map(|letter| format!("-{}", char::from(letter)));
            let mut names: Vec<String> = rows.iter().flat_map(|row| row.long).map(|&long| long.into()).collect();
            names.extend(letters);
            names.sort();
            assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None, "{}", command.name);
        }
    }
}
