//! Formats: `-o '%.18i %j'` and `-O JobID:.18,Name`.

use std::io::{self, Write};

use model::{ParseError, Text};

use super::{Field, Table};

/// Of a `-O` field that has no colon.
const NAMED_WIDTH: usize = 20;
const WIDEST: usize = 1_000_000;

#[derive(Clone, Debug)]
pub enum Format {
    /// `-o`
    Letters(Text),
    /// `-O`
    Names(Text),
}

struct Column<R: 'static> {
    /// Absent where the column is only its suffix.
    field: Option<&'static Field<R>>,
    /// In characters; a longer value is cut. Zero is the value's own.
    width: usize,
    right: bool,
    /// The caller's own text, so it is not escaped: clients part their fields with control characters.
    suffix: Vec<u8>,
}

pub struct Layout<R: 'static> {
    columns: Vec<Column<R>>,
    /// A message for each field that is not known. As in Slurm, the rest are still shown: clients ask for fields of
    /// other releases, and take a failure for the loss of their jobs.
    pub faults: Vec<String>,
    cell: String,
}

impl<R> Layout<R> {
    pub fn parse(table: &Table<R>, format: &Format) -> Result<Self, ParseError> {
        let mut layout = Self { columns: Vec::new(), faults: Vec::new(), cell: String::new() };
        match format {
            Format::Letters(text) if text.0.eq_ignore_ascii_case(b"%all") => {
                layout.letters(table, table.all.as_bytes())
            }
            Format::Names(text) if text.0.eq_ignore_ascii_case(b"all") => layout.letters(table, table.all.as_bytes()),
            Format::Letters(text) => layout.letters(table, &text.0),
            Format::Names(text) => layout.names(table, &text.0),
        }?;
        Ok(layout)
    }

    /// There is no way to write a `%`: Slurm reads `%%i` as `%i`, and ReFrame depends on that.
    fn letters(&mut self, table: &Table<R>, text: &[u8]) -> Result<(), ParseError> {
        let mut pieces = text.split(|&byte| byte == b'%');
        self.literal(pieces.next().unwrap_or_default());
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let (right, width, rest) = size(piece)?;
            let (letter, suffix) = rest.split_at(rest.len().min(1));
            match letter.first().and_then(|&letter| table.lettered(letter)) {
                Some(field) => self.columns.push(Column { field: Some(field), width, right, suffix: suffix.into() }),
                None => self.unknown(table, letter, &[b"%", piece].concat()),
            }
        }
        Ok(())
    }

    fn names(&mut self, table: &Table<R>, text: &[u8]) -> Result<(), ParseError> {
        for piece in text.split(|&byte| byte == b',').filter(|piece| !piece.is_empty()) {
            let (name, (right, width, suffix)) = match piece.iter().position(|&byte| byte == b':') {
                Some(colon) => (&piece[..colon], size(&piece[colon + 1..])?),
                None => (piece, (false, NAMED_WIDTH, &[][..])),
            };
            match table.named(name.trim_ascii()) {
                Some(field) => self.columns.push(Column { field: Some(field), width, right, suffix: suffix.into() }),
                None => self.unknown(table, name, suffix),
            }
        }
        Ok(())
    }

    fn literal(&mut self, text: &[u8]) {
        self.columns.push(Column { field: None, width: 0, right: false, suffix: text.into() });
    }

    fn unknown(&mut self, table: &Table<R>, name: &[u8], shown: &[u8]) {
        self.faults.push(format!("Invalid {} format specification: {}", table.noun, Text::from(name).clipped(80)));
        self.literal(shown);
    }

    /// Whether it has the field of that first name.
    pub fn shows(&self, name: &str) -> bool {
        self.shown().any(|shown| shown == name)
    }

    /// The first names of its fields.
    pub fn shown(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().filter_map(|column| column.field).map(Field::name)
    }

    pub fn header(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.line(out, |field, cell| cell.push_str(field.header))
    }

    pub fn row(&mut self, out: &mut impl Write, row: &R) -> io::Result<()> {
        self.line(out, |field, cell| field.value(row).write(cell))
    }

    fn line(&mut self, out: &mut impl Write, fill: impl Fn(&Field<R>, &mut String)) -> io::Result<()> {
        for column in &self.columns {
            if let Some(field) = column.field {
                self.cell.clear();
                fill(field, &mut self.cell);
                column.fit(out, &self.cell)?;
            }
            out.write_all(&column.suffix)?;
        }
        out.write_all(b"\n")
    }
}

