//! Usage, and the priority that follows from it.

use model::job_order::Verb;
use model::*;
use stokehold_scheduler::standings;

use crate::roster::{account, qos, user};
use crate::site::{ALICE, BOB, Site};

const CAROL: Uid = Uid(1002);

fn shared() -> Site {
    let mut site = Site::new(1);
    site.configure(|policy| (policy.priority.period_seconds, policy.priority.max_age_seconds) = (10, 100_000));
    site.put([account("a", "root", ""), account("b", "root", "")].concat());
    site.put([user(ALICE, "a", ""), user(CAROL, "a", ""), user(BOB, "b", "")].concat());
    site
}

fn usage(site: &Site, account: &str) -> f64 {
    standings(&site.state, site.now).find(|line| line.key == AssociationKey::of_account(account)).unwrap().raw_usage
}

#[test]
fn whoever_is_in_the_account_that_has_used_less_goes_first() {
    let mut site = shared();
    let running = site.submit("exclusive");
    let waiting = [ALICE, CAROL, BOB].map(|uid| site.submit_as(uid, "exclusive").unwrap());
    site.wait(100);
    let views = waiting.map(|job| site.view(job));
    assert_eq!(views.each_ref().map(|view| view.factors.unwrap().fair_share), [0.25, 0.5, 1.0]);
    assert_eq!(views.each_ref().map(|view| view.job.priority), [2501, 5001, 10_001]);
    site.finish(running, 0);
    assert_eq!(waiting.map(|job| site.status(job)), ["Priority", "Resources", "RUNNING"]);
    assert_eq!(site.job(waiting[2]).priority, 10_001);
}

#[test]
fn usage_is_what_ran_halves_in_a_half_life_and_stays_with_the_account_when_its_user_goes() {
    let mut site = shared();
    let job = site.submit("c=2");
    site.wait(25);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Suspend(true)), []);
    site.wait(33);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Suspend(false)), []);
    site.wait(4);
    site.finish(job, 0);
    site.wait(10);
    assert_eq!((usage(&site, "a"), usage(&site, "root")), (58.0, 58.0));
    assert!(
        site.state.next_timer().is_some_and(|time| time > site.now.plus_seconds(100)),
        "an idle cluster reckons nothing"
    );
    site.remove(user(ALICE, "a", "")).unwrap();
    site.configure(|policy| policy.priority.half_life_seconds = 1000);
    site.wait(1000);
    site.submit_as(BOB, "").unwrap();
    assert_eq!(usage(&site, "a"), 29.0);
}

#[test]
fn age_counts_from_when_a_job_could_start_and_a_qos_adds_its_part() {
    let mut site = shared();
    site.configure(|policy| policy.priority.weights = Weights { fair_share: Some(0), qos: 100, ..Default::default() });
    site.add_qos(Qos { priority: 7, ..qos("high", "") });
    let running = site.submit("exclusive");
    let (held, early) = (site.submit("exclusive H"), site.submit("exclusive"));
    site.wait(20_000);
    site.release(held);
    let high = site.submit("exclusive q=high nice=30");
    assert_eq!([held, early, high].map(|job| site.view(job).job.priority), [1, 200, 70]);
    site.finish(running, 0);
    assert_eq!([held, early, high].map(|job| site.status(job)), ["Priority", "RUNNING", "Resources"]);
}

#[test]
fn a_user_cannot_ask_for_more_priority_than_the_job_would_have() {
    let mut site = shared();
    assert_eq!(site.try_submit("priority=20000").unwrap_err().kind, RefusalKind::AccessDenied);
    let job = site.submit("H priority=5");
    let spec = &site.job(job).spec;
    assert_eq!((site.view(job).job.priority, spec.priority), (5, None), "it falls with the user's fair share");
    let lower = Verb::Update(JobUpdate { priority: Some(4), ..Default::default() });
    assert_eq!(site.order(Uid::ROOT, job, lower), []);
    let raise = || Verb::Update(JobUpdate { priority: Some(6), ..Default::default() });
    assert_eq!(site.order(ALICE, job, raise()), [RefusalKind::AccessDenied]);
    assert_eq!(site.order(Uid::ROOT, job, raise()), []);
}

#[test]
fn the_expected_start_of_each_job_is_where_the_plan_puts_it() {
    let mut site = Site::new(2);
    site.submit("exclusive t=10");
    let jobs = ["N=2 exclusive t=20", "exclusive t=30", "N=2 exclusive t=5"].map(|words| site.submit(words));
    assert_eq!(jobs.map(|job| site.view(job).expected_start.unwrap().seconds() / 60), [10, 30, 60]);
}
