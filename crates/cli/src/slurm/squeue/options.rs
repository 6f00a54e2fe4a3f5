//! `squeue`'s options, and the filter, format and order that they come to.

use std::collections::BTreeSet;
use std::io;

use api::{JobPage, JobView};
use model::grammar::{duration, hostlist};
use model::{JobFilter, JobState, Selector, Text, Time};

use super::NAME;
use super::error::SqueueError;
use crate::error::say;
use crate::getopt::Takes::{Nothing, Optional, Value};
use crate::getopt::{self, Opt, utf8};
use crate::slurm::json::{self, Syntax};
use crate::slurm::report::{self, ALONE, Report, ReportError, Topic, add, append, items, listed, set};
use crate::table::Format;
use crate::{Error, UsageError, names, repeats};

#[derive(Debug, Default)]
pub struct Options {
    pub report: Report,
    /// Its states are those that were named; `all` names each of them.
    pub filter: JobFilter,
    /// The options that were given an empty list. A script's unset variable must select no job, rather than all.
    emptied: BTreeSet<&'static str>,
    /// `-j` or `-s` was given. Their value may be a word of its own.
    takes_ids: bool,
    pub steps: bool,
    pub each_task: bool,
    pub each_record: bool,
    pub each_partition: bool,
    pub no_convert: bool,
    pub expand_patterns: bool,
    pub dump: Option<Syntax>,
    pub help: Option<Topic>,
    not_me: bool,
    /// The least and the most seconds that a job may have run.
    running_over: Option<u64>,
    running_under: Option<u64>,
    all: bool,
    long: bool,
    start: bool,
    only_state: bool,
    letters: Option<Text>,
    names: Option<Text>,
    sort: Option<Text>,
}

/// Adds to one of the filter's lists.
macro_rules! list {
    ($field:ident, $read:expr) => {
        |options, value| {
            options.filter.$field.extend($read(value)?);
            options.note(stringify!($field), options.filter.$field.is_empty());
            Ok(())
        }
    };
}

type O = Opt<Options>;

