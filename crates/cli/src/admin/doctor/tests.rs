use config::Service;
use config::snap::ServiceStatus;
use model::{Device, Mark, Node};

use super::survey::{Files, Host, Installation, Joining, Reach, Survey};
use super::{findings, render};

type Harm = fn(&mut Host, &mut api::Cluster, &mut Node);

fn host(mode_text: &str) -> Host {
    let mode: config::Mode = mode_text.parse().unwrap();
    let status = |service| (service, ServiceStatus { enabled: mode.runs(service), active: mode.runs(service) });
    Host {
        mode,
        mode_text: mode_text.into(),
        node_name: "n1".into(),
        services: Service::ALL.map(status).into(),
        helper_installed: true,
        helper_active: Some(true),
        connected: true,
        unified_cgroups: true,
        ..Host::default()
    }
}

fn report(host: Host, reach: Option<Reach>) -> String {
    render(&findings::of(&Survey {
        installation: Installation::Snap(host),
        joining: Vec::new(),
        refused: Vec::new(),
        reach,
    }))
}

fn report_after(harm: Harm) -> String {
    let mut host = host("all");
    let mut cluster = api::Cluster { accounts_connected: true, ..Default::default() };
    let mut node = Node { name: "n1".into(), ..Node::default() };
    node.spec.controllers = ["cgroup", "memory", "cpuset"].map(String::from).into();
    harm(&mut host, &mut cluster, &mut node);
    report(host, Some(Reach::Cluster(cluster.into(), vec![node])))
}

#[test]
fn a_sound_host_has_no_fault_in_any_subject() {
    let report = report_after(|_, _, _| {});
    let subjects: Vec<_> =
        report.lines().map(|line| line.strip_prefix("ok").unwrap().split_whitespace().next().unwrap()).collect();
    assert_eq!(subjects, ["mode", "services", "helper", "connection", "controller", "accounts", "node", "cgroups"]);
}

#[test]
fn each_fault_is_found_once_with_the_command_that_mends_it() {
    let cases: [(Harm, &str); 14] = [
        (|host, _, _| host.files = Files::Changed, "sudo snap restart stokehold\n"),
        (|host, _, _| host.snapd_fault = Some("gone".into()), "systemctl restart snapd"),
        (|host, _, _| host.services[1].1.active = false, "sudo snap start --enable stokehold.dbd"),
        (|host, _, _| host.helper_installed = false, "--classic stokehold-helper.snap"),
        (|host, _, _| host.helper_active = Some(false), "sudo snap start --enable stokehold-helper"),
        (|host, _, _| host.connected = false, "sudo snap connect stokehold:helper stokehold-helper:helper"),
        (|host, _, _| host.foreign = vec!["/x/srun".into()], "sudo mv /x/srun /x/srun.old"),
        (|host, _, _| host.unified_cgroups = false, "systemd.unified_cgroup_hierarchy=1"),
        (|_, cluster, _| cluster.accounts_connected = false, "sudo snap restart stokehold.dbd"),
        (|_, cluster, _| cluster.storage_fault = Some("full".into()), "df -h"),
        (|_, _, node| node.name = "other".into(), "sudo snap restart stokehold.compute"),
        (|_, _, node| node.fault = Some(Mark::default()), "sudo snap restart stokehold-helper"),
        (|_, _, node| node.mark = Some(Mark::default()), "NodeName=n1 State=RESUME"),
        (|_, _, node| node.spec.controllers.truncate(2), "has cpuset"),
    ];
    for (harm, fix) in cases {
        let report = report_after(harm);
        assert!(report.matches("FAULT").count() == 1 && report.contains(fix), "{fix}:\n{report}");
    }
}

fn give_gpu(node: &mut Node, files: &[&str]) {
    node.spec.incarnation = "boot:1".into();
    node.spec.inventory.gres = vec!["gpu:1".parse().unwrap()];
    let files = files.iter().map(ToString::to_string).collect();
    node.spec.inventory.devices = vec![Device { name: "gpu".into(), files, ..Device::default() }];
}

#[test]
fn gpus_that_jobs_are_not_kept_from_are_a_fault() {
    let report = report_after(|_, _, node| give_gpu(node, &["/dev/nvidia0"]));
    assert!(report.contains("FAULT  devices     not enforced on n1, so a job can open any GPU"), "{report}");
    let report = report_after(|_, _, node| give_gpu(node, &[]));
    assert!(report.contains("$ sudo snap set stokehold 'compute.gres-files=gpu:"), "{report}");
    let report = report_after(|_, _, node| {
        give_gpu(node, &["/dev/nvidia0"]);
        node.spec.controllers.push("devices".into());
    });
    assert!(report.contains("enforced on n1") && !report.contains("FAULT"), "{report}");
}

#[test]
fn a_mode_whose_controller_is_elsewhere_says_so() {
    let reach = Reach::NoController { address: "head:7817".into(), cause: "refused".into() };
    let report = report(host("compute"), Some(reach));
    assert!(report.contains("`join` is not set") && report.contains("snap set stokehold join=TOKEN"), "{report}");
}

#[test]
fn a_fresh_installation_is_told_to_choose_a_mode() {
    assert!(report(host("none"), None).contains("$ sudo snap set stokehold snap.mode=all"));
}

#[test]
fn a_refused_join_is_reported_once_with_the_command_that_mends_it() {
    for (said, fix) in [
        ("expired: the token", "snap set stokehold join=TOKEN"),
        ("name taken: n1", "snap set stokehold compute.name=NAME"),
        ("clock offset: 400 s", "timedatectl"),
        ("head:7817: Connection refused", "on the controller's host"),
    ] {
        let joining =
            [Service::Gateway, Service::Compute].map(|service| Joining { service, is_well: false, said: said.into() });
        let installation = Installation::Snap(host("compute"));
        let report =
            render(&findings::of(&Survey { installation, joining: joining.into(), refused: Vec::new(), reach: None }));
        assert!(report.matches("FAULT").count() == 1 && report.contains(said) && report.contains(fix), "{report}");
    }
}
