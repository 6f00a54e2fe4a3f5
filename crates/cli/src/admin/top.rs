//! `stokehold top`: nodes, utilisation and the queue, redrawn as they change.
//!
//! ratatui lays each frame out in a buffer. It has no backend here, as those bring a second terminal library into the
//! executable that every job starts.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use api::nodes::State;
use api::{Client, JobPage, JobQuery, QueuedJob};
use model::grammar::{duration, hostlist};
use model::{JobFilter, JobIdentity, JobState, NodeView, Text};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Row, Table, Widget};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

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
        let mut query = JobQuery { filter: JobFilter { states, ..JobFilter::default() }, ..JobQuery::default() };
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
        let head = self.head();
        let nodes = &self.overview.nodes;
        let room = usize::from(area.height).saturating_sub(head.len() + 1);
        let heights = [Length(head.len() as u16), Length((nodes.len() + 2).min(room / 2) as u16), Fill(1), Length(1)];
        let [top, upper, lower, bottom] = Layout::vertical(heights).areas(area);
        Paragraph::new(head).render(top, &mut buffer);
        let style = |table: usize| if self.focus == table { REVERSED } else { BOLD };
        let first = |table: usize, rows: usize, area: Rect| {
            self.tops[table].min(rows.saturating_sub(usize::from(area.height).saturating_sub(1)))
        };
        let rows = nodes.iter().skip(first(0, nodes.len(), upper)).take(room).map(node_row);
        let widths = [Length(12), Length(11), Length(18), Length(14), Length(6), Fill(1)];
        let header = Row::new(["NODE", "STATE", "CPUS", "MEMORY", "LOAD", "REASON"]).style(style(0));
        Table::new(rows, widths).header(header).render(upper, &mut buffer);
        let rows = self.jobs.iter().skip(first(1, self.jobs.len(), lower)).take(room).map(|job| self.job_row(job));
        let widths = [Length(12), Length(9), Length(9), Fill(1), Length(2), Length(11), Length(5), Fill(2)];
        let header = Row::new(["JOB", "PARTITION", "USER", "NAME", "ST", "TIME", "CPUS", "NODES (REASON)"]);
        Table::new(rows, widths).header(header.style(style(1))).render(lower, &mut buffer);
        Line::raw("q quit   Tab nodes or jobs   arrows, PgUp, PgDn scroll").render(bottom, &mut buffer);
        buffer
    }

    fn head(&self) -> Vec<Line<'static>> {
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
            Line::raw(format!("Jobs   {running} running, {pending} pending")),
        ];
        let faults = self.outage.iter().map(|why| format!("no new reading: {why}")).chain(self.overview.faults());
        lines.extend(faults.take(FAULTS).map(|fault| Line::styled(safe(fault), RED)));
        lines.push(Line::default());
        lines
    }

    fn job_row(&self, queued: &QueuedJob) -> Row<'static> {
        let job = &queued.job;
        let place = if job.is_pending() {
            format!("({})", queued.status.shown_reason())
        } else {
            hostlist::compress(job.nodes())
        };
        let name = job.spec.name.to_string();
        let state = job.state.code().to_owned();
        let time = duration::brief(job.elapsed(self.overview.cluster.now));
        Row::new([
            job.label(),
            job.partition(),
            names::user(job.uid),
            name,
            state,
            time,
            queued.status.cpus.to_string(),
            place,
        ])
    }
}

fn node_row(view: &NodeView) -> Row<'static> {
    let node = &view.node;
    let state = State::of(view);
    let cpus = (u64::from(view.allocated_cpus), u64::from(node.spec.inventory.cpus));
    let cells = [
        node.name.clone(),
        state.long(),
        format!("{} {}/{}", bar(cpus, 8), cpus.0, cpus.1),
        gigabytes((view.allocated_memory.0, node.spec.inventory.memory.0)),
        view.load.map_or("-".into(), |load| node_state::load_average(load.hundredths.into())),
        node.reason().map_or(String::new(), |mark| mark.reason.to_string()),
    ];
    Row::new(cells).style(if state.is_usable() { Style::new() } else { RED })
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
    fn a_window_of_any_size_is_filled_to_its_last_row() {
        for (width, height) in [(1, 1), (3, 9), (200, 2), (20, 100)] {
            assert!(paint(&view(3).draw(Rect::new(0, 0, width, height))).contains(&format!("\x1b[{height};1H")));
        }
    }
}
