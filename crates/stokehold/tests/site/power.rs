//! Power saving. No program here does more than write a file, and no packet leaves loopback.

use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use model::PowerState;
use nix::sys::signal::Signal;
use transport::{Authority, Role};

use crate::cluster::{Cluster, STOKEHOLD, eventually, until};
use crate::{Site, start};

fn programs(site: &Site, suspend: &str) -> [String; 2] {
    [site.program("power.suspend-program", suspend), site.program("power.resume-program", "echo up $@ >>log")]
}

#[track_caller]
fn await_power(cluster: &Cluster, node: &str, state: PowerState) {
    until(&format!("{node} is {state}"), || cluster.node(node).power.state == state);
}

#[test]
fn a_node_that_ran_a_short_job_a_moment_ago_stays_awake_for_a_full_idle_time() {
    let site = Site::new();
    let [suspend, resume] = programs(&site, "date +%s%3N >>down");
    let cluster = start(1, &[&suspend, &resume, "power.idle-after=4"]);
    cluster.await_output("scontrol show node node1 | grep -c 'IdleSeconds=[2-9]'", "1");
    let ran: u64 = cluster.sh("srun date +%s%3N").parse().unwrap();
    let later = || site.read("down").lines().map(|time| time.parse::<u64>().unwrap()).find(|time| *time > ran);
    let slept = eventually("the node is powered down", later);
    assert!(slept - ran >= 4000, "after {} ms", slept - ran);
    cluster.await_output("sinfo -h -o %t", "idle~");
}

#[test]
fn a_job_submitted_during_power_down_runs_after_it_even_if_the_controller_restarts() {
    let site = Site::new();
    let [suspend, resume] = programs(&site, "echo down $@ >>log; until [ -e off ]; do sleep 0.05; done");
    let cluster = start(1, &[&suspend, &resume, "power.idle-after=2"]);
    site.await_file(&cluster, "log", "down node1");
    assert_eq!(cluster.sh("sbatch -Q --wrap true; sinfo -h -o %t; squeue -h -o %T"), "idle%\nPENDING");
    cluster.kill("controller");
    site.await_file(&cluster, "log", "down node1\ndown node1");
    assert_eq!(cluster.sh("squeue -h -o %T"), "PENDING");
    site.write("off", "");
    cluster.await_job("1", "COMPLETED");
    assert!(site.read("log").starts_with("down node1\ndown node1\nup node1"), "{}", site.read("log"));
}

#[test]
fn a_node_that_does_not_wake_leads_to_another_and_why_says_so() {
    let site = Site::new();
    let [suspend, resume] = programs(&site, "echo $1 >>down");
    let cluster = start(2, &[&suspend, &resume, "power.idle-after=1", "power.resume-timeout=5"]);
    for node in ["node1", "node2"] {
        await_power(&cluster, node, PowerState::Asleep);
        cluster.signal(node, Signal::SIGSTOP);
    }
    until("both links are lost", || ["node1", "node2"].iter().all(|node| cluster.node(node).lost.is_some()));
    cluster.sh("sbatch -Q --wrap 'echo $SLURMD_NODENAME >ran'");
    site.await_file(&cluster, "log", "up node1\nup node2");
    let why = cluster.sh("stokehold why 1");
    cluster.signal("node2", Signal::SIGCONT);
    assert!(why.contains("node1") && why.contains("did not wake"), "{why}");
    cluster.await_output("cat ran", "node2");
    cluster.await_output(&format!("grep -c node1 {}", site.path("down").display()), "2");
    cluster.signal("node1", Signal::SIGCONT);
}

/// A node that dev mode does not know of, and so does not keep from powering down.
struct Guest(Child);

