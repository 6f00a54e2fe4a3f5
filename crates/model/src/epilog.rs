//! Runs of `controller.epilog`, which wait in the state until they have ended.

use crate::JobId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwedEpilog {
    /// Compute runs the program once for each id, however many controllers ask.
    pub id: u64,
    pub job: JobId,
    pub environment: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EpilogChange {
    Owed(OwedEpilog),
    Ran(u64),
}
