//! Makes the state again from a snapshot. Plain jobs are indexed from their summaries, and all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{Job, JobCodec, JobId, PlainJob, Size, SnapshotHead, StoredJob, Template, Token, Uid};

use super::names::{NameEntry, NameKey};
use super::records::Record;
use super::{State, held};
use crate::index::merge;
use crate::priority::{Ageing, Priorities};
use crate::queue::Entry;

/// Takes a snapshot's jobs in any order.
pub struct Restoration {
    state: State,
    ageing: Ageing,
    dependent: Vec<JobId>,
    records: Vec<(JobId, Record)>,
    tokens: Vec<((Uid, Token), JobId)>,
    names: Vec<NameEntry>,
    /// By the address of their template, and their owner.
    alike: BTreeMap<(usize, Uid), Alike>,
}

/// Plain jobs of one template and owner.
struct Alike {
    template: Arc<Template>,
    outline: Job,
    count: u64,
    /// Those that are not held.
    ready: Vec<(Size, Entry)>,
}

impl Restoration {
    pub fn new(head: SnapshotHead, codec: Option<JobCodec>) -> Self {
        let state = State::without_jobs(head, codec);
        Self {
            ageing: state.priorities().ageing(),
            state,
            dependent: Vec::new(),
            records: Vec::new(),
            tokens: Vec::new(),
            names: Vec::new(),
            alike: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, job: StoredJob) {
        match job {
            StoredJob::Whole(job) => self.add_whole(job),
            StoredJob::Plain { id, template, bytes } => self.add_plain(id, template, bytes),
        }
    }

    fn add_whole(&mut self, job: Box<Job>) {
        let state = &mut self.state;
        if job.dependency().is_some() {
            self.dependent.push(job.id);
        }
        for on_node in job.holding().iter().filter_map(|node| job.node_history().last_on(node)) {
            state.occupy(job.id, &held(&job, on_node), None);
        }
        state.enter(job);
        // One by one, each reuses the last one's memory. Batches would leave the heap full of holes.
        if state.packs() {
            state.pack();
        }
    }

    fn add_plain(&mut self, id: JobId, template: Arc<Template>, bytes: Box<[u8]>) {
        let codec = self.state.codec().expect("a state with plain jobs has a codec");
        let summary = (codec.summarise)(&bytes);
        let uid = summary.uid;
        let alike = self.alike.entry((Arc::as_ptr(&template).addr(), uid)).or_insert_with(|| {
            let outline = PlainJob { id, template: &template, summary, bytes: &bytes }.outline();
            Alike { template: template.clone(), outline, count: 0, ready: Vec::new() }
        });
        alike.count += 1;
        if summary.hold == model::Hold::None {
            alike.ready.push((summary.size, Entry::of_single(id, summary.eligible, &self.ageing)));
        }
        self.tokens.push(((uid, summary.token), id));
        self.names.push((NameKey::new(uid, summary.name), id, id));
        self.state.next_job = self.state.next_job.max(id.next());
        self.records.push((id, Record::plain(uid, template, bytes)));
    }

    pub fn finish(self) -> State {
        let Self { mut state, dependent, records, tokens, names, alike, .. } = self;
        state.jobs.extend(records, alike.values().map(|alike| alike.template.clone()));
        merge(&mut state.tokens, tokens);
        state.names.extend(names);
        for Alike { outline, count, ready, .. } in alike.into_values() {
            state.counters.count_waiting(&outline, count, &state.accounting, &state.policy);
            state.count_neighbourliness(&outline, count, true);
            let priorities = Priorities { policy: &state.policy, accounting: &state.accounting, hosts: &state.hosts };
            state.queue.extend(&outline, ready, &priorities);
        }
        for id in dependent {
            state.review(id);
            state.jobs.tidy();
        }
        state
    }
}

impl State {
    pub fn restore(head: SnapshotHead, jobs: impl IntoIterator<Item = Job>, codec: Option<JobCodec>) -> Self {
        let mut restoration = Restoration::new(head, codec);
        for job in jobs {
            restoration.add(job.into());
        }
        restoration.finish()
    }
}
