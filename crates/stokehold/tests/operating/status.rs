//! What `stokehold status` notices.

use nix::sys::signal::Signal;

use crate::cluster::Cluster;

fn await_line(cluster: &Cluster, words: &str, count: &str) {
    cluster.await_output(&format!("stokehold status 2>&1 | grep -c '{words}' || true"), count);
}

#[test]
fn jobs_that_can_never_start_are_stranded() {
    let cluster = Cluster::start(&["--cpus", "1"]);
    cluster.sh("sbatch -Q -H --wrap true; sbatch -Q -d afterok:1 --wrap true; sbatch -Q -H -t 9 --wrap true
        scancel 1; scontrol update PartitionName=batch MaxTime=5; scontrol release 3");
    await_line(&cluster, "job 2 is stranded: its dependency can never be met", "1");
    await_line(&cluster, "job 3 is stranded: its time limit is past", "1");
    cluster.sh("scancel 2; scontrol update JobId=3 TimeLimit=5");
    await_line(&cluster, "stranded", "0");
}

#[test]
fn a_dbd_that_has_stopped_saving_is_a_fault() {
    let cluster = Cluster::start(&[]);
    cluster.signal("dbd", Signal::SIGSTOP);
    cluster.sh("sbatch -Q -W --wrap true");
    await_line(&cluster, "dbd is .* behind\\|dbd is not connected", "1");
    cluster.signal("dbd", Signal::SIGCONT);
    await_line(&cluster, "dbd is .* behind\\|dbd is not connected", "0");
}

#[test]
fn backups_are_made_on_a_schedule_and_one_that_fails_is_a_fault() {
    let cluster = Cluster::start(&[]);
    cluster.sh("sbatch -Q -H --wrap true; touch file; stokehold config set backup.every=1 backup.keep=2 backup.folder=$PWD/file/in");
    await_line(&cluster, "the last backup failed", "1");
    cluster.sh("stokehold config set backup.folder=$PWD/kept");
    cluster.await_output("ls kept | wc -l", "2");
    await_line(&cluster, "the last backup failed", "0");
    let oldest = cluster.sh("ls kept | head -1");
    cluster.await_output(&format!("test -e kept/{oldest} || ls kept | wc -l"), "2");
    cluster.sh("stokehold config unset backup.every");
    let said = cluster.sh("stokehold restore kept/$(ls kept | tail -1) --state $PWD/restored --set snap.mode=all 2>&1");
    assert!(said.contains("the next job is"), "{said}");
}
