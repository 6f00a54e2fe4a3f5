//! What lets a user open the streams of one step.

use crate::{JobId, StepId, Uid};

/// Lets its user open one step's streams.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// An encoded [`TicketClaims`].
    pub claims: Vec<u8>,
    /// By the cluster's CA.
    pub signature: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TicketClaims {
    pub job: JobId,
    pub attempt: u32,
    pub step: StepId,
    pub uid: Uid,
}
