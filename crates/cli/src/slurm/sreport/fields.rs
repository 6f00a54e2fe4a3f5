//! A report's fields, and how they are laid out.

use std::io::{self, Write};

use api::Capacity;
use model::{ParseError, Text};

use super::conditions::abbreviates;
use super::error::SreportError;
use crate::Error;
use crate::command::List;
use crate::table::Parsable;
use crate::table::accounting::{self, Form, Kind, Listing, Selected};

/// Of a column, and the columns of one report.
const LIMIT: usize = 1000;

/// `-t`: seconds to the unit, or none for a percentage alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    time: Option<(&'static str, f64)>,
    percent: bool,
}

const SECONDS: Option<(&str, f64)> = Some(("Seconds", 1.0));
const MINUTES: Option<(&str, f64)> = Some(("Minutes", 60.0));
const HOURS: Option<(&str, f64)> = Some(("Hours", 3600.0));

impl Default for Unit {
    fn default() -> Self {
        Self { time: MINUTES, percent: false }
    }
}

impl Unit {
    pub fn parse(word: &str) -> Result<Self, ParseError> {
        let units = [
            ("Seconds", SECONDS, false),
            ("Minutes", MINUTES, false),
            ("Hours", HOURS, false),
            ("Percent", None, true),
            ("SecPer", SECONDS, true),
            ("MinPer", MINUTES, true),
            ("HourPer", HOURS, true),
        ];
        let unit = units.into_iter().find(|(name, ..)| abbreviates(word, name, 1));
        let unknown = || ParseError::malformed(word, "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer");
        unit.map(|(_, time, percent)| Self { time, percent }).ok_or_else(unknown)
    }

    /// `what` is `CPU` or `TRES`.
    pub fn title(self, what: &str) -> String {
        let time = self.time.map(|(name, _)| format!("{what} {name}"));
        time.into_iter().chain(self.percent.then(|| "Percentage of Total".into())).collect::<Vec<_>>().join("/")
    }

