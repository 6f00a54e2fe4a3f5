//! Backups, restores and migrations, of a cluster that has a past and a queue.

use std::process::{Command, Stdio};

use test_server::{Kind, Server};

use crate::cluster::{Cluster, STOKEHOLD, until};
use crate::{WAITER, start};

const SIZE: [&str; 4] = ["--cpus", "4", "--memory", "4000"];
const HISTORY: &str = "sacct -XnP -S now-1hour -o JobID,State | sort -n | xargs";

/// As options of `stokehold dev`, `migrate` and `restore`.
fn settings(server: &Server, name: &str) -> Vec<String> {
    let url = server.url(name);
    let file = server.password_file();
    let each = |daemon| {
        [format!("--set={daemon}.database={url}"), format!("--set={daemon}.database-password-file={}", file.display())]
    };
    [each("controller"), each("dbd")].concat()
}

impl Cluster {
    /// Runs `stokehold WORDS`, which must end as `succeeds` says, and say `wanted`.
    #[track_caller]
    fn manages(&self, words: &str, settings: &[String], succeeds: bool, wanted: &str) {
        let mut command = Command::new(STOKEHOLD);
        command.args(words.split(' ')).arg("--state").arg(self.path("state")).args(settings).current_dir(self.work());
        let output = command.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() == succeeds && said.contains(wanted), "{words}: {said}");
    }

    fn resume(&mut self, settings: &[String]) {
        self.restart(&SIZE.into_iter().chain(settings.iter().map(String::as_str)).collect::<Vec<_>>());
    }
}

/// Job 1 has failed, 2 runs, and 3 waits for it. `settings` name the databases that it runs on, and `target` those that
/// it is restored into.
fn check_restore(mut cluster: Cluster, settings: &[String], target: &[String]) {
    cluster.sh("stokehold backup copy; test $(stat -c %a copy) = 600");
    cluster.sh("touch stop; sbatch -Q -W -d afterany:3 -o /dev/null --wrap true; rm stop");
    cluster.await_output(HISTORY, "1|FAILED 2|FAILED 3|COMPLETED 4|COMPLETED");
    cluster.manages("restore copy --replace", settings, false, "first");
    cluster.stop();
    cluster.manages("restore copy", settings, false, "--replace");
    cluster.manages("restore copy --replace --first-job-id=4", settings, false, "ids below 5 have been given out");
    cluster.manages("restore copy --replace", target, true, "1 waiting are held, 1 running are requeued");
    cluster.resume(target);
    assert_eq!(cluster.sh("sbatch --parsable -W -o /dev/null --wrap true"), "1001001");
    cluster.await_output("squeue -h -S i -o '%i %r'", "2 JobHeldUser\n3 JobHeldUser");
    assert_eq!((&cluster.read("runs")[..], &cluster.read("thirds")[..]), ("run\n", "third\n"));
    cluster.sh("touch stop; scontrol release 2,3");
    cluster.await_output("cat thirds", "third\nthird");
    cluster.kill("controller");
    cluster.await_output(HISTORY, "1|FAILED 2|FAILED 3|COMPLETED 1001001|COMPLETED");
}

#[test]
fn a_restored_cluster_reuses_no_id_and_repeats_no_job_unasked() {
    let cluster = start(&[]);
    cluster.sh("sbatch -Q -W -o /dev/null --wrap false || true");
    cluster.waiter("");
    cluster.sh("sbatch -Q -d afterany:2 -o /dev/null --wrap 'echo third >>thirds'");
    check_restore(cluster, &[], &[]);
}

#[test]
fn accounts_that_are_ahead_of_a_restored_journal_follow_it_and_a_damaged_backup_changes_nothing() {
    let mut cluster = start(&[]);
    cluster.sh("sbatch -Q -W --wrap true; stokehold backup - >copy; sbatch -Q -W -a 1-3 --wrap true; sacct >/dev/null");
    cluster.sh("head -c -1 copy >short; sed s/batch/botch/ copy >altered; echo words >text");
    cluster.stop();
    for (file, wanted) in [("short", "cut short"), ("altered", "damaged"), ("text", "not a backup"), ("none", "none")] {
        cluster.manages(&format!("restore {file} --replace"), &[], false, wanted);
    }
    assert_eq!(cluster.sh("ls ../cluster/state/*/ | grep -c 'replaced\\|part' || true"), "0");
    cluster.sh("cd ../cluster/state/controller; rm journal.db*; yes | head -c 9999 >journal.db");
    cluster.manages("backup copy", &[], false, "not a database");
    cluster.manages("restore copy --replace --only journal --first-job-id=50", &[], true, "the next job is 50");
    cluster.resume(&[]);
    cluster.sh("sbatch -Q -W --wrap true");
    assert_eq!(cluster.sh("sacct -XnP -S now-1hour -o JobID | xargs"), "1 2_1 2_2 2_3 50");
}

#[test]
fn a_state_folder_that_is_one_level_off_is_refused_and_an_idle_option_is_told_of() {
    let mut cluster = start(&[]);
    cluster.sh("stokehold backup copy");
    cluster.stop();
    let said = |words: &str| cluster.sh(&format!("! {STOKEHOLD} {words} 2>&1"));
    for folder in ["../cluster", "../cluster/state/controller"] {
        let said = said(&format!("restore copy --replace --state {folder}"));
        assert!(said.contains("use --state /") && said.ends_with("/cluster/state"), "{said}");
    }
    assert!(said("backup other --state nowhere").contains("nowhere has neither"));
    cluster.manages("restore copy --replace --only accounts --first-job-id=9", &[], true, "have no effect");
}

