//! The limits of associations and QOS, and budgets.

use model::*;
use stokehold_scheduler::{Answer, Command, Submission};

use crate::roster::{account, qos, user};
use crate::site::{ALICE, BOB, Site, node_spec, submission};

fn team(words: &str) -> Site {
    let mut site = Site::new(2);
    site.configure(|policy| policy.priority.period_seconds = 10);
    site.put([account("team", "root", words), user(ALICE, "team", ""), user(BOB, "team", "")].concat());
    site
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
        let mut site = team(limit);
        let (first, second) = (site.submit(words), site.submit(words));
        assert_eq!([site.status(first), site.status(second)], ["RUNNING", reason], "{limit}");
        site.finish(first, 0);
        assert_eq!(site.status(second), "RUNNING", "{limit}");
    }
}

#[test]
fn a_job_that_waits_for_a_limit_holds_nobody_else_back_and_is_told_the_numbers() {
    let mut site = team("GrpTRES=cpu=5");
    site.submit("c=3");
    let wide = site.submit("N=2 exclusive");
    let other = site.submit_as(Uid(7), "c=4").unwrap();
    assert_eq!(site.status(other), "RUNNING");
    assert_eq!(
        site.why(wide),
        "Job 2 waits for a limit (AssocGrpCpuLimit): account team has GrpTRES=cpu=5, of which running jobs have 3, and the job needs 8."
    );
}

#[test]
fn a_max_limit_counts_each_user_alone_and_jobs_on_one_node_count_it_once() {
    let mut site = team("MaxJobs=1 GrpTRES=node=1");
    let jobs = [ALICE, BOB, BOB].map(|uid| site.submit_as(uid, "").unwrap());
    assert_eq!(jobs.map(|job| site.status(job)), ["RUNNING", "RUNNING", "AssocMaxJobsLimit"]);
}

#[test]
fn a_job_that_can_never_start_is_warned_of_or_with_deny_on_limit_refused() {
    let mut site = team("MaxTRESPerJob=cpu=2 MaxWallDurationPerJob=10");
    let submission = Submission { token: site.token(), ..submission("c=3") };
    let Ok(Answer::Submitted { job, warnings }) = site.offer(ALICE, submission) else { panic!() };
    assert!(warnings[0].contains("MaxTRESPerJob=cpu=2, and the job needs 3"), "{warnings:?}");
    assert_eq!((site.status(job), site.job(job).time_limit().seconds()), ("AssocMaxCpuPerJobLimit", Some(600)));
    site.add_qos(Qos { flags: vec![QosFlag::DenyOnLimit], ..qos("strict", "MaxWallDurationPerJob=20") });
    assert_eq!(site.try_submit("q=strict t=21").unwrap_err().kind, RefusalKind::Policy);
    let longer = site.submit("q=strict t=20");
    assert_eq!(site.status(longer), "RUNNING", "a QOS's limit comes before the association's");
}

#[test]
fn an_arrays_tasks_count_one_each_and_no_update_gets_round_a_limit_on_submissions() {
    let mut site = team("");
    site.add_qos(qos("small", "MaxSubmitJobs=3 MaxJobs=1"));
    assert!(site.try_submit("q=small a=1-4").unwrap_err().detail.starts_with("QOSMaxSubmitJobPerUserLimit"));
    site.submit("q=small a=1-3");
    assert_eq!(site.queue(), ["1_1 RUNNING", "1_[2-3] QOSMaxJobsPerUserLimit"]);
    let (job, update) = (site.submit("H"), JobUpdate { qos: Some("small".into()), ..Default::default() });
    assert_eq!(site.order(ALICE, job, job_order::Verb::Update(update)), [RefusalKind::Policy]);
    assert!(site.submit_as(BOB, "q=small").is_ok());
}

#[test]
fn a_range_of_nodes_shrinks_to_what_the_limit_allows() {
    let mut site = team("MaxTRESPerJob=node=1");
    let job = site.submit("N=1 max-nodes=2");
    assert_eq!(site.job(job).shares().len(), 1);
}

#[test]
fn an_account_that_has_used_its_minutes_runs_nothing_until_its_usage_is_reset() {
    let mut site = team("GrpTRESMins=cpu=4");
    let first = site.submit("c=2");
    site.wait(110);
    assert_eq!(site.status(first), "RUNNING");
    site.wait(10);
    site.clear(first);
    let second = site.submit("");
    assert_eq!([site.status(first), site.status(second)], ["TIMEOUT", "AssocGrpCPUMinutesLimit"]);
    let reset = account("team", "root", "").into_iter().map(Into::into).collect();
    site.edit(Uid::ROOT, RosterEdit { reset, ..Default::default() }).unwrap();
    assert_eq!(site.status(second), "RUNNING");
}

#[test]
fn a_job_that_could_pass_the_budget_waits_for_others_to_end_early_or_for_the_next_month() {
    let mut site = team(&format!("Budget={}", 10 * Money::UNIT.0));
    let tariff = Some(Tariff { price: "12".parse().ok(), product: None });
    for node in ["node1", "node2"] {
        let spec = NodeSpec { tariff: tariff.clone(), ..node_spec("first") };
        site.run(Command::Register { node: node.into(), spec, fault: None }).unwrap();
    }
    // Half a node for an hour costs 6.
    let jobs = ["c=2 t=60"; 3].map(|words| site.submit(words));
    assert_eq!(site.status(jobs[1]), "AssocBudgetLimit");
    site.wait(1800);
    site.finish(jobs[0], 0);
    assert_eq!(site.status(jobs[1]), "RUNNING");
    site.wait(900);
    site.finish(jobs[1], 0);
    assert!(site.why(jobs[2]).contains("Budget=10.00, of which 4.50 is spent this month"), "{}", site.why(jobs[2]));
    site.wait(31 * 86_400);
    assert_eq!(site.status(jobs[2]), "RUNNING");
}
