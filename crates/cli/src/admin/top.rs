//! `stokehold top`: nodes, utilisation and the queue, redrawn as they change.
//!
//! ratatui lays each frame out in a buffer. It has no backend here, as those bring a second terminal library into the
//! executable that every job starts.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use api::nodes::State;
use api::{Client, JobPage, JobQuery, JobView, QueuedJob};
use model::grammar::{duration, hostlist};
use model::{GpuLoad, JobFilter, JobIdentity, JobState, NodeView, Text};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Row, Table, Widget};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::gpu_summary::{self, GpuSummary};
use super::status::{self, Overview};
use crate::node_state::StateText;
use crate::terminal::Raw;
use crate::{Error, Failure, names, node_state, times};

/// Why `top` cannot run.
#[derive(Debug, thiserror::Error)]
pub enum TopError {
    #[error("top needs a terminal; `stokehold status` prints the cluster's state once")]
    NoTerminal,
}

impl Failure for TopError {}

/// How soon a new size of the window, or a signal, is seen.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const FAULTS: usize = 3;
/// A window with room for every column, that of the GPUs included.
const WIDE: u16 = 100;
const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
const REVERSED: Style = Style::new().add_modifier(Modifier::REVERSED);
const RED: Style = Style::new().fg(Color::Red);

#[derive(clap::Args)]
pub struct Options {
    /// Seconds between readings
    #[arg(short, long, value_name = "SECONDS", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    delay: u16,
}

struct View {
    overview: Overview,
    jobs: Vec<QueuedJob>,
    /// Why the last reading failed, so that this is an earlier one.
    outage: Option<String>,
    /// The first row shown of the nodes and of the jobs, and which of the two the keys move.
    tops: [usize; 2],
    focus: usize,
}

/// The terminal's other screen, until this is dropped.
struct Screen {
    _raw: Raw,
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = show("\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l");
    }
}

fn show(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}

/// One page of the jobs that run and one of those that wait, however many there are.
fn read(client: &mut Client) -> Result<(Overview, Vec<QueuedJob>), Error> {
    let overview = Overview::ask(client)?;
    let mut jobs = Vec::new();
    for states in [vec![JobState::Running, JobState::Suspended, JobState::Completing], vec![JobState::Pending]] {
        let filter = JobFilter { states, ..JobFilter::default() };
        let mut query = JobQuery { filter, gpu_load: true, ..JobQuery::default() };
        loop {
            let page: JobPage = client.job_page(query.clone())?;
            query.after = page.next.filter(|_| page.jobs.is_empty());
            jobs.extend(page.jobs);
            if query.after.is_none() {
                break;
            }
        }
    }
    Ok((overview, jobs))
}

pub fn main(options: &Options) -> Result<u8, Error> {
    let no_terminal = || Error::from(TopError::NoTerminal);
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(no_terminal());
    }
    let client = &mut status::client();
    let (overview, jobs) = read(client)?;
    let mut view = View { overview, jobs, outage: None, tops: [0; 2], focus: 1 };
    let stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stopped.clone())?;
    }
    let _screen = Screen { _raw: Raw::enter().ok_or_else(no_terminal)? };
    show("\x1b[?1049h\x1b[?25l\x1b[?7l")?;
    let stdin = io::stdin();
    let mut asked = Instant::now();
    let mut shown = String::new();
    while !stopped.load(Ordering::Relaxed) {
        if asked.elapsed() >= Duration::from_secs(options.delay.into()) {
            match read(client) {
                Ok(reading) => ((view.overview, view.jobs), view.outage) = (reading, None),
                Err(error) => view.outage = Some(error.to_string()),
            }
            asked = Instant::now();
        }
        let frame = paint(&view.draw(window()));
        if frame != shown {
            show(&frame)?;
            shown = frame;
        }
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&GLANCE)).is_ok_and(|ready| ready > 0) {
            let mut keys = [0; 256];
            let count = rustix::io::read(&stdin, &mut keys[..]).unwrap_or(0);
            if count == 0 || !view.obey(&keys[..count]) {
                break;
            }
        }
    }
    Ok(0)
}

fn window() -> Rect {
    let size = crate::sys::window_size().filter(|size| size.columns > 0 && size.rows > 0);
    size.map_or(Rect::new(0, 0, 80, 24), |size| {
        Rect::new(0, 0, size.columns.min(500) as u16, size.rows.min(500) as u16)
    })
}