impl<R> Column<R> {
    fn fit(&self, out: &mut impl Write, cell: &str) -> io::Result<()> {
        if self.width == 0 {
            return out.write_all(cell.as_bytes());
        }
        let (cell, room) = match cell.char_indices().nth(self.width) {
            Some((end, _)) => (&cell[..end], 0),
            None => (cell, self.width - cell.chars().count()),
        };
        let (before, after) = if self.right { (room, 0) } else { (0, room) };
        blanks(out, before)?;
        out.write_all(cell.as_bytes())?;
        blanks(out, after)
    }
}

fn blanks(out: &mut impl Write, count: usize) -> io::Result<()> {
    const BLANKS: [u8; 64] = [b' '; 64];
    (0..count / BLANKS.len()).try_for_each(|_| out.write_all(&BLANKS))?;
    out.write_all(&BLANKS[..count % BLANKS.len()])
}

/// Takes `.18` off the front: whether to align right, the width, and the rest.
fn size(text: &[u8]) -> Result<(bool, usize, &[u8]), ParseError> {
    let (right, text) = text.strip_prefix(b".").map_or((false, text), |rest| (true, rest));
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let grow = |width: usize, digit: &u8| Some(width * 10 + usize::from(digit - b'0')).filter(|width| *width <= WIDEST);
    let too_wide = || ParseError::limit(&String::from_utf8_lossy(digits), WIDEST, "characters in a column");
    Ok((right, digits.iter().try_fold(0, grow).ok_or_else(too_wide)?, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{FRUIT, Fruit};
    use super::*;

    fn shown(format: Format, name: impl Into<Text>) -> (String, Vec<String>) {
        let (mut layout, mut out) = (Layout::parse(&FRUIT, &format).unwrap(), Vec::new());
        layout.header(&mut out).unwrap();
        layout.row(&mut out, &Fruit(7, name.into())).unwrap();
        (String::from_utf8(out).unwrap(), layout.faults)
    }

    fn letters(format: &str) -> String {
        shown(Format::Letters(format.into()), "pêche").0
    }

    #[test]
    fn a_width_pads_or_cuts_the_header_and_the_value() {
        assert_eq!(letters(" \"%.3i\",%3j|%7j|%.j"), " \"NUM\",NAM|NAME   |NAME\n \"  7\",pêc|pêche  |pêche\n");
    }

    #[test]
    fn a_doubled_percent_sign_is_a_single_one() {
        assert_eq!(letters("%%i|%%j%"), letters("%all"));
    }

    #[test]
    fn a_name_is_twenty_wide_unless_it_has_a_colon() {
        let (text, _) = shown(Format::Names("ID,name:\x1f,,Id:.2|,".into()), "fig");
        assert_eq!(text, "NUMBER              NAME\x1fNU|\n7                   fig\x1f 7|\n");
    }

    #[test]
    fn an_unknown_field_is_reported_and_the_others_are_shown() {
        let fault = |name| vec![format!("Invalid fruit format specification: {name}")];
        assert_eq!(shown(Format::Letters("%5q %i".into()), ""), ("%5q NUMBER\n%5q 7\n".into(), fault("q")));
        assert_eq!(shown(Format::Names("Nope:|,Id:".into()), ""), ("|NUMBER\n|7\n".into(), fault("Nope")));
    }

    #[test]
    fn a_width_past_the_limit_is_refused() {
        let parsed = Layout::parse(&FRUIT, &Format::Letters("%99999999999999999999999i".into()));
        assert!(matches!(parsed, Err(ParseError::Limit { .. })));
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_format_gives_one_line_for_a_row(text in "(%|\\.|[0-9]|i|j|q|é|,|:| |Id|Name){0,6}", named: bool) {
            let format = if named { Format::Names(text.into()) } else { Format::Letters(text.into()) };
            let mut out = Vec::new();
            Layout::parse(&FRUIT, &format).unwrap().row(&mut out, &Fruit(7, "a\nb".into())).unwrap();
            prop_assert_eq!(out.iter().position(|&byte| byte == b'\n'), Some(out.len() - 1));
        }

        #[test]
        fn any_name_fills_its_column_and_has_no_control_character(name: Vec<u8>, width in 1..40_usize) {
            let (text, _) = shown(Format::Letters(format!("%.{width}j").into()), name);
            let lines: Vec<&str> = text.split_terminator('\n').collect();
            prop_assert_eq!(lines.len(), 2);
            prop_assert_eq!(lines[1].chars().filter(|character| !character.is_control()).count(), width);
            prop_assert_eq!(lines[1].chars().count(), width);
        }
    }
}
