//! The options that count GPUs and other devices.

use model::RefusalKind::{InvalidGres, TooManyCpus};

use crate::cluster::{ALICE, Cluster, layout, submission};

#[test]
fn the_gpu_options_describe_the_same_gpus() {
    let cases = [
        ("N=1 n=2 gres=gpu:2 gpus-per-task=gpu:1", "node1:2t/2c/2000M/2g"),
        ("N=1 n=1 gres=gpu:2 gpus-per-task=gpu:1", "node1:1t/1c/1000M/2g"),
        ("N=1 gres=gpu:2 gpus-per-task=gpu:1", "node1:2t/2c/2000M/2g"),
        ("n=2 gres=gpu:1 gpus-per-task=gpu:1", "node1:1t/1c/1000M/1g node2:1t/1c/1000M/1g"),
        ("gpus=gpu:4 gres=gpu:2 gpus-per-task=gpu:1", "node1:2t/2c/2000M/2g node2:2t/2c/2000M/2g"),
        ("gpus=gpu:2 gpus-per-task=gpu:1 cpus-per-gpu=2", "node1:2t/4c/4000M/2g"),
        ("n=2 gres=gpu:2 gpus-per-task=gpu:1 cpus-per-gpu=2", "node1:2t/4c/4000M/2g"),
    ];
    for (words, expected) in cases {
        let mut cluster = Cluster::new(3);
        let job = cluster.submit(words);
        assert_eq!(layout(cluster.job(job).allocated()), expected, "{words}");
    }
}

#[test]
fn each_gpu_has_its_tasks_on_its_own_node() {
    let cases = [
        ("N=2 n=4 per-gpu=2", "node1:2t/2c/2000M/1g node2:2t/2c/2000M/1g"),
        ("gpus=gpu:3 per-gpu=2", "node1:4t/4c/4000M/2g node2:2t/2c/2000M/1g"),
        ("n=6 per-gpu=3", "node1:3t/3c/3000M/1g node2:3t/3c/3000M/1g"),
        ("n=5 per-gpu=2", "node1:4t/4c/4000M/2g node2:1t/1c/1000M/1g"),
        ("N=2 gres=gpu:1 per-gpu=3", "node1:3t/3c/3000M/1g node2:3t/3c/3000M/1g"),
        ("N=2 per-node=2 per-gpu=2", "node1:2t/2c/2000M/1g node2:2t/2c/2000M/1g"),
    ];
    for (words, expected) in cases {
        let mut cluster = Cluster::new(3);
        let job = cluster.submit(words);
        assert_eq!(layout(cluster.job(job).allocated()), expected, "{words}");
    }
}

#[test]
fn counts_that_disagree_are_refused() {
    for words in [
        "N=1 n=3 gres=gpu:2 gpus-per-task=gpu:1",
        "gres=gpu:1 gpus-per-task=gpu:2",
        "gpus=gpu:3 gres=gpu:2",
        "gpus=gpu:a100:2 gpus-per-task=gpu:v100:1",
        "per-gpu=2",
        "n=2 gpus=gpu:2 per-gpu=2",
        "n=2 gres=gpu:2 per-gpu=2",
        "per-node=3 gres=gpu:2 per-gpu=2",
        "n=2 gpus-per-task=gpu:1 per-gpu=2",
    ] {
        assert_eq!(Cluster::new(3).offer(ALICE, submission(words)).unwrap_err().kind, InvalidGres, "{words}");
    }
}

#[test]
fn a_step_keeps_its_jobs_tasks_for_each_gpu_where_it_can() {
    let cases = [
        ("N=2 n=6 per-gpu=2 exclusive", "", "node1:4t/4c/4000M/2g node2:2t/4c/4000M/1g"),
        ("N=2 n=4 per-gpu=2", "n=2", "node1:2t/2c/2000M/1g"),
        ("N=2 n=4 per-gpu=2", "N=2 n=2", "node1:1t/2c/2000M/1g node2:1t/2c/2000M/1g"),
        ("c=4 gres=gpu:2", "per-gpu=2", "node1:4t/4c/4000M/2g"),
    ];
    for (job, words, expected) in cases {
        let mut cluster = Cluster::new(2);
        let job = cluster.submit(job);
        let step = cluster.step(job, words).unwrap();
        assert_eq!(layout(&cluster.job(job).step(step).unwrap().allocation.nodes), expected, "{words}");
    }
}

#[test]
fn an_arbitrary_list_gives_each_node_the_cpus_and_gpus_of_its_tasks() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("m=arbitrary w=node2,node1,node2 n=3 gpus-per-task=gpu:1");
    assert_eq!(layout(cluster.job(job).allocated()), "node1:1t/1c/1000M/1g node2:2t/2c/2000M/2g");
    assert_eq!(cluster.step(job, "m=arbitrary w=node1,node1").unwrap_err().kind, TooManyCpus);
}
