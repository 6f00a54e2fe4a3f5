//! A journal that has changed on the disk, or has lost commits.

use std::process::Command;

use crate::cluster::{Cluster, STOKEHOLD};
use crate::start;

const JOURNAL: &str = "../cluster/state/controller/journal.db";

impl Cluster {
    /// What `stokehold dev` says, which must fail to start.
    fn refusal(&self) -> String {
        let output = Command::new(STOKEHOLD).arg("dev").arg("--dir").arg(self.path("")).args(["--", "true"]).output();
        let output = output.unwrap();
        assert!(!output.status.success(), "the cluster started");
        String::from_utf8(output.stderr).unwrap()
    }

    fn recover(&mut self) -> String {
        let said = self.sh(&format!("{STOKEHOLD} recover --state ../cluster/state 2>&1"));
        self.restart(&[]);
        said
    }

    /// While it is stopped.
    fn alter(&self, database: &str, from: &str, to: &str) {
        let mut connection = store::sql::Connection::new(store::Location::File(self.work().join(database)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)", &[])).unwrap();
        runtime.block_on(connection.close());
        self.sh(&format!("grep -qa {from} {database}; LC_ALL=C sed -i s/{from}/{to}/g {database}"));
    }
}

/// Job 1 is in the journal, and job 2 was acknowledged but is not. Only what `witness` names has seen it.
fn with_a_lost_tail(witness: &str) -> Cluster {
    let mut cluster = start(&[]);
    cluster.sh("sbatch -Q -H --wrap true");
    cluster.stop();
    cluster.sh(&format!("mkdir old; cp {JOURNAL}* old"));
    cluster.restart(&[]);
    // More commits than a start makes.
    cluster.sh("sbatch -Q -W --wrap 'for _ in $(seq 20); do srun true; done'; sacct >/dev/null");
    cluster.stop();
    cluster.sh(&format!("rm {JOURNAL}*; cp old/* ../cluster/state/controller"));
    cluster.sh(&format!("cd ../cluster/state; ls */*.watermark dbd/*.db* | grep -v {witness} | xargs rm"));
    cluster
}

#[test]
fn a_lost_tail_is_noticed_by_any_one_witness_and_recovery_gives_no_id_again() {
    for witness in ["leader.watermark", "dbd/accounts", "node1/", "gateway/"] {
        let mut cluster = with_a_lost_tail(witness);
        let said = cluster.refusal();
        assert!(said.contains("has lost commits") && said.contains("stokehold recover"), "{witness}: {said}");
        cluster.sh("cd ../cluster/state; rm -f */seen.watermark");
        assert!(cluster.refusal().contains("were seen by this host"), "{witness}: the controller has forgotten");
        assert!(cluster.recover().contains("the next job is 1001001"), "{witness}");
        cluster.sh("sbatch -Q -W -J after --wrap true");
        assert_eq!(cluster.sh("squeue -ho %i; sacct -XnP --name after -o JobID"), "1\n1001001", "{witness}");
    }
}

#[test]
fn a_journal_that_is_gone_is_not_begun_anew_unasked() {
    let mut cluster = start(&[]);
    cluster.sh("sbatch -Q -H --wrap true");
    cluster.stop();
    cluster.sh(&format!("rm {JOURNAL}*"));
    assert!(cluster.refusal().contains("has lost commits"));
    cluster.recover();
    assert_eq!(cluster.sh("squeue -h; sbatch --parsable --wrap true"), "1001001");
}

#[test]
fn a_watermark_that_the_cluster_did_not_seal_stops_nothing() {
    let mut cluster = start(&[]);
    cluster.stop();
    let forged = transport::Watermark { position: 1 << 40, seal: vec![0; 32], ..Default::default() };
    transport::WatermarkFile::new(&cluster.path("state/node1")).save(Some(forged));
    cluster.restart(&[]);
    assert_eq!(cluster.sh("srun echo ran"), "ran");
}

#[test]
fn a_changed_commit_is_refused_and_recovery_keeps_what_came_before() {
    let mut cluster = start(&[]);
    cluster.sh("for name in first second third; do sbatch -Q -b tomorrow -J $name --wrap true; done");
    cluster.stop();
    cluster.alter(JOURNAL, "second", "sekond");
    let said = cluster.refusal();
    assert!(said.contains("does not match its checksum") && said.contains("stokehold recover"), "{said}");
    assert!(cluster.recover().contains("that and all after it is left out"));
    cluster.kill("controller");
    assert_eq!(cluster.sh("squeue -ho '%j %r'"), "first JobHeldUser");
}

#[test]
fn a_changed_script_fails_its_job_and_no_later_one_with_the_same_script() {
    let mut cluster = start(&[]);
    cluster.sh("printf '#!/bin/sh\\necho amount=1000\\n' >job; sbatch -Q -H -o out job");
    cluster.stop();
    cluster.alter(JOURNAL, "amount=1000", "amount=9000");
    cluster.restart(&[]);
    cluster.sh("scontrol release 1");
    cluster.await_end("1", "FAILED|1:0");
    assert!(cluster.sh("test ! -e out; stokehold why 1").contains("does not match its SHA-256"));
    cluster.sh("sbatch -Q -H -o out job");
    cluster.kill("controller");
    cluster.sh("scontrol release 2");
    cluster.await_output("cat out", "amount=1000");
}

#[test]
fn a_damaged_journal_does_not_replace_the_last_good_backup() {
    let mut cluster = start(&[]);
    cluster.sh("sbatch -Q -H -J WHOLE --wrap true; stokehold backup copy; cp copy good");
    cluster.stop();
    cluster.alter(JOURNAL, "WHOLE", "WHOLD");
    let said = cluster.sh(&format!("! {STOKEHOLD} backup copy --state ../cluster/state 2>&1; cmp copy good"));
    assert!(said.contains("does not match its checksum"), "{said}");
}

#[test]
fn a_damaged_chunk_fails_its_job_and_not_the_next_with_the_same_input() {
    let mut cluster = start(&[]);
    let submit = "sbatch -Q -o out --transfer-input=input --wrap 'cat input'";
    cluster.sh(&format!("yes WHOLE | head -n 100000 >input; {submit} -H"));
    cluster.stop();
    cluster.alter("../cluster/state/controller/spool.db", "WHOLE", "WHOLD");
    cluster.restart(&[]);
    cluster.sh("scontrol release 1");
    cluster.await_output("stokehold why 1 | grep -c 'is damaged'", "1");
    assert_eq!(cluster.sh(&format!("{submit} -W; sort -u out")), "WHOLE");
}
