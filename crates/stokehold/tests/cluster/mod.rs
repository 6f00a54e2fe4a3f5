//! A real dev cluster for one test: start it, run commands against it, and kill its daemons.
//!
//! A suite takes it in with `#[path = "../cluster/mod.rs"] mod cluster;`.
#![allow(dead_code, reason = "each suite uses its own part")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use api::Client;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub const STOKEHOLD: &str = env!("CARGO_BIN_EXE_stokehold");

pub struct Cluster {
    executable: PathBuf,
    home: TempDir,
    /// `stokehold dev`, while it runs.
    pub dev: Option<Child>,
}

impl Cluster {
    /// `options` are those of `stokehold dev`. Returns when every node is up.
    pub fn start(options: &[&str]) -> Self {
        Self::start_of(STOKEHOLD.as_ref(), options)
    }

    /// With another build's `stokehold`.
    pub fn start_of(executable: &Path, options: &[&str]) -> Self {
        let mut cluster = Self { executable: executable.into(), home: open_folder(), dev: None };
        fs::create_dir(cluster.work()).unwrap();
        fs::set_permissions(cluster.work(), fs::Permissions::from_mode(0o1777)).unwrap();
        cluster.restart(options);
        cluster
    }

    /// Stops it if it runs, and starts it on the same state.
    pub fn restart(&mut self, options: &[&str]) {
        self.stop();
        let mut dev = Command::new(&self.executable);
        dev.arg("dev").arg("--dir").arg(self.path("")).args(options);
        self.dev = Some(held(&mut dev));
    }

    pub fn stop(&mut self) -> Option<ExitStatus> {
        self.dev.take().map(|mut dev| dev.wait().unwrap())
    }

    /// Within the cluster's `--dir`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("cluster").join(name)
    }

    /// Where commands run, and so where jobs write.
    pub fn work(&self) -> PathBuf {
        self.home.path().join("work")
    }

    /// A file in that folder; empty if there is none yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.work().join(name)).unwrap_or_default()
    }

    /// Any program, with the cluster's commands first on its PATH.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", self.path("bin").display());
        command.env_clear().env("PATH", path).env("STOKEHOLD_SOCKET", self.path("run/gateway.sock"));
        command.current_dir(self.work()).stdin(Stdio::null());
        command
    }

    /// The output of a script that must succeed, without its last newline.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        stdout(self.command("bash").args(["-ec", script]))
    }

    /// Runs the script again and again until it prints `wanted`.
    #[track_caller]
    pub fn await_output(&self, script: &str, wanted: &str) {
        let mut last = String::new();
        let found = poll(|| {
            last = String::from_utf8_lossy(&self.command("bash").args(["-c", script]).output().unwrap().stdout).into();
            (last.trim_end() == wanted).then_some(())
        });
        assert!(found.is_some(), "`{script}` never printed {wanted:?}, but {last:?}");
    }

    pub fn client(&self) -> Client {
        Client::at(&self.path("run/gateway.sock"))
    }

    /// Of `controller`, `dbd`, `gateway`, `helper`, `node1`...
    pub fn pid(&self, daemon: &str) -> Pid {
        Pid::from_raw(fs::read_to_string(self.path(&format!("run/{daemon}.pid"))).unwrap().trim().parse().unwrap())
    }

    pub fn signal(&self, daemon: &str, signal: Signal) {
        kill(self.pid(daemon), signal).unwrap();
    }

    /// SIGKILL. Returns when its successor has been started.
    pub fn kill(&self, daemon: &str) {
        let old = self.pid(daemon);
        kill(old, Signal::SIGKILL).unwrap();
        until("the daemon is restarted", || self.pid(daemon) != old);
    }

    pub fn log(&self, daemon: &str) -> String {
        fs::read_to_string(self.path(&format!("log/{daemon}.log"))).unwrap_or_default()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            for log in fs::read_dir(self.path("log")).into_iter().flatten().flatten() {
                let text = fs::read_to_string(log.path()).unwrap_or_default();
                let tail: Vec<_> = text.lines().skip(text.lines().count().saturating_sub(20)).collect();
                eprintln!("--- {}\n{}", log.file_name().display(), tail.join("\n"));
            }
        }
    }
}

/// Starts a `stokehold dev` whose COMMAND lasts until its standard input closes, as it does in `Child::wait` and when
/// the test is killed. Returns when the cluster is up.
pub fn held(dev: &mut Command) -> Child {
    dev.args(["--", "sh", "-c", "echo up; exec cat"]);
    let mut child = dev.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "up\n", "the cluster did not start");
    child
}

/// A temporary folder that every user can enter.
pub fn open_folder() -> TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap().trim_end().to_owned()
}

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() > Duration::from_secs(90) {
            return found;
        }
        std::thread::sleep(Duration::from_millis(10) + start.elapsed() / 20);
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(look) else { panic!("it never came about that {what}") };
    found
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// A zombie does not count.
pub fn is_running(pid: Pid) -> bool {
    let stat = fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}
