//! A job's description, kept once for all the tasks of its array: in memory, in a snapshot and in a page of the accounts.

use std::collections::HashMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};

use crate::{Job, JobSpec};

/// Is read, changed and encoded as a [`JobSpec`] is. A clone costs nothing until one of the two is changed.
#[derive(Clone, Default)]
pub struct SharedSpec(Arc<Measured>);

#[derive(Clone, Default)]
struct Measured {
    spec: JobSpec,
    bytes: OnceLock<usize>,
}

impl SharedSpec {
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The same for all that share it, and for no other while one of them is left.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// A copy to change.
    pub fn to_spec(&self) -> JobSpec {
        self.0.spec.clone()
    }
}

impl From<JobSpec> for SharedSpec {
    fn from(spec: JobSpec) -> Self {
        Self(Arc::new(Measured { spec, bytes: OnceLock::new() }))
    }
}

impl Deref for SharedSpec {
    type Target = JobSpec;

    fn deref(&self) -> &JobSpec {
        &self.0.spec
    }
}

impl DerefMut for SharedSpec {
    fn deref_mut(&mut self) -> &mut JobSpec {
        let own = Arc::make_mut(&mut self.0);
        own.bytes.take();
        &mut own.spec
    }
}

impl PartialEq for SharedSpec {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.spec == other.0.spec
    }
}

impl fmt::Debug for SharedSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.spec.fmt(f)
    }
}

impl Message for SharedSpec {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.0.spec.encode_raw(buffer);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.deref_mut().merge_field(tag, wire_type, buffer, context)
    }

    fn encoded_len(&self) -> usize {
        *self.0.bytes.get_or_init(|| self.0.spec.encoded_len())
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The descriptions in a list of jobs that is being written or read. The first job that has one carries it, and the
/// later ones only its number.
#[derive(Default)]
pub struct SpecNumbers {
    specs: Vec<SharedSpec>,
    by_address: HashMap<usize, u32>,
}

impl SpecNumbers {
    pub fn abridge(&mut self, job: &mut Job) {
        let next = self.by_address.len() as u32;
        let number = *self.by_address.entry(job.spec.address()).or_insert(next);
        job.spec_number = Some(number);
        if number == next {
            self.specs.push(job.spec.clone());
        } else {
            job.spec = SharedSpec::default();
        }
    }

    pub fn complete(&mut self, job: &mut Job) {
        let Some(number) = job.spec_number.take() else { return };
        match self.specs.get(number as usize) {
            Some(spec) => job.spec = spec.clone(),
            None => self.specs.push(job.spec.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Job {
        Job { spec: JobSpec { name: name.into(), ..JobSpec::default() }.into(), ..Job::default() }
    }

    #[test]
    fn a_change_reaches_only_the_job_that_it_was_made_to() {
        let first = named("one");
        let mut second = first.clone();
        assert_eq!(second.spec.encoded_len(), first.spec.encoded_len());
        second.spec.name = "another".into();
        assert_eq!(first, named("one"));
        assert_eq!(Job::decode(&second.encode_to_vec()[..]).unwrap(), named("another"));
    }

    #[test]
    fn a_list_carries_each_description_once_and_shares_it_again() {
        let (one, two) = (named("one"), named("two"));
        let jobs = [one.clone(), two.clone(), one, two];
        let (mut list, mut written, mut read) = (jobs.clone(), SpecNumbers::default(), SpecNumbers::default());
        for job in &mut list {
            written.abridge(job);
        }
        assert_eq!(list.each_ref().map(|job| job.spec.name.to_string()), ["one", "two", "", ""]);
        for job in &mut list {
            read.complete(job);
        }
        assert_eq!(list, jobs);
        assert_eq!(list[0].spec.address(), list[2].spec.address());
    }
}
