//! Ways round a limit, a budget or an access list, and preemption or waking that would never settle.

use model::ClusterOrder::{CreateReservation, UpdateReservation};
use model::*;
use model::{AssociationEntry, JobAction};
use stokehold_scheduler::Command;

use crate::associations::{account, qos, user};
use crate::cluster::{ALICE, BOB, Cluster, node_spec};
use crate::power::thrifty;
use crate::reservations::reservation;

fn team(nodes: u32, words: &str) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    cluster.put([account("team", "root", words), user(ALICE, "team", "")].concat());
    cluster
}

fn in_partition(account: &str, partition: &str) -> AssociationEntry {
    let key =
        AssociationKey { partition: Some(partition.into()), ..AssociationKey::of_user(account, Person::of(ALICE)) };
    AssociationEntry::Association(Association::new(key, None))
}

#[test]
fn a_job_runs_only_in_the_partitions_that_its_association_is_for() {
    let mut cluster = team(1, "");
    cluster.put(
        [account("guest", "root", ""), vec![in_partition("guest", "short"), in_partition("team", "short")]].concat(),
    );
    let jobs = ["A=guest p=short,batch H", "p=batch,short t=1 H"].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.job(job).partition()), ["short", "batch"]);
}

#[test]
fn naming_a_second_partition_gets_no_job_into_one_that_refuses_it() {
    let changes: [fn(&mut Partition); 2] =
        [|short| short.state = PartitionState::Drain, |short| short.max_memory_per_node = Some(Megabytes(100))];
    for change in changes {
        let mut cluster = Cluster::new(1);
        cluster.configure(|policy| change(&mut policy.partitions[1]));
        let job = cluster.submit("p=short,batch mem=200");
        assert_eq!((cluster.status(job), cluster.job(job).partition().as_str()), ("RUNNING", "batch"));
    }
    let mut cluster = Cluster::new(1);
    cluster.add_qos(qos("none", "MaxSubmitJobs=0"));
    cluster.configure(|policy| policy.partitions[1].qos = Some("none".into()));
    assert_eq!(cluster.try_submit("p=batch,short t=1").unwrap_err().kind, RefusalKind::Policy);
}

#[test]
fn a_partition_that_a_job_is_too_long_for_lends_it_no_tier() {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.partitions[1].tier = Some(2));
    let jobs = ["exclusive", "exclusive", "exclusive p=short,batch t=60"].map(|words| cluster.submit(words));
    cluster.finish(jobs[0], 0);
    assert_eq!(cluster.status(jobs[1]), "RUNNING");
}

#[test]
fn one_order_about_many_jobs_keeps_to_the_limit_on_submissions() {
    let mut cluster = team(1, "");
    cluster.add_qos(qos("small", "MaxSubmitJobs=2"));
    assert_eq!(["H"; 3].map(|words| cluster.submit(words).0), [1, 2, 3]);
    let update = JobAction::Update(Box::new(JobUpdate { qos: Some("small".into()), ..Default::default() }));
    assert_eq!(cluster.order(ALICE, "1,2,3", update), [RefusalKind::Policy]);
    cluster.cancel("1,2");
    cluster.submit("q=small H");
    assert_eq!(cluster.order(ALICE, "1,2", JobAction::Requeue(true)), [RefusalKind::Policy]);
}

#[test]
fn a_job_that_has_ended_is_not_requeued_into_what_its_owner_has_lost() {
    let mut cluster = team(1, "");
    cluster.put([account("grant", "root", ""), user(ALICE, "grant", "")[1..].to_vec()].concat());
    let jobs = ["A=grant", "p=short", ""].map(|words| cluster.submit(words));
    for job in &jobs {
        cluster.finish(job, 0);
    }
    cluster.remove(user(ALICE, "grant", "")[1..].to_vec()).unwrap();
    cluster.configure(|policy| policy.partitions[1].allow_groups = vec![Gid(BOB.0)]);
    let refusals = cluster.order(ALICE, "1,2,3", JobAction::Requeue(false));
    assert_eq!(refusals, [RefusalKind::InvalidAccount, RefusalKind::GroupDenied]);
    assert_eq!(jobs.map(|job| cluster.status(job)), ["COMPLETED", "COMPLETED", "RUNNING"]);
}

