//! What dbd needs of the settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::Settings;
use tokio::sync::watch;

use super::live::LiveSettings;

/// One that serves several clusters lets none of them decide for the others.
pub fn live_options(state: PathBuf, live: Arc<LiveSettings>, is_shared: bool) -> watch::Receiver<dbd::Options> {
    let own = options(state.clone(), live.own_settings.clone());
    let mut changes = live.subscribe();
    let current = move |live: &LiveSettings| {
        let wanted = options(state.clone(), live.current().settings.clone());
        let fault = "its dbd serves several clusters, and takes the settings `dbd.*` from none of them";
        live.faults.set("shared dbd", (is_shared && wanted != own).then(|| fault.to_owned()));
        if is_shared { own.clone() } else { wanted }
    };
    let (sender, receiver) = watch::channel(current(&live));
    tokio::spawn(async move {
        while changes.changed().await.is_ok() {
            let fresh = current(&live);
            if *sender.borrow() != fresh {
                sender.send_replace(fresh);
            }
        }
    });
    receiver
}

fn options(state: PathBuf, settings: Settings) -> dbd::Options {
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
