//! `--dir`: what persists in it, and which folders will do.

use std::fs;
use std::process::Command;

use crate::cluster::{Cluster, STOKEHOLD, open_folder, stdout};
use crate::{complaint, dev};

const SUBMIT: &str = "sbatch --parsable --wait -o /dev/null --wrap true";

#[test]
fn a_second_start_continues_the_job_ids_and_keeps_the_accounts() {
    let mut cluster = Cluster::start(&["--set", "controller.first-job-id=50"]);
    assert_eq!(cluster.sh(SUBMIT), "50");
    assert!(cluster.stop().unwrap().success());
    cluster.restart(&[]);
    assert_eq!(cluster.sh(SUBMIT), "51");
    assert_eq!(cluster.sh("sacct -XnP -j 50,51 -o JobID,State"), "50|COMPLETED\n51|COMPLETED");
}

#[test]
fn nodes_beyond_a_smaller_count_are_down_until_they_are_asked_for_again() {
    let mut cluster = Cluster::start(&["--nodes", "3"]);
    cluster.restart(&[]);
    assert_eq!(cluster.sh("sinfo -h -t idle -o %N; sinfo -hR -o '%N %E'"), "node1\nnode[2-3] Beyond --nodes");
    cluster.restart(&["--nodes", "3"]);
    assert_eq!(cluster.sh("sinfo -h -o '%N %t'"), "node[1-3] idle");
}

#[test]
fn a_folder_in_use_is_refused_and_its_cluster_is_unharmed() {
    let cluster = Cluster::start(&[]);
    let said = complaint(dev(&["--dir"]).arg(cluster.path("")).args(["--", "true"]));
    assert!(said.contains("in use by another `stokehold dev`"), "{said}");
    assert_eq!(cluster.sh("srun echo fine"), "fine");
}

#[test]
fn a_relative_and_long_folder_with_blanks_and_quotes_will_do_and_its_files_of_settings_are_read() {
    let home = open_folder();
    let folder = format!("it's a/{}", "long ".repeat(30));
    let settings = home.path().join(&folder).join("config.d");
    fs::create_dir_all(&settings).unwrap();
    fs::write(settings.join("a.yaml"), "cluster-name: far\n").unwrap();
    let script = r#"PATH=/usr/bin:/bin; unset STOKEHOLD_SOCKET; . "./$0/env"; cd /; srun printenv SLURM_CLUSTER_NAME"#;
    assert_eq!(stdout(dev(&["--dir", &folder, "--", "sh", "-c", script, &folder]).current_dir(&home)), "far");
}

#[test]
fn a_folder_that_will_not_do_is_refused_with_the_cause_and_left_alone() {
    let home = open_folder();
    fs::create_dir(home.path().join("bin")).unwrap();
    fs::write(home.path().join("bin/mine"), "").unwrap();
    for (folder, cause) in [(".", "dev mode did not make"), ("bin/mine", "not a folder"), ("a:b", "colon")] {
        let said = complaint(dev(&["--dir", folder, "--", "true"]).current_dir(&home));
        assert!(said.contains(cause), "{said}");
    }
    assert!(home.path().join("bin/mine").exists() && !home.path().join("state").exists());
}

#[test]
#[ignore = "needs root"]
fn a_noexec_folder_is_refused_if_named_and_passed_over_if_temporary() {
    let home = open_folder();
    let script = r#"mount -t tmpfs -o noexec tmpfs "$1"
        "$0" dev --dir "$1/x" -- true 2>&1 | grep -o 'mounted noexec'
        TMPDIR=$1 "$0" dev -- srun echo ran"#;
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", script, STOKEHOLD]).arg(home.path());
    assert_eq!(stdout(&mut command), "mounted noexec\nran");
}
