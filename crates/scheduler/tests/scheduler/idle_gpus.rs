//! What nodes measure of a job's GPUs, and a partition's rule for idle ones.

use model::{ClusterOrder, GpuUsage, JobAction, JobId, JobState, Partition, Reason, TimeLimit, Uid};
use stokehold_scheduler::{GpuIdleness, Report};

use crate::cluster::Cluster;

fn set_limits(cluster: &mut Cluster, warn_seconds: u64, end_seconds: u64) {
    cluster.configure(|policy| {
        policy.partitions[0].idle_gpu_warn = TimeLimit::from_seconds(warn_seconds);
        policy.partitions[0].idle_gpu_end = TimeLimit::from_seconds(end_seconds);
    });
}

fn with_job(warn_seconds: u64, end_seconds: u64) -> (Cluster, JobId) {
    let mut cluster = Cluster::new(1);
    set_limits(&mut cluster, warn_seconds, end_seconds);
    let job = cluster.submit("gres=gpu:1");
    (cluster, job)
}

/// How the job stands after that report.
fn report(cluster: &mut Cluster, id: JobId, idle_seconds: u64, warned_seconds: Option<u64>) -> &'static str {
    cluster.report(id, "node1", Report::GpusIdle(GpuIdleness { idle_seconds, warned_seconds }));
    match cluster.job(id) {
        job if job.ending().is_some() => "ended",
        job if job.idle_gpu_warning().is_some() => "warned",
        _ => "running",
    }
}

#[test]
fn a_job_is_warned_and_then_ended_with_its_cause() {
    let (mut cluster, job) = with_job(60, 100);
    assert_eq!(report(&mut cluster, job, 59, None), "running");
    assert_eq!(report(&mut cluster, job, 60, None), "warned");
    cluster.wait(40);
    assert_eq!(report(&mut cluster, job, 99, Some(40)), "warned");
    assert_eq!(report(&mut cluster, job, 100, Some(40)), "ended");
    let ending = cluster.job(job).ending().unwrap();
    assert_eq!((ending.state, ending.reason, ending.requeue), (JobState::Cancelled, Reason::IdleGpus, None));
}

#[test]
fn however_long_it_has_been_idle_a_job_has_its_whole_grace_from_when_it_was_told() {
    let (mut cluster, job) = with_job(60, 100);
    assert_eq!(report(&mut cluster, job, 9000, Some(9000)), "warned");
    assert_eq!(report(&mut cluster, job, 9000, Some(9000)), "warned");
    cluster.wait(500);
    assert_eq!(report(&mut cluster, job, 9500, None), "warned");
    assert_eq!(report(&mut cluster, job, 9500, Some(39)), "warned");
    assert_eq!(report(&mut cluster, job, 9500, Some(40)), "ended");
}

#[test]
fn work_a_suspension_or_new_limits_withdraw_the_warning() {
    let (mut cluster, job) = with_job(60, 100);
    report(&mut cluster, job, 60, None);
    assert_eq!(report(&mut cluster, job, 0, Some(1)), "running");

    report(&mut cluster, job, 60, None);
    set_limits(&mut cluster, 10, 20);
    cluster.wait(50);
    assert_eq!(report(&mut cluster, job, 110, Some(50)), "running");
    assert_eq!(report(&mut cluster, job, 110, None), "warned");

    cluster.wait(50);
    cluster.order(Uid::ROOT, job, JobAction::Suspend(true));
    assert_eq!(report(&mut cluster, job, 160, Some(50)), "running");
}

#[test]
fn a_partition_does_no_more_than_it_is_set_to_and_never_ends_without_a_warning() {
    for (warn_seconds, expected) in [(0, "running"), (60, "warned")] {
        let (mut cluster, job) = with_job(warn_seconds, 0);
        report(&mut cluster, job, 9000, None);
        cluster.wait(600);
        assert_eq!(report(&mut cluster, job, 9600, Some(600)), expected);
    }
    let harsh = Partition { name: "p".into(), idle_gpu_end: TimeLimit::from_seconds(60), ..Partition::default() };
    assert!(Cluster::new(1).arrange(ClusterOrder::CreatePartition(harsh)).is_err());
}

#[test]
fn each_nodes_figures_count_once_however_often_it_reports_them() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("N=2 gres=gpu:1");
    let report = |percent_sum| Report::ClearedOfGpus(GpuUsage { percent_sum, readings: 1, ..GpuUsage::default() });
    cluster.report(job, "node1", report(100));
    cluster.cancel(job);
    for (node, percent) in [("node1", 100), ("node1", 100), ("node2", 20)] {
        cluster.report(job, node, report(percent));
    }
    assert!(cluster.job(job).is_over());
    assert_eq!(cluster.job(job).run().unwrap().gpu_usage.as_ref().unwrap().mean_hundredths(), Some(6000));
}
