//! This host's wall clock, which may differ from the controller's.

use std::time::Duration;

use model::Time;
pub use transport::now;

/// Translates a time on the controller's clock, which read `controller_now` just now, to this host's.
pub fn to_local(time: Time, controller_now: Time) -> Time {
    if time == Time::NEVER { time } else { Time(time.0.saturating_sub(controller_now.0).saturating_add(now().0)) }
}

pub fn until(time: Time) -> Duration {
    time.since(now())
}