#[rustfmt::skip]
pub const TABLE: &[O] = &[
    O::new(&["account", "accounts"], Value("ACCOUNTS"), "Only jobs of these accounts", list!(accounts, items))
        .short(b'A').env(&["SQUEUE_ACCOUNT"]),
    O::new(&["all"], Nothing, "Show others' jobs in hidden partitions too, and in those closed to your groups", set!(all))
        .short(b'a').env(&["SQUEUE_ALL"]),
    O::new(&["array"], Nothing, "A row for each task of an array", set!(each_task)).short(b'r').env(&["SQUEUE_ARRAY"]),
    O::new(&["array-unique"], Nothing, "Keep apart the waiting tasks that have a job id", set!(each_record))
        .env(&["SQUEUE_ARRAY_UNIQUE"]),
    O::new(&["clusters", "cluster"], Value("NAMES"), "This cluster's name, or `all`",
        add!(report.clusters, |value| items(value)?)).short(b'M').env(&["SLURM_CLUSTERS"]),
    O::new(&["expand-patterns"], Nothing, "Fill in %j and its like in file names", set!(expand_patterns)),
    O::new(&["federation"], Nothing, ALONE, |_, _| Ok(())).env(&["SQUEUE_FEDERATION"]),
    O::new(&["format"], Value("FORMAT"), "Fields by letter: %[[.]WIDTH]LETTER",
        set!(letters, |value| Some(value.clone()))).short(b'o').env(&["SQUEUE_FORMAT"]),
    O::new(&["Format"], Value("FIELDS"), "Fields by name: NAME[:[.][WIDTH][SUFFIX]],...",
        append!(names)).short(b'O').env(&["SQUEUE_FORMAT2"]),
    O::HELP,
    O::new(&["helpformat"], Nothing, "List the letters of --format", set!(help, |_value| Some(Topic::Letters))),
    O::new(&["helpFormat"], Nothing, "List the names of --Format", set!(help, |_value| Some(Topic::Names))),
    O::new(&["helpstate"], Nothing, "List the states of --states", set!(help, |_value| Some(Topic::States))),
    O::new(&["hide"], Nothing, "Undo --all", set!(all, |_value| false)),
    O::new(&["iterate"], Value("SECONDS"), "Repeat at this interval",
        set!(report.interval, |value| Some(report::interval(value)?))).short(b'i'),
    O::new(&["jobs", "job"], Optional("IDS"), "Only these jobs or tasks", Options::ids).short(b'j'),
    O::new(&["json"], Optional("PARSER"), json::HELP, |o, v| json::choose(&mut o.dump, Syntax::Json, v)),
    O::new(&["licenses", "license"], Value("NAMES"), "Only jobs that ask for one of these", list!(licenses, items))
        .short(b'L').env(&["SQUEUE_LICENSES"]),
    O::new(&["local"], Nothing, ALONE, |_, _| Ok(())).env(&["SQUEUE_LOCAL"]),
    O::new(&["long"], Nothing, "Add the date, the state's name and the time limit", set!(long)).short(b'l'),
    O::new(&["me"], Nothing, "Only your own jobs", list!(users, |_| Ok::<_, Error>(vec![names::me()]))),
    O::new(&["name", "names"], Value("NAMES"), "Only jobs or steps with these names", list!(names, job_names))
        .short(b'n').env(&["SQUEUE_NAMES"]),
    O::new(&["noconvert"], Nothing, "Show memory in megabytes", set!(no_convert)),
    O::new(&["nodelist", "nodes", "node"], Value("NODES"), "Only jobs on these nodes", list!(nodes, nodes)).short(b'w'),
    O::new(&["noheader"], Nothing, "Leave out the header", set!(report.no_header)).short(b'h'),
    O::new(&["notme"], Nothing, "Only other users' jobs", set!(not_me)),
    O::new(&["only-job-state"], Nothing, "By default, show only the id and the state", set!(only_state)),
    O::new(&["partition", "partitions"], Value("NAMES"), "Only jobs in these partitions", list!(partitions, items))
        .short(b'p').env(&["SQUEUE_PARTITION"]),
    O::new(&["priority"], Nothing, "A row for each partition of a waiting job", set!(each_partition))
        .short(b'P').env(&["SQUEUE_PRIORITY"]),
    O::new(&["qos"], Value("NAMES"), "Only jobs with one of these", list!(qos, items)).short(b'q').env(&["SQUEUE_QOS"]),
    O::new(&["reservation"], Value("NAMES"), "Only jobs in these reservations", list!(reservations, items)).short(b'R'),
    O::new(&["running-over"], Value("TIME"), "Only running jobs that have run for at least so long",
        set!(running_over, |value| Some(duration::seconds(utf8(value)?)?))),
    O::new(&["running-under"], Value("TIME"), "Only running jobs that have run for less",
        set!(running_under, |value| Some(duration::seconds(utf8(value)?)?))),
    O::new(&["sibling"], Nothing, ALONE, |_, _| Ok(())).env(&["SQUEUE_SIBLING"]),
    O::new(&["sort"], Value("KEYS"), "Letters or names of fields; - reverses one",
        append!(sort)).short(b'S').env(&["SQUEUE_SORT"]),
    O::new(&["start"], Nothing, "Show when and where waiting jobs should start", set!(start)),
    O::new(&["states", "state"], Value("STATES"), "Only jobs in these states, or `all`", list!(states, states))
        .short(b't').env(&["SQUEUE_STATES"]),
    O::new(&["steps", "step"], Optional("IDS"), "Show steps: all, or these", Options::step_ids).short(b's'),
    O::new(&["user", "users"], Value("USERS"), "Only jobs of these users", list!(users, users))
        .short(b'u').env(&["SQUEUE_USERS"]),
    O::new(&["verbose"], Nothing, "Show the options in force and the date first", set!(report.verbose)).short(b'v'),
    O::VERSION,
    O::new(&["yaml"], Optional("PARSER"), json::YAML_HELP, |o, v| json::choose(&mut o.dump, Syntax::Yaml, v)),
];

fn job_names(list: &Text) -> Result<Vec<Text>, Error> {
    Ok(repeats::names(list))
}

fn nodes(list: &Text) -> Result<Vec<String>, Error> {
    Ok(hostlist::expand(utf8(list)?)?)
}

/// As in Slurm, a user that does not exist is reported, and has no jobs.
fn users(list: &Text) -> Result<Vec<model::Uid>, Error> {
    let known = |name: &String| names::uid(name).inspect_err(|error| say(NAME, format!("error: {error}"))).ok();
    Ok(items(list)?.iter().filter_map(known).collect())
}

