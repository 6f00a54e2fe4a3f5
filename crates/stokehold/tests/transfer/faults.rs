//! Outputs that are late, refused or lost, and a job's log.

use api::{Bundle, Submit};
use model::{JobOptions, JobRequest, Payload, Transfer};
use nix::sys::signal::Signal;
use transfer::content::{self, Sink};
use transfer::spool::Spool;
use transfer::{FilePlan, TaskFiles, Words};

use crate::cluster::{Cluster, STOKEHOLD};

#[track_caller]
fn await_why(cluster: &Cluster, job: u32, words: &str) {
    cluster.await_output(&format!("stokehold why {job} | grep -cF '{words}'"), "1");
}

#[test]
fn output_that_cannot_be_written_is_kept_past_the_jobs_time_in_the_queue_and_can_be_fetched() {
    let cluster = Cluster::start(&["--set", "controller.min-job-age=1"]);
    let said = cluster.sh("mkdir result; ! sbatch -W --transfer=yes --wrap 'seq 9999 >result; echo said' 2>&1");
    assert!(said.contains("result is in the way"), "{said}");
    assert_eq!(cluster.sh("cat slurm-1.out; sacct -nPX -o State,ExitCode"), "said\nFAILED|1:0");
    cluster.await_output("squeue -ht all", "");
    await_why(&cluster, 1, "It was kept for `stokehold output 1`");
    cluster.kill("controller");
    cluster.sh("sbatch -d afterok:1 --kill-on-invalid-dep=yes --wrap true");
    await_why(&cluster, 2, "can never be satisfied");
    assert_eq!(cluster.sh("stokehold output | awk 'NR > 1 { print $1 }'"), "1");
    assert!(cluster.sh("! stokehold output 1 2>&1").contains("is still kept"));
    assert_eq!(
        cluster.sh("stokehold output 1 --into saved >/dev/null; ls saved; wc -l <saved/result"),
        "result\nslurm-1.out\n9999"
    );
    crate::await_empty_spool(&cluster);
}

#[test]
fn a_job_frees_its_node_and_stays_completing_while_its_submit_host_is_away() {
    let cluster = Cluster::start(&["--cpus", "1"]);
    cluster.sh("sbatch -H -a 1-2 --transfer=yes --wrap 'echo $SLURM_ARRAY_TASK_ID'; sbatch -d afterok:1_1 -o next --wrap 'cat slurm-1_1.out'");
    cluster.signal("site", Signal::SIGSTOP);
    cluster.sh("scontrol release 1");
    cluster.await_output("stokehold why 1_2 | grep -c 'waiting to be written'", "1");
    assert_eq!(cluster.sh("echo $(squeue -ho %t -S i); sinfo -ho %t"), "CG CG PD\nidle");
    assert_eq!(cluster.sh("sacct -nPX -j 1 -o State"), "COMPLETING\nCOMPLETING");
    assert!(cluster.sh("scancel 1_2; stokehold why 1_2").contains("It was kept"));
    cluster.kill("controller");
    cluster.kill("site");
    cluster.await_output("cat next", "1");
    assert_eq!(cluster.sh("stokehold output 1_2 >/dev/null; cat slurm-1_2.out"), "2");
}

/// Job 1 is held. It will pass the quota with output that cannot be delivered.
fn with_a_small_spool(options: &[&str]) -> Cluster {
    let cluster = Cluster::start(&[&["--set", "transfer.quota=1M"], options].concat());
    cluster.sh("mkdir kept; sbatch -H --transfer=yes -o /dev/null --wrap 'head -c 2M /dev/urandom >kept'");
    cluster
}

/// The output of these held jobs then waits on their node, until that of job 1 is discarded.
fn fill_the_spool_and_release(cluster: &Cluster, jobs: &str) {
    cluster.sh("scontrol release 1");
    await_why(cluster, 1, "It was kept");
    cluster.sh(&format!("scontrol release {jobs}"));
}

#[test]
fn the_quota_refuses_inputs_and_costs_no_job_its_outputs() {
    let cluster = Cluster::start(&["--set", "transfer.quota=3M"]);
    let said = cluster.sh("head -c 4M /dev/urandom >large; ! sbatch --transfer-input=large --wrap true 2>&1");
    assert!(said.contains("transfer.quota, which is 3M"), "{said}");
    cluster.sh("sbatch -W -a 1-3 --transfer=yes --wrap 'head -c 4M /dev/urandom >huge$SLURM_ARRAY_TASK_ID'");
    assert_eq!(cluster.sh("cat huge? | wc -c; sacct -nPX -o State | uniq"), "12582912\nCOMPLETED");
}

