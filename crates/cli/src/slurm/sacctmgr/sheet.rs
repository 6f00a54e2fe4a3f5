//! The tables of `sacctmgr` and `sshare`: `format=Account%-20,User` and the lines that it gives.

use std::collections::BTreeMap;
use std::io::{self, Write};

use model::Association;

use crate::Error;
use crate::slurm::sacct::fields::Kind;
use crate::slurm::sacct::table::{Form, escaped, fitted};

const WIDEST: u32 = 10_000;

pub struct Column<F> {
    pub title: &'static str,
    /// Negative to align left, and 0 for as much as the value needs.
    pub width: i32,
    pub kind: Kind,
    pub field: F,
}

/// `named` finds a field, or says that there is none.
pub fn columns<F>(format: &str, named: impl Fn(&str) -> Result<Column<F>, Error>) -> Result<Vec<Column<F>>, Error> {
    let column = |item: &str| {
        let Some((name, width)) = item.split_once('%') else { return named(item) };
        let width = width.parse::<i32>().ok().filter(|width| width.unsigned_abs() <= WIDEST);
        let invalid = || format!("Invalid width in '{}': it is a number up to {WIDEST}", super::quoted(item));
        Ok(Column { width: width.ok_or_else(|| Error::failed(invalid()))?, ..named(name)? })
    };
    let columns: Result<Vec<_>, _> =
        format.split(',').map(str::trim).filter(|item| !item.is_empty()).map(column).collect();
    columns.and_then(|columns| if columns.is_empty() { Ok(vec![named(format)?]) } else { Ok(columns) })
}

/// The row that has `word` as a name, or else the first with a name that begins so.
pub fn choose<'t, T>(table: &'t [T], word: &str, names: impl Fn(&T) -> &'static [&'static str]) -> Option<&'t T> {
    let begins = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let exact = table.iter().find(|row| names(row).iter().any(|name| name.eq_ignore_ascii_case(word)));
    exact.or_else(|| table.iter().find(|row| !word.is_empty() && names(row).iter().any(begins)))
}

pub fn write<F, R>(
    out: &mut impl Write,
    form: &Form,
    columns: &[Column<F>],
    rows: &[R],
    cell: impl Fn(&F, &R) -> String,
) -> io::Result<()> {
    if !form.no_header {
        line(out, form, columns, |column| (column.title.into(), Kind::Date))?;
        if form.parsable.is_none() {
            line(out, form, columns, |column| ("-".repeat(room(column).unwrap_or(column.title.len())), Kind::Date))?;
        }
    }
    rows.iter().try_for_each(|row| line(out, form, columns, |column| (cell(&column.field, row), column.kind)))
}

fn room<F>(column: &Column<F>) -> Option<usize> {
    Some(column.width.unsigned_abs() as usize).filter(|room| *room > 0)
}

fn line<F>(
    out: &mut impl Write,
    form: &Form,
    columns: &[Column<F>],
    cell: impl Fn(&Column<F>) -> (String, Kind),
) -> io::Result<()> {
    for (index, column) in columns.iter().enumerate() {
        let ((value, kind), width) = (cell(column), room(column).unwrap_or(0));
        match form.parsable {
            None if column.width < 0 => write!(out, "{:<width$} ", fitted(value, kind, room(column))),
            None => write!(out, "{:>width$} ", fitted(value, kind, room(column))),
            Some(trailing) if trailing || index + 1 < columns.len() => write!(out, "{}|", escaped(value, "|")),
            Some(_) => write!(out, "{}", escaped(value, "|")),
        }?;
    }
    writeln!(out)
}

/// As in Slurm, a line of a tree is indented only beneath an account that has a line too.
#[derive(Default)]
pub struct Indents<'a>(BTreeMap<&'a str, usize>);

impl<'a> Indents<'a> {
    /// Lines come from the top down. `account` is for the line of an account itself.
    pub fn beneath(&mut self, above: Option<&str>, account: Option<&'a str>) -> usize {
        let indent = above.and_then(|above| self.0.get(above)).map_or(0, |indent| indent + 1);
        self.0.extend(account.map(|account| (account, indent)));
        indent
    }

    pub fn of(&mut self, association: &'a Association) -> usize {
        let key = &association.key;
        self.beneath(association.above(), key.user.is_none().then_some(key.account.as_str()))
    }
}
