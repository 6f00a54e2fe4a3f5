//! Which cores a job or step gets.

use model::{IndexSet, Inventory, Megabytes, NodeSpec, RefusalKind, StepId};
use stokehold_scheduler::{Command, Report};

use crate::cluster::{Cluster, layout, machine, node_spec, numbers};

fn two_sockets() -> Inventory {
    machine(2, 4, 2, &[])
}

#[test]
fn a_job_gets_whole_cores_and_as_few_sockets_as_it_may() {
    let cases = [
        ("", "node1 0-1"),
        ("n=3", "node1 0-3"),
        ("N=2 n=4", "node1 0-1; node2 0-1"),
        ("N=2 n=16", "node1 0-13; node2 0-1"),
        ("n=4 sockets=2", "node1 0-1,8-9"),
        ("n=4 threads=1", "node1 0-7"),
        ("c=12", "node1 0-11"),
        ("n=2 c=3", "node1 0-5"),
        ("n=2 c=3 per-core=1", "node1 0-7"),
        ("n=12 per-core=1", "node1 0-15; node2 0-7"),
        ("n=2 c=2 per-socket=1", "node1 0-1,8-9"),
        ("n=3 per-socket=1", "node1 0-1,8-9; node2 0-1"),
        ("n=4 per-socket=3", "node1 0-1,8-9"),
        ("n=2 per-socket=2", "node1 0-1"),
        ("c=12 per-socket=1", "node1 0-11"),
        ("n=4 socket-order=cyclic", "node1 0-1,8-9"),
        ("n=4 socket-order=block", "node1 0-3"),
        ("sockets=2 cores=4", "node1 0-1"),
    ];
    for (words, expected) in cases {
        let mut cluster = Cluster::with(&[two_sockets(), two_sockets()]);
        let job = cluster.submit(words);
        assert_eq!(numbers(cluster.job(job).allocated()), expected, "{words}");
    }
}

#[test]
fn memory_for_each_cpu_counts_the_threads_that_the_job_may_use() {
    let cases = [
        ("mem-per-cpu=100", "node1:1t/2c/200M"),
        ("mem-per-cpu=100 threads=1", "node1:1t/2c/100M"),
        ("mem-per-cpu=100 threads=1 exclusive", "node1:1t/16c/800M"),
    ];
    for (words, expected) in cases {
        let mut cluster = Cluster::with(&[two_sockets()]);
        let job = cluster.submit(words);
        assert_eq!(layout(cluster.job(job).allocated()), expected, "{words}");
    }
}

#[test]
fn what_no_node_has_is_refused_with_the_option_that_asks_for_it() {
    let cases = [
        ("sockets=4", "--sockets-per-node=4, but the most that a node has is 2"),
        ("sockets=2 cores=8", "--cores-per-socket=8"),
        ("threads=4", "--threads-per-core=4"),
        ("N=1 max-nodes=1 n=9 threads=1", "needs 9 CPUs on one node, but with 1 thread of each core the largest has 8"),
        ("n=3 per-socket=1", "--ntasks-per-socket"),
        ("n=9 per-core=1", "--ntasks-per-core"),
        ("core-spec=8", "--core-spec"),
        ("tmp=1G", "--tmp=1G, but the largest local disk has 0"),
    ];
    for (words, cause) in cases {
        let refusal = Cluster::with(&[two_sockets()]).try_submit(words).unwrap_err();
        assert_eq!(refusal.kind, RefusalKind::NodeConfiguration, "{words}");
        assert!(refusal.detail.to_string().contains(cause), "{words}: {}", refusal.detail);
    }
}

#[test]
fn a_job_goes_to_the_fullest_numa_domain_that_holds_it() {
    let numa_domains = (0..4).map(|domain| IndexSet::counted(4 * domain, 4)).collect();
    let mut cluster = Cluster::with(&[Inventory { numa_domains, ..machine(2, 8, 1, &[]) }]);
    for (words, expected) in [("c=3", "0-2"), ("c=2", "4-5"), ("c=6", "8-13"), ("", "3"), ("c=2", "6-7")] {
        let job = cluster.submit(words);
        assert_eq!(cluster.job(job).allocated()[0].cpus.to_string(), expected, "{words}");
    }
}

#[test]
fn a_job_passes_over_a_node_that_would_split_it_unless_that_could_delay_another() {
    let fragmented = || {
        let mut cluster = Cluster::with(&[machine(2, 4, 1, &[]), machine(2, 4, 1, &[])]);
        cluster.submit("w=node1 n=4 per-socket=2");
        cluster
    };
    let mut cluster = fragmented();
    let job = cluster.submit("c=4");
    assert_eq!(numbers(cluster.job(job).allocated()), "node2 0-3");

    let mut cluster = fragmented();
    cluster.submit_unaudited(["c=4".to_owned(), "exclusive".to_owned()].into_iter());
    cluster.wait(1);
    assert_eq!(numbers(cluster.one(2).allocated()), "node1 2-3,6-7");
    assert_eq!(cluster.status(3), "RUNNING");
}

