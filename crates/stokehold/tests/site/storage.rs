//! Shared storage that hangs: a FUSE server that has taken a request, and stops there.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

use crate::cluster::{Cluster, eventually, stdout, until};
use crate::start;

/// Closing the device aborts the mount and frees whoever waits, however the test ends.
struct Server {
    device: File,
    mount: PathBuf,
}

impl Server {
    fn mount(cluster: &Cluster, name: &str) -> Self {
        use std::os::unix::fs::OpenOptionsExt;
        let device = File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open("/dev/fuse");
        let mut server = Self { device: device.unwrap(), mount: cluster.work().join(name) };
        fs::create_dir(&server.mount).unwrap();
        let options = "fd=0,rootmode=40000,user_id=0,group_id=0,allow_other";
        let mut mount = Command::new("mount");
        mount.args(["-inc", "-t", "fuse", "-o", options, "hung"]).arg(&server.mount);
        stdout(mount.stdin(server.device.try_clone().unwrap()));
        // The answer to INIT: the length, no error, the request's number, and protocol 7.8 with no options.
        let init = server.take();
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
        let answer = [words(&[40, 0]), init[8..16].to_vec(), words(&[7, 8, 0, 0, 0, 4096])].concat();
        server.device.write_all(&answer).unwrap();
        server
    }

    /// From here on, not even SIGKILL frees the process that asked.
    fn take(&mut self) -> Vec<u8> {
        let mut request = vec![0; 1 << 17];
        eventually("the server has a request", || self.device.read(&mut request).ok());
        request
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-nlc").arg(&self.mount).status();
    }
}

/// In a mount namespace of this thread's own.
fn start_apart(nodes: u32) -> Cluster {
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    stdout(Command::new("mount").args(["--make-rprivate", "/"]));
    start(nodes, &["compute.unkillable-timeout=1", "controller.kill-grace=0"])
}

#[test]
#[ignore = "needs root"]
fn a_process_that_cannot_be_killed_drains_its_node_and_frees_the_others_until_it_goes() {
    let cluster = start_apart(2);
    let mut server = Server::mount(&cluster, "hung");
    cluster.sh("sbatch -Q -N2 --wrap 'cat hung/file & echo $! >pid; until [ -e stop ]; do sleep 0.05; done'");
    server.take();
    assert_eq!(cluster.sh("srun -w node1 echo well; touch stop"), "well");
    cluster.await_node("node2", "idle none");
    let reason = format!("Kill task failed: process {} (cat) of job 1 does not end", cluster.read("pid").trim());
    let is_drained = || cluster.node("node1").fault.is_some_and(|fault| fault.reason.to_string().starts_with(&reason));
    until("the node is drained", is_drained);
    let started = cluster.node("node1").spec.daemon_started;
    cluster.kill("node1");
    until("the node is back", || cluster.node("node1").spec.daemon_started != started);
    assert!(is_drained());
    assert_eq!(cluster.sh("srun printenv SLURMD_NODENAME; squeue -h -j 1 -o %T"), "node2\nCOMPLETING");
    drop(server);
    cluster.await_node("node1", "idle none");
    cluster.await_job("1", "COMPLETED");
}

#[test]
#[ignore = "needs root"]
fn a_step_that_hangs_on_its_own_output_file_holds_up_nothing_else_and_is_named() {
    let cluster = start_apart(1);
    let mut server = Server::mount(&cluster, "hung");
    cluster.sh("sbatch -Q -o hung/out --wrap true");
    server.take();
    assert_eq!(cluster.sh("srun echo well; scontrol show job 1 >/dev/null; scancel 1"), "well");
    let reason = eventually("the node is drained", || cluster.node("node1").fault).reason.to_string();
    assert!(reason.contains("(stokehold-step) of job 1 does not end"), "{reason}");
    assert_eq!(cluster.sh("squeue -h -o %T"), "COMPLETING");
    drop(server);
    cluster.await_node("node1", "idle none");
    cluster.await_job("1", "CANCELLED");
}