#[test]
fn output_waits_on_its_node_past_the_time_limit_and_through_restarts_until_there_is_room() {
    let cluster = with_a_small_spool(&["--set", "transfer.time-limit=6"]);
    cluster.sh("sbatch -H --transfer=yes --wrap 'head -c 2M /dev/urandom >huge'");
    fill_the_spool_and_release(&cluster, "2");
    await_why(&cluster, 2, "Its output waits on node1");
    for daemon in ["node1", "gateway"].iter() {
        cluster.kill(daemon);
    }
    cluster.await_output("echo $(( $(date +%s) - $(date -d $(sacct -nPX -j 2 -o End) +%s) > 8 ))", "1");
    cluster.sh("stokehold output 1 --discard");
    cluster.await_output("squeue -h; wc -c <huge; sacct -nPX -j 2 -o State,ExitCode", "2097152\nCOMPLETED|0:0");
}

#[test]
fn output_that_waits_for_room_keeps_no_cpu_and_holds_back_only_its_owners_jobs_with_files() {
    let cluster = with_a_small_spool(&["--cpus", "1"]);
    cluster
        .sh("sbatch -H -a 1-2 --transfer=yes -o /dev/null --wrap 'head -c 2M /dev/urandom >huge$SLURM_ARRAY_TASK_ID'");
    fill_the_spool_and_release(&cluster, "2");
    cluster.await_output("squeue -h -t PD -o %r", "StageOut");
    assert_eq!(cluster.sh("srun echo ran"), "ran");
    assert!(cluster.sh("! stokehold status").contains("waits for room in the spool: 1"));
    cluster.sh("stokehold output 1 --discard");
    cluster.await_output("squeue -h; cat huge? | wc -c", "4194304");
}

#[test]
fn delivered_output_replaces_an_earlier_jobs_and_keeps_that_of_other_tasks_and_attempts() {
    let cluster = Cluster::start(&[]);
    cluster.sh("echo earlier | tee shared >own; touch -d '1 hour ago' shared");
    cluster.sh("sbatch -W --requeue --transfer=yes -o own --wrap 'echo run$SLURM_RESTART_COUNT'; scontrol requeue 1");
    cluster.await_output("squeue -h; cat own", "run\nrun1");
    cluster.sh("sbatch -W -a 1-3 --transfer=yes -o shared --wrap 'echo $SLURM_ARRAY_TASK_ID'");
    assert_eq!(cluster.sh("sort shared"), "1\n2\n3");
    cluster.sh("sbatch -W -a 1-2%1 --open-mode=truncate --transfer=yes -o shared --wrap 'echo $SLURM_ARRAY_TASK_ID'");
    assert_eq!(cluster.sh("wc -l <shared"), "1");
}

#[test]
fn a_job_is_counted_and_mailed_about_once_its_output_is_settled() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("send-mail");
    let mail = folder.path().join("mail");
    std::fs::write(&program, format!("#!/bin/sh\necho \"$SLURM_JOB_STATE\" >>{}\n", mail.display())).unwrap();
    for path in [&program, folder.path()] {
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    }
    let cluster = Cluster::start(&["--set", &format!("mail.program={}", program.display())]);
    cluster.sh("! sbatch -W --mail-type=END,FAIL --transfer-output=absent --wrap true");
    cluster.sh("sbatch -W --mail-type=END,FAIL --transfer=yes --wrap true");
    cluster.sh("sbatch -W -a 1-2 --mail-type=END,FAIL --transfer=yes --wrap true");
    cluster.await_output(&format!("sort {}", mail.display()), "COMPLETED\nCOMPLETED\nFAILED");
    assert_eq!(cluster.sh("sdiag | awk '/Jobs (completed|failed)/ { print $3 }'"), "3\n1");
}

#[test]
fn a_job_that_lacks_a_listed_output_has_failed_and_its_script_has_not() {
    let cluster = Cluster::start(&[]);
    cluster.sh("! sbatch -W --transfer-output=small,absent --wrap 'echo a >small'");
    await_why(&cluster, 1, "absent: No such file or directory");
    assert!(!cluster.sh("stokehold why 1").contains("exited with"));
    assert_eq!(cluster.sh("cat small; sacct -nP -o State,ExitCode"), "a\nFAILED|1:0\nCOMPLETED|0:0");
}

#[test]
fn a_job_whose_node_is_lost_while_it_sends_is_run_again_or_else_has_failed() {
    let cluster = with_a_small_spool(&["--nodes", "2", "--cpus", "2"]);
    for option in ["--requeue", "--no-requeue"] {
        cluster.sh(&format!(
            "sbatch -H {option} --transfer=yes --wrap 'echo $SLURMD_NODENAME; head -c 2M /dev/urandom >large'"
        ));
    }
    fill_the_spool_and_release(&cluster, "2,3");
    for job in [2, 3] {
        await_why(&cluster, job, "Its output waits on node1");
    }
    cluster.sh("scontrol update node=node1 state=down reason=test; stokehold output 1 --discard");
    let history = "cat slurm-2.out; for job in 2 3; do sacct -nPXD -j $job -o State,NodeList; done";
    cluster.await_output(history, "node2\nNODE_FAIL|node1\nCOMPLETED|node2\nFAILED|node1");
}

