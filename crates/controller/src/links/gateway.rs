//! A gateway's link: many users' requests, each answered in its own time.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use model::{Caller, RefusalKind, limits};
use prost::Message;
use tokio::sync::mpsc;
use wire::daemon::{Error, Role, link};
use wire::{Answered, Relay, Relayed, Reply, Request, relayed, reply, request};

use super::{Link, LinkId, files, members, uptime_ms};
use crate::engine::Input;
use crate::engine::transfer::Asker;
use crate::watermark::Watermarks;

/// More replies than a gateway has calls in flight.
const OUTBOX: usize = 1 << 20;

/// Names one call, for as long as it waits.
pub type CallId = (LinkId, u64);

/// A user's request.
pub struct Call {
    pub caller: Caller,
    /// The node that it came from, if that is all that vouches for the caller.
    pub node: Option<String>,
    pub request: request::Kind,
    pub expires_ms: Option<u64>,
    pub repeated: bool,
    pub responder: Responder,
}

/// The way back to a caller. Dropped unused, it tells the caller to ask again, so that nobody is left waiting.
pub struct Responder {
    pub id: CallId,
    outbox: Option<mpsc::Sender<Answered>>,
    started: Instant,
    watermarks: Arc<Watermarks>,
}

impl Responder {
    pub fn reply(self, reply: impl Into<Reply>) {
        self.reply_encoded(reply.into().encode_to_vec());
    }

    pub fn reply_encoded(mut self, mut reply: Vec<u8>) {
        if reply.len() > limits::FRAME_BYTES - 64 {
            let detail = format!("the answer is past the limit of {} bytes for a frame", limits::FRAME_BYTES);
            reply = Reply::from(RefusalKind::Limit.because(detail)).encode_to_vec();
        }
        self.send(reply);
    }

    fn send(&mut self, reply: Vec<u8>) {
        let Some(outbox) = self.outbox.take() else { return };
        let watermark = self.watermarks.latest();
        // If the link is gone, its gateway has told the caller so.
        let _ = outbox.try_send(Answered { id: self.id.1, reply, uptime_ms: uptime_ms(self.started), watermark });
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.outbox.is_some() {
            self.send(Reply::from(RefusalKind::Unavailable.because("the request was interrupted")).encode_to_vec());
        }
    }
}

pub(super) async fn serve(mut link: Link, from: IpAddr) -> Result<(), Error> {
    link.welcome(Ok(())).await?;
    let Link { id: link, peer, mut receiver, writer, shared } = link;
    tracing::info!(host = peer.name, "a gateway connected");
    let node = (peer.role == Role::Compute).then(|| peer.name.clone());
    let (outbox, replies) = mpsc::channel(OUTBOX);
    let listen = async {
        loop {
            let Relayed { id, kind } = receiver.next().await?;
            match kind {
                Some(relayed::Kind::Relay(Relay { caller, request, expires_ms, repeated })) => {
                    let responder = Responder {
                        id: (link, id),
                        outbox: Some(outbox.clone()),
                        started: shared.started,
                        watermarks: shared.watermarks.clone(),
                    };
                    match Request::decode(&request[..]).map(|request| request.kind) {
                        Ok(Some(request::Kind::Members(request))) => {
                            let (shared, uid) = (shared.clone(), node.is_none().then_some(caller.uid));
                            tokio::spawn(async move {
                                let answer = members::order(&shared, uid, request, expires_ms).await;
                                responder.reply(answer.map_or_else(reply::Kind::Refusal, reply::Kind::Members));
                            });
                        }
                        Ok(Some(request::Kind::Files(request))) => {
                            let (shared, asker) = (shared.clone(), Asker { uid: caller.uid, node: node.clone() });
                            tokio::spawn(async move { responder.reply(files::serve(&shared, asker, request).await) });
                        }
                        Ok(Some(mut request)) => {
                            // Outputs are written on the host that the job came from, and no other.
                            if let request::Kind::Submit(submit) = &mut request {
                                submit.spec.transfer.iter_mut().for_each(|own| own.origin.clone_from(&peer.name));
                            }
                            if let request::Kind::Step(step) = &mut request {
                                step.spec.launch_address = Some(from.to_string());
                            }
                            let call = Call { caller, node: node.clone(), request, expires_ms, repeated, responder };
                            shared.tell(Input::Call(call.into())).await;
                        }
                        Ok(None) => {
                            responder.reply(RefusalKind::Unsupported.because("the controller is of an earlier release"))
                        }
                        Err(error) => {
                            responder.reply(RefusalKind::Other.because(format!("the request is malformed: {error}")))
                        }
                    }
                }
                Some(relayed::Kind::Abandoned(_)) => shared.tell(Input::HungUp((link, id))).await,
                None => {}
            }
        }
    };
    let result = tokio::select! { result = listen => result, result = link::send_all(writer, replies) => result };
    shared.tell(Input::GatewayGone(link)).await;
    Ok(result?)
}
