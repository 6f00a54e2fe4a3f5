//! What the controller needs of the settings.

use std::path::PathBuf;

use config::Settings;

pub fn options(state: PathBuf, settings: Settings) -> controller::Options {
    let policy = settings.policy();
    let site = settings.site.clone();
    let programs = controller::Programs {
        suspend: site.suspend_program,
        resume: site.resume_program,
        mail: site.mail_program,
        mail_domain: site.mail_domain,
        timeout_seconds: site.timeout_seconds,
        wake_via: site.wake_via,
    };
    let config::Controller { database, listen, queue_quota, .. } = settings.controller;
    controller::Options { programs, state, database, listen, policy, queue_quota }
}
