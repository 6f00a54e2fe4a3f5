//! `squeue`: the jobs and steps that the controller has in memory.

mod error;
mod job_fields;
mod options;
mod rows;
mod step_fields;

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use api::{Client, JobPage, JobQuery};
use model::{JobFilter, JobState, RefusalKind, Selector, Text};

use self::error::SqueueError;
use self::job_fields::JOBS;
use self::options::Options;
use self::rows::Listing;
use self::step_fields::STEPS;
use crate::command::Command;
use crate::error::say_bare;
use crate::slurm::association_ids::Ids;
use crate::slurm::json::{self, Dump, Syntax};
use crate::slurm::report::{self, Topic};
use crate::table::Order;
use crate::table::accounting::print_names;
use crate::{Error, getopt, names};

const NAME: &str = "squeue";

pub const COMMAND: Command = Command {
    name: NAME,
    about: "Show the jobs and steps in the queue",
    usage: "[OPTIONS]",
    options: || getopt::rows(options::TABLE),
    lists: || vec![("Fields of jobs", JOBS.list()), ("Fields of steps", STEPS.list())],
    main,
};

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::parse(words)?;
    match options.help {
        Some(Topic::Letters) => return print_names(JOBS.letters().iter().map(String::as_str)),
        Some(Topic::Names) => return print_names(JOBS.names()),
        Some(Topic::States) => return print_names(JobState::ALL.iter().map(|state| state.name())),
        None => {}
    }
    if options.report.verbose && options.dump.is_none() {
        options.list()?;
    }
    let mut client = Client::default();
    if !options.filter.nodes.is_empty() {
        options.filter.nodes = node_names(&mut client, &options.filter.nodes)?;
    }
    match options {
        Options { dump: Some(syntax), .. } => dump(&mut client, &options, syntax),
        Options { steps: true, .. } => steps(&mut client, &options),
        _ => jobs(&mut client, &options),
    }
}

/// In order of id, a page at a time.
fn dump(client: &mut Client, options: &Options, syntax: Syntax) -> Result<u8, Error> {
    options.report.run(|out| {
        let mut query = JobQuery { filter: options.job_filter(), forecast: true, ..JobQuery::default() };
        let mut page = match options.selects_nothing() {
            true => fetch(client, options, query.clone())?,
            false => client.job_page(query.clone())?,
        };
        options.report.check(NAME, &page.cluster)?;
        if names_no_job(client, &options.filter, &page)? {
            return Ok(no_such_job());
        }
        let ids = Ids::ask(client)?;
        let mut dump = Dump::open(out, syntax, "jobs")?;
        let mut unlisted = None;
        loop {
            hide(client, options, &mut page, &mut unlisted)?;
            for queued in &mut page.jobs {
                queued.job.narrow(&options.filter.jobs);
                dump.push(&json::job::record(queued, &page.cluster, &ids, page.now))?;
            }
            query.after = page.next;
            if query.after.is_none() {
                return Ok(dump.close(&page.cluster, page.now).map(|()| 0)?);
            }
            page = client.job_page(query.clone())?;
        }
    })
}

/// Clients match these words, and take them to mean that the job is over.
fn no_such_job() -> u8 {
    say_bare(format_args!("slurm_load_jobs error: {}", RefusalKind::InvalidJob));
    1
}

/// Takes out the jobs that the controller's filter cannot, and those of partitions that are listed only on request. Those
/// are asked for once, if they could matter.
fn hide(
    client: &mut Client,
    options: &Options,
    page: &mut JobPage,
    unlisted: &mut Option<BTreeSet<String>>,
) -> Result<(), Error> {
    let me = names::me();
    options.narrow(page);
    let mut owners =
        page.jobs.iter().map(|queued| queued.job.uid).chain(page.briefs.jobs.iter().map(|brief| brief.uid));
    if unlisted.is_none() && options.hides() && owners.any(|owner| owner != me) {
        *unlisted = Some(api::partitions::unlisted(&client.cluster()?.policy));
    }
    if let Some(unlisted) = unlisted.as_ref().filter(|unlisted| !unlisted.is_empty()) {
        page.jobs.retain(|queued| !api::partitions::hides(unlisted, &queued.job));
        let mut jobs = std::mem::take(&mut page.briefs.jobs);
        jobs.retain(|brief| !api::partitions::hides_in(unlisted, brief.uid, page.briefs.text_of(brief.partitions)));
        page.briefs.jobs = jobs;
    }
    Ok(())
}

