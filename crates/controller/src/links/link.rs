//! One connected daemon, and what the tasks of all links share.

use std::sync::Arc;

use model::{HostSettings, Policy, Refusal, RefusalKind, Uid};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use transport::link::{self, Receiver};
use transport::{Authority, Error, Faults, Identity, Peer, Stream, Welcome};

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
    pub live_settings: watch::Receiver<Arc<Settings>>,
    pub authority: watch::Sender<Arc<Authority>>,
    pub faults: Faults,
    pub journal_id: String,
    pub epoch: u64,
    pub watermarks: Arc<Watermarks>,
    pub accounting: AccountingCursor,
    pub connections: Arc<Connections>,
    pub spool: Spool,
    pub screen: super::screening::Screen,
}

impl Shared {
    /// As they are committed.
    pub fn settings(&self) -> Arc<Settings> {
        self.live_settings.borrow().clone()
    }
}

/// Who sent a request that a link answers itself.
pub struct Asker {
    pub uid: Uid,
    pub host: String,
    /// Only a compute node vouches for the uid.
    pub is_on_node: bool,
    pub expires_ms: Option<u64>,
}

impl Asker {
    /// Whoever takes one node over has not taken the cluster.
    pub fn check_administrator(&self, policy: &Policy, what: &str) -> Result<(), Refusal> {
        if self.is_on_node {
            return Err(
                RefusalKind::AccessDenied.because(format!("{what} are managed from a login or controller host"))
            );
        }
        if !policy.is_administrator(self.uid) {
            return Err(RefusalKind::AccessDenied.because(format!("{what} are for root and controller.administrators")));
        }
        Ok(())
    }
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
        let welcome = Welcome { refusal: accepted.clone().err(), ..self.plain_welcome() };
        link::write(&mut self.writer, &welcome).await?;
        accepted.map_err(Error::Refused)
    }

    /// In place of a welcome. The daemon dials again once it runs under them.
    pub async fn send_other_settings(mut self, settings: HostSettings) -> Result<(), Error> {
        let welcome = Welcome { other_settings: Some(settings), ..self.plain_welcome() };
        Ok(link::write(&mut self.writer, &welcome).await?)
    }

    fn plain_welcome(&self) -> Welcome {
        let shared = &self.shared;
        let settings = shared.settings();
        Welcome {
            refusal: None,
            cluster: settings.policy.cluster.clone(),
            journal: shared.journal_id.clone(),
            uptime_ms: uptime_ms(settings.started.instant),
            epoch: shared.epoch,
            protocol: transport::PROTOCOL,
            other_settings: None,
            watermark: shared.watermarks.latest.get(),
        }
    }
}
