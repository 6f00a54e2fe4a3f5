//! Starting, finding, killing and releasing steps, as whoever runs the tests.

use std::{fs, io::Write, os::unix::fs::MetadataExt, path::Path};

use nix::sys::signal::{Signal, kill};
use zbus::fdo::Error;

use crate::rig::*;

const ANYONE: &[&str] = &["--allow-system-users"];

#[tokio::test]
async fn a_step_inherits_nothing_but_its_description() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let (pid, mut lines) = start(&helper, KEY, "echo $$ > $1/pid").await.unwrap();
    assert_eq!(rig.pid_in("pid").await, pid);
    assert_eq!(fs::metadata(rig.path(FOLDER)).unwrap().mode() & 0o777, 0o700);
    assert_eq!(read(format!("/proc/{pid}/environ")), "");
    writeln!(lines, "exec sleep 600").unwrap();
    until(|| status(pid, "Name") == "sleep" && fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() == 4).await;
    for (link, target) in [("fd/0", "/dev/null"), ("fd/1", "/dev/null"), ("fd/2", "/dev/null"), ("cwd", "/")] {
        assert_eq!(fs::read_link(format!("/proc/{pid}/{link}")).unwrap(), Path::new(target));
    }
    assert_eq!(status(pid, "NSsid"), pid.to_string());
    for empty in ["SigBlk", "SigIgn", "CapInh", "CapPrm", "CapEff", "CapAmb"] {
        assert_eq!(status(pid, empty), "0000000000000000", "{empty}");
    }
}

#[tokio::test]
async fn steps_are_killed_once_the_daemons_are_removed_and_the_next_helper_has_a_new_incarnation() {
    let mut rig = Rig::new();
    let flags = ["--allow-system-users", "--daemons", "daemons"];
    fs::create_dir(rig.path("daemons")).unwrap();
    let helper = rig.serve(&flags).await;
    let (step, _lines) = start(&helper, KEY, "sleep 600 & echo $! > $1/task").await.unwrap();
    let task = rig.pid_in("task").await;
    let helper = rig.serve(&flags).await;
    let (incarnation, ..) = helper.list("node1").await.unwrap();
    assert!(runs(step) && runs(task));

    fs::remove_dir(rig.path("daemons")).unwrap();
    let status = eventually(|| rig.process.as_mut().unwrap().try_wait().unwrap()).await;
    assert!(!status.success(), "systemd restarts it only after a failure");
    until(|| !runs(step) && !runs(task)).await;
    let (next, _, steps) = rig.serve(&flags).await.list("node1").await.unwrap();
    assert_eq!((next == incarnation, steps.len(), rig.count("work")), (false, 0, 0));
}

#[tokio::test]
async fn a_start_repeated_at_once_or_after_a_restart_runs_one_step() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let (first, second) = tokio::join!(start(&helper, KEY, ""), start(&helper, KEY, ""));
    let first = first.unwrap();
    let second = second.unwrap();
    assert_eq!(first.0, second.0);
    let before = helper.list("node1").await.unwrap();
    assert_eq!(before.2, [(("node1".into(), 7, 0, KEY.3), me(), first.0, true)]);
    assert_eq!(helper.list("node2").await.unwrap().2, []);

    let helper = rig.serve(ANYONE).await;
    assert_eq!(start(&helper, KEY, "").await.unwrap().0, first.0);
    assert_eq!(helper.list("node1").await.unwrap(), before);
    assert_eq!(helper.kill(KEY, false).await.unwrap()["alive"], 1);
    helper.kill(KEY, true).await.unwrap();
    until(|| !runs(first.0)).await;
    assert_eq!(helper.measure(KEY).await.unwrap()["alive"], 0);
}

#[tokio::test]
async fn a_sigkill_of_the_helper_during_starts_neither_loses_nor_doubles_a_step() {
    let mut rig = Rig::new();
    let script = format!("echo $$ >> {}", rig.path("ran").display());
    for job in 0..40 {
        let helper = rig.serve(ANYONE).await;
        let key = ("node1", job, 0, 0);
        let pid = nix::unistd::Pid::from_raw(rig.process.as_ref().unwrap().id().cast_signed());
        // The delay only moves the kill through the stages of a start. Every stage must give the same result.
        let killer = std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_micros(job * 60));
            kill(pid, Signal::SIGKILL).unwrap();
        });
        let _interrupted = start(&helper, key, &script).await;
        killer.join().unwrap();
        let helper = rig.serve(ANYONE).await;
        let (step, _lines) = start(&helper, key, &script).await.unwrap();
        until(|| read(rig.path("ran")).ends_with(&format!("{step}\n"))).await;
        assert_eq!(read(rig.path("ran")).lines().count() as u64, job + 1);
        helper.release(key).await.unwrap();
    }
}

