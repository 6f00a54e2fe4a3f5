//! Joining, staying and leaving.

use std::fs;

use api::Reply;
use model::Daemon;
use transport::{Error, Identity, Role, Service, StreamHello, dial_controller, link};

use crate::cluster::{stdout, until};
use crate::hosts::{Host, now};

#[test]
fn a_node_and_a_login_host_join_with_a_token_each_and_run_a_job_between_them() {
    let mut head = Host::head("tundra");
    let for_node = head.token("--role compute");
    let for_login = head.token("--role login");
    let mut node = Host::node("n1", &for_node);
    let login = Host::login("door", &for_login);
    login.awaits_node("n1 idle");
    assert_eq!(login.sh("stokehold srun printenv SLURMD_NODENAME"), "n1");
    node.awaits("stokehold doctor", "ok     join        n1 has joined tundra as compute");
    let hosts = head.sh("stokehold host list | awk '{ print $1, $2, $3 }'");
    assert_eq!(hosts, "HOST ROLES STATE\ndoor login connected\nhead controller connected\nn1 compute connected");
    assert_eq!(head.sh("stokehold token list | grep -o 'used by .*'"), "used by n1\nused by door");

    // The journal has the members, and the host no longer needs its token.
    node.configure("snap.mode: compute");
    node.stop(&["gateway", "compute"]);
    head.start(&["controller"]);
    head.awaits_node("n1 idle*");
    node.start(&["gateway", "compute"]);
    node.awaits_node("n1 idle");
}

#[test]
#[ignore = "needs root"]
fn two_machines_reach_each_other_with_no_address_in_their_settings() {
    let mut head = Host::new("head", "");
    let mut node = Host::new("n1", "");
    let _ = head.isolate();
    let other = node.isolate();
    let cable = format!("ip link add wire type veth peer name wire netns {other}");
    stdout(head.command("sh").args(["-ec", &cable]));
    for (host, number) in [(&head, 1), (&node, 2)] {
        let plug = format!("ip link set lo up; ip address add 10.77.0.{number}/24 dev wire; ip link set wire up");
        stdout(host.command("sh").args(["-ec", &plug]));
    }
    fs::write(head.path("stokehold.yaml"), "snap.mode: all\ncompute.name: head").unwrap();
    head.start(&["helper", "controller", "gateway", "compute"]);
    let token = head.token("--role compute,login");
    fs::write(node.path("stokehold.yaml"), format!("snap.mode: compute,login\ncompute.name: n1\njoin: {token}"))
        .unwrap();
    node.start(&["helper", "gateway", "compute"]);
    head.awaits_node("head idle");
    head.awaits_node("n1 idle");
    for host in [&head, &node] {
        assert_eq!(host.sh("stokehold srun -N2 printenv SLURMD_NODENAME | sort"), "head\nn1");
    }
}

#[test]
fn the_controller_keeps_no_token_and_gets_no_private_key() {
    let head = Host::head("tundra");
    let token = head.token("--role login");
    let login = Host::login("door", &token);
    login.sh("stokehold squeue");
    let secret = proto::invitation::from_word(&token).unwrap().secret;
    let key = login.sh("sed -n 2p state/gateway/clusters/*/key.pem");
    let files = fs::read_dir(head.path("state/controller")).unwrap().flatten();
    let kept: Vec<u8> = files.flat_map(|file| fs::read(file.path()).unwrap_or_default()).collect();
    for bytes in [&secret.0.to_le_bytes()[..], &secret.0.to_be_bytes(), key.as_bytes()] {
        assert!(!kept.windows(bytes.len()).any(|window| window == bytes));
    }
    assert_eq!(login.sh("find state -name authority.pem -o -type f -perm /077"), "");
}

#[tokio::test]
async fn a_join_whose_answer_was_lost_is_repeated_with_the_same_one_use_token() {
    let head = Host::head("tundra");
    let host = Host::new("door", "");
    let applicant = host.applicant("gateway", Daemon::Gateway, &head.token("--role login"));
    applicant.enrol(now).await.unwrap();
    host.sh("cd gateway; rm identity.pem enrolment notice");
    applicant.enrol(now).await.unwrap();
    let identity = Identity::open(&applicant.folder).unwrap();
    dial_controller(&identity, &applicant.controllers(), Service::Gateway).await.unwrap();
}

