//! `controller.job-submit`, on every way in.

use std::fs;

use crate::cluster::Cluster;
use crate::start;

const RULES: &str = r#"
local function check(job)
    if job.time_limit ~= slurm.NO_VAL and job.time_limit > 60 then
        slurm.log_user("%d minutes are too many", job.time_limit)
        return slurm.ESLURM_INVALID_TIME_LIMIT
    end
    return slurm.SUCCESS
end

function slurm_job_submit(job, partitions, uid)
    if job.name == "spin" then while true do pcall(function() while true do end end) end end
    if job.time_limit == slurm.NO_VAL then
        job.time_limit = 5
        slurm.log_user("it has five minutes")
    end
    job.comment = job.script and "batch" or "interactive"
    return check(job)
end

function slurm_job_modify(job, record, partitions, uid)
    job.comment = "was " .. record.time_limit
    return check(job)
end
"#;

fn with_rules() -> Cluster {
    let cluster = start(1, &[]);
    fs::write(cluster.work().join("rules.lua"), RULES).unwrap();
    cluster.sh("stokehold config set controller.job-submit=@rules.lua");
    cluster
}

#[test]
fn rules_refuse_and_amend_submissions_and_updates() {
    let cluster = with_rules();
    assert_eq!(
        cluster.sh("sbatch -H --wrap true 2>&1 >/dev/null; squeue -ho '%l %k'"),
        "sbatch: warning: it has five minutes\n5:00 batch"
    );
    assert_eq!(cluster.sh("srun -t 9 sh -c 'squeue -hj $SLURM_JOB_ID -o %k'"), "interactive");
    for way in [
        "sbatch -t 61 --wrap true",
        "sbatch -t 1 : -t 61 --wrap true",
        "srun -t 61 true",
        "salloc -t 61 true",
        "printf '#SCRON -t 61\\n@daily true\\n' | scrontab -",
        "scontrol update JobId=1 TimeLimit=61",
        "scontrol update JobId=1 TimeLimit=+56",
    ] {
        let said = cluster.sh(&format!("! {way} 2>&1"));
        assert!(said.contains("61 minutes are too many"), "{way}: {said}");
    }
    assert_eq!(cluster.sh("scontrol update JobId=1 TimeLimit=60; squeue -hj 1 -o '%l %k'"), "1:00:00 was 5");
    cluster.sh("printf 'executable = /bin/true\\nhold = true\\nqueue\\n' >job; condor_submit job 2>&1");
    assert_eq!(cluster.sh("squeue -ht pending -o %l | sort"), "1:00:00\n5:00");
}

#[test]
fn a_rule_that_hangs_refuses_its_job_and_shows_in_the_status_until_it_is_changed() {
    let cluster = with_rules();
    let said = cluster.sh("! sbatch -J spin --wrap true 2>&1");
    assert!(said.contains("the site's rules failed") && said.contains("limit of 1 s"), "{said}");
    cluster.sh("sbatch -Q -W -t 1 --wrap true");
    assert!(cluster.sh("! stokehold status").contains("controller.job-submit has failed"));
    assert!(
        !cluster
            .sh("stokehold config unset controller.job-submit >/dev/null; stokehold status || true")
            .contains("job-submit")
    );
}

#[test]
fn rules_are_tried_before_they_are_adopted() {
    let cluster = start(1, &[]);
    fs::write(cluster.work().join("rules.lua"), RULES).unwrap();
    let said = cluster.sh("echo 'if then' >bad.lua; ! stokehold config set controller.job-submit=@bad.lua 2>&1");
    assert!(said.contains("job_submit.lua:1:"), "{said}");
    let said = cluster.sh("sbatch --test-rules=rules.lua --wrap true 2>&1; squeue -h");
    assert!(said.contains("sbatch: the site's rules set time_limit = 5\nsbatch: Job 1 to start"), "{said}");
    cluster.sh("sbatch -Q -W -t 61 --wrap true; sbatch -Q -W -t 1 --wrap true");
    cluster.await_output("sacct -XnP -o state", "COMPLETED\nCOMPLETED");
    let said = cluster.sh("stokehold simulate --history --rules rules.lua 2>&1");
    assert!(said.contains("for 1 of the jobs, the rules refused: 61 minutes are too many"), "{said}");
}
