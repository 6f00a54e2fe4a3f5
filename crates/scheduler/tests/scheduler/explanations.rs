//! What `stokehold why` and `squeue --start` say, and what they keep from a user where jobs are private.

use model::*;
use model::{ClusterOrder, JobAction};
use stokehold_scheduler::{Answer, Command, Viewer};

use crate::associations::qos;
use crate::cluster::{ALICE, BOB, Cluster, caller};
use crate::reservations::reservation;

#[test]
fn a_job_whose_room_is_promised_to_one_in_another_partition_waits_behind_that() {
    let mut cluster = Cluster::new(2);
    let jobs = ["p=short exclusive", "p=short N=2 exclusive", "t=60"].map(|words| cluster.submit(words));
    assert!(cluster.why(jobs[2]).contains("waits behind another job"), "{}", cluster.why(jobs[2]));
    assert_eq!(cluster.view(jobs[2]).expected_start, Some(Time::from_seconds(1200)));
}

#[test]
fn a_reservation_is_not_blamed_for_a_job_that_has_room_outside_it() {
    let mut cluster = Cluster::new(3);
    cluster.arrange(ClusterOrder::CreateReservation(reservation("class", "node3", (30, 90), &[]))).unwrap();
    let jobs = ["w=node1 exclusive t=10", "N=2 exclusive x=node3 t=10", "t=60"].map(|words| cluster.submit(words));
    assert!(cluster.why(jobs[2]).contains("waits behind job 2"), "{}", cluster.why(jobs[2]));
}

#[test]
fn neither_an_explanation_nor_a_refused_order_tells_of_a_private_job() {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.private_jobs = true);
    let failed = cluster.submit("");
    cluster.finish(failed, 42);
    cluster.submit("exclusive");
    let first = cluster.submit_as(BOB, "").unwrap();
    let behind = cluster.submit("");
    let dependent = cluster.submit_as(BOB, "d=afterok:1").unwrap();
    let why = |uid, job| Viewer::new(&cluster.state, cluster.now).for_reader(&caller(uid)).explain(cluster.job(job));
    assert!(why(BOB, first).contains("running jobs are using node1"), "{}", why(BOB, first));
    assert!(why(Uid::ROOT, first).contains("running jobs (2) are"), "{}", why(Uid::ROOT, first));
    assert!(why(ALICE, behind).contains("behind another job"), "{}", why(ALICE, behind));
    assert!(why(BOB, dependent).contains("job 1 did not succeed"), "{}", why(BOB, dependent));

    assert_eq!(cluster.order(BOB, behind, JobAction::Cancel), [RefusalKind::InvalidJob]);
    let filter = JobFilter { users: vec![ALICE], ..Default::default() };
    let token = cluster.token();
    let order = JobOrder { filter, verb: JobAction::Cancel };
    let answer = cluster.run(Command::Order { caller: caller(BOB), token, order, recalled: Vec::new() });
    assert_eq!(answer.unwrap(), Answer::Ordered { refusals: Vec::new(), reached: Vec::new() });
}

#[test]
fn requirements_that_no_node_meets_are_named_as_the_cause() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("requires=Memory>9000");
    assert!(cluster.why(job).ends_with("meets its requirements: Memory>9000"), "{}", cluster.why(job));
}

#[test]
fn one_listing_sizes_the_same_request_by_each_jobs_own_qos() {
    let mut cluster = Cluster::new(2);
    cluster.add_qos(Qos { flags: vec![QosFlag::PartitionMinNodes], ..qos("small", "") });
    let jobs = ["H n=2", "H n=2 q=small"].map(|words| cluster.submit(words));
    cluster.configure(|policy| policy.partitions[0].min_nodes = Some(2));
    let mut viewer = Viewer::new(&cluster.state, cluster.now);
    assert_eq!(jobs.map(|job| viewer.status(cluster.job(job)).nodes), [2, 1]);
}
