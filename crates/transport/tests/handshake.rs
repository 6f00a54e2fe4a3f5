//! Who gets through a handshake, on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use rustls::HandshakeKind;
use stokehold_transport::{Authority, Error, Identity, Peer, Role};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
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

/// How the node found that the handshake went.
async fn visit(client: &Identity, node: &Identity, listener: &TcpListener) -> Result<(HandshakeKind, Peer), Error> {
    let address = listener.local_addr()?.to_string();
    let call = async { Ok::<_, Error>(client.connect(&address, Role::Compute).await?.read_u8().await?) };
    let answer = async {
        let (mut stream, peer) = node.accept(listener.accept().await?.0).await?;
        stream.write_u8(0).await?;
        stream.flush().await?;
        Ok((stream.get_ref().1.handshake_kind().unwrap(), peer))
    };
    tokio::join!(call, answer).1
}

#[tokio::test]
async fn a_session_with_each_node_is_resumed_and_still_names_the_client() {
    let cluster = Cluster::new();
    let login = cluster.daemon(Role::Login, "login");
    let mut nodes = Vec::new();
    for name in ["node1", "node2"] {
        nodes.push((cluster.daemon(Role::Compute, name), TcpListener::bind("127.0.0.1:0").await.unwrap()));
    }
    for expected in [HandshakeKind::Full, HandshakeKind::Resumed, HandshakeKind::Resumed] {
        for (node, listener) in &nodes {
            let (kind, peer) = visit(&login, node, listener).await.unwrap();
            assert_eq!((kind, &peer), (expected, login.me()));
        }
    }
}

#[tokio::test]
async fn resumed_sessions_end_with_the_certificate() {
    let cluster = Cluster::new();
    let node = cluster.daemon(Role::Compute, "node1");
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let until = model::Time::from(std::time::SystemTime::now()).plus_seconds(3);
    let certificates =
        Authority::open(cluster.0.path()).unwrap().certify(key.public_key_raw(), Role::Login, "login", until);
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(Identity::FILE), key.serialize_pem() + &certificates.unwrap()).unwrap();
    let login = Identity::open(folder.path()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let refusal = loop {
        match visit(&login, &node, &listener).await {
            Ok(_) => assert!(model::Time::from(std::time::SystemTime::now()) < until.plus_seconds(30)),
            Err(refusal) => break refusal,
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    };
    assert!(matches!(refusal, Error::Expired), "{refusal}");
}
