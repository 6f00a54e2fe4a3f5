//! `stokehold simulate`: what a policy would have made of a log of jobs.

mod error;
mod history;
mod screening;
mod swf;

use std::io::{self, Write};
use std::path::PathBuf;

use model::{Backfill, ScheduleFigures, Simulator};
use serde::Serialize;
use serde_json::value::RawValue;

use self::error::SimulateError;
use crate::Error;
use crate::error::say;
use crate::json_stream::{JsonStream, Syntax};
use crate::table::{Column, Table};

#[derive(clap::Args)]
pub struct Options {
    /// A log in the Standard Workload Format
    #[arg(value_name = "TRACE.swf", required_unless_present = "history")]
    trace: Option<PathBuf>,
    /// Replay this cluster's own jobs instead, on its present nodes, partitions, accounts and weights
    #[arg(long, conflicts_with_all = ["trace", "cpus"])]
    history: bool,
    /// The jobs submitted from this time on [default: all]
    #[arg(long, value_name = "TIME", requires = "history", conflicts_with = "trace")]
    from: Option<String>,
    /// The jobs submitted before this time
    #[arg(long, value_name = "TIME", requires = "history", conflicts_with = "trace")]
    to: Option<String>,
    /// The size of the log's machine [default: its MaxProcs, or else its largest job]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=swf::CPUS))]
    cpus: Option<u32>,
    /// How jobs may pass one that waits: fcfs, easy, shortest or default
    #[arg(long, value_enum, default_value = "default")]
    policy: Policy,
    /// Put each job to this job_submit.lua first, and say what it refuses and changes
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Print the figures as YAML
    #[arg(long, conflicts_with = "json")]
    yaml: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    /// No job passes another: controller.backfill=off
    Fcfs,
    /// Backfill in order of priority: controller.backfill=priority
    Easy,
    /// Backfill the job whose owner's last runs were shortest: controller.backfill=shortest
    Shortest,
    /// Also let a job pass that is likely to end in time: controller.backfill=estimates
    Default,
}

pub fn main(options: &Options, simulator: Simulator) -> Result<u8, Error> {
    let (mut cluster, mut arrivals) = match &options.trace {
        Some(path) => swf::read(path, options.cpus)?,
        None => history::read(options.from.as_deref(), options.to.as_deref())?,
    };
    cluster.policy.backfill = match options.policy {
        Policy::Fcfs => Backfill::Off,
        Policy::Easy => Backfill::Priority,
        Policy::Shortest => Backfill::Shortest,
        Policy::Default => Backfill::Estimates,
    };
    if let Some(path) = &options.rules {
        arrivals = screening::screen(&crate::encoding::read_rules(path)?, &cluster, arrivals)?;
    }
    let all = arrivals.len() as u64;
    let ScheduleFigures {
        jobs,
        mean_bounded_slowdown,
        mean_wait_seconds,
        max_wait_seconds,
        utilisation,
        first_refusal,
    } = simulator(cluster, arrivals);
    let cause = first_refusal.map(|cause| format!("; the first that was refused: {cause}")).unwrap_or_default();
    if jobs == 0 {
        return Err(SimulateError::NoJob { refusal: cause }.into());
    }
    if jobs < all {
        warn(format_args!("{} of {all} jobs did not run to their end, and are left out{cause}", all - jobs));
    }
    let mut out = io::stdout().lock();
    if options.json || options.yaml {
        let summary = Summary {
            jobs,
            mean_bounded_slowdown: decimal(mean_bounded_slowdown, 3)?,
            mean_wait_seconds: decimal(mean_wait_seconds, 3)?,
            max_wait_seconds: decimal(max_wait_seconds, 0)?,
            utilisation: decimal(utilisation, 4)?,
        };
        summary.write(&mut out, options.yaml)?;
    } else {
        let rows = [
            ["Mean bounded slowdown".into(), format!("{mean_bounded_slowdown:.1}")],
            ["Mean wait".into(), format!("{mean_wait_seconds:.0} s")],
            ["Longest wait".into(), format!("{max_wait_seconds:.0} s")],
            ["Utilisation".into(), format!("{:.1}%", utilisation * 100.0)],
        ];
        Table::print_compact(&mut out, [Column::left("Jobs", 0), Column::left(jobs.to_string(), 0)], &rows)?;
    }
    Ok(0)
}

#[derive(Serialize)]
struct Summary {
    jobs: u64,
    mean_bounded_slowdown: Box<RawValue>,
    mean_wait_seconds: Box<RawValue>,
    max_wait_seconds: Box<RawValue>,
    utilisation: Box<RawValue>,
}

impl Summary {
    fn write(&self, out: &mut impl Write, as_yaml: bool) -> io::Result<()> {
        if as_yaml {
            return JsonStream::new(Syntax::Yaml).value(out, self);
        }
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, OneLine))?;
        writeln!(out)
    }
}

fn decimal(number: f64, places: usize) -> io::Result<Box<RawValue>> {
    Ok(RawValue::from_string(format!("{number:.places$}"))?)
}

/// With a blank after each comma and colon.
struct OneLine;

impl serde_json::ser::Formatter for OneLine {
    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        out.write_all(if is_first { b"" } else { b", " })
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

fn warn(message: std::fmt::Arguments<'_>) {
    say("stokehold", format_args!("warning: {message}"));
}
