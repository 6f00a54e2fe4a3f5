//! Who asks.

use crate::{Gid, Uid};

/// Who asks, as the gateway learnt it from the kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}
