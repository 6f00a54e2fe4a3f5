//! Prices, bills and budgets, with real daemons and commands.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../cluster/mod.rs"]
mod cluster;
mod server;

use std::time::Duration;

use api::{AccountsQuery, CostQuery, CostResult, Reply, Request};
use cluster::Cluster;
use model::Money;
use server::{SKU, Server, body, item, page, reply};

fn start(settings: &[&str]) -> Cluster {
    Cluster::start(&options(settings))
}

/// One node with 4 CPUs and 4000 MB.
fn options<'s>(settings: &[&'s str]) -> Vec<&'s str> {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    ["--nodes", "1", "--cpus", "4", "--memory", "4000"].into_iter().chain(settings).collect()
}

const LOOKED_UP: [&str; 2] = ["compute.sku=Standard_HB120rs_v2", "compute.region=westeurope"];

/// In milliseconds.
fn start_and_end(cluster: &Cluster, id: u64) -> (u64, u64) {
    let Ok(Reply::Accounts(page)) = cluster.client().call(Request::Accounts(Box::default())) else { panic!("no page") };
    let job = page.records.into_iter().map(|record| record.job).find(|job| job.id.0 == id).unwrap();
    (job.started().unwrap().0 as u64, job.ended().unwrap().0 as u64)
}

fn last_change_of_price(cluster: &Cluster) -> u64 {
    let query = AccountsQuery { cost: Some(CostQuery::List(0)), ..AccountsQuery::default() };
    let Ok(Reply::Cost(answer)) = cluster.client().call(Request::Accounts(Box::new(query))) else {
        panic!("no answer")
    };
    let CostResult::Prices(page) = answer.kind else { panic!("no prices") };
    page.prices.last().unwrap().since.0 as u64
}

/// The cost in the row of the CSV that starts with `key`, in billionths.
fn cost(csv: &str, key: &str) -> i64 {
    let row =
        csv.lines().find(|row| row.starts_with(&format!("{key},"))).unwrap_or_else(|| panic!("no {key} in {csv}"));
    let amount = row.rsplit(',').nth(3).unwrap();
    amount.trim_start_matches('-').parse::<Money>().unwrap().0 as i64 * if amount.starts_with('-') { -1 } else { 1 }
}

#[test]
fn synced_prices_give_the_bill_that_was_worked_out_by_hand_across_a_change_in_the_middle_of_a_job() {
    let cluster = start(&LOOKED_UP);
    let server = Server::start();
    let sync = format!("stokehold prices sync --url {}", server.url);
    cluster.sh("sbatch -W -c 1 --wrap true");
    assert_eq!(cluster.sh("sacct -nP -j 1 -o Cost"), "unpriced");
    assert!(cluster.sh("stokehold cost --csv").contains("(total),unpriced,USD,1,1"));
    assert!(cluster.sh("stokehold cost -A nosuch 2>&1").contains("no job of those accounts"));
    assert!(!cluster.sh("stokehold cost -p batch 2>&1").contains("no job of those accounts"));

    server.will_give(server.two_pages("3.6"));
    assert!(cluster.sh(&sync).ends_with("node1\n1 new, 0 unchanged"));
    let asked = server.asked();
    assert!(asked[0].1.contains(&format!("armSkuName%20eq%20%27{SKU}%27")) && asked[1].1.contains("$skip=1000"));

    // Half of the CPUs, and three quarters of the memory: together a quarter more than the node.
    let wait = "--wrap 'until [ -e go ]; do sleep 0.05; done'";
    cluster.sh(&format!("sbatch -c 2 --mem 500 -J '=1+1' {wait}; sbatch -c 1 --mem 3000 {wait}"));
    cluster.await_output("squeue -h -o %t", "R\nR");
    cluster.await_output("sacct -XnP -j 2 -o Cost | grep -c '[1-9]'", "1");
    server.will_give(server.two_pages("7.2"));
    cluster.sh(&format!("{sync}; touch go"));
    cluster.await_output("sacct -XnP -j 2,3 -o State", "COMPLETED\nCOMPLETED");

    // 3.60 an hour is 1000 billionths a millisecond.
    let ([first, half, most], change) =
        ([1, 2, 3].map(|id| start_and_end(&cluster, id)), last_change_of_price(&cluster));
    assert!(half.0 < change && change < half.1 && most.0 < change && change < most.1);
    let whole_node = |(from, to): (u64, u64)| (change - from) * 1000 + (to - change) * 2000;
    let expected = [(first.1 - first.0) * 1000 / 4, whole_node(half) / 2, whole_node(most) * 3 / 4];
    let overlap = whole_node((half.0.max(most.0), half.1.min(most.1))) / 4;
    assert_eq!(cluster.sh("sacct -XnP -j 1,2,3 -o Cost"), expected.map(|cost| Money(cost).to_string()).join("\n"));
    let csv = cluster.sh("stokehold cost --by job --from now-1hour --csv");
    assert_eq!(["1", "2", "3"].map(|job| cost(&csv, job) as u64), expected);
    assert_eq!(cost(&csv, "(overlap)"), -(overlap as i64));
    assert_eq!(
        ["1", "2", "3", "(idle)", "(overlap)"].map(|key| cost(&csv, key)).iter().sum::<i64>(),
        cost(&csv, "(total)")
    );
    assert!(csv.contains("\n2,0,'=1+1,") && csv.contains("\n(forecast),"), "{csv}");
    for (by, key) in [("partition", "batch"), ("cluster", "stokehold")] {
        let csv = cluster.sh(&format!("stokehold cost --by {by} --from now-1hour --format csv"));
        assert_eq!(cost(&csv, key) as u64, expected.iter().sum::<u64>());
    }
    let read = "import json, sys; bill = json.load(sys.stdin); print(*[line['name'] for line in bill['lines']])";
    assert_eq!(
        cluster.sh(&format!("stokehold cost --by job --from now-1hour --json | python3 -c \"{read}\"")),
        "wrap =1+1 wrap"
    );

    // The total is what the node cost, here from the second after the first job's start.
    let from = first.0 / 1000 + 1;
    let to = half.1.max(most.1) / 1000 + 2;
    cluster.await_output(&format!("[ $(date +%s) -ge {to} ] && echo past"), "past");
    let before = change.saturating_sub(from * 1000);
    let csv = cluster.sh(&format!("stokehold cost --from uts{from} --to uts{to} --csv"));
    assert_eq!(cost(&csv, "(total)") as u64, before * 1000 + ((to - from) * 1000 - before) * 2000);

    let cpu_ms = (first.1 - first.0) + 2 * (half.1 - half.0) + (most.1 - most.0);
    for report in ["cluster utilization format=allocated", "user top format=used"] {
        let seconds: u64 =
            cluster.sh(&format!("sreport -nP -t seconds {report} start=now-1hour end=now")).parse().unwrap();
        assert!((seconds * 1000).abs_diff(cpu_ms) <= 500, "{report}: {seconds} s for {cpu_ms} ms");
    }
}

