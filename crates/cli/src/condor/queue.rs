//! `condor_q`, and `condor_history`, which asks the accounts.

use std::io::{self, BufWriter, Write};

use api::{AccountsQuery, Client, JobView};
use model::{JobIdentity, Text, Time, Uid};

use super::ads::{self, Ad, Choice, Plans, Status};
use super::autoformat::{self, Autoformat};
use super::{date, number, set, span};
use crate::command::Command;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Opt};
use crate::table::{Column, Style, Table};
use crate::{Error, names, times};

pub const QUEUE: Command = Command {
    name: "condor_q",
    about: "Show the queue as HTCondor does",
    usage: "[OPTIONS] [CLUSTER[.PROCESS] | OWNER]...",
    options: || getopt::rows(QUEUE_OPTIONS),
    lists: Vec::new,
    main: queue,
};

pub const HISTORY: Command = Command {
    name: "condor_history",
    about: "Show the jobs that have ended as HTCondor does, the latest first",
    usage: "[OPTIONS] [CLUSTER[.PROCESS] | OWNER]...",
    options: || getopt::rows(HISTORY_OPTIONS),
    lists: Vec::new,
    main: history,
};

const DAY: &str = "%-m/%-d %H:%M";

#[derive(Default)]
struct Options {
    choice: Choice,
    format: Autoformat,
    /// Empty for all.
    states: Vec<Status>,
    limit: Option<usize>,
    all_users: bool,
    one_by_one: bool,
    totals: bool,
    forwards: bool,
}

impl Options {
    fn show(&mut self, state: Status) -> Result<(), Error> {
        if !self.states.contains(&state) {
            self.states.push(state);
        }
        Ok(())
    }
}

const FORMAT: Opt<Options> =
    Opt::new(&["autoformat", "af"], Value("ATTRIBUTES"), autoformat::HELP, |o, v| o.format.add(v));
const CONSTRAINT: Opt<Options> =
    Opt::new(&["constraint"], Value("EXPRESSION"), "Only the jobs for which this holds", |o, v| o.choice.constrain(v));
const LIMIT: Opt<Options> =
    Opt::new(&["limit", "match"], Value("COUNT"), "At most this many jobs", |o, v| set(&mut o.limit, Some(number(v)?)));
const LONG: Opt<Options> = Opt::refused(&["long", "json", "xml"], Nothing, "jobs are not kept as ClassAds; use -af");

#[rustfmt::skip]
const QUEUE_OPTIONS: &[Opt<Options>] = &[
    Opt::new(&["allusers"], Nothing, "Everybody's jobs", |o, _| set(&mut o.all_users, true)),
    Opt::new(&["nobatch"], Nothing, "A line for each job", |o, _| set(&mut o.one_by_one, true)),
    Opt::new(&["batch"], Nothing, "A line for each cluster, which is the default", |o, _| set(&mut o.one_by_one, false)),
    Opt::new(&["run"], Nothing, "The running jobs and their hosts", |o, _| o.show(Status::Running)),
    Opt::HELP,
    Opt::new(&["hold", "held"], Nothing, "The held jobs", |o, _| o.show(Status::Held)),
    Opt::new(&["idle"], Nothing, "The idle jobs", |o, _| o.show(Status::Idle)),
    Opt::new(&["totals"], Nothing, "Only the totals", |o, _| set(&mut o.totals, true)),
    Opt::new(&["wide", "global"], Nothing, "Always so: nothing is cut short, and there is one queue", |_, _| Ok(())),
    Opt::refused(&["analyze", "better-analyze"], Nothing, "use stokehold why CLUSTER_PROCESS"),
    FORMAT, CONSTRAINT, LONG, LIMIT,
];

#[rustfmt::skip]
const HISTORY_OPTIONS: &[Opt<Options>] = &[
    Opt::new(&["forwards"], Nothing, "The earliest first", |o, _| set(&mut o.forwards, true)),
    Opt::new(&["backwards"], Nothing, "The latest first, which is the default", |o, _| set(&mut o.forwards, false)),
    FORMAT, CONSTRAINT, LONG, LIMIT, Opt::HELP,
];

fn options(command: &str, table: &[Opt<Options>], words: Vec<Text>) -> Result<Options, Error> {
    let mut options = Options::default();
    for word in super::parse(command, table, &mut options, words)?.iter() {
        options.choice.name(word)?;
    }
    Ok(options)
}

