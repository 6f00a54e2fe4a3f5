//! Which metrics each daemon serves.

use std::sync::Arc;

use config::Service;
use tokio::sync::watch;
use transport::metrics::{self, Scrape};

use super::live::Current;

/// Serves them beside the daemon, wherever the settings ask for it.
pub async fn follow(service: Service, mut changes: watch::Receiver<Arc<Current>>) {
    let started = transport::now().seconds();
    loop {
        let address = changes.borrow_and_update().settings.metrics.address(service);
        let serve = async {
            match address {
                Some(address) => metrics::serve(address, move || scrape(service, started)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            never = serve => match never {},
            moved = changes.wait_for(|now| now.settings.metrics.address(service) != address) => if moved.is_err() { return },
        }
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
