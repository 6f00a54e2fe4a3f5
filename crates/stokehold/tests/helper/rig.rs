//! A helper in a folder of its own, and a client of it.

use std::collections::HashMap;
use std::io::{PipeWriter, Write};
use std::os::unix::{fs::PermissionsExt, net::UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use zbus::{Connection, Variant, connection::Builder, fdo};

pub type Key<'a> = (&'a str, u64, u32, u32);
pub type Listed = ((String, u64, u32, u32), u32, u32, bool);

pub const KEY: Key = ("node1", 7, 0, 4294967291);
pub const FOLDER: &str = "work/node1.7.0.4294967291";
/// A uid and gid that every Linux host knows.
pub const USER: u32 = 1;

#[zbus::proxy(
    interface = "org.stokehold.Helper",
    default_service = "org.stokehold.Helper",
    default_path = "/org/stokehold/Helper"
)]
pub trait Helper {
    fn start(
        &self,
        key: Key<'_>,
        uid: u32,
        gid: u32,
        limits: HashMap<&str, Variant<'_>>,
        description: zbus::Fd<'_>,
    ) -> fdo::Result<u32>;
    fn start_trial(&self, key: Key<'_>, limits: HashMap<&str, Variant<'_>>, verdict: zbus::Fd<'_>) -> fdo::Result<u32>;
    fn pass_on(&self, from: Key<'_>, to: Key<'_>) -> fdo::Result<()>;
    fn list(&self, node: &str) -> fdo::Result<(String, Vec<String>, Vec<Listed>)>;
    fn measure(&self, key: Key<'_>) -> fdo::Result<HashMap<String, u64>>;
    fn kill(&self, key: Key<'_>, with_step: bool) -> fdo::Result<HashMap<String, u64>>;
    fn release(&self, key: Key<'_>) -> fdo::Result<()>;
}

pub struct Rig {
    dir: tempfile::TempDir,
    pub process: Option<Child>,
}

impl Rig {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o755)).unwrap();
        // Another process writes the copy, since a file that this one had open could be "busy" at its exec.
        let step = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/helper/step.sh");
        assert!(Command::new("install").arg(step).arg(dir.path().join("step")).status().unwrap().success());
        Self { dir, process: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stokehold-helper"));
        command.current_dir(&self.dir).args(["--run", "run", "--work", "work"]).env("STOKEHOLD_LOG", "error");
        command
    }

    /// Starts the helper, after a SIGKILL of the last one.
    pub async fn serve(&mut self, flags: &[&str]) -> HelperProxy<'static> {
        self.stop();
        let _ = std::fs::remove_file(self.path("socket"));
        self.process = Some(self.command().args(["--step", "step", "--listen", "socket"]).args(flags).spawn().unwrap());
        let stream = eventually(|| UnixStream::connect(self.path("socket")).ok()).await;
        let connection: Connection = Builder::unix_stream(stream).p2p().build().await.unwrap();
        HelperProxy::new(&connection).await.unwrap()
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Leaves the next helper without a cgroup, by recording a folder that is not one.
    pub fn deny_cgroups(&mut self) {
        assert!(self.release_all());
        std::fs::create_dir(self.path("run/steps")).unwrap();
        std::fs::create_dir(self.path("plain")).unwrap();
        std::fs::write(self.path("plain/occupied"), "").unwrap();
        let boot = read("/proc/sys/kernel/random/boot_id");
        std::fs::write(self.path("run/incarnation"), format!("{}:0", boot.trim())).unwrap();
        std::fs::write(self.path("run/cgroup"), self.path("plain").to_str().unwrap()).unwrap();
    }

    pub fn release_all(&mut self) -> bool {
        self.stop();
        self.command().arg("--release-all").status().unwrap().success()
    }

    pub fn count(&self, folder: &str) -> usize {
        std::fs::read_dir(self.path(folder)).unwrap().count()
    }

    /// The cgroups that hold jobs.
    pub fn slots(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(read(self.path("run/cgroup"))).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
    }

    /// The pid that a step wrote to a file in its folder.
    pub async fn pid_in(&self, file: &str) -> u32 {
        eventually(|| read(self.path(FOLDER).join(file)).strip_suffix('\n')?.parse().ok()).await
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert!(self.release_all() || std::thread::panicking());
    }
}

/// The step lives until the returned pipe is closed.
pub async fn start_as(
    helper: &HelperProxy<'_>,
    key: Key<'_>,
    ids: (u32, u32),
    script: &str,
) -> fdo::Result<(u32, PipeWriter)> {
    let (description, mut lines) = std::io::pipe().unwrap();
    writeln!(lines, "{script}").unwrap();
    let limits = [("memory", Variant::from(1u64 << 30)), ("from-a-newer-daemon", "x".into())].into();
    Ok((helper.start(key, ids.0, ids.1, limits, (&description).into()).await?, lines))
}

pub async fn start(helper: &HelperProxy<'_>, key: Key<'_>, script: &str) -> fdo::Result<(u32, PipeWriter)> {
    start_as(helper, key, (me(), nix::unistd::getegid().as_raw()), script).await
}

pub fn me() -> u32 {
    nix::unistd::geteuid().as_raw()
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// A line of `/proc/PID/status`, with single spaces.
pub fn status(pid: u32, name: &str) -> String {
    let text = read(format!("/proc/{pid}/status"));
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn runs(pid: u32) -> bool {
    !matches!(status(pid, "State").chars().next(), None | Some('Z' | 'X'))
}

pub async fn eventually<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "the condition never held");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(())).await;
}
