//! The values of a daemon's metrics at one moment.

use std::fmt::{self, Debug};

use prometheus_client::encoding::{EncodeGaugeValue, EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// Names and values. A value may be any text.
pub type Labels = Vec<(&'static str, String)>;

/// Every name gets the prefix `stokehold_`, a counter's also the suffix `_total`, and every help a full stop.
pub struct Scrape(Registry);

impl Default for Scrape {
    fn default() -> Self {
        Self(Registry::with_prefix("stokehold"))
    }
}

impl Scrape {
    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    pub fn gauge<V: EncodeGaugeValue + Debug + Send + Sync + 'static>(&mut self, name: &str, help: &str, value: V) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    pub fn counters(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, u64)>) {
        let samples = samples.into_iter().map(|(labels, value)| (labels, ConstCounter::new(value))).collect();
        self.0.register(name, help, Labelled { kind: MetricType::Counter, samples });
    }

    pub fn gauges<V>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, V)>)
    where
        V: EncodeGaugeValue + Debug + Send + Sync + 'static,
    {
        let samples = samples.into_iter().map(|(labels, value)| (labels, ConstGauge::new(value))).collect();
        self.0.register(name, help, Labelled { kind: MetricType::Gauge, samples });
    }

    /// A bucket is an upper bound, and the number of values between the bound before it and that one.
    pub fn histogram(&mut self, name: &str, help: &str, buckets: Vec<(f64, u64)>, sum: f64, count: u64) {
        self.0.register(name, help, Histogram { buckets, sum, count });
    }

    /// In Prometheus's text format.
    pub(super) fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0)?;
        Ok(text)
    }
}

/// Unlike the library's `Family`, it keeps its samples in order.
#[derive(Debug)]
struct Labelled<M> {
    kind: MetricType,
    samples: Vec<(Labels, M)>,
}

impl<M: EncodeMetric> EncodeMetric for Labelled<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        for (labels, sample) in &self.samples {
            sample.encode(encoder.encode_family(labels)?)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}

/// One whose values have been counted already. The library's own must observe each.
#[derive(Debug)]
struct Histogram {
    buckets: Vec<(f64, u64)>,
    sum: f64,
    count: u64,
}

impl EncodeMetric for Histogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_histogram::<NoLabelSet>(self.sum, self.count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(scrape: &Scrape) -> Vec<String> {
        scrape.encode().unwrap().lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
    }

    #[test]
    fn a_label_stays_one_value_whatever_text_it_has() {
        let mut scrape = Scrape::default();
        scrape.gauges("jobs", "Jobs", [(vec![("partition", "a\"b\\c\nd".to_owned())], 2_u64)]);
        assert_eq!(samples(&scrape), [r#"stokehold_jobs{partition="a\"b\\c\nd"} 2"#]);
    }

    #[test]
    fn counters_end_in_total_and_buckets_add_up() {
        let mut scrape = Scrape::default();
        scrape.counter("calls", "Calls", 3);
        scrape.histogram("wait_seconds", "Waits", vec![(0.25, 1), (4.0, 2)], 20.5, 4);
        let expected = [
            "stokehold_calls_total 3",
            r#"stokehold_wait_seconds_bucket{le="0.25"} 1"#,
            r#"stokehold_wait_seconds_bucket{le="4"} 3"#,
            r#"stokehold_wait_seconds_bucket{le="+Inf"} 4"#,
            "stokehold_wait_seconds_sum 20.5",
            "stokehold_wait_seconds_count 4",
        ];
        assert_eq!(samples(&scrape), expected);
    }
}
