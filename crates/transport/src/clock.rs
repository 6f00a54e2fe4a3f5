//! The daemons' wall clock.

use std::time::SystemTime;

use model::Time;

/// It may be set back or forward, so it is no measure of how long something took.
pub fn now() -> Time {
    SystemTime::now().into()
}
