//! Columns: which ones a format names, and how their values are laid out.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use model::Text;

use super::fields::{Field, Kind};
use super::line::Line;
use crate::Error;
use crate::command::List;

/// A column's width, and the columns of one table.
const LIMIT: usize = 10_000;

/// What the options say of the table's form.
#[derive(Clone, Debug, Default)]
pub struct Form {
    /// `-p` or `-P`: whether the delimiter ends each row too.
    pub parsable: Option<bool>,
    pub delimiter: Option<String>,
    pub no_header: bool,
}

/// Reads `JobID,state%20,nodelist%-40`, choosing among `fields`.
pub fn columns(format: &str, fields: &[Field]) -> Result<Vec<Field>, Error> {
    let mut columns = Vec::new();
    for item in format.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, width) = item.split_once('%').map_or((item, None), |(name, width)| (name, Some(width)));
        let width = width.map(|width| {
            let width = width.parse::<i32>().ok().filter(|width| width.unsigned_abs() as usize <= LIMIT);
            width.ok_or_else(|| invalid(item, &format!(": a width is a number, and the limit is {LIMIT}")))
        });
        let width = width.transpose()?;
        let named = if name.eq_ignore_ascii_case("all") { fields } else { std::slice::from_ref(named(name, fields)?) };
        columns.extend(named.iter().map(|field| Field { width: width.unwrap_or(field.width), ..*field }));
        if columns.len() > LIMIT {
            return Err(Error::failed(format!("the format is past the limit of {LIMIT} fields")));
        }
    }
    if columns.is_empty() { Err(invalid(format, "; --helpformat lists them")) } else { Ok(columns) }
}

fn named<'f>(name: &str, fields: &'f [Field]) -> Result<&'f Field, Error> {
    let begins = |field: &&Field| field.name.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let exact = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
    exact.or_else(|| fields.iter().find(begins).filter(|_| !name.is_empty())).ok_or_else(|| {
        let lower: String = name.to_ascii_lowercase().chars().take(40).collect();
        let distances =
            fields.iter().map(|field| (strsim::osa_distance(&lower, &field.name.to_lowercase()), field.name));
        match distances.min() {
            Some((distance, nearest)) if distance <= 3 && distance < name.len() => {
                invalid(name, &format!("; did you mean {nearest}?"))
            }
            _ => invalid(name, "; --helpformat lists them"),
        }
    })
}

fn invalid(name: &str, advice: &str) -> Error {
    Error::failed(format!("Invalid field requested: \"{}\"{advice}", Text::from(name).clipped(80)))
}

/// For the reference.
pub fn list(fields: &[Field]) -> List {
    let mut entries: Vec<(String, String)> =
        fields.iter().map(|field| (field.name.into(), field.help.into())).collect();
    entries.sort_by_key(|(name, _)| name.to_lowercase());
    ("Fields", entries)
}

/// `--helpformat` and its like: four to a line.
pub fn print_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<u8, Error> {
    let names: Vec<String> = names.into_iter().map(|name| format!("{:<19}", name.as_ref())).collect();
    io::stdout().write_all(names.chunks(4).map(|line| line.join(" ") + "\n").collect::<String>().as_bytes())?;
    Ok(0)
}

pub struct Table<W: Write> {
    columns: Vec<Field>,
    form: Form,
    out: BufWriter<W>,
}

impl<W: Write> Table<W> {
    pub fn new(columns: Vec<Field>, form: Form, out: W) -> Self {
        Self { columns, form, out: BufWriter::with_capacity(64 << 10, out) }
    }

    pub fn header(&mut self) -> io::Result<()> {
        if self.form.no_header {
            return Ok(());
        }
        self.print(|column| (column.name.into(), Kind::Date))?;
        match self.form.parsable {
            None => self.print(|column| ("-".repeat(room(column).unwrap_or(column.name.len())), Kind::Date)),
            Some(_) => Ok(()),
        }
    }

