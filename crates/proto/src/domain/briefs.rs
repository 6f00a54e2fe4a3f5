//! A listing's briefs, as rows of fixed fields. A message for each would cost more than all else that `squeue` does.

use model::{Briefs, JobBrief, JobId, TimeLimit, Uid};

use super::plain::{Fields, put_bytes};
use crate::{Convert, DecodeError, schema};

/// Besides the name.
pub const BRIEF_BYTES: usize = 52;

impl Convert for Briefs {
    type Encoded = schema::Briefs;

    fn to_encoded(&self) -> Self::Encoded {
        let mut rows = Vec::with_capacity(self.jobs.len() * BRIEF_BYTES + self.names.len());
        for job in &self.jobs {
            for number in [job.id.0, job.time_limit.seconds().unwrap_or(0), job.submitted.0.cast_unsigned()] {
                rows.extend(number.to_le_bytes());
            }
            for number in [job.uid.0, job.partitions, job.priority, job.reason, job.nodes, job.cpus] {
                rows.extend(number.to_le_bytes());
            }
            put_bytes(self.name_of(job), &mut rows);
        }
        schema::Briefs { rows, labels: self.labels.clone() }
    }

    fn from_encoded(schema::Briefs { rows, labels }: Self::Encoded) -> Result<Self, DecodeError> {
        let mut briefs = Self { jobs: Vec::with_capacity(rows.len() / BRIEF_BYTES), names: Vec::new(), labels };
        let mut fields = Fields(&rows);
        while !fields.0.is_empty() {
            let job = read_row(&mut fields, &mut briefs).ok_or(DecodeError::Truncated("a job's brief"))?;
            briefs.jobs.push(job);
        }
        Ok(briefs)
    }
}

fn read_row(fields: &mut Fields<'_>, briefs: &mut Briefs) -> Option<JobBrief> {
    Some(JobBrief {
        id: JobId(fields.u64()?),
        time_limit: TimeLimit::from_seconds(fields.u64()?),
        submitted: fields.time()?,
        uid: Uid(fields.u32()?),
        partitions: fields.u32()?,
        priority: fields.u32()?,
        reason: fields.u32()?,
        nodes: fields.u32()?,
        cpus: fields.u32()?,
        name: briefs.add_name(fields.bytes()?),
    })
}
