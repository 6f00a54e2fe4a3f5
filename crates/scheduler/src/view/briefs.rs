//! The short form of waiting jobs. That of a plain job is made from its summary, and from what is known of its like.

use std::sync::Arc;

use model::{Briefs, Hold, Job, JobBrief, JobFilter, JobId, PlainJob, Reason, Size, Time, TimeLimit, Uid};

use super::{Extent, Viewer};
use crate::priority::{Grade, Ranking};
use crate::queue::{Entry, GroupKey, Place};

/// What holds for the plain jobs of one template.
pub(super) struct Alike {
    /// Its owner and size are those of the job that was last looked at.
    outline: Job,
    is_wanted: bool,
    partitions: u32,
    ranking: Ranking,
    /// The smallest and the largest size in its group of the queue, if those and so all between them fare alike.
    span: Option<(Size, Size, Prospect)>,
}

/// What a request comes to, and what keeps it waiting wherever it stands.
#[derive(Clone, Copy, PartialEq)]
struct Prospect {
    nodes: u32,
    cpus: u32,
    obstacle: Option<Reason>,
}

impl Viewer<'_> {
    /// Of a job that waits.
    pub fn add_brief(&mut self, job: &Job, briefs: &mut Briefs) {
        let Extent { nodes, cpus, .. } = self.size(job);
        let reason = self.reason(job);
        let reason_name = self.reason_name(job, reason);
        let brief = JobBrief {
            id: job.id,
            uid: job.uid,
            name: briefs.add_name(job.spec.options.name.as_bytes()),
            partitions: briefs.label(&job.partition()),
            priority: if job.hold == Hold::None { self.state.priorities().priority(job) } else { 0 },
            reason: briefs.label(reason_name.as_deref().unwrap_or(reason.name())),
            nodes,
            cpus,
            time_limit: job.spec.resources.time_limit.unwrap_or(TimeLimit::UNLIMITED),
            submitted: job.submitted,
        };
        briefs.jobs.push(brief);
    }

    /// Adds the job if the reader may see it and the filter, which [`JobFilter::suits_summaries`], describes it.
    pub fn add_plain_brief(&mut self, plain: &PlainJob<'_>, filter: &JobFilter, briefs: &mut Briefs) {
        let template = Arc::as_ptr(plain.template).addr();
        let known = self.alike.get_mut(&template).and_then(Option::take);
        let mut alike = known.unwrap_or_else(|| Box::new(self.alike(plain, filter, briefs)));
        alike.outline.uid = plain.summary.uid;
        if alike.is_wanted && self.shows(&alike.outline) {
            let brief = self.plain_brief(plain, &mut alike, briefs);
            briefs.jobs.push(brief);
        }
        self.alike.insert(template, Some(alike));
    }

    /// How many requests it has had to try on the nodes, which is most of what a listing can cost.
    pub fn searches(&self) -> usize {
        self.sizes.len() + self.obstacles.len() + self.breaches.len()
    }

    fn alike(&mut self, plain: &PlainJob<'_>, filter: &JobFilter, briefs: &mut Briefs) -> Alike {
        // No job has this id, so it is of no contender's family.
        let mut outline = Job { id: JobId(0), ..plain.outline() };
        let group = self.state.queue.group(&GroupKey::of(&outline.spec));
        // Among several partitions, a size between two others may go to a third.
        let group = group.filter(|group| group.key.resources.partitions.len() == 1);
        let span = group.and_then(|group| {
            let ends = [group.sizes.smallest()?, group.sizes.largest()?];
            let [least, most] = ends.map(|size| self.prospect(&mut outline, size));
            let fits_at_all = self.size(&outline).memory.0 > 0;
            (least == most && fits_at_all).then_some((ends[0], ends[1], most))
        });
        Alike {
            is_wanted: filter.describes(&outline),
            partitions: briefs.label(&outline.partition()),
            ranking: self.state.priorities().ranking(&outline.spec.resources),
            span,
            outline,
        }
    }

    fn prospect(&mut self, outline: &mut Job, size: Size) -> Prospect {
        resize(outline, size);
        let Extent { nodes, cpus, .. } = self.size(outline);
        Prospect { nodes, cpus, obstacle: self.obstacle(outline) }
    }

    fn plain_brief(&mut self, plain: &PlainJob<'_>, alike: &mut Alike, briefs: &mut Briefs) -> JobBrief {
        let summary = &plain.summary;
        let size = summary.size;
        let prospect = match alike.span {
            Some((least, most, prospect)) if size.is_at_least(least) && most.is_at_least(size) => prospect,
            _ => {
                let prospect = self.prospect(&mut alike.outline, size);
                alike.span.get_or_insert((size, size, prospect));
                prospect
            }
        };
        let (priority, reason) = match summary.hold {
            Hold::None => self.priority_and_reason(plain, alike, prospect.obstacle, briefs),
            Hold::Admin => (0, briefs.label(Reason::HeldByAdmin.name())),
            Hold::User | Hold::SpecialExit => (0, briefs.label(Reason::HeldByUser.name())),
        };
        JobBrief {
            id: plain.id,
            uid: summary.uid,
            name: briefs.add_name(summary.name),
            partitions: alike.partitions,
            priority,
            reason,
            nodes: prospect.nodes,
            cpus: prospect.cpus,
            time_limit: size.time_limit,
            submitted: summary.submitted,
        }
    }

    /// Of a job that is not held. The reason is a label.
    fn priority_and_reason(
        &mut self,
        plain: &PlainJob<'_>,
        alike: &mut Alike,
        obstacle: Option<Reason>,
        briefs: &mut Briefs,
    ) -> (u32, u32) {
        let priorities = self.state.priorities();
        let ageing = priorities.ageing();
        let grade = self.grade(plain, alike);
        let priority = grade.priority(&ageing, plain.summary.eligible.unwrap_or(Time::NEVER));
        let mut reason = obstacle;
        let mut reason_name = None;
        if self.state.accounting.summary.has_limits || obstacle == Some(Reason::NodeNotAvailable) {
            resize(&mut alike.outline, plain.summary.size);
            reason = self.breach(&alike.outline).map(|_| Reason::Limit).or(obstacle);
            reason_name = reason.and_then(|reason| self.reason_name(&alike.outline, reason));
        }
        let reason = reason.unwrap_or_else(|| {
            let place = Place::new(Entry::of_single(plain.id, plain.summary.eligible, &ageing), &grade, &ageing);
            if self.job_ahead_of(&alike.outline, place).is_some() { Reason::Priority } else { Reason::Resources }
        });
        (priority, briefs.label(reason_name.as_deref().unwrap_or(reason.name())))
    }

    fn grade(&mut self, plain: &PlainJob<'_>, alike: &mut Alike) -> Grade {
        let priorities = self.state.priorities();
        let owner = if priorities.is_weighted() { plain.summary.uid } else { Uid::ROOT };
        let key = (Arc::as_ptr(plain.template).addr(), owner, alike.ranking.of(plain.summary.size));
        *self.grades.entry(key).or_insert_with(|| {
            resize(&mut alike.outline, plain.summary.size);
            priorities.grade_of(&alike.outline)
        })
    }
}

fn resize(outline: &mut Job, size: Size) {
    size.apply_to(&mut outline.spec.resources);
}
