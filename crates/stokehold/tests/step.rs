//! The real `stokehold-step`, with the test in the place of the helper and compute.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use launch::{FromStep, Launch, StepCredentials, StepHello, Stop, ToStep};
use model::{Exit, IndexSet, Invocation, JobId, JobState, Megabytes, NodeAllocation, StepId, StepResult, Time};
use proto::{Message, frame};

const PATIENCE: Duration = Duration::from_secs(120);

struct Node {
    folder: tempfile::TempDir,
    listener: UnixListener,
    control: UnixStream,
    step: Child,
}

fn accept(listener: &UnixListener) -> (UnixStream, StepHello) {
    let (stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let hello = frame::read(&stream).unwrap();
    (stream, hello)
}

impl Node {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("compute.sock");
        let listener = ipc::socket::listen(&socket).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' INT; exec "$0" "$1" 3<&0 </dev/null"#, env!("CARGO_BIN_EXE_stokehold-step")]);
        let mut step = command.arg(folder.path()).env_clear().stdin(Stdio::piped()).spawn().unwrap();
        let invitation =
            StepCredentials { socket: socket.into(), secret: b"secret".into(), ..StepCredentials::default() };
        frame::write(step.stdin.take().unwrap(), &invitation).unwrap();
        let (control, hello) = accept(&listener);
        assert_eq!((&hello.secret[..], hello.started), (&b"secret"[..], false));
        Self { folder, listener, control, step }
    }

    fn go(&self, script: &str) -> Launch {
        let cpus = IndexSet::single(0);
        let tasks = IndexSet::single(0);
        let shares = vec![NodeAllocation {
            node: "n1".into(),
            cpus,
            tasks,
            memory: Megabytes(50),
            gres: Vec::new(),
            ..NodeAllocation::default()
        }];
        let mut go = Launch { node: "n1".into(), ..Launch::default() };
        go.job.id = JobId(7);
        go.job.started = Some(model::Time(0));
        go.job.allocation = shares.clone().into();
        go.job.spec.options.work_dir = self.folder.path().into();
        go.job.spec.options.stdout = Some("out".into());
        go.step.id = StepId::BATCH;
        go.step.allocation.nodes = shares.into();
        go.payload.script = Some(script.into());
        go.payload.environment = b"PATH=/usr/bin:/bin\0".into();
        go.payload.invocation = Invocation { umask: 0o022, ..Invocation::default() }.encode_to_vec();
        go
    }

    fn send(&self, kind: ToStep) {
        frame::write(&self.control, &kind).unwrap();
    }

    fn run(&self, lines: &str) {
        self.send(ToStep::Launch(Box::new(self.go(&format!("#!/bin/bash\n{lines}\n")))));
    }

    fn stop(&self, state: JobState) {
        self.send(ToStep::Stop(Stop { state, at: Time(0), ..Stop::default() }));
    }

    fn result(&self) -> StepResult {
        match frame::read::<FromStep>(&self.control).unwrap() {
            FromStep::Finished(result) => result,
            other => panic!("{other:?}"),
        }
    }

    fn reconnect(&mut self) -> StepHello {
        self.control.shutdown(std::net::Shutdown::Both).unwrap();
        let (control, hello) = accept(&self.listener);
        self.control = control;
        hello
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn output(&self) -> String {
        fs::read_to_string(self.path("out")).unwrap_or_default()
    }

    fn await_output(&self, words: &str) {
        let start = Instant::now();
        while !self.output().contains(words) {
            assert!(start.elapsed() < PATIENCE, "no {words} in {}", self.output());
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if frame::write(&self.control, &ToStep::Dismiss).is_err() {
            let _ = self.step.kill();
        }
        let _ = self.step.wait();
    }
}

#[test]
fn a_script_runs_once_and_its_result_is_held_until_it_is_dismissed() {
    let mut node = Node::start();
    node.run("echo $SLURM_JOB_ID $((SLURM_TASK_PID == $$)); exit 3");
    node.run("echo twice");
    assert_eq!(node.result().exit, Exit::with_code(3));
    assert!(node.reconnect().started);
    let result = node.result();
    assert_eq!((result.exit, node.output().as_str()), (Exit::with_code(3), "7 1\n"));
    assert!(result.usage.peak_memory > 0);
}

#[test]
fn a_task_inherits_no_descriptor_and_no_blocked_or_ignored_signal() {
    let node = Node::start();
    node.send(ToStep::Launch(Box::new(node.go("#!/usr/bin/env -S grep -hE ^Sig(Blk|Ign) /proc/self/status\n"))));
    node.result();
    assert_eq!(node.output(), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    let node = Node::start();
    node.run("ls /proc/$$/fd; true");
    node.result();
    assert_eq!(node.output(), "0\n1\n2\n255\n");
}

#[test]
fn a_stop_before_go_runs_nothing() {
    let mut node = Node::start();
    node.stop(JobState::Cancelled);
    node.run("true");
    node.result();
    node.reconnect();
    node.result();
    assert!(!node.path("out").exists());
}

#[test]
fn a_stop_says_why_and_a_kill_ends_what_ignores_it() {
    let node = Node::start();
    node.run("trap 'echo term' TERM; echo ready; while :; do sleep 0.05; done");
    node.await_output("ready");
    node.stop(JobState::Timeout);
    node.await_output("term\n");
    node.send(ToStep::Kill);
    assert_eq!(node.result().exit, Exit::by_signal(9));
    assert!(node.output().contains("stokehold: error: *** JOB 7 ON n1 CANCELLED AT 19"));
    assert!(node.output().contains(" DUE TO TIME LIMIT ***\n"));
}

#[test]
fn step_outlives_its_tasks_signals_and_no_descendant_outlives_step() {
    let node = Node::start();
    node.run("setsid -f sh -c 'echo $$; exec sleep 300'; until [ -s out ]; do sleep 0.01; done; kill $PPID; kill -9 0");
    assert_eq!(node.result().exit, Exit::by_signal(9));
    assert!(!Path::new("/proc").join(node.output().trim()).exists());
}

#[test]
fn a_launch_that_fails_names_the_path_and_the_cause() {
    type Change = fn(&mut Launch);
    let cases: [(Change, &str); 4] = [
        (|go| go.payload.script = Some("#!/no/shell -x\n".into()), "/no/shell, the interpreter on the first line"),
        (|go| go.job.spec.options.work_dir.0.extend(b"/gone"), "/gone: No such file or directory"),
        (|go| go.job.spec.options.stdin = Some("/no/input".into()), "input file /no/input: No such file or directory"),
        (|go| go.job.spec.options.stderr = Some("/dev/null/x".into()), "output file /dev/null/x: Not a directory"),
    ];
    for (change, words) in cases {
        let node = Node::start();
        let mut go = node.go("#!/bin/sh\n");
        change(&mut go);
        node.send(ToStep::Launch(Box::new(go)));
        let result = node.result();
        let failure = result.launch_failure.unwrap().to_string();
        assert!(failure.contains(words), "{failure}");
        assert_eq!((result.exit, node.path("gone").exists()), (Exit::with_code(1), false));
    }
}

#[test]
fn a_script_past_its_memory_is_killed_and_told_so() {
    let node = Node::start();
    node.run("printf -v held %100000000s; sleep 300; true");
    let result = node.result();
    assert!(result.out_of_memory && result.usage.peak_memory > 50 << 20);
    assert!(node.output().contains("its limit is 50M"), "{}", node.output());
}

#[test]
fn pages_that_processes_share_count_once() {
    let node = Node::start();
    node.run("printf -v held %8000000s; for i in {1..12}; do (sleep 300; :) & done; echo ready; wait");
    node.await_output("ready");
    node.send(ToStep::Sample(1));
    let FromStep::Sampled(sample) = frame::read::<FromStep>(&node.control).unwrap() else { panic!() };
    assert!(sample.usage.peak_memory <= 50 << 20, "{sample:?}");
    node.stop(JobState::Cancelled);
    assert!(!node.result().out_of_memory);
}
