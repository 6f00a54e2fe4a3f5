//! One dbd for two real clusters, through the commands.

use crate::hosts::Host;

#[test]
fn each_cluster_sees_what_the_other_allows_and_archives_only_its_own() {
    let mut heads = ["tundra", "taiga"].map(Host::head);
    heads[1].configure("cluster-name: taiga\ncontroller.private-jobs: true\ncontroller.min-job-age: 0");
    heads[1].start(&["controller"]);
    let tokens = heads.each_ref().map(|head| head.token("--role dbd"));
    let settings = format!("snap.mode: dbd\njoin: [{}]", tokens.join(", "));
    let mut dbd_host = Host::new("accounts", &settings);
    dbd_host.start(&["dbd"]);
    let _nodes = heads.each_ref().map(|head| {
        let node = Host::node("n1", &head.token("--role compute"));
        head.awaits_node("n1 idle");
        head.sh("stokehold srun true; stokehold sacct");
        node
    });
    let [open, closed] = &heads;
    let list = |options: &str| format!("stokehold sacct -aXnP -o Cluster,JobID,SubmitLine {options}");
    assert_eq!(open.sh(&list("--allclusters")), "tundra|1|srun true");
    assert_eq!(closed.sh(&list("--allclusters")), "taiga|1|srun true\ntundra|1|");
    assert_eq!(closed.sh(&list("-M tundra -j 1")), "tundra|1|");
    let clusters = open.sh("stokehold sacctmgr -nP show cluster format=cluster,controlhost");
    assert_eq!(clusters, format!("taiga|{}\ntundra|{}", closed.ip, open.ip));
    assert!(closed.sh("stokehold seff -M tundra 1").contains("Cluster: tundra"));
    assert!(open.fails(&list("-M taiga")).contains("set dbd.shared-users"));
    assert!(closed.fails("stokehold archive dump --before tomorrow -M tundra old").contains("for its administrators"));
    assert!(!closed.path("old").exists());

    dbd_host.configure(&format!("{settings}\ndbd.shared-users: true"));
    dbd_host.start(&["dbd"]);
    assert_eq!(open.sh(&list("-M all")), "taiga|1|srun true\ntundra|1|srun true");
    // The first still remembers its job, which could yet be requeued.
    let purged = "stokehold archive dump --before tomorrow -M tundra,taiga --purge old.$$ && mv old.$$ old";
    open.awaits(purged, "Purged 1 job");
    assert_eq!(closed.sh(&list("-L")), "tundra|1|srun true");
    assert_eq!(open.sh("stokehold archive load old"), "Loaded 1 job");
    assert_eq!(closed.sh(&list("-L")), "taiga|1|srun true\ntundra|1|srun true");
}
