//! What dbd needs of the settings.

use std::path::PathBuf;

use config::Settings;

pub fn options(state: PathBuf, settings: Settings) -> dbd::Options {
    dbd::Options { state, controller: settings.controller_address() }
}
