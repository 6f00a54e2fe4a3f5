//! Unix sockets at paths of any length. The kernel takes only 107 bytes, which a deep folder soon passes.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

const LONGEST_PATH: usize = 107;

/// Calls `act` with a name for `path` that fits, by way of an open descriptor for its folder.
pub fn with_short_name<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > LONGEST_PATH => {
            let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            act(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => act(path),
    }
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    with_short_name(path, |path| UnixStream::connect(path))
}

/// Listens where every user may connect, in place of any socket left there. The path is never without a socket, so
/// a client can tell a daemon that is restarting from one that was never set up.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let draft = path.with_extension("new");
    if let Err(error) = std::fs::remove_file(&draft)
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error);
    }
    let listener = with_short_name(&draft, |path| UnixListener::bind(path))?;
    std::fs::set_permissions(&draft, std::fs::Permissions::from_mode(0o666))?;
    std::fs::rename(&draft, path)?;
    Ok(listener)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_deeper_than_the_kernel_allows_is_reached_and_replaced() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("deep".repeat(40));
        std::fs::create_dir(&folder).unwrap();
        let path = folder.join("compute.socket");
        drop(listen(&path).unwrap());
        assert_eq!(connect(&path).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
        let listener = listen(&path).unwrap();
        let _client = connect(&path).unwrap();
        assert!(listener.accept().is_ok());
    }
}
