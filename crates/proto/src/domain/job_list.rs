//! The jobs of a snapshot, in which the tasks of an array have their spec once between them.

use std::collections::HashMap;

use model::{Job, JobIdentity, SharedSpec};
use prost::Message as _;

use super::job::{with_spec, without_spec};
use crate::{Convert, DecodeError, schema};

/// Writes or reads one list, which may come in several parts.
#[derive(Default)]
pub struct JobList {
    /// By number. While writing, they are held so that no other spec gets one's address.
    specs: Vec<SharedSpec>,
    number_by_address: HashMap<usize, u32>,
}

impl JobList {
    pub fn write(&mut self, job: &Job, part: &mut Vec<u8>) {
        let mut encoded = without_spec(job);
        let known = self.number_by_address.get(&job.spec.address()).copied().filter(|_| job.has_siblings());
        if known.is_none() {
            encoded.spec = job.spec.to_encoded();
        }
        if job.has_siblings() {
            encoded.spec_number = Some(known.unwrap_or_else(|| self.number(&job.spec)));
        }
        part.extend(encoded.encode_length_delimited_to_vec());
    }

    /// Moves `part` past its first job.
    pub fn read(&mut self, part: &mut &[u8]) -> Result<Job, DecodeError> {
        let mut encoded = schema::Job::decode_length_delimited(part)?;
        let spec = match encoded.spec_number.and_then(|number| self.specs.get(number as usize)) {
            Some(known) => known.clone(),
            None => {
                let spec = SharedSpec::from_encoded(std::mem::take(&mut encoded.spec))?;
                if encoded.spec_number.is_some() {
                    self.specs.push(spec.clone());
                }
                spec
            }
        };
        with_spec(encoded, spec)
    }

    fn number(&mut self, spec: &SharedSpec) -> u32 {
        let number = self.specs.len() as u32;
        self.specs.push(spec.clone());
        self.number_by_address.insert(spec.address(), number);
        number
    }
}
