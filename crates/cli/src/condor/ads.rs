//! Any job or task as HTCondor's attributes describe it, and the words that choose among them.

use std::cell::RefCell;
use std::path::PathBuf;

use api::{Client, JobQuery, JobView, submitter};
use model::grammar::classad::{Expression, Value};
use model::grammar::pattern::{self, PatternValues};
use model::{
    Hold, IndexSet, JobContext, JobFilter, JobId, JobIdentity, JobState, Selector, StepId, Text, Time, Uid, condor,
};
use transfer::plan::{Plan, Task};
use transfer::spool::Spool;

use crate::{Error, names, times};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Idle = 1,
    Running,
    Removed,
    Completed,
    Held,
    Transferring,
    Suspended,
}

#[derive(Clone, Copy)]
pub struct Ad<'a> {
    pub job: &'a JobView,
    pub process: u32,
}

/// The plan that was read last, which has what differs between a cluster's tasks.
#[derive(Default)]
pub struct Plans(RefCell<Option<(JobId, Readable)>>);

type Readable = Option<(Plan, Spool)>;

/// `12` or `12.3`.
pub fn id(word: &str) -> Option<(JobId, Option<u32>)> {
    let (cluster, process) = word.split_once('.').map_or((word, None), |(cluster, process)| (cluster, Some(process)));
    Some((JobId(cluster.parse().ok()?), process.map(str::parse).transpose().ok()?))
}

/// A job is chosen if it has one of the ids or owners, and meets every constraint.
#[derive(Default)]
pub struct Choice {
    pub ids: Vec<(JobId, Option<u32>)>,
    pub owners: Vec<Uid>,
    pub constraints: Vec<Expression>,
}

impl Choice {
    pub fn name(&mut self, word: &str) -> Result<(), Error> {
        match id(word) {
            Some(id) => self.ids.push(id),
            None => self.owners.push(names::uid(word)?),
        }
        Ok(())
    }

    pub fn constrain(&mut self, text: &Text) -> Result<(), Error> {
        self.constraints.push(super::utf8(text)?.parse()?);
        Ok(())
    }

    /// Lets through all that is chosen, and maybe more.
    pub fn filter(&self) -> JobFilter {
        let jobs = self.ids.iter().filter(|_| self.owners.is_empty()).map(|(cluster, _)| Selector::of(*cluster));
        let users = self.owners.iter().filter(|_| self.ids.is_empty()).copied();
        JobFilter { jobs: jobs.collect(), users: users.collect(), ..JobFilter::default() }
    }

    /// In order of their ids.
    pub fn among<'a>(&self, jobs: &'a [JobView], plans: &Plans) -> Vec<Ad<'a>> {
        let mut ads = Vec::<Ad<'a>>::new();
        for job in jobs {
            let tasks = job.array.as_ref().map_or_else(|| IndexSet::single(0), |array| array.tasks.clone());
            ads.extend(tasks.iter().map(|process| Ad { job, process }).filter(|ad| self.names(ad)));
        }
        ads.sort_by_key(|ad| (ad.id(), ad.job.run.is_none()));
        ads.dedup_by_key(|ad| ad.id());
        ads.retain(|ad| self.constraints.iter().all(|test| test.holds(&|name| ad.attribute(name, plans))));
        ads
    }

    fn names(&self, ad: &Ad<'_>) -> bool {
        (self.ids.is_empty() && self.owners.is_empty())
            || self.owners.contains(&ad.job.uid)
            || self.ids.iter().any(|id| id.0 == ad.job.family() && id.1.is_none_or(|process| process == ad.process))
    }
}

/// Those that are not over.
pub fn queued(client: &mut Client, filter: JobFilter) -> Result<Vec<JobView>, Error> {
    let queued_jobs = client.jobs(JobQuery { filter, ..JobQuery::default() })?.jobs;
    Ok(queued_jobs.into_iter().map(|queued| queued.job).filter(|job| !job.is_over()).collect())
}