#[test]
fn a_sync_tries_again_when_it_is_told_to_and_one_that_fails_keeps_the_old_prices() {
    let cluster = start(&[LOOKED_UP[0], LOOKED_UP[1], "compute.spot=true"]);
    let server = Server::start();
    let sync = format!("stokehold prices sync --url {}", server.url);
    let cut_short = page(&[], None).replace("\"Count\": 0}", "");
    let troubles = [reply("429 Too Many Requests", "Retry-After: 1\r\n", ""), cut_short, String::new()];
    server.will_give(troubles.into_iter().chain(server.two_pages("3.6")));
    assert!(cluster.sh(&sync).contains(" yes   0.468 "));
    assert!(server.asked()[1].0 - server.asked()[0].0 >= Duration::from_secs(1));

    let listed = cluster.sh("stokehold prices list --all");
    let other = Server::start();
    let dearer = |next: &str| page(&[item("99", " Spot", "", "Consumption")], Some(next));
    let second = format!("{}?page=2", server.url);
    let busy = reply("503 Service Unavailable", "Retry-After: 0\r\n", "");
    for (replies, said) in [
        ([vec![dearer(&second)], vec![busy; 5]].concat(), "503 Service Unavailable, on the last of 5 tries"),
        (vec![dearer(&second)], "404 Not Found"),
        (vec![dearer(&second), reply("200 OK", "", "<html>")], "not a page of prices"),
        (vec![dearer(&second), dearer(&second)], "go round in a circle"),
        (vec![dearer(&other.url)], "leads elsewhere"),
        (vec![reply("302 Found", &format!("Location: {}\r\n", other.url), "")], "302 Found"),
        (
            vec![reply("429 Too Many Requests", "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n", "")],
            "to be left alone",
        ),
        (vec![reply("200 OK", "", &" ".repeat(17 << 20))], "past the limit of 16 MiB"),
        (vec![dearer("").replace("USD", "EUR")], "in EUR, but dbd.currency is USD"),
        (vec![page(&[], None)], "has no price for Standard_HB120rs_v2 (Spot) in westeurope, which node1 needs"),
    ] {
        server.will_give(replies);
        let output = cluster.sh(&format!("! {sync} 2>&1"));
        assert!(output.contains(said) && output.contains("prices are as they were"), "{output}");
    }
    assert_eq!((cluster.sh("stokehold prices list --all"), other.asked().len()), (listed, 0));

    std::fs::write(cluster.work().join("saved"), body(&[item("0.5", " Spot", "", "Consumption")], None)).unwrap();
    assert!(cluster.sh("stokehold prices import saved; stokehold prices").contains(" yes   0.50 "));
    assert!(cluster.sh("! stokehold prices import saved missing 2>&1").contains("cannot read missing"));
}

