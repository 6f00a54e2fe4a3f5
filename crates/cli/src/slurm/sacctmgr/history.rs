//! `sacctmgr show events` and `show reservations`: what the accounts remember of nodes.

use api::{AccountsQuery, HistoryKind, NodeEvent, PastReservation};
use model::grammar::date::Towards;
use model::grammar::{duration, hostlist};
use model::{MarkKind, NodeView, ParseError, Time, Uid};

use super::error::SacctmgrError;
use super::request::unquoted;
use super::{Session, quoted};
use crate::slurm::keywords::{self, Keyword, abbreviates};
use crate::slurm::{report, reservations};
use crate::table::accounting::Kind::{self, Chosen, Number};
use crate::table::accounting::{self, Listing, Selected};
use crate::{Error, names, times};

#[derive(Default)]
pub struct Request {
    query: AccountsQuery,
    format: Option<String>,
    /// An empty list selects all.
    nodes: Vec<String>,
    names: Vec<String>,
    reasons: Vec<String>,
    states: Vec<MarkKind>,
    users: Vec<Uid>,
    is_open_only: bool,
    /// Slurm also records changes of a cluster's size, which these accounts do not list.
    is_of_cluster_only: bool,
}

type Key = Keyword<fn(&mut Request, &str) -> Result<(), Error>>;

#[rustfmt::skip]
const KEYS: &[Key] = &[
    Key::key("Start", 1, "Of the time that is looked at: by default yesterday's for events, and today's for reservations", |it, value| time(&mut it.query.since, value)),
    Key::key("End", 1, "Its end, which is now by default", |it, value| time(&mut it.query.until, value)),
    Key::key("All_Time", 5, "From the first record on", |it, _| { it.query.since = Some(Time(0)); Ok(()) }),
    Key::key("Clusters", 1, "Those that share these accounts", |it, value| add(&mut it.query.clusters, value, |name| Ok(name.into()))),
    Key::key("All_Clusters", 5, "All of those", |it, _| { it.query.all_clusters = true; Ok(()) }),
    Key::key("Nodes", 2, "Only what touches these", |it, value| { it.nodes.extend(hostlist::expand(value)?); Ok(()) }),
    Key::key("Format", 1, "The fields to show", |it, value| { it.format = Some(value.into()); Ok(()) }),
];

#[rustfmt::skip]
const EVENT_KEYS: &[Key] = &[
    Key::key("CondFlags", 2, "Of events. Open: only those that last", |it, value| { it.is_open_only = one_of(&["Open"], value)? == 0; Ok(()) }),
    Key::key("Event", 2, "Of events: Node, or Cluster, of which there are none", |it, value| { it.is_of_cluster_only = one_of(&["Node", "Cluster"], value)? == 1; Ok(()) }),
    Key::key("Reason", 1, "Of events: those whose reason has any of these in it", |it, value| add(&mut it.reasons, value, |words| Ok(words.to_lowercase()))),
    Key::key("States", 5, "Of events: DRAIN, DOWN or FAIL. With no Start, only those that last", |it, value| add(&mut it.states, value, state)),
    Key::key("Users", 1, "Of events: who gave the order", |it, value| add(&mut it.users, value, names::uid)),
];

const RESERVATION_KEYS: &[Key] =
    &[Key::key("Names", 1, "Of reservations", |it, value| add(&mut it.names, value, |name| Ok(name.into())))];

pub fn list() -> Vec<(String, String)> {
    let mut entries = [KEYS, EVENT_KEYS, RESERVATION_KEYS].map(keywords::entries).concat();
    entries.push((titles(EVENT_FIELDS), "The fields of an event".into()));
    entries.push((titles(RESERVATION_FIELDS), "The fields of a reservation".into()));
    entries
}

fn titles<T>(fields: &[Field<T>]) -> String {
    fields.iter().map(|field| field.names[0]).collect::<Vec<_>>().join(", ")
}

pub(super) fn time(bound: &mut Option<Time>, value: &str) -> Result<(), Error> {
    *bound = Some(times::parse(value, Towards::Past)?);
    Ok(())
}