fn states(list: &Text) -> Result<Vec<JobState>, Error> {
    let mut states = Vec::new();
    for word in items(list)? {
        match JobState::parse(&word) {
            Some(state) => states.push(state),
            None if word.eq_ignore_ascii_case("all") => states.extend(JobState::ALL),
            None => {
                let valid = JobState::ALL.iter().map(|state| state.name()).collect::<Vec<_>>().join(",");
                let word = Text::from(word).clipped(80);
                return Err(SqueueError::InvalidState { word, valid }.into());
            }
        }
    }
    Ok(states)
}

impl Options {
    pub fn parse(words: Vec<Text>) -> Result<Self, Error> {
        let mut options = Self::default();
        let given = report::letters(TABLE, &words)?;
        let has = |letter| given.contains(&letter);
        // To getopt, `--jobs=` is the same as `--jobs`.
        let mut no_ids = words.iter().any(|word| word.0.starts_with(b"--j") && word.0.ends_with(b"="));
        for operand in getopt::parse(NAME, TABLE, &mut options, words)? {
            if !options.takes_ids {
                return Err(UsageError::Operand { word: operand.clipped(80) }.into());
            }
            no_ids = true;
            options.ids(&operand)?;
        }
        if no_ids {
            options.note("jobs", options.filter.jobs.is_empty());
        }
        if has(b'o') && has(b'O') {
            return Err(SqueueError::TwoFormats.into());
        }
        if has(b'o') && options.long {
            return Err(ReportError::FormatAndLong.into());
        }
        if let Some(syntax) = options.dump.filter(|_| options.steps) {
            return Err(SqueueError::StepsInDump { option: syntax.option() }.into());
        }
        if let Some(syntax) = options.dump {
            json::warn_of(NAME, syntax, &given, b"lOoPrS");
        }
        // The command line's choice of a table overrides the variables.
        let chosen = options.long || options.start || options.steps || options.only_state;
        options.letters.take_if(|_| !has(b'o') && (chosen || has(b'O')));
        options.names.take_if(|_| !has(b'O') && chosen);
        options.sort.take_if(|_| !has(b'S') && (options.start || options.steps));
        options.report.dated = options.long;
        Ok(options)
    }

    fn note(&mut self, list: &'static str, empty: bool) {
        if empty {
            self.emptied.insert(list);
        } else {
            self.emptied.remove(list);
        }
    }

    fn step_ids(&mut self, list: &Text) -> Result<(), Error> {
        self.steps = true;
        self.ids(list)
    }

    fn ids(&mut self, list: &Text) -> Result<(), Error> {
        let ids = Selector::parse_list(utf8(list)?).map_err(|cause| SqueueError::InvalidJobId { cause })?;
        if !list.is_empty() {
            self.note("jobs", ids.is_empty() && self.filter.jobs.is_empty());
        }
        self.filter.jobs.extend(ids);
        self.takes_ids = true;
        Ok(())
    }

    /// Whoever names a job or a partition is shown it, hidden or not.
    pub fn hides(&self) -> bool {
        !self.all && self.filter.jobs.is_empty() && self.filter.partitions.is_empty()
    }

    pub fn selects_nothing(&self) -> bool {
        !self.emptied.is_empty()
    }

    /// For the controller. With `-s`, the names and states are those of steps, which it does not look at.
    pub fn job_filter(&self) -> JobFilter {
        use JobState::{Completing, Configuring, Pending, Running, SpecialExit, Suspended};
        let mut filter = JobFilter { names_in_any_case: true, ..self.filter.clone() };
        for selector in &mut filter.jobs {
            selector.step = None;
        }
        if self.steps {
            filter.names.clear();
            filter.states = vec![Running, Suspended, Completing];
        } else if filter.states.is_empty() && self.start {
            filter.states = vec![Pending];
        } else if filter.states.is_empty() {
            filter.states = vec![Pending, Running, Suspended, Completing, Configuring, SpecialExit];
        }
        // To the controller, a stopped job is one that runs.
        if filter.states.contains(&JobState::Stopped) {
            filter.states.push(Running);
        }
        filter
    }