#[test]
fn a_waiting_job_does_not_run_in_a_reservation_that_is_now_for_another() {
    for is_new in [true, false] {
        let mut cluster = Cluster::new(1);
        cluster.arrange(CreateReservation(reservation("class", "node1", (10, 20), &[]))).unwrap();
        let job = cluster.submit("R=class begin=1500");
        cluster.wait(if is_new { 1200 } else { 0 });
        let mut other = reservation("class", "node1", (20, 60), &[]);
        other.reservation.users = vec![BOB];
        cluster.arrange(if is_new { CreateReservation(other) } else { UpdateReservation(other) }).unwrap();
        cluster.wait(1500);
        assert_eq!(cluster.status(job), "JobHeldAdmin");
    }
}

#[test]
fn one_unpriced_node_does_not_free_a_job_from_the_budget() {
    let mut cluster = team(2, &format!("Budget={}", 10 * Money::UNIT.0));
    let spec =
        NodeSpec { pricing: Some(NodePricing { price: "24".parse().ok(), product: None }), ..node_spec("first") };
    cluster.run(Command::Register { node: "node1".into(), spec, fault: None }).unwrap();
    let jobs = ["N=2 t=60"; 2].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.status(job)), ["RUNNING", "AssocBudgetLimit"]);
}

#[test]
fn a_job_is_not_refused_because_the_free_cpus_are_scattered_at_present() {
    let mut cluster = team(2, "");
    cluster.add_qos(Qos { flags: vec![QosFlag::DenyOnLimit], ..qos("single", "MaxTRESPerJob=node=1") });
    let others = ["c=2 w=node1", "c=2 w=node2"].map(|words| cluster.submit(words));
    let job = cluster.submit("q=single n=4");
    cluster.finish(others[1], 0);
    assert_eq!(cluster.job(job).holding().to_vec(), ["node2"]);
}

#[test]
fn a_preempted_job_that_also_names_a_higher_partition_does_not_take_the_room_back() {
    let mut cluster = Cluster::new(2);
    cluster.configure(|policy| {
        policy.partitions[0].preempt_mode = PreemptMode::Requeue;
        policy.partitions[1].tier = Some(2);
        let nodes = Some(NodeList { names: vec!["node2".into()] });
        policy.partitions.push(Partition { name: "own".into(), tier: Some(3), nodes, ..Default::default() });
    });
    cluster.submit("p=own exclusive");
    let spilled = cluster.submit("p=own,batch exclusive");
    let urgent = cluster.submit("p=short");
    cluster.clear(spilled);
    assert_eq!((cluster.status(urgent), cluster.job(spilled).attempt), ("RUNNING", 1));
    cluster.finish(urgent, 0);
    cluster.wait(10);
    assert_eq!(cluster.status(spilled), "RUNNING");
}

#[test]
fn without_backfill_nothing_is_preempted_for_a_job_whose_turn_it_is_not() {
    let mut cluster = Cluster::new(2);
    cluster.configure(|policy| {
        policy.partitions[0].preempt_mode = PreemptMode::Requeue;
        policy.partitions[1].tier = Some(2);
        policy.backfill = Backfill::Off;
    });
    let jobs =
        ["p=short exclusive", "exclusive t=5", "p=short N=2 exclusive", "p=short t=1"].map(|job| cluster.submit(job));
    assert_eq!(cluster.status(jobs[1]), "RUNNING");
}

#[test]
fn a_long_queue_of_one_users_jobs_at_a_limit_keeps_no_node_asleep_for_another() {
    let mut cluster = team(1, "GrpJobs=0");
    cluster.configure(|policy| {
        policy.priority.weights.fair_share = Some(0);
        policy.priority.weights.age = Some(0);
        policy.power = thrifty();
    });
    cluster.wait(100);
    cluster.program_ends("node1", None);
    cluster.wait(10);
    cluster.submit_unaudited((1..300).map(|megabytes| format!("mem={megabytes}")));
    cluster.submit_as(BOB, "").unwrap();
    assert_eq!(cluster.state.node("node1").unwrap().power.state, PowerState::PoweringUp);
}
