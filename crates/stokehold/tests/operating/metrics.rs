use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::cluster::{Cluster, eventually, stdout, until};

const CONTROLLER: u16 = 7820;
const DBD: u16 = 7821;
const GATEWAY: u16 = 7822;
const NODE1: u16 = 7823;
const NODE2: u16 = 7824;

/// So that the usual ports are free, however many tests run.
fn own_address() -> Ipv4Addr {
    let [x, y, z] = ipc::random::bytes().unwrap();
    Ipv4Addr::new(127, x % 254 + 1, y, z % 254 + 1)
}

fn start(ip: Ipv4Addr) -> Cluster {
    let listen = format!("metrics.listen={ip}");
    Cluster::start(&["--nodes", "2", "--cpus", "2", "--memory", "1000", "--set", &listen, "--set", "compute.price=3"])
}

fn exchange(ip: Ipv4Addr, port: u16, request: &str) -> String {
    let mut stream = eventually("the port is open", || TcpStream::connect((ip, port)).ok());
    let mut answer = String::new();
    let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut answer));
    answer
}

fn scrape(ip: Ipv4Addr, port: u16) -> String {
    let answer = exchange(ip, port, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
    answer.split_once("\r\n\r\n").unwrap().1.to_owned()
}

#[track_caller]
fn await_samples(ip: Ipv4Addr, port: u16, samples: &[&str]) {
    for sample in samples {
        until(sample, || scrape(ip, port).contains(&format!("\nstokehold_{sample}\n")));
    }
}

#[test]
fn each_daemon_tells_what_it_does_and_sdiag_says_the_same() {
    let ip = own_address();
    let cluster = start(ip);
    cluster.sh("touch plain; sbatch -W -w node1 -o plain/out --wrap true || true
        sbatch -w node2 --wrap 'sleep 300'; sbatch -H -a 1-900 --wrap true
        scontrol update NodeName=node1 State=drain Reason=fans");
    let samples = [
        "controller_leader 1",
        r#"jobs{partition="batch",state="pending"} 900"#,
        r#"jobs{partition="batch",state="running"} 1"#,
        r#"nodes{state="drained"} 1"#,
        r#"nodes{state="mixed"} 1"#,
        r#"job_wait_seconds_bucket{le="256"} 2"#,
        r#"job_hourly_cost{partition="batch"} 1.5"#,
        "node_hourly_cost 6.0",
        "launch_failures_total 1",
        "accounting_lag_commits 0",
    ];
    await_samples(ip, CONTROLLER, &samples);
    await_samples(ip, DBD, &["dbd_leader 1", "controller_links 1"]);
    await_samples(ip, GATEWAY, &["controller_links 1", "gateway_connections 0"]);
    await_samples(ip, NODE1, &["compute_steps 0", "compute_launches_total 1"]);
    await_samples(ip, NODE2, &["compute_steps 1", "controller_links 1"]);
    let sdiag = cluster.sh("sdiag");
    for line in ["batch pending=900 running=1", "drained nodes=1 cpus=2", "Hourly cost of nodes: 6.00"] {
        assert!(sdiag.contains(line), "{sdiag}");
    }
}

#[test]
fn a_port_that_is_taken_or_a_bad_request_stops_nothing() {
    let ip = own_address();
    let taken = TcpListener::bind((ip, CONTROLLER)).unwrap();
    let cluster = start(ip);
    until("the log says so", || cluster.log("controller").contains("cannot serve metrics"));
    drop(taken);
    let _silent = eventually("the port is open", || TcpStream::connect((ip, GATEWAY)).ok());
    assert!(exchange(ip, GATEWAY, "GET / HTTP/1.0\n\n").starts_with("HTTP/1.0 404"));
    assert!(exchange(ip, GATEWAY, "PUT /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405"));
    assert!(exchange(ip, GATEWAY, &"x".repeat(20_000)).starts_with("HTTP/1.1 431"));
    until("the controller has the port", || cluster.log("controller").contains("serving metrics"));
    await_samples(ip, CONTROLLER, &["controller_leader 1"]);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_endpoints_the_rules_and_the_dashboards_queries() {
    let ip = own_address();
    let cluster = start(ip);
    cluster.sh("srun true");
    let pages = [CONTROLLER, DBD, GATEWAY, NODE1].map(|port| scrape(ip, port));
    for page in &pages {
        let mut check = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
        check.stdin.as_mut().unwrap().write_all(page.as_bytes()).unwrap();
        assert!(check.wait().unwrap().success(), "{page}");
    }
    let charm = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charm/src");
    let rules = charm.join("prometheus_alert_rules/stokehold.rules");
    let dashboard = std::fs::read_to_string(charm.join("grafana_dashboards/stokehold.json")).unwrap();
    // A JSON string is a YAML one, so each query becomes a rule as it stands.
    let queries = dashboard.lines().filter_map(|line| line.trim().strip_prefix("\"expr\": "));
    let rule = |(at, query): (usize, &str)| format!("  - record: q{at}\n    expr: {}\n", query.trim_end_matches(','));
    let queries: String = queries.enumerate().map(rule).collect();
    assert!(queries.contains("record: q10\n"));
    let as_rules = cluster.work().join("dashboard.rules");
    std::fs::write(&as_rules, format!("groups:\n- name: dashboard\n  rules:\n{queries}")).unwrap();
    stdout(Command::new("promtool").args(["check", "rules"]).arg(&rules).arg(as_rules));

    let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let served = pages.concat();
    let named = std::fs::read_to_string(rules).unwrap() + &dashboard;
    for name in named.split(is_gap).filter(|word| word.starts_with("stokehold_")) {
        // A node with no GPU names their metrics, and has no sample of them.
        let mut lines = served.lines().map(|line| line.trim_start_matches("# TYPE "));
        assert!(lines.any(|line| line.split(is_gap).next() == Some(name)), "no daemon serves {name}");
    }
}