impl View {
    /// False to quit.
    fn obey(&mut self, keys: &[u8]) -> bool {
        for (at, key) in keys.iter().enumerate() {
            let is_sequence = at > 0 && matches!(keys[at - 1], b'[' | b'O');
            let step = match (key, is_sequence) {
                (b'q' | 3 | 4, _) => return false,
                (b'\t', _) => {
                    self.focus = 1 - self.focus;
                    0
                }
                (b'k', _) | (b'A', true) => -1,
                (b'j', _) | (b'B', true) => 1,
                (b'5', true) => -10,
                (b' ', _) | (b'6', true) => 10,
                _ => 0,
            };
            let last = [self.overview.nodes.len(), self.jobs.len()][self.focus].saturating_sub(1);
            self.tops[self.focus] = self.tops[self.focus].saturating_add_signed(step).min(last);
        }
        true
    }

    fn draw(&self, area: Rect) -> Buffer {
        let mut buffer = Buffer::empty(area);
        let gpus = GpuSummary::of(&self.overview.nodes);
        let head = self.head(&gpus);
        let nodes = &self.overview.nodes;
        let room = usize::from(area.height).saturating_sub(head.len() + 1);
        let heights = [Length(head.len() as u16), Length((nodes.len() + 2).min(room / 2) as u16), Fill(1), Length(1)];
        let [top, upper, lower, bottom] = Layout::vertical(heights).areas(area);
        Paragraph::new(head).render(top, &mut buffer);
        let style = |table: usize| if self.focus == table { REVERSED } else { BOLD };
        let first = |table: usize, rows: usize, area: Rect| {
            self.tops[table].min(rows.saturating_sub(usize::from(area.height).saturating_sub(1)))
        };
        let columns = Columns { has_gpus: gpus.count > 0, is_narrow: gpus.count > 0 && area.width < WIDE };
        let rows = nodes.iter().skip(first(0, nodes.len(), upper)).take(room).map(|view| node_row(view, columns));
        table(columns.of_nodes(), rows, style(0)).render(upper, &mut buffer);
        let jobs = self.jobs.iter().skip(first(1, self.jobs.len(), lower)).take(room);
        table(columns.of_jobs(), jobs.map(|job| self.job_row(job, columns)), style(1)).render(lower, &mut buffer);
        Line::raw("q quit   Tab nodes or jobs   arrows, PgUp, PgDn scroll").render(bottom, &mut buffer);
        buffer
    }

    fn head(&self, gpus: &GpuSummary) -> Vec<Line<'static>> {
        let Overview { cluster, statistics, nodes } = &self.overview;
        let sum = |part: fn(&NodeView) -> u64| nodes.iter().map(part).sum::<u64>();
        let cpus = (sum(|view| view.allocated_cpus.into()), sum(|view| view.node.spec.inventory.cpus.into()));
        let memory = (sum(|view| view.allocated_memory.0), sum(|view| view.node.spec.inventory.memory.0));
        let name = &cluster.policy.cluster;
        let leader = &cluster.controller_host;
        let now = times::show(cluster.now);
        let running = statistics.running;
        let pending = statistics.pending;
        let mut lines = vec![
            Line::styled(safe(format!("{name}, led by {leader}   {now}")), BOLD),
            Line::raw(format!("CPUs   {} {}/{} on {} nodes", bar(cpus, 40), cpus.0, cpus.1, nodes.len())),
            Line::raw(format!("Memory {} {}", bar(memory, 40), gigabytes(memory))),
        ];
        if gpus.count > 0 {
            lines.push(Line::raw(format!("GPUs   {} {}/{}", bar((gpus.held, gpus.count), 40), gpus.held, gpus.count)));
            lines.push(Line::raw(format!("       {}", gpus.load_in_words())));
        }
        lines.push(Line::raw(format!("Jobs   {running} running, {pending} pending")));
        let faults = self.outage.iter().map(|why| format!("no new reading: {why}")).chain(self.overview.faults());
        lines.extend(faults.take(FAULTS).map(|fault| Line::styled(safe(fault), RED)));
        lines.push(Line::default());
        lines
    }

    fn job_row(&self, queued: &QueuedJob, columns: Columns) -> Row<'static> {
        let job = &queued.job;
        let place = if job.is_pending() {
            format!("({})", queued.status.shown_reason())
        } else {
            hostlist::compress(job.nodes())
        };
        let load = queued.status.gpu_load.as_deref().copied();
        let idle = load.map_or(0, |load| load.idle);
        let cells = [
            Some(job.label()),
            (!columns.is_narrow).then(|| job.partition()),
            Some(names::user(job.uid)),
            Some(job.spec.name.to_string()),
            Some(job.state.code().to_owned()),
            Some(duration::brief(job.elapsed(self.overview.cluster.now))),
            Some(queued.status.cpus.to_string()),
            columns.has_gpus.then(|| job_gpus(job, &load.unwrap_or_default())),
            Some(place),
        ];
        Row::new(cells.into_iter().flatten()).style(if idle > 0 { RED } else { Style::new() })
    }
}

