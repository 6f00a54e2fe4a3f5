//! A token's role bounds what its host may be.

use api::{MemberRequest, Reply, Request};
use launch::NodeHello;
use model::{Caller, Daemon, RefusalKind, Roles, Uid};
use proto::Message;
use transport::{Answered, Error, Identity, Relay, Relayed, RelayedKind, Role, Service, dial_controller, link};

use crate::hosts::{Host, now};

#[tokio::test]
async fn each_role_gives_each_daemon_its_certificate_and_no_other() {
    let head = Host::head("tundra");
    let daemons = [Daemon::Gateway, Daemon::Compute, Daemon::Dbd, Daemon::Controller];
    let login = Some(Role::Login);
    let compute = Some(Role::Compute);
    let dbd = Some(Role::Dbd);
    for (role, expected, is_node) in [
        ("compute", [compute, compute, None, None], true),
        ("login", [login, compute, None, None], false),
        ("dbd", [compute, compute, dbd, None], false),
        ("login,dbd", [login, compute, dbd, None], false),
        ("controller", [login, compute, dbd, Some(Role::Controller)], true),
    ] {
        let host = Host::new(&role.replace(',', "-"), "");
        let token = head.token(&format!("--role {role}"));
        for (daemon, expected) in daemons.into_iter().zip(expected) {
            let applicant = host.applicant(daemon.name(), daemon, &token);
            if let Err(error) = applicant.enrol(now).await {
                assert!(expected.is_none() && error.to_string().contains("wrong role"), "{role} {daemon:?}: {error}");
                continue;
            }
            let identity = Identity::open(&applicant.folder).unwrap();
            assert_eq!(Some(identity.me().role), expected, "{role} {daemon:?}");
            assert_eq!(applicant.folder.join("authority.pem").exists(), daemon == Daemon::Controller);
            let mut hello = NodeHello::default();
            hello.spec.inventory.cpus = 1;
            match dial_controller(&identity, &applicant.controllers(), Service::Node(Box::new(hello))).await {
                Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::AccessDenied => {
                    assert!(!is_node || daemon != Daemon::Compute)
                }
                outcome => assert!(outcome.is_ok() && is_node && daemon == Daemon::Compute, "{role} {daemon:?}"),
            }
        }
    }
}

#[tokio::test]
async fn a_member_gets_another_role_only_from_another_token() {
    let head = Host::head("tundra");
    let host = Host::new("n1", "");
    let mut applicant = host.applicant("gateway", Daemon::Gateway, &head.token("--role compute"));
    applicant.enrol(now).await.unwrap();
    applicant.needs = Roles { login: true, ..Roles::default() };
    assert!(applicant.enrol(now).await.unwrap_err().to_string().contains("wrong role: the token is for compute"));
    applicant.token = None;
    assert!(applicant.enrol(now).await.unwrap_err().to_string().contains("wrong role: it joined as compute"));
    applicant.token = proto::invitation::from_word(&head.token("--role compute --role login")).ok();
    applicant.enrol(now).await.unwrap();
    assert_eq!(Identity::open(&applicant.folder).unwrap().me().role, Role::Login);
}

#[tokio::test]
async fn tokens_are_for_administrators_and_never_for_a_compute_node() {
    let head = Host::head("tundra");
    for (role, uid, is_allowed) in [("login", 0, true), ("login", 54_321, false), ("compute", 0, false)] {
        let host = Host::new(&format!("{role}{uid}"), "");
        let applicant = host.applicant("gateway", Daemon::Gateway, &head.token(&format!("--role {role}")));
        applicant.enrol(now).await.unwrap();
        let identity = Identity::open(&applicant.folder).unwrap();
        let service = Service::Gateway;
        let mut session = dial_controller(&identity, &applicant.controllers(), service).await.unwrap();
        let list = MemberRequest::List(String::new());
        let request = Request::Members(list).encode_to_vec();
        let relay = Relay { caller: Caller { uid: Uid(uid), ..Default::default() }, request, ..Default::default() };
        link::write(&mut session.writer, &Relayed { id: 1, kind: RelayedKind::Relay(relay) }).await.unwrap();
        match Reply::decode(&session.receiver.next::<Answered>().await.unwrap().reply[..]).unwrap() {
            Reply::Refusal(refusal) => assert!(!is_allowed && refusal.kind == RefusalKind::AccessDenied),
            _ => assert!(is_allowed),
        }
    }
}
