//! `-af`: the values of expressions, a line for each job or slot.

use std::io::{self, Write};

use model::Text;
use model::grammar::classad::{Expression, Value};

use crate::Error;

pub const HELP: &str = "Print these attributes or expressions; -af:LETTERS takes any of j l h V r t n g and a comma";

#[derive(Default)]
pub struct Autoformat {
    letters: String,
    columns: Vec<(String, Expression)>,
    /// Set with the heading, by the first line.
    widths: Vec<usize>,
}

impl Autoformat {
    /// An expression, or a colon and letters.
    pub fn add(&mut self, word: &Text) -> Result<(), Error> {
        let word = super::utf8(word)?;
        match word.strip_prefix(':') {
            Some(letters) if letters.chars().all(|letter| "jlhVrtng,".contains(letter)) => self.letters += letters,
            Some(_) => return Err(Error::Usage("-af takes the letters j l h V r t n g and a comma".into())),
            None => self.columns.push((word.clone(), word.parse()?)),
        }
        Ok(())
    }

    pub fn is_given(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Refuses to be given along with an option that asks for another output.
    pub fn exclude(&self, option: &str, is_there: bool) -> Result<(), Error> {
        if is_there && self.is_given() { Err(Error::Usage(format!("{option} does not go with -af"))) } else { Ok(()) }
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
        let mut lines = vec![cells];
        if has('h') && self.widths.is_empty() {
            let names = self.columns.iter().map(|(name, _)| name.clone());
            let names: Vec<String> = has('j').then(|| "ID".to_owned()).into_iter().chain(names).collect();
            self.widths = names.iter().zip(&lines[0]).map(|(name, cell)| name.len().max(cell.len()).min(999)).collect();
            lines.insert(0, names);
        }
        for cells in lines {
            let padded = |(at, cell): (usize, &String)| format!("{cell:0$}", self.widths.get(at).copied().unwrap_or(0));
            let mut line: Vec<String> = cells.iter().enumerate().map(padded).collect();
            line.last_mut().into_iter().zip(cells.last()).for_each(|(padded, bare)| padded.clone_from(bare));
            writeln!(out, "{}{}", if has('g') { "\n" } else { "" }, line.join(&gap))?;
        }
        Ok(())
    }
}
