//! Writes a table's lines. Every cell and line goes through the same two buffers, so a row costs no allocation.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::column::{Column, Overflow, width_of};

/// A longer line is written in parts.
const LINE_BYTES: usize = 64 << 10;

/// Where the delimiter of parsable output stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsable {
    /// `-p`
    AfterEach,
    /// `-P`
    Between,
}

#[derive(Clone, Debug)]
pub enum Style {
    /// Each cell is fitted to its column, and followed by its suffix.
    Padded,
    /// Likewise, but no line ends in blanks.
    Trimmed,
    /// Cells are whole, with this delimiter.
    Delimited(Parsable, String),
}

pub struct Table {
    columns: Vec<Column>,
    style: Style,
    cell: String,
    line: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Header,
    Row,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>, style: Style) -> Self {
        Self { columns: columns.into_iter().collect(), style, cell: String::new(), line: Vec::new() }
    }

    pub fn push(&mut self, column: Column) {
        self.columns.push(column);
    }

    /// Writes a header and the rows, with each column as wide as its widest cell and two blanks after it.
    pub fn print_compact<Row: AsRef<[String]>>(
        out: &mut (impl Write + ?Sized),
        columns: impl IntoIterator<Item = Column>,
        rows: &[Row],
    ) -> io::Result<()> {
        let mut table = Self::new(columns.into_iter().map(|column| column.followed_by("  ")), Style::Trimmed);
        for (index, column) in table.columns.iter_mut().enumerate() {
            column.width = column.width.max(width_of(&column.heading));
            for cell in rows.iter().filter_map(|row| row.as_ref().get(index)) {
                column.widen(cell);
            }
        }
        table.header(out)?;
        for row in rows {
            table.row(out, row.as_ref())?;
        }
        Ok(())
    }

    pub fn header(&mut self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.write(out, Line::Header, |_, column, cell| cell.push_str(&column.heading))
    }

    /// The hyphens beneath a header. Parsable output has none.
    pub fn rule(&mut self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        if matches!(self.style, Style::Delimited(..)) {
            return Ok(());
        }
        self.write(out, Line::Header, |_, column, cell| {
            let length = if column.width == 0 { width_of(&column.heading) } else { column.width };
            cell.extend(std::iter::repeat_n('-', length));
        })
    }

    /// Columns beyond the last of `cells` are empty.
    pub fn row(&mut self, out: &mut (impl Write + ?Sized), cells: &[impl AsRef<str>]) -> io::Result<()> {
        self.row_with(out, |index, cell| cell.push_str(cells.get(index).map_or("", AsRef::as_ref)))
    }

    /// `fill` gets each column's index, and an empty buffer for its cell.
    pub fn row_with(&mut self, out: &mut (impl Write + ?Sized), fill: impl Fn(usize, &mut String)) -> io::Result<()> {
        self.write(out, Line::Row, |index, _, cell| fill(index, cell))
    }

    fn write(
        &mut self,
        out: &mut (impl Write + ?Sized),
        kind: Line,
        fill: impl Fn(usize, &Column, &mut String),
    ) -> io::Result<()> {
        let Self { columns, style, cell, line } = self;
        line.clear();
        for (index, column) in columns.iter().enumerate() {
            cell.clear();
            fill(index, column, cell);
            match style {
                Style::Padded | Style::Trimmed => {
                    column.fit(cell, if kind == Line::Header { Overflow::Cut } else { column.overflow }, line);
                    line.extend_from_slice(&column.suffix);
                }
                Style::Delimited(parsable, delimiter) => {
                    let is_chosen = kind == Line::Row && column.escapes_delimiter;
                    let text = if is_chosen { escaped(cell, delimiter) } else { Cow::from(cell.as_str()) };
                    line.extend_from_slice(text.as_bytes());
                    if *parsable == Parsable::AfterEach || index + 1 < columns.len() {
                        line.extend_from_slice(delimiter.as_bytes());
                    }
                }
            }
            // A format may ask for any number of very wide columns.
            if line.len() > LINE_BYTES && !matches!(style, Style::Trimmed) {
                out.write_all(line)?;
                line.clear();
            }
        }
        if matches!(style, Style::Trimmed) {
            line.truncate(line.trim_ascii_end().len());
        }
        line.push(b'\n');
        out.write_all(line)
    }
}

/// With no place left where the delimiter begins, even if it would end in the real one that follows.
fn escaped<'v>(value: &'v str, delimiter: &str) -> Cow<'v, str> {
    if delimiter.chars().next().is_none_or(|first| !value.contains(first)) {
        return value.into();
    }
    // An escape is no use if it could itself be part of the delimiter.
    let clashes = delimiter.contains(|character: char| matches!(character, '\\' | 'x' | '0'..='9' | 'a'..='f'));
    let stand_in = clashes.then(|| ('_'..=char::MAX).find(|character| !delimiter.contains(*character))).flatten();
    let followed = [value, delimiter].concat();
    let mut escaped = String::new();
    for (at, character) in value.char_indices() {
        match stand_in {
            _ if !followed[at..].starts_with(delimiter) => escaped.push(character),
            Some(stand_in) => escaped.push(stand_in),
            None => {
                for byte in character.to_string().bytes() {
                    let _ = write!(escaped, "\\x{byte:02x}");
                }
            }
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_compact_table_is_as_wide_as_its_cells_and_ends_in_no_blank() {
        let rows = [["計算", "7", "x"], ["a", "12345", ""]].map(|row| row.map(String::from));
        let columns = [Column::left("N", 0), Column::right("CPUS", 0), Column::left("NOTE", 0)];
        let mut out = Vec::new();
        Table::print_compact(&mut out, columns, &rows).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "N      CPUS  NOTE\n計算      7  x\na     12345\n");
    }

    #[test]
    fn only_what_would_pass_for_the_delimiter_is_escaped() {
        assert_eq!(escaped("a|b", "|"), "a\\x7cb");
        assert_eq!(escaped("a|b^c", "^|^"), "a|b^c");
        assert_eq!(escaped("a^|", "^|^"), "a\\x5e|");
        assert_eq!(escaped("axb", "x"), "a_b");
    }

    proptest! {
        #![proptest_config(model::seeded!(2048))]

        #[test]
        fn no_text_adds_a_column(
            values in prop::collection::vec("[|^x7c_é\\\\]{0,6}", 3),
            delimiter in "[|^x7c_é\\\\]{1,3}",
        ) {
            let values: Vec<String> = values.into_iter().map(|value| escaped(&value, &delimiter).into_owned()).collect();
            let row = values.join(&delimiter);
            prop_assert_eq!(row.split(&delimiter).collect::<Vec<_>>(), values);
        }
    }
}
