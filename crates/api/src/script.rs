//! A batch job's script, with the environment and the settings that it runs in.

mod checks;

use model::environment::Environment;
use model::{Invocation, Payload, Refusal};
use proto::Message;

pub use self::checks::{Conversion, ScriptError, ScriptText};
use crate::submitter;

/// All that a batch job's first node needs to run it.
#[derive(Clone, Debug)]
pub struct Script {
    pub text: ScriptText,
    pub environment: Environment,
    pub invocation: Invocation,
}

impl Script {
    /// Checks the text, and gives it this process's environment, limits and umask, as `sbatch` does. Its `#SBATCH`
    /// lines are not read: the request says what the job asks for.
    pub fn new(text: impl Into<Vec<u8>>) -> Result<Self, ScriptError> {
        let text = ScriptText::new(ScriptText::STDIN.into(), text.into())?;
        let mut environment = submitter::environment(None, None);
        submitter::drop_enclosing_bindings(&mut environment);
        let mut invocation = Invocation::default();
        submitter::complete_invocation(&mut invocation, None);
        Ok(Self { text, environment, invocation })
    }

    /// Packs it for a [`crate::Submit`].
    pub fn into_payload(self) -> Result<Payload, Refusal> {
        payload(Some(self.text.bytes), &self.environment, &self.invocation)
    }
}

/// What `step` needs to run a batch job, or with no script a numbered step. One that is past a limit is refused.
pub fn payload(
    script: Option<Vec<u8>>,
    environment: &Environment,
    invocation: &Invocation,
) -> Result<Payload, Refusal> {
    let payload = Payload { script, environment: environment.to_bytes(), invocation: invocation.encode_to_vec() };
    payload.check()?;
    Ok(payload)
}

/// The one that [`payload`] was given.
pub fn invocation_in(payload: &Payload) -> Option<Invocation> {
    Invocation::decode(&payload.invocation).ok()
}
