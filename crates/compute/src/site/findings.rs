//! What probes print: `Key=value` lines, of which three keys have a meaning of their own.

use std::collections::{BTreeMap, BTreeSet};

use launch::ProgramOutcome;
use model::grammar::is_feature;
use model::{Attribute, ProbeResults, Text};

/// They go into the journal each time that they change.
const MOST: usize = 128;
const VALUE_BYTES: usize = 256;

/// One that fails has found nothing, but has not withdrawn its vetoes either.
pub fn read(name: &str, outcome: &ProgramOutcome, before: Option<&ProbeResults>) -> ProbeResults {
    let shown = |bytes: &[u8]| Text::from(bytes).clipped(VALUE_BYTES).to_string();
    if let Some(cause) = super::failure(outcome) {
        let failure =
            Attribute { name: ProbeResults::FAILED.into(), value: shown(format!("{name} {cause}").as_bytes()) };
        return ProbeResults { attributes: vec![failure], features: Vec::new(), ..before.cloned().unwrap_or_default() };
    }
    let mut found = ProbeResults::default();
    let lines = outcome.output.split_inclusive(|byte| *byte == b'\n');
    for line in lines.filter(|line| line.ends_with(b"\n") || !outcome.is_cut) {
        let Some(at) = line.iter().position(|byte| *byte == b'=') else { continue };
        let (key, value) = (String::from_utf8_lossy(line[..at].trim_ascii()), line[at + 1..].trim_ascii());
        let value = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
        let word = String::from_utf8_lossy(value).to_ascii_lowercase();
        let veto = match word.as_str() {
            "" | "false" | "no" | "0" => None,
            "true" | "yes" | "1" => Some(format!("the probe {name} says so")),
            _ => Some(shown(value)),
        };
        match key.to_ascii_lowercase().as_str() {
            "features" => {
                let names = String::from_utf8_lossy(value);
                found.features.extend(names.split([',', ' ']).filter(|name| is_feature(name)).map(str::to_owned));
            }
            "vetosleep" => found.vetoes_sleep = veto,
            "vetojobs" => found.vetoes_jobs = veto,
            _ if is_feature(&key) => {
                found.features.extend((word == "true").then(|| key.to_string()));
                found.attributes.push(Attribute { name: key.into(), value: shown(value) });
            }
            _ => {}
        }
    }
    found
}

/// A later probe's attribute stands, and the first veto.
pub fn merge<'a>(all: impl Iterator<Item = &'a ProbeResults> + Clone) -> ProbeResults {
    let attributes: BTreeMap<_, _> =
        all.clone().flat_map(|found| &found.attributes).map(|attribute| (&attribute.name, attribute)).collect();
    let features: BTreeSet<_> = all.clone().flat_map(|found| &found.features).collect();
    ProbeResults {
        attributes: attributes.into_values().take(MOST).cloned().collect(),
        features: features.into_iter().take(MOST).cloned().collect(),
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
        let found = merge([read("desk", &printed(output), None)].iter());
        assert_eq!(pairs(&found), ["HasDocker=True", "Odd=\\xff\\x1b", "Rack=b 7"]);
        assert_eq!(found.features, ["HasDocker", "cpu:zen4", "ib", "ssd"]);
        assert_eq!((found.vetoes_sleep.as_deref(), found.vetoes_jobs), (Some("alice is typing"), None));
    }

    #[test]
    fn a_probe_that_fails_loses_its_features_and_keeps_its_vetoes() {
        let before = read("desk", &printed(b"Features=ssd\nVetoJobs=true\n"), None);
        let outcome = ProgramOutcome { failure: Some("exited with 1".into()), ..printed(b"") };
        let after = read("desk", &outcome, Some(&before));
        assert_eq!(pairs(&after), ["ProbeFailed=desk exited with 1"]);
        assert_eq!((after.features.len(), after.vetoes_jobs.as_deref()), (0, Some("the probe desk says so")));
    }

    #[test]
    fn a_flood_is_bounded_and_a_line_that_was_cut_does_not_count() {
        let flood: String = (0..1000).map(|number| format!("K{number}={}\n", "x".repeat(1000))).collect();
        let found = merge([read("p", &printed(flood.as_bytes()), None)].iter());
        assert_eq!((found.attributes.len(), found.attributes[0].value.len()), (MOST, VALUE_BYTES));
        assert_eq!(pairs(&read("p", &ProgramOutcome { is_cut: true, ..printed(b"A=1\nB=2") }, None)), ["A=1"]);
    }
}
