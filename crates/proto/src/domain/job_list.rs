//! The jobs of a snapshot. The description that an array's tasks share is stored once, apart from them.

use std::collections::HashMap;
use std::sync::Arc;

use model::{Job, JobId, JobIdentity, PlainJob, SharedSpec, StoredJob, Template};
use prost::Message as _;

use super::job::{with_spec, without_spec};
use super::plain::{Fields, put_bytes, read_summary};
use crate::{Convert, DecodeError, Message, schema};

/// Writes one piece of a snapshot.
#[derive(Default)]
pub struct PieceWriter {
    piece: schema::JobPiece,
    /// By address. The state holds each for as long as this lives.
    template_numbers: HashMap<usize, u32>,
}

impl PieceWriter {
    /// `store` gives the number of the piece that has a shared description. Returns how many bytes it has added.
    pub fn add(&mut self, job: &Job, store: impl FnOnce(&SharedSpec) -> u64) -> usize {
        let mut encoded = without_spec(job);
        if job.has_siblings() {
            encoded.spec_number = Some(self.piece.descriptions.len() as u32);
            self.piece.descriptions.push(store(&job.spec));
        } else {
            encoded.spec = job.spec.to_encoded();
        }
        let bytes = encoded.encode_length_delimited_to_vec();
        self.piece.whole.extend(&bytes);
        bytes.len()
    }

    /// Likewise.
    pub fn add_plain(&mut self, job: &PlainJob<'_>) -> usize {
        let schema::JobPiece { templates, plain, .. } = &mut self.piece;
        let mut added = job.bytes.len();
        let template = self.template_numbers.entry(Arc::as_ptr(job.template).addr()).or_insert_with(|| {
            let bytes = job.template.encode_to_vec();
            added += bytes.len();
            templates.push(bytes);
            templates.len() as u32 - 1
        });
        plain.extend(job.id.0.to_le_bytes());
        plain.extend(template.to_le_bytes());
        put_bytes(job.bytes, plain);
        added
    }

    pub fn finish(self) -> Vec<u8> {
        self.piece.encode_to_vec()
    }
}

/// Reads the pieces of one snapshot.
#[derive(Default)]
pub struct PieceReader {
    /// By the number of their piece. They must be here before the jobs that share them are read.
    pub descriptions: HashMap<u64, SharedSpec>,
    /// By their encoding.
    templates: HashMap<Vec<u8>, Arc<Template>>,
    /// In the order in which a list has given them.
    listed: Vec<SharedSpec>,
}

impl PieceReader {
    pub fn read(&mut self, bytes: &[u8], mut each: impl FnMut(StoredJob)) -> Result<(), DecodeError> {
        let piece = schema::JobPiece::decode(bytes)?;
        let mut whole = &piece.whole[..];
        while !whole.is_empty() {
            let mut encoded = schema::Job::decode_length_delimited(&mut whole)?;
            let spec = match encoded.spec_number {
                Some(number) => {
                    let shared = piece.descriptions.get(number as usize).and_then(|at| self.descriptions.get(at));
                    shared.ok_or(DecodeError::Truncated("the list of arrays' descriptions"))?.clone()
                }
                None => SharedSpec::from_encoded(std::mem::take(&mut encoded.spec))?,
            };
            each(with_spec(encoded, spec)?.into());
        }
        let templates: Vec<_> =
            piece.templates.into_iter().map(|bytes| self.template(bytes)).collect::<Result<_, _>>()?;
        let mut plain = Fields(&piece.plain);
        while !plain.0.is_empty() {
            each(read_plain(&mut plain, &templates).ok_or(DecodeError::Truncated("a waiting job"))?);
        }
        Ok(())
    }

    fn template(&mut self, bytes: Vec<u8>) -> Result<Arc<Template>, DecodeError> {
        if let Some(known) = self.templates.get(&bytes) {
            return Ok(known.clone());
        }
        let template = Arc::new(Template::decode(&bytes)?);
        self.templates.insert(bytes, template.clone());
        Ok(template)
    }

    /// A part of a snapshot of format 1 or 2, in which the first job with a shared description brings that along.
    pub fn read_list(&mut self, mut part: &[u8], mut each: impl FnMut(StoredJob)) -> Result<(), DecodeError> {
        while !part.is_empty() {
            let mut encoded = schema::Job::decode_length_delimited(&mut part)?;
            let spec = match encoded.spec_number.and_then(|number| self.listed.get(number as usize)) {
                Some(known) => known.clone(),
                None => {
                    let spec = SharedSpec::from_encoded(std::mem::take(&mut encoded.spec))?;
                    self.listed.extend(encoded.spec_number.map(|_| spec.clone()));
                    spec
                }
            };
            each(with_spec(encoded, spec)?.into());
        }
        Ok(())
    }
}

fn read_plain(fields: &mut Fields<'_>, templates: &[Arc<Template>]) -> Option<StoredJob> {
    let id = JobId(fields.u64()?);
    let template = templates.get(fields.u32()? as usize)?.clone();
    let bytes = fields.bytes()?;
    read_summary(bytes)?;
    Some(StoredJob::Plain { id, template, bytes: bytes.into() })
}
