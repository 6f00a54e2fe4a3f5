//! Who gets through a handshake, on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use stokehold_transport::{Authority, Error, Identity, Peer, Role};
use tempfile::TempDir;
use tokio::net::TcpListener;

/// The folder of its CA.
struct Cluster(TempDir);

impl Cluster {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn daemon(&self, role: Role, name: &str) -> Identity {
        let folder = self.0.path().join(name);
        std::fs::create_dir(&folder).unwrap();
        Authority::open_or_create(self.0.path()).unwrap().issue(&folder, role, name).unwrap();
        Identity::open(&folder).unwrap()
    }
}

/// Who the server takes the client for, or why the client gave up.
async fn connect(client: &Identity, server: &Identity, wanted: Role) -> Result<Peer, Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    let accept = async { server.accept(listener.accept().await?.0).await };
    let (connected, accepted) = tokio::join!(client.connect(&address, wanted), accept);
    connected?;
    Ok(accepted?.1)
}

#[tokio::test]
async fn a_server_learns_the_role_and_name_of_its_client() {
    let cluster = Cluster::new();
    let controller = cluster.daemon(Role::Controller, "head");
    let peer = connect(&cluster.daemon(Role::Compute, "node1"), &controller, Role::Controller).await.unwrap();
    assert_eq!((peer.role, peer.name.as_str()), (Role::Compute, "node1"));
}

#[tokio::test]
async fn a_node_is_not_taken_for_a_controller() {
    let cluster = Cluster::new();
    let node = cluster.daemon(Role::Compute, "node1");
    assert!(connect(&cluster.daemon(Role::Login, "login"), &node, Role::Controller).await.is_err());
}

#[tokio::test]
async fn a_daemon_of_another_cluster_is_told_so() {
    let ours = Cluster::new();
    let theirs = Cluster::new();
    let controller = theirs.daemon(Role::Controller, "head");
    let outcome = connect(&ours.daemon(Role::Compute, "node1"), &controller, Role::Controller).await;
    assert!(matches!(outcome, Err(Error::WrongCluster)), "{outcome:?}");
}
