//! A user's request as it comes from a gateway, and the way back for its reply.

use std::ops::RangeInclusive;
use std::time::Instant;

use api::{Reply, Request};
use model::{Caller, RefusalKind, limits};
use proto::Message;
use tokio::sync::mpsc;
use transport::Answered;

use crate::clock::uptime_ms;
use crate::watermark::LatestWatermark;

/// Tells a link from an earlier one to the same daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u64);

impl LinkId {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(u64::MAX);

    /// Every call that can come over the link.
    pub fn calls(self) -> RangeInclusive<CallId> {
        CallId { link: self, number: 0 }..=CallId { link: self, number: u64::MAX }
    }
}

/// Names one call, for as long as it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub link: LinkId,
    pub number: u64,
}

impl CallId {
    pub const FIRST: Self = Self { link: LinkId::FIRST, number: 0 };
    pub const LAST: Self = Self { link: LinkId::LAST, number: u64::MAX };
}

pub struct Call {
    pub caller: Caller,
    /// Whose gateway it came through.
    pub host: String,
    /// The node that it came from, if that is all that vouches for the caller.
    pub node: Option<String>,
    pub request: Request,
    pub expires_ms: Option<u64>,
    pub repeated: bool,
    /// What the site's rules had to say of it.
    pub screening: Result<Vec<String>, model::Refusal>,
    pub responder: Responder,
}

/// The way back to a caller. Dropped unused, it tells the caller to ask again, so that nobody is left waiting.
pub struct Responder {
    pub id: CallId,
    outbox: Option<mpsc::Sender<Answered>>,
    started: Instant,
    watermark: LatestWatermark,
}

impl Responder {
    pub fn new(id: CallId, outbox: mpsc::Sender<Answered>, started: Instant, watermark: LatestWatermark) -> Self {
        Self { id, outbox: Some(outbox), started, watermark }
    }

    /// Another, whose reply comes back to the controller, to make this one's from.
    pub fn for_own_use(&self) -> (Self, mpsc::Receiver<Answered>) {
        let (outbox, answers) = mpsc::channel(1);
        (Self::new(self.id, outbox, self.started, self.watermark.clone()), answers)
    }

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
        let watermark = self.watermark.get();
        // If the link is gone, its gateway has told the caller so.
        let _ = outbox.try_send(Answered { id: self.id.number, reply, uptime_ms: uptime_ms(self.started), watermark });
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.outbox.is_some() {
            self.send(Reply::from(RefusalKind::Unavailable.because("the request was interrupted")).encode_to_vec());
        }
    }
}
