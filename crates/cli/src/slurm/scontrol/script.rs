//! `scontrol write batch_script`.

use std::io::{self, IsTerminal, Write};

use model::{Selector, Text};

use super::error::{Complaint, ScontrolError};
use super::session::Session;
use crate::Error;
use crate::getopt::utf8;
use crate::slurm::keywords::abbreviates;

pub fn main(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let (id, path) = match words {
        [what, ..] if abbreviates(what, "config", 3) => return Err(ScontrolError::WriteConfig.into()),
        [what, ..] if !abbreviates(what, "batch_script", 1) => {
            return session.fail(Complaint::UnknownWrite { word: what.clone() });
        }
        [_, id, path @ ..] => (id, path.first()),
        _ => return session.fail(Complaint::TooFewArguments { verb: "write".into() }),
    };
    let job: Selector = utf8(id)?.parse()?;
    let script = match session.client.script(job.clone()) {
        Ok(script) => script,
        Err(cause) => return session.fail(Complaint::NoScript { cause }),
    };
    let path = path.cloned().unwrap_or_else(|| format!("slurm-{}.sh", job.job).into());
    if path.as_bytes() == b"-" {
        let shown = if io::stdout().is_terminal() { for_a_terminal(&script) } else { script };
        return Ok(session.out.write_all(&shown)?);
    }
    match std::fs::write(path.as_path(), script) {
        Ok(()) => session.note(format_args!("batch script for job {} written to {path}", job.job)),
        Err(cause) => session.fail(Complaint::Unwritable { path, cause }),
    }
}

/// An administrator reads other users' scripts, which must not steer the terminal or hide a line.
fn for_a_terminal(script: &[u8]) -> Vec<u8> {
    let pieces = script.split_inclusive(|byte| b"\n\t".contains(byte)).map(|piece| match piece {
        [text @ .., end @ (b'\n' | b'\t')] => format!("{}{}", Text::from(text), char::from(*end)),
        text => Text::from(text).to_string(),
    });
    pieces.collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_the_lines_and_tabs_but_no_other_control() {
        assert_eq!(for_a_terminal(b"a\x1b[2J\n\tb\rc"), b"a\\x1b[2J\n\tb\\rc");
    }
}
