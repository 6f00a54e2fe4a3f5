//! A host is a folder, a file of settings and the daemons that run from it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use model::{Daemon, Roles, Time};
use tempfile::TempDir;
use transport::enrol::Applicant;

use crate::cluster::{STOKEHOLD, open_folder, stdout, until};

pub struct Host {
    pub name: String,
    /// A loopback address of its own, so the usual ports are free.
    pub ip: String,
    folder: TempDir,
    /// The process whose network namespace it is in, if it has one.
    network: Option<u32>,
    running: BTreeMap<&'static str, Child>,
}

impl Host {
    pub fn new(name: &str, settings: &str) -> Self {
        let [x, y, z] = ipc::random::bytes().unwrap();
        let ip = format!("127.{}.{y}.{}", x % 254 + 1, z % 254 + 1);
        let host = Self { name: name.into(), ip, folder: open_folder(), network: None, running: BTreeMap::new() };
        fs::create_dir(host.path("run")).unwrap();
        host.configure(settings);
        host
    }

    /// The first host of a cluster.
    pub fn head(cluster: &str) -> Self {
        let mut head = Self::new("head", &format!("cluster-name: {cluster}"));
        head.start(&["controller", "gateway"]);
        head.awaits("stokehold host list | grep -c ^head", "1");
        head
    }

    pub fn node(name: &str, token: &str) -> Self {
        let mut node = Self::new(name, &format!("snap.mode: compute\njoin: {token}"));
        node.start(&["helper", "gateway", "compute"]);
        node
    }

    pub fn login(name: &str, token: &str) -> Self {
        let mut login = Self::new(name, &format!("snap.mode: login\njoin: {token}"));
        login.start(&["gateway"]);
        login
    }

    pub fn configure(&self, settings: &str) {
        let Self { name, ip, .. } = self;
        let me = nix::unistd::getuid();
        let usual = format!(
            "compute: {{name: {name}, listen: {ip}, bind-cpus: false, gres: none}}\n\
             controller: {{listen: {ip}, administrators: [{me}]}}\n"
        );
        fs::write(self.path("stokehold.yaml"), usual + settings).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Gives it a network of its own, and returns the pid that names it.
    pub fn isolate(&mut self) -> u32 {
        let holder = Command::new("unshare").args(["--net", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
        let pid = *self.network.insert(holder.id());
        self.running.insert("network", holder);
        let ours = fs::read_link("/proc/self/ns/net").unwrap();
        until("it has left our network", || fs::read_link(format!("/proc/{pid}/ns/net")).unwrap() != ours);
        pid
    }

    pub fn command(&self, program: &str) -> Command {
        let Some(pid) = self.network else { return Command::new(program) };
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{pid}/ns/net")).arg(program);
        command
    }

    pub fn daemon(&self, name: &str) -> Command {
        let is_helper = name == "helper";
        let program =
            if is_helper { env!("CARGO_BIN_EXE_stokehold-helper") } else { env!("CARGO_BIN_EXE_stokehold-daemon") };
        let mut command = self.command(program);
        command.current_dir(self.path("")).stdin(Stdio::null());
        if is_helper {
            command.arg("--run").arg(self.path("helper")).arg("--work").arg(self.path("work"));
        } else {
            command.args([name, "--config", "stokehold.yaml", "--state"]).arg(self.path("state").join(name));
        }
        match name {
            "gateway" => command.arg("--socket").arg(self.path("run/gateway.sock")),
            "compute" => command
                .args(["--helper", "helper.sock", "--socket"])
                .arg(self.path("run/compute.sock"))
                .arg("--gateway-socket")
                .arg(self.path("run/gateway.sock")),
            _ => &mut command,
        };
        command
    }

    pub fn start(&mut self, daemons: &[&'static str]) {
        self.stop(daemons);
        for name in daemons {
            let mut command = self.daemon(name);
            if *name == "helper" {
                command.args([
                    "--step",
                    env!("CARGO_BIN_EXE_stokehold-step"),
                    "--listen",
                    "helper.sock",
                    "--allow-system-users",
                ]);
            }
            let log = File::options().create(true).append(true).open(self.path(&format!("{name}.log"))).unwrap();
            self.running.insert(name, command.stderr(log).spawn().unwrap());
        }
        until("the gateway listens", || !daemons.contains(&"gateway") || self.path("run/gateway.sock").exists());
    }

    pub fn stop(&mut self, daemons: &[&'static str]) {
        for mut child in daemons.iter().filter_map(|name| self.running.remove(name)) {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        let prelude = format!("stokehold() {{ '{STOKEHOLD}' \"$@\"; }}\n");
        command.args(["-c", &(prelude + script)]).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("STOKEHOLD_SOCKET", self.path("run/gateway.sock")).current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        stdout(&mut self.shell(script))
    }

    /// What a script that must fail says on standard error.
    #[track_caller]
    pub fn fails(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        assert!(!output.status.success(), "`{script}` succeeded");
        String::from_utf8_lossy(&output.stderr).into()
    }

    /// Runs the script until it has `wanted` in what it prints.
    #[track_caller]
    pub fn awaits(&self, script: &str, wanted: &str) {
        until(&format!("`{script}` printed {wanted:?} on {}", self.name), || {
            String::from_utf8_lossy(&self.shell(script).output().unwrap().stdout).contains(wanted)
        });
    }

    #[track_caller]
    pub fn awaits_node(&self, name_and_state: &str) {
        self.awaits("stokehold sinfo -hN -o '%N %t.'", &format!("{name_and_state}."));
    }

    pub fn token(&self, options: &str) -> String {
        self.sh(&format!("stokehold token {options}"))
    }

    pub fn log(&self, daemon: &str) -> String {
        fs::read_to_string(self.path(&format!("{daemon}.log"))).unwrap_or_default()
    }

    /// A daemon that the test plays itself, with its files in `folder` here.
    pub fn applicant(&self, folder: &str, daemon: Daemon, token: &str) -> Applicant {
        let token = proto::invitation::from_word(token).unwrap();
        fs::create_dir_all(self.path(folder)).unwrap();
        Applicant {
            folder: self.path(folder),
            cluster_id: token.cluster_id().to_vec(),
            token: Some(token),
            addresses: String::new(),
            name: self.name.clone(),
            daemon,
            needs: Roles::default(),
            host_secret: self.ip.clone().into(),
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let all: Vec<_> = self.running.keys().copied().collect();
        self.stop(&all);
        self.network = None;
        if self.path("helper").exists() {
            let _ = self.daemon("helper").arg("--release-all").output();
        }
        for daemon in all.iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- {} {daemon}\n{}", self.name, self.log(daemon));
        }
    }
}

pub fn now() -> Time {
    std::time::SystemTime::now().into()
}
