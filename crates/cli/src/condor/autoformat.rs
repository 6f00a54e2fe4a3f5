//! `-af`: the values of expressions, a line for each job or slot.

use std::io::{self, Write};

use model::Text;
use model::grammar::classad::{Expression, Value};

use crate::table::{Column, Style, Table};
use crate::{Error, UsageError};

pub const HELP: &str = "Print these attributes or expressions; -af:LETTERS takes any of j l h V r t n g and a comma";

#[derive(Default)]
pub struct Autoformat {
    letters: String,
    columns: Vec<(String, Expression)>,
    /// Made with the first line, which sets the widths where there is a heading.
    table: Option<Table>,
}

impl Autoformat {
    /// An expression, or a colon and letters.
    pub fn add(&mut self, word: &Text) -> Result<(), Error> {
        let word = super::utf8(word)?;
        match word.strip_prefix(':') {
            Some(letters) if letters.chars().all(|letter| "jlhVrtng,".contains(letter)) => self.letters += letters,
            Some(_) => return Err(UsageError::AutoformatLetters.into()),
            None => self.columns.push((word.clone(), word.parse()?)),
        }
        Ok(())
    }

    pub fn is_given(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Refuses to be given along with an option that asks for another output.
    pub fn exclude(&self, option: &'static str, is_there: bool) -> Result<(), Error> {
        if is_there && self.is_given() { Err(UsageError::WithAutoformat { option }.into()) } else { Ok(()) }
    }

    pub fn print(&mut self, out: &mut dyn Write, id: &str, attribute: &dyn Fn(&str) -> Value) -> io::Result<()> {
        let has = |letter: char| self.letters.contains(letter);
        let cell = |(name, expression): &(String, Expression)| {
            let value = match expression.value(attribute) {
                Value::String(text) if has('V') || has('r') => format!("{text:?}"),
                value => Text::from(value.to_string()).to_string(),
            };
            if has('l') { format!("{name} = {value}") } else { value }
        };
        let cells: Vec<String> =
            has('j').then(|| id.to_owned()).into_iter().chain(self.columns.iter().map(cell)).collect();
        let gap = if has('n') {
            "\n"
        } else if has('t') {
            "\t"
        } else {
            " "
        };
        let gap = if has(',') { format!(",{gap}") } else { gap.into() };
        let above = if has('g') { "\n" } else { "" };
        let table = match &mut self.table {
            Some(table) => table,
            absent => {
                let names = self.columns.iter().map(|(name, _)| name.as_str());
                let names: Vec<&str> = has('j').then_some("ID").into_iter().chain(names).collect();
                let mut table = Table::new(columns(&names, has('h').then_some(&cells), &gap), Style::Padded);
                if has('h') {
                    out.write_all(above.as_bytes())?;
                    table.row(out, &names)?;
                }
                absent.insert(table)
            }
        };
        out.write_all(above.as_bytes())?;
        table.row(out, &cells)
    }
}

/// With `first`, each column but the last is as wide as its name or that line's cell.
fn columns(names: &[&str], first: Option<&Vec<String>>, gap: &str) -> Vec<Column> {
    let mut columns = vec![Column::left("", 0).followed_by(gap); names.len().saturating_sub(1)];
    for ((column, name), cell) in columns.iter_mut().zip(names).zip(first.into_iter().flatten()) {
        column.widen(name);
        column.widen(cell);
        column.width = column.width.min(999);
    }
    columns.push(Column::last(""));
    columns
}
