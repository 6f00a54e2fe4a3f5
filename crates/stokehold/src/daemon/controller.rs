//! What the controller needs of the settings.

use std::path::PathBuf;

use config::Settings;

pub fn options(state: PathBuf, settings: Settings) -> controller::Options {
    let policy = settings.policy();
    controller::Options { state, listen: settings.controller.listen, policy }
}
