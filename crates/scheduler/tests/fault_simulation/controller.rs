//! The database, and a controller: decide, commit, and only then reply and launch.

use std::collections::{BTreeMap, BTreeSet};

use model::{Event, Fact, Facts, Job, JobId, SnapshotHead, Time};
use proto::Message;
use stokehold_scheduler::{Answer, Command, State, apply, decide};

use crate::node::ToNode;

#[derive(Default)]
pub struct Database {
    pub epoch: u64,
    commits: Vec<Vec<u8>>,
    /// With the number of commits that it stands for.
    snapshot: Option<(Vec<u8>, Vec<Job>, usize)>,
}

impl Database {
    fn since(&self, position: usize) -> impl Iterator<Item = Fact> {
        self.commits[position..].iter().flat_map(|commit| Facts::decode(&commit[..]).unwrap().facts)
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.since(0)
    }

    pub fn take_snapshot(&mut self, state: &State) {
        self.snapshot =
            Some((state.head().encode_to_vec(), state.jobs_after(JobId(0)).cloned().collect(), self.commits.len()));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Luck {
    Good,
    CommitFails,
    /// The commit is made, and the controller never learns that.
    CommitIsLost,
}

/// Messages, each with its link.
type Briefing = Vec<(usize, ToNode)>;

pub struct Controller {
    pub epoch: u64,
    pub state: State,
    /// Each node's current link.
    pub links: BTreeMap<String, usize>,
}

impl Controller {
    pub fn take_over(database: &mut Database) -> Self {
        database.epoch += 1;
        let restored = |(head, jobs, position): (Vec<u8>, _, _)| {
            (State::restore(SnapshotHead::decode(&head[..]).unwrap(), jobs, Some(proto::JOB_CODEC)), position)
        };
        let (mut state, position) = database.snapshot.clone().map(restored).unwrap_or_default();
        for fact in database.since(position) {
            apply(&mut state, &fact);
        }
        Self { epoch: database.epoch, state, links: BTreeMap::new() }
    }

    /// The command and all that follows from it, in one commit. None if the controller must start again.
    pub fn serve(
        &mut self,
        database: &mut Database,
        command: Command,
        now: Time,
        luck: Luck,
    ) -> Option<(Option<Answer>, Briefing)> {
        let joined = if let Command::Register { node, .. } = &command { Some(node.clone()) } else { None };
        let mut facts = Vec::new();
        let mut news = BTreeSet::new();
        let mut run = |command| {
            let decision = decide(&self.state, command, now).ok()?;
            for fact in &decision.facts {
                let id = if let Event::Job(fact) = &fact.event { fact.id } else { JobId(0) };
                let mut note = |state: &State| {
                    news.extend(
                        state
                            .job(id)
                            .into_iter()
                            .flat_map(|job| job.holding().iter().map(|node| (node.clone(), id, job.attempt))),
                    );
                };
                note(&self.state);
                apply(&mut self.state, fact);
                note(&self.state);
            }
            let changed = !decision.facts.is_empty();
            facts.extend(decision.facts);
            Some((decision.answer, changed))
        };
        let answer = run(command).map(|(answer, _)| answer);
        while run(Command::Advance).unwrap().1 {}
        if !facts.is_empty() {
            if database.epoch != self.epoch || luck == Luck::CommitFails {
                return None;
            }
            database.commits.push(Facts { facts }.encode_to_vec());
            if luck == Luck::CommitIsLost {
                return None;
            }
        }
        if let Some(node) = &joined {
            news.extend(self.state.jobs_on(node).map(|job| (node.clone(), job.id, job.attempt)));
        }
        let brief = |(node, id, attempt): (String, JobId, u32)| {
            let job = self.state.job(id).filter(|job| job.attempt == attempt && job.holding().contains(&node));
            Some((
                *self.links.get(&node)?,
                job.map_or(ToNode::Forget((id, attempt)), |job| ToNode::Assign(job.clone().into())),
            ))
        };
        let synced = joined.map(|node| (self.links[&node], ToNode::Synced));
        Some((answer, news.into_iter().filter_map(brief).chain(synced).collect()))
    }
}
