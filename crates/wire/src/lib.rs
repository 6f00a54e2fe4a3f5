//! What the processes say to one another, and how it is framed.
//!
//! The messages are generated from `proto/`. Without the feature `daemon` this crate has only blocking Unix sockets,
//! which is all that the commands and `step` use: they start once per job, and carry no async runtime or TLS.

pub mod client;
pub mod connection;
#[cfg(feature = "daemon")]
pub mod daemon;
pub mod frame;
pub mod random;
pub mod socket;
pub mod stream;
pub mod watch;

mod known_codes {
    include!(concat!(env!("OUT_DIR"), "/known_codes.rs"));
}

#[allow(clippy::large_enum_variant, reason = "the variants mirror the schema")]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/stokehold.wire.rs"));
}

pub use messages::*;

impl From<model::Refusal> for Reply {
    fn from(refusal: model::Refusal) -> Self {
        reply::Kind::Refusal(refusal).into()
    }
}

impl From<reply::Kind> for Reply {
    fn from(kind: reply::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl JobKey {
    pub fn of(job: &model::Job) -> Self {
        Self { job: job.id, attempt: job.attempt }
    }

    pub fn step(self, step: model::StepId) -> StepKey {
        StepKey { job: self.job, attempt: self.attempt, step }
    }
}

impl StepKey {
    pub fn job_key(self) -> JobKey {
        JobKey { job: self.job, attempt: self.attempt }
    }
}

impl Parcel {
    /// Refuses one that is past a limit, and names the limit.
    pub fn check(&self) -> Result<(), model::Refusal> {
        use model::limits::{ENVIRONMENT_BYTES, INVOCATION_BYTES, SCRIPT_BYTES};
        let parts = [
            ("script", self.script().len(), SCRIPT_BYTES),
            ("environment", self.environment.len(), ENVIRONMENT_BYTES),
            ("command line", self.invocation.len(), INVOCATION_BYTES),
        ];
        parts.into_iter().find(|(_, size, limit)| size > limit).map_or(Ok(()), |(what, size, limit)| {
            let detail = format!("the {what} has {size} bytes, and the limit is {} MiB", limit >> 20);
            Err(model::RefusalKind::Limit.because(detail))
        })
    }
}
