//! `scontrol`: shows and changes jobs, nodes and the cluster, one verb at a time or from standard input.

mod assoc_mgr;
mod completing;
mod config;
mod create_delete;
mod daemons;
mod edit;
mod error;
mod host_steps;
mod job;
mod node;
mod notify;
mod orders;
mod partition;
mod processes;
mod reboot;
mod reconfigure;
mod record;
mod reservation;
mod resize;
mod script;
mod session;
mod show;
mod step;
mod topology;
mod update;
mod update_job;
mod update_node;
mod update_partition;
mod update_power;
mod update_reservation;
mod update_step;

use std::io::Write;

use model::Text;

use self::error::{Complaint, ScontrolError};
use self::session::Session;
use self::update::put;
use crate::command::{Command, List};
use crate::getopt::Takes::{Nothing as Flag, Optional, Value};
use crate::getopt::{self, Opt};
use crate::slurm::json::{self, Syntax};
use crate::slurm::keywords::{self, Keyword};
use crate::{Error, ask};

pub const COMMAND: Command = Command {
    name: NAME,
    about: "Show and change jobs, nodes and the cluster",
    usage: "[OPTIONS] [VERB [ARGUMENTS]]",
    options: || getopt::rows(OPTIONS),
    lists,
    main,
};

const NAME: &str = "scontrol";

#[derive(Default)]
struct Options {
    all: bool,
    dump: Option<Syntax>,
    details: bool,
    future: bool,
    oneliner: bool,
    quiet: bool,
    verbose: bool,
    clusters: Option<String>,
}

const OPTIONS: &[Opt<Options>] = &[
    Opt::<Options>::new(&["all"], Flag, "Show hidden partitions too, and their jobs", |o, _| on(&mut o.all))
        .short(b'a')
        .env(&["SCONTROL_ALL"]),
    Opt::<Options>::new(&["clusters", "cluster"], Value("NAME"), "Fail unless this is the cluster", |o, v| {
        crate::repeats::append_words(&mut o.clusters, v)
    })
    .short(b'M')
    .env(&["SLURM_CLUSTERS"]),
    Opt::<Options>::new(&["details"], Flag, "Show the CPUs and devices in use", |o, _| on(&mut o.details)).short(b'd'),
    Opt::warns(&["federation"], Flag, "there are no federations").env(&["SCONTROL_FEDERATION"]),
    Opt::<Options>::new(&["future"], Flag, "Show the nodes in the state FUTURE too", |o, _| on(&mut o.future))
        .short(b'F')
        .env(&["SCONTROL_FUTURE"]),
    Opt::<Options>::new(&["hide"], Flag, "Undo --all", |o, _| put(&mut o.all, false)),
    Opt::<Options>::new(&["json"], Optional("PARSER"), json::HELP, |o, v| json::choose(&mut o.dump, Syntax::Json, v)),
    Opt::new(&["local"], Flag, "Show this cluster alone, as always", |_, _| Ok(())).env(&["SCONTROL_LOCAL"]),
    Opt::<Options>::new(&["oneliner"], Flag, "Show each record on one line", |o, _| on(&mut o.oneliner)).short(b'o'),
    Opt::<Options>::new(&["quiet"], Flag, "Say nothing of what was not found", |o, _| on(&mut o.quiet)).short(b'Q'),
    Opt::warns(&["sibling"], Flag, "there are no federations").env(&["SCONTROL_SIBLING"]),
    Opt::refused(&["uid"], Value("USER"), "a request is always its sender's; use sudo").short(b'u'),
    Opt::<Options>::new(&["verbose"], Flag, "Name each job that was changed", |o, _| on(&mut o.verbose)).short(b'v'),
    Opt::<Options>::new(&["yaml"], Optional("PARSER"), json::YAML_HELP, |o, v| {
        json::choose(&mut o.dump, Syntax::Yaml, v)
    }),
    Opt::HELP.short(b'h'),
    Opt::VERSION,
];

fn on(flag: &mut bool) -> Result<(), Error> {
    *flag = true;
    Ok(())
}

/// Gets the words after its keyword.
type Action = fn(&mut Session, &[Text]) -> Result<(), Error>;
type Verb = Keyword<Action>;

const ANY: usize = usize::MAX;

