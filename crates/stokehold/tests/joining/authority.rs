//! `stokehold ca rotate`. `tests/hosts` has it with a standby, under load.

use crate::hosts::Host;

#[test]
fn a_node_that_was_away_for_two_rotations_comes_back_by_itself_and_a_revoked_one_does_not() {
    let mut head = Host::head("tundra");
    let mut away = Host::node("n1", &head.token("--role compute"));
    let mut revoked = Host::node("n2", &head.token("--role compute"));
    away.awaits("stokehold sinfo -h -o '%N %t'", "n[1-2] idle");
    let unused = head.token("--role compute");
    for node in [&mut away, &mut revoked] {
        node.stop(&["gateway", "compute"]);
    }
    let before = head.sh("stokehold ca show");
    head.sh("stokehold host revoke n2; stokehold ca rotate 2>&1; stokehold ca rotate 2>&1");
    assert_ne!(head.sh("stokehold ca show"), before);
    head.start(&["controller"]);
    for node in [&mut away, &mut revoked] {
        node.start(&["gateway", "compute"]);
    }
    head.awaits("stokehold sinfo -h -n n1 -o %t", "idle");
    assert_eq!(away.sh("stokehold sinfo -h -n n1 -o %t"), "idle");
    assert_eq!(head.sh("stokehold srun -w n1 printenv SLURMD_NODENAME"), "n1");
    revoked.awaits("stokehold doctor | grep -o revoked | head -1", "revoked");
    let _late = Host::node("n3", &unused);
    head.awaits("stokehold sinfo -h -n n3 -o %t", "idle");
}

#[test]
fn after_a_rebuild_from_a_backup_with_the_old_ca_a_node_returns_with_a_new_token() {
    let mut head = Host::head("tundra");
    let mut node = Host::node("n1", &head.token("--role compute"));
    head.awaits_node("n1 idle");
    let place = format!("--state {} --config {}", head.path("state").display(), head.path("stokehold.yaml").display());
    head.sh(&format!("stokehold backup old.backup --only journal {place} 2>&1; stokehold ca rotate 2>&1"));
    head.stop(&["controller", "gateway"]);
    for daemon in ["controller", "gateway"] {
        std::fs::remove_dir_all(head.path("state").join(daemon)).unwrap();
    }
    head.sh(&format!("stokehold restore old.backup --only journal {place} 2>&1"));
    head.start(&["controller", "gateway"]);
    head.awaits_node("n1 idle*");
    node.configure(&format!("snap.mode: compute\njoin: {}", head.token("--role compute")));
    node.start(&["gateway", "compute"]);
    node.awaits_node("n1 idle");
}
