use nix::sys::signal::Signal;

use crate::{Site, start};

/// Each call adds its subject to a file that is named for its address. Times vary, so their seconds are left out.
const MAILER: &str = r#"[ $# = 3 ] && [ "$1" = -s ] && sed 's/00:00:[0-9]*/T/' <<<"$2" >>"to-$3""#;

#[test]
fn each_event_that_was_asked_for_is_mailed_with_slurms_subject() {
    let site = Site::new();
    let cluster = start(1, &[&site.program("mail.program", MAILER), "mail.domain=lab"]);
    let mail = |user: &str, wanted: &[&str]| {
        let sorted = format!("LC_ALL=C sort '{}'", site.path(&format!("to-{user}")).display());
        cluster
            .await_output(&sorted, &wanted.iter().map(|line| format!("Slurm {line}")).collect::<Vec<_>>().join("\n"));
    };
    let said = cluster.sh("{ sbatch -Q -W --mail-type=FAIL --mail-user=a@x --wrap true
        ! sbatch -Q -W --mail-type=ALL --mail-user=a@x -J $'x\\ny' --wrap 'exit 3'
        sbatch -Q --mail-type=INVALID_DEPEND -d afterok:2 --wrap true
        sbatch -Q --mail-type=TIME_LIMIT,TIME_LIMIT_50,END --mail-user=late -t 4s --wrap 'sleep 600'
        sbatch -Q --mail-type=REQUEUE,END --mail-user=again --wrap 'sleep 600'; scontrol requeuehold 5; } 2>&1");
    assert_eq!(said, "");
    mail(
        "a@x",
        &["Job_id=2 Name=x\\ny Began, Queued time T", "Job_id=2 Name=x\\ny Failed, Run time T, FAILED, ExitCode 3"],
    );
    mail(&cluster.sh("echo $(id -un)@lab"), &["Job_id=3 Name=wrap Invalid dependency"]);
    cluster.sh("scancel 5");
    mail(
        "again@lab",
        &["Job_id=5 Name=wrap Ended, Run time T, CANCELLED, ExitCode 0", "Job_id=5 Name=wrap Requeued, Run time T"],
    );
    let late = [
        "Failed, Run time T, TIMEOUT, ExitCode 0",
        "Reached 50% of time limit, Run time T",
        "Reached time limit, Run time T",
    ];
    mail("late@lab", &late.map(|line| format!("Job_id=4 Name=wrap {line}")).each_ref().map(String::as_str));

    cluster.sh("sbatch -Q -a 0-2 --mail-type=ALL --mail-user=all@x --wrap 'exit $SLURM_ARRAY_TASK_ID'");
    let whole = "Array Summary Job_id=6_* (6) Name=wrap";
    mail("all@x", &[&format!("{whole} Began"), &format!("{whole} Failed, Mixed, ExitCode [0-2]")]);
    cluster.sh("sbatch -Q -a 1-2 --mail-type=BEGIN,ARRAY_TASKS --mail-user=each@x --wrap true");
    let began = "Name=wrap Began, Queued time T";
    mail("each@x", &[&format!("Array Task Job_id=10_1 (11) {began}"), &format!("Array Task Job_id=10_2 (12) {began}")]);
}

#[test]
fn a_mail_program_that_hangs_holds_up_no_job_and_is_given_no_option_for_an_address() {
    let site = Site::new();
    let script = "echo $3 $SLURM_JOB_ID $SLURM_JOB_STATE >>log; until [ -e go ]; do sleep 0.1; done";
    let cluster = start(1, &[&site.program("mail.program", script)]);
    let said = cluster.sh("sbatch -W --parsable --mail-type=END --mail-user=-oQ/tmp --wrap true 2>&1 >/dev/null");
    assert_eq!(said, "sbatch: warning: no mail is sent: `-oQ/tmp` is not an address");
    cluster.sh("for _ in 2 3 4 5 6 7; do sbatch -Q -W --mail-type=END --mail-user=a@x --wrap true; done");
    let sent = |last| (2..=last).map(|job| format!("a@x {job} COMPLETED")).collect::<Vec<_>>().join("\n");
    let log = format!("sort {}", site.path("log").display());
    cluster.await_output(&log, &sent(5));
    // Those that are under way are taken over, and not sent again.
    cluster.kill("site");
    site.write("go", "");
    cluster.await_output(&log, &sent(7));
}

#[test]
fn mail_that_waits_is_sent_once_by_the_next_controller() {
    let site = Site::new();
    let script = "echo $SLURM_JOB_ID >>log; until [ -e go ]; do sleep 0.1; done";
    let cluster = start(1, &[&site.program("mail.program", script)]);
    cluster.sh("for _ in 1 2 3 4 5 6; do sbatch -Q -W --mail-type=END --mail-user=a@x --wrap true; done");
    let log = format!("sort {} | xargs", site.path("log").display());
    cluster.await_output(&log, "1 2 3 4");
    cluster.kill("controller");
    site.write("go", "");
    cluster.sh("sbatch -Q -W --mail-type=END --mail-user=a@x --wrap true");
    cluster.await_output(&log, "1 2 3 4 5 6 7");
}

#[test]
fn a_reminder_that_falls_due_while_the_controller_is_away_is_sent_late() {
    let site = Site::new();
    let cluster = start(1, &[&site.program("mail.program", MAILER)]);
    let script = "echo started; sleep 5; echo past half; sleep 600";
    cluster.sh(&format!("sbatch -Q -o out -t 8s --mail-type=TIME_LIMIT_50 --mail-user=a@x --wrap '{script}'"));
    cluster.await_output("head -1 out", "started");
    cluster.signal("controller", Signal::SIGSTOP);
    cluster.await_output("sed -n 2p out", "past half");
    cluster.kill("controller");
    site.await_file(&cluster, "to-a@x", "Slurm Job_id=1 Name=wrap Reached 50% of time limit, Run time T");
}