#[rustfmt::skip]
const VERBS: &[Verb] = &[
    Verb::new("show", 3, show::main).taking(1, 5, "WHAT [NAME]", "Show records of one kind"),
    Verb::new("hold", 4, orders::hold).taking(1, ANY, "JOBS", "Keep jobs from starting"),
    Verb::new("uhold", 3, orders::uhold).taking(1, ANY, "JOBS", "Hold jobs so that their owner can release them"),
    Verb::new("holdu", 5, orders::uhold).taking(1, ANY, "JOBS", "The same as uhold"),
    Verb::new("release", 3, orders::release).taking(1, ANY, "JOBS", "Let held jobs start"),
    Verb::new("requeue", 3, orders::requeue).taking(1, ANY, "[incomplete] JOBS", "Put batch jobs back in the queue; with incomplete, only those that run"),
    Verb::new("requeuehold", 8, orders::requeue_hold).taking(1, ANY, "[incomplete] [State=SpecialExit] JOBS", "Requeue jobs, and hold them"),
    Verb::new("top", 3, orders::top).taking(1, 1, "JOBS", "Put waiting jobs ahead of their owner's others, in this order"),
    Verb::new("update", 1, update::main).taking(1, ANY, "KEY=VALUE...", "Change jobs, nodes, a partition or a reservation"),
    Verb::new("create", 2, create_delete::create).taking(1, ANY, "KEY=VALUE...", "Make a PartitionName=NAME, or a reservation"),
    Verb::new("delete", 3, create_delete::delete).taking(1, 2, "KEY=NAME", "Remove a PartitionName, ReservationName or NodeName"),
    Verb::new("suspend", 3, orders::suspend).taking(1, ANY, "JOBS", "Stop running jobs where they are"),
    Verb::new("resume", 3, orders::resume).taking(1, ANY, "JOBS", "Let suspended jobs go on"),
    Verb::new("reboot", 3, reboot::order).taking(1, 4, "[ASAP] [nextstate=RESUME|DOWN] [reason=TEXT] NODES|ALL", "Reboot nodes once they are idle; with ASAP, drain them first"),
    Verb::new("reboot_nodes", 7, reboot::order).taking(1, 4, "...", "The same as reboot"),
    Verb::new("cancel_reboot", 3, reboot::cancel).taking(1, 1, "NODES", "Call off their reboots, unless those have begun"),
    Verb::new("notify", 3, notify::notify).taking(2, ANY, "JOB MESSAGE", "Write a line to a running job's errors"),
    Verb::new("wait_job", 2, notify::wait_job).taking(1, 1, "JOB", "Wait until a job's nodes are ready for it"),
    Verb::new("listpids", 5, processes::list_pids).taking(0, 2, "[JOB[.STEP]] [NODE]", "List the processes of jobs on this host"),
    Verb::new("listjobs", 5, processes::list_jobs).taking(0, 1, "[NODE]", "List the jobs that have a step on this host"),
    Verb::new("liststeps", 5, processes::list_steps).taking(0, 1, "[NODE]", "List the steps on this host"),
    Verb::new("pidinfo", 3, processes::pid_info).taking(1, 1, "PID", "Show the job of a process on this host, and when it ends"),
    Verb::new("write", 3, script::main).taking(1, 3, "batch_script JOB [FILE]", "Save a job's script; - is output"),
    Verb::new("completing", 2, completing::main).taking(0, 0, "", "Show the jobs that are still being stopped, and where"),
    Verb::new("getaddrs", 8, daemons::addresses).taking(1, 1, "NODES", "Show where each node is dialled"),
    Verb::new("reconfigure", 3, reconfigure::main).taking(0, 0, "", "Succeed once the controller answers; settings apply as they are set"),
    Verb::new("cluster", 2, reconfigure::cluster).taking(0, 1, "[NAME]", "Fail unless this is the cluster"),
    Verb::new("ping", 3, config::ping).taking(0, 0, "", "Say whether the controller answers"),
    Verb::new("version", 4, version).taking(0, 0, "", "Show the version"),
    Verb::new("help", 2, help).taking(0, ANY, "", "Show the help"),
    Verb::new("details", 3, |s, _| on(&mut s.options.details)).taking(0, 0, "", "From here on, as -d"),
    Verb::new("oneliner", 1, |s, _| on(&mut s.options.oneliner)).taking(0, 0, "", "From here on, as -o"),
    Verb::new("quiet", 4, |s, _| on(&mut s.options.quiet)).taking(0, 0, "", "From here on, as -Q"),
    Verb::new("verbose", 4, |s, _| on(&mut s.options.verbose)).taking(0, 0, "", "From here on, as -v"),
    Verb::new("all", 3, |s, _| on(&mut s.options.all)).taking(0, 0, "", "From here on, as -a"),
    Verb::new("hide", 2, |s, _| put(&mut s.options.all, false)).taking(0, 0, "", "From here on, as --hide"),
    Verb::new("exit", 2, |s, _| on(&mut s.finished)).taking(0, 0, "", "Stop reading standard input"),
    Verb::new("quit", 4, |s, _| on(&mut s.finished)).taking(0, 0, "", "The same as exit"),
];