#[test]
fn a_job_that_is_cancelled_returns_what_it_has_and_one_that_is_requeued_returns_its_last_attempt() {
    let cluster = Cluster::start(&[]);
    let started = cluster.work().join("started");
    let script = format!("echo try $SLURM_RESTART_COUNT | tee part >{}; sleep 600", started.display());
    cluster.sh(&format!("sbatch --requeue --transfer=yes --wrap '{script}'"));
    cluster.await_output("cat started", "try");
    cluster.sh("scontrol requeue 1");
    cluster.await_output("scontrol update job=1 starttime=now; cat started", "try 1");
    assert_eq!(cluster.read("part"), "");
    cluster.sh("scancel 1");
    cluster.await_output("squeue -h; cat part; grep -c CANCELLED slurm-1.out", "try 1\n1");
}

#[test]
fn a_plan_gives_a_task_its_own_program_and_its_log_hears_of_the_start_and_the_end() {
    let cluster = Cluster::start(&[]);
    let token = ipc::random::token().unwrap();
    let words = vec!["-c".into(), "echo $GREETING".into()];
    let common = TaskFiles {
        executable: Some("/bin/sh".into()),
        arguments: Some(Words { words }),
        environment: b"GREETING=hello\0".into(),
        stdout: Some("out".into()),
        log: Some("log".into()),
        ..TaskFiles::default()
    };
    let mut spool = Spool::new(cluster.client(), Bundle::Draft(token));
    let root = content::root(&mut spool, &FilePlan { common, umask: 0o027, ..FilePlan::default() }).unwrap();
    let plan = spool.put(&root).unwrap();
    let transfer = Transfer { bundle: token, plan, logged: true, origin: "elsewhere".into(), ..Transfer::default() };
    let options =
        JobOptions { work_dir: cluster.work().into(), transfer: Some(transfer.into()), ..JobOptions::default() };
    let payload = Some(Payload { script: Some(Vec::new()), ..Payload::default() });
    cluster.client().submit(Submit::new(JobRequest { options, ..JobRequest::default() }, payload).unwrap()).unwrap();
    cluster.await_output(
        "cut -d' ' -f2- log; cat out; stat -c %a out",
        "1 started on node1\n1 ended COMPLETED 0:0\nhello\n640",
    );
}

#[test]
fn the_outputs_of_a_step_that_dies_while_it_sends_arrive_without_a_second_run() {
    let cluster = with_a_small_spool(&[]);
    let script = "echo $PPID >>$SLURM_SUBMIT_DIR/pids; head -c 2M /dev/urandom >huge; echo said";
    cluster
        .sh(&format!("echo before >input; sbatch -H --no-requeue --transfer-input=input --wrap '{script}'; rm input"));
    fill_the_spool_and_release(&cluster, "2");
    await_why(&cluster, 2, "Its output waits on node1");
    cluster.sh("kill -KILL $(cat pids)");
    cluster.kill("node1");
    cluster.sh("stokehold output 1 --discard");
    cluster.await_output("squeue -h; sinfo -ho %t; sacct -nPX -j 2 -o State,ExitCode", "idle\nCOMPLETED|0:0");
    assert_eq!(cluster.sh("wc -c <huge; wc -l <pids; cat slurm-2.out; test ! -e input"), "2097152\n1\nsaid");
}

#[test]
fn a_job_whose_step_dies_under_its_script_fails_and_returns_what_it_has() {
    let cluster = Cluster::start(&[]);
    cluster.sh("! sbatch -W --transfer=yes --wrap 'echo said; echo half >part; kill -KILL $PPID; sleep 600'");
    assert_eq!(cluster.sh("cat slurm-1.out part; sacct -nPX -o State"), "said\nhalf\nFAILED");
}

#[test]
fn a_job_that_did_not_travel_is_not_told_of_missing_output_when_its_step_dies() {
    let cluster = Cluster::start(&[]);
    cluster.sh("! sbatch -W --transfer=if-needed --wrap 'pwd; kill -KILL $PPID; sleep 600'");
    assert_eq!(cluster.sh("cat slurm-1.out"), cluster.work().display().to_string());
    let why = cluster.sh("stokehold why 1");
    assert!(why.contains("died before it had reported") && !why.contains("output"), "{why}");
}

#[test]
fn a_restore_does_not_write_old_output_over_newer_files() {
    let mut cluster = Cluster::start(&[]);
    cluster.sh("sbatch -H --transfer=yes --wrap 'echo old >result'");
    cluster.signal("site", Signal::SIGSTOP);
    cluster.sh("scontrol release 1");
    await_why(&cluster, 1, "waiting to be written");
    cluster.sh("stokehold backup copy");
    cluster.signal("site", Signal::SIGCONT);
    cluster.await_output("squeue -h; cat result", "old");
    cluster.stop();
    cluster.sh(&format!("echo new >result; {STOKEHOLD} restore copy --replace --state ../cluster/state"));
    cluster.restart(&[]);
    await_why(&cluster, 1, "It was kept");
    assert_eq!(cluster.sh("stokehold output 1 --into saved >/dev/null; cat result saved/result"), "new\nold");
}
