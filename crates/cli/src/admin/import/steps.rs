//! What steps get unless their commands say otherwise.

use super::{Import, Severity, is_any};

impl Import {
    pub(super) fn steps(&mut self) {
        for (theirs, ours) in [("KillOnBadExit", "steps.kill-on-bad-exit"), ("WaitTime", "steps.wait")] {
            match self.take(theirs) {
                Some(pair) if pair.value == "0" => self.note(Severity::Needless, &pair, "it turns nothing on"),
                Some(pair) => _ = self.carry(&pair, ours, &pair.value),
                None => {}
            }
        }
        if let Some(pair) = self.take("MpiDefault") {
            match pair.value.to_ascii_lowercase().trim_start_matches("mpi/") {
                "none" => self.note(Severity::Needless, &pair, "it turns nothing on"),
                "pmi2" | "cray_shasta" => self.note(Severity::Needless, &pair, "PMI-2 is the default here"),
                name if name.starts_with("pmix") || name == "openmpi" => self.set("steps.mpi", "pmix"),
                name => _ = self.carry(&pair, "steps.mpi", name),
            }
        }
        if let Some(pair) = self.take("PropagateResourceLimits") {
            let is_passed = |name: &&str| pair.value.split(',').any(|item| is_any(item.trim(), &[name, "all"]));
            let kept = Vec::from_iter(api::submitter::limit_names().filter(|name| !is_passed(name))).join(",");
            self.carry(
                &pair,
                "steps.propagate-except",
                if kept.is_empty() { "none".into() } else { kept.to_lowercase() }.as_str(),
            );
        }
        if let Some(pair) = self.take("PropagateResourceLimitsExcept") {
            self.carry(&pair, "steps.propagate-except", &pair.value.to_ascii_lowercase());
        }
    }
}
