//! How every other daemon reaches the controller.

use std::time::Duration;

use tokio::io::{ReadHalf, WriteHalf};

use super::link::{self, Receiver};
use super::{Error, Identity, Role, Stream};
use crate::{Hello, Welcome, hello};

/// A link that the controller has accepted. Hand `writer` to [`link::send_all`], which keeps it alive.
pub struct Session {
    pub welcome: Welcome,
    pub receiver: Receiver<ReadHalf<Stream>>,
    pub writer: WriteHalf<Stream>,
}

pub async fn dial_controller(identity: &Identity, address: &str, service: hello::Service) -> Result<Session, Error> {
    let (reader, mut writer) = tokio::io::split(identity.connect(address, Role::Controller).await?);
    link::write(&mut writer, &Hello { service: Some(service) }).await?;
    let mut receiver = Receiver::new(reader);
    let mut welcome: Welcome = receiver.next().await?;
    welcome.refusal.take().map_or(Ok(Session { welcome, receiver, writer }), |refusal| Err(Error::Refused(refusal)))
}

/// The pauses between tries at something that is expected back: short at first, and never long.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
    last_cause: String,
}

impl Backoff {
    /// Logs the cause, unless it is the same as the time before, and waits.
    pub async fn pause(&mut self, what: &str, cause: impl std::fmt::Display) {
        let cause = cause.to_string();
        if cause != self.last_cause {
            tracing::warn!("{what}: {cause}; trying again");
            self.last_cause = cause;
        }
        let longest = (10_u64 << self.failures.min(7)).min(1000);
        // Spread out, so that a whole site does not come back in the same instant.
        let spread = crate::random::bytes().map_or(0, u64::from_ne_bytes) % (longest / 2);
        self.failures += 1;
        tokio::time::sleep(Duration::from_millis(longest - spread)).await;
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
