//! A gateway's link: many users' requests, each answered in its own time.

use std::net::IpAddr;
use std::sync::Arc;

use api::{Reply, Request};
use model::RefusalKind;
use proto::Message;
use tokio::sync::mpsc;
use transport::{Error, Relay, Relayed, RelayedKind, Role, link};

use super::link::{Asker, Link, Shared};
use super::{files, health, members, screening, settings};
use crate::call::{Call, CallId, Responder};
use crate::consumers::transfer::Requester;
use crate::input::Input;

/// More replies than a gateway has calls in flight.
const OUTBOX: usize = 1 << 20;

struct Gateway {
    host: String,
    address: IpAddr,
    /// Its host, if that is a compute node, which may not speak for every user.
    node: Option<String>,
    shared: Arc<Shared>,
}

pub async fn serve(mut link: Link, address: IpAddr) -> Result<(), Error> {
    link.welcome(Ok(())).await?;
    let Link { id: link, peer, mut receiver, writer, shared } = link;
    tracing::info!(host = peer.name, "a gateway connected");
    let node = (peer.role == Role::Compute).then(|| peer.name.clone());
    let gateway = Gateway { host: peer.name, address, node, shared: shared.clone() };
    let (outbox, replies) = mpsc::channel(OUTBOX);
    let listen = async {
        loop {
            let Relayed { id: number, kind: message } = receiver.next().await?;
            let id = CallId { link, number };
            match message {
                RelayedKind::Relay(relay) => {
                    let started = shared.settings().started.instant;
                    let responder = Responder::new(id, outbox.clone(), started, shared.watermarks.latest.clone());
                    gateway.pass_on(relay, responder).await;
                }
                RelayedKind::Abandoned => shared.inbox.send(Input::CallerGone(id)).await,
            }
        }
    };
    let result = tokio::select! { result = listen => result, result = link::send_all(writer, replies) => result };
    shared.inbox.send(Input::GatewayGone(link)).await;
    Ok(result?)
}

impl Gateway {
    async fn pass_on(&self, Relay { caller, request, expires_ms, repeated }: Relay, responder: Responder) {
        let asker = || Asker { uid: caller.uid, host: self.host.clone(), is_on_node: self.node.is_some(), expires_ms };
        match Request::decode(&request[..]) {
            Ok(Request::Members(request)) => {
                let shared = self.shared.clone();
                let asker = asker();
                tokio::spawn(async move {
                    let answer = members::administer(&shared, asker, request).await;
                    responder.reply(answer.map_or_else(Reply::Refusal, Reply::Members));
                });
            }
            Ok(Request::Settings(request)) => {
                let shared = self.shared.clone();
                let asker = asker();
                tokio::spawn(async move {
                    let answer = settings::serve(&shared, asker, request).await;
                    responder.reply(answer.map_or_else(Reply::Refusal, Reply::Settings));
                });
            }
            Ok(Request::Files(request)) => {
                let shared = self.shared.clone();
                let requester = Requester { uid: caller.uid, node: self.node.clone() };
                tokio::spawn(async move { responder.reply(files::serve(&shared, requester, request).await) });
            }
            Ok(mut request) => {
                self.fill_in_origin(&mut request);
                let responder =
                    if let Request::Health = request { self.with_hosts_health(responder) } else { responder };
                let asker = asker();
                let mut call = Call {
                    caller,
                    host: self.host.clone(),
                    node: self.node.clone(),
                    request,
                    expires_ms,
                    repeated,
                    screening: Ok(Vec::new()),
                    responder,
                };
                if !screening::is_needed(&self.shared, &call.request) {
                    return self.shared.inbox.send(Input::Call(call.into())).await;
                }
                let shared = self.shared.clone();
                tokio::spawn(async move {
                    call.screening = screening::screen(&shared, asker, &call.caller, &mut call.request).await;
                    shared.inbox.send(Input::Call(call.into())).await;
                });
            }
            Err(error) if error.is_from_later_release() => {
                responder.reply(RefusalKind::Unsupported.because("the controller is of an earlier release"))
            }
            Err(error) => {
                responder.reply(RefusalKind::InvalidRequest.because(format!("the request is malformed: {error}")))
            }
        }
    }

    /// A responder whose answer reaches this one's caller with what the links know of the hosts.
    fn with_hosts_health(&self, responder: Responder) -> Responder {
        let (inner, mut answers) = responder.for_own_use();
        let shared = self.shared.clone();
        tokio::spawn(async move {
            let Some(answer) = answers.recv().await else { return };
            match Reply::decode(&answer.reply[..]) {
                Ok(Reply::Health(found)) => {
                    responder.reply(health::add_hosts(&shared, found).await.map_or_else(Reply::Refusal, Reply::Health));
                }
                _ => responder.reply_encoded(answer.reply),
            }
        });
        inner
    }

    /// Outputs are written on the host that the job came from, and no other.
    fn fill_in_origin(&self, request: &mut Request) {
        match request {
            Request::Submit(submit) => {
                if let Some(transfer) = &mut submit.request.options.transfer {
                    transfer.origin.clone_from(&self.host);
                }
                if let Some(step) = &mut submit.first_step {
                    step.spec.launch_address = Some(self.address.to_string());
                }
            }
            Request::Step(step) => {
                for spec in step.others.iter_mut().map(|other| &mut other.spec).chain([&mut step.spec]) {
                    spec.launch_address = Some(self.address.to_string());
                }
            }
            _ => {}
        }
    }
}
