//! `condor_status`: each CPU of each node that is in service is one slot.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use api::{Client, JobView};
use model::grammar::classad::{Expression, Value};
use model::{JobFilter, JobIdentity, JobState, NodeView, Text};

use super::autoformat::{self, Autoformat};
use super::{ads, set, span, utf8};
use crate::command::Command;
use crate::getopt::{self, Opt, Takes};
use crate::table::{Column, Style, Table};
use crate::{Error, names, times};

pub const COMMAND: Command = Command {
    name: "condor_status",
    about: "Show the nodes' CPUs as HTCondor's slots",
    usage: "[OPTIONS] [NODE | SLOT]...",
    options: || getopt::rows(OPTIONS),
    lists: Vec::new,
    main,
};

#[derive(Default)]
struct Options {
    format: Autoformat,
    constraints: Vec<Expression>,
    /// Empty for all.
    states: Vec<&'static str>,
    total: bool,
}

#[rustfmt::skip]
const OPTIONS: &[Opt<Options>] = &[
    Opt::new(&["available"], Takes::Nothing, "Only the unclaimed slots", |o, _| show(o, "Unclaimed")),
    Opt::new(&["autoformat", "af"], Takes::Value("ATTRIBUTES"), autoformat::HELP, |o, v| o.format.add(v)),
    Opt::new(&["constraint"], Takes::Value("EXPRESSION"), "Only the slots for which this holds", |o, v| {
        o.constraints.push(utf8(v)?.parse()?);
        Ok(())
    }),
    Opt::new(&["claimed", "run"], Takes::Nothing, "Only the claimed slots", |o, _| show(o, "Claimed")),
    Opt::new(&["total"], Takes::Nothing, "Only the totals", |o, _| set(&mut o.total, true)),
    Opt::refused(&["long", "json", "xml"], Takes::Nothing, "nodes are not kept as ClassAds; use -af"),
    Opt::refused(&["compact"], Takes::Nothing, "use sinfo -N"),
    Opt::HELP,
];

fn show(options: &mut Options, state: &'static str) -> Result<(), Error> {
    options.states.push(state);
    Ok(())
}

/// The columns of the totals, each with its heading.
const STATES: [(&str, &str); 8] = [
    ("Owner", "Owner"),
    ("Claimed", "Claimed"),
    ("Unclaimed", "Unclaimed"),
    ("Matched", "Matched"),
    ("Preempting", "Preempting"),
    ("Drained", " Drain"),
    ("Backfill", "Backfill"),
    ("BkIdle", "BkIdle"),
];

struct Slot<'a> {
    view: &'a NodeView,
    cpu: u32,
    state: &'static str,
    job: Option<&'a JobView>,
}

impl Slot<'_> {
    fn attribute(&self, name: &str) -> Value {
        let node = &self.view.node;
        let cpus = node.spec.inventory.cpus.max(1);
        let load = self.view.load.as_ref().map_or(0, |load| load.hundredths);
        match (name, self.job) {
            ("name", _) => Value::String(format!("slot{}@{}", self.cpu + 1, node.name)),
            ("slotid", _) => Value::count(self.cpu + 1),
            ("state", _) => Value::text(self.state),
            ("activity", _) => Value::text(if self.state == "Claimed" { "Busy" } else { "Idle" }),
            ("cpus", _) => Value::Int(1),
            ("memory", _) => Value::count(node.spec.inventory.memory.0 / u64::from(cpus)),
            ("loadavg", _) => Value::Real(f64::from(load) / 100.0 / f64::from(cpus)),
            ("remoteowner" | "remoteuser", Some(job)) => Value::text(names::user(job.uid)),
            ("jobid", Some(job)) => Value::String(format!("{}.{}", job.family(), job.task().unwrap_or(0))),
            _ => node.attribute(name),
        }
    }
}