#[tokio::test]
async fn a_step_that_exits_is_reaped_and_stays_listed_until_released() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let (pid, _lines) = start(&helper, KEY, "exit").await.unwrap();
    until(|| status(pid, "State").is_empty()).await;
    assert!(!helper.list("node1").await.unwrap().2[0].3);
    helper.release(KEY).await.unwrap();
    helper.release(KEY).await.unwrap();
    assert!(matches!(helper.measure(KEY).await, Err(Error::UnknownObject(_))));
    assert_eq!((rig.count("work"), rig.count("run/steps")), (0, 0));
}

#[tokio::test]
async fn a_failed_exec_names_its_error_and_leaves_nothing() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    fs::remove_file(rig.path("step")).unwrap();
    let Err(Error::Failed(message)) = start(&helper, KEY, "").await else { panic!("it started") };
    assert!(message.contains("run the step program: No such file"), "{message}");
    assert_eq!((rig.count("work"), rig.count("run/steps")), (0, 0));
    assert!(rig.slots().is_empty());
}

#[tokio::test]
async fn a_node_name_that_is_not_plain_is_refused() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    for node in ["", "..", ".a", "a/b", "a\nb", "é", &"a".repeat(65)] {
        assert!(matches!(start(&helper, (node, 1, 0, 0), "").await, Err(Error::Failed(_))), "{node}");
    }
    assert_eq!(rig.count("work"), 0);
}

#[tokio::test]
async fn release_removes_locked_and_deep_folders_and_follows_no_link() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let script = format!(
        "cd $1; ln -s {} link; mkdir -p {}; touch a/file; chmod 0 a/a a; chmod 500 .; exec sleep 600",
        rig.path("").display(),
        "a/".repeat(1500)
    );
    let (pid, _lines) = start(&helper, KEY, &script).await.unwrap();
    until(|| status(pid, "Name") == "sleep").await;
    helper.release(KEY).await.unwrap();
    assert!(!runs(pid) && rig.path("step").exists());
    assert_eq!(rig.count("work"), 0);
}

#[tokio::test]
async fn without_a_cgroup_the_session_of_a_dead_step_is_killed() {
    let mut rig = Rig::new();
    rig.deny_cgroups();
    let helper = rig.serve(ANYONE).await;
    assert_eq!(helper.list("node1").await.unwrap().1, [""; 0]);
    let (step, lines) = start(&helper, KEY, "sleep 600 & echo $! > $1/pid").await.unwrap();
    let task = rig.pid_in("pid").await;
    helper.kill(KEY, false).await.unwrap();
    assert!(runs(task));
    drop(lines);
    until(|| !runs(step)).await;
    helper.kill(KEY, false).await.unwrap();
    until(|| !runs(task)).await;
}

#[tokio::test]
async fn a_record_whose_pid_now_belongs_to_another_process_kills_nothing() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let (bystander, _lines) = start(&helper, KEY, "").await.unwrap();
    let stale = format!("{}\n{bystander} (step) S 1 1 {bystander} {}1 0\n", me(), "0 ".repeat(15));
    fs::write(rig.path("run/steps/node1.8.0.0"), stale).unwrap();
    let helper = rig.serve(ANYONE).await;
    assert_eq!(helper.measure(("node1", 8, 0, 0)).await.unwrap()["alive"], 0);
    helper.release(("node1", 8, 0, 0)).await.unwrap();
    assert!(runs(bystander));
}

#[tokio::test]
async fn records_and_folders_of_another_boot_are_discarded() {
    let mut rig = Rig::new();
    rig.deny_cgroups();
    let helper = rig.serve(ANYONE).await;
    start(&helper, KEY, "echo $$ > $1/pid; exit").await.unwrap();
    rig.pid_in("pid").await;
    let before = helper.list("node1").await.unwrap().0;
    fs::write(rig.path("run/incarnation"), "another-boot:0").unwrap();
    let (after, _, steps) = rig.serve(ANYONE).await.list("node1").await.unwrap();
    assert!(after != before && steps.is_empty() && rig.count("work") == 0);
}

#[tokio::test]
async fn sigterm_leaves_steps_running_and_release_all_ends_them() {
    let mut rig = Rig::new();
    let helper = rig.serve(ANYONE).await;
    let (pid, _lines) = start(&helper, KEY, "").await.unwrap();
    let mut process = rig.process.take().unwrap();
    kill(nix::unistd::Pid::from_raw(process.id().cast_signed()), Signal::SIGTERM).unwrap();
    process.wait().unwrap();
    assert!(runs(pid));
    let cgroup = read(rig.path("run/cgroup"));
    assert!(rig.release_all() && !runs(pid) && !Path::new(&cgroup).exists());
    assert_eq!((rig.count("work"), rig.count("run")), (0, 0));
}