#[tokio::test]
async fn certificates_are_renewed_while_a_host_runs_and_after_they_have_run_out() {
    let mut head = Host::head("tundra");
    let mut login = Host::login("door", &head.token("--role login --certificate-life 4s"));
    until("it has outlived its first certificate", || login.log("gateway").matches("renewed").count() >= 2);
    head.start(&["controller"]);
    login.sh("stokehold squeue");

    login.stop(&["gateway"]);
    let identity = Identity::open(login.sh("echo $PWD/state/gateway/clusters/*").as_ref()).unwrap();
    let address = format!("{}:7817", head.ip);
    for tries in 0.. {
        match dial_controller(&identity, &address, Service::Gateway).await {
            Err(Error::Expired) => break,
            _ => assert!(tries < 600, "the certificate never ran out"),
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    login.configure("snap.mode: login");
    login.start(&["gateway"]);
    login.sh("stokehold squeue");
}

#[test]
fn a_revoked_node_loses_its_links_and_comes_back_only_with_a_newer_token() {
    let head = Host::head("tundra");
    let mut node = Host::node("n1", &head.token("--role compute --many"));
    node.awaits_node("n1 idle");
    assert!(head.sh("stokehold host revoke n1 2>&1").contains("its token still admits other names"));
    head.awaits_node("n1 idle*");
    node.awaits("stokehold doctor", "revoked: an administrator has revoked n1");
    assert!(node.fails("stokehold squeue").contains("revoked"));
    assert_eq!(head.sh("stokehold host list | awk '$1 == \"n1\" { print $3; exit }'"), "revoked");
    head.sh("stokehold host revoke n1");
    assert!(head.fails("stokehold host revoke n2").contains("no host `n2` has joined"));
    assert!(head.fails("stokehold host revoke head").contains("cannot be revoked"));

    node.configure(&format!("snap.mode: compute\njoin: {}", head.token("--role compute")));
    node.start(&["gateway", "compute"]);
    node.awaits_node("n1 idle");
}

#[tokio::test]
async fn a_node_refuses_a_revoked_host_at_its_stream_port() {
    let head = Host::head("tundra");
    let host = Host::new("door", "");
    let node = Host::node("n1", &head.token("--role compute"));
    let applicant = host.applicant("gateway", Daemon::Gateway, &head.token("--role login"));
    applicant.enrol(now).await.unwrap();
    head.awaits_node("n1 idle");
    let identity = Identity::open(&applicant.folder).unwrap();
    let is_answered = async || {
        let mut stream = identity.connect(&format!("{}:7818", node.ip), Role::Compute).await.unwrap();
        link::write(&mut stream, &StreamHello::default()).await.is_ok()
            && link::read::<Reply>(&mut stream, 4096).await.is_ok()
    };
    assert!(is_answered().await);
    let notice = || node.sh("cksum state/compute/clusters/*/notice");
    let before = notice();
    head.sh("stokehold host revoke door");
    until("the node has heard", || notice() != before);
    assert!(!is_answered().await);
}

#[test]
fn a_many_use_token_takes_a_name_back_once_no_connected_node_holds_it() {
    let head = Host::head("tundra");
    let token = head.token("--role compute --many");
    let mut old = Host::node("n1", &token);
    old.awaits_node("n1 idle");
    let new = Host::node("n1", &token);
    new.awaits("stokehold doctor", "name taken: n1 belongs to a host that is connected");
    old.stop(&["gateway", "compute"]);
    new.awaits("stokehold scontrol show node n1", &format!("NodeAddr={}", new.ip));
    new.awaits_node("n1 idle");
    old.start(&["gateway", "compute"]);
    old.awaits("stokehold doctor", "name taken");
    assert_eq!(head.sh("stokehold srun echo new"), "new");
}

#[test]
fn a_host_that_had_a_cluster_of_its_own_is_told_so_and_finds_it_again() {
    let head = Host::head("tundra");
    let mut host = Host::new("n1", "snap.mode: all");
    host.start(&["helper", "controller", "gateway", "compute"]);
    host.awaits_node("n1 idle");
    host.sh("stokehold sbatch -H -J mine --wrap true");
    let socket = host.path("run/gateway.sock");
    host.sh("stokehold sbatch -o /dev/null --wrap 'sleep 600'");
    assert!(hooks::leaving::check(&socket).unwrap_err().to_string().contains("job 2 of this host's own cluster"));
    host.sh("stokehold scancel 2");
    until("the job has gone", || host.sh("stokehold squeue -h -o %j") == "mine");
    hooks::leaving::check(&socket).unwrap();
    assert!(host.shell("stokehold doctor").output().unwrap().stdout.starts_with(b"ok     mode        without snapd"));
    host.stop(&["controller", "gateway", "compute"]);

    let token = head.token("--role compute");
    host.configure(&format!("snap.mode: all\njoin: {token}"));
    let said = String::from_utf8(host.daemon("controller").output().unwrap().stderr).unwrap();
    assert!(said.contains("wrong role") && said.contains("Set snap.mode=compute"), "{said}");
    host.configure(&format!("snap.mode: compute\njoin: {token}"));
    host.start(&["gateway", "compute"]);
    head.awaits_node("n1 idle");
    assert_eq!(host.sh("stokehold squeue -h"), "");
    host.awaits("stokehold doctor", "this host has left its own cluster");

    host.configure("snap.mode: all");
    host.start(&["controller", "gateway", "compute"]);
    assert_eq!(host.sh("stokehold squeue -h -o %j"), "mine");
}

#[test]
fn one_dbd_keeps_the_accounts_of_two_clusters() {
    let heads = ["tundra", "taiga"].map(Host::head);
    let tokens = heads.each_ref().map(|head| head.token("--role dbd"));
    let mut dbd_host = Host::new("accounts", &format!("snap.mode: dbd\njoin: [{}]", tokens.join(", ")));
    dbd_host.start(&["dbd"]);
    let mut nodes = Vec::new();
    for (head, name) in heads.iter().zip(["first", "second"]) {
        nodes.push(Host::node("n1", &head.token("--role compute")));
        head.awaits_node("n1 idle");
        head.sh(&format!("stokehold srun -J {name} true"));
    }
    heads[0].awaits("stokehold sacct -XnP -o Cluster,JobID,JobName", "tundra|1|first");
    heads[1].awaits("stokehold sacct -XnP -o Cluster,JobID,JobName", "taiga|1|second");
}