#[test]
fn a_backup_alone_brings_the_ca_the_settings_and_a_held_jobs_inputs_to_a_new_host() {
    let old = start(&["cluster-name=saved", "partitions.long.max-time=3-0"]);
    let mut new = start(&[]);
    let submit = format!("sbatch -Q -H -D {} --transfer-input=input -o out --wrap 'cat input'", new.work().display());
    new.sh("echo payload >input");
    let said = old.sh(&format!("{submit}; stokehold backup {}/copy 2>&1", new.work().display()));
    assert!(said.contains("the CA's private key"), "{said}");
    new.sh("rm input");
    new.stop();
    new.manages("restore copy --replace", &[], true, "now has the backup's CA");
    new.resume(&[]);
    new.sh(&format!(
        "cmp ../cluster/state/controller/authority.pem {}",
        old.path("state/controller/authority.pem").display()
    ));
    assert_eq!(new.sh("sinfo -h -p long -o %l"), "3-00:00:00");
    assert!(new.sh("scontrol show config ClusterName").contains("= saved"));
    new.sh("scontrol release 1");
    new.await_output("cat out", "payload");
}

/// `backup-2` was made by `backup-2.sh`. It has a journal and a spool of their formats 2.
#[test]
#[ignore = "needs root"]
fn a_backup_of_format_2_is_restored_whole() {
    let mut cluster = start(&[]);
    cluster.stop();
    cluster.sh(&format!("gzip -dc {}/tests/faults/fixtures/backup-2.gz >old", env!("CARGO_MANIFEST_DIR")));
    cluster.manages("restore old --replace --as-is", &[], true, "the next job is 5");
    cluster.resume(&[]);
    assert_eq!(cluster.sh("squeue -h -S i -o '%i|%j|%r'"), "2|carries|JobHeldUser\n4|later|BeginTime");
    assert_eq!(cluster.sh("sacct -XnP -S 2026-01-01 -j 1 -o State,Cluster"), "FAILED|fixture");
    assert_eq!(cluster.sh("stokehold output 1 --into saved >/dev/null; cat saved/result"), "1\n2\n3");
    let doomed = "squeue -h -j $(sbatch --parsable -d afterok:1 --wrap true) -o %r";
    assert_eq!(cluster.sh(doomed), "DependencyNeverSatisfied");
    cluster.sh("scontrol release 2");
    cluster.await_output(&format!("cat {}", cluster.path("run/found").display()), "carried");
}

/// `backup-1` is of `journal-1.db`, and of the accounts in the store's `accounts-format-1.sql`.
#[test]
fn a_backup_of_format_1_is_restored_whole() {
    let mut cluster = start(&[]);
    cluster.stop();
    std::fs::write(cluster.work().join("old"), include_bytes!("fixtures/backup-1")).unwrap();
    cluster.manages("restore old --replace --as-is", &[], true, "has neither the CA nor the settings");
    cluster.resume(&[]);
    let queue = cluster.sh("squeue -h -S i -o '%i|%j|%U|%r|%l|%E|%k'");
    assert_eq!(queue, include_str!("fixtures/journal-1.queue").trim_end());
    assert!(cluster.sh("stokehold backup - | grep -ac physics") != "0");
}

fn check_server(kind: Kind) {
    let server = Server::start(kind);
    let mut cluster = start(&[]);
    let there = settings(&server, "stokehold");
    let spare = settings(&server, "spare");
    cluster.sh(&format!("sbatch -Q -W -o /dev/null --wrap false || true; sbatch -Q -H -o out --wrap '{WAITER}'"));
    cluster.sh("sbatch -Q -d afterany:2 -o /dev/null --wrap 'echo third >>thirds'");
    cluster.manages("migrate", &there, false, "first");
    cluster.stop();
    cluster.manages("migrate", &[], false, "no server is named");
    // Daemons that are given the server first stand by, and go on once the files have been moved.
    let dev = |settings: &[String]| {
        let mut dev = Command::new(STOKEHOLD);
        dev.arg("dev").arg("--dir").arg(cluster.path("")).args(SIZE).args(settings).args(["--", "sacct"]);
        dev.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let early = dev(&there);
    until("both stand by", || ["controller", "dbd"].iter().all(|name| cluster.log(name).contains("stokehold migrate")));
    cluster.manages("migrate", &[], true, "journal.db.migrated");
    assert!(early.wait_with_output().unwrap().status.success());
    cluster.manages("migrate", &there, false, "no SQLite file");
    let forgetful = dev(&[]).wait_with_output().unwrap().stderr;
    assert!(String::from_utf8(forgetful).unwrap().contains("was migrated to a server"));
    cluster.resume(&there);
    assert_eq!(cluster.sh(HISTORY), "1|FAILED 2|PENDING 3|PENDING");
    cluster.sh("scontrol release 2");
    cluster.await_output("cat runs", "run");
    // A new database counts its leases from 1 again, and the nodes have seen more.
    cluster.kill("controller");
    cluster.sh("squeue");
    check_restore(cluster, &there, if kind == Kind::Postgres { &spare } else { &there });
}

#[test]
#[ignore = "needs a database server"]
fn a_cluster_is_migrated_to_mariadb_and_restored_over_itself() {
    check_server(Kind::MariaDb);
}

#[test]
#[ignore = "needs a database server"]
fn a_cluster_is_migrated_to_mysql_and_restored_over_itself() {
    check_server(Kind::MySql);
}

#[test]
#[ignore = "needs a database server"]
fn a_cluster_is_migrated_to_postgres_and_restored_into_another_database() {
    check_server(Kind::Postgres);
}
