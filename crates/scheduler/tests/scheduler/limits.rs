//! The limits of associations and QOS, and budgets.

use model::*;
use stokehold_scheduler::{Answer, Command, Submission};

use crate::associations::{account, qos, user};
use crate::cluster::{ALICE, BOB, Cluster, layout, node_spec, submission};

fn team(words: &str) -> Cluster {
    let mut cluster = Cluster::new(2);
    cluster.configure(|policy| policy.priority.period_seconds = 10);
    cluster.put([account("team", "root", words), user(ALICE, "team", ""), user(BOB, "team", "")].concat());
    cluster
}

#[test]
fn each_limit_of_an_account_holds_the_second_job_until_the_first_has_ended() {
    let cases = [
        ("GrpJobs=1", "", "AssocGrpJobsLimit"),
        ("MaxJobs=1", "", "AssocMaxJobsLimit"),
        ("GrpTRES=cpu=3", "c=2", "AssocGrpCpuLimit"),
        ("GrpTRES=mem=1500", "mem=1000", "AssocGrpMemLimit"),
        ("GrpTRES=node=1", "exclusive", "AssocGrpNodeLimit"),
        ("GrpTRES=gres/gpu=1", "gres=gpu:1", "AssocGrpGRES"),
        ("GrpTRES=gres/gpu:t4=1", "gres=gpu:t4:1", "AssocGrpGRES"),
        ("GrpTRES=license/matlab=1", "L=matlab", "AssocGrpLicense"),
        ("GrpTRESRunMins=cpu=30", "c=2 t=10", "AssocGrpCPURunMinutesLimit"),
    ];
    for (limit, words, reason) in cases {
        let mut cluster = team(limit);
        let first = cluster.submit(words);
        let second = cluster.submit(words);
        assert_eq!([cluster.status(first), cluster.status(second)], ["RUNNING", reason], "{limit}");
        cluster.finish(first, 0);
        assert_eq!(cluster.status(second), "RUNNING", "{limit}");
    }
}

#[test]
fn a_job_that_waits_for_a_limit_holds_nobody_else_back_and_is_told_the_numbers() {
    let mut cluster = team("GrpTRES=cpu=5");
    cluster.submit("c=3");
    let wide = cluster.submit("N=2 exclusive");
    let other = cluster.submit_as(Uid(7), "c=4").unwrap();
    assert_eq!(cluster.status(other), "RUNNING");
    assert_eq!(
        cluster.why(wide),
        "Job 2 waits for a limit (AssocGrpCpuLimit): account team has GrpTRES=cpu=5, of which running jobs have 3, and the job needs 8."
    );
}

#[test]
fn a_max_limit_counts_each_user_alone_and_jobs_on_one_node_count_it_once() {
    let mut cluster = team("MaxJobs=1 GrpTRES=node=1");
    let jobs = [ALICE, BOB, BOB].map(|uid| cluster.submit_as(uid, "").unwrap());
    assert_eq!(jobs.map(|job| cluster.status(job)), ["RUNNING", "RUNNING", "AssocMaxJobsLimit"]);
}

#[test]
fn a_job_that_can_never_start_is_warned_of_or_with_deny_on_limit_refused() {
    let mut cluster = team("MaxTRESPerJob=cpu=2 MaxWallDurationPerJob=10");
    let submission = Submission { token: cluster.token(), ..submission("c=3") };
    let Ok(Answer::Submitted { job, warnings }) = cluster.offer(ALICE, submission) else { panic!() };
    assert!(warnings[0].contains("MaxTRESPerJob=cpu=2, and the job needs 3"), "{warnings:?}");
    assert_eq!((cluster.status(job), cluster.job(job).time_limit().seconds()), ("AssocMaxCpuPerJobLimit", Some(600)));
    cluster.add_qos(Qos { flags: vec![QosFlag::DenyOnLimit], ..qos("strict", "MaxWallDurationPerJob=20") });
    assert_eq!(cluster.try_submit("q=strict t=21").unwrap_err().kind, RefusalKind::Policy);
    let longer = cluster.submit("q=strict t=20");
    assert_eq!(cluster.status(longer), "RUNNING", "a QOS's limit comes before the association's");
}

#[test]
fn an_arrays_tasks_count_one_each_and_no_update_gets_round_a_limit_on_submissions() {
    let mut cluster = team("");
    cluster.add_qos(qos("small", "MaxSubmitJobs=3 MaxJobs=1"));
    assert!(cluster.try_submit("q=small a=1-4").unwrap_err().detail.starts_with("QOSMaxSubmitJobPerUserLimit"));
    cluster.submit("q=small a=1-3");
    assert_eq!(cluster.queue(), ["1_1 RUNNING", "1_[2-3] QOSMaxJobsPerUserLimit"]);
    let job = cluster.submit("H");
    let update = JobUpdate { qos: Some("small".into()), ..Default::default() };
    assert_eq!(cluster.order(ALICE, job, JobAction::Update(Box::new(update))), [RefusalKind::Policy]);
    assert!(cluster.submit_as(BOB, "q=small").is_ok());
}

