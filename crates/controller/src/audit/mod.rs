//! Makes the audit log's entries for one order, by looking at what each of its facts touches, before and after.

mod fields;
mod subject;

use std::collections::BTreeMap;

use model::grammar::hostlist;
use model::{Actor, AuditAction, AuditEntry, AuditKind, Event, Fact, FieldChange, JobChange, JobFact, Uid};
use scheduler::State;

use self::fields::Fields;
use self::subject::{Described, Subject};

/// In one entry. An order to more things than this has several.
const NAMES: usize = 1000;

/// What makes the changes to two things one entry.
type Likeness = (AuditKind, AuditAction, Option<Uid>, Vec<FieldChange>);

pub struct Trail {
    actor: Actor,
    entries: Vec<AuditEntry>,
    /// The entries that still have room for names.
    open: BTreeMap<Likeness, usize>,
}

/// What a fact is about to change.
pub struct Before(Vec<(Subject, Option<Described>)>);

impl Trail {
    pub fn new(actor: Actor) -> Self {
        Self { actor, entries: Vec::new(), open: BTreeMap::new() }
    }

    pub fn into_entries(self) -> Vec<AuditEntry> {
        self.entries
    }

    pub fn before(&mut self, fact: &Fact, state: &State) -> Before {
        match &fact.event {
            Event::Settings(settings) => self.note_settings(state, settings),
            Event::Associations(edit) => {
                for entry in &edit.reset {
                    self.note_event(Subject::of_entry(entry).describe(state), "RawUsage", "0".into());
                }
            }
            Event::Job(JobFact { id, change }) => self.note_job_event(state, Subject::Job(*id), change),
            _ => {}
        }
        let mut subjects = Subject::all_of(fact);
        if let Event::Configured(policy) = &fact.event {
            let names = policy.partitions.iter().chain(&state.policy().partitions).map(|partition| &partition.name);
            subjects.extend(std::collections::BTreeSet::from_iter(names).into_iter().cloned().map(Subject::Partition));
        }
        Before(subjects.into_iter().map(|subject| (subject.clone(), subject.describe(state))).collect())
    }

    pub fn after(&mut self, Before(subjects): Before, state: &State) {
        for (subject, before) in subjects {
            let nothing = Fields::new();
            match (before, subject.describe(state)) {
                (None, None) => {}
                (None, Some(new)) => self.add(AuditAction::Add, differences(&nothing, &new.fields), new),
                (Some(old), None) => self.add(AuditAction::Remove, differences(&old.fields, &nothing), old),
                (Some(old), Some(new)) if old.fields == new.fields => {}
                (Some(old), Some(new)) => self.add(AuditAction::Modify, differences(&old.fields, &new.fields), new),
            }
        }
    }

    fn note_settings(&mut self, state: &State, settings: &model::ClusterSettings) {
        for change in config::cluster::changes(state.cluster_settings(), settings) {
            let action = match (&change.from, &change.to) {
                (None, _) => AuditAction::Add,
                (_, None) => AuditAction::Remove,
                _ => AuditAction::Modify,
            };
            let field = change.hosts.map_or_else(|| "value".to_owned(), |hosts| format!("value on {hosts}"));
            let changes =
                vec![FieldChange { field, from: change.from.unwrap_or_default(), to: change.to.unwrap_or_default() }];
            self.add(action, changes, Described::new(AuditKind::Setting, change.key, Fields::new()));
        }
    }

    /// For the orders that leave no mark on the job's own fields.
    fn note_job_event(&mut self, state: &State, job: Subject, change: &JobChange) {
        let (field, to) = match change {
            JobChange::Signalled(signal) if signal.message.is_none() => {
                ("Signal".into(), signal.order.signal.to_string())
            }
            JobChange::StepStopped(stop) => (format!("Step {}", stop.step), stop.state.to_string()),
            JobChange::StepLimited(limit) => {
                (format!("TimeLimit of step {}", limit.step), limit.time_limit.to_string())
            }
            JobChange::NodesLeft(left) => {
                ("Nodes given up".into(), hostlist::compress(left.nodes.iter().map(|former| &former.on_node.node)))
            }
            _ => return,
        };
        self.note_event(job.describe(state), &field, to);
    }

    fn note_event(&mut self, subject: Option<Described>, field: &str, to: String) {
        if let Some(subject) = subject {
            self.add(AuditAction::Modify, vec![FieldChange { field: field.into(), from: String::new(), to }], subject);
        }
    }

    fn add(&mut self, action: AuditAction, changes: Vec<FieldChange>, Described { kind, name, user, .. }: Described) {
        let likeness = (kind, action, user, changes);
        let has_room = |index: &&usize| kind != AuditKind::Setting && self.entries[**index].names.len() < NAMES;
        if let Some(index) = self.open.get(&likeness).filter(has_room) {
            return self.entries[*index].names.push(name);
        }
        let changes = likeness.3.clone();
        self.open.insert(likeness, self.entries.len());
        self.entries.push(AuditEntry { actor: self.actor.clone(), action, kind, names: vec![name], user, changes });
    }
}

fn differences(before: &Fields, after: &Fields) -> Vec<FieldChange> {
    let value = |fields: &Fields, name: &str| fields.get(name).cloned().unwrap_or_default();
    let names = before.keys().chain(after.keys().filter(|name| !before.contains_key(*name)));
    let changes =
        names.map(|name| FieldChange { field: name.clone(), from: value(before, name), to: value(after, name) });
    changes.filter(|change| change.from != change.to).collect()
}
