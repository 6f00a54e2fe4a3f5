//! Which metrics each daemon serves.

use config::{Service, Settings};
use transport::metrics::{self, Scrape};

/// Serves them beside the daemon, if the settings ask for it.
pub fn start(service: Service, settings: &Settings) {
    if let Some(address) = settings.metrics.address(service) {
        let started = transport::now().seconds();
        tokio::spawn(metrics::serve(address, move || scrape(service, started)));
    }
}

async fn scrape(service: Service, started: i64) -> Scrape {
    let mut scrape = Scrape::default();
    let build = vec![("daemon", service.name().to_owned()), ("version", env!("CARGO_PKG_VERSION").to_owned())];
    scrape.gauges("build_info", "Which daemon this is, and of which release", [(build, 1_u64)]);
    scrape.gauge("start_time_seconds", "When the daemon started, since 1970", started);
    match service {
        Service::Controller => controller::metrics::add_to(&mut scrape).await,
        Service::Dbd => {
            metrics::LINKS.add_to(&mut scrape);
            metrics::DBD_LEADS.add_to(&mut scrape);
            metrics::DBD_WRITES.add_to(&mut scrape);
            metrics::DBD_FAILURES.add_to(&mut scrape);
        }
        Service::Gateway => {
            metrics::LINKS.add_to(&mut scrape);
            metrics::CALLERS.add_to(&mut scrape);
            metrics::CALLS.add_to(&mut scrape);
        }
        Service::Compute => {
            metrics::LINKS.add_to(&mut scrape);
            metrics::STEPS.add_to(&mut scrape);
            metrics::LAUNCHES.add_to(&mut scrape);
            metrics::REFUSALS.add_to(&mut scrape);
            compute::metrics::add_to(&mut scrape);
        }
    }
    scrape
}
