//! Reservations, and partitions that `scontrol` has changed.

use model::ClusterOrder;
use model::*;
use stokehold_scheduler::Answer;

use crate::cluster::{ALICE, BOB, Cluster};

/// For alice, between two times in minutes.
pub fn reservation(name: &str, nodes: &str, (start, end): (i64, i64), flags: &[ReservationFlag]) -> ReservationOrder {
    let reservation = Reservation {
        name: name.into(),
        start: Time::from_seconds(start * 60),
        end: Time::from_seconds(end * 60),
        nodes: nodes.split_whitespace().map(String::from).collect(),
        users: vec![ALICE],
        flags: flags.to_vec(),
        ..Default::default()
    };
    ReservationOrder { reservation, stem: "alice".into(), ..Default::default() }
}

#[test]
fn a_job_that_would_reach_into_maintenance_waits_and_is_told_the_longest_limit_that_would_start() {
    let mut cluster = Cluster::new(1);
    cluster
        .arrange(ClusterOrder::CreateReservation(reservation(
            "works",
            "node1",
            (60, 90),
            &[ReservationFlag::Maintenance],
        )))
        .unwrap();
    let long = cluster.submit("t=120");
    let short = cluster.submit("t=60");
    assert_eq!([cluster.status(long), cluster.status(short)], ["ReqNodeNotAvail, Reserved for maintenance", "RUNNING"]);
    assert!(
        cluster.why(long).contains("maintenance reservation works") && cluster.why(long).contains("TimeLimit=60"),
        "{}",
        cluster.why(long)
    );
    assert_eq!(cluster.view(long).expected_start, Some(Time::from_seconds(5400)));
    cluster.finish(short, 0);
    cluster.wait(5399);
    assert_eq!(cluster.status(long), "ReqNodeNotAvail, Reserved for maintenance");
    cluster.wait(1);
    assert_eq!((cluster.status(long), cluster.state.reservations().count()), ("RUNNING", 0));
}

#[test]
fn its_own_jobs_start_with_it_and_end_with_it_and_a_daily_one_comes_again() {
    let mut cluster = Cluster::new(2);
    cluster
        .arrange(ClusterOrder::CreateReservation(reservation("class", "node2", (10, 20), &[ReservationFlag::Daily])))
        .unwrap();
    assert_eq!(cluster.submit_as(BOB, "R=class").unwrap_err().kind, RefusalKind::ReservationDenied);
    let jobs = ["R=class exclusive"; 2].map(|words| cluster.submit(words));
    assert_eq!((cluster.status(jobs[0]), cluster.state.next_timer()), ("Reservation", Some(Time::from_seconds(600))));
    cluster.wait(600);
    assert_eq!(cluster.job(jobs[0]).holding().to_vec(), ["node2"]);
    assert_eq!(
        cluster.arrange(ClusterOrder::DeleteReservation("class".into())).unwrap_err().kind,
        RefusalKind::ReservationBusy
    );
    cluster.wait(600);
    cluster.clear(jobs[0]);
    assert_eq!(jobs.map(|job| cluster.status(job)), ["TIMEOUT", "Reservation"]);
    cluster.wait(86_400 - 600);
    assert_eq!(cluster.status(jobs[1]), "RUNNING");
}

#[test]
fn nodes_are_chosen_clear_of_jobs_and_of_other_reservations() {
    let mut cluster = Cluster::new(3);
    cluster.submit("w=node1 t=30");
    let mut create = |order| cluster.arrange(ClusterOrder::CreateReservation(order)).map_err(|refusal| refusal.kind);
    assert_eq!(create(reservation("", "node1", (10, 20), &[])), Err(RefusalKind::NodesBusy));
    assert_eq!(create(reservation("", "node2", (10, 20), &[])), Ok(Answer::Created("alice_1".into())));
    assert_eq!(create(reservation("", "node2", (15, 25), &[])), Err(RefusalKind::ReservationOverlap));
    let counted = |count| ReservationOrder { node_count: Some(count), ..reservation("some", "", (15, 25), &[]) };
    assert_eq!(create(counted(2)), Err(RefusalKind::NodesBusy));
    create(counted(1)).unwrap();
    assert_eq!(cluster.state.reservations().last().unwrap().nodes, ["node3"]);
}

#[test]
fn backfill_does_not_delay_a_job_that_waits_for_a_reservation_to_end() {
    let mut cluster = Cluster::new(2);
    cluster.arrange(ClusterOrder::CreateReservation(reservation("class", "node2", (0, 60), &[]))).unwrap();
    let jobs = ["N=2 exclusive t=10", "t=61", "t=60"].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.job(job).is_running()), [false, false, true]);
}