impl Ad<'_> {
    pub fn id(&self) -> (JobId, u32) {
        (self.job.family(), self.process)
    }

    pub fn label(&self) -> String {
        format!("{}.{}", self.job.family(), self.process)
    }

    pub fn status(&self) -> Status {
        let job = self.job;
        match job.ending.as_ref().map(|ending| ending.requeue) {
            Some(Some(Hold::None)) => Status::Idle,
            Some(Some(_)) => Status::Held,
            Some(None) if !job.ran_to_its_end() => Status::Removed,
            Some(None) if !job.is_over() && job.outputs.is_some() => Status::Transferring,
            Some(None) => Status::Completed,
            None if job.state == JobState::Suspended => Status::Suspended,
            None if job.is_running() => Status::Running,
            None if job.hold == Hold::None => Status::Idle,
            None => Status::Held,
        }
    }

    fn alone(&self) -> JobContext {
        let mut job = self.job.context();
        if let Some(array) = &mut job.array {
            array.tasks = IndexSet::single(self.process);
            array.single = true;
        }
        job
    }

    /// A plan can be read only by its owner, and only while the job is in the queue.
    fn planned(&self, plans: &Plans) -> Option<Task> {
        if !self.job.spec.condor || self.job.uid != names::me() || self.job.is_over() {
            return None;
        }
        let mut last = plans.0.borrow_mut();
        last.take_if(|(family, _)| *family != self.job.family());
        let (_, plan) = last.get_or_insert_with(|| {
            let job = self.job.context();
            let mut spool = Spool::inputs(Client::default(), &job);
            (self.job.family(), Plan::load(&mut spool, &job).ok().map(|plan| (plan, spool)))
        });
        let (plan, spool) = plan.as_mut()?;
        plan.task(spool, &self.alone()).ok()
    }

    pub fn log(&self, plans: &Plans) -> Option<PathBuf> {
        let task = self.job.spec.transfer.as_ref().filter(|plan| plan.logged).and_then(|_| self.planned(plans))?;
        Some(task.path(task.files.log.as_ref()?))
    }

    fn filled(&self, text: &Text) -> Text {
        Text(if self.job.spec.condor {
            condor::fill(&text.0, self.job.family().0, self.process)
        } else {
            text.0.clone()
        })
    }

    /// The attributes that may differ between a cluster's tasks.
    fn own(&self, name: &str, plans: &Plans) -> Option<Text> {
        let (job, executable) =
            self.planned(plans).map_or_else(|| (self.alone(), None), |task| (task.job, task.files.executable));
        let spec = &job.spec;
        let user = names::user(job.uid);
        let values = PatternValues {
            user: user.as_bytes(),
            node: job.allocation.node_names().next(),
            node_index: 0,
            step: StepId::BATCH,
            rank: 0,
        };
        let file = |name: &Option<Text>| name.as_ref().map(|name| pattern::expand(name, &job, &values));
        match name {
            "cmd" => executable.or(spec.options.command.clone()).or(Some(spec.options.name.clone())),
            "iwd" => Some(spec.options.work_dir.clone()),
            "in" => file(&spec.options.stdin),
            "out" => file(&spec.options.stdout),
            "err" => file(&spec.options.stderr),
            _ => Some(Text(
                spec.options.arguments.iter().map(|word| self.filled(word).0).collect::<Vec<_>>().join(&b' '),
            )),
        }
    }

    /// The program's own name and its arguments.
    pub fn command(&self, plans: &Plans) -> String {
        let [program, arguments] = ["cmd", "args"].map(|name| self.own(name, plans).unwrap_or_default());
        format!("{} {arguments}", submitter::name_after(&program)).trim_end().to_owned()
    }

    pub fn batch_name(&self) -> Option<Text> {
        let spec = &self.job.spec;
        let default = spec.command.as_ref().map_or("condor_submit".into(), submitter::name_after);
        (!spec.condor || spec.name != default).then(|| self.filled(&spec.name))
    }

    pub fn slot(&self) -> Option<String> {
        let allocation = self.job.allocated().first()?;
        Some(format!("slot{}@{}", allocation.cpus.first().unwrap_or(0) + 1, allocation.node))
    }

    pub fn hold_reason(&self) -> &'static str {
        if self.job.hold == Hold::Admin { "held by an administrator" } else { "held at the user's request" }
    }

    pub fn attribute(&self, name: &str, plans: &Plans) -> Value {
        let job = self.job;
        let asked = &self.job.spec.resources;
        let time = |time: Option<Time>| time.map(|time| Value::Int(time.seconds()));
        let text = |text: Text| Value::text(String::from_utf8_lossy(&text.0));
        let exit = job.ending.as_ref().filter(|_| job.ran_to_its_end()).map(|ending| ending.exit);
        let value = match name {
            "clusterid" => Some(Value::count(job.family().0)),
            "procid" => Some(Value::count(self.process)),
            "owner" => Some(Value::text(names::user(job.uid))),
            "jobstatus" => Some(Value::Int(self.status() as i64)),
            "jobuniverse" => Some(Value::Int(5)),
            "jobprio" => Some(Value::Int(-i64::from(job.spec.nice))),
            "jobbatchname" => self.batch_name().map(text),
            "acctgroup" => Some(Value::text(&job.spec.account)),
            "cmd" | "args" | "arguments" | "iwd" | "in" | "out" | "err" => self.own(name, plans).map(text),
            "userlog" => self.log(plans).map(|path| text(path.into())),
            "requirements" => asked.requirements.as_ref().map(Value::text),
            "requestmemory" if asked.memory_per_node.is_none() => None,
            "qdate" => time(Some(job.submitted)),
            "jobstartdate" | "jobcurrentstartdate" => time(job.started()),
            "completiondate" => time(job.ended()),
            "remotewallclocktime" => Some(Value::Real(job.elapsed(times::now()) as f64)),
            "numjobstarts" => Some(Value::count(u64::from(job.attempt) + u64::from(job.run.is_some()))),
            "remotehost" => self.slot().filter(|_| job.is_running()).map(Value::String),
            "lastremotehost" => self.slot().filter(|_| !job.is_running()).map(Value::String),
            "holdreason" => (self.status() == Status::Held).then(|| Value::text(self.hold_reason())),
            "exitcode" => exit.filter(|exit| exit.signal == 0).map(|exit| Value::count(exit.code)),
            "exitsignal" => exit.filter(|exit| exit.signal != 0).map(|exit| Value::count(exit.signal)),
            "exitbysignal" => Some(Value::Bool(exit.is_some_and(|exit| exit.signal != 0))),
            _ => asked.attribute(name),
        };
        value.unwrap_or(Value::Undefined)
    }
}