fn count(ads: &[Ad<'_>], wanted: &[Status]) -> usize {
    ads.iter().filter(|ad| wanted.contains(&ad.status())).count()
}

const RUNNING: &[Status] = &[Status::Running, Status::Transferring];

fn totals(whose: &str, ads: &[Ad<'_>]) -> String {
    let [completed, removed, idle, held, suspended] =
        [Status::Completed, Status::Removed, Status::Idle, Status::Held, Status::Suspended].map(|is| count(ads, &[is]));
    let all = ads.len();
    let running = count(ads, RUNNING);
    format!(
        "Total for {whose}: {all} jobs; {completed} completed, {removed} removed, {idle} idle, {running} running, \
         {held} held, {suspended} suspended"
    )
}

fn letter(ad: &Ad<'_>) -> char {
    char::from(b" IRXCH>S"[ad.status() as usize])
}

fn batches(out: &mut dyn Write, ads: &[Ad<'_>]) -> io::Result<()> {
    let clusters: Vec<&[Ad<'_>]> = ads.chunk_by(|one, next| one.job.family() == next.job.family()).collect();
    let name =
        |ad: &Ad<'_>| ad.batch_name().map_or_else(|| format!("ID: {}", ad.job.family()), |name| name.to_string());
    let mut owners = Column::left("OWNER", 5);
    let mut batch_names = Column::left("BATCH_NAME", 11);
    for ads in &clusters {
        owners.widen(names::user_name(ads[0].job.uid));
        batch_names.widen(&name(&ads[0]));
    }
    batch_names.width = batch_names.width.min(99);
    let has_held = count(ads, &[Status::Held]) > 0;
    let mut table = Table::new([owners, batch_names, Column::right("SUBMITTED", 11)], Style::Padded);
    // HTCondor's `RUN` stands one place to the left of its figures.
    for heading in ["DONE", "RUN ", "IDLE"].into_iter().chain(has_held.then_some("HOLD")).chain(["TOTAL"]) {
        table.push(Column::right(heading, 6));
    }
    table.push(Column::last("JOB_IDS"));
    table.header(out)?;
    for ads in clusters {
        let first = &ads[0];
        let last = &ads[ads.len() - 1];
        let total = first.job.array.as_ref().map_or(1, |array| array.count as usize);
        let [idle, held] = [Status::Idle, Status::Held].map(|status| count(ads, &[status]));
        let figures = [total.saturating_sub(ads.len()), count(ads, RUNNING), idle].into_iter();
        let shown = |figure: usize| if figure == 0 { "_".to_owned() } else { figure.to_string() };
        let mut cells = vec![names::user(first.job.uid), name(first), date(first.job.submitted, DAY)];
        cells.extend(figures.chain(has_held.then_some(held)).chain([total]).map(shown));
        cells.push(if ads.len() > 1 { format!("{}-{}", first.label(), last.process) } else { first.label() });
        table.row(out, &cells)?;
    }
    Ok(())
}

fn lines(out: &mut dyn Write, ads: &[Ad<'_>], only: Option<Status>, plans: &Plans) -> io::Result<()> {
    let run_time = Column::right("RUN_TIME", 12);
    let details = match only {
        Some(Status::Running) => vec![run_time, Column::last("HOST(S)")],
        Some(Status::Held) => vec![Column::last("HOLD_REASON")],
        _ => {
            vec![run_time, Column::left("ST", 2), Column::left("PRI", 3), Column::right("SIZE", 4), Column::last("CMD")]
        }
    };
    // The ids line up at their dots.
    let digits = ads.last().map_or(0, |ad| ad.job.family().to_string().len()).max(4);
    let columns = [Column::left(" ID", digits + 4), Column::left("OWNER", 14), Column::right("SUBMITTED", 11)];
    let mut table = Table::new(columns.into_iter().chain(details), Style::Padded);
    table.header(out)?;
    let now = times::now();
    for ad in ads {
        let job = ad.job;
        let id = format!("{:>digits$}.{}", job.family().0, ad.process);
        let time = span(job.elapsed(now));
        let mut cells = vec![id, names::user(job.uid), date(job.submitted, DAY)];
        match only {
            Some(Status::Running) => cells.extend([time, ad.slot().unwrap_or_default()]),
            Some(Status::Held) => cells.push(ad.hold_reason().into()),
            _ => {
                let priority = -i64::from(job.spec.nice);
                cells.extend([time, letter(ad).into(), priority.to_string(), "0.0".into(), ad.command(plans)]);
            }
        }
        table.row(out, &cells)?;
    }
    Ok(())
}

fn queue(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = options(QUEUE.name, QUEUE_OPTIONS, words)?;
    let plans = Plans::default();
    options.format.exclude("-totals", options.totals)?;
    let choice = &mut options.choice;
    let me = names::me();
    let is_own = choice.ids.is_empty() && choice.owners.is_empty() && !options.all_users && me != Uid::ROOT;
    if is_own {
        choice.owners.push(me);
    }
    // The totals are of everybody's jobs.
    let filter = if options.format.is_given() { choice.filter() } else { Default::default() };
    let jobs = ads::queued(&mut Client::default(), filter)?;
    let mut ads = choice.among(&jobs, &plans);
    let mut out = BufWriter::new(io::stdout().lock());
    ads.retain(|ad| options.states.is_empty() || options.states.contains(&ad.status()));
    ads.truncate(options.limit.unwrap_or(usize::MAX));
    if options.format.is_given() {
        for ad in ads.iter() {
            options.format.print(&mut out, &ad.label(), &|name| ad.attribute(name, &plans))?;
        }
        return Ok(out.flush().map(|()| 0)?);
    }
    writeln!(out, "\n\n-- Schedd: {} @ {}", super::host(), date(times::now(), "%m/%d/%y %H:%M:%S"))?;
    match options.states[..] {
        _ if options.totals => {}
        [] if !options.one_by_one => batches(&mut out, &ads)?,
        [only] => lines(&mut out, &ads, Some(only), &plans)?,
        _ => lines(&mut out, &ads, None, &plans)?,
    }
    if options.totals || options.states != [Status::Running] {
        writeln!(out, "{}{}", if options.totals { "" } else { "\n" }, totals("query", &ads))?;
        let mut all = Choice::default().among(&jobs, &plans);
        let everybody = totals("all users", &all);
        all.retain(|ad| ad.job.uid == me);
        if is_own {
            writeln!(out, "{}", totals(&names::user(me), &all))?;
        }
        writeln!(out, "{everybody}\n")?;
    }
    Ok(out.flush().map(|()| 0)?)
}

fn history(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = options(HISTORY.name, HISTORY_OPTIONS, words)?;
    let plans = Plans::default();
    let filter = options.choice.filter();
    let limit = options.limit.unwrap_or(usize::MAX);
    let mut jobs = Vec::<JobView>::new();
    let query = AccountsQuery { filter, since: Some(Time(0)), allocations_only: true, ..AccountsQuery::default() };
    let keep_to_limit = |jobs: &mut Vec<JobView>| {
        jobs.sort_by_key(|job| (job.ended(), job.family(), job.task()));
        let spare = jobs.len().saturating_sub(limit);
        jobs.drain(if options.forwards { jobs.len() - spare..jobs.len() } else { 0..spare });
    };
    Client::default().read_accounts(query, |page| -> Result<(), Error> {
        for mut job in page.records.into_iter().map(|record| record.job) {
            // The accounts need not have heard that its nodes are clear.
            if let Some(run) = &mut job.run {
                run.holding.clear();
            }
            let is_chosen = job.is_over() && !options.choice.among(std::slice::from_ref(&job), &plans).is_empty();
            if is_chosen {
                jobs.push(job);
            }
        }
        // Sorting after every page would take time with the square of the history's length.
        if jobs.len() / 2 > limit {
            keep_to_limit(&mut jobs);
        }
        Ok(())
    })?;
    keep_to_limit(&mut jobs);
    let mut ads = options.choice.among(&jobs, &plans);
    let mut out = BufWriter::new(io::stdout().lock());
    ads.sort_by_key(|ad| ad.job.ended());
    if !options.forwards {
        ads.reverse();
    }
    let columns = [
        Column::left(" ID", 12),
        Column::left("OWNER", 14),
        Column::right("SUBMITTED", 11),
        Column::right("RUN_TIME  ", 12),
        Column::left("ST", 2),
        Column::right("COMPLETED", 11),
        Column::last("CMD"),
    ];
    let mut table = Table::new(columns, Style::Padded);
    if !options.format.is_given() {
        table.header(&mut out)?;
    }
    for ad in ads.iter().take(limit) {
        if options.format.is_given() {
            options.format.print(&mut out, &ad.label(), &|name| ad.attribute(name, &plans))?;
            continue;
        }
        let ended = ad.job.ended().unwrap_or_default();
        let cells = [
            ad.label(),
            names::user(ad.job.uid),
            date(ad.job.submitted, DAY),
            span(ad.job.elapsed(ended)),
            letter(ad).into(),
            date(ended, DAY),
            ad.command(&plans),
        ];
        table.row(&mut out, &cells)?;
    }
    Ok(out.flush().map(|()| 0)?)
}