#[test]
fn a_throttled_sync_waits_as_long_as_azure_asks() {
    let cluster = start(&LOOKED_UP);
    let server = Server::start();
    let sync = format!("stokehold prices sync --url {}", server.url);
    let wait = |seconds: u32| format!("x-ms-ratelimit-retailPrices-retry-after: {seconds}\r\n");
    let throttled = |headers: &str| reply("429 Too Many Requests", headers, "");
    // A reply that succeeds names a wait too, which means nothing.
    let prices = reply("200 OK", &wait(3600), &body(&[item("3.6", "", "", "Consumption")], None));
    server.will_give([throttled(""), throttled(&(wait(1) + "Retry-After: 0\r\n")), prices]);
    assert!(cluster.sh(&sync).ends_with("1 new, 0 unchanged"));
    let asked = server.asked();
    assert!(asked[1].0 - asked[0].0 >= Duration::from_secs(4));
    assert!(asked[2].0 - asked[1].0 >= Duration::from_secs(1));

    server.will_give([throttled(&wait(3600))]);
    assert!(cluster.sh(&format!("! {sync} 2>&1")).contains("asks to be left alone for 3600 s"));
}

#[test]
fn a_server_with_a_private_ca_is_trusted_once_the_settings_name_that() {
    let folder = cluster::open_folder();
    let ca = folder.path().join("ca.pem");
    let cluster = start(&[LOOKED_UP[0], LOOKED_UP[1], &format!("dbd.prices-ca={}", ca.display())]);
    let (server, certificate) = Server::start_with_tls();
    let sync = format!("stokehold prices sync --url {}", server.url);
    let failure = || cluster.sh(&format!("! {sync} 2>&1"));
    server.will_give(server.two_pages("3.6"));
    assert!(failure().contains("cannot use dbd.prices-ca"));
    std::fs::write(&ca, "no certificate").unwrap();
    assert!(failure().contains("does not hold certificates in PEM"));
    std::fs::write(&ca, Server::start_with_tls().1).unwrap();
    assert!(failure().contains("invalid peer certificate"));
    std::fs::write(&ca, certificate).unwrap();
    assert!(cluster.sh(&sync).ends_with("1 new, 0 unchanged"));
}

#[test]
fn a_changed_fixed_price_leaves_an_old_bill_as_it_was() {
    let mut cluster = start(&["compute.price=3.60", "dbd.currency=eur"]);
    cluster.sh("sbatch -W --exclusive --wrap true");
    cluster.restart(&options(&["compute.price=36", "dbd.currency=eur"]));
    cluster.await_output("stokehold prices | grep -c 36.00", "1");
    cluster.sh("sbatch -W --exclusive --wrap true");
    let expected = [(1, 1000), (2, 10_000)].map(|(id, rate)| {
        let (from, to) = start_and_end(&cluster, id);
        Money((to - from) * rate).to_string()
    });
    assert_eq!(cluster.sh("sacct -XnP -j 1,2 -o Cost"), expected.join("\n"));
    assert!(cluster.sh("! stokehold cost --from tomorrow 2>&1").contains("is in the future"));
    let table = cluster.sh("stokehold cost --by job --from now-1hour");
    assert!(["EUR", "█", "(idle)", "Forecast to the end of"].iter().all(|word| table.contains(word)), "{table}");
}

#[test]
fn a_job_that_could_pass_its_accounts_budget_waits_until_the_price_falls() {
    let cluster = start(&["compute.sku=rack"]);
    let estimate = |command: &str| cluster.sh(&format!("{command} 2>&1 | tail -n +2"));
    assert_eq!(estimate("sbatch --test-only -t 30 --wrap true"), "");
    cluster.sh("printf 'sku,price\\nrack,3.60' | stokehold prices import -");
    let said = [estimate("sbatch --test-only -t 30 --wrap true"), estimate("srun --test-only -t 60 --exclusive true")];
    let expected = [
        "sbatch: Cost at most 0.45 USD: 00:30:00 at 0.90 USD an hour",
        "srun: Cost at most 3.60 USD: 01:00:00 at 3.60 USD an hour",
    ];
    assert_eq!(said, expected);
    assert_eq!(estimate("salloc --test-only -c 2"), "salloc: Cost 1.80 USD an hour, with no time limit to bound it");

    cluster.sh("sacctmgr -i add account science Budget=2; sacctmgr -i add account physics parent=science");
    cluster.sh("sacctmgr -i add user $(id -un) account=physics");
    cluster.sh("sbatch -W -A physics -t 30 --exclusive --wrap true; sbatch -A physics -t 60 --exclusive --wrap true");
    cluster.await_output("squeue -h -o %r", "AssocBudgetLimit");
    assert!(cluster.sh("stokehold why 2").contains("could cost 3.60"));
    cluster.sh("printf 'sku,price\\nrack,1' | stokehold prices import -");
    cluster.await_output("sacct -XnP -j 2 -o State", "COMPLETED");

    let tree = cluster.sh("sreport -nP cluster AccountUtilizationByUser tree start=now-1hour end=now format=account");
    assert_eq!(tree, "root\n science\n  physics\n   physics");
}
