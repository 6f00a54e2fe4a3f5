//! `sacctmgr`: shows and changes the account tree, users and QOS.
//!
//! A change is worked out here on a copy of the associations, and the difference goes to the controller as one edit.
//! Only the controller decides who may make it.

mod add;
mod audit;
mod delete;
mod dump;
mod error;
mod fields;
mod history;
pub mod indents;
mod limits;
mod load;
mod modify;
mod request;
mod resource;
mod settings;
mod show;
mod transaction;

use std::io::{self, BufRead, BufWriter, IsTerminal, Read, Write};

use api::Client;
use model::Text;
use model::limits::SPEC_BYTES;

use self::error::SacctmgrError;
use self::request::{Entity, Purpose, Request};
pub use self::show::STANDARD_TRES;
use crate::Error;
use crate::command::{Command, List, VERSION};
use crate::error::say_bare;
use crate::getopt::Takes::Nothing;
use crate::getopt::{self, Opt, utf8};
use crate::slurm::keywords::{self, Keyword};
use crate::slurm::report::set;
use crate::table::Parsable;
use crate::table::accounting::Form;

const NAME: &str = "sacctmgr";

pub const COMMAND: Command = Command {
    name: NAME,
    about: "Show and change accounts, users, associations and QOS",
    usage: "[OPTIONS] [VERB ENTITY [NAMES] [where CONDITIONS] [set SETTINGS]]",
    options: || getopt::rows(OPTIONS),
    lists,
    main,
};

#[derive(Default)]
struct Options {
    form: Form,
    immediate: bool,
    with_associations: bool,
    read_only: bool,
    quiet: bool,
}

type O = Opt<Options>;

const NO_DUMP: &str = "use --parsable2 with format=";

#[rustfmt::skip]
const OPTIONS: &[O] = &[
    O::new(&["associations"], Nothing, "Show the associations of accounts or users", set!(with_associations)).short(b's'),
    O::HELP.short(b'h'),
    O::new(&["immediate"], Nothing, "Commit changes without asking", set!(immediate)).short(b'i'),
    O::refused(&["json"], Nothing, NO_DUMP),
    O::new(&["noheader"], Nothing, "Leave out the header", set!(form.no_header)).short(b'n'),
    O::new(&["parsable"], Nothing, "End each field with |", set!(form.parsable, |_v| Some(Parsable::AfterEach))).short(b'p'),
    O::new(&["parsable2"], Nothing, "Put | between fields", set!(form.parsable, |_v| Some(Parsable::Between))).short(b'P'),
    O::new(&["quiet"], Nothing, "With --immediate, do not say what was changed", set!(quiet)).short(b'Q'),
    O::new(&["readonly"], Nothing, "Refuse every change", set!(read_only)).short(b'r'),
    O::warns(&["verbose"], Nothing, "there is no more to say").short(b'v'),
    O::VERSION,
    O::refused(&["yaml"], Nothing, NO_DUMP),
];

type Verb = fn(&mut Session, &[String]) -> Result<(), Error>;

const MANY: usize = usize::MAX;

#[rustfmt::skip]
const VERBS: &[Keyword<Verb>] = &[
    verb("add", 3, add).taking(0, MANY, "ENTITY NAMES [SETTINGS]", "Add an account, user, coordinator, qos or resource"),
    verb("create", 3, add).taking(0, MANY, "", "As add"),
    verb("modify", 1, modify)
        .taking(0, MANY, "ENTITY [where] CONDITIONS set SETTINGS", "Change an account, user, qos, resource or the cluster"),
    verb("update", 1, modify).taking(0, MANY, "", "As modify"),
    verb("delete", 3, delete).taking(0, MANY, "ENTITY [where] CONDITIONS", "Remove an account, user, coordinator, qos or resource"),
    verb("remove", 3, delete).taking(0, MANY, "", "As delete"),
    verb("show", 3, show::run).taking(0, MANY, "ENTITY [CONDITIONS] [format=FIELDS]",
        "Show account, association, cluster, configuration, event, federation, problem, qos, reservation, resource, runawayjobs, transaction, tres or user"),
    verb("list", 3, show::run).taking(0, MANY, "", "As show"),
    verb("dump", 3, dump::run).taking(0, MANY, "CLUSTER [file=FILE]", "Write everything to a file that Slurm can load too"),
    verb("load", 2, load::run).taking(0, MANY, "FILE [clean] [cluster=NAME]", "Read such a file, from any cluster"),
    verb("reconfigure", 4, |session, _| session.reconfigure())
        .taking(0, 0, "", "Give their uids to the users whom this host has come to know"),
    verb("archive", 3, |_, _| Err(SacctmgrError::Archive.into()))
        .taking(0, MANY, "", "Refused: use `stokehold archive`"),
    verb("version", 4, |session, _| Ok(writeln!(session.out, "{VERSION}")?)).taking(0, 0, "", "Show the version"),
    verb("help", 2, help).taking(0, MANY, "", "Show the options, verbs and keys"),
    verb("quiet", 4, |session, _| { session.options.quiet = true; Ok(()) }).taking(0, 0, "", "As --quiet, from here on"),
    verb("verbose", 4, |session, _| { session.options.quiet = false; Ok(()) }).taking(0, 0, "", "Undo quiet"),
    verb("exit", 4, finish).taking(0, 0, "", "Stop reading commands"),
    verb("quit", 4, finish).taking(0, 0, "", "As exit"),
];

