//! Outputs that are late, refused or lost, and a job's log.

use model::{JobSpec, Transfer};
use nix::sys::signal::Signal;
use transfer::content::{self, Sink};
use transfer::spool::Spool;
use wire::{FilePlan, Parcel, Submit, TaskFiles, Words, bundle, request};

use crate::cluster::Cluster;

#[track_caller]
fn await_why(cluster: &Cluster, job: u32, words: &str) {
    cluster.await_output(&format!("stokehold why {job} | grep -cF '{words}'"), "1");
}

#[test]
fn output_that_cannot_be_written_is_kept_past_the_jobs_time_in_the_queue_and_can_be_fetched() {
    let cluster = Cluster::start(&["--set", "controller.min-job-age=1"]);
    let said = cluster.sh("mkdir result; ! sbatch -W --transfer=yes --wrap 'seq 9999 >result; echo said' 2>&1");
    assert!(said.contains("result is in the way"), "{said}");
    assert_eq!(cluster.sh("cat slurm-1.out; sacct -nPX -o State,ExitCode"), "said\nCOMPLETED|0:0");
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
    cluster.await_output(&format!("ls -A {}", cluster.path("state/controller/spool").display()), "");
}

#[test]
fn a_job_frees_its_node_and_stays_completing_while_its_submit_host_is_away() {
    let cluster = Cluster::start(&["--cpus", "1"]);
    cluster.sh("sbatch -H -a 1-2 --transfer=yes --wrap 'echo $SLURM_ARRAY_TASK_ID'; sbatch -d afterok:1_1 -o next --wrap 'cat slurm-1_1.out'");
    cluster.signal("site", Signal::SIGSTOP);
    cluster.sh("scontrol release 1");
    cluster.await_output("stokehold why 1_2 | grep -c 'waiting to be written'", "1");
    assert_eq!(cluster.sh("echo $(squeue -ho %t -S i); sinfo -ho %t"), "CG CG PD\nidle");
    assert!(cluster.sh("scancel 1_2; stokehold why 1_2").contains("It was kept"));
    cluster.kill("controller");
    cluster.kill("site");
    cluster.await_output("cat next", "1");
    assert_eq!(cluster.sh("stokehold output 1_2 >/dev/null; cat slurm-1_2.out"), "2");
}

#[test]
fn the_quota_refuses_inputs_and_costs_a_job_only_the_outputs_that_do_not_fit() {
    let cluster = Cluster::start(&["--set", "transfer.quota=3M", "--set", "transfer.time-limit=16"]);
    let said = cluster.sh("head -c 4M /dev/urandom >large; ! sbatch --transfer-input=large --wrap true 2>&1");
    assert!(said.contains("transfer.quota, which is 3M"), "{said}");
    cluster
        .sh("sbatch --transfer-output=small,absent,huge --wrap 'echo a >small; head -c 4M /dev/urandom >huge; exit 4'");
    await_why(&cluster, 1, "Its output waits on node1");
    ["node1", "gateway"].iter().for_each(|daemon| cluster.kill(daemon));
    await_why(&cluster, 1, "absent: No such file or directory; huge is lost");
    cluster.await_output("squeue -h; cat small; sacct -nPX -o State,ExitCode", "a\nFAILED|4:0");
}

#[test]
fn a_job_whose_node_is_lost_while_it_sends_is_run_again() {
    let cluster = Cluster::start(&["--nodes", "2", "--set", "transfer.quota=1M"]);
    let script = "[ -n \"$SLURM_RESTART_COUNT\" ] || head -c 2M /dev/urandom >huge; echo $SLURMD_NODENAME";
    cluster.sh(&format!("sbatch --requeue --transfer=yes --wrap '{script}'"));
    await_why(&cluster, 1, "Its output waits on node1");
    cluster.sh("scontrol update node=node1 state=down reason=test");
    cluster.await_output("cat slurm-1.out; sacct -nPXD -o State,NodeList", "node2\nCOMPLETED|node1\nCOMPLETED|node2");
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
    let (token, words) = (wire::random::token().unwrap(), vec!["-c".into(), "echo $GREETING".into()]);
    let common = TaskFiles {
        executable: Some("/bin/sh".into()),
        arguments: Some(Words { words }),
        environment: b"GREETING=hello\0".into(),
        stdout: Some("out".into()),
        log: Some("log".into()),
        ..TaskFiles::default()
    };
    let mut spool = Spool::new(cluster.client(), bundle::Kind::Draft(token));
    let root = content::root(&mut spool, &FilePlan { common, umask: 0o027, ..FilePlan::default() }).unwrap();
    let plan = spool.put(&root).unwrap();
    let transfer = Transfer { bundle: token, plan, logged: true, origin: "elsewhere".into(), ..Transfer::default() };
    let spec = JobSpec { work_dir: cluster.work().into(), transfer: Some(transfer.into()), ..JobSpec::default() };
    let parcel = Some(Parcel { script: Some(Vec::new()), ..Parcel::default() });
    cluster.client().call(request::Kind::Submit(Submit { token, spec, parcel, ..Submit::default() })).unwrap();
    cluster.await_output(
        "cut -d' ' -f2- log; cat out; stat -c %a out",
        "1 started on node1\n1 ended COMPLETED 0:0\nhello\n640",
    );
}

#[test]
fn a_step_that_dies_while_it_sends_frees_its_node_and_the_job_says_so() {
    let cluster = Cluster::start(&["--set", "transfer.quota=1M"]);
    cluster.sh("sbatch --transfer=yes --wrap 'echo $PPID >$SLURM_SUBMIT_DIR/pid; head -c 2M /dev/urandom >huge'");
    await_why(&cluster, 1, "Its output waits on node1");
    cluster.sh("kill -KILL $(cat pid)");
    await_why(&cluster, 1, "the job left node1 before its output was sent");
    cluster.await_output("squeue -h; sinfo -ho %t; sacct -nPX -o State", "idle\nCOMPLETED");
}