fn slots<'a>(nodes: &'a [NodeView], jobs: &'a [JobView]) -> Vec<Slot<'a>> {
    let mut claims = BTreeMap::<&str, BTreeMap<u32, &JobView>>::new();
    for job in jobs {
        for allocation in job.allocated().iter().filter(|allocation| job.holding().contains(&allocation.node)) {
            claims.entry(&allocation.node).or_default().extend(allocation.cpus.iter().map(|cpu| (cpu, job)));
        }
    }
    let mut slots = Vec::new();
    for view in nodes.iter().filter(|view| !view.node.is_down()) {
        let claims = claims.remove(view.node.name.as_str()).unwrap_or_default();
        // The CPUs of jobs that the caller may not see.
        let mut hidden = claims.len()..view.allocated_cpus as usize;
        for cpu in 0..view.node.spec.inventory.cpus {
            let job = claims.get(&cpu).copied();
            let state = match () {
                () if job.is_some() || hidden.next().is_some() => "Claimed",
                () if view.node.will_take_work() => "Unclaimed",
                () if view.node.probes.vetoes_jobs.is_some() => "Owner",
                () => "Drained",
            };
            slots.push(Slot { view, cpu, state, job });
        }
    }
    slots
}

fn table(out: &mut dyn Write, slots: &[Slot<'_>]) -> io::Result<()> {
    let mut names = Column::left("Name", 18);
    for slot in slots {
        names.widen(&slot.attribute("name").to_string());
    }
    let columns = [
        names,
        Column::left("OpSys", 10),
        Column::left("Arch", 8),
        Column::left("State", 9),
        Column::left("Activity", 8),
        Column::right("LoadAv", 6),
        Column::right("Mem ", 4),
        Column::right("ActvtyTime", 11).followed_by(""),
    ];
    let mut table = Table::new(columns, Style::Padded);
    table.header(out)?;
    writeln!(out)?;
    for slot in slots {
        let [name, system, arch, state, activity, memory] =
            ["name", "opsys", "arch", "state", "activity", "memory"].map(|name| slot.attribute(name).to_string());
        let since = slot.job.and_then(JobView::started).unwrap_or(slot.view.node.last_busy);
        let load = format!("{:.3}", slot.attribute("loadavg").number().unwrap_or(0.0));
        let time = span(times::now().seconds_since(since));
        table.row(out, &[name, system, arch, state, activity, load, memory, time])?;
    }
    Ok(())
}

fn totals(out: &mut dyn Write, slots: &[Slot<'_>]) -> io::Result<()> {
    let mut kinds = BTreeMap::<String, Vec<&str>>::new();
    for slot in slots {
        kinds.entry(format!("{}/{}", slot.attribute("arch"), slot.attribute("opsys"))).or_default().push(slot.state);
    }
    let cells = |name: &str, states: &[&str]| {
        let count = |wanted: &str| states.iter().filter(|state| **state == wanted).count();
        let mut cells = vec![name.to_owned(), states.len().to_string()];
        cells.extend(STATES.map(|(state, _)| count(state).to_string()));
        cells
    };
    let counts = STATES.map(|(_, heading)| Column::right(heading, heading.len()));
    let mut table =
        Table::new([Column::right("", 14), Column::right("Total", 5)].into_iter().chain(counts), Style::Trimmed);
    writeln!(out)?;
    table.header(out)?;
    writeln!(out)?;
    for (kind, states) in &kinds {
        table.row(out, &cells(kind, states))?;
    }
    writeln!(out)?;
    table.row(out, &cells("Total", &kinds.into_values().flatten().collect::<Vec<_>>()))
}

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let mut client = Client::default();
    let named = super::parse(COMMAND.name, OPTIONS, &mut options, words)?;
    options.format.exclude("-total", options.total)?;
    let filter = JobFilter { states: vec![JobState::Running, JobState::Completing], ..JobFilter::default() };
    let nodes = client.nodes()?;
    let jobs = ads::queued(&mut client, filter)?;
    let mut slots = slots(&nodes, &jobs);
    let mut out = BufWriter::new(io::stdout().lock());
    slots.retain(|slot| {
        (named.is_empty()
            || named.contains(&slot.view.node.name)
            || named.contains(&slot.attribute("name").to_string()))
            && (options.states.is_empty() || options.states.contains(&slot.state))
            && options.constraints.iter().all(|test| test.holds(&|name| slot.attribute(name)))
    });
    if options.format.is_given() {
        for slot in &slots {
            options.format.print(&mut out, &slot.attribute("name").to_string(), &|name| slot.attribute(name))?;
        }
    } else if !slots.is_empty() {
        if !options.total {
            table(&mut out, &slots)?;
        }
        totals(&mut out, &slots)?;
    }
    Ok(out.flush().map(|()| 0)?)
}