const fn verb(name: &'static str, shortest: usize, run: Verb) -> Keyword<Verb> {
    Keyword::new(name, shortest, run)
}

fn lists() -> Vec<List> {
    vec![
        ("Verbs", keywords::entries(VERBS)),
        ("Conditions and settings", request::list()),
        ("Limits", limits::list()),
        ("Fields", fields::list()),
        ("Keys of a resource", resource::list()),
        ("Keys of events and reservations", history::list()),
        ("Keys of transactions", audit::list()),
    ]
}

/// What lasts from one verb to the next.
struct Session {
    options: Options,
    client: Client,
    out: BufWriter<io::Stdout>,
    status: u8,
    finished: bool,
}

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let words = match getopt::parse(NAME, OPTIONS, &mut options, words) {
        Err(Error::Help | Error::BriefHelp) => vec!["help".into()],
        words => words?,
    };
    let client = Client::default();
    let out = BufWriter::new(io::stdout());
    let mut session = Session { options, client, out, status: 0, finished: false };
    if words.is_empty() { session.converse() } else { session.attempt(Ok(words)) }?;
    session.out.flush()?;
    Ok(session.status)
}

impl Session {
    /// Obeys each line of standard input. One that fails sets the status, and the rest still run.
    fn converse(&mut self) -> Result<(), Error> {
        let mut last = Vec::new();
        while !self.finished {
            if io::stdin().is_terminal() {
                write!(self.out, "{NAME}: ")?;
            }
            self.out.flush()?;
            let Some(line) = line()? else { break };
            if line.trim_ascii() != b"!!" {
                last = line;
            }
            self.attempt(keywords::split(&last))?;
        }
        Ok(())
    }

    fn attempt(&mut self, words: Result<Vec<Text>, Error>) -> Result<(), Error> {
        let Err(error) = words.and_then(|words| self.obey(&words)) else { return Ok(()) };
        self.out.flush()?;
        match error {
            Error::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => return Err(error.into()),
            // As in Slurm, these do not start with the command's name.
            Error::Failed(failure) => say_bare(failure),
            other => _ = other.report(NAME),
        }
        self.status = 1;
        Ok(())
    }

    fn obey(&mut self, words: &[Text]) -> Result<(), Error> {
        let [first, rest @ ..] = words else { return Ok(()) };
        let Some(verb) = keywords::find(VERBS, first) else {
            return match keywords::among(&["clear", "rollup", "shutdown"], first) {
                Some(name) => Err(SacctmgrError::NeedsSlurmdbd { verb: name }.into()),
                None => Err(SacctmgrError::UnknownVerb { word: first.clone().clipped(80) }.into()),
            };
        };
        if rest.len() > verb.most {
            return Err(SacctmgrError::TooManyWords { verb: verb.name }.into());
        }
        let rest = rest.iter().map(|word| utf8(word).map(str::to_owned)).collect::<Result<Vec<_>, _>>()?;
        (verb.meaning)(self, &rest)
    }
}

fn line() -> Result<Option<Vec<u8>>, Error> {
    let mut line = Vec::new();
    match io::stdin().lock().take(SPEC_BYTES as u64 + 1).read_until(b'\n', &mut line)? {
        0 => Ok(None),
        1..=SPEC_BYTES => Ok(Some(line)),
        _ => Err(SacctmgrError::LineTooLong { limit: SPEC_BYTES }.into()),
    }
}

fn add(session: &mut Session, words: &[String]) -> Result<(), Error> {
    if let Some(request) = resource::Request::parse(Purpose::Add, words)? {
        return session.change(|transaction| resource::add(transaction, &request));
    }
    let request = Request::parse(Purpose::Add, words)?;
    session.change(|transaction| match request.entity {
        Entity::Account => add::accounts(transaction, &request),
        Entity::User => add::users(transaction, &request),
        Entity::Qos => add::qos(transaction, &request),
        Entity::Coordinator => add::coordinators(transaction, &request),
        Entity::Cluster => add::cluster(transaction, &request),
        _ => Err(Purpose::Add.no_entity()),
    })
}

fn modify(session: &mut Session, words: &[String]) -> Result<(), Error> {
    if let Some(request) = resource::Request::parse(Purpose::Modify, words)? {
        return session.change(|transaction| resource::modify(transaction, &request));
    }
    let request = Request::parse(Purpose::Modify, words)?;
    session.change(|transaction| modify::run(transaction, &request))
}

fn delete(session: &mut Session, words: &[String]) -> Result<(), Error> {
    if let Some(request) = resource::Request::parse(Purpose::Delete, words)? {
        return session.change(|transaction| resource::delete(transaction, &request));
    }
    let request = Request::parse(Purpose::Delete, words)?;
    session.change(|transaction| delete::run(transaction, &request))
}

fn help(session: &mut Session, _: &[String]) -> Result<(), Error> {
    write!(session.out, "{}", crate::command::help::text(&COMMAND))?;
    for (heading, entries) in lists() {
        crate::command::help::write_list(&mut session.out, heading, &entries)?;
    }
    Ok(())
}

fn finish(session: &mut Session, _: &[String]) -> Result<(), Error> {
    session.finished = true;
    Ok(())
}

/// A user's word, for a message.
fn quoted(word: &str) -> Text {
    Text::from(word).clipped(200)
}

#[cfg(test)]
mod tests;
