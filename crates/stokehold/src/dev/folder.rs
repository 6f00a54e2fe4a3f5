//! A dev cluster's folder.
//!
//! ```text
//! bin/ libexec/ env   what users run, copied so that they need not reach the build
//! run/                sockets and pid files
//! work/               a folder for each step
//! state/ log/         closed to others
//! config.d/           settings, if the user makes it
//! ```

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use rustix::process::geteuid;

use crate::error::{Doing, Error, say};

pub const CONFIG: &str = "config.d";
const OURS: [&str; 7] = ["state", "log", "bin", "libexec", "run", "work", "env"];
/// Held by the front, and the sign that a folder is a dev cluster's.
const FRONT_LOCK: &str = "state/dev.lock";
/// Held by the supervisor too, which may still be clearing up after a front that was killed.
const SUPERVISOR_LOCK: &str = "state/supervisor.lock";

pub struct Folder {
    root: PathBuf,
    temporary: bool,
    claim: Option<File>,
    _busy: File,
}

impl Folder {
    pub fn claim(given: Option<&Path>) -> Result<Self, Error> {
        let root = given.map_or_else(make_temporary, make_given)?;
        let refuse = |cause| Err(Error::Folder { path: root.clone(), cause });
        if !root.join(FRONT_LOCK).exists() && OURS.iter().any(|name| root.join(name).symlink_metadata().is_ok()) {
            let closed =
                fs::read_dir(root.join("state")).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
            return refuse(if closed {
                ANOTHER_USERS
            } else {
                "it holds a bin, run, log or the like that dev mode did not make"
            });
        }
        make(&root.join("state"), 0o700)?;
        let lock = |name| File::create(root.join(name)).doing(format_args!("make {}", root.join(name).display()));
        let claim = lock(FRONT_LOCK)?;
        let busy = lock(SUPERVISOR_LOCK)?;
        match claim.try_lock() {
            Err(TryLockError::WouldBlock) => return refuse("it is in use by another `stokehold dev`"),
            locked => locked.map_err(io::Error::from).and_then(|()| busy.lock()).doing("lock the folder")?,
        }
        let folder = Self { root, temporary: given.is_none(), claim: Some(claim), _busy: busy };
        folder.lay_out().inspect_err(|_| folder.remove_if_temporary())?;
        Ok(folder)
    }

    fn lay_out(&self) -> Result<(), Error> {
        // Only root can run others' jobs, so anybody else's sockets are closed to them.
        let run = if geteuid().is_root() { 0o755 } else { 0o700 };
        let folders = [("log", 0o700), ("bin", 0o755), ("libexec", 0o755), ("run", run), ("work", 0o711)];
        for (name, mode) in folders {
            make(&self.path(name), mode)?;
        }
        // A folder from `mktemp -d` is closed. One with other things in it is not ours to open.
        let mut names = fs::read_dir(&self.root).into_iter().flatten().flatten().map(|entry| entry.file_name());
        if names.all(|name| name == CONFIG || OURS.iter().any(|ours| name == *ours)) {
            let opened = fs::metadata(&self.root).map(|found| Permissions::from_mode(found.mode() | 0o011));
            let _ = opened.and_then(|mode| fs::set_permissions(&self.root, mode));
        }
        if let Some(closed) = closed_to_users(&self.root) {
            say(
                "dev",
                format_args!("warning: other users cannot enter {}, so their jobs cannot run", closed.display()),
            );
        }
        Ok(())
    }

    pub fn leave_claim_to_front(&mut self) {
        self.claim = None;
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub fn gateway_socket(&self) -> PathBuf {
        self.path("run/gateway.sock")
    }

    /// All of it or nothing, so that no reader sees a part and no running program is written over.
    pub fn put(&self, name: &str, mode: u32, mut content: impl io::Read) -> Result<(), Error> {
        let path = self.path(name);
        let draft = self.path(format!("{name}.new"));
        let mut put = || {
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            io::copy(&mut content, &mut file)?;
            file.flush()?;
            file.set_permissions(Permissions::from_mode(mode))?;
            fs::rename(&draft, &path)
        };
        put().doing(format_args!("write {}", path.display()))
    }

    /// Leaves the folder `name` there, and empty of files.
    pub fn clear(&self, name: &str) {
        for entry in fs::read_dir(self.path(name)).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path());
        }
    }

    pub fn remove_if_temporary(&self) {
        if self.temporary
            && let Err(error) = fs::remove_dir_all(&self.root)
            && error.kind() != ErrorKind::NotFound
        {
            say("dev", format_args!("warning: cannot remove {}: {error}", self.root.display()));
        }
    }
}

const ANOTHER_USERS: &str = "it belongs to another user";

/// Makes a folder, or takes over one of our own, with exactly this mode whatever the umask.
pub fn make(path: &Path, mode: u32) -> Result<(), Error> {
    let action = format!("make the folder {}", path.display());
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        made => made.doing(&action)?,
    }
    if path.symlink_metadata().doing(&action)?.uid() != geteuid().as_raw() {
        return Err(Error::Folder { path: path.to_owned(), cause: ANOTHER_USERS });
    }
    fs::set_permissions(path, Permissions::from_mode(mode)).doing(&action)
}

fn make_given(given: &Path) -> Result<PathBuf, Error> {
    let action = format!("use the folder {}", given.display());
    let absolute = std::path::absolute(given).doing(&action)?;
    for path in absolute.ancestors().collect::<Vec<_>>().into_iter().rev() {
        if !path.exists() {
            make(path, 0o755)?;
        }
    }
    let root = absolute.canonicalize().doing(&action)?;
    match why_unusable(&root) {
        Some(cause) => Err(Error::Folder { path: absolute, cause }),
        None => Ok(root),
    }
}

fn make_temporary() -> Result<PathBuf, Error> {
    let name = format!("stokehold-{:012x}", ipc::random::token().doing("choose a name")?.0 >> 16);
    let parents = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    for parent in parents.iter().filter_map(|parent| parent.canonicalize().ok()) {
        let path = parent.join(&name);
        if why_unusable(&parent).is_none()
            && closed_to_users(&parent).is_none()
            && DirBuilder::new().mode(0o700).create(&path).is_ok()
        {
            return Ok(path);
        }
    }
    let cause = "neither it, /tmp, /var/tmp nor /dev/shm can hold programs; name a folder with --dir";
    Err(Error::Folder { path: std::env::temp_dir(), cause })
}

fn why_unusable(path: &Path) -> Option<&'static str> {
    if !path.is_dir() {
        Some("it is not a folder")
    } else if path.as_os_str().as_bytes().contains(&b':') {
        Some("its name has a colon, which PATH cannot hold")
    } else if rustix::fs::statvfs(path).is_ok_and(|found| found.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        Some("its file system is mounted noexec, and the commands and the jobs' scripts are run from there")
    } else {
        None
    }
}

/// The folder on the way to `path` that keeps out the users whom root's cluster serves.
fn closed_to_users(path: &Path) -> Option<&Path> {
    let closed = |path: &&Path| fs::metadata(path).is_ok_and(|found| found.mode() & 0o001 == 0);
    path.ancestors().find(closed).filter(|_| geteuid().is_root())
}
