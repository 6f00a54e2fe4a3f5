//! The site's own programs, power saving, mail, suspension and hung storage, with real daemons.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cloud;
#[path = "../cluster/mod.rs"]
mod cluster;
mod job_programs;
mod mail;
mod power;
mod programs;
mod reboots;
mod rules;
mod silence;
mod storage;
mod suspension;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use cluster::Cluster;
use tempfile::TempDir;

/// Holds a test's programs, and the files that they read and write.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let folder = cluster::open_folder();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The assignment that makes `script` the program of the setting `key`. It runs in this folder.
    fn program(&self, key: &str, script: &str) -> String {
        let path = self.path(key);
        fs::write(&path, format!("#!/bin/bash\ncd {}\n{script}\n", self.0.path().display())).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        format!("{key}={}", path.display())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default().trim_end().to_owned()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    #[track_caller]
    fn await_file(&self, cluster: &Cluster, name: &str, wanted: &str) {
        cluster.await_output(&format!("cat {}", self.path(name).display()), wanted);
    }
}

fn start(nodes: u32, settings: &[&str]) -> Cluster {
    let nodes = nodes.to_string();
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    Cluster::start(
        &["--nodes", &nodes, "--cpus", "4", "--memory", "4000"].into_iter().chain(settings).collect::<Vec<_>>(),
    )
}

impl Cluster {
    fn node(&self, name: &str) -> model::Node {
        self.client().nodes().unwrap().into_iter().map(|view| view.node).find(|node| node.name == name).unwrap()
    }

    #[track_caller]
    fn await_node(&self, name: &str, state_and_reason: &str) {
        self.await_output(&format!("sinfo -h -n {name} -o '%T %E'"), state_and_reason);
    }

    #[track_caller]
    fn await_job(&self, job: &str, state: &str) {
        self.await_output(&format!("squeue -h -t all -j {job} -o %T"), state);
    }
}
