//! `sinfo`'s options, and the nodes, format and order that they come to.

use std::collections::BTreeSet;
use std::io;

use api::nodes::State;
use model::grammar::hostlist;
use model::{NodeView, Partition, Policy, Reservation, Text};

use super::NAME;
use super::states::States;
use crate::getopt::Takes::{Nothing, Optional, Value};
use crate::getopt::{self, Opt, utf8};
use crate::slurm::json::{self, Syntax};
use crate::slurm::report::{self, ALONE, Report, ReportError, Topic, add, append, items, listed, set};
use crate::table::Format;
use crate::{Error, repeats};

#[derive(Debug, Default)]
pub struct Options {
    pub report: Report,
    pub format: Option<Format>,
    pub reservations: bool,
    pub dump: Option<Syntax>,
    pub exact: bool,
    pub future: bool,
    pub each_node: bool,
    pub help: Option<Topic>,
    partitions: Option<Vec<String>>,
    nodes: Option<BTreeSet<String>>,
    states: Option<States>,
    /// As they were given.
    state_words: Vec<Text>,
    all: bool,
    dead: bool,
    responding: bool,
    pub reasons: bool,
    summary: bool,
    long: bool,
    sort: Option<Text>,
}

type O = Opt<Options>;

#[rustfmt::skip]
pub const TABLE: &[O] = &[
    O::new(&["all"], Nothing, "Show hidden partitions too, and those closed to your groups", set!(all))
        .short(b'a').env(&["SINFO_ALL"]),
    O::new(&["clusters", "cluster"], Value("NAMES"), "This cluster's name, or `all`",
        add!(report.clusters, |value| items(value)?)).short(b'M').env(&["SLURM_CLUSTERS"]),
    O::new(&["dead"], Nothing, "Only nodes that do not respond", set!(dead)).short(b'd'),
    O::new(&["exact"], Nothing, "Keep apart nodes whose shown numbers differ", set!(exact)).short(b'e'),
    O::new(&["federation"], Nothing, ALONE, |_, _| Ok(())).env(&["SINFO_FEDERATION"]),
    O::new(&["format"], Value("FORMAT"), "Fields by letter: %[[.]WIDTH]LETTER",
        set!(format, |value| Some(Format::Letters(value.clone())))).short(b'o').env(&["SINFO_FORMAT"]),
    O::new(&["Format"], Value("FIELDS"), "Fields by name: NAME[:[.][WIDTH][SUFFIX]],...", add_fields).short(b'O'),
    O::new(&["future"], Nothing, "Show the nodes in the state FUTURE too", set!(future)).short(b'F').env(&["SINFO_FUTURE"]),
    O::HELP,
    O::new(&["helpformat"], Nothing, "List the letters of --format", set!(help, |_value| Some(Topic::Letters))),
    O::new(&["helpFormat"], Nothing, "List the names of --Format", set!(help, |_value| Some(Topic::Names))),
    O::new(&["helpstate"], Nothing, "List the states of --states", set!(help, |_value| Some(Topic::States))),
    O::new(&["hide"], Nothing, "Undo --all", set!(all, |_value| false)),
    O::new(&["iterate"], Value("SECONDS"), "Repeat at this interval",
        set!(report.interval, |value| Some(report::interval(value)?))).short(b'i'),
    O::new(&["json"], Optional("PARSER"), json::HELP, |o, v| json::choose(&mut o.dump, Syntax::Json, v)),
    O::new(&["list-reasons"], Nothing, "Only nodes that are out of service, and why", set!(reasons)).short(b'R'),
    O::new(&["local"], Nothing, ALONE, |_, _| Ok(())).env(&["SINFO_LOCAL"]),
    O::new(&["long"], Nothing, "Show the date and more fields", set!(long)).short(b'l'),
    O::new(&["noconvert"], Nothing, "Show memory in megabytes, as is the default", |_, _| Ok(())),
    O::new(&["Node"], Nothing, "A line for each node in each partition", set!(each_node)).short(b'N'),
    O::new(&["nodes"], Value("NODES"), "Only these nodes",
        |o, v| {
            o.nodes.get_or_insert_default().extend(hostlist::expand(utf8(v)?)?);
            Ok(())
        }).short(b'n'),
    O::new(&["noheader"], Nothing, "Leave out the header", set!(report.no_header)).short(b'h'),
    O::new(&["partition", "partitions"], Value("NAMES"), "Only these partitions",
        |o, v| items(v).map(|names| o.partitions.get_or_insert_default().extend(names))).short(b'p').env(&["SINFO_PARTITION"]),
    O::new(&["reservation"], Nothing, "Show the reservations instead", set!(reservations)).short(b'T'),
    O::new(&["responding"], Nothing, "Only nodes that respond", set!(responding)).short(b'r'),
    O::new(&["sort"], Value("KEYS"), "Letters or names of fields; - reverses one",
        append!(sort)).short(b'S').env(&["SINFO_SORT"]),
    O::new(&["states"], Value("STATES"), "Only nodes in one of these states; & asks for several at once, and ~ for the opposite",
        |o, v| {
            o.states.get_or_insert_default().add(utf8(v)?.parse()?);
            o.state_words.push(v.clone());
            Ok(())
        }).short(b't'),
    O::new(&["summarize"], Nothing, "A line for each partition", set!(summary)).short(b's'),
    O::new(&["verbose"], Nothing, "Show the options in force and the date first", set!(report.verbose)).short(b'v'),
    O::VERSION,
    O::new(&["yaml"], Optional("PARSER"), json::YAML_HELP, |o, v| json::choose(&mut o.dump, Syntax::Yaml, v)),
];

