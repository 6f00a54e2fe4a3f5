//! Which program a task runs, and why it could not.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use model::{Invocation, Text};
use rustix::fs::{Access, access};

use crate::error::Error;

pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Ends at a NUL, as it would for the system.
pub fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

/// One task's command line. Never empty.
pub fn argv(invocation: &Invocation, rank: u32) -> Result<Vec<Text>, Error> {
    let mut argv = Vec::new();
    if !invocation.programs.is_empty() {
        let program = invocation.programs.iter().find(|program| program.ranks.contains(rank));
        let program = program.ok_or(Error::Description("the --multi-prog file has no program for a task"))?;
        let offset = program.ranks.iter().take_while(|&other| other < rank).count();
        argv.extend(program.argv.iter().map(|word| substitute(word, rank, offset)));
    }
    argv.extend(invocation.argv.iter().cloned());
    if argv.is_empty() { Err(Error::Description("it names no program")) } else { Ok(argv) }
}

/// Fills in `%t` and `%o` of a `--multi-prog` line.
fn substitute(word: &Text, rank: u32, offset: usize) -> Text {
    let mut done = Vec::new();
    let mut rest = word.as_bytes();
    loop {
        let (bytes, after) = match rest {
            [] => return Text(done),
            [b'%', b't', after @ ..] => (rank.to_string().into_bytes(), after),
            [b'%', b'o', after @ ..] => (offset.to_string().into_bytes(), after),
            [b'%', byte @ b'%', after @ ..] | [byte, after @ ..] => (vec![*byte], after),
        };
        done.extend(bytes);
        rest = after;
    }
}

/// As Slurm looks: a name with no slash on PATH, and failing that in the working folder.
pub fn locate(name: &Text, search: Option<&Text>, work_dir: &Path) -> PathBuf {
    if name.0.contains(&b'/') {
        return work_dir.join(name.as_path());
    }
    let folders = search.map_or(DEFAULT_PATH.as_bytes(), Text::as_bytes).split(|&byte| byte == b':').chain([&b""[..]]);
    let candidates = folders.map(|folder| work_dir.join(OsStr::from_bytes(folder)).join(name.as_path()));
    let mut files = candidates.filter(|path| path.is_file());
    let first = files.clone().next();
    files.find(|path| is_executable(path)).or(first).unwrap_or_else(|| name.as_path().to_owned())
}

/// The kernel blames a script for what is wrong with its interpreter. `shown` is the user's name for the script.
pub fn explain(path: &Path, shown: Text, source: io::Error) -> Error {
    let may_be_interpreters_fault =
        matches!(source.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::NotADirectory);
    if may_be_interpreters_fault
        && is_executable(path)
        && let Some(interpreter) = interpreter(path)
        && (interpreter.as_path().is_dir() || !is_executable(interpreter.as_path()))
    {
        return Error::Interpreter { interpreter, script: shown, source };
    }
    Error::Exec { path: path.into(), source }
}

fn is_executable(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok()
}

fn interpreter(script: &Path) -> Option<Text> {
    if !script.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(Text::from)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use model::{IndexSet, Program};

    use super::*;

    #[test]
    fn a_plan_gives_each_task_its_rank_and_offset_and_the_common_arguments() {
        let argv_of_plan = ["run", "%t/%o", "%%t%"].map(Text::from).into();
        let programs = vec![Program { ranks: IndexSet::stepped(2, 8, 3), argv: argv_of_plan }];
        let invocation = Invocation { programs, argv: vec!["%t".into()], ..Invocation::default() };
        assert_eq!(argv(&invocation, 5).unwrap(), ["run", "5/1", "%t%", "%t"].map(Text::from));
        assert!(argv(&invocation, 3).is_err());
    }

    #[test]
    fn the_working_folder_is_searched_after_the_path() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["sh", "mine"] {
            std::fs::write(folder.path().join(name), "").unwrap();
            std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o700)).unwrap();
        }
        let found = |name: &str| locate(&name.into(), Some(&"/no/such:/bin".into()), folder.path());
        assert_eq!(
            [found("sh"), found("mine"), found("nope")],
            ["/bin/sh".into(), folder.path().join("mine"), "nope".into()]
        );
    }
}
