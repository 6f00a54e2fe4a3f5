//! Nodes and controllers that fall silent.

use nix::sys::signal::Signal;

use crate::cluster::until;
use crate::start;

#[test]
fn a_silent_node_gets_no_new_work_and_keeps_its_job_until_an_administrator_sets_it_down() {
    let cluster = start(2, &[]);
    cluster.sh("sbatch -Q --wrap 'echo $SLURMD_NODENAME >>runs; sleep 600'");
    cluster.await_output("cat runs", "node1");
    cluster.signal("node1", Signal::SIGSTOP);
    cluster.await_node("node1", "mixed* none");
    assert_eq!(cluster.sh("srun printenv SLURMD_NODENAME; squeue -h -j 1 -o '%T %N'"), "node2\nRUNNING node1");
    cluster.sh("scontrol update NodeName=node1 State=DOWN Reason=smoke");
    cluster.await_output("cat runs", "node1\nnode2");
    cluster.signal("node1", Signal::SIGCONT);
    cluster.await_node("node1", "down smoke");
    cluster.sh("scontrol update NodeName=node1 State=RESUME");
    cluster.await_node("node1", "idle none");
}

#[test]
fn a_node_dials_again_when_the_controller_is_silent_and_its_job_rides_that_out() {
    let cluster = start(1, &["controller.node-timeout=5"]);
    cluster.sh("sbatch -Q --wrap 'echo run >>runs; until [ -e stop ]; do sleep 0.05; done'");
    cluster.await_output("cat runs", "run");
    cluster.signal("controller", Signal::SIGSTOP);
    until("the node has given the link up", || cluster.log("node1").contains("silent for"));
    cluster.signal("controller", Signal::SIGCONT);
    cluster.sh("touch stop");
    cluster.await_job("1", "COMPLETED");
    assert_eq!(cluster.read("runs"), "run\n");
}