pub(super) fn add<T>(list: &mut Vec<T>, value: &str, read: fn(&str) -> Result<T, Error>) -> Result<(), Error> {
    for item in report::items(&value.into())? {
        list.push(read(&item)?);
    }
    Ok(())
}

fn one_of(words: &[&str], value: &str) -> Result<usize, Error> {
    let found = words.iter().position(|word| abbreviates(&value.into(), word, 1));
    Ok(found.ok_or_else(|| SacctmgrError::UnknownOption { word: quoted(value) })?)
}

fn state(word: &str) -> Result<MarkKind, Error> {
    let found = [MarkKind::Drain, MarkKind::Down, MarkKind::Fail]
        .into_iter()
        .find(|kind| word.eq_ignore_ascii_case(kind.name()));
    Ok(found.ok_or_else(|| ParseError::malformed(word, "DRAIN, DOWN or FAIL"))?)
}

impl Request {
    /// `None` if the words are about another entity.
    pub fn parse(words: &[String]) -> Result<Option<Self>, Error> {
        let [entity, words @ ..] = words else { return Ok(None) };
        let is = |name, shortest| abbreviates(&entity.as_str().into(), name, shortest);
        let (kind, own_keys, bare_key) = if is("events", 1) {
            (HistoryKind::NodeEvents, EVENT_KEYS, "Event")
        } else if is("reservations", 5) || is("resv", 4) {
            (HistoryKind::Reservations, RESERVATION_KEYS, "Names")
        } else {
            return Ok(None);
        };
        let mut request = Self::default();
        request.query.history = Some(kind);
        for word in words.iter().filter(|word| !word.eq_ignore_ascii_case("where")) {
            let is_switch = word.to_lowercase().starts_with("all_");
            let (name, value) = word.split_once('=').unwrap_or((if is_switch { word } else { bare_key }, word));
            let key = keywords::find(KEYS, &name.into()).or_else(|| keywords::find(own_keys, &name.into()));
            let key = key.ok_or_else(|| SacctmgrError::UnknownOption { word: quoted(word) })?;
            (key.meaning)(&mut request, unquoted(value.trim()))?;
        }
        request.is_open_only |= !request.states.is_empty() && request.query.since.is_none();
        if request.query.since.is_none() {
            time(&mut request.query.since, if kind == HistoryKind::NodeEvents { "yesterday" } else { "today" })?;
        }
        Ok(Some(request))
    }

    fn selects_event(&self, event: &NodeEvent) -> bool {
        let reason = event.mark.reason.to_string().to_lowercase();
        !self.is_of_cluster_only
            && (!self.is_open_only || event.ended == Time::NEVER)
            && is_selected(&self.nodes, |node| *node == event.node)
            && is_selected(&self.reasons, |words| reason.contains(words))
            && is_selected(&self.states, |state| *state == event.mark.kind)
            && is_selected(&self.users, |user| Some(*user) == event.mark.by)
    }

    fn selects_reservation(&self, PastReservation { reservation, .. }: &PastReservation) -> bool {
        is_selected(&self.names, |name| *name == reservation.name)
            && is_selected(&self.nodes, |node| reservation.nodes.contains(node))
    }
}

pub(super) fn is_selected<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

/// The cluster that is asked, as it is now.
struct Present {
    cluster: String,
    nodes: Vec<NodeView>,
    now: Time,
}

impl Present {
    fn cpus(&self, cluster: &str, names: &[String]) -> String {
        let known = self.nodes.iter().filter(|view| cluster == self.cluster && names.contains(&view.node.name));
        let cpus: u64 = known.map(|view| u64::from(view.node.spec.inventory.cpus)).sum();
        if cpus == 0 { String::new() } else { format!("cpu={cpus}") }
    }
}

struct Field<T> {
    names: &'static [&'static str],
    title: &'static str,
    width: i32,
    kind: Kind,
    read: fn(&T, &Present) -> String,
}

const fn field<T>(
    names: &'static [&'static str],
    title: &'static str,
    (width, kind): (i32, Kind),
    read: fn(&T, &Present) -> String,
) -> Field<T> {
    Field { names, title, width, kind, read }
}

const EVENT_FORMAT: &str = "Cluster,NodeName,Start,End,State,Reason,User";

