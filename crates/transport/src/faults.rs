//! What a daemon knows to be wrong with itself. The controller is told, for `stokehold status`.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// At most one for each subject.
#[derive(Clone, Debug, Default)]
pub struct Faults(watch::Sender<BTreeMap<&'static str, String>>);

impl Faults {
    /// With nothing, the subject is in order again. A new fault is logged.
    pub fn set(&self, subject: &'static str, fault: Option<String>) {
        self.0.send_if_modified(|all| match fault {
            Some(fault) if all.get(subject) == Some(&fault) => false,
            Some(fault) => {
                tracing::warn!("{fault}");
                all.insert(subject, fault);
                true
            }
            None => all.remove(subject).is_some(),
        });
    }

    pub fn subscribe(&self) -> watch::Receiver<BTreeMap<&'static str, String>> {
        self.0.subscribe()
    }
}
