//! The counters and gauges that dbd, the gateway and compute keep as they go. A process is one daemon, so they are
//! statics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Scrape;

pub static LINKS: Gauge = Gauge::new("controller_links", "Controllers that this daemon is connected to");
pub static DBD_LEADS: Gauge = Gauge::new("dbd_leader", "1 if this dbd keeps the accounts, and 0 if it stands by");
pub static DBD_WRITES: Counter = Counter::new("dbd_writes", "Batches of commits written to the accounts");
pub static DBD_FAILURES: Counter = Counter::new("dbd_write_failures", "Writes to the accounts that failed");
pub static CALLERS: Gauge = Gauge::new("gateway_connections", "Commands that are connected");
pub static CALLS: Counter = Counter::new("gateway_calls", "Calls from commands");
pub static STEPS: Gauge = Gauge::new("compute_steps", "Steps on this node");
pub static LAUNCHES: Counter = Counter::new("compute_launches", "Steps that the helper was asked to start");
pub static REFUSALS: Counter = Counter::new("compute_launches_refused", "Steps that the helper would not start");

/// How often something has happened.
pub struct Counter {
    name: &'static str,
    help: &'static str,
    value: AtomicU64,
}

impl Counter {
    const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, value: AtomicU64::new(0) }
    }

    pub fn count(&self) {
        self.value.fetch_add(1, Relaxed);
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        scrape.counter(self.name, self.help, self.value.load(Relaxed));
    }
}

/// How many of something there are now.
pub struct Gauge {
    name: &'static str,
    help: &'static str,
    value: AtomicU64,
}

/// Adds one to its gauge for as long as it lives.
pub struct GaugeGuard(&'static Gauge);

impl Gauge {
    const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, value: AtomicU64::new(0) }
    }

    pub fn hold(&'static self) -> GaugeGuard {
        self.value.fetch_add(1, Relaxed);
        GaugeGuard(self)
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        scrape.gauge(self.name, self.help, self.value.load(Relaxed));
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.value.fetch_sub(1, Relaxed);
    }
}