impl Guest {
    fn start(cluster: &Cluster, name: &str, settings: &[&str]) -> Self {
        let state = cluster.path(&format!("state/{name}"));
        std::fs::create_dir(&state).unwrap();
        Authority::open(&cluster.path("state/controller")).unwrap().issue(&state, Role::Compute, name).unwrap();
        let free = std::net::TcpListener::bind("127.0.9.9:0").unwrap().local_addr().unwrap();
        let mut daemon = Command::new(format!("{STOKEHOLD}-daemon"));
        daemon.arg("compute").arg("--state").arg(state).arg("--config").arg(cluster.path("state/settings"));
        daemon.arg("--socket").arg(cluster.path(&format!("run/{name}.sock")));
        daemon.arg("--gateway-socket").arg(cluster.path("run/gateway.sock"));
        daemon.arg("--helper").arg(cluster.path("state/helper.sock"));
        daemon.args(["--set", "snap.mode=compute", "--set", &format!("compute.listen={free}")]);
        daemon.args(settings.iter().flat_map(|setting| ["--set", setting]));
        Self(daemon.stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_node_powers_itself_down_and_the_packet_that_wakes_it_has_the_right_bytes() {
    let site = Site::new();
    let network = UdpSocket::bind("127.0.0.1:0").unwrap();
    network.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let cluster = start(1, &["power.idle-after=1", &format!("power.wake-via={}", network.local_addr().unwrap())]);
    let program = site.program("power.node-program", "echo $SLURMD_NODENAME $@ >>log") + " deeply";
    let _guest = Guest::start(&cluster, "desk", &[&program, "power.wake-address=52:54:00:AB:cd:ef"]);
    site.await_file(&cluster, "log", "desk deeply");
    await_power(&cluster, "desk", PowerState::Asleep);
    cluster.sh("sbatch -Q -w desk --wrap true");
    let mut packet = [0; 200];
    let length = network.recv(&mut packet).unwrap();
    assert_eq!(packet[..length], [vec![0xff; 6], [0x52, 0x54, 0x00, 0xab, 0xcd, 0xef].repeat(16)].concat());
    cluster.await_job("1", "COMPLETED");
    assert_eq!(cluster.node("node1").power.state, PowerState::Awake);
}

#[test]
fn a_pool_grows_by_the_node_that_a_job_needs_and_shrinks_again() {
    let site = Site::new();
    let [suspend, resume] = programs(&site, "echo down $@ >>log");
    let pool = "power.pools=cloud[1-3] cpus=8 memory=4000";
    let cluster =
        start(1, &[&suspend, &resume, pool, "power.idle-after=2", "power.keep-awake=node1", "power.resume-timeout=90"]);
    cluster.sh("sbatch -Q -c8 --wrap 'echo $SLURMD_NODENAME >ran'");
    site.await_file(&cluster, "log", "up cloud1");
    let _guest = Guest::start(&cluster, "cloud1", &["compute.cpus=8"]);
    site.await_file(&cluster, "log", "up cloud1\ndown cloud1");
    assert_eq!(cluster.read("ran"), "cloud1\n");
}

#[test]
fn dev_mode_takes_no_program_that_would_power_its_host_down() {
    let dev =
        Command::new(STOKEHOLD).args(["dev", "--set", "power.node-program=/bin/true", "--", "true"]).output().unwrap();
    assert!(!dev.status.success());
    assert!(String::from_utf8_lossy(&dev.stderr).contains("dev mode never powers down its host"));
}

#[test]
fn the_shipped_program_asks_logind_and_says_why_it_may_not() {
    // The only `busctl` on its PATH is this one.
    let site = Site::new();
    site.program("busctl", r#"echo "$@" >>calls; [[ $6 != Can* ]] || echo "s \"$ANSWER\"""#);
    let run = |verb: &str, answer: &str| {
        let mut sleep = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../helper/power/stokehold-sleep"));
        let output = sleep.arg(verb).env_clear().env("PATH", site.0.path()).env("ANSWER", answer).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    assert!(matches!(run("node1", "yes"), (false, said) if said.starts_with("usage")));
    assert!(matches!(run("suspend", "challenge"), (false, said) if said.contains("polkit")));
    assert!(matches!(run("hibernate", "na"), (false, said) if said.contains("cannot hibernate")));
    assert!(["suspend", "hibernate", "poweroff"].iter().all(|verb| run(verb, "yes").0));
    let calls = site.read("calls");
    let manager = "--system call org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager ";
    let orders = calls.lines().map(|call| call.strip_prefix(manager).unwrap()).filter(|call| !call.starts_with("Can"));
    assert_eq!(orders.collect::<Vec<_>>(), ["Suspend b false", "Hibernate b false", "PowerOff b false"]);
}
