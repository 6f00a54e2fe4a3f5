//! A throw-away MariaDB, MySQL or PostgreSQL on a Unix socket, started in a few seconds by `tests/lab/database`.
//!
//! A test that uses one is `#[ignore = "needs a database server"]`. The server ends with the thread that started it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use model::database::Database;
pub use model::database::Server as Kind;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const KINDS: [Kind; 3] = [Kind::MariaDb, Kind::MySql, Kind::Postgres];
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/lab/database");

pub struct Server {
    kind: Kind,
    folder: TempDir,
    options: Vec<String>,
    process: Option<Child>,
}

impl Server {
    pub fn start(kind: Kind) -> Self {
        Self::start_with(kind, &[])
    }

    /// With options of `tests/lab/database`.
    pub fn start_with(kind: Kind, options: &[&str]) -> Self {
        let folder = TempDir::with_prefix("stokehold-sql.").expect("a folder for the server");
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).expect("its mode");
        let options = options.iter().map(|option| option.to_string()).collect();
        let mut server = Self { kind, folder, options, process: None };
        server.resume();
        server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `name` is `stokehold` or `spare`: two databases, empty at first.
    pub fn url(&self, name: &str) -> String {
        let url = std::fs::read_to_string(self.folder().join("url")).expect("the server's URL");
        url.trim().replace("/stokehold?", &format!("/{name}?"))
    }

    pub fn password_file(&self) -> PathBuf {
        self.folder().join("password")
    }

    /// As the settings would give it.
    pub fn database(&self, name: &str) -> Database {
        let url = self.url(name).parse().expect("a URL");
        Database { url: Some(url), password: None, password_file: Some(self.password_file()) }
    }

    /// As a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // PostgreSQL's first process must end the others.
            let signal = if self.kind == Kind::Postgres { Signal::QUIT } else { Signal::KILL };
            let _ = kill_process(Pid::from_child(&process), signal);
            let _ = process.wait();
        }
    }

    /// Starts it again with the data that it had, and waits until it answers.
    pub fn resume(&mut self) {
        self.kill();
        let script = |verb: &str| {
            let mut command = Command::new(SCRIPT);
            command.args([verb, self.kind.scheme()]).arg(self.folder.path()).stdin(Stdio::null());
            command
        };
        let process = self.process.insert(script("run").args(&self.options).spawn().expect("tests/lab/database"));
        let began = Instant::now();
        while !script("ready").status().is_ok_and(|status| status.success()) {
            let is_starting = matches!(process.try_wait(), Ok(None)) && began.elapsed() < Duration::from_secs(120);
            let log = || std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(is_starting, "{:?} did not start:\n{}", self.kind, log());
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs a database server"]
    fn a_server_has_two_databases_and_leaves_nothing_behind() {
        let server = Server::start(Kind::Postgres);
        let names = ["stokehold", "spare"].map(|name| server.database(name).url.unwrap().name);
        assert_eq!(names, ["stokehold", "spare"]);
        let folder = server.folder().to_owned();
        drop(server);
        assert!(!folder.exists());
    }
}