#[test]
fn a_range_of_nodes_shrinks_to_what_the_limit_allows() {
    let mut cluster = team("MaxTRESPerJob=node=1");
    let job = cluster.submit("N=1 max-nodes=2");
    assert_eq!(cluster.job(job).allocated().len(), 1);
}

#[test]
fn an_account_that_has_used_its_minutes_runs_nothing_until_its_usage_is_reset() {
    let mut cluster = team("GrpTRESMins=cpu=4");
    let first = cluster.submit("c=2");
    cluster.wait(110);
    assert_eq!(cluster.status(first), "RUNNING");
    cluster.wait(10);
    cluster.clear(first);
    let second = cluster.submit("");
    assert_eq!([cluster.status(first), cluster.status(second)], ["TIMEOUT", "AssocGrpCPUMinutesLimit"]);
    let reset = account("team", "root", "").into_iter().collect();
    cluster.edit(Uid::ROOT, AssociationEdit { reset, ..Default::default() }).unwrap();
    assert_eq!(cluster.status(second), "RUNNING");
}

#[test]
fn a_job_that_could_pass_the_budget_waits_for_others_to_end_early_or_for_the_next_month() {
    let mut cluster = team(&format!("Budget={}", 10 * Money::UNIT.0));
    let pricing = Some(NodePricing { price: "12".parse().ok(), product: None });
    for node in ["node1", "node2"] {
        let spec = NodeSpec { pricing: pricing.clone(), ..node_spec("first") };
        cluster.run(Command::Register { node: node.into(), spec, fault: None }).unwrap();
    }
    // Half a node for an hour costs 6.
    let jobs = ["c=2 t=60"; 3].map(|words| cluster.submit(words));
    assert_eq!(cluster.status(jobs[1]), "AssocBudgetLimit");
    cluster.wait(1800);
    cluster.finish(jobs[0], 0);
    assert_eq!(cluster.status(jobs[1]), "RUNNING");
    cluster.wait(900);
    cluster.finish(jobs[1], 0);
    assert!(
        cluster.why(jobs[2]).contains("Budget=10.00, of which 4.50 is spent this month"),
        "{}",
        cluster.why(jobs[2])
    );
    cluster.wait(31 * 86_400);
    assert_eq!(cluster.status(jobs[2]), "RUNNING");
}

#[test]
fn a_job_takes_the_nodes_and_devices_that_keep_it_within_its_limits() {
    let cases = [
        ("MaxTRESPerJob=cpu=2", "exclusive", "node3:1t/2c/1000M/2g"),
        ("GrpTRES=mem=600", "", "node3:1t/1c/500M"),
        ("MaxTRESPerNode=cpu=2", "n=4 mem=1", "node1:2t/2c/1M node2:2t/2c/1M"),
        ("MaxTRESPerNode=gres/gpu=1", "gpus=gpu:2 mem=1", "node1:1t/1c/1M/1g node2:1t/1c/1M/1g"),
        ("GrpTRES=gres/gpu:a100=0", "gres=gpu:1 mem=1", "node1:1t/1c/1M/1g"),
        ("GrpTRES=gres/gpu:a100=1", "N=2 gres=gpu:1 mem=1", "node1:1t/1c/1M/1g node2:1t/1c/1M/1g"),
        ("MaxTRESMinsPerJob=cpu=20", "exclusive t=10", "node3:1t/2c/1000M/2g"),
    ];
    for (limit, words, expected) in cases {
        let mut cluster = team(limit);
        let spec = NodeSpec {
            inventory: Inventory { cpus: 2, memory: Megabytes(1000), ..node_spec("first").inventory },
            ..node_spec("first")
        };
        cluster.run(Command::Register { node: "node3".into(), spec, fault: None }).unwrap();
        let job = cluster.submit(words);
        assert_eq!(layout(cluster.job(job).allocated()), expected, "{limit}");
    }
}

#[test]
fn a_job_that_only_a_busy_node_keeps_within_its_limits_is_promised_that_node() {
    let mut cluster = team("MaxTRESPerJob=node=1");
    let others = ["c=2 w=node1 t=10", "c=2 w=node2 t=20"].map(|words| cluster.submit(words));
    let job = cluster.submit("n=4 t=10");
    let long = cluster.submit("w=node1 t=60");
    assert_eq!([cluster.status(job), cluster.status(long)], ["Resources", "Priority"]);
    assert_eq!(cluster.view(job).expected_nodes, ["node1"]);
    cluster.finish(others[0], 0);
    assert_eq!(cluster.status(job), "RUNNING");
}
