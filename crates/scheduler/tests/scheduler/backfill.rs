//! The order of backfill, and replaying a log.

use model::*;
use stokehold_scheduler::simulator::replay;

use crate::cluster::{ALICE, BOB, Cluster, submission};
use crate::planner_model::CAROL;

/// Which of alice's and bob's jobs gets the one CPU that comes free, after her jobs have run long and his have not.
fn passes(backfill: Backfill) -> [bool; 2] {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.backfill = backfill);
    cluster.submit("c=2 t=600");
    let long = cluster.submit("t=60");
    let short = cluster.submit_as(BOB, "t=60").unwrap();
    cluster.wait(5);
    cluster.finish(short, 0);
    cluster.submit("t=600");
    cluster.submit("exclusive t=10");
    let jobs = [ALICE, BOB].map(|uid| cluster.submit_as(uid, "t=60").unwrap());
    cluster.wait(3000);
    cluster.finish(long, 0);
    jobs.map(|job| cluster.job(job).is_running())
}

#[test]
fn the_job_whose_owner_ran_the_shortest_passes_first_unless_the_site_says_otherwise() {
    assert_eq!(
        [Backfill::Shortest, Backfill::Priority, Backfill::Off].map(passes),
        [[false, true], [true, false], [false, false]]
    );
}

#[test]
fn a_replay_gives_the_figures_that_were_worked_out_by_hand() {
    let figures = |backfill| {
        let mut cluster = Cluster::new(1).state.head();
        cluster.policy.backfill = backfill;
        let log = [(0, "c=2 t=2", 100), (10, "c=4 t=1", 500), (20, "c=2 t=1", 5), (30, "c=5", 5)];
        let arrival = |(at, words, seconds)| Arrival {
            at: Time::from_seconds(at),
            uid: ALICE,
            request: submission(words).request,
            seconds,
        };
        replay(cluster, log.map(arrival).into())
    };
    // The second waits 90 s and is stopped after 60. The third passes it, or else waits 140 s. The last never fits.
    let easy = figures(Backfill::Priority);
    let fcfs = figures(Backfill::Off);
    assert_eq!(
        (easy.jobs, easy.mean_wait_seconds, easy.mean_bounded_slowdown, easy.utilisation),
        (3, 30.0, 1.5, 450.0 / 640.0)
    );
    assert_eq!((fcfs.max_wait_seconds, fcfs.mean_bounded_slowdown), (140.0, 6.0));
    assert!(easy.first_refusal.unwrap().contains("5 CPUs"));
}

/// Bob's jobs take a minute. Alice's first holds half of the node, and her second waits for all of it.
fn with_a_wide_job_waiting(backfill: Backfill, limit: &str) -> (Cluster, [JobId; 2]) {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.backfill = backfill);
    let habit = cluster.submit_as(BOB, limit).unwrap();
    cluster.wait(60);
    cluster.finish(habit, 0);
    let blocker = cluster.submit(&format!("c=2 {limit}"));
    cluster.wait(600);
    let wide = cluster.submit(&format!("c=4 {limit}"));
    (cluster, [blocker, wide])
}

#[test]
fn a_job_that_is_likely_to_end_in_time_passes_one_that_has_waited_a_minute() {
    for limit in ["t=60", ""] {
        for (backfill, passes) in [(Backfill::Estimates, true), (Backfill::Shortest, false)] {
            let (mut cluster, _) = with_a_wide_job_waiting(backfill, limit);
            let jobs = [CAROL, BOB].map(|uid| cluster.submit_as(uid, limit).unwrap());
            assert!(!cluster.job(jobs[1]).is_running());
            cluster.wait(120);
            assert_eq!(jobs.map(|job| cluster.job(job).is_running()), [false, passes], "{backfill:?} {limit}");
        }
    }
}

#[test]
fn jobs_that_pass_by_estimate_do_not_keep_a_wide_one_waiting_for_ever() {
    for limit in ["t=60", ""] {
        let (mut cluster, [blocker, wide]) = with_a_wide_job_waiting(Backfill::Estimates, limit);
        cluster.wait(120);
        let first = cluster.submit_as(BOB, limit).unwrap();
        cluster.wait(30);
        cluster.finish(blocker, 0);
        // It would overlap the first, as the next would overlap it.
        let second = cluster.submit_as(BOB, limit).unwrap();
        assert_eq!([first, second].map(|job| cluster.job(job).is_running()), [true, false], "{limit}");
        cluster.wait(30);
        cluster.finish(first, 0);
        assert!(cluster.job(wide).is_running(), "{limit}");
    }
}
