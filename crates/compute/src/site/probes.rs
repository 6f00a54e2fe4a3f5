//! What probes print: `Key=value` lines, of which three keys have a meaning of their own.

use std::collections::{BTreeMap, BTreeSet};

use launch::ProgramOutcome;
use model::grammar::is_feature;
use model::{Attribute, ProbeResults, Text};

/// Of attributes, and of features. They go into the journal each time that they change.
const MOST_ENTRIES: usize = 128;
const VALUE_BYTES: usize = 256;

/// A probe that fails has found nothing, but has not withdrawn its vetoes either.
pub fn parse(probe: &str, outcome: &ProgramOutcome, before: Option<&ProbeResults>) -> ProbeResults {
    if let Some(cause) = super::outcome::failure(outcome) {
        let value = shown(format!("{probe} {cause}").as_bytes());
        let failure = Attribute { name: ProbeResults::FAILED.into(), value };
        return ProbeResults { attributes: vec![failure], features: Vec::new(), ..before.cloned().unwrap_or_default() };
    }
    let mut results = ProbeResults::default();
    for line in outcome.output.split_inclusive(|byte| *byte == b'\n') {
        if line.ends_with(b"\n") || !outcome.is_cut {
            add_line(&mut results, probe, line);
        }
    }
    results
}

fn add_line(results: &mut ProbeResults, probe: &str, line: &[u8]) {
    let Some(equals) = line.iter().position(|byte| *byte == b'=') else { return };
    let key = String::from_utf8_lossy(line[..equals].trim_ascii());
    let value = line[equals + 1..].trim_ascii();
    let value = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
    match key.to_ascii_lowercase().as_str() {
        "features" => {
            let names = String::from_utf8_lossy(value);
            results.features.extend(names.split([',', ' ']).filter(|name| is_feature(name)).map(str::to_owned));
        }
        "vetosleep" => results.vetoes_sleep = veto_reason(probe, value),
        "vetojobs" => results.vetoes_jobs = veto_reason(probe, value),
        _ if is_feature(&key) => {
            if value.eq_ignore_ascii_case(b"true") {
                results.features.push(key.to_string());
            }
            results.attributes.push(Attribute { name: key.into(), value: shown(value) });
        }
        _ => {}
    }
}

fn veto_reason(probe: &str, value: &[u8]) -> Option<String> {
    match value.to_ascii_lowercase().as_slice() {
        b"" | b"false" | b"no" | b"0" => None,
        b"true" | b"yes" | b"1" => Some(format!("the probe {probe} says so")),
        _ => Some(shown(value)),
    }
}

fn shown(value: &[u8]) -> String {
    Text::from(value).clipped(VALUE_BYTES).to_string()
}

/// A later probe's attribute stands, and the first veto.
pub fn merge<'a>(all: impl Iterator<Item = &'a ProbeResults> + Clone) -> ProbeResults {
    let attributes: BTreeMap<_, _> =
        all.clone().flat_map(|found| &found.attributes).map(|attribute| (&attribute.name, attribute)).collect();
    let features: BTreeSet<_> = all.clone().flat_map(|found| &found.features).collect();
    ProbeResults {
        attributes: attributes.into_values().take(MOST_ENTRIES).cloned().collect(),
        features: features.into_iter().take(MOST_ENTRIES).cloned().collect(),
        vetoes_sleep: all.clone().find_map(|found| found.vetoes_sleep.clone()),
        vetoes_jobs: all.clone().find_map(|found| found.vetoes_jobs.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(output: &[u8]) -> ProgramOutcome {
        ProgramOutcome { output: output.to_vec(), ..ProgramOutcome::default() }
    }

    fn pairs(found: &ProbeResults) -> Vec<String> {
        found.attributes.iter().map(|each| format!("{}={}", each.name, each.value)).collect()
    }

    #[test]
    fn lines_become_attributes_features_and_vetoes_and_the_rest_is_passed_over() {
        let output =
            b"Rack = \"b 7\"\r\nHasDocker=True\nfeatures=ssd, a|b,ib,cpu:zen4\nnoise\n# no=1\n=x\nOdd=\xff\x1b\n\
            VetoSleep=alice is typing\nVetoJobs=no";
        let found = merge([parse("desk", &printed(output), None)].iter());
        assert_eq!(pairs(&found), ["HasDocker=True", "Odd=\\xff\\x1b", "Rack=b 7"]);
        assert_eq!(found.features, ["HasDocker", "cpu:zen4", "ib", "ssd"]);
        assert_eq!((found.vetoes_sleep.as_deref(), found.vetoes_jobs), (Some("alice is typing"), None));
    }

    #[test]
    fn a_probe_that_fails_loses_its_features_and_keeps_its_vetoes() {
        let before = parse("desk", &printed(b"Features=ssd\nVetoJobs=true\n"), None);
        let outcome = ProgramOutcome { failure: Some("exited with 1".into()), ..printed(b"") };
        let after = parse("desk", &outcome, Some(&before));
        assert_eq!(pairs(&after), ["ProbeFailed=desk exited with 1"]);
        assert_eq!((after.features.len(), after.vetoes_jobs.as_deref()), (0, Some("the probe desk says so")));
    }

    #[test]
    fn a_flood_is_bounded_and_a_line_that_was_cut_does_not_count() {
        let flood: String = (0..1000).map(|number| format!("K{number}={}\n", "x".repeat(1000))).collect();
        let found = merge([parse("p", &printed(flood.as_bytes()), None)].iter());
        assert_eq!((found.attributes.len(), found.attributes[0].value.len()), (MOST_ENTRIES, VALUE_BYTES));
        assert_eq!(pairs(&parse("p", &ProgramOutcome { is_cut: true, ..printed(b"A=1\nB=2") }, None)), ["A=1"]);
    }
}