#[test]
fn no_job_gets_the_cores_or_the_memory_that_are_kept_for_the_system() {
    let node = Inventory { system_cpus: IndexSet::counted(14, 2), system_memory: Megabytes(2000), ..two_sockets() };
    let mut cluster = Cluster::with(&[node]);
    assert_eq!(cluster.try_submit("c=15").unwrap_err().kind, RefusalKind::NodeConfiguration);
    assert_eq!(cluster.try_submit("mem=14001").unwrap_err().kind, RefusalKind::NodeConfiguration);
    let job = cluster.submit("exclusive");
    assert_eq!(layout(cluster.job(job).allocated()), "node1:1t/14c/14000M");
}

#[test]
fn specialised_cores_are_held_by_the_job_and_kept_from_its_steps() {
    for (words, expected) in [("core-spec=2", "0-5,8-13"), ("core-spec=1", "0-13"), ("thread-spec=1", "0-14")] {
        let mut cluster = Cluster::with(&[two_sockets()]);
        let job = cluster.submit(words);
        let step = cluster.step(job, "").unwrap();
        assert_eq!(cluster.job(job).allocated()[0].cpus.len(), 16);
        for step in [StepId::BATCH, step] {
            assert_eq!(cluster.job(job).step(step).unwrap().allocation.nodes[0].cpus.to_string(), expected, "{words}");
        }
    }
}

#[test]
fn steps_share_a_core_only_where_the_job_uses_all_of_its_threads() {
    for (words, expected) in [("n=2", ["0", "1"]), ("n=2 threads=1", ["0-1", "2-3"])] {
        let mut cluster = Cluster::with(&[two_sockets()]);
        let job = cluster.submit(words);
        let cpus = [(); 2].map(|()| {
            let step = cluster.step(job, "n=1 exact").unwrap();
            cluster.job(job).step(step).unwrap().allocation.nodes[0].cpus.to_string()
        });
        assert_eq!(cpus, expected, "{words}");
        assert_eq!(cluster.step(job, "n=1 exact").unwrap_err().kind, RefusalKind::NodesBusy);
        assert_eq!(cluster.step(job, "n=3").unwrap_err().kind, RefusalKind::TooManyCpus);
    }
}

#[test]
fn local_disk_runs_out_like_memory() {
    let mut cluster = Cluster::with(&[Inventory { disk: Megabytes(1000), ..two_sockets() }]);
    let [first, second] = ["tmp=600", "tmp=600"].map(|words| cluster.submit(words));
    assert_eq!(cluster.status(second), "Resources");
    assert!(cluster.why(second).contains("--tmp=600M"), "{}", cluster.why(second));
    cluster.finish(first, 0);
    assert_eq!(cluster.status(second), "RUNNING");
}

#[test]
fn backfill_leaves_a_waiting_job_the_very_socket_that_it_needs() {
    let mut cluster = Cluster::with(&[machine(2, 4, 1, &[0])]);
    let running = cluster.submit("gres=gpu:1 c=2 t=10");
    let waiting = cluster.submit("gres=gpu:1 c=4 enforce");
    let passing = cluster.submit("c=2");
    assert_eq!(numbers(cluster.job(passing).allocated()), "node1 4-5");
    cluster.finish(running, 0);
    assert_eq!(numbers(cluster.job(waiting).allocated()), "node1 0-3 gpu:0");
}

#[test]
fn a_core_whose_threads_were_given_to_two_jobs_is_free_only_when_both_have_ended() {
    let mut cluster = Cluster::with(&[machine(1, 6, 1, &[])]);
    let jobs = [(); 3].map(|()| cluster.submit(""));
    // The audit would refuse what follows, as a release that handed out single threads has left it.
    let spec = NodeSpec { inventory: machine(1, 3, 2, &[]), ..node_spec("first") };
    cluster.run_without_planning(Command::Register { node: "node1".into(), spec, fault: None }).unwrap();
    let ended = Report::StepEnded { step: StepId::BATCH, result: Default::default(), timed_out: false };
    for report in [ended, Report::Cleared] {
        cluster
            .run_without_planning(Command::Report { node: "node1".into(), job: jobs[0], attempt: 0, report })
            .unwrap();
    }
    let job = cluster.submit("");
    assert_eq!(numbers(cluster.job(job).allocated()), "node1 4-5");
}

#[test]
fn a_waiting_job_shows_the_cpus_that_it_asks_for() {
    let mut cluster = Cluster::with(&[two_sockets()]);
    for (words, cpus, memory) in [("n=3", 3, 3000), ("n=4 threads=1 mem-per-cpu=100", 4, 400), ("mem=500", 1, 500)] {
        let job = cluster.submit(&format!("H {words}"));
        let status = cluster.view(job);
        assert_eq!((status.cpus, status.memory.0, status.billing), (cpus, memory, cpus.into()), "{words}");
    }
}

#[test]
fn a_step_is_held_to_what_it_says_of_sockets_and_not_to_what_its_job_said() {
    let mut cluster = Cluster::with(&[two_sockets()]);
    let job = cluster.submit("n=2 per-socket=1 exclusive");
    for words in ["sockets=4", "cores=9", "n=4 per-socket=1"] {
        assert_eq!(cluster.step(job, words).unwrap_err().kind, RefusalKind::TooManyCpus, "{words}");
    }
    for (words, expected) in [("n=2 exact", "0,8"), ("n=4 exact", "1-4")] {
        let step = cluster.step(job, words).unwrap();
        assert_eq!(cluster.job(job).step(step).unwrap().allocation.nodes[0].cpus.to_string(), expected, "{words}");
    }
}