    fn show(self, seconds: f64, whole: f64) -> String {
        // Adding zero turns the negative zero of an empty sum into the usual one.
        let seconds = seconds.max(0.0) + 0.0;
        let percent = format!("{:.2}%", if whole > 0.0 { seconds / whole * 100.0 } else { 0.0 });
        match self.time.map(|(_, unit)| format!("{:.0}", seconds / unit)) {
            Some(time) if self.percent => format!("{time}({percent})"),
            Some(time) => time,
            None => percent,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub unit: Unit,
    pub parsable: Option<Parsable>,
    pub no_header: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub cluster: String,
    pub account: String,
    pub login: String,
    pub proper: String,
    /// In seconds of the resource.
    pub used: f64,
    /// The cluster's, of that resource.
    pub capacity: Capacity,
    /// How much of it the cluster had, on average.
    pub count: f64,
}

#[derive(Clone, Copy)]
enum Value {
    Word(i32, fn(&Row) -> String),
    Time(fn(&Row) -> f64),
}

/// Which reports have a field.
#[derive(Clone, Copy, PartialEq)]
enum Of {
    All,
    Cluster,
    Users,
}

#[derive(Clone, Copy)]
struct Field(&'static str, &'static str, Of, Value, &'static str);

fn idle(Row { capacity: had, .. }: &Row) -> f64 {
    had.reported - had.allocated - had.down - had.planned_down - had.planned
}

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    Field("Accounts", "Account", Of::Users, Value::Word(15, |row| row.account.clone()), "The account"),
    Field("Allocated", "Allocated", Of::Cluster, Value::Time(|row| row.capacity.allocated), "Given to jobs that were not suspended, or to a reservation that is not for maintenance"),
    Field("Cluster", "Cluster", Of::All, Value::Word(9, |row| row.cluster.clone()), "The cluster"),
    Field("Down", "Down", Of::Cluster, Value::Time(|row| row.capacity.down), "On nodes that were down, or drained and empty"),
    Field("Energy", "Energy", Of::Users, Value::Time(|_| 0.0), "Not measured: always 0"),
    Field("Idle", "Idle", Of::Cluster, Value::Time(idle), "What the others leave of Reported"),
    Field("Login", "Login", Of::Users, Value::Word(9, |row| row.login.clone()), "The user"),
    Field("OverCommitted", "Over Comm", Of::Cluster, Value::Time(|row| row.capacity.overcommitted), "What jobs waited for beyond Planned"),
    Field("Planned", "Planned", Of::Cluster, Value::Time(|row| row.capacity.planned), "Idle CPUs that jobs waited for, by the hour. Unlike in Slurm, a job's wait counts only once it has started"),
    Field("PlannedDown", "PLND Down", Of::Cluster, Value::Time(|row| row.capacity.planned_down), "On nodes that were powered down, or reserved for maintenance"),
    Field("Proper", "Proper Name", Of::Users, Value::Word(15, |row| row.proper.clone()), "The user's full name"),
    Field("Reported", "Reported", Of::Cluster, Value::Time(|row| row.capacity.reported), "All that the nodes had"),
    Field("Reserved", "Planned", Of::Cluster, Value::Time(|row| row.capacity.planned), "The old name of Planned"),
    Field("TresCount", "TRES Count", Of::All, Value::Word(10, |row| format!("{:.0}", row.count)), "How much of the resource the cluster had, on average"),
    Field("TresName", "TRES Name", Of::All, Value::Word(14, |row| row.capacity.tres.clone()), "The resource"),
    Field("Used", "Used", Of::Users, Value::Time(|row| row.used), "What jobs were given. Unlike in Slurm, a reservation's idle time is charged to nobody"),
];

pub fn list() -> List {
    ("Fields", FIELDS.iter().map(|Field(name, .., help)| ((*name).into(), (*help).into())).collect())
}

/// The fields that a report shows, each with the width that was asked for.
pub struct Columns {
    columns: Vec<(Field, Option<i32>)>,
    style: Style,
}

impl Columns {
    pub fn new<'f>(
        format: impl IntoIterator<Item = &'f str>,
        by_user: bool,
        tree: bool,
        style: Style,
    ) -> Result<Self, Error> {
        let fields = FIELDS.iter().filter(|field| field.2 != if by_user { Of::Cluster } else { Of::Users });
        let mut columns = Vec::new();
        for item in format {
            let (name, width) = accounting::name_and_width(item);
            let field = fields.clone().find(|field| abbreviates(name, field.0, 1)).ok_or_else(|| {
                let known = fields.clone().map(|field| field.0).collect::<Vec<_>>().join(", ");
                Error::from(SreportError::UnknownField { name: Text::from(name).clipped(80), known })
            })?;
            let width = width.map(|width| {
                let number =
                    width.parse::<i32>().ok().filter(|width| (1..=LIMIT).contains(&(width.unsigned_abs() as usize)));
                number.ok_or_else(|| ParseError::malformed(width, "a width from 1 to 1000"))
            });
            columns.push((*field, width.transpose()?.or((tree && field.0 == "Accounts").then_some(-20))));
        }
        if columns.len() > LIMIT {
            return Err(SreportError::TooManyFields { limit: LIMIT }.into());
        }
        Ok(Self { columns, style })
    }

    pub fn print(&self, out: &mut impl Write, title: &[String; 2], rows: &[Row]) -> io::Result<()> {
        let unit = self.style.unit;
        let cell = |row: &Row, field: &Field| match field.3 {
            Value::Word(_, word) => Text::from(word(row)).to_string().replace('|', "\\x7c"),
            Value::Time(time) => unit.show(time(row), row.capacity.reported),
        };
        // A column of times grows to fit, as a number that was cut would be another number.
        let width = |(field, asked): &(Field, Option<i32>)| match field.3 {
            Value::Word(usual, _) => asked.unwrap_or(usual),
            Value::Time(_) => {
                let width = asked.unwrap_or(if unit.percent && unit.time.is_some() { 17 } else { 8 });
                let widest = rows.iter().map(|row| cell(row, field).len()).max().unwrap_or(0);
                width.abs().max(widest as i32) * width.signum()
            }
        };
        let selected = self.columns.iter().map(|column @ (field, _)| Selected {
            title: field.1,
            width: width(column),
            kind: Kind::Word,
            field: *field,
        });
        let form = Form { parsable: self.style.parsable, delimiter: None, no_header: self.style.no_header };
        if !form.no_header {
            let rule = "-".repeat(80);
            writeln!(out, "{rule}\n{}\n{}\n{rule}", title[0], title[1])?;
        }
        Listing::new(selected.collect(), &form).print(out, rows, |field, row| cell(row, field))
    }
}
