//! Restarts, and what is left at the end.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cluster::{Cluster, eventually, held, is_running, open_folder, until};
use crate::{complaint, dev};

const DAEMONS: [&str; 5] = ["controller", "dbd", "gateway", "helper", "node1"];

/// Everything that a cluster with one running job has on the host.
struct Traces {
    processes: Vec<Pid>,
    cgroup: Option<PathBuf>,
}

impl Traces {
    fn of(cluster: &Cluster) -> Self {
        cluster.sh("sbatch --no-requeue -o /dev/null --wrap 'setsid sleep 600 & echo $! $$ $PPID >pids; sleep 600'");
        let pids = eventually("the job runs", || Some(cluster.read("pids")).filter(|pids| pids.ends_with('\n')));
        let job = pids.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()));
        let processes =
            DAEMONS.iter().map(|daemon| cluster.pid(daemon)).chain(job).chain([supervisor(cluster)]).collect();
        Self { processes, cgroup: fs::read_to_string(cluster.path("state/helper/cgroup")).ok().map(PathBuf::from) }
    }

    fn are_gone(&self) -> bool {
        !self.processes.iter().copied().any(is_running) && !self.cgroup.as_deref().is_some_and(Path::exists)
    }
}

fn supervisor(cluster: &Cluster) -> Pid {
    nix::unistd::getsid(Some(cluster.pid("controller"))).unwrap()
}

#[test]
fn each_daemon_is_restarted_however_often_it_is_killed() {
    let cluster = Cluster::start(&[]);
    for daemon in DAEMONS {
        for _ in 0..5 {
            cluster.kill(daemon);
        }
        assert_eq!(cluster.sh("srun echo fine"), "fine", "after {daemon}");
    }
}

#[test]
fn a_daemon_that_cannot_start_fails_dev_with_its_own_message() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let setting = format!("controller.listen={}", taken.local_addr().unwrap());
    let said = complaint(&mut dev(&["--set", &setting, "--", "echo", "ran"]));
    assert!(said.contains("controller could not start") && said.contains("Address already in use"), "{said}");
}

#[test]
fn nothing_is_left_when_the_command_ends_even_of_a_stopped_daemon() {
    let mut cluster = Cluster::start(&[]);
    let traces = Traces::of(&cluster);
    cluster.signal("node1", Signal::SIGSTOP);
    assert!(cluster.stop().unwrap().success());
    assert!(traces.are_gone());
    assert_eq!(["run", "work"].map(|name| fs::read_dir(cluster.path(name)).unwrap().count()), [0, 0]);
}

#[test]
fn nothing_is_left_when_dev_is_killed_and_its_folder_can_be_used_at_once() {
    let mut cluster = Cluster::start(&[]);
    let traces = Traces::of(&cluster);
    cluster.dev.as_mut().unwrap().kill().unwrap();
    cluster.restart(&[]);
    until("nothing of the first start is left", || traces.are_gone());
}

#[test]
fn nothing_is_left_when_the_supervisor_is_killed() {
    let mut cluster = Cluster::start(&[]);
    let traces = Traces::of(&cluster);
    let _open = cluster.dev.as_mut().unwrap().stdin.take();
    kill(supervisor(&cluster), Signal::SIGKILL).unwrap();
    assert_eq!(cluster.stop().unwrap().code(), Some(1));
    until("nothing is left", || traces.are_gone());
}

#[test]
fn the_temporary_folder_goes_even_when_dev_is_killed() {
    let place = open_folder();
    let count = || fs::read_dir(&place).unwrap().count();
    let mut child = held(dev(&[]).env("TMPDIR", place.path()));
    assert_eq!(count(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    until("the folder is removed", || count() == 0);
}