/// Slurm's other verbs.
#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "abort", "errnumstr", "fsdampeningfactor", "power", "schedloglevel", "setdebug",
    "setdebugflags", "shutdown", "takeover", "token",
];

fn lists() -> Vec<List> {
    let refused = |names: &[&str]| (names.join(", "), "Refused, as not supported".to_owned());
    let with = |mut entries: Vec<_>, names| {
        entries.push(refused(names));
        entries
    };
    vec![
        ("Verbs", with(keywords::entries(VERBS), REFUSED)),
        ("What show shows", with(keywords::entries(show::ENTITIES), show::REFUSED)),
        ("Keys that update a job", with(keywords::entries(update_job::KEYS), update_job::REFUSED)),
        ("Keys that update a step", keywords::entries(update_step::KEYS)),
        ("Keys that update a node", with(keywords::entries(update_node::KEYS), update_node::REFUSED)),
        ("Keys of a partition", with(keywords::entries(update_partition::KEYS), update_partition::REFUSED)),
        ("Keys of a reservation", with(keywords::entries(update_reservation::KEYS), update_reservation::REFUSED)),
        ("Flags of a reservation", keywords::entries(update_reservation::FLAGS)),
    ]
}

fn main(arguments: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let parsed = getopt::parse(NAME, OPTIONS, &mut options, arguments);
    let mut session = Session::new(options);
    let words = match parsed {
        Err(Error::Help | Error::BriefHelp) => vec!["help".into()],
        parsed => parsed?,
    };
    if let Some(names) = session.options.clusters.take() {
        ask::expect_cluster(&mut session.client, &names)?;
    }
    let result = if words.is_empty() { session.converse() } else { obey(&mut session, &words) };
    session.out.flush()?;
    result.map(|()| session.status)
}

fn obey(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let Some((word, rest)) = words.split_first() else { return Ok(()) };
    match (keywords::find(VERBS, word), keywords::among(REFUSED, word)) {
        (Some(verb), _) if rest.len() < verb.fewest => session.fail(Complaint::TooFewArguments { verb: word.clone() }),
        (Some(verb), _) if rest.len() > verb.most => session.fail(Complaint::TooManyArguments { verb: word.clone() }),
        (Some(verb), _) if session.options.dump.is_some() && !["show", "help", "exit", "quit"].contains(&verb.name) => {
            Err(ScontrolError::VerbInDump { option: session.dump_option(), verb: verb.name }.into())
        }
        (Some(verb), _) => (verb.meaning)(session, rest),
        (None, Some(name)) => Err(ScontrolError::VerbNotSupported { name }.into()),
        (None, None) => session.fail(Complaint::UnknownVerb { word: word.clone() }),
    }
}

fn version(session: &mut Session, _: &[Text]) -> Result<(), Error> {
    Ok(writeln!(session.out, "{}", crate::command::VERSION)?)
}

/// The options alone would leave a reader without a verb.
fn help(session: &mut Session, _: &[Text]) -> Result<(), Error> {
    write!(session.out, "{}", crate::command::help::text(&COMMAND))?;
    for (heading, entries) in
        [("Verbs", keywords::entries(VERBS)), ("What show shows", keywords::entries(show::ENTITIES))]
    {
        crate::command::help::write_list(&mut session.out, heading, &entries)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verb_may_be_shortened_until_it_could_be_another() {
        let verb = |word: &str| keywords::find(VERBS, &word.into()).map(|verb| verb.name);
        assert_eq!(["SHO", "u", "req"].map(verb), [Some("show"), Some("update"), Some("requeue")]);
        assert_eq!(["requeueh", "hold", "uho"].map(verb), [Some("requeuehold"), Some("hold"), Some("uhold")]);
        assert_eq!(["sh", "re", "shows", "", "shutd"].map(verb), [None; 5]);
        assert_eq!(keywords::among(REFUSED, &"shutd".into()), Some("shutdown"));
    }

    #[test]
    fn every_keyword_can_be_reached_by_its_shortest_form_and_its_longest() {
        fn check<T>(table: &[Keyword<T>], refused: &[&str]) {
            for keyword in table {
                for word in [keyword.name, &keyword.name[..keyword.shortest]] {
                    assert_eq!(
                        keywords::find(table, &word.into()).map(|found| found.name),
                        Some(keyword.name),
                        "{word}"
                    );
                }
            }
            for &name in refused.iter() {
                assert!(keywords::find(table, &name.into()).is_none(), "{name}");
            }
        }
        check(VERBS, REFUSED);
        check(show::ENTITIES, show::REFUSED);
        check(update_job::KEYS, update_job::REFUSED);
        check(update_node::KEYS, update_node::REFUSED);
        check(update_partition::KEYS, update_partition::REFUSED);
        check(update_reservation::KEYS, update_reservation::REFUSED);
    }
}
