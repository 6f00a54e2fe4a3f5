//! The cluster's settings, beside each host's own.

use crate::hosts::Host;

#[test]
fn a_hosts_own_value_wins_and_the_status_names_it() {
    let head = Host::head("tundra");
    let token = head.token("--role compute");
    let mut node = Host::node("n1", &token);
    let login = Host::login("door", &head.token("--role login"));
    login.awaits_node("n1 idle");
    login.sh("stokehold config set compute.weight=7");
    login.awaits("stokehold sinfo -h -o %w", "7");
    assert!(node.fails("stokehold config set compute.weight=1").contains("from a login or controller host"));

    node.configure("snap.mode: compute\ncompute.weight: 9\ncontroller.kill-grace: 1");
    node.start(&["gateway", "compute"]);
    login.awaits("stokehold sinfo -h -o %w", "9");
    login.awaits(
        "stokehold status | grep -o 'n1: its own .*'",
        "n1: its own compute.weight=9 wins over the cluster's 7",
    );
    login.awaits(
        "stokehold status | grep -o 'its own controller.*'",
        "its own controller.kill-grace=1 has no effect, as the cluster's is 30",
    );
}
