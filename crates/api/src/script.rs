//! A batch job's script, with the environment and the settings that it runs in.

use model::environment::Environment;
use model::{Invocation, Payload, Refusal};
use proto::Message;

#[derive(Clone, Debug)]
pub struct Script {
    pub text: Vec<u8>,
    pub environment: Environment,
    pub invocation: Invocation,
}

impl Script {
    /// With this process's environment, and a umask that keeps its files private.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        let user_name = std::env::var_os("USER").unwrap_or_default().into();
        let invocation = Invocation { umask: 0o077, user_name, ..Invocation::default() };
        Self { text: text.into(), environment: std::env::vars_os().collect(), invocation }
    }

    pub fn into_payload(self) -> Result<Payload, Refusal> {
        payload(Some(self.text), &self.environment, &self.invocation)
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