#[rustfmt::skip]
const EVENT_FIELDS: &[Field<NodeEvent>] = &[
    field(&["Cluster"], "Cluster", (10, Chosen), |it, _| it.cluster.clone()),
    field(&["NodeName"], "NodeName", (-15, Chosen), |it, _| it.node.clone()),
    field(&["Start", "TimeStart"], "TimeStart", (19, Chosen), |it, _| times::show(it.started)),
    field(&["End", "TimeEnd"], "TimeEnd", (19, Chosen), |it, _| if it.ended == Time::NEVER { "Unknown".into() } else { times::show(it.ended) }),
    field(&["Duration"], "Duration", (13, Chosen), |it, present| duration::padded(it.ended.min(present.now).seconds_since(it.started))),
    field(&["State"], "State", (6, Chosen), |it, _| it.mark.kind.to_string()),
    field(&["Reason"], "Reason", (30, Chosen), |it, _| it.mark.reason.to_string()),
    field(&["User"], "User", (10, Chosen), |it, _| it.mark.by.map(|uid| format!("{}({uid})", names::user(uid))).unwrap_or_default()),
    field(&["Event"], "Event", (7, Chosen), |_, _| "Node".into()),
    field(&["EventRaw"], "EventRaw", (8, Number), |_, _| "2".into()),
    field(&["TRES"], "TRES", (20, Chosen), |it, present| present.cpus(&it.cluster, std::slice::from_ref(&it.node))),
];

const RESERVATION_FORMAT: &str = "Cluster,Name,TRES%30,Start,End";

#[rustfmt::skip]
const RESERVATION_FIELDS: &[Field<PastReservation>] = &[
    field(&["Cluster"], "Cluster", (10, Chosen), |it, _| it.cluster.clone()),
    field(&["Name"], "Name", (15, Chosen), |it, _| it.reservation.name.clone()),
    field(&["Start", "TimeStart"], "TimeStart", (19, Chosen), |it, _| times::show(it.reservation.start)),
    field(&["End", "TimeEnd"], "TimeEnd", (19, Chosen), |it, _| reservations::end(&it.reservation)),
    field(&["Flags"], "Flags", (20, Chosen), |it, _| reservations::flags(&it.reservation).join(",")),
    field(&["NodeNames"], "NodeName", (20, Chosen), |it, _| reservations::node_list(&it.reservation)),
    field(&["TRES"], "TRES", (20, Chosen), |it, present| present.cpus(&it.cluster, &it.reservation.nodes)),
];

pub(super) fn show(session: &mut Session, mut request: Request) -> Result<(), Error> {
    let cluster = session.client.cluster()?;
    request.query.until.get_or_insert(cluster.now.plus_seconds(1));
    let mut page = session.client.history(request.query.clone())?;
    let present = Present { cluster: cluster.policy.cluster, nodes: session.client.nodes()?, now: cluster.now };
    let format = request.format.as_deref();
    if request.query.history == Some(HistoryKind::NodeEvents) {
        page.events.retain(|event| request.selects_event(event));
        page.events.sort_by_key(|event| event.started);
        print(session, EVENT_FIELDS, format.unwrap_or(EVENT_FORMAT), &page.events, &present)
    } else {
        page.reservations.retain(|past| request.selects_reservation(past));
        page.reservations.sort_by_key(|past| past.reservation.start);
        print(session, RESERVATION_FIELDS, format.unwrap_or(RESERVATION_FORMAT), &page.reservations, &present)
    }
}

fn print<T>(
    session: &mut Session,
    fields: &[Field<T>],
    format: &str,
    rows: &[T],
    present: &Present,
) -> Result<(), Error> {
    let columns = accounting::select(format, |name| {
        let unknown = || SacctmgrError::UnknownField { name: quoted(name) };
        let field = accounting::choose(fields, name, |field| field.names).ok_or_else(unknown)?;
        Ok(Selected { title: field.title, width: field.width, kind: field.kind, field: field.read })
    })?;
    let mut listing = Listing::new(columns, &session.options.form);
    Ok(listing.print(&mut session.out, rows, |read, row| read(row, present))?)
}
