//! Which metrics each daemon serves.

use std::time::SystemTime;

use config::{Service, Settings};
use transport::metrics::{self, Figure, Page};

/// Serves them beside the daemon, if the settings ask for it.
pub fn start(service: Service, settings: &Settings) {
    if let Some(address) = settings.metrics.address(service) {
        let started = model::Time::from(SystemTime::now()).seconds();
        tokio::spawn(metrics::serve(address, move || scrape(service, started)));
    }
}

async fn scrape(service: Service, started: i64) -> Page {
    let mut page = Page::default();
    page.describe("build_info", "Which daemon this is, and of which release.");
    page.sample("build_info", &[("daemon", service.name()), ("version", env!("CARGO_PKG_VERSION"))], 1);
    page.single("start_time_seconds", "When the daemon started, since 1970.", started);
    let figures: &[&Figure] = match service {
        Service::Controller => {
            controller::metrics::describe(&mut page).await;
            return page;
        }
        Service::Dbd => &[&metrics::LINKS, &metrics::DBD_LEADS, &metrics::DBD_WRITES, &metrics::DBD_FAILURES],
        Service::Gateway => &[&metrics::LINKS, &metrics::CALLERS, &metrics::CALLS],
        Service::Compute => &[&metrics::LINKS, &metrics::STEPS, &metrics::LAUNCHES, &metrics::REFUSALS],
    };
    figures.iter().for_each(|figure| page.figure(figure));
    page
}
