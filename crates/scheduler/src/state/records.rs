//! The jobs' records. Where there are many, those that hold no node are kept encoded, in a fifth of the memory.
//!
//! One that is looked at is unpacked, and stays so until the next tidying. Nothing but the cost tells the two apart.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;
use std::sync::Arc;

use model::{Job, JobCodec, JobId, JobIdentity, JobState, PlainJob, SharedSpec, Template, Uid};

/// Up to this many records, all stay whole.
pub const ROOMY: usize = 20_000;
/// How many are left unpacked between two tidyings: more than planning looks at.
const LOOSE: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Records {
    by_id: BTreeMap<JobId, Record>,
    /// Those that have been entered or unpacked since the last tidying.
    loose: RefCell<Vec<JobId>>,
    /// Those that were plain when they were entered, and have not been packed since.
    unsummarised: BTreeSet<JobId>,
    templates: BTreeSet<Arc<Template>>,
    /// With none, as in a simulation, nothing is packed.
    codec: Option<JobCodec>,
}

/// It is whole, packed, or both.
#[derive(Clone, Debug)]
pub struct Record {
    whole: OnceCell<Box<Job>>,
    packed: Option<Box<[u8]>>,
    shared: Shared,
    uid: Uid,
    state: JobState,
}

/// What is left out of a packed record, as other jobs have it too.
#[derive(Clone, Debug)]
enum Shared {
    Nothing,
    Spec(SharedSpec),
    Template(Arc<Template>),
}

/// A job, in whichever form is the cheapest to read.
#[allow(clippy::large_enum_variant, reason = "one is looked at and dropped; none is stored")]
pub enum Kept<'a> {
    Plain(PlainJob<'a>),
    Whole(Cow<'a, Job>),
}

impl Record {
    pub fn plain(uid: Uid, template: Arc<Template>, bytes: Box<[u8]>) -> Self {
        let shared = Shared::Template(template);
        Self { whole: OnceCell::new(), packed: Some(bytes), shared, uid, state: JobState::Pending }
    }

    fn as_plain(&self, id: JobId, codec: Option<JobCodec>) -> Option<PlainJob<'_>> {
        let Shared::Template(template) = &self.shared else { return None };
        let bytes = self.packed.as_deref()?;
        Some(PlainJob { id, template, summary: (codec?.summarise)(bytes), bytes })
    }

    fn unpack(&self, id: JobId, codec: Option<JobCodec>) -> Job {
        let (codec, packed) = codec.zip(self.packed.as_deref()).expect("a record that is not whole has been packed");
        if let Some(plain) = self.as_plain(id, Some(codec)) {
            return (codec.decode_plain)(plain);
        }
        let mut job = (codec.decode)(packed);
        if let Shared::Spec(spec) = &self.shared {
            job.spec = spec.clone();
        }
        job
    }

    fn pack(&mut self, mut job: Box<Job>, codec: JobCodec) {
        if job.has_siblings() {
            self.shared = Shared::Spec(std::mem::take(&mut job.spec));
        }
        self.packed = Some((codec.encode)(&job).into());
    }

    fn peek(&self, id: JobId, codec: Option<JobCodec>) -> Cow<'_, Job> {
        self.whole.get().map_or_else(|| Cow::Owned(self.unpack(id, codec)), |job| Cow::Borrowed(&**job))
    }

    /// Leaves it only whole, and lets go of a template that no other record has.
    fn drop_packed(&mut self, templates: &mut BTreeSet<Arc<Template>>) {
        self.packed = None;
        if let Shared::Template(template) = std::mem::replace(&mut self.shared, Shared::Nothing)
            && Arc::strong_count(&template) <= 2
        {
            templates.remove(&template);
        }
    }
}

impl Records {
    pub fn new(codec: Option<JobCodec>) -> Self {
        Self { codec, ..Self::default() }
    }

