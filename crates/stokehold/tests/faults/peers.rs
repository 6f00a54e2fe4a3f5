//! Daemons and callers that the test plays itself, against its own cluster.

use std::io::Write;
use std::time::Duration;

use model::{Caller, JobFilter, JobOrder, JobSpec, MarkKind, NodeOrder, Nothing, RefusalKind, Uid, job_order};
use prost::Message;
use wire::daemon::{Authority, Error, Identity, Role, Session, dial_controller, link};
use wire::hello::Service;
use wire::request::Kind;
use wire::{Answered, NodeHello, Order, Relay, Relayed, Reply, Request, Submit, frame, relayed, reply};

use crate::cluster::Cluster;
use crate::start;

fn identity(authority: &Authority, role: Role, name: &str) -> Identity {
    let folder = tempfile::tempdir().unwrap();
    authority.issue(folder.path(), role, name).unwrap();
    Identity::open(folder.path()).unwrap()
}

async fn dial(cluster: &Cluster, role: Role, name: &str, service: Service) -> Result<Session, Error> {
    let authority = Authority::open(&cluster.path("state/controller")).unwrap();
    dial_controller(&identity(&authority, role, name), &cluster.client().status().unwrap().controller_address, service)
        .await
}

async fn ask(session: &mut Session, uid: Uid, request: Kind) -> reply::Kind {
    let request = Request { kind: Some(request) }.encode_to_vec();
    let relay = Relay { caller: Caller { uid, ..Default::default() }, request, ..Default::default() };
    link::write(&mut session.writer, &Relayed { id: 1, kind: Some(relayed::Kind::Relay(relay)) }).await.unwrap();
    Reply::decode(&session.receiver.next::<Answered>().await.unwrap().reply[..]).unwrap().kind.unwrap()
}

fn is_refused(reply: &reply::Kind, kind: RefusalKind) -> bool {
    matches!(reply, reply::Kind::Refusal(refusal) if refusal.kind == kind)
}

#[tokio::test]
async fn a_certificate_gives_its_own_role_in_its_own_cluster_and_no_more() {
    let cluster = start(&[]);
    let refused = |result: Result<Session, Error>| matches!(result, Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::AccessDenied);
    assert!(refused(dial(&cluster, Role::Login, "node1", Service::Node(NodeHello::default())).await));
    assert!(refused(dial(&cluster, Role::Compute, "node1", Service::Accounts(Default::default())).await));
    let outdated = dial(&cluster, Role::Dbd, "old", Service::Accounts(Default::default())).await;
    assert!(outdated.err().unwrap().to_string().contains("of an earlier release"));
    assert!(refused(dial(&cluster, Role::Dbd, "accounts", Service::Gateway(Nothing {})).await));
    let elsewhere = tempfile::tempdir().unwrap();
    let stranger = identity(&Authority::open_or_create(elsewhere.path()).unwrap(), Role::Login, "login");
    let address = cluster.client().status().unwrap().controller_address;
    assert!(dial_controller(&stranger, &address, Service::Gateway(Nothing {})).await.is_err());
}

#[tokio::test]
async fn a_compute_node_speaks_only_for_users_with_a_job_on_it() {
    let (cluster, me) = (start(&[]), Uid(nix::unistd::getuid().as_raw()));
    cluster.sh("sbatch -Q -H --wrap 'echo hunter2'");
    let filter = JobFilter::of("1".parse().unwrap());
    let cancel = || {
        Kind::Order(Order {
            order: JobOrder { filter: filter.clone(), verb: Some(job_order::Verb::Cancel(Nothing {})) },
            ..Default::default()
        })
    };
    let drain = |node: &str| {
        Kind::NodeOrder(NodeOrder {
            nodes: vec![node.into()],
            mark: Some(MarkKind::Drain),
            reason: Some("x".into()),
            ..Default::default()
        })
    };
    let mut node = dial(&cluster, Role::Compute, "node1", Service::Gateway(Nothing {})).await.unwrap();
    for request in [cancel(), Kind::Script("1".parse().unwrap()), drain("node2")] {
        assert!(is_refused(&ask(&mut node, me, request).await, RefusalKind::AccessDenied));
    }
    let reply::Kind::Jobs(page) = ask(&mut node, me, Kind::Jobs(Default::default())).await else {
        panic!("it may read the queue")
    };
    assert_eq!(page.jobs[0].job.spec.submit_line, None);
    cluster.waiter("");
    let mut node = dial(&cluster, Role::Compute, "node1", Service::Gateway(Nothing {})).await.unwrap();
    assert!(matches!(ask(&mut node, me, cancel()).await, reply::Kind::Ordered(ordered) if ordered.reached.len() == 1));
}

#[test]
fn what_no_command_would_send_is_refused_and_the_cluster_goes_on() {
    let cluster = start(&[]);
    let answer = |bytes: &[u8]| {
        let mut stream = wire::socket::connect(&cluster.path("run/gateway.sock")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(bytes).unwrap();
        let Some(reply::Kind::Refusal(refusal)) = frame::read::<Reply>(&stream).unwrap().kind else {
            panic!("accepted")
        };
        refusal.to_string()
    };
    assert!(answer(&[0xff; 4]).contains("past the limit"));
    assert!(answer(&[0, 0, 0, 3, 0xff, 0xff, 0xff]).contains("decode"));
    let huge = JobSpec { comment: Some(vec![b'x'; 3 << 20].into()), ..Default::default() };
    for (spec, expected) in [(huge, "the limit is 2 MiB"), (JobSpec::default(), "a script")] {
        let error = cluster.client().call(Kind::Submit(Submit { spec, ..Default::default() })).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(cluster.sh("srun echo well"), "well");
}