    pub fn row(&mut self, line: &Line<'_>) -> io::Result<()> {
        self.print(|column| ((column.value)(line), column.kind))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn print(&mut self, cell: impl Fn(&Field) -> (String, Kind)) -> io::Result<()> {
        let delimiter = self.form.delimiter.as_deref().unwrap_or("|");
        for (index, column) in self.columns.iter().enumerate() {
            let (value, kind) = cell(column);
            let Some(trailing) = self.form.parsable else {
                let (value, width) = (fitted(value, kind, room(column)), room(column).unwrap_or(0));
                if column.width < 0 {
                    write!(self.out, "{value:<width$} ")
                } else {
                    write!(self.out, "{value:>width$} ")
                }?;
                continue;
            };
            let value = if kind == Kind::Chosen { escaped(value, delimiter) } else { value };
            self.out.write_all(value.as_bytes())?;
            if trailing || index + 1 < self.columns.len() {
                self.out.write_all(delimiter.as_bytes())?;
            }
        }
        self.out.write_all(b"\n")
    }
}

/// A width of 0 is as much as the value needs.
fn room(column: &Field) -> Option<usize> {
    Some(column.width.unsigned_abs() as usize).filter(|room| *room > 0)
}

pub fn fitted(value: String, kind: Kind, room: Option<usize>) -> String {
    match (kind, room.filter(|room| value.chars().count() > *room)) {
        (Kind::Number, _) | (_, None) => value,
        (Kind::Date, Some(room)) => value.chars().take(room).collect(),
        (Kind::Word | Kind::Chosen, Some(room)) => value.chars().take(room - 1).chain(['+']).collect(),
    }
}

/// With no place left where the delimiter begins, even if it would end in the real one that follows.
pub fn escaped(value: String, delimiter: &str) -> String {
    if delimiter.chars().next().is_none_or(|first| !value.contains(first)) {
        return value;
    }
    // An escape is no use if it could itself be part of the delimiter.
    let clashes = delimiter.contains(|character: char| matches!(character, '\\' | 'x' | '0'..='9' | 'a'..='f'));
    let stand_in = clashes.then(|| ('_'..=char::MAX).find(|character| !delimiter.contains(*character))).flatten();
    let (followed, mut escaped) = (value.clone() + delimiter, String::new());
    for (at, character) in value.char_indices() {
        match stand_in {
            _ if !followed[at..].starts_with(delimiter) => escaped.push(character),
            Some(stand_in) => escaped.push(stand_in),
            None => character.to_string().bytes().for_each(|byte| _ = write!(escaped, "\\x{byte:02x}")),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::sacct::fields::FIELDS;

    fn names(format: &str) -> String {
        columns(format, FIELDS).unwrap().iter().map(|field| field.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_abbreviation_means_what_it_means_in_slurm() {
        let short = "allocc,c,cp,cputimer,e,ex,j,jobidr,JOBN,maxr,n,no,p,r,res,st,stat,su,t,to,u,us,tresusageinmaxn";
        let long = "AllocCPUS Cluster CPUTime CPUTimeRAW Elapsed ExitCode JobID JobIDRaw JobName MaxRSS NCPUS NodeList \
                    Partition Reason Reservation Start State Submit Timelimit TotalCPU UID User TRESUsageInMaxNode";
        assert_eq!(names(short), long);
        assert_eq!(columns("all", FIELDS).unwrap().len(), FIELDS.len());
        assert!(FIELDS.iter().all(|field| names(&field.name.to_lowercase()) == field.name));
    }

    #[test]
    fn a_bad_format_names_its_fault() {
        let said = |format| columns(format, FIELDS).unwrap_err().to_string();
        assert_eq!(said("jobid,elasped"), "Invalid field requested: \"elasped\"; did you mean Elapsed?");
        assert!(said("state%99999999").contains("limit is 10000"));
        assert!(["", ",", "%5", "state%x", "é"].iter().all(|format| said(format).starts_with("Invalid field")));
    }

    #[test]
    fn words_are_marked_where_they_are_cut_and_numbers_are_not_cut() {
        let shown = [Kind::Word, Kind::Number, Kind::Date].map(|kind| fitted("é2345".into(), kind, Some(3)));
        assert_eq!(shown, ["é2+", "é2345", "é23"]);
    }

    #[test]
    fn only_what_would_pass_for_the_delimiter_is_escaped() {
        assert_eq!(escaped("a|b".into(), "|"), "a\\x7cb");
        assert_eq!(escaped("a|b^c".into(), "^|^"), "a|b^c");
        assert_eq!(escaped("a^|".into(), "^|^"), "a\\x5e|");
        assert_eq!(escaped("axb".into(), "x"), "a_b");
    }

    proptest! {
        #![proptest_config(model::seeded!(2048))]

        #[test]
        fn no_text_adds_a_column(
            values in prop::collection::vec("[|^x7c_é\\\\]{0,6}", 3),
            delimiter in "[|^x7c_é\\\\]{1,3}",
        ) {
            let values: Vec<String> = values.into_iter().map(|value| escaped(value, &delimiter)).collect();
            let row = values.join(&delimiter);
            prop_assert_eq!(row.split(&delimiter).collect::<Vec<_>>(), values);
        }

        #[test]
        fn any_format_is_read_or_refused(format in "([a-zé]{0,4}(%-?[0-9]{0,11})?,?){0,4}") {
            if let Ok(columns) = columns(&format, FIELDS) {
                let mut table = Table::new(columns, Form::default(), Vec::new());
                table.header().unwrap();
                let lines = String::from_utf8(table.out.into_inner().unwrap()).unwrap();
                let (names, rule) = lines.split_once('\n').unwrap();
                prop_assert_eq!(names.len() + 1, rule.len());
            }
        }
    }
}
