//! Files that are replaced whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error};

/// Has `make` create the new file under another name, and then puts it in place.
pub fn replace_with(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Error> {
    let temporary = temporary_name(path);
    let _ = fs::remove_file(&temporary);
    let replaced = make(&temporary).and_then(|()| fs::rename(&temporary, path));
    // A rename between two links to one file leaves both.
    let _ = fs::remove_file(&temporary);
    replaced.doing("write", path)
}

pub fn replace(path: &Path, mode: u32, mut content: impl Read) -> Result<(), Error> {
    replace_with(path, |temporary| {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(temporary)?;
        io::copy(&mut content, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()
    })
}

/// Services that start together write the same file, so each has a name of its own for it.
fn temporary_name(path: &Path) -> PathBuf {
    path.with_file_name(format!(".stokehold-{}", std::process::id()))
}
