//! One connected daemon, and what the tasks of all links share.

use std::sync::Arc;

use model::Refusal;
use tokio::io::{ReadHalf, WriteHalf};
use transport::link::{self, Receiver};
use transport::{Error, Identity, Peer, Stream, Welcome};

use super::connections::Connections;
use super::spool::Spool;
use crate::call::LinkId;
use crate::clock::uptime_ms;
use crate::consumers::accounting::AccountingCursor;
use crate::input::Inbox;
use crate::settings::Settings;
use crate::watermark::Watermarks;

pub struct Shared {
    pub identity: Identity,
    pub inbox: Inbox,
    pub settings: Arc<Settings>,
    pub journal_id: String,
    pub epoch: u64,
    pub watermarks: Arc<Watermarks>,
    pub accounting: AccountingCursor,
    pub connections: Arc<Connections>,
    pub spool: Spool,
}

/// A link that has said hello.
pub struct Link {
    pub id: LinkId,
    pub peer: Peer,
    pub receiver: Receiver<ReadHalf<Stream>>,
    pub writer: WriteHalf<Stream>,
    pub shared: Arc<Shared>,
}

impl Link {
    /// A refusal is sent, and comes back as the error that ends the link.
    pub async fn welcome(&mut self, accepted: Result<(), Refusal>) -> Result<(), Error> {
        let shared = &self.shared;
        let welcome = Welcome {
            refusal: accepted.clone().err(),
            cluster: shared.settings.policy.cluster.clone(),
            journal: shared.journal_id.clone(),
            uptime_ms: uptime_ms(shared.settings.started.instant),
            epoch: shared.epoch,
            protocol: transport::PROTOCOL,
            watermark: shared.watermarks.latest.get(),
        };
        link::write(&mut self.writer, &welcome).await?;
        accepted.map_err(Error::Refused)
    }
}
