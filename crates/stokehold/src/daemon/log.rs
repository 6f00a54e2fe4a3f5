//! The daemon's log, on standard error.

use std::sync::Arc;

use config::Settings;
use tokio::sync::watch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use super::live::Current;

pub struct Log(reload::Handle<LevelFilter, Registry>);

fn level(settings: &Settings) -> LevelFilter {
    settings.log_level.parse().unwrap_or(LevelFilter::INFO)
}

impl Log {
    pub fn start(settings: &Settings) -> Self {
        let (filter, handle) = reload::Layer::new(level(settings));
        // A log that cannot be written, as on a full disk, must not become a panic about standard error.
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(std::io::stderr);
        Registry::default().with(filter).with(lines).init();
        Self(handle)
    }

    /// Keeps to `log-level` as it changes.
    pub async fn follow(self, mut changes: watch::Receiver<Arc<Current>>) {
        loop {
            let _ = self.0.reload(level(&changes.borrow_and_update().settings));
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
