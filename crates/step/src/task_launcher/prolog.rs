//! `site.task-prolog` and `--task-prolog`: programs whose output sets the task's variables.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use model::Text;
use model::environment::Environment;
use model::limits::ENVIRONMENT_BYTES;

use crate::error::{Doing, Error};
use crate::program;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Export { name: String, value: Text },
    Unset { name: String },
}

impl Change {
    pub fn apply(self, environment: &mut Environment) {
        match self {
            Self::Export { name, value } => environment.set(&name, value),
            Self::Unset { name } => environment.remove(&name),
        }
    }
}

/// Its output goes to the file `scratch`, since a daemon that it starts would hold a pipe open.
pub fn run(name: &'static str, argv: &[Text], environment: &Environment, scratch: &Path) -> Result<Vec<Change>, Error> {
    let Some((prolog, arguments)) = argv.split_first() else { return Ok(Vec::new()) };
    let action = format!("run {name} {prolog}");
    let mut command = Command::new(program::locate(prolog, environment.get("PATH"), Path::new(".")));
    command.args(arguments.iter().map(Text::as_os_str));
    command.env_clear().envs(environment.iter()).env("SLURM_SCRIPT_CONTEXT", "prolog_task");
    command.stdin(Stdio::null()).stdout(File::create(scratch).doing(&action)?);
    let status = command.status().doing(&action)?;
    let mut output = Vec::new();
    let limit = ENVIRONMENT_BYTES as u64 + 1;
    File::open(scratch).and_then(|file| file.take(limit).read_to_end(&mut output)).doing(&action)?;
    if output.len() > ENVIRONMENT_BYTES {
        return Err(Error::TaskPrologOutput { name, program: prolog.clone(), mebibytes: ENVIRONMENT_BYTES >> 20 });
    }
    let (changes, printed) = parse(&output);
    // Whether anyone reads its output is for the task to find out.
    let _ = io::stdout().write_all(&printed);
    if status.success() { Ok(changes) } else { Err(Error::TaskProlog { name, program: prolog.clone(), status }) }
}

/// With what is to be printed. As in Slurm, other lines are passed over, and a value keeps its quotes and blanks.
fn parse(output: &[u8]) -> (Vec<Change>, Vec<u8>) {
    let name = |bytes: &[u8]| {
        let name = std::str::from_utf8(bytes).ok()?.trim();
        (!name.is_empty() && !name.contains('\0')).then(|| name.to_owned())
    };
    let mut changes = Vec::new();
    let mut printed = Vec::new();
    for line in output.strip_prefix("\u{feff}".as_bytes()).unwrap_or(output).split(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if let Some(text) = line.strip_prefix(b"print ") {
            printed.extend(text.trim_ascii_start());
            printed.push(b'\n');
        } else if let Some(rest) = line.strip_prefix(b"unset ") {
            changes.extend(name(rest).map(|name| Change::Unset { name }));
        } else if let Some(rest) = line.strip_prefix(b"export ")
            && let Some(at) = rest.iter().position(|&byte| byte == b'=')
        {
            let value = Text::from(program::c_string(&rest[at + 1..]).into_bytes());
            changes.extend(name(&rest[..at]).map(|name| Change::Export { name, value }));
        }
    }
    (changes, printed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_export_unset_and_print_lines_count() {
        let (changes, printed) = parse(b"junk\nexport A = \"b=c\"\r\nexport B\nexport =1\nprint   x\nunset  E ");
        let export = Change::Export { name: "A".into(), value: " \"b=c\"".into() };
        assert_eq!(changes, [export, Change::Unset { name: "E".into() }]);
        assert_eq!(printed, b"x\n");
    }
}
