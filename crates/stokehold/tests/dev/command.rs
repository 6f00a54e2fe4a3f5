//! COMMAND: its surroundings, its streams, its signals and its status.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cluster::{STOKEHOLD, held, stdout};
use crate::{complaint, dev};

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

#[test]
fn a_job_runs_and_nothing_but_its_output_is_printed() {
    let output = dev(&["--", "srun", "printenv", "SLURMD_NODENAME"]).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..], &output.stderr[..]), (Some(0), &b"node1\n"[..], &b""[..]));
}

#[test]
fn the_command_can_start_a_second_cluster_of_its_own() {
    let inner = ["stokehold", "dev", "--nodes", "2", "--", "sinfo", "-ho", "%N"];
    assert_eq!(stdout(dev(&["--"]).args(inner)).trim_end(), "node[1-2]");
}

#[test]
fn the_status_is_the_commands_as_a_shell_would_give_it() {
    for (command, status) in [
        (&["sh", "-c", "exit 42"][..], 42),
        (&["sh", "-c", "kill -USR1 $$"], 138),
        (&["no-such-command"], 127),
        (&["/dev/null"], 126),
    ] {
        let output = dev(&["--"]).args(command).env("PATH", "/usr/bin:/bin").output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{command:?}");
    }
}

#[test]
fn the_command_gets_standard_input_the_clusters_commands_and_no_outer_job() {
    let script = r#"cat; echo "${SLURM_JOB_ID-none}"; command -v stokehold; echo "$STOKEHOLD_SOCKET""#;
    let mut command = dev(&["--", "sh", "-c", script]);
    let mut child = command.env("SLURM_JOB_ID", "5").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let ["typed", "none", program, socket] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
    let folder = program.strip_suffix("/bin/stokehold").unwrap();
    assert_eq!(socket, format!("{folder}/run/gateway.sock"));
    assert!(!Path::new(folder).exists(), "the temporary folder is left");
}

#[test]
fn a_signal_to_dev_reaches_the_command() {
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // The tests themselves may run under nohup.
        let mut child = held(Command::new("env").args(["--default-signal", STOKEHOLD, "dev"]));
        let _open = child.stdin.take();
        signal(&child, sent);
        assert_eq!(child.wait().unwrap().code(), Some(128 + sent as i32));
    }
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let script = "kill -HUP $PPID $$; srun echo alive";
    assert_eq!(stdout(Command::new("nohup").args([STOKEHOLD, "dev", "--", "sh", "-c", script])), "alive");
}

#[test]
fn ctrl_c_at_the_terminal_reaches_the_command_once_and_the_daemons_never() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let script = r#"
        pids() { cat "${STOKEHOLD_SOCKET%/*}"/*.pid; }
        before=$(pids); count=0; trap 'count=$((count + 1))' INT; echo ready
        until [ $count != 0 ]; do sleep 0.01; done
        srun true </dev/null && [ "$before" = "$(pids)" ] && [ -t 0 ] && echo "interrupted $count""#;
    let mut command = Command::new("setsid");
    command.args(["--ctty", STOKEHOLD, "dev", "--", "sh", "-c", script]);
    let mut child = command.stdin(terminal.slave).stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap());
    let mut text = String::new();
    said.read_line(&mut text).unwrap();
    nix::unistd::write(&terminal.master, b"\x03").unwrap();
    said.read_to_string(&mut text).unwrap();
    assert_eq!((text.as_str(), child.wait().unwrap().code()), ("ready\ninterrupted 1\n", Some(0)));
}

#[test]
fn without_a_command_it_says_how_to_connect_and_serves_until_interrupted() {
    let mut child = dev(&["--nodes", "2"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let connect = lines.find(|line| line.ends_with("/env")).unwrap();
    let shown = Command::new("sh").arg("-c").arg(format!("{connect}; sinfo -h -o '%P %l %N %t'")).output().unwrap();
    signal(&child, Signal::SIGINT);
    assert!(child.wait().unwrap().success());
    assert_eq!(String::from_utf8_lossy(&shown.stdout), "batch* infinite node[1-2] idle\n");
}

#[test]
fn settings_reach_the_nodes_and_the_controller() {
    let options = ["--cpus", "64", "--memory", "1T", "--set", "compute.features=fast", "--set", "compute.gres=gpu:2"];
    let mut command = dev(&options);
    command.args(["--set", "partitions.debug.max-time=30", "--", "sinfo", "-h", "-o", "%P %l %c %m %f %G"]);
    assert_eq!(stdout(&mut command), "batch* infinite 64 1048576 fast gpu:2\ndebug 30:00 64 1048576 fast gpu:2");
}

#[test]
fn config_shows_where_each_value_came_from_and_doctor_finds_no_fault() {
    let script =
        "stokehold config | grep -E '^(cluster-name|compute.cpus|log-level) ' | tr -s ' '; stokehold doctor >&2";
    let shown = stdout(&mut dev(&["--cpus", "3", "--set", "cluster-name=x", "--", "sh", "-c", script]));
    assert_eq!(shown, "cluster-name x --set\nlog-level info default\ncompute.cpus 3 --cpus");
}

#[test]
fn a_bad_setting_is_refused_before_anything_starts() {
    for (options, cause) in [
        (["--set", "cluster_name=x"], "the nearest is `cluster-name`"),
        (["--set", "compute.name=x"], "dev mode chooses compute.name itself"),
        (["--cpus", "many"], "--cpus: compute.cpus: `many` is not a whole number"),
    ] {
        let said = complaint(dev(&options).args(["--", "echo", "ran"]));
        assert!(said.contains(cause), "{said}");
    }
}
