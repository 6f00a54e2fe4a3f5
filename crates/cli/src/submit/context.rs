//! A job's or step's command line and payload, from its options.

use api::export::Export;
use api::submitter;
use model::{Payload, Text, limits};

use super::options::Options;
use super::{Front, export};
use crate::{Error, Failure};

impl Failure for submitter::NoCurrentFolder {}

pub fn submit_line(front: Front, words: &[Text]) -> Text {
    let words: Vec<&[u8]> = [front.name().as_bytes()].into_iter().chain(words.iter().map(Text::as_bytes)).collect();
    Text(words.join(&b' ')).clipped(limits::SUBMIT_LINE_BYTES)
}

impl Options {
    /// Completes the invocation, and packs it. Nothing in it differs between equal submissions, which share storage.
    pub fn pack(&mut self, script: Option<Vec<u8>>) -> Result<Payload, Error> {
        let file = self.export_file.as_ref().map(export::read).transpose()?;
        let mut environment = submitter::environment(self.export.as_ref(), file.as_ref());
        for doubt in self.export.as_ref().map(|list| export::doubts(list, &environment)).unwrap_or_default() {
            self.warn(doubt);
        }
        if self.front == Front::Sbatch {
            self.invocation.login_environment |= self.export.as_ref().is_some_and(Export::wants_login);
            self.pass_bindings_on(&mut environment);
            self.invocation.cpu_bind = None;
        }
        if let Some(name) = self.name.clone().filter(|_| self.front == Front::Srun) {
            environment.set("SLURM_JOB_NAME", name);
        }
        submitter::complete_invocation(&mut self.invocation, self.propagate.as_deref());
        Ok(api::payload(script, &environment, &self.invocation)?)
    }
}
