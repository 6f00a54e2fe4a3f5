//! A plain job's bytes, in memory and in snapshots: its summary at fixed places, and then the rest as a `Job`.
//!
//! The summary has, in little-endian order: the uid (4 bytes); the time limit, the memory and the times of submission
//! and eligibility (8 each); the hold (1); the token (16); three digests (32), each with a length (4); the length of the
//! description (4); and the name, after its length (4).

use model::{BlobId, Hold, Job, JobSpec, Megabytes, PayloadIds, PlainJob, Size, Summary, Template, Time, TimeLimit};
use model::{Token, Uid};

use crate::{Message, message};

message!(Template { resources, account, qos, association_partition, nice, priority });

const NOT_ELIGIBLE: Time = Time(i64::MIN);

/// Reads fields off the front of some bytes.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn array<const LENGTH: usize>(&mut self) -> Option<&'a [u8; LENGTH]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(first)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().copied().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().copied().map(u64::from_le_bytes)
    }

    pub fn time(&mut self) -> Option<Time> {
        self.u64().map(|time| Time(time.cast_signed()))
    }

    /// After their length.
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.0.split_off(..length as usize)
    }

    fn blob(&mut self) -> Option<(&'a [u8; 32], u32)> {
        self.array().zip(self.u32())
    }
}

pub(super) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

pub(super) fn encode(job: &Job) -> Vec<u8> {
    let size = Size::of(&job.spec.resources);
    let mut out = Vec::with_capacity(512);
    out.extend(job.uid.0.to_le_bytes());
    out.extend(size.time_limit.seconds().unwrap_or(0).to_le_bytes());
    out.extend(size.memory.0.to_le_bytes());
    out.extend(job.submitted.0.to_le_bytes());
    out.extend(job.eligible.unwrap_or(NOT_ELIGIBLE).0.to_le_bytes());
    out.push(job.hold as u8);
    out.extend(job.token.unwrap_or_default().to_bytes());
    for (id, length) in job.payload_ids.iter().flat_map(PayloadIds::blobs_with_lengths) {
        out.extend_from_slice(&id.0);
        out.extend(length.to_le_bytes());
    }
    out.extend((job.spec.encoded_len() as u32).to_le_bytes());
    put_bytes(job.spec.options.name.as_bytes(), &mut out);

    let mut options = job.spec.options.clone();
    options.name = Default::default();
    let JobSpec { requeue, kill_on_invalid_dependency, .. } = *job.spec;
    let rest = Job {
        spec: JobSpec { options, requeue, kill_on_invalid_dependency, ..JobSpec::default() }.into(),
        token: None,
        payload_ids: None,
        submitted: Time(0),
        eligible: None,
        ..job.clone()
    };
    out.extend(rest.encode_to_vec());
    out
}

/// With the rest of the bytes.
pub(super) fn read_summary(bytes: &[u8]) -> Option<(Summary<'_>, &[u8])> {
    let mut fields = Fields(bytes);
    let summary = Summary {
        uid: Uid(fields.u32()?),
        size: Size { time_limit: TimeLimit::from_seconds(fields.u64()?), memory: Megabytes(fields.u64()?) },
        submitted: fields.time()?,
        eligible: Some(fields.time()?).filter(|time| *time != NOT_ELIGIBLE),
        hold: Hold::from_code(fields.array::<1>()?[0].into())?,
        token: Token::from_bytes(*fields.array()?),
        payload: [fields.blob()?, fields.blob()?, fields.blob()?],
        spec_bytes: fields.u32()?,
        name: fields.bytes()?,
    };
    Some((summary, fields.0))
}

pub(super) fn summarise(bytes: &[u8]) -> Summary<'_> {
    read_summary(bytes).expect("the summary was encoded by this process, or checked as it was read").0
}

pub(super) fn decode(PlainJob { template, summary, bytes, .. }: PlainJob<'_>) -> Job {
    let rest = read_summary(bytes).and_then(|(_, rest)| Job::decode(rest).ok());
    let mut job = rest.expect("the bytes were encoded by a controller, and have passed their checksum");
    template.fill(&mut job.spec, summary.size);
    job.spec.options.name = summary.name.into();
    let [script, environment, invocation] = summary.payload.map(|(digest, _)| BlobId(digest.to_vec()));
    let lengths = summary.payload.map(|(_, length)| length).into();
    Job {
        token: Some(summary.token),
        payload_ids: Some(PayloadIds { script: Some(script), environment, invocation, lengths }),
        submitted: summary.submitted,
        eligible: summary.eligible,
        ..job
    }
}
