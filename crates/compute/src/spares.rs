//! The `step` processes whose jobs have ended, and which wait for the next.

use std::sync::{Mutex, MutexGuard, PoisonError};

use launch::StepKey;
use tokio::sync::oneshot;

use crate::control::Control;
use crate::device_files::DeviceNumber;
use crate::helper::{Helper, StartRequest};

/// All that the helper sets up for a step and cannot change afterwards, but for its user's groups, which it checks itself.
#[derive(PartialEq)]
pub struct Footing {
    pub request: StartRequest,
    refused_devices: Vec<DeviceNumber>,
}

impl Footing {
    pub fn of(helper: &Helper, request: &StartRequest) -> Option<Self> {
        let refused_devices = helper.refused_devices(request.device_files.as_deref()).ok()?;
        Some(Self { request: request.clone(), refused_devices })
    }
}

pub struct Spare {
    pub key: StepKey,
    pub footing: Footing,
    pub control: Control,
    /// For one that could not be passed on after all. Dropped, it says that it has been.
    pub give_back: oneshot::Sender<Control>,
}

#[derive(Default)]
pub struct Spares(Mutex<Vec<Spare>>);

impl Spares {
    fn lock(&self) -> MutexGuard<'_, Vec<Spare>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn offer(&self, spare: Spare) {
        self.lock().push(spare);
    }

    /// The latest, so that the others can go.
    pub fn take(&self, is_wanted: impl Fn(&Spare) -> bool) -> Option<Spare> {
        let mut spares = self.lock();
        let position = spares.iter().rposition(is_wanted)?;
        Some(spares.remove(position))
    }
}