/// Which columns the tables have.
#[derive(Clone, Copy)]
struct Columns {
    has_gpus: bool,
    /// Others must make room for that of the GPUs.
    is_narrow: bool,
}

/// A heading and a width, unless it is left out.
type Column = Option<(&'static str, Constraint)>;

impl Columns {
    fn of_nodes(self) -> Vec<Column> {
        vec![
            Some(("NODE", Length(12))),
            Some(("STATE", Length(11))),
            Some(("CPUS", Length(if self.is_narrow { 7 } else { 18 }))),
            Some(("MEMORY", Length(14))),
            Some(("LOAD", Length(6))),
            self.has_gpus.then_some(("GPUS", Length(16))),
            Some(("REASON", Fill(1))),
        ]
    }

    fn of_jobs(self) -> Vec<Column> {
        vec![
            Some(("JOB", Length(if self.is_narrow { 9 } else { 12 }))),
            (!self.is_narrow).then_some(("PARTITION", Length(9))),
            Some(("USER", Length(9))),
            Some(("NAME", Fill(1))),
            Some(("ST", Length(2))),
            Some(("TIME", Length(11))),
            Some(("CPUS", Length(5))),
            self.has_gpus.then_some(("GPUS", Length(16))),
            Some(("NODES (REASON)", Fill(2))),
        ]
    }
}

fn table(columns: Vec<Column>, rows: impl Iterator<Item = Row<'static>>, heading: Style) -> Table<'static> {
    let (headings, widths): (Vec<_>, Vec<_>) = columns.into_iter().flatten().unzip();
    Table::new(rows, widths).header(Row::new(headings).style(heading))
}

/// How many it holds, with an `s` for shards, and then how many are idle, or else their load.
fn job_gpus(job: &JobView, load: &GpuLoad) -> String {
    let tres = job.allocated_tres();
    let held = match (tres.get("gres/gpu"), tres.get("gres/shard")) {
        (0, 0) => return String::new(),
        (0, shards) => format!("{shards}s"),
        (gpus, _) => gpus.to_string(),
    };
    match (load.idle, load.utilisation()) {
        (0, _) => format!("{held} {}", gpu_summary::brief(load)),
        (idle, percent) => format!("{held} {}% IDLE:{idle}", percent.unwrap_or(0)),
    }
}

fn node_row(view: &NodeView, columns: Columns) -> Row<'static> {
    let node = &view.node;
    let state = State::of(view);
    let cpus = (u64::from(view.allocated_cpus), u64::from(node.spec.inventory.cpus));
    let cpu_bar = if columns.is_narrow { String::new() } else { bar(cpus, 8) + " " };
    let gpus = match GpuSummary::of([view]) {
        GpuSummary { count: 0, .. } => String::new(),
        GpuSummary { count, held, load } => format!("{held}/{count} {}", gpu_summary::brief(&load)),
    };
    let cells = [
        Some(node.name.clone()),
        Some(state.long()),
        Some(format!("{cpu_bar}{}/{}", cpus.0, cpus.1)),
        Some(gigabytes((view.allocated_memory.0, node.spec.inventory.memory.0))),
        Some(view.load.map_or("-".into(), |load| node_state::load_average(load.hundredths.into()))),
        columns.has_gpus.then_some(gpus),
        Some(node.reason().map_or(String::new(), |mark| mark.reason.to_string())),
    ];
    Row::new(cells.into_iter().flatten()).style(if state.is_usable() { Style::new() } else { RED })
}

/// Without control characters.
fn safe(text: String) -> String {
    Text::from(text).to_string()
}

fn bar((part, whole): (u64, u64), width: usize) -> String {
    let full = part.min(whole).saturating_mul(width as u64).div_ceil(whole.max(1)) as usize;
    format!("[{:width$}]", "|".repeat(full))
}

fn gigabytes((part, whole): (u64, u64)) -> String {
    format!("{:.1}/{:.1}G", part as f64 / 1024.0, whole as f64 / 1024.0)
}

/// As what a terminal reads.
fn paint(buffer: &Buffer) -> String {
    let mut out = String::new();
    for (row, cells) in (1..).zip(buffer.content.chunks(usize::from(buffer.area.width).max(1))) {
        out += &format!("\x1b[{row};1H");
        let mut style = None;
        let mut covered = 0;
        for cell in cells {
            // A wide letter takes the cells after it too.
            if covered > 0 {
                covered -= 1;
                continue;
            }
            covered = Line::raw(cell.symbol()).width().saturating_sub(1);
            let has = |modifier| cell.modifier.contains(modifier);
            let marks = [has(Modifier::BOLD), has(Modifier::REVERSED), cell.fg == Color::Red];
            if style.replace(marks) != Some(marks) {
                let codes = [";1", ";7", ";31"].into_iter().zip(marks).filter(|(_, is_set)| *is_set);
                out += &format!("\x1b[0{}m", codes.map(|(code, _)| code).collect::<String>());
            }
            out += cell.symbol();
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(nodes: u32) -> View {
        let node = |number| {
            let mut view = NodeView { allocated_cpus: 1, ..NodeView::default() };
            view.node.name = format!("n{number}");
            view.node.spec.inventory.cpus = 4;
            view
        };
        let nodes = (0..nodes).map(node).collect();
        let overview = Overview { cluster: Default::default(), statistics: Default::default(), nodes };
        View { overview, jobs: vec![QueuedJob::default()], outage: None, tops: [0; 2], focus: 1 }
    }

    #[test]
    fn the_keys_scroll_the_table_in_focus_and_q_quits() {
        let mut view = view(50);
        let screen = |view: &View| paint(&view.draw(Rect::new(0, 0, 80, 24)));
        assert!(screen(&view).contains("50/200") && screen(&view).contains("n0 "));
        assert!(view.obey(b"\t\x1b[6~\x1b[B"));
        assert!(screen(&view).contains("n11 ") && !screen(&view).contains("n10 "));
        assert!(!view.obey(b"q"));
    }

    #[test]
    fn a_job_that_holds_idle_gpus_is_marked_and_one_whose_gpus_are_not_measured_is_not() {
        let mut view = view(1);
        let screen = |view: &View| paint(&view.draw(Rect::new(0, 0, 80, 24)));
        assert!(!screen(&view).contains("GPU"));
        let gres = vec![model::GresAllocation { name: "gpu".into(), kind: None, indices: "0-1".parse().unwrap() }];
        view.overview.nodes[0].node.spec.inventory.gres = model::grammar::gres::list("gpu:4").unwrap();
        view.overview.nodes[0].allocated_gres.clone_from(&gres);
        let allocation = vec![model::NodeAllocation { gres, ..Default::default() }].into();
        view.jobs[0].job.run = Some(api::RunView { allocation, ..Default::default() });
        assert!(screen(&view).contains("2/4 - -") && !screen(&view).contains("IDLE"), "{}", screen(&view));

        let load = GpuLoad { percent_sum: 90, measured: 2, used_bytes: Some(3 << 29), idle: 1 };
        view.overview.nodes[0].gpu_load = Some(load);
        view.jobs[0].status.gpu_load = Some(load.into());
        for text in ["2/4 45% 1.5G", "2 45% IDLE:1", "45% utilised, 1.5G of memory used, 1 held but idle"] {
            assert!(screen(&view).contains(text), "{text}: {}", screen(&view));
        }
    }

    #[test]
    fn a_window_of_any_size_is_filled_to_its_last_row() {
        for (width, height) in [(1, 1), (3, 9), (200, 2), (20, 100)] {
            assert!(paint(&view(3).draw(Rect::new(0, 0, width, height))).contains(&format!("\x1b[{height};1H")));
        }
    }
}
