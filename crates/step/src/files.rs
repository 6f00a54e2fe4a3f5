//! The files that tasks read and write directly.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use launch::stream::OpenMode;
use model::Text;

use crate::error::{Doing, Error};

/// Scripts that want to know whether they run as a job look for this name in $0.
pub const SCRIPT: &str = "slurm_script";

/// Each output file is opened once, however many streams lead to it.
#[derive(Default)]
pub struct Files {
    outputs: BTreeMap<PathBuf, Rc<File>>,
    null: Option<Rc<File>>,
}

impl Files {
    pub fn null(&mut self) -> Result<Rc<File>, Error> {
        if let Some(null) = &self.null {
            return Ok(null.clone());
        }
        let null = File::options().read(true).write(true).open("/dev/null").doing("open /dev/null")?;
        Ok(self.null.insert(Rc::new(null)).clone())
    }

    pub fn output(&mut self, mode: OpenMode, path: PathBuf) -> Result<Rc<File>, Error> {
        if let Some(file) = self.outputs.get(&path) {
            return Ok(file.clone());
        }
        let opened = mode.open(&path);
        let file = Rc::new(opened.doing(format_args!("open the output file {}", Text::from(path.as_path())))?);
        self.outputs.insert(path, file.clone());
        Ok(file)
    }
}

pub fn input(path: &Path) -> Result<Rc<File>, Error> {
    let opened = File::options().read(true).custom_flags(libc::O_NOCTTY).open(path);
    opened.map(Rc::new).doing(format_args!("open the input file {}", Text::from(path)))
}

/// Closed before it returns, since a file that is open for writing cannot be run.
pub fn write_script(folder: &Path, script: &[u8]) -> Result<PathBuf, Error> {
    let path = folder.join(SCRIPT);
    let file = File::options().write(true).create(true).truncate(true).mode(0o700).open(&path);
    let written = file.and_then(|mut file| file.write_all(script));
    written.map_err(|source| Error::Script { path: path.as_path().into(), source })?;
    Ok(path)
}