fn jobs(client: &mut Client, options: &Options) -> Result<u8, Error> {
    let mut layout = report::layout(NAME, &JOBS, &options.format())?;
    let order = Order::parse(&JOBS, &options.sort())?;
    // A forecast is work for the controller, so it is asked for only where it would be seen.
    let forecast = job_fields::FORECAST.iter().any(|name| layout.shows(name) || order.uses(name));
    let is_brief = layout.shown().chain(order.names()).all(|name| job_fields::BRIEF.contains(&name));
    let brief = is_brief && !options.each_partition;
    options.report.run(|out| {
        let query = JobQuery { filter: options.job_filter(), forecast, brief, ..JobQuery::default() };
        let page = fetch(client, options, query)?;
        if names_no_job(client, &options.filter, &page)? {
            return Ok(no_such_job());
        }
        let mut listing = Listing::new(page, options);
        if layout.shows("AssocID") || order.uses("AssocID") {
            listing.ids = Ids::ask(client)?;
        }
        let note = format!("last_update_time={} records={}", listing.now.seconds(), listing.record_count());
        options.report.open_with_note(out, &listing.cluster, &mut layout, Some(&note))?;
        rows::jobs(&Rc::new(listing), options, &order, |row| layout.row(out, row))?;
        Ok(0)
    })
}

fn steps(client: &mut Client, options: &Options) -> Result<u8, Error> {
    let mut layout = report::layout(NAME, &STEPS, &options.format())?;
    let order = Order::parse(&STEPS, &options.sort())?;
    options.report.run(|out| {
        let page = fetch(client, options, JobQuery { filter: options.job_filter(), ..JobQuery::default() })?;
        options.report.open(out, &page.cluster, &mut layout)?;
        let rows = rows::steps(&Rc::new(Listing::new(page, options)), &options.filter);
        for row in order.sort(rows).iter() {
            layout.row(out, row)?;
        }
        Ok(0)
    })
}

fn fetch(client: &mut Client, options: &Options, query: JobQuery) -> Result<JobPage, Error> {
    let mut page = if options.selects_nothing() {
        JobPage { cluster: client.cluster()?.policy.cluster, ..JobPage::default() }
    } else {
        client.jobs(query)?
    };
    options.report.check(NAME, &page.cluster)?;
    hide(client, options, &mut page, &mut None)?;
    Ok(page)
}

/// Slurm fails only when it is asked for one job and has no such id. A task that its array lacks is no failure.
fn names_no_job(client: &mut Client, filter: &JobFilter, page: &JobPage) -> Result<bool, Error> {
    match &filter.jobs[..] {
        [Selector { job, tasks: Some(_), .. }] if !page.unknown.is_empty() => {
            let filter = JobFilter { jobs: vec![Selector::of(*job)], ..filter.clone() };
            Ok(!client.jobs(JobQuery { filter, ..JobQuery::default() })?.unknown.is_empty())
        }
        [_] => Ok(!page.unknown.is_empty()),
        _ => Ok(false),
    }
}

/// `-w` takes a node's name, its host's name, or `localhost`.
fn node_names(client: &mut Client, given: &[String]) -> Result<Vec<String>, Error> {
    let nodes = client.nodes()?;
    let here = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let known: HashSet<&String> = nodes.iter().map(|view| &view.node.name).collect();
    let mut names = Vec::new();
    for name in given {
        let found = names.len();
        if known.contains(name) {
            names.push(name.clone());
        } else {
            let host = if name == "localhost" { &here } else { name };
            let hosted = nodes.iter().filter(|view| view.node.host_name() == *host);
            names.extend(hosted.map(|view| view.node.name.clone()));
        }
        if names.len() == found {
            return Err(SqueueError::UnknownNode { name: Text::from(name.as_str()) }.into());
        }
    }
    Ok(names)
}