fn add_fields(options: &mut Options, more: &Text) -> Result<(), Error> {
    let mut fields = match options.format.take() {
        Some(Format::Names(fields)) => Some(fields),
        Some(Format::Letters(_)) | None => None,
    };
    repeats::append(&mut fields, more);
    options.format = fields.map(Format::Names);
    Ok(())
}

impl Options {
    pub fn parse(words: Vec<Text>) -> Result<Self, Error> {
        let mut options = Self::default();
        let given = report::letters(TABLE, &words)?;
        for operand in getopt::parse(NAME, TABLE, &mut options, words)? {
            // Slurm passes over these in silence.
            crate::error::say(NAME, format!("warning: `{}` is no option, and has no effect", operand.clipped(80)));
        }
        if given.contains(&b'o') && options.long {
            return Err(ReportError::FormatAndLong.into());
        }
        // The command line's choice of all partitions overrides SINFO_PARTITION.
        options.partitions.take_if(|_| given.contains(&b'a') && !given.contains(&b'p'));
        // And its choice of a table overrides SINFO_FORMAT.
        let chosen = options.summary || options.each_node || options.reasons;
        options.format.take_if(|_| chosen && !given.contains(&b'o') && !given.contains(&b'O'));
        options.report.dated = options.long;
        if let Some(syntax) = options.dump {
            json::warn_of(NAME, syntax, &given, b"lOoSs");
            options.format = Some(Format::Names(super::json::ALIKE.into()));
            options.exact = true;
        }
        Ok(options)
    }

    /// `--verbose`, under Slurm's names.
    pub fn list(&self) -> io::Result<()> {
        let or_absent = |list: Option<String>| list.unwrap_or_else(|| "n/a".into());
        let format = self.format.iter().map(|(Format::Letters(text) | Format::Names(text))| text);
        let is_filtering = self.nodes.is_some() || self.partitions.is_some() || self.states.is_some();
        let parameters = [
            ("dead", self.dead.to_string()),
            ("exact", u8::from(self.exact).to_string()),
            ("filtering", (is_filtering || self.dead || self.responding || self.reasons).to_string()),
            ("format", listed(format)),
            ("iterate", self.report.interval.unwrap_or_default().as_secs().to_string()),
            ("long", self.long.to_string()),
            ("no_header", self.report.no_header.to_string()),
            ("node_format", self.each_node.to_string()),
            ("nodes", or_absent(self.nodes.as_ref().map(hostlist::compress))),
            ("partition", or_absent(self.partitions.as_ref().map(listed))),
            ("responding", self.responding.to_string()),
            ("states", listed(&self.state_words)),
            ("sort", listed(&self.sort)),
            ("summarize", self.summary.to_string()),
            ("verbose", 1.to_string()),
        ];
        report::parameters(11, &parameters)
    }

    /// Takes out the partitions that are listed only on request, unless that was made.
    pub fn hide(&self, policy: &mut Policy) {
        if !self.all && self.partitions.is_none() {
            let unlisted = api::partitions::unlisted(policy);
            policy.partitions.retain(|partition| !unlisted.contains(&partition.name));
        }
    }

    pub fn wants_reservation(&self, reservation: &Reservation) -> bool {
        self.partitions.as_ref().is_none_or(|names| reservation.partition.iter().any(|name| names.contains(name)))
            && self.nodes.as_ref().is_none_or(|names| reservation.nodes.iter().any(|name| names.contains(name)))
    }

    pub fn wants_partition(&self, partition: &Partition) -> bool {
        self.partitions.as_ref().is_none_or(|names| names.contains(&partition.name))
    }

    pub fn wants_node(&self, view: &NodeView) -> bool {
        let state = State::of(view);
        self.nodes.as_ref().is_none_or(|names| names.contains(&view.node.name))
            && self.states.as_ref().is_none_or(|states| states.allow(state))
            && if state.lost { !self.responding } else { !self.dead }
            && (!self.reasons || view.node.reason().is_some())
    }

    /// The columns of names are as wide as the longest.
    pub fn default_format(&self, partitions: &[Partition], nodes: &[NodeView]) -> Format {
        const NARROWEST: usize = "PARTITION".len();
        let partitions = partitions.iter().filter(|partition| self.wants_partition(partition));
        let p = partitions.map(|one| one.name.len() + usize::from(one.default)).fold(NARROWEST, usize::max);
        let nodes = nodes.iter().filter(|view| self.wants_node(view));
        let n = nodes.map(|view| view.node.name.len()).fold(NARROWEST, usize::max);
        let format = match self {
            Self { summary: true, .. } => format!("%{p}P %.5a %.10l %.16F %N"),
            Self { each_node: true, long: true, .. } => {
                format!("%{n}N %.6D %.{p}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E")
            }
            Self { each_node: true, .. } => format!("%{n}N %.6D %.{p}P %6t"),
            Self { reasons: true, long: true, .. } => "%20E %12U %19H %6t %N".into(),
            Self { reasons: true, .. } => "%20E %9u %19H %N".into(),
            Self { long: true, .. } => format!("%{p}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"),
            _ => format!("%{p}P %.5a %.10l %.6D %.6t %N"),
        };
        Format::Letters(format.into())
    }

    pub fn sort(&self) -> Text {
        self.sort.clone().unwrap_or_else(|| if self.each_node { "N" } else { "#P,-t" }.into())
    }
}
