//! The tables of `sacct`, `sstat`, `sacctmgr`, `sshare` and `sreport`: `Account%-20,User`, a ruled header, `-p` and
//! `-P`.

use std::io::{self, Write};

use model::Text;

use super::error::TableError;
use super::{Column, Overflow, Parsable, Style, Table};
use crate::Error;

pub const WIDEST: u32 = 10_000;

/// What becomes of a value that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Cut, and ended with `+`.
    Word,
    /// Likewise; and as a user chose it, it is escaped where it holds the delimiter.
    Chosen,
    /// Never cut.
    Number,
    /// Cut with no mark, so that `Start%10` is the day.
    Date,
}

/// What the options say of the table's form.
#[derive(Clone, Debug, Default)]
pub struct Form {
    pub parsable: Option<Parsable>,
    pub delimiter: Option<String>,
    pub no_header: bool,
}

/// A field that a format has named.
#[derive(Debug)]
pub struct Selected<F> {
    pub title: &'static str,
    /// Negative to align left, and 0 for as much as the value needs.
    pub width: i32,
    pub kind: Kind,
    pub field: F,
}

impl<F> Selected<F> {
    fn column(&self) -> Column {
        let aligned = if self.width < 0 { Column::left } else { Column::right };
        let overflow = match self.kind {
            Kind::Word | Kind::Chosen => Overflow::Mark,
            Kind::Number => Overflow::Extend,
            Kind::Date => Overflow::Cut,
        };
        let column = aligned(self.title, self.width.unsigned_abs() as usize);
        Column { overflow, escapes_delimiter: self.kind == Kind::Chosen, ..column }
    }
}

pub struct Listing<F> {
    table: Table,
    fields: Vec<F>,
    no_header: bool,
}

impl<F> Listing<F> {
    pub fn new(selected: Vec<Selected<F>>, form: &Form) -> Self {
        let style = match form.parsable {
            Some(parsable) => Style::Delimited(parsable, form.delimiter.as_deref().unwrap_or("|").into()),
            None => Style::Padded,
        };
        let table = Table::new(selected.iter().map(Selected::column), style);
        Self { table, fields: selected.into_iter().map(|selected| selected.field).collect(), no_header: form.no_header }
    }

    pub fn header(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.no_header {
            return Ok(());
        }
        self.table.header(out)?;
        self.table.rule(out)
    }

    pub fn row(&mut self, out: &mut impl Write, value: impl Fn(&F) -> String) -> io::Result<()> {
        self.table.row_with(out, |index, cell| cell.push_str(&value(&self.fields[index])))
    }

    /// The header, and then every row.
    pub fn print<R>(&mut self, out: &mut impl Write, rows: &[R], value: impl Fn(&F, &R) -> String) -> io::Result<()> {
        self.header(out)?;
        for row in rows {
            self.row(out, |field| value(field, row))?;
        }
        Ok(())
    }
}

/// The items of `JobID, state%20,`.
pub fn items(format: &str) -> impl Iterator<Item = &str> {
    format.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// An item's name, and what follows its `%`.
pub fn name_and_width(item: &str) -> (&str, Option<&str>) {
    item.split_once('%').map_or((item, None), |(name, width)| (name, Some(width)))
}

pub fn width(text: &str) -> Option<i32> {
    text.parse::<i32>().ok().filter(|width| width.unsigned_abs() <= WIDEST)
}

/// Reads a format. `named` finds a field, or says that there is none.
pub fn select<F>(format: &str, named: impl Fn(&str) -> Result<Selected<F>, Error>) -> Result<Vec<Selected<F>>, Error> {
    let mut selected = Vec::new();
    for item in items(format) {
        let (name, given) = name_and_width(item);
        let invalid = || Error::from(TableError::InvalidWidth { item: Text::from(item).clipped(200), limit: WIDEST });
        let given = given.map(|given| width(given).ok_or_else(invalid)).transpose()?;
        let field = named(name)?;
        selected.push(Selected { width: given.unwrap_or(field.width), ..field });
    }
    if selected.is_empty() {
        selected.push(named(format)?);
    }
    Ok(selected)
}

/// The row that has `word` as a name, or else the first with a name that begins so.
pub fn choose<'t, T>(table: &'t [T], word: &str, names: impl Fn(&T) -> &'static [&'static str]) -> Option<&'t T> {
    let begins = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let exact = table.iter().find(|row| names(row).iter().any(|name| name.eq_ignore_ascii_case(word)));
    exact.or_else(|| table.iter().find(|row| !word.is_empty() && names(row).iter().any(begins)))
}

/// `--helpformat` and its like: four to a line.
pub fn print_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<u8, Error> {
    let names: Vec<_> = names.into_iter().collect();
    let mut out = io::stdout().lock();
    for line in names.chunks(4) {
        let mut columns = vec![Column::left("", 19); line.len() - 1];
        columns.push(Column::left("", 19).followed_by(""));
        Table::new(columns, Style::Padded).row(&mut out, line)?;
    }
    Ok(0)
}