    /// Applies what the controller's filter has no words for.
    pub fn narrow(&self, page: &mut JobPage) {
        let me = names::me();
        let now = page.now;
        page.jobs.retain(|queued| !(self.not_me && queued.job.uid == me) && self.wants_progress(&queued.job, now));
        let wants_waiting = self.running_over.or(self.running_under).is_none();
        page.briefs.jobs.retain(|brief| wants_waiting && !(self.not_me && brief.uid == me));
    }

    fn wants_progress(&self, job: &JobView, now: Time) -> bool {
        let states = &self.filter.states;
        let is_in_state = self.steps || states.is_empty() || !job.is_running() || states.contains(&job.shown_state());
        let elapsed = job.is_running().then(|| job.elapsed(now));
        is_in_state
            && self.running_over.is_none_or(|least| elapsed.is_some_and(|seconds| seconds >= least))
            && self.running_under.is_none_or(|most| elapsed.is_some_and(|seconds| seconds < most))
    }

    /// `--verbose`, under Slurm's names.
    pub fn list(&self) -> io::Result<()> {
        let filter = &self.filter;
        let (jobs, steps) = if self.steps { (&[][..], &filter.jobs[..]) } else { (&filter.jobs[..], &[][..]) };
        let parameters = [
            ("all", (!self.hides()).to_string()),
            ("array", self.each_task.to_string()),
            ("federation", false.to_string()),
            ("format", listed(self.letters.iter().chain(&self.names))),
            ("iterate", self.report.interval.unwrap_or_default().as_secs().to_string()),
            ("job_flag", u8::from(!jobs.is_empty()).to_string()),
            ("jobs", listed(jobs)),
            ("licenses", listed(&filter.licenses)),
            ("local", false.to_string()),
            ("names", listed(&filter.names)),
            ("nodes", hostlist::compress(&filter.nodes)),
            ("partitions", listed(&filter.partitions)),
            ("priority", self.each_partition.to_string()),
            ("reservation", listed(&filter.reservations)),
            ("sibling", false.to_string()),
            ("sort", listed(&self.sort)),
            ("start_flag", u8::from(self.start).to_string()),
            ("states", listed(&filter.states)),
            ("step_flag", u8::from(self.steps).to_string()),
            ("steps", listed(steps)),
            ("users", listed(filter.users.iter().map(|&uid| names::user(uid)))),
            ("verbose", 1.to_string()),
        ];
        report::parameters(11, &parameters)
    }

    pub fn format(&self) -> Format {
        let default = match self {
            Self { letters: Some(letters), .. } => return Format::Letters(letters.clone()),
            Self { names: Some(names), .. } => return Format::Names(names.clone()),
            Self { steps: true, .. } => "%.15i %.8j %.9P %.8u %.9M %N",
            Self { only_state: true, .. } => "%.18i %.2t",
            Self { start: true, .. } => "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
            Self { long: true, .. } => "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
            _ => "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
        };
        Format::Letters(default.into())
    }

    /// The id comes last, so that no two rows tie.
    pub fn sort(&self) -> Text {
        let keys: &[u8] = match self {
            Self { sort: Some(sort), .. } => sort.as_bytes(),
            Self { steps: true, .. } => b"P",
            Self { start: true, .. } => b"S",
            _ => b"P,t,-p",
        };
        [keys, b",i"].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(words: &[&str]) -> Result<Options, Error> {
        Options::parse(words.iter().map(|&word| word.into()).collect())
    }

    #[test]
    fn ids_may_be_glued_on_or_follow_as_a_word() {
        for words in [&["-j7,8_2"][..], &["--job", "7,8_2", "-h"], &["-j", "7", "-j", "8_2"], &["-s", "-j", "7,8_2"]] {
            assert_eq!(parsed(words).unwrap().filter.jobs, Selector::parse_list("7,8_2").unwrap(), "{words:?}");
        }
        assert!(parsed(&["7"]).unwrap_err().to_string().contains("Unrecognized option: 7"));
    }

    #[test]
    fn an_empty_list_selects_no_job_rather_than_all() {
        for words in [&["-j", ""][..], &["--jobs="], &["-j,"], &["-u", ""], &["-t", ""], &["--name="], &["-w", ""]] {
            assert!(parsed(words).unwrap().selects_nothing(), "{words:?}");
        }
        for words in [&["-j"][..], &["-s"], &["-u", "", "--me"], &["-j", "", "-j", "7"]] {
            assert!(!parsed(words).unwrap().selects_nothing(), "{words:?}");
        }
    }
}