#[test]
fn what_scontrol_made_of_a_partition_stands_until_the_settings_change_that_partition() {
    let mut cluster = Cluster::new(2);
    let short =
        Partition { max_nodes: Some(1), default: true, ..cluster.state.policy().partition("short").unwrap().clone() };
    cluster.arrange(ClusterOrder::UpdatePartition(short)).unwrap();
    cluster.configure(|policy| policy.kill_grace_seconds = 5);
    assert_eq!(cluster.try_submit("N=2").unwrap_err().kind, RefusalKind::InvalidNodeCount);
    assert_eq!(cluster.try_submit("n=6").unwrap_err().kind, RefusalKind::InvalidNodeCount);
    let job = cluster.submit("");
    assert_eq!(cluster.job(job).partition(), "short");
    assert_eq!(
        cluster.arrange(ClusterOrder::DeletePartition("short".into())).unwrap_err().kind,
        RefusalKind::PartitionBusy
    );
    cluster.configure(|policy| policy.partitions[1].max_time = TimeLimit::UNLIMITED);
    assert!(cluster.try_submit("N=2 p=short").is_ok());
    assert_eq!(cluster.state.policy().partitions.iter().filter(|partition| partition.default).count(), 1);
}

#[test]
fn a_partition_that_is_not_for_the_user_is_refused_or_left_out() {
    let mut cluster = Cluster::new(1);
    cluster
        .arrange(ClusterOrder::CreatePartition(Partition {
            name: "own".into(),
            allow_groups: vec![Gid(BOB.0)],
            ..Default::default()
        }))
        .unwrap();
    assert_eq!(cluster.try_submit("p=own").unwrap_err().kind, RefusalKind::GroupDenied);
    let job = cluster.submit("p=own,batch H");
    assert_eq!(cluster.job(job).partition(), "batch");
    let update = JobUpdate { partitions: Some("own".into()), ..Default::default() };
    assert_eq!(cluster.order(ALICE, job, JobAction::Update(Box::new(update))), [RefusalKind::GroupDenied]);
    assert!(cluster.submit_as(BOB, "p=own").is_ok());
}

fn reserved(nodes: u32, minutes: (i64, i64), flags: &[ReservationFlag]) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    cluster.arrange(ClusterOrder::CreateReservation(reservation("r", "node1", minutes, flags))).unwrap();
    cluster
}

#[test]
fn the_jobs_of_a_flexible_reservation_start_before_it_spread_beyond_it_and_outlast_it() {
    let mut cluster = reserved(2, (10, 20), &[ReservationFlag::Flexible]);
    let [wide, next] = ["R=r N=2 exclusive t=60", "R=r t=60"].map(|words| cluster.submit(words));
    assert_eq!(cluster.nodes(wide), "node[1-2]");
    assert_eq!(cluster.view(next).expected_start, Some(Time::from_seconds(3600)));
    cluster.wait(30 * 60);
    assert_eq!((cluster.status(wide), cluster.state.reservations().count()), ("RUNNING", 0));
    cluster.finish(wide, 0);
    assert_eq!(cluster.status(next), "RUNNING");
}

#[test]
fn a_reservation_may_let_its_waiting_jobs_go_at_its_end_but_not_into_a_partition_that_needs_one() {
    for (needs_one, status) in [(false, "RUNNING"), (true, "Reservation")] {
        let mut cluster = reserved(1, (0, 10), &[ReservationFlag::ReleasesJobs]);
        cluster.configure(|policy| policy.partitions[0].requires_reservation = needs_one);
        let [first, second] = ["R=r exclusive"; 2].map(|words| cluster.submit(words));
        cluster.wait(600);
        cluster.clear(first);
        assert_eq!(cluster.status(second), status);
    }
}

#[test]
fn a_magnetic_reservation_takes_its_users_jobs_that_end_in_time_and_for_one_attempt() {
    let mut cluster = reserved(1, (0, 60), &[ReservationFlag::Magnetic]);
    let others = cluster.submit_as(BOB, "t=5").unwrap();
    let [long, array, short] = ["t=61", "t=5 a=1-9%2", "t=5"].map(|words| cluster.submit(words));
    assert_eq!([others, long, short].map(|job| cluster.job(job).is_running()), [false, false, true]);
    assert_eq!([1, 2, 3].map(|task| cluster.one(format!("{array}_{task}")).is_running()), [true, true, false]);
    assert_eq!(cluster.job(short).spec.resources.reservation.as_deref(), Some("r"));
    assert_eq!(cluster.job(array).spec.resources.reservation, None);
    assert_eq!(cluster.order(ALICE, short, JobAction::Requeue(true)), []);
    cluster.clear(short);
    assert_eq!((cluster.job(short).is_pending(), &cluster.job(short).spec.resources.reservation), (true, &None));
}

#[test]
fn a_floating_reservation_keeps_long_jobs_off_its_nodes_for_as_long_as_it_stands() {
    let mut cluster = Cluster::new(1);
    let mut order = reservation("r", "node1", (10, 20), &[ReservationFlag::Floating]);
    order.reservation.floating = Some(Floating { lead_seconds: 600, length_seconds: Some(600) });
    cluster.arrange(ClusterOrder::CreateReservation(order)).unwrap();
    let long = cluster.submit("t=11");
    cluster.wait(86_400);
    let short = cluster.submit("t=10");
    assert_eq!([long, short].map(|job| cluster.job(job).is_running()), [false, true]);
    assert!(cluster.why(long).contains("TimeLimit=10"), "{}", cluster.why(long));
    assert_eq!(cluster.view(long).expected_start, None);
    assert_eq!(cluster.try_submit("R=r").unwrap_err().kind, RefusalKind::InvalidReservation);
    cluster.arrange(ClusterOrder::DeleteReservation("r".into())).unwrap();
    assert_eq!(cluster.status(long), "RUNNING");
}
