//! Finding the controller among several.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use transport::{Authority, Error, Hello, Identity, Role, Service, Welcome, dial_controller, link};

use crate::cluster::until;
use crate::hosts::Host;

#[test]
fn a_standby_gets_the_ca_and_hosts_that_joined_before_it_remember_its_address() {
    let mut head = Host::head("tundra");
    let mut login = Host::login("door", &head.token("--role login"));
    login.sh("stokehold squeue");
    let settings = format!("snap.mode: controller\njoin: {}", head.token("--role controller"));
    let mut standby = Host::new("spare", &settings);
    let said = String::from_utf8(standby.daemon("controller").output().unwrap().stderr).unwrap();
    assert!(said.contains("controller.database"), "{said}");
    // No server is there, so it never leads.
    standby.configure(&format!("{settings}\ncontroller.database: postgres://nobody@{}:1/none", standby.ip));
    standby.start(&["controller"]);
    login.awaits("cat state/gateway/clusters/*/notice", &standby.ip);
    assert_eq!(
        standby.sh("cat state/controller/clusters/*/authority.pem"),
        head.sh("cat state/controller/authority.pem")
    );
    let token: model::Invitation = proto::invitation::from_word(&head.token("--role compute")).unwrap();
    assert_eq!(token.addresses, [&head.ip, &standby.ip].map(|ip| format!("{ip}:7817")));

    // The leader turns up at the standby's address, and the one in the token takes connections and says nothing.
    login.stop(&["gateway"]);
    standby.stop(&["controller"]);
    head.stop(&["controller"]);
    let _frozen = std::net::TcpListener::bind((head.ip.as_str(), 7817)).unwrap();
    head.ip.clone_from(&standby.ip);
    head.configure("cluster-name: tundra");
    head.start(&["controller"]);
    login.start(&["gateway"]);
    until("it has found the controller", || login.log("gateway").contains(&format!("address={}:7817", head.ip)));
    login.sh("stokehold squeue");
}

/// A CA, a controller and a node, of which the test plays the last two.
fn identities() -> (Host, Identity, Identity) {
    let host = Host::new("both", "");
    let authority = Authority::open_or_create(&host.path("")).unwrap();
    let [controller, node] = [("", Role::Controller), ("run", Role::Compute)].map(|(folder, role)| {
        authority.issue(&host.path(folder), role, role.name()).unwrap();
        Identity::open(&host.path(folder)).unwrap()
    });
    (host, controller, node)
}

/// Welcomes everybody in `epoch`, and counts them.
fn lead(listener: TcpListener, identity: &Identity, journal: &'static str, epoch: u64) -> (String, Arc<AtomicU64>) {
    let address = listener.local_addr().unwrap();
    let identity = identity.clone();
    let hellos = Arc::new(AtomicU64::new(0));
    let count = hellos.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok((mut stream, _)) = identity.accept(socket).await else { continue };
            if link::read::<Hello>(&mut stream, 4096).await.is_ok() {
                count.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(100)).await;
                let _ =
                    link::write(&mut stream, &Welcome { journal: journal.into(), epoch, ..Welcome::default() }).await;
            }
        }
    });
    (address.to_string(), hellos)
}

async fn port(host: &Host, number: u16) -> TcpListener {
    TcpListener::bind((host.ip.as_str(), number)).await.unwrap()
}

async fn epoch_at(node: &Identity, addresses: &str) -> Result<u64, Error> {
    Ok(dial_controller(node, addresses, Service::Gateway).await?.welcome.epoch)
}

#[tokio::test]
async fn a_standby_that_starts_to_lead_is_found_while_the_frozen_leader_is_still_being_dialled() {
    let (host, controller, node) = identities();
    let frozen = port(&host, 7001).await;
    let began = Instant::now();
    let take_over = async {
        let held = frozen.accept().await.unwrap();
        // Long enough for the first try at the standby to have failed.
        tokio::time::sleep(Duration::from_millis(200)).await;
        (held, lead(port(&host, 7002).await, &controller, "one", 2))
    };
    let addresses = format!("{0}:7001,{0}:7002", host.ip);
    assert_eq!(tokio::join!(epoch_at(&node, &addresses), take_over).0.unwrap(), 2);
    assert!(began.elapsed() < link::SILENCE);
}

#[tokio::test]
async fn a_controller_with_two_addresses_hears_one_hello() {
    let (host, controller, node) = identities();
    let (first, one) = lead(port(&host, 7001).await, &controller, "one", 1);
    let (second, other) = lead(port(&host, 7002).await, &controller, "one", 1);
    epoch_at(&node, &format!("{first},{second}")).await.unwrap();
    assert_eq!(one.load(Ordering::Relaxed) + other.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_lower_epoch_of_the_same_journal_is_refused_even_after_a_restart() {
    let (host, controller, node) = identities();
    let (old, _) = lead(port(&host, 7001).await, &controller, "one", 4);
    let (new, _) = lead(port(&host, 7002).await, &controller, "one", 5);
    let (other, _) = lead(port(&host, 7003).await, &controller, "two", 1);
    assert_eq!(epoch_at(&node, &old).await.unwrap(), 4);
    assert_eq!(epoch_at(&node, &new).await.unwrap(), 5);
    assert_eq!(epoch_at(&node, &other).await.unwrap(), 1);
    let restarted = Identity::open(node.folder()).unwrap();
    assert!(matches!(epoch_at(&restarted, &old).await, Err(Error::Deposed { offered: 4, seen: 5, .. })));
    assert_eq!(epoch_at(&restarted, &format!("{old},{new}")).await.unwrap(), 5);
}
