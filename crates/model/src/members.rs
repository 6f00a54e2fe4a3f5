//! Who belongs to the cluster. The scheduler only keeps this; the controller decides by it.

use crate::{MemberChange, Members, Time};

impl Members {
    pub fn apply(&mut self, _change: &MemberChange, _at: Time) {}
}
