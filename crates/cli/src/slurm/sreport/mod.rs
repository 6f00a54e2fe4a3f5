//! `sreport`: how the cluster was used, and by whom.

mod conditions;
mod error;
mod fields;
mod reports;

use std::io::{self, BufRead, IsTerminal, Read, Write};

use model::{Text, limits};

use self::conditions::{Conditions, abbreviates};
use self::error::SreportError;
use self::fields::{Style, Unit};
use self::reports::Report;
use crate::Error;
use crate::command::{Command, VERSION};
use crate::getopt::{self, Opt, Takes, utf8};
use crate::slurm::keywords::split;
use crate::slurm::report::{ALONE, add, items, set};
use crate::table::Parsable;

pub const COMMAND: Command = Command {
    name: "sreport",
    about: "Show how the cluster was used, and by whom",
    usage: "[OPTIONS] [cluster|user REPORT [CONDITION]...]",
    options: || getopt::rows(OPTIONS),
    lists: || vec![reports::list(), conditions::list(), fields::list()],
    main,
};

#[derive(Default)]
struct Options {
    style: Style,
    all_clusters: bool,
    clusters: Vec<String>,
    tres: Vec<String>,
}

#[rustfmt::skip]
const OPTIONS: &[Opt<Options>] = &[
    Opt::<Options>::new(&["all_clusters"], Takes::Nothing, "Every cluster in the accounts", set!(all_clusters)).short(b'a'),
    Opt::<Options>::new(&["cluster", "clusters"], Takes::Value("NAMES"), "These clusters. Unlike in Slurm, one that is not known is an error",
        add!(clusters, |value| items(value)?)).short(b'M').env(&["SREPORT_CLUSTER"]),
    Opt::<Options>::new(&["federation"], Takes::Nothing, ALONE, |_, _| Ok(())),
    Opt::<Options>::new(&["local"], Takes::Nothing, ALONE, |_, _| Ok(())),
    Opt::<Options>::new(&["noheader"], Takes::Nothing, "Leave out the title and the header", set!(style.no_header)).short(b'n'),
    Opt::<Options>::new(&["parsable"], Takes::Nothing, "End each field with `|`", set!(style.parsable, |_value| Some(Parsable::AfterEach))).short(b'p'),
    Opt::<Options>::new(&["parsable2"], Takes::Nothing, "Put `|` between the fields", set!(style.parsable, |_value| Some(Parsable::Between))).short(b'P'),
    Opt::<Options>::new(&["quiet"], Takes::Nothing, "No change, as only errors are printed", |_, _| Ok(())).short(b'Q'),
    Opt::<Options>::new(&[], Takes::Value("UNIT"), "Seconds, Minutes (the default), Hours, Percent, SecPer, MinPer or HourPer",
        set!(style.unit, |value| Unit::parse(utf8(value)?)?)).short(b't'),
    Opt::<Options>::new(&["tres"], Takes::Value("NAMES"), "Of cpu (the default), mem, node, billing, gres/NAME and license/NAME, or ALL",
        add!(tres, |value| reports::resources(items(value)?)?)).short(b'T').env(&["SREPORT_TRES"]),
    Opt::warns(&["verbose"], Takes::Nothing, "there is nothing more to tell").short(b'v'),
    Opt::HELP.short(b'h'),
    Opt::VERSION,
];

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let words = getopt::parse(COMMAND.name, OPTIONS, &mut options, words)?;
    if words.is_empty() {
        return converse(&mut options);
    }
    obey(&mut options, &words).map(|_| 0)
}

/// False if the words end the session.
fn obey(options: &mut Options, words: &[Text]) -> Result<bool, Error> {
    let words = words.iter().map(utf8).collect::<Result<Vec<_>, _>>()?;
    let Some((&verb, rest)) = words.split_first() else { return Ok(true) };
    let is = |name: &str, least: usize| abbreviates(verb, name, least);
    let too_few = || Error::from(SreportError::TooFewWords { verb: Text::from(verb) });
    if is("cluster", 2) || is("user", 1) {
        let (name, rest) = rest.split_first().ok_or_else(too_few)?;
        let report = Report::named(is("user", 1), name)?;
        reports::run(report, options, &Conditions::parse(report, rest)?)?;
    } else if is("time", 1) {
        options.style.unit = Unit::parse(rest.first().ok_or_else(too_few)?)?;
    } else if is("job", 1) || is("reservation", 2) || is("resv", 3) {
        return Err(SreportError::KindNotSupported.into());
    } else if is("exit", 1) || is("quit", 4) {
        return Ok(false);
    } else if is("parsable", 8) {
        options.style.parsable = Some(Parsable::AfterEach);
    } else if is("parsable2", 8) {
        options.style.parsable = Some(Parsable::Between);
    } else if is("nonparsable", 4) {
        options.style.parsable = None;
    } else if is("help", 1) {
        io::stdout().write_all(crate::command::help::text(&COMMAND).as_bytes())?;
    } else if is("version", 4) {
        writeln!(io::stdout(), "{VERSION}")?;
    } else if !(is("quiet", 4) || is("verbose", 4) || is("local", 1) || is("federation", 1)) {
        return Err(SreportError::UnknownVerb { word: Text::from(verb).clipped(80) }.into());
    }
    Ok(true)
}

/// Obeys each line of standard input. One that fails sets the status, and the rest still run.
fn converse(options: &mut Options) -> Result<u8, Error> {
    let input = io::stdin();
    let mut last = String::new();
    let mut status = 0;
    loop {
        if input.is_terminal() {
            write!(io::stdout(), "{}: ", COMMAND.name)?;
            io::stdout().flush()?;
        }
        let mut line = String::new();
        match input.lock().take(limits::SPEC_BYTES as u64 + 1).read_line(&mut line)? {
            0 => return Ok(status),
            1..=limits::SPEC_BYTES if line.trim() == "!!" => {}
            1..=limits::SPEC_BYTES => last = line,
            _ => return Err(SreportError::LineTooLong { limit: limits::SPEC_BYTES }.into()),
        }
        match split(last.as_bytes()).and_then(|words| obey(options, &words)) {
            Ok(true) => {}
            Ok(false) => return Ok(status),
            Err(error @ Error::Io(_)) => return Err(error),
            Err(error) => status = error.report(COMMAND.name),
        }
    }
}
