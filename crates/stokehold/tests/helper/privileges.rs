//! Who a step runs as, and what it may touch.

use std::os::unix::fs::MetadataExt;
use std::{fs, process::Command};

use zbus::fdo::Error;

use crate::rig::*;

const USERS: &[&str] = &["--min-uid", "1"];

#[tokio::test]
async fn a_uid_that_the_helper_does_not_serve_is_refused() {
    let mut rig = Rig::new();
    let helper = rig.serve(&[]).await;
    for uid in [0, USER, 999, 65534, 3_999_999_999, u32::MAX].into_iter().filter(|&uid| uid == 0 || uid != me()) {
        assert!(matches!(start_as(&helper, KEY, (uid, uid), "").await, Err(Error::AccessDenied(_))), "{uid}");
    }
    assert_eq!((rig.count("work"), rig.count("run/steps")), (0, 0));
    assert_eq!(fs::metadata(rig.path("socket")).unwrap().mode() & 0o777, 0o600);
}

#[tokio::test]
#[ignore = "needs root"]
async fn root_is_told_how_to_allow_its_jobs() {
    let mut rig = Rig::new();
    let Err(Error::AccessDenied(why)) = start_as(&rig.serve(&[]).await, KEY, (0, 0), "").await else { panic!() };
    assert!(why.starts_with("the helper refuses root") && why.contains("allow-system-users=true"), "{why}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_trial_runs_as_nobody_and_is_told_that_it_is_one() {
    let mut rig = Rig::new();
    let helper = rig.serve(&[]).await;
    let (waiting, _open) = std::io::pipe().unwrap();
    let pid = helper.start_trial(KEY, Default::default(), (&waiting).into()).await.unwrap();
    until(|| read(format!("/proc/{pid}/cmdline")).contains("/step\0--trial\0")).await;
    assert_eq!([status(pid, "Uid"), status(pid, "Gid")], ["65534 65534 65534 65534"; 2]);
    assert_eq!([status(pid, "Groups"), status(pid, "CapPrm")], ["", "0000000000000000"]);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_gid_that_is_not_the_users_and_a_second_user_in_one_job_are_refused() {
    let mut rig = Rig::new();
    let helper = rig.serve(&["--allow-system-users"]).await;
    for gid in [0, u32::MAX] {
        assert!(matches!(start_as(&helper, KEY, (USER, gid), "").await, Err(Error::AccessDenied(_))));
    }
    let _first = start_as(&helper, KEY, (USER, USER), "").await.unwrap();
    for key in [KEY, ("node1", 7, 0, 0)] {
        assert!(matches!(start_as(&helper, key, (0, 0), "").await, Err(Error::AccessDenied(_))));
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_step_has_its_users_ids_and_the_helper_only_eight_capabilities() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    let (pid, _lines) = start_as(&helper, KEY, (USER, USER), "echo $$ > $1/pid").await.unwrap();
    rig.pid_in("pid").await;
    assert_eq!([status(pid, "Uid"), status(pid, "Gid")], ["1 1 1 1", "1 1 1 1"]);
    let groups = Command::new("id").args(["-G", "1"]).output().unwrap().stdout;
    assert_eq!(status(pid, "Groups"), String::from_utf8(groups).unwrap().trim());
    assert_eq!(status(pid, "CapPrm"), "0000000000000000");
    for inherited in ["CapBnd", "NoNewPrivs"] {
        assert_eq!(status(pid, inherited), status(std::process::id(), inherited));
    }
    for thread in fs::read_dir(format!("/proc/{}/task", rig.process.as_ref().unwrap().id())).unwrap() {
        let thread = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        assert_eq!([status(thread, "CapPrm"), status(thread, "Uid")], ["00000080000011e3", "0 0 0 0"]);
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_folder_is_emptied_with_its_owners_rights_and_not_roots() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    for (step, left) in [(0, 0), (1, 1)] {
        let key = ("node1", 7, 0, step);
        let script = "cd $1; mkdir -p a/b; chmod 0 a/b a .; exec sleep 600";
        let (pid, _lines) = start_as(&helper, key, (USER, USER), script).await.unwrap();
        until(|| status(pid, "Name") == "sleep").await;
        if step == 1 {
            fs::create_dir_all(rig.path("work/node1.7.0.1/roots/own")).unwrap();
        }
        helper.release(key).await.unwrap();
        assert_eq!(rig.count("work"), left);
    }
    assert!(rig.path("work/node1.7.0.1/roots/own").exists());
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn a_helper_out_of_descriptors_says_so_and_calls_no_step_dead() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    let script = "setsid sleep 600 & echo $! > $2/cgroup.procs && echo $! > $1/task";
    let (step, _lines) = start_as(&helper, KEY, (USER, USER), script).await.unwrap();
    let task = rig.pid_in("task").await;
    let pid = rig.process.as_ref().unwrap().id().to_string();
    let limit = |soft| assert!(Command::new("prlimit").args(["--pid", &pid, soft]).status().unwrap().success());

    limit("--nofile=3:");
    let refusals = [
        helper.measure(KEY).await.err(),
        helper.kill(KEY, false).await.err(),
        helper.kill(KEY, true).await.err(),
        helper.release(KEY).await.err(),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap().to_string().contains("Too many open files"));
    }
    let (.., steps) = helper.list("node1").await.unwrap();
    assert!(matches!(steps[..], [(.., true)]) && runs(step) && runs(task));

    limit("--nofile=256:");
    let counters = helper.kill(KEY, true).await.unwrap();
    assert_eq!((counters["populated"], counters["alive"]), (0, 0));
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn tasks_are_measured_and_killed_through_a_cgroup_of_which_the_user_owns_two_files() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    let script = "setsid sleep 600 & echo $! > $2/cgroup.procs && echo $! > $1/task; sleep 600 & echo $! > $1/stray";
    let (step, _lines) = start_as(&helper, KEY, (USER, USER), script).await.unwrap();
    let task = rig.pid_in("task").await;
    let stray = rig.pid_in("stray").await;
    let job = rig.slots().remove(0);
    assert!(read(job.join("keeper/cgroup.procs")).lines().any(|pid| pid == step.to_string()));
    let owned = Command::new("find").current_dir(&job).args(["-uid", "1"]).output().unwrap().stdout;
    let mut owned: Vec<_> = str::from_utf8(&owned).unwrap().lines().collect();
    owned.sort_unstable();
    assert_eq!(owned, ["./cgroup.procs", "./tasks/node1.7.0.4294967291/cgroup.procs"]);

    let counters = helper.measure(KEY).await.unwrap();
    assert_eq!((counters["populated"], counters["first-pid"]), (1, task.into()));
    assert!(counters.contains_key("user-usec") && counters.contains_key("system-usec"));
    let counters = helper.kill(KEY, false).await.unwrap();
    assert_eq!((counters["populated"], counters["alive"]), (0, 1));

    let sibling = ("node1", 7, 0, 0);
    let (other, _lines) = start_as(&helper, sibling, (USER, USER), "").await.unwrap();
    helper.release(KEY).await.unwrap();
    assert!(!runs(task) && !runs(step) && runs(other));
    helper.release(sibling).await.unwrap();
    assert!(!job.exists());
    until(|| !runs(stray)).await;
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn a_step_is_passed_on_with_its_slot_and_a_new_cgroup_for_the_tasks() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    let script = "sh -c 'echo $$ > $0/cgroup.procs; seq 100000 > /dev/null' $2; echo $$ > $1/done";
    let (step, _lines) = start_as(&helper, KEY, (USER, USER), script).await.unwrap();
    rig.pid_in("done").await;
    let used = |counters: std::collections::HashMap<String, u64>| counters["user-usec"] + counters["system-usec"];
    assert!(used(helper.measure(KEY).await.unwrap()) > 0);
    let slots = rig.slots();

    let next = ("node1", 8, 0, KEY.3);
    helper.pass_on(KEY, next).await.unwrap();
    helper.pass_on(KEY, next).await.unwrap();
    assert_eq!(used(helper.measure(next).await.unwrap()), 0);
    assert!(rig.path("work/node1.8.0.4294967291").exists() && !rig.path(FOLDER).exists());
    helper.release(KEY).await.unwrap();
    assert!(runs(step) && rig.slots() == slots);

    let helper = rig.serve(USERS).await;
    assert_eq!(helper.list("node1").await.unwrap().2, [(("node1".into(), 8, 0, KEY.3), USER, step, true)]);
    assert!(helper.pass_on(next, KEY).await.unwrap_err().to_string().contains("an earlier helper"));
    helper.release(next).await.unwrap();
    assert!(!runs(step) && rig.slots().is_empty());
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn a_step_is_not_passed_on_while_its_job_has_a_task_or_another_step() {
    let mut rig = Rig::new();
    let helper = rig.serve(USERS).await;
    let script = "setsid sleep 600 & echo $! > $2/cgroup.procs && echo $! > $1/task";
    let _started = start_as(&helper, KEY, (USER, USER), script).await.unwrap();
    let task = rig.pid_in("task").await;
    let next = ("node1", 8, 0, KEY.3);
    assert!(helper.pass_on(KEY, next).await.unwrap_err().to_string().contains("busy"));
    assert!(runs(task));
    helper.kill(KEY, false).await.unwrap();

    for other in [("node1", 7, 0, 0), ("node1", 8, 0, 0)] {
        let _started = start_as(&helper, other, (USER, USER), "").await.unwrap();
        assert!(helper.pass_on(KEY, next).await.unwrap_err().to_string().contains("another step"));
        helper.release(other).await.unwrap();
    }
    helper.pass_on(KEY, next).await.unwrap();
}