    pub fn codec(&self) -> Option<JobCodec> {
        self.codec
    }

    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.by_id.contains_key(&id)
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.by_id.get(&id).map(|record| self.open(id, record))
    }

    /// Leaves it as it is.
    pub fn peek(&self, id: JobId) -> Option<Cow<'_, Job>> {
        self.by_id.get(&id).map(|record| record.peek(id, self.codec))
    }

    fn open<'a>(&self, id: JobId, record: &'a Record) -> &'a Job {
        record.whole.get_or_init(|| {
            self.loose.borrow_mut().push(id);
            record.unpack(id, self.codec).into()
        })
    }

    /// For a change that leaves the job's owner and state as they are.
    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.get(id)?;
        let record = self.by_id.get_mut(&id)?;
        record.drop_packed(&mut self.templates);
        record.whole.get_mut().map(|job| &mut **job)
    }

    pub fn insert(&mut self, job: Box<Job>) {
        let id = job.id;
        let uid = job.uid;
        let state = job.state();
        self.loose.get_mut().push(id);
        if self.codec.is_some() && job.is_plain() {
            self.unsummarised.insert(id);
        }
        self.by_id.insert(id, Record { whole: job.into(), packed: None, shared: Shared::Nothing, uid, state });
    }

    /// Enters plain jobs all at once, with the templates that they have.
    pub fn extend(&mut self, records: Vec<(JobId, Record)>, templates: impl Iterator<Item = Arc<Template>>) {
        self.templates.extend(templates);
        crate::index::merge(&mut self.by_id, records);
    }

    pub fn remove(&mut self, id: JobId) -> Option<Box<Job>> {
        let mut record = self.by_id.remove(&id)?;
        let job = record.whole.take().unwrap_or_else(|| record.unpack(id, self.codec).into());
        record.drop_packed(&mut self.templates);
        self.unsummarised.remove(&id);
        Some(job)
    }

    /// In order of id.
    pub fn after(&self, after: JobId) -> impl Iterator<Item = &Job> {
        self.by_id.range(after.next()..).map(|(id, record)| self.open(*id, record))
    }

    /// In order of id, leaving each as it is. Only those whose owner and state `wanted` allows are decoded.
    pub fn scan(
        &self,
        ids: impl RangeBounds<JobId>,
        wanted: impl Fn(Uid, JobState) -> bool,
    ) -> impl Iterator<Item = Cow<'_, Job>> {
        let records = self.by_id.range(ids).filter(move |(_, record)| wanted(record.uid, record.state));
        records.map(|(id, record)| record.peek(*id, self.codec))
    }

    /// As [`Records::scan`], but decodes no plain job that has been summarised.
    pub fn kept(
        &self,
        ids: impl RangeBounds<JobId>,
        wanted: impl Fn(Uid, JobState) -> bool,
    ) -> impl Iterator<Item = Kept<'_>> {
        let records = self.by_id.range(ids).filter(move |(_, record)| wanted(record.uid, record.state));
        records.map(|(id, record)| match record.as_plain(*id, self.codec) {
            Some(plain) => Kept::Plain(plain),
            None => Kept::Whole(record.peek(*id, self.codec)),
        })
    }

    /// As [`Records::scan`], without the plain jobs that have been summarised.
    pub fn scan_others(&self) -> impl Iterator<Item = Cow<'_, Job>> {
        let others = self.by_id.iter().filter(|(_, record)| !matches!(record.shared, Shared::Template(_)));
        others.map(|(id, record)| record.peek(*id, self.codec))
    }

    pub fn tidy(&mut self) {
        match self.loose.get_mut() {
            loose if loose.len() < LOOSE => {}
            loose if self.by_id.len() < ROOMY => loose.clear(),
            _ => self.pack(),
        }
    }

    /// Packs the plain jobs, and leaves them whole as well.
    pub fn summarise(&mut self) {
        let Some(codec) = self.codec else { return };
        for id in std::mem::take(&mut self.unsummarised) {
            let Some(record) = self.by_id.get_mut(&id) else { continue };
            let Some(job) = record.whole.get().filter(|job| job.is_plain()) else { continue };
            let template = Template::of(&job.spec);
            let template = self.templates.get(&template).cloned().unwrap_or_else(|| {
                let template = Arc::new(template);
                self.templates.insert(template.clone());
                template
            });
            // A copy, as shrinking the encoder's buffer would leave a hole behind each record.
            record.packed = Some((codec.encode_plain)(job).as_slice().into());
            record.shared = Shared::Template(template);
        }
    }

    pub fn pack(&mut self) {
        self.summarise();
        let loose = self.loose.take();
        let Some(codec) = self.codec else { return };
        for id in loose {
            let Some(record) = self.by_id.get_mut(&id) else { continue };
            if record.whole.get().is_some_and(|job| job.holding().is_empty())
                && let Some(job) = record.whole.take()
                && record.packed.is_none()
            {
                record.pack(job, codec);
            }
        }
    }
}

impl PartialEq for Records {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |((id, ours), (other_id, theirs)): ((&JobId, &Record), (&JobId, &Record))| {
            (ours.uid, ours.state) == (theirs.uid, theirs.state)
                && ours.peek(*id, self.codec) == theirs.peek(*other_id, other.codec)
        };
        self.len() == other.len() && self.by_id.iter().zip(&other.by_id).all(is_same)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(records: &Records) -> usize {
        records.by_id.values().filter(|record| record.whole.get().is_some()).count()
    }

    #[test]
    fn a_long_queue_stays_packed_through_scans_and_listings() {
        let mut records = Records::new(Some(proto::JOB_CODEC));
        let count = 3 * ROOMY;
        for id in 1..=count as u64 {
            records.insert(Job { id: JobId(id), uid: Uid(id as u32 % 1000), ..Job::default() }.into());
            records.tidy();
        }
        let before = whole(&records);
        assert!(before < ROOMY + LOOSE);
        assert_eq!((records.scan(.., |_, _| true).count(), whole(&records)), (count, before));
        assert_eq!(records.scan(JobId(8).., |uid, _| uid == Uid(7)).count(), count / 1000 - 1);
        assert_eq!(whole(&records), before);
        assert!(records.after(JobId(0)).map(|job| job.id.0).eq(1..=count as u64));
        records.tidy();
        assert!(whole(&records) <= before);
    }

    #[test]
    fn packed_tasks_still_share_their_description() {
        let mut records = Records::new(Some(proto::JOB_CODEC));
        let mut task = Job { array: Some(model::ArrayPart { count: 2, ..Default::default() }), ..Job::default() };
        task.spec.options.arguments = vec!["sample.fastq".into(); 1000];
        records.insert(Job { id: JobId(1), ..task.clone() }.into());
        records.pack();
        assert!(records.by_id[&JobId(1)].packed.as_ref().unwrap().len() < 200);
        assert_eq!(records.get(JobId(1)).unwrap().spec.address(), task.spec.address());
    }

    #[test]
    fn a_change_to_a_packed_record_outlasts_the_next_packing() {
        let mut records = Records::new(Some(proto::JOB_CODEC));
        records.insert(Job { id: JobId(1), ..Job::default() }.into());
        records.pack();
        records.get_mut(JobId(1)).unwrap().priority = 5;
        records.pack();
        assert_eq!((whole(&records), records.remove(JobId(1)).unwrap().priority), (0, 5));
    }
}
