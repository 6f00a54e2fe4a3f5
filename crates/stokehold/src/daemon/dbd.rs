//! What dbd needs of the settings.

use std::path::PathBuf;
use std::time::Duration;

use config::Settings;

pub fn options(state: PathBuf, settings: Settings) -> dbd::Options {
    dbd::Options {
        state,

        name: format!("the dbd on {}", nix::unistd::gethostname().unwrap_or_default().display()),
        database: settings.dbd.database,
        purge_after: settings.dbd.purge_after_seconds.map(|seconds| Duration::from_secs(seconds.into())),
        currency: settings.prices.currency,
        prices_ca: settings.prices.ca,
        shared_users: settings.dbd.shared_users,
    }
}
