//! Usage, and the priority that follows from it.

use model::JobAction;
use model::*;
use stokehold_scheduler::fair_shares;

use crate::associations::{account, qos, user};
use crate::cluster::{ALICE, BOB, Cluster};

const CAROL: Uid = Uid(1002);

fn shared() -> Cluster {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| (policy.priority.period_seconds, policy.priority.max_age_seconds) = (10, 100_000));
    cluster.put([account("a", "root", ""), account("b", "root", "")].concat());
    cluster.put([user(ALICE, "a", ""), user(CAROL, "a", ""), user(BOB, "b", "")].concat());
    cluster
}

pub fn usage(cluster: &Cluster, account: &str) -> f64 {
    fair_shares(&cluster.state, cluster.now)
        .find(|line| line.key == AssociationKey::of_account(account))
        .unwrap()
        .raw_usage
}

#[test]
fn whoever_is_in_the_account_that_has_used_less_goes_first() {
    let mut cluster = shared();
    let running = cluster.submit("exclusive");
    let waiting = [ALICE, CAROL, BOB].map(|uid| cluster.submit_as(uid, "exclusive").unwrap());
    cluster.wait(100);
    let views = waiting.map(|job| cluster.view(job));
    assert_eq!(views.each_ref().map(|view| view.factors.as_ref().unwrap().fair_share), [0.25, 0.5, 1.0]);
    assert_eq!(waiting.map(|job| cluster.priority(job)), [2501, 5001, 10_001]);
    cluster.finish(running, 0);
    assert_eq!(waiting.map(|job| cluster.status(job)), ["Priority", "Resources", "RUNNING"]);
    assert_eq!(cluster.job(waiting[2]).priority, 10_001);
}

#[test]
pub fn usage_is_what_ran_halves_in_a_half_life_and_stays_with_the_account_when_its_user_goes() {
    let mut cluster = shared();
    let job = cluster.submit("c=2");
    cluster.wait(25);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Suspend(true)), []);
    cluster.wait(33);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Suspend(false)), []);
    cluster.wait(4);
    cluster.finish(job, 0);
    cluster.wait(10);
    assert_eq!((usage(&cluster, "a"), usage(&cluster, "root")), (58.0, 58.0));
    assert!(
        cluster.state.next_timer().is_some_and(|time| time > cluster.now.plus_seconds(100)),
        "an idle cluster decays no usage"
    );
    cluster.remove(user(ALICE, "a", "")).unwrap();
    cluster.configure(|policy| policy.priority.half_life_seconds = 1000);
    cluster.wait(1000);
    cluster.submit_as(BOB, "").unwrap();
    assert_eq!(usage(&cluster, "a"), 29.0);
}

#[test]
fn age_counts_from_when_a_job_could_start_and_a_qos_adds_its_part() {
    let mut cluster = shared();
    cluster
        .configure(|policy| policy.priority.weights = Weights { fair_share: Some(0), qos: 100, ..Default::default() });
    cluster.add_qos(Qos { priority: 7, ..qos("high", "") });
    let running = cluster.submit("exclusive");
    let held = cluster.submit("exclusive H");
    let early = cluster.submit("exclusive");
    cluster.wait(20_000);
    cluster.release(held);
    let high = cluster.submit("exclusive q=high nice=30");
    assert_eq!([held, early, high].map(|job| cluster.priority(job)), [1, 200, 70]);
    cluster.finish(running, 0);
    assert_eq!([held, early, high].map(|job| cluster.status(job)), ["Priority", "RUNNING", "Resources"]);
}

#[test]
fn a_user_cannot_ask_for_more_priority_than_the_job_would_have() {
    let mut cluster = shared();
    assert_eq!(cluster.try_submit("priority=20000").unwrap_err().kind, RefusalKind::AccessDenied);
    let job = cluster.submit("H priority=5");
    let spec = &cluster.job(job).spec;
    assert_eq!((cluster.priority(job), spec.options.priority), (5, None), "it falls with the user's fair share");
    let lower = JobAction::Update(Box::new(JobUpdate { priority: Some(4), ..Default::default() }));
    assert_eq!(cluster.order(Uid::ROOT, job, lower), []);
    let raise = || JobAction::Update(Box::new(JobUpdate { priority: Some(6), ..Default::default() }));
    assert_eq!(cluster.order(ALICE, job, raise()), [RefusalKind::AccessDenied]);
    assert_eq!(cluster.order(Uid::ROOT, job, raise()), []);
}

#[test]
fn the_expected_start_of_each_job_is_where_the_plan_puts_it() {
    let mut cluster = Cluster::new(2);
    cluster.submit("exclusive t=10");
    let jobs = ["N=2 exclusive t=20", "exclusive t=30", "N=2 exclusive t=5"].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.view(job).expected_start.unwrap().seconds() / 60), [10, 30, 60]);
}
